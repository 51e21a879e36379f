//! Making, copying and rearranging tensors.

mod blocks;
mod copy;
pub(crate) mod creation;
mod diagonal;
mod grid;
mod join;
mod positions;
mod reorder;
pub(crate) mod repeat;
pub(crate) mod reshape;
mod slice;
mod split;

pub(crate) mod options {
    pub use super::creation::ArangeOptions;
    pub use super::diagonal::{DiagOptions, DiagonalOptions, EyeOptions, FillDiagonalOptions, TrilOptions};
    pub use super::grid::{GridIndexing, LogspaceOptions, MeshgridOptions};
    pub use super::positions::CombinationsOptions;
    pub use super::slice::AsStridedOptions;
}
