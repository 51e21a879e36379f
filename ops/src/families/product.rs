//! Products of vectors, matrices and tensors.

mod matmul;

pub(crate) mod options {
    pub use super::matmul::{BaddbmmOptions, LinearOptions};
}
