//! Kernels over the spatial dims of signals, images and volumes.
//!
//! These kernels prefer channels-last memory, in which the channels of one pixel are adjacent: inner loops then run
//! over channels, whatever the kernel's size, stride and dilation.

mod convolution;
mod depthwise;
mod direct;
mod filters;
mod grid;
mod im2col;
mod max_pool;
mod method;
mod resample;
mod stencil;
mod sweep;
mod winograd;

use crate::Cpu;
use filters::ConvDirection;
use wengert_core::backend::grid::GridKernels;
use wengert_core::backend::spatial::{Band, Convolution, SpatialKernels, Window};
use wengert_core::{Array, DType, Layout, Result, Shape};

impl SpatialKernels for Cpu {
    fn grid_kernels(&self) -> Option<&dyn GridKernels> {
        Some(self)
    }

    fn convolve(&self, geometry: &Convolution, input: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
        convolution::convolve(geometry, ConvDirection::ToOutput, [input, weight], bias)
    }

    fn convolve_to_input(
        &self,
        geometry: &Convolution,
        output: &Array,
        weight: &Array,
        bias: Option<&Array>,
    ) -> Result<Array> {
        convolution::convolve(geometry, ConvDirection::ToInput, [output, weight], bias)
    }

    fn convolve_to_weight(&self, geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
        convolution::to_weight(geometry, input, output)
    }

    fn max_pool(&self, x: &Array, windows: &[Vec<Window>]) -> Result<[Array; 2]> {
        max_pool::pool(x, windows)
    }

    fn max_unpool(&self, values: &Array, positions: &Array, _: &[Vec<Window>], shape: &[usize]) -> Result<Array> {
        max_pool::unpool(values, positions, shape)
    }

    fn resample(&self, x: &Array, dim: usize, band: &Band) -> Result<Array> {
        resample::resample(x, dim, band)
    }
}

/// A memory format: the dims from outermost to innermost.
struct MemoryFormat(Shape);

impl MemoryFormat {
    fn row_major(ndim: usize) -> Self {
        Self((0..ndim).collect())
    }

    fn channels_last(ndim: usize) -> Self {
        Self([0].into_iter().chain(2..ndim).chain([1]).collect())
    }

    /// For a weight: by tap, then input channel, then output channel.
    fn outputs_last(ndim: usize) -> Self {
        Self((2..ndim).chain([1, 0]).collect())
    }

    /// The dense layout of `shape` in this format.
    fn layout(&self, shape: &[usize]) -> Result<Layout> {
        Layout::nested(shape, &self.0)
    }

    fn empty(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        Array::empty_as(self.layout(shape)?, dtype)
    }

    /// `x` in this format and in `dtype`. Copies only if needed.
    fn arrange(&self, x: &Array, dtype: DType) -> Result<Array> {
        crate::arranged(x, &self.layout(x.shape())?, dtype)
    }
}
