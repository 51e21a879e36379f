//! Kernels that read and write by indices.

use crate::kernel::{IndexedDim, Reduction};
use crate::{Array, Layout, Result, Target};

/// Kernels that read and write by indices.
pub trait IndexKernels {
    /// The `i64` offsets that the indices of `dims` add up to, refusing an index that is out of range.
    fn offsets(&self, dims: &[IndexedDim]) -> Result<Array>;

    /// Gives the elements of `source` that lie at `offsets` from those of `layout`, in the shape of `layout`.
    fn gather(&self, source: &Array, layout: &Layout, offsets: &Array) -> Result<Array>;

    /// The inverse of [`gather`](Self::gather). Each of `values` replaces its element of `target`, the last one in
    /// row-major order winning, or is combined with it.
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
