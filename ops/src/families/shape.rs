//! Making, copying and rearranging tensors.

mod copy;
pub(crate) mod creation;
mod diagonal;
mod join;
pub(crate) mod reshape;
mod slice;

pub(crate) mod options {
    pub use super::creation::ArangeOptions;
    pub use super::diagonal::{DiagonalOptions, FillDiagonalOptions, TriangleOptions};
    pub use super::slice::AsStridedOptions;
}
