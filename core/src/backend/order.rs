//! Kernels that depend on the order of the elements along a dim.

use crate::kernel::Reduction;
use crate::{Array, DType, Result};
use std::ops::Range;

/// Kernels that depend on the order of the elements along a dim.
///
/// Positions are `i64`. Where elements are compared they are real, and a sort puts NaN after every number.
pub trait OrderKernels {
    /// The position along `dim` of the first greatest or least element, keeping `dim` with size one. NaN wins.
    fn arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array>;

    /// The running `reduction` along `dim`, in `dtype`.
    fn scan(&self, reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array>;

    /// The position along `dim` of the last greatest or least element so far. NaN wins.
    fn running_arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array>;

    /// The logarithm of the running sum of exponentials along `dim`, for floats of 32 bits or more.
    fn log_scan(&self, x: &Array, dim: usize) -> Result<Array>;

    /// Along `dim`, `y[0] = terms[0]` and `y[i + 1] = terms[i + 1] + links[i] * y[i]`, in the dtype of `terms`. A link
    /// of zero contributes zero, even if `y[i]` is infinite.
    fn recurrence(&self, terms: &Array, links: &Array, dim: usize) -> Result<Array>;

    /// The positions along `dim` of the elements that a stable sort would put at `ranks`.
    fn ranked(&self, x: &Array, dim: usize, ranks: Range<usize>, descending: bool) -> Result<Array>;

    /// The stable lexicographic argsort of the rows of a matrix.
    fn row_order(&self, matrix: &Array) -> Result<Array>;

    /// `searchsorted`: for each of `values`, how many elements along the last dim of `sorted` are less than it, or with
    /// `right` less or equal. `sorted` is a vector, or has one lane for each lane of `values`.
    fn search(&self, sorted: &Array, values: &Array, right: bool) -> Result<Array>;
}
