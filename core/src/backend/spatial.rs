//! Kernels over the spatial dims of signals, images and volumes.

use crate::{Array, Result, ensure};
use std::ops::Range;

/// Kernels over the spatial dims of signals, images and volumes.
///
/// Arrays have a batch dim, a channel dim and one to three spatial dims. Results may have any stride order.
pub trait SpatialKernels {
    /// The fused kernels of `grid_sample`. With `None`, ops use the decomposition.
    fn grid_kernels(&self) -> Option<&dyn super::grid::GridKernels> {
        None
    }

    /// The convolution of `input` with `weight`, plus one `bias` for each channel.
    fn convolve(&self, geometry: &Convolution, input: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array>;

    /// The transpose of [`convolve`](Self::convolve) as a map of its input, plus one `bias` for each channel.
    fn convolve_to_input(
        &self,
        geometry: &Convolution,
        output: &Array,
        weight: &Array,
        bias: Option<&Array>,
    ) -> Result<Array>;

    /// The transpose of [`convolve`](Self::convolve) as a map of its weight.
    fn convolve_to_weight(&self, geometry: &Convolution, input: &Array, output: &Array) -> Result<Array>;

    /// The first greatest element of each window, and its row-major `u32` position within its channel. NaN wins.
    /// Each spatial dim has a list of `windows`, none of them empty. No position overflows.
    fn max_pool(&self, x: &Array, windows: &[Vec<Window>]) -> Result<[Array; 2]>;

    /// Adds `values` to zeros of `shape`, at the `positions` that [`max_pool`](Self::max_pool) gave for `windows`.
    fn max_unpool(&self, values: &Array, positions: &Array, windows: &[Vec<Window>], shape: &[usize]) -> Result<Array>;

    /// Multiplies each lane along `dim` of an `f32` or `f64` array of any shape by `band`.
    fn resample(&self, x: &Array, dim: usize, band: &Band) -> Result<Array>;
}

/// How a kernel moves along one spatial dim. No position in the padded input exceeds `isize::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// The length of the input.
    pub input: usize,
    /// The length of the output: the number of places at which the kernel is applied.
    pub output: usize,
    /// The kernel size: its number of taps.
    pub size: usize,
    /// The distance between places.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before the start of the input.
    pub padding: usize,
}

impl Slide {
    /// The taps that fall inside the input at one place.
    pub fn window(&self, place: usize) -> Window {
        let origin = place * self.stride;
        let taps_before = |position: usize| position.saturating_sub(origin).div_ceil(self.dilation).min(self.size);
        match taps_before(self.padding)..taps_before(self.padding + self.input) {
            taps if taps.is_empty() => Window::from(0..0),
            taps => Window {
                tap: taps.start,
                start: origin + taps.start * self.dilation - self.padding,
                len: taps.len(),
                step: self.dilation,
            },
        }
    }

    /// The [`window`](Self::window) of each place.
    pub fn windows(&self) -> Result<Vec<Window>> {
        table(self.output, |place| self.window(place))
    }
}

/// Evenly spaced positions in an input, under adjacent taps of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The first tap.
    pub tap: usize,
    /// The first position.
    pub start: usize,
    /// The number of positions.
    pub len: usize,
    /// The distance between positions.
    pub step: usize,
}

impl From<Range<usize>> for Window {
    fn from(positions: Range<usize>) -> Self {
        Self { tap: 0, start: positions.start, len: positions.len(), step: 1 }
    }
}

/// The sizes of a convolution.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// The size of the batch.
    pub batch: usize,
    /// The number of independent groups into which the channels are split.
    pub groups: usize,
    /// The input channels of each group.
    pub inputs: usize,
    /// The output channels of each group.
    pub outputs: usize,
    /// One for each spatial dim.
    pub slides: Vec<Slide>,
}

impl Convolution {
    /// The shape of the input.
    pub fn input_shape(&self) -> crate::Shape {
        self.shape([self.batch, self.groups * self.inputs], |slide| slide.input)
    }

    /// The shape of the weight.
    pub fn weight_shape(&self) -> crate::Shape {
        self.shape([self.groups * self.outputs, self.inputs], |slide| slide.size)
    }

    /// The shape of the output.
    pub fn output_shape(&self) -> crate::Shape {
        self.shape([self.batch, self.groups * self.outputs], |slide| slide.output)
    }

    /// Checks the shapes of `[input, weight, output]` against this convolution, skipping each `None`.
    pub fn check_operands(&self, operands: [Option<&[usize]>; 3]) -> Result<()> {
        let shapes = [("input", self.input_shape()), ("weight", self.weight_shape()), ("output", self.output_shape())];
        for ((name, wanted), given) in shapes.iter().zip(operands) {
            let given = given.unwrap_or(wanted);
            ensure!(
                given == &wanted[..],
                Shape,
                "the {name} of the convolution must have shape {wanted:?}, not {given:?}"
            );
        }
        Ok(())
    }

    fn shape(&self, leading: [usize; 2], size: fn(&Slide) -> usize) -> crate::Shape {
        leading.into_iter().chain(self.slides.iter().map(size)).collect()
    }
}

/// A matrix whose rows are zero outside one run of columns each.
#[derive(Clone, Debug)]
pub struct Band {
    /// One for each element of the result.
    pub rows: Vec<BandRow>,
    /// The entries. Rows may share them.
    pub weights: Vec<f64>,
}

/// One row of a [`Band`].
#[derive(Clone, Debug)]
pub struct BandRow {
    /// The elements that are weighed and summed.
    pub columns: Range<usize>,
    /// The index in [`Band::weights`] of the row's first weight.
    pub weights: usize,
    /// Divides the sum.
    pub divisor: f64,
}

/// The entries for `0..len`, refusing a length that memory cannot hold.
pub fn table<T>(len: usize, entry: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    crate::workspace::collect((0..len).map(entry))
}
