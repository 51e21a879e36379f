//! Reading and writing by subscripts, indices and masks.

mod embedding;
mod gather;
pub(crate) mod picks;
pub(crate) mod subscript;

pub(crate) mod options {
    pub use super::embedding::EmbeddingOptions;
    pub use super::gather::IndexAddOptions;
    pub use super::subscript::IndexPutOptions;
}
