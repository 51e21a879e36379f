//! Convolution by im2col and matrix products, a chunk of output places at a time. It takes any dtype and geometry.
//!
//! The patch of a place is one row of a matrix: the input under the kernel, by group, then tap, then channel. Chunks
//! are sized by the geometry alone, so the order of the sums does not depend on the thread count.

use super::MemoryFormat;
use super::method::{Method, for_pieces, sum_of_parts, view_dense};
use super::sweep::{Place, Sweep};
use crate::Cpu;
use crate::number::Number;
use crate::simd::vectorized;
use std::ops::Range;
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::kernel::Product;
use wengert_core::{Array, Backend, Result};

/// The elements of a chunk of patches that stays in the second-level cache.
const CHUNK: usize = 1 << 16;
/// The fewest places that amortise packing the weights, which each product does again.
const LEAST_PLACES: usize = 192;
/// The most elements of scratch memory for one purpose, unless a single patch or weight is larger.
const SCRATCH: usize = 1 << 21;
/// The most partial sums of a weight's gradient, each of which is one task.
const MOST_PARTS: usize = 16;

pub(super) struct Im2col<'a> {
    pub geometry: &'a Convolution,
    pub sweep: Sweep<'a>,
}

impl Method for Im2col<'_> {
    fn to_output<T: Number>(&self, input: &Array, weight: &Array, output: &mut [T]) -> Result<()> {
        let (by_rows, chunk) = (self.weights::<T>(weight)?, self.chunk());
        let (weights, channels) = (transposed(&by_rows), self.geometry.groups * self.geometry.outputs);
        // A weight that is not finite turns the zeros that stand for padding into NaN.
        let spoils_padding = by_rows.as_slice::<T>().iter().any(|&weight| weight.times(T::default()).is_not_a_number());
        for_pieces(output, chunk * channels, self.work(chunk), |number, output| {
            let places = number * chunk..number * chunk + output.len() / channels;
            let mut products = product(&self.gather::<T>(input, places.clone())?, &weights)?;
            if spoils_padding {
                self.redo_border::<T>(places, [input, &by_rows].map(Array::as_slice), products.as_mut_slice());
            }
            output.iter_mut().zip(products.as_slice()).for_each(|(sum, &product)| *sum = sum.plus(product));
            Ok(())
        })
    }

    /// Patches overlap within an image, so each task has whole images.
    fn to_input<T: Number>(&self, output: &Array, weight: &Array, input: &mut [T]) -> Result<()> {
        let (weights, outputs) = (self.weights::<T>(weight)?, self.by_group(output, self.geometry.outputs)?);
        let (images, image) = (self.chunk().div_ceil(self.sweep.places), input.len() / self.geometry.batch);
        let share = images * self.sweep.places;
        for_pieces(input, images * image, self.work(share), |number, input| {
            let first = number * share;
            for places in self.chunks(first..first + input.len() / image * self.sweep.places) {
                let patches = product(&rows(&outputs, &places), &weights)?;
                self.scatter(patches.as_slice(), places.start - first..places.end - first, input);
            }
            Ok(())
        })
    }

    fn to_weight<T: Number>(&self, input: &Array, output: &Array) -> Result<Array> {
        let Convolution { batch, groups, outputs, .. } = *self.geometry;
        let (shape, total) = ([groups, outputs, self.depth()], batch * self.sweep.places);
        let (outputs, len) = (self.by_group(output, outputs)?, shape.iter().product::<usize>());
        let share = total.div_ceil((SCRATCH / len).clamp(1, MOST_PARTS)).max(self.chunk());
        let sum = sum_of_parts([total.div_ceil(share), len], self.work(share), |part, out: &mut [T]| {
            let mut sum = Array::empty(&shape, T::DTYPE)?;
            for (done, places) in self.chunks(part * share..total.min((part + 1) * share)).enumerate() {
                let product = Product { beta: done.min(1).into(), ..Product::PLAIN };
                let gradients = transposed(&rows(&outputs, &places));
                Cpu.matmul(&gradients, &self.gather::<T>(input, places)?, product, sum.target())?;
            }
            out.copy_from_slice(sum.as_slice());
            Ok(())
        })?;
        Ok(sum.into_view(MemoryFormat::channels_last(input.ndim()).layout(&self.geometry.weight_shape())?))
    }
}

impl Im2col<'_> {
    /// The elements of a patch that belong to one group.
    fn depth(&self) -> usize {
        self.sweep.taps * self.geometry.inputs
    }

    /// The most places in a chunk.
    fn chunk(&self) -> usize {
        let width = self.geometry.groups * self.depth().max(self.geometry.outputs);
        (CHUNK / width).max(LEAST_PLACES).min(SCRATCH.div_ceil(width))
    }

    /// Cuts `places` into chunks of nearly one size.
    fn chunks(&self, places: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (len, end) = (places.len().div_ceil(places.len().div_ceil(self.chunk())), places.end);
        places.step_by(len).map(move |start| start..end.min(start + len))
    }

    fn work(&self, places: usize) -> usize {
        (places * self.geometry.groups * self.depth()).saturating_mul(self.geometry.outputs.div_ceil(8))
    }

    /// For each group, a matrix with one row per output channel, ordered like a patch.
    fn weights<T: Number>(&self, weight: &Array) -> Result<Array> {
        let weight = MemoryFormat::channels_last(weight.ndim()).arrange(weight, T::DTYPE)?;
        view_dense(&weight, &[self.geometry.groups, self.geometry.outputs, self.depth()])
    }

    /// For each group, its `width` columns of dense `rows`.
    fn by_group(&self, rows: &Array, width: usize) -> Result<Array> {
        let groups = self.geometry.groups;
        let rows = view_dense(rows, &[rows.numel() / (groups * width), groups, width])?;
        Ok(rows.view(rows.layout().transpose(0, 1)))
    }

    /// im2col: for each group, a matrix with the patch of each of `places`.
    fn gather<T: Number>(&self, input: &Array, places: Range<usize>) -> Result<Array> {
        let keeps_pixels = |it: &Slide| (it.size, it.stride, it.padding, it.output) == (1, 1, 0, it.input);
        if self.geometry.slides.iter().all(keeps_pixels) {
            return Ok(rows(&self.by_group(input, self.depth())?, &places));
        }
        let (input, width) = (input.as_slice::<T>(), self.geometry.groups * self.depth());
        let mut patches = Array::empty(&[places.len(), width], T::DTYPE)?;
        for (place, patch) in self.sweep.over(places).zip(patches.as_mut_slice::<T>().chunks_exact_mut(width)) {
            if place.taps() < self.sweep.taps {
                patch.fill(T::default());
            }
            self.for_runs(place, |to, from, len| patch[to..][..len].copy_from_slice(&input[from..][..len]));
        }
        self.by_group(&patches, self.depth())
    }

    /// Recomputes the `products` of the `places` that reach into the padding, from only the taps inside the image.
    fn redo_border<T: Number>(&self, places: Range<usize>, [input, weights]: [&[T]; 2], products: &mut [T]) {
        let (depth, outputs) = (self.depth(), self.geometry.outputs);
        let rows = self.sweep.over(places).zip(products.chunks_exact_mut(self.geometry.groups * outputs));
        for (place, sums) in rows.filter(|(place, _)| place.taps() < self.sweep.taps) {
            sums.fill(T::default());
            self.for_runs(place, |in_patch, in_input, len| {
                let first = in_patch / depth * outputs;
                for (channel, sum) in (first..).zip(&mut sums[first..][..outputs]) {
                    let pairs = weights[channel * depth + in_patch % depth..].iter().zip(&input[in_input..][..len]);
                    *sum = pairs.fold(*sum, |sum, (&weight, &value)| sum.plus(weight.times(value)));
                }
            });
        }
    }

    /// col2im: adds the patch of each of `places` to its position in `input`.
    fn scatter<T: Number>(&self, patches: &[T], places: Range<usize>, input: &mut [T]) {
        let width = self.geometry.groups * self.depth();
        vectorized! {
            for (place, patch) in self.sweep.over(places).zip(patches.chunks_exact(width)) {
                self.for_runs(place, #[inline(always)] |in_patch, in_input, len| {
                    for (sum, &value) in input[in_input..][..len].iter_mut().zip(&patch[in_patch..][..len]) {
                        *sum = sum.plus(value);
                    }
                });
            }
        }
    }

    /// Calls `body` with the start in the patch, the start in the input and the length of each run of elements that
    /// are adjacent in both.
    #[inline(always)]
    fn for_runs(&self, place: Place, mut body: impl FnMut(usize, usize, usize)) {
        let Convolution { groups, inputs, .. } = *self.geometry;
        for line in self.sweep.lines(place) {
            let (runs, len) = if groups == 1 && line.step == 1 { (1, line.len * inputs) } else { (line.len, inputs) };
            for run in 0..runs {
                let (tap, pixel) = (line.tap + run, place.origin + line.start + run * line.step);
                for group in 0..groups {
                    body((group * self.sweep.taps + tap) * inputs, (pixel * groups + group) * inputs, len);
                }
            }
        }
    }
}

fn transposed(matrices: &Array) -> Array {
    matrices.view(matrices.layout().transpose(1, 2))
}

fn rows(matrices: &Array, rows: &Range<usize>) -> Array {
    matrices.view(matrices.layout().slice(1, rows.start, rows.len(), 1))
}

/// The products of each group's matrices, side by side in memory.
fn product(a: &Array, b: &Array) -> Result<Array> {
    let mut out = Array::empty(&[a.shape()[1], a.shape()[0], b.shape()[2]], a.dtype())?;
    let by_group = out.layout().transpose(0, 1);
    Cpu.matmul(a, b, Product::PLAIN, out.target().part(&by_group))?;
    Ok(out)
}
