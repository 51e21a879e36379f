//! Fused linear interpolation at arbitrary coordinates.

use crate::{Array, Result};

/// What `grid_sample` reads outside its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zero.
    Zeros,
    /// The nearest element.
    Border,
    /// The input, mirrored at the coordinates -1 and 1 as often as it takes.
    Reflection,
}

/// How coordinates are turned into positions. Position `i` is the centre of element `i`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GridFrame {
    /// What lies outside the input.
    pub padding: GridPadding,
    /// Whether -1 and 1 are the centres of the corner elements, rather than their outer edges.
    pub align_corners: bool,
}

impl GridFrame {
    /// In a dim of `len` elements, the position of the coordinate -1, and the distance from there to the coordinate 1.
    pub fn start_and_span(self, len: f64) -> (f64, f64) {
        if self.align_corners { (0.0, len - 1.0) } else { (-0.5, len) }
    }
}

/// Linear sampling of an input `[batch, channels, …]` with 1 to 3 spatial dims at the points of a grid
/// `[batch, …, rank]`. Both hold `f32`, or both `f64`, and neither is empty.
pub trait GridKernels {
    /// The values at the points: `[batch, channels, …]`.
    fn sample(&self, frame: GridFrame, input: &Array, grid: &Array) -> Result<Array>;

    /// The gradient of the input, given the cotangent `g` of the values.
    fn sample_to_input(&self, frame: GridFrame, input: &Array, grid: &Array, g: &Array) -> Result<Array>;

    /// The gradient of the grid, given the cotangent `g` of the values.
    fn sample_to_grid(&self, frame: GridFrame, input: &Array, grid: &Array, g: &Array) -> Result<Array>;
}
