//! The layers, one file for each kind.

mod attention;
mod batch_norm;
mod bilinear;
mod convolution;
mod dropout;
mod embedding;
mod embedding_bag;
mod function;
mod instance_norm;
mod linear;
mod norm;
mod prelu;
mod recurrent;
mod rotary;
mod sequential;
mod transformer;
mod transposed_convolution;

pub use attention::*;
pub use batch_norm::*;
pub use bilinear::*;
pub use convolution::*;
pub use dropout::*;
pub use embedding::{Embedding, EmbeddingOptions};
pub use embedding_bag::*;
pub use instance_norm::*;
pub use linear::*;
pub use norm::*;
pub use prelu::*;
pub use recurrent::*;
pub use rotary::*;
pub use sequential::*;
pub use transformer::*;
pub use transposed_convolution::*;
