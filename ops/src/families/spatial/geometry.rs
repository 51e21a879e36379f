//! The checks and the arithmetic of sizes that the spatial ops share.

use crate::internal::*;
use std::ops::Range;
use wengert_core::backend::spatial::{Slide, table};

/// Sizes as the user wrote them: one for all the spatial dims, or one for each.
#[derive(Clone, Debug)]
pub(crate) struct Sizes(Vec<i64>);

impl Sizes {
    pub(super) fn of(sizes: impl IntoShape) -> Self {
        Self(sizes.signed().to_vec())
    }

    /// One size for each of `rank` dims, refusing any below `least`.
    pub(super) fn each(&self, name: &str, rank: usize, least: i64) -> Result<Shape> {
        let Self(sizes) = self;
        ensure!(sizes.iter().all(|&size| size >= least), Value, "the {name} must be at least {least}, not {sizes:?}");
        Ok(for_each_dim(name, sizes, rank)?.map(|size| size as usize).collect())
    }
}

/// One of `values` for each of `rank` dims. A single value serves them all.
pub(super) fn for_each_dim<T: Copy + std::fmt::Debug>(
    name: &str,
    values: &[T],
    rank: usize,
) -> Result<impl Iterator<Item = T>> {
    ensure!(
        values.len() == 1 || values.len() == rank,
        Shape,
        "the {name} must be one number, or one for each of {rank} spatial dims, not {values:?}"
    );
    Ok(values.iter().copied().cycle().take(rank))
}

/// The stride, padding and dilation of a kernel, as the user wrote them.
pub(super) struct KernelOptions<'a> {
    pub stride: &'a Sizes,
    pub padding: &'a Sizes,
    pub dilation: &'a Sizes,
}

/// Which positions of a kernel give an output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Places {
    /// The positions where the kernel fits in the padded input.
    Fitting,
    /// For `ceil_mode`: also a last position that hangs over the end, if it starts before the end's padding.
    Overhanging,
    /// One position for each element of the input, which is padded to make it so.
    Same,
}

impl KernelOptions<'_> {
    /// The slide of `kernel` along each dim, with no input or output yet.
    fn unplaced(&self, kernel: &[usize]) -> Result<Vec<Slide>> {
        ensure!(!kernel.contains(&0), Shape, "the kernel's size must be at least 1, not {kernel:?}");
        let rank = kernel.len();
        let (stride, dilation) = (self.stride.each("stride", rank, 1)?, self.dilation.each("dilation", rank, 1)?);
        let padding = self.padding.each("padding", rank, 0)?;
        let slide = |dim: usize| {
            let (size, stride, dilation, padding) = (kernel[dim], stride[dim], dilation[dim], padding[dim]);
            Slide { input: 0, output: 0, size, stride, dilation, padding }
        };
        Ok((0..rank).map(slide).collect())
    }

    /// The slide of `kernel` along each dim of `input`.
    pub(super) fn over(&self, input: &[usize], kernel: &[usize], places: Places) -> Result<Vec<Slide>> {
        let mut slides = self.unplaced(kernel)?;
        for (slide, &len) in slides.iter_mut().zip(input) {
            let (extent, stride) = (extent(slide), slide.stride as i128);
            let padding = if places == Places::Same { extent - 1 } else { 2 * slide.padding as i128 };
            let padded = addressable(len as i128 + padding)? as i128;
            let slack = if places == Places::Overhanging { stride - 1 } else { 0 };
            ensure!(
                padded + slack >= extent,
                Shape,
                "the kernel spans {extent} elements of a dim that has {padded} with its padding, in an input of size \
                 {input:?}"
            );
            let mut last = (padded + slack - extent) / stride;
            if slack > 0 && last * stride >= len as i128 + padding / 2 {
                last -= 1;
            }
            (slide.input, slide.output, slide.padding) = (len, (last + 1) as usize, (padding / 2) as usize);
        }
        Ok(slides)
    }

    /// For a transposed convolution: the slide of `kernel` that gives each dim of `output`. Its input is the shortest
    /// that gives this output, plus the output padding `extra`.
    pub(super) fn transposed_slides(&self, output: &[usize], kernel: &[usize], extra: &Sizes) -> Result<Vec<Slide>> {
        let (mut slides, extra) = (self.unplaced(kernel)?, extra.each("output padding", kernel.len(), 0)?);
        for ((slide, &len), extra) in slides.iter_mut().zip(output).zip(extra) {
            ensure!(len > 0, Shape, "the spatial dims {output:?} must not be empty");
            ensure!(
                extra < slide.stride.max(slide.dilation),
                Value,
                "the output padding {extra} must be less than the stride {} or the dilation {}",
                slide.stride,
                slide.dilation
            );
            let padded = addressable((len as i128 - 1) * slide.stride as i128 + extent(slide) + extra as i128)?;
            ensure!(
                padded > 2 * slide.padding,
                Shape,
                "a padding of {} at each end leaves nothing of {padded} elements",
                slide.padding
            );
            (slide.input, slide.output) = (padded - 2 * slide.padding, len);
        }
        Ok(slides)
    }

    /// As [`over`](Self::over), for a pool, whose padding may be at most half of the kernel size.
    pub(super) fn pooling(&self, x: &Tensor, kernel: &Sizes, ceil_mode: bool) -> Result<Vec<Slide>> {
        let (input, places) = (&x.shape()[2..], if ceil_mode { Places::Overhanging } else { Places::Fitting });
        let slides = self.over(input, &kernel.each("kernel size", input.len(), 1)?, places)?;
        if let Some(Slide { padding, size, .. }) = slides.iter().find(|slide| slide.padding > slide.size / 2) {
            bail!(Value, "the padding {padding} must be at most half of the kernel size {size}");
        }
        Ok(slides)
    }
}

/// The distance that the kernel covers.
fn extent(slide: &Slide) -> i128 {
    (slide.size as i128 - 1) * slide.dilation as i128 + 1
}

/// Converts a length that is not negative to `usize`, refusing one above `isize::MAX`.
pub(super) fn addressable(len: i128) -> Result<usize> {
    ensure!(len <= isize::MAX as i128, Memory, "a dim of {len} elements overflows");
    Ok(len as usize)
}

/// `output` spans that cover `0..input` as evenly as they can.
pub(super) fn adaptive_spans(input: usize, output: usize) -> Result<Vec<Range<usize>>> {
    let (scaled, parts) = (|part: usize| part as u128 * input as u128, output as u128);
    table(output, |part| (scaled(part) / parts) as usize..scaled(part + 1).div_ceil(parts) as usize)
}

/// The windows of an adaptive pool, if each size of `output` divides that of `input`.
pub(super) fn even_slides(input: &[usize], output: &[usize]) -> Option<Vec<Slide>> {
    let slide = |(&input, &output): (&usize, &usize)| {
        let size = input.checked_div(output).filter(|size| size * output == input)?;
        Some(Slide { input, output, size, stride: size, dilation: 1, padding: 0 })
    };
    input.iter().zip(output).map(slide).collect()
}

impl Tensor {
    /// Runs `op` on this tensor with a batch dim, which the result loses again if this tensor had none.
    pub(super) fn batched<R: Batch>(&self, rank: usize, op: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        match self.ndim().checked_sub(rank) {
            Some(1) => op(&self.unsqueeze(0)?)?.only_item(),
            Some(2) => op(self),
            _ => bail!(
                Shape,
                "the input must have channels and {rank} spatial dims, after a batch dim or none, not shape {:?}",
                self.shape()
            ),
        }
    }

    /// As [`batched`](Self::batched), but refuses an empty dim other than the batch dim.
    pub(super) fn pooled<R: Batch>(&self, rank: usize, op: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        self.batched(rank, |x| {
            ensure!(!x.shape()[1..].contains(&0), Shape, "only the batch dim of shape {:?} may be empty", self.shape());
            op(x)
        })
    }
}

/// Results that have a batch dim.
pub(super) trait Batch: Sized {
    fn only_item(self) -> Result<Self>;
}

impl Batch for Tensor {
    fn only_item(self) -> Result<Self> {
        self.squeeze(0)
    }
}

impl Batch for (Tensor, Tensor) {
    fn only_item(self) -> Result<Self> {
        Ok((self.0.only_item()?, self.1.only_item()?))
    }
}
