//! Writing by positions in the flattened tensor.

use crate::Subscript;
use crate::internal::*;
use crate::options::IndexPutOptions;

/// Writes through the flat view of a contiguous `target`.
fn put_in_contiguous(target: &Tensor, index: &Tensor, source: &Tensor, options: IndexPutOptions) -> Result<Tensor> {
    ensure!(index.dtype().is_integer(), DType, "the index must hold integers, not {}", index.dtype());
    let (positions, values) = (index.numel(), source.numel());
    ensure!(positions == values, Shape, "the index names {positions} positions, but the source has {values} elements");
    target.flatten(..)?.index_put_with_(vec![Subscript::from(index.flatten(..)?)], source.flatten(..)?, options)?;
    Ok(target.clone())
}

impl Tensor {
    /// A copy with the elements of `source` at the positions `index` of the flattened tensor: the inverse of
    /// [`take`](Self::take). A negative position counts from the end.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]]);
    /// assert_eq!(x.put(Tensor::new([1, -1]), Tensor::new([8, 9]))?, Tensor::new([[1, 8], [3, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn put(&self, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        call("put", || self.put_with(index, source, IndexPutOptions::new()))
    }

    /// [`put`](Self::put) that can add to the elements instead.
    #[track_caller]
    pub fn put_with(
        &self,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        options: IndexPutOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("put_with", || put_in_contiguous(&self.copy_contiguous()?, index, source, options))
    }

    /// [`put`](Self::put) in place.
    #[track_caller]
    pub fn put_(&self, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        call("put_", || self.put_with_(index, source, IndexPutOptions::new()))
    }

    /// [`put_with`](Self::put_with) in place.
    #[track_caller]
    pub fn put_with_(
        &self,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        options: IndexPutOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("put_with_", || {
            // A trace may run again on a target with other strides.
            if self.is_contiguous() && !dispatch::is_active() {
                return put_in_contiguous(self, index, source, options);
            }
            self.update([index, source], |x, [index, source]| x.put_with(index, source, options))
        })
    }
}
