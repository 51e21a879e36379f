//! Lays an array out as adjacent lanes along one dim, so that a kernel along that dim is a loop over slices.

use crate::{Cpu, pool};
use wengert_core::{Array, Backend, DType, Layout, Result, Stored};

/// An array with one dim moved last, in row-major order. A 0-d array is one lane of one element.
pub(crate) struct Lanes {
    values: Array,
    dim: usize,
    /// The elements in each lane.
    pub len: usize,
    /// The number of lanes.
    pub count: usize,
}

impl Lanes {
    /// Copies `x` only if its lanes are not adjacent or its dtype is not `dtype`.
    pub(crate) fn new(x: &Array, dim: usize, dtype: DType) -> Result<Self> {
        let values = match x.ndim().checked_sub(1) {
            Some(last) if last != dim => Cpu.contiguous(&x.view(x.layout().move_dim(dim, last)), dtype)?,
            _ => Cpu.contiguous(x, dtype)?,
        };
        let (&len, others) = values.shape().split_last().unwrap_or((&1, &[]));
        let count = others.iter().product();
        Ok(Self { values, dim, len, count })
    }

    /// The lane with this number.
    #[inline]
    pub(crate) fn get<T: Stored>(&self, lane: usize) -> &[T] {
        &self.values.memory()[self.values.layout().offset() + lane * self.len..][..self.len]
    }

    /// An uninitialised output with one lane of `len` elements for each input lane.
    pub(crate) fn output(&self, len: usize, dtype: DType) -> Result<Array> {
        let mut shape = wengert_core::Shape::from(self.values.shape());
        if let Some(last) = shape.last_mut() {
            *last = len;
        }
        Array::empty_as(Layout::contiguous(&shape)?, dtype)
    }

    /// Calls `body` with the index of each lane and its lane of `output`, in parallel. Each input element costs `work`.
    #[inline]
    pub(crate) fn fill<T: Stored>(&self, output: &mut Array, work: usize, body: impl Fn(usize, &mut [T]) + Sync) {
        if output.numel() > 0 {
            let len = output.numel() / self.count;
            pool::for_rows(self.count, work * self.len, output.as_mut_slice::<T>(), |lanes, output| {
                lanes.zip(output.chunks_exact_mut(len)).for_each(|(lane, output)| body(lane, output));
            });
        }
    }

    /// Moves the lanes of an [`output`](Self::output) back to their dim, in `dtype`.
    pub(crate) fn restore(&self, output: Array, dtype: DType) -> Result<Array> {
        let layout =
            output.ndim().checked_sub(1).map_or_else(Layout::default, |last| output.layout().move_dim(last, self.dim));
        Cpu.cast(&output.into_view(layout), dtype)
    }
}
