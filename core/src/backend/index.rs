//! Kernels that read and write by indices.

use crate::kernel::{IndexedDim, Reduction};
use crate::{Array, Layout, Result, Target};

/// Kernels that read and write by indices.
pub trait IndexKernels {
    /// The `i64` memory offsets `sum(index * stride)` over `dims`. Refuses an index that is out of range.
    fn offsets(&self, dims: &[IndexedDim]) -> Result<Array>;

    /// The elements of `source` at the offsets of `layout` plus `offsets`, in the shape of `layout`.
    fn gather(&self, source: &Array, layout: &Layout, offsets: &Array) -> Result<Array>;

    /// The inverse of [`gather`](Self::gather). Each of `values` is combined with its element of `target`, or with no
    /// `combine` replaces it; among duplicates, the last in row-major order wins.
    fn scatter(
        &self,
        target: Target,
        layout: &Layout,
        offsets: &Array,
        values: &Array,
        combine: Option<Reduction>,
    ) -> Result<()>;

    /// The indices of the true elements of a `bool` array, one row for each, in row-major order.
    fn nonzero(&self, mask: &Array) -> Result<Array>;
}
