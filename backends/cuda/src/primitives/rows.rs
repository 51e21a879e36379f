//! The lanes along one dim, as the rows of a matrix. A 0-d array is one row of one element.

use crate::Cuda;
use wengert_core::{Array, Backend, DType, Result};

pub(super) struct Rows {
    /// Row-major, with the dim moved last.
    pub elements: Array,
    pub count: usize,
    pub len: usize,
    dim: usize,
}

impl Rows {
    pub(super) fn new(cuda: &Cuda, x: &Array, dim: usize, dtype: DType) -> Result<Self> {
        let moved = x.ndim().checked_sub(1).map(|last| x.view(x.layout().move_dim(dim, last)));
        let elements = cuda.contiguous(moved.as_ref().unwrap_or(x), dtype)?;
        let (&len, others) = elements.shape().split_last().unwrap_or((&1, &[]));
        Ok(Self { count: others.iter().product(), len, elements, dim })
    }

    /// An uninitialised array of the same rows, with the dim moved back to its original position.
    pub(super) fn output(&self, cuda: &Cuda, dtype: DType) -> Result<Array> {
        let rows = cuda.empty(self.elements.shape(), dtype)?;
        Ok(rows.ndim().checked_sub(1).map(|last| rows.view(rows.layout().move_dim(last, self.dim))).unwrap_or(rows))
    }
}
