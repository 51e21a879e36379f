//! The layers, one file for each kind.

mod attention;
mod batch_norm;
mod convolution;
mod dropout;
mod embedding;
mod function;
mod linear;
mod norm;
mod prelu;
mod recurrent;
mod sequential;
mod transformer;
mod transposed_convolution;

pub use attention::*;
pub use batch_norm::*;
pub use convolution::*;
pub use dropout::*;
pub use embedding::*;
pub use linear::*;
pub use norm::*;
pub use prelu::*;
pub use recurrent::*;
pub use sequential::*;
pub use transformer::*;
pub use transposed_convolution::*;
