//! Convolution with one input channel in each group, where matrix products would be mere dot products.
//!
//! Each tap is one multiply-add of vectors over the channels. An input channel that feeds several output channels is
//! repeated for each.

use super::MemoryFormat;
use super::method::{Method, for_pieces, sum_of_parts, view_dense};
use super::sweep::Sweep;
use crate::number::Number;
use crate::simd::vectorized;
use crate::{Cpu, pool};
use std::ops::Range;
use wengert_core::backend::spatial::Convolution;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, Result};

/// The places in one partial sum of a weight's gradient.
const BLOCK: usize = 1024;
/// From this many outputs for each input channel, matrix products are faster.
const MANY_OUTPUTS: usize = 8;

pub(super) struct Depthwise<'a> {
    pub geometry: &'a Convolution,
    pub sweep: Sweep<'a>,
}

impl Method for Depthwise<'_> {
    fn to_output<T: Number>(&self, input: &Array, weight: &Array, output: &mut [T]) -> Result<()> {
        let (input, weight, channels) = (self.repeated(input)?, by_tap::<T>(weight)?, self.channels());
        pool::for_rows(output.len() / channels, channels * self.sweep.taps, output, |places, output| {
            self.accumulate(places, output, input.as_slice(), weight.as_slice(), |at| at);
        });
        Ok(())
    }

    fn to_input<T: Number>(&self, output: &Array, weight: &Array, input: &mut [T]) -> Result<()> {
        let (weight, places) = (by_tap::<T>(weight)?, self.sweep.places);
        let (per_input, per_output) = (self.sweep.pixels * self.channels(), places * self.channels());
        let spread = |sums: &mut [T]| {
            for_pieces(sums, per_input, per_output.saturating_mul(self.sweep.taps), |image, sums| {
                let output = &output.as_slice()[image * per_output..];
                self.accumulate(0..places, sums, output, weight.as_slice(), |[place, pixel, tap]| [pixel, place, tap]);
                Ok(())
            })
        };
        if self.geometry.outputs == 1 {
            return spread(input);
        }
        let mut repeats = Array::empty(&[input.len(), self.geometry.outputs], T::DTYPE)?;
        repeats.as_mut_slice().fill(T::default());
        spread(repeats.as_mut_slice())?;
        let sums = Cpu.reduce(Reduction::Sum, &repeats, [1].into_iter().collect(), T::DTYPE)?;
        input.iter_mut().zip(sums.as_slice()).for_each(|(input, &sum)| *input = input.plus(sum));
        Ok(())
    }

    fn to_weight<T: Number>(&self, input: &Array, output: &Array) -> Result<Array> {
        let (input, channels) = (self.repeated(input)?, self.channels());
        let (total, len) = (output.numel() / channels, self.sweep.taps * channels);
        let block = BLOCK.max(self.sweep.taps);
        let sum = sum_of_parts([total.div_ceil(block), len], total.min(block) * len, |part, sums: &mut [T]| {
            let places = part * block..total.min((part + 1) * block);
            let output = &output.as_slice()[places.start * channels..];
            sums.fill(T::default());
            self.accumulate(places, sums, output, input.as_slice(), |[place, pixel, tap]| [tap, place, pixel]);
            Ok(())
        })?;
        let shape = self.geometry.weight_shape();
        Ok(sum.into_view(MemoryFormat::outputs_last(shape.len()).layout(&shape)?))
    }
}

impl Depthwise<'_> {
    pub(super) fn suits(geometry: &Convolution) -> bool {
        geometry.inputs == 1 && geometry.groups > 1 && geometry.outputs < MANY_OUTPUTS
    }

    fn channels(&self) -> usize {
        self.geometry.groups * self.geometry.outputs
    }

    /// `input` with each channel repeated once for each output channel that it feeds.
    fn repeated(&self, input: &Array) -> Result<Array> {
        let column = view_dense(input, &[input.numel(), 1])?;
        Cpu.contiguous(&column.view(column.layout().expand(&[input.numel(), self.geometry.outputs])), input.dtype())
    }

    /// For each tap at each of `places`, adds the product of a vector of `a` and one of `b` to one of `sums`.
    ///
    /// `pick` maps `[index within places, pixel, tap]` to the indices of the vectors in `[sums, a, b]`.
    fn accumulate<T: Number>(
        &self,
        places: Range<usize>,
        sums: &mut [T],
        a: &[T],
        b: &[T],
        pick: impl Fn([usize; 3]) -> [usize; 3],
    ) {
        let len = self.channels();
        vectorized! {
            for (number, place) in self.sweep.over(places).enumerate() {
                for line in self.sweep.lines(place) {
                    for step in 0..line.len {
                        let [i, j, k] = pick([number, place.origin + line.start + step * line.step, line.tap + step]);
                        add_products(&mut sums[i * len..][..len], &a[j * len..][..len], &b[k * len..][..len]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_products<T: Number>(sums: &mut [T], a: &[T], b: &[T]) {
    for ((sum, &a), &b) in sums.iter_mut().zip(a).zip(b) {
        *sum = sum.plus(a.times(b));
    }
}

fn by_tap<T: Number>(weight: &Array) -> Result<Array> {
    MemoryFormat::outputs_last(weight.ndim()).arrange(weight, T::DTYPE)
}
