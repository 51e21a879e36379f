//! The ops, by family.

pub(crate) mod checks;
#[cfg(feature = "fft")]
mod fft;
pub(crate) mod index;
#[cfg(feature = "linalg")]
mod linalg;
mod neural;
pub(crate) mod pointwise;
mod product;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod shape;
pub(crate) mod spatial;
mod windows;

pub(crate) mod options {
    #[cfg(feature = "fft")]
    pub use super::fft::options::*;
    pub use super::index::options::*;
    #[cfg(feature = "linalg")]
    pub use super::linalg::options::*;
    pub use super::neural::options::*;
    pub use super::pointwise::options::*;
    pub use super::product::options::*;
    pub use super::random::options::*;
    pub use super::reduce::options::*;
    pub use super::shape::options::*;
    pub use super::spatial::options::*;
    pub use super::windows::{KaiserWindowOptions, WindowOptions};
}
