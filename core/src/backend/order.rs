//! Kernels that depend on the order of the elements along a dim.

use crate::kernel::Reduction;
use crate::{Array, DType, Result};

/// Kernels that depend on the order of the elements along a dim.
pub trait OrderKernels {
    /// The position along `dim` of the first greatest or least element, keeping `dim` with size one. NaN wins.
    fn arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array>;

    /// The running `reduction` along `dim`, in `dtype`.
    fn scan(&self, reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array>;
}
