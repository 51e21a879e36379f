//! Fused chains of elementwise kernels and sums.
//!
//! A chain is interpreted one tile at a time. Each instruction runs one of the existing SIMD loops over a tile, so
//! intermediate values stay in the first-level cache, and there is no code to generate. Tiles depend on shapes alone,
//! so sums do not depend on the thread count.

mod access;
mod assemble;
mod contract;
mod numbers;
mod run;

pub(crate) use run::Kernel;

use crate::pointwise;
use wengert_core::kernel::Pointwise;
use wengert_core::{DType, Spec};

/// The work of `kernel` on one element of `dtype`, an addition being 1, if a chain can hold it. An integer division
/// cannot be in one, since it may fail.
pub fn cost(kernel: Pointwise, dtype: DType) -> Option<usize> {
    pointwise::find(kernel, dtype).filter(|_| !(kernel.divides() && dtype.is_integer())).map(|found| found.cost)
}

/// Whether `operand` must be cast to `dtype` before `kernel` reads it, because the kernel computes in a wider type.
pub fn needs_cast(kernel: Pointwise, dtype: DType, operand: &Spec) -> bool {
    pointwise::find(kernel, dtype).is_some_and(|found| found.dtypes[1] != dtype)
        && pointwise::must_narrow(kernel, dtype, operand.dtype, operand.ndim())
}
