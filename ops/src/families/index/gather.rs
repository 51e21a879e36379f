//! Reading and writing along one dim by a tensor of indices.

use super::picks::{Nonzero, Picks};
use crate::internal::*;
use crate::tape::apply::apply_many;

options! {
    /// Options of [`Tensor::index_add_with`].
    IndexAddOptions {
        /// Multiplies the source; 1 by default.
        alpha: Scalar = Scalar::Bool(true), from |alpha: impl Into<Scalar>| alpha.into();
    }
}

impl Tensor {
    /// This tensor, or a view with one dim if it has none. Indexing along a dim treats the two alike.
    pub(crate) fn with_a_dim(&self) -> Result<Self> {
        if self.ndim() == 0 { self.unsqueeze(0) } else { Ok(self.clone()) }
    }

    /// The items of `dim` that a vector of indices names, and those indices as the picks take them.
    fn items(&self, dim: usize, index: &Self) -> Result<(Picks, [Self; 1])> {
        ensure!(index.ndim() <= 1, Shape, "the index must be a vector, not of shape {:?}", index.shape());
        let picks = Picks::replacing(self.shape(), [dim].as_slice().into(), &[index.numel()], dim, false);
        Ok((picks, [Picks::aligned(&index.with_a_dim()?, self.ndim() - dim - 1)?]))
    }

    /// For each element of `index`, the element of this tensor at the same place, but at that index along `dim`.
    fn elements(&self, dim: usize, index: &Self) -> Result<Picks> {
        ensure!(
            index.ndim() == self.ndim()
                && (0..self.ndim()).all(|other| other == dim || index.shape()[other] <= self.shape()[other]),
            Shape,
            "an index of shape {:?} does not fit in shape {:?} outside dim {dim}",
            index.shape(),
            self.shape()
        );
        let walked = (0..self.ndim()).map(|other| (other != dim).then_some(other)).collect();
        Ok(Picks { shape: index.shape().into(), walked, indexed: [dim].as_slice().into(), wraps: false })
    }

    /// The items of `dim` that the vector `index` names, in its order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).index_select(0, &Tensor::new([1, 1]))?, Tensor::new([[3, 4], [3, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_select(&self, dim: impl Dim, index: &Self) -> Result<Self> {
        call("index_select", || {
            let source = self.with_a_dim()?;
            let (picks, index) = source.items(dim.resolve(self.ndim())?, index)?;
            let picked = picks.gather(&source, &index)?;
            if self.ndim() == 0 { picked.reshape(()) } else { Ok(picked) }
        })
    }

    /// For each element of `index`, the element at the same place but at that index along `dim`. For a matrix and dim
    /// 1, the result at `[i, j]` is `self[i, index[i, j]]`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).gather(1, &Tensor::new([[1], [0]]))?, Tensor::new([[2], [3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gather(&self, dim: impl Dim, index: &Self) -> Result<Self> {
        call("gather", || {
            let (source, indices) = (self.with_a_dim()?, [index.detach().with_a_dim()?]);
            let picked = source.elements(dim.resolve(self.ndim())?, &indices[0])?.gather(&source, &indices)?;
            if index.ndim() == 0 { picked.reshape(()) } else { Ok(picked) }
        })
    }

    /// Adds each item of `source` along `dim` to the item that the vector `index` names. Repeats add up.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0, 0]).index_add(0, &Tensor::new([1, 1]), &Tensor::new([3, 4]))?, Tensor::new([0, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_add(&self, dim: impl Dim, index: &Self, source: &Self) -> Result<Self> {
        call("index_add", || self.copy()?.index_add_(dim, index, source))
    }

    /// [`index_add`](Self::index_add) in place.
    #[track_caller]
    pub fn index_add_(&self, dim: impl Dim, index: &Self, source: &Self) -> Result<Self> {
        call("index_add_", || {
            let (target, source) = (self.with_a_dim()?, source.with_a_dim()?);
            let (picks, index) = target.items(dim.resolve(self.ndim())?, index)?;
            ensure!(
                source.shape() == picks.shape.as_slice(),
                Shape,
                "the source must have shape {:?}, not {:?}",
                picks.shape,
                source.shape()
            );
            ensure!(
                source.dtype() == self.dtype(),
                DType,
                "the source must be {}, not {}",
                self.dtype(),
                source.dtype()
            );
            picks.scatter_(&target, &index, (&source).into(), true).map(|_| self.clone())
        })
    }

    /// [`index_add`](Self::index_add) with options.
    #[track_caller]
    pub fn index_add_with(&self, dim: impl Dim, index: &Self, source: &Self, options: IndexAddOptions) -> Result<Self> {
        call("index_add_with", || self.copy()?.index_add_with_(dim, index, source, options))
    }

    /// [`index_add_with`](Self::index_add_with) in place.
    #[track_caller]
    pub fn index_add_with_(
        &self,
        dim: impl Dim,
        index: &Self,
        source: &Self,
        options: IndexAddOptions,
    ) -> Result<Self> {
        call("index_add_with_", || {
            self.index_add_(
                dim,
                index,
                &source.mul(crate::families::pointwise::coefficient(options.alpha, &[source.arg()])?)?,
            )
        })
    }

    /// The `i64` indices of the elements that are not zero, one row for each, in row-major order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0, 7], [8, 0]]).nonzero()?, Tensor::new([[0i64, 1], [1, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "argwhere")]
    #[track_caller]
    pub fn nonzero(&self) -> Result<Self> {
        call("nonzero", || Ok(apply_many(Nonzero, [self])?.remove(0)))
    }
}
