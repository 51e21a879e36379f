//! A convolution as fixed offsets into zero-padded images, so that the border needs no special case.

use crate::math::Real;
use crate::pool;
use std::ops::Range;
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::{Array, Result};

/// Evenly spaced output places along one dim that use the same taps.
#[derive(Clone)]
struct Walk {
    places: usize,
    /// The distance in the source between places.
    stride: usize,
    /// The position in the result of the first place, and the distance between places there.
    first: usize,
    step: usize,
    /// Each tap in use, and the position that it reads at the first place, in increasing order of position.
    taps: Vec<(usize, isize)>,
}

/// One spatial dim.
struct Dim {
    source: usize,
    result: usize,
    kernel: usize,
    walks: Vec<Walk>,
}

impl Dim {
    fn to_output(&Slide { input, output, size, stride, dilation, padding }: &Slide) -> Self {
        let taps = (0..size).map(|tap| (tap, (tap * dilation) as isize - padding as isize)).collect();
        let stride = if output == 1 { 1 } else { stride };
        let walk = Walk { places: output, stride, first: 0, step: 1, taps };
        Self { source: input, result: output, kernel: size, walks: vec![walk] }
    }

    /// Pixels that are a stride apart are reached by the same taps, so they make one walk.
    fn to_input(&Slide { input, output, size, stride, dilation, padding }: &Slide) -> Self {
        let walk = |first: usize| {
            let reach = |tap| (tap, (first + padding) as isize - (tap * dilation) as isize);
            let taps = (0..size).rev().map(reach).filter(|(_, reach)| reach % stride as isize == 0);
            let taps = taps.map(|(tap, reach)| (tap, reach / stride as isize)).collect();
            Walk { places: (input - first).div_ceil(stride), stride: 1, first, step: stride.min(input), taps }
        };
        Self { source: output, result: input, kernel: size, walks: (0..stride.min(input)).map(walk).collect() }
    }

    /// The range of the source, extended by the padding that is read.
    fn extent(&self) -> Range<isize> {
        self.walks.iter().fold(0..self.source as isize, |extent, walk| match (walk.taps.first(), walk.taps.last()) {
            (Some(&(_, first)), Some(&(_, last))) => {
                extent.start.min(first)..extent.end.max(last + ((walk.places - 1) * walk.stride) as isize + 1)
            }
            _ => extent,
        })
    }
}

/// Places that all use the same taps.
pub(super) struct Stencil {
    /// The row-major position in the kernel of each tap, and the offset at which it reads.
    pub taps: Vec<(usize, isize)>,
    /// The length of the runs of taps that read adjacent pixels. It is the same throughout the kernel.
    pub adjacent: usize,
    /// The offsets of the places in the padded source and in the result: `lines` gives the start of each line, and
    /// `line` steps within it.
    pub lines: Axes<2>,
    pub line: Axis<2>,
    /// The offset in the result of the first place.
    pub first: isize,
}

impl Stencil {
    pub(super) fn places(&self) -> usize {
        self.lines.count() * self.line.len
    }

    /// Calls `body` with the offsets of each of `places`.
    #[inline]
    pub(super) fn for_places(&self, mut places: Range<usize>, mut body: impl FnMut([isize; 2])) {
        while !places.is_empty() {
            let (start, first) = (self.lines.offsets(places.start / self.line.len), places.start % self.line.len);
            let steps = first..self.line.len.min(first + places.len());
            places.start += steps.len();
            steps.for_each(|step| body(self.line.advance(start, step)));
        }
    }
}

/// Builds the stencils and the padded source of a convolution or its transpose. Images are channels-last.
pub(super) struct StencilPlan {
    batch: usize,
    /// The channels of all groups, in the source and in the result.
    channels: [usize; 2],
    dims: Vec<Dim>,
}

impl StencilPlan {
    /// Whether the padded images and the number of stencils stay modest. Huge strides and paddings fail this test.
    pub(super) fn suits(geometry: &Convolution) -> bool {
        const MODEST: usize = 1 << 24;
        let (mut padded, mut images, mut phases) = (1f64, [1f64; 2], 1f64);
        for slide @ &Slide { input, output, size, stride, dilation, padding } in &geometry.slides {
            if [slide.size, stride, dilation, padding].iter().any(|&it| it > MODEST) {
                return false;
            }
            padded *= (input.max(output) + 2 * padding.max((size - 1).saturating_mul(dilation) / 2)) as f64;
            (images, phases) =
                ([images[0] * input as f64, images[1] * output as f64], phases * stride.min(input) as f64);
        }
        padded <= 32.0 * images[0].max(images[1]) && phases <= 4096.0
    }

    pub(super) fn to_output(geometry: &Convolution) -> Self {
        let channels = [geometry.inputs, geometry.outputs].map(|channels| geometry.groups * channels);
        Self { batch: geometry.batch, channels, dims: geometry.slides.iter().map(Dim::to_output).collect() }
    }

    pub(super) fn to_input(geometry: &Convolution) -> Self {
        let channels = [geometry.outputs, geometry.inputs].map(|channels| geometry.groups * channels);
        Self { batch: geometry.batch, channels, dims: geometry.slides.iter().map(Dim::to_input).collect() }
    }

    /// One stencil for each combination of one walk per dim. Together they write each pixel of the result once.
    pub(super) fn stencils(&self) -> Vec<Stencil> {
        let stencil = |mut number: usize| {
            let (mut strides, mut kernel) = (self.channels.map(|channels| channels as isize), 1);
            let (mut taps, mut axes, mut first, mut adjacent) = (vec![(0, 0)], Vec::new(), 0, None);
            for dim in self.dims.iter().rev() {
                let (walk, extent) = (&dim.walks[number % dim.walks.len()], dim.extent());
                number /= dim.walks.len();
                let is_dense = walk.taps.windows(2).all(|pair| pair[1].1 == pair[0].1 + 1);
                adjacent.get_or_insert(if is_dense { walk.taps.len().max(1) } else { 1 });
                let outer = walk.taps.iter().map(|&(tap, at)| (tap * kernel, (at - extent.start) * strides[0]));
                taps = outer
                    .flat_map(|outer| taps.iter().map(move |inner| (outer.0 + inner.0, outer.1 + inner.1)))
                    .collect();
                let steps = [walk.stride as isize * strides[0], walk.step as isize * strides[1]];
                axes.push(Axis { len: walk.places, strides: steps });
                first += walk.first as isize * strides[1];
                (strides, kernel) =
                    ([strides[0] * extent.len() as isize, strides[1] * dim.result as isize], kernel * dim.kernel);
            }
            axes.push(Axis { len: self.batch, strides });
            let mut lines = Axes::in_order(axes.into_iter().rev());
            Stencil { taps, adjacent: adjacent.unwrap_or(1), line: lines.pop(), lines, first }
        };
        (0..self.dims.iter().map(|dim| dim.walks.len()).product()).map(stencil).collect()
    }

    /// Dense `source`, zero-padded wherever a stencil reads outside it. Copies only if some stencil does.
    pub(super) fn padded<T: Real>(&self, source: &Array) -> Result<Array> {
        let extents: Vec<_> = self.dims.iter().map(|dim| (dim.extent(), dim.source)).collect();
        if extents.iter().all(|(extent, len)| extent.len() == *len) {
            return Ok(source.clone());
        }
        let ((last, width), outer) = extents.split_last().expect("there is a spatial dim");
        let rows = self.batch * outer.iter().map(|(extent, _)| extent.len()).product::<usize>();
        let (channels, source) = (self.channels[0], source.as_slice::<T>());
        let (before, len) = (last.start.unsigned_abs() * channels, width * channels);
        let source_row = |mut row: usize| {
            let (mut found, mut stride) = (0, 1);
            for (extent, len) in outer.iter().rev() {
                found += stride * (row % extent.len()).checked_add_signed(extent.start).filter(|at| at < len)?;
                (row, stride) = (row / extent.len(), stride * len);
            }
            Some(&source[(found + stride * row) * len..][..len])
        };
        let mut padded = Array::empty(&[rows, last.len(), channels], T::DTYPE)?;
        pool::for_rows(rows, last.len() * channels, padded.as_mut_slice::<T>(), |rows, padded| {
            for (row, padded) in rows.zip(padded.chunks_exact_mut(last.len() * channels)) {
                let Some(row) = source_row(row) else {
                    padded.fill(T::zero());
                    continue;
                };
                padded[..before].fill(T::zero());
                padded[before..][..len].copy_from_slice(row);
                padded[before + len..].fill(T::zero());
            }
        });
        Ok(padded)
    }
}
