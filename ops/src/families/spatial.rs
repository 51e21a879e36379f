//! Ops over the spatial dims of signals, images and volumes.
//!
//! Each is written once for all ranks, over a tensor with a batch dim, a dim of channels and the spatial dims.

mod affine_grid;
mod average_pool;
mod convolution;
mod filter;
mod geometry;
mod grid;
mod interpolate;
mod max_pool;
mod pad;
mod patches;
mod unpool;

pub use interpolate::Factors;

pub(crate) mod options {
    pub use super::affine_grid::AffineGridOptions;
    pub use super::average_pool::AvgPoolOptions;
    pub use super::convolution::{ConvOptions, ConvTransposeOptions, Padding};
    pub use super::grid::{GridPadding, GridSampleOptions};
    pub use super::interpolate::{InterpolateOptions, Interpolation, Resize};
    pub use super::max_pool::MaxPoolOptions;
    pub use super::pad::{PadMode, PadOptions};
    pub use super::patches::Im2colOptions;
    pub use super::unpool::MaxUnpoolOptions;
}
