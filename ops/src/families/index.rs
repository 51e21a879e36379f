//! Reading and writing by subscripts, indices and masks.

mod bag;
mod combine;
mod embedding;
mod gather;
mod mask;
pub(crate) mod picks;
mod put;
mod scatter;
pub(crate) mod subscript;

pub(crate) mod options {
    pub use super::bag::{BagMode, EmbeddingBagOptions};
    pub use super::combine::ScatterReduction;
    pub use super::embedding::EmbeddingOptions;
    pub use super::scatter::{IndexAddOptions, ScatterReduceOptions};
    pub use super::subscript::IndexPutOptions;
}
