//! A convolution's weight as the right operand of its products.

use crate::math::Real;
use crate::matmul::{Matrix, Panels, packed_len, panel_width};
use crate::{Cpu, pool};
use wengert_core::backend::spatial::Convolution;
use wengert_core::{Array, Backend, Result};

/// For each group, a packed matrix with a row for each source channel of each slot, and a column for each result
/// channel. A slot holds one tap.
pub(super) struct Filters {
    memory: Array,
    /// The channels of one group that are read.
    pub sources: usize,
    /// The channels of one group that are written.
    pub results: usize,
    slots: usize,
}

/// Whether a weight is applied as a convolution or as its transpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ConvDirection {
    ToOutput,
    ToInput,
}

impl ConvDirection {
    /// Orders a value for the input and one for the output as `[source, result]`.
    pub(super) fn order<T>(self, input: T, output: T) -> [T; 2] {
        if self == Self::ToOutput { [input, output] } else { [output, input] }
    }
}

impl Filters {
    /// Packs the tap `taps[slot]`, a row-major position in the kernel, into each slot that has one. Then calls `finish`
    /// on each panel, which holds all the slots in order.
    pub(super) fn new<T: Real>(
        geometry: &Convolution,
        weight: &Array,
        direction: ConvDirection,
        taps: &[Option<usize>],
        finish: impl Fn(&mut [T]) + Sync,
    ) -> Result<Self> {
        let Convolution { groups, inputs, outputs, .. } = *geometry;
        let (weight, width) = (Cpu.contiguous(weight, T::DTYPE)?, panel_width::<T>());
        let (weight, kernel) = (weight.as_slice::<T>(), weight.numel() / (groups * outputs * inputs));
        let [sources, results] = direction.order(inputs, outputs);
        let [row_stride, col_stride] = direction.order(kernel as isize, (inputs * kernel) as isize);
        let (panels, len) = (results.div_ceil(width), taps.len() * sources * width);
        let mut memory = Array::empty(&[groups, panels, taps.len(), sources, width], T::DTYPE)?;
        pool::for_rows(groups * panels, 4 * len, memory.as_mut_slice::<T>(), |numbers, memory| {
            for (number, panel) in numbers.zip(memory.chunks_exact_mut(len)) {
                let (weight, col) = (&weight[number / panels * outputs * inputs * kernel..], number % panels * width);
                for (slot, &tap) in panel.chunks_exact_mut(sources * width).zip(taps) {
                    let Some(tap) = tap else { continue };
                    let matrix = Matrix { start: weight[tap..].as_ptr().cast_mut(), row_stride, col_stride };
                    // SAFETY: these are elements of one tap of the group's weight.
                    unsafe { Panels::pack(matrix.from(0, col), sources, width.min(results - col), slot) };
                }
                finish(panel);
            }
        });
        Ok(Self { memory, sources, results, slots: taps.len() })
    }

    /// The matrix of one group, from the first row of `slot` on.
    pub(super) fn panels<T: Real>(&self, group: usize, slot: usize) -> Panels<T> {
        let rows = self.slots * self.sources;
        let memory = &self.memory.as_slice()[group * packed_len::<T>(rows, self.results)..];
        Panels::packed(memory, rows, self.results).part(slot * self.sources, 0..self.results)
    }
}
