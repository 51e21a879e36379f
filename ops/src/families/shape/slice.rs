//! Views of part of a tensor.

use crate::eager::view::View;
use crate::internal::*;

options! {
    /// Options of [`Tensor::as_strided_with`].
    AsStridedOptions {
        /// Where the first element lies in the storage. By default it is the tensor's own first element.
        storage_offset: Option<usize> = None, from |offset: usize| Some(offset);
    }
}

impl Tensor {
    /// Resolves `dim`, and unlike `resolve` refuses every dim of a 0-d tensor.
    pub(crate) fn existing_dim(&self, dim: impl Dim) -> Result<usize> {
        ensure!(self.ndim() > 0, Shape, "a 0-d tensor has no dim {}", dim.get());
        dim.resolve(self.ndim())
    }

    /// A view of item `index` of `dim`, without that dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).select(1, -1)?, Tensor::new([2, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn select(&self, dim: impl Dim, index: impl Dim) -> Result<Self> {
        call("select", || {
            let dim = self.existing_dim(dim)?;
            let Some(index) = shape::wrap(index.get(), self.shape()[dim]) else {
                bail!(Index, "index {} is out of range for a dim of size {}", index.exact(), self.shape()[dim])
            };
            self.apply_view(View::Select { dim, index })
        })
    }

    /// A view of `len` items of `dim`, from `start` on.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3, 4]).narrow(0, -3, 2)?, Tensor::new([2, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn narrow(&self, dim: impl Dim, start: impl Dim, len: usize) -> Result<Self> {
        call("narrow", || {
            let dim = self.existing_dim(dim)?;
            let (size, start) = (self.shape()[dim], start.exact());
            let first = usize::try_from(if start < 0 { start + size as i128 } else { start }).ok();
            let Some(first) = first.filter(|&first| first <= size && len <= size - first) else {
                bail!(Index, "{len} items from {start} on do not fit in a dim of size {size}")
            };
            self.apply_view(View::Slice { dim, start: first, len, step: 1 })
        })
    }

    /// A view of the windows of `size` items of `dim`, `step` apart. `dim` counts the windows, and a new last dim runs
    /// within each.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).unfold(0, 2, 1)?, Tensor::new([[1, 2], [2, 3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unfold(&self, dim: impl Dim, size: usize, step: usize) -> Result<Self> {
        call("unfold", || {
            let dim = dim.resolve(self.ndim())?;
            let len = self.shape().get(dim).copied().unwrap_or(1);
            ensure!(size <= len, Shape, "a window of {size} does not fit in a dim of size {len}");
            ensure!(step > 0, Value, "the step must be positive");
            if self.ndim() == 0 {
                self.unsqueeze(0)?.narrow(0, 0, size)
            } else {
                self.apply_view(View::Unfold { dim, size, step })
            }
        })
    }

    /// A view of this tensor's storage with any shape and strides, starting at its first element.
    ///
    /// A gradient flows to the elements that the view shows, so the view of a tracked tensor must stay within its base.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).as_strided([2, 2], [1, 1])?, Tensor::new([[1, 2], [2, 3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn as_strided(&self, shape: impl IntoShape, strides: impl IntoShape) -> Result<Self> {
        call("as_strided", || self.as_strided_with(shape, strides, AsStridedOptions::new()))
    }

    /// [`as_strided`](Self::as_strided) with options.
    #[track_caller]
    pub fn as_strided_with(
        &self,
        shape: impl IntoShape,
        strides: impl IntoShape,
        options: AsStridedOptions,
    ) -> Result<Self> {
        call("as_strided_with", || {
            let strides: Vec<_> = strides.signed().into_iter().map(|stride| stride as isize).collect();
            let (shape, offset) = (shape.sizes()?, options.storage_offset);
            let kind = OpKind::AsStrided { shape: shape.to_vec(), strides: strides.clone(), offset };
            opaque(|| kind, &[self], move |x| x[0].strided(&shape, &strides, offset))
        })
    }

    fn strided(&self, shape: &[usize], strides: &[isize], offset: Option<usize>) -> Result<Self> {
        let layout = Layout::strided(shape, strides, offset.unwrap_or(self.storage_offset()))?;
        let len = self.storage().size() / self.dtype().size();
        ensure!(
            layout.span().end <= len,
            Shape,
            "shape {:?} with strides {strides:?} and offset {} reaches past the {len} elements of the storage",
            layout.shape(),
            layout.offset()
        );
        match [self, self.base()]
            .into_iter()
            .find(|parent| parent.dtype() == self.dtype() && holds(parent.layout(), &layout))
        {
            Some(parent) => parent.alias(layout),
            None if !self.is_differentiated() => self.beyond_base(layout),
            None => bail!(
                Autograd,
                "the view shows memory that is not this tracked tensor's alone; call `contiguous` first"
            ),
        }
    }
}

/// Whether every element of `view` is exactly one element of `parent`.
fn holds(parent: &Layout, view: &Layout) -> bool {
    let (outer, inner) = (parent.span(), view.span());
    (parent.is_dense() && outer.start <= inner.start && inner.end <= outer.end)
        || view.relocate(parent, parent).is_some()
}
