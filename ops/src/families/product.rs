//! Products of vectors, matrices and tensors.

mod added;
mod chain;
mod contraction;
mod distance;
mod equation;
mod matmul;
mod vectors;

use crate::internal::*;

pub(crate) mod options {
    pub use super::added::{AddbmmOptions, AddmmOptions, AddmvOptions, AddrOptions, BaddbmmOptions};
    pub use super::contraction::BilinearOptions;
    pub use super::distance::CdistOptions;
    pub use super::matmul::LinearOptions;
    pub use super::vectors::VanderOptions;
}

/// Refuses operands of two dtypes, which products do not promote.
pub(super) fn check_same_dtype(first: DType, second: DType) -> Result<()> {
    let hint = match (first, second) {
        (DType::F32, DType::F64) | (DType::F64, DType::F32) => ", or write f32 literals such as `1.0f32`",
        _ => "",
    };
    ensure!(first == second, DType, "the operands are {first} and {second}; cast one of them with `to`{hint}");
    Ok(())
}
