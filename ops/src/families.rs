//! The ops, by family.

pub(crate) mod index;
mod neural;
pub(crate) mod pointwise;
mod product;
pub(crate) mod random;
mod reduce;
pub(crate) mod shape;
mod spatial;

pub(crate) mod options {
    pub use super::index::options::*;
    pub use super::neural::options::*;
    pub use super::pointwise::options::*;
    pub use super::product::options::*;
    pub use super::random::options::*;
    pub use super::reduce::options::*;
    pub use super::shape::options::*;
    pub use super::spatial::options::*;
}
