//! Reading along one dim by a tensor of indices.

use super::picks::Picks;
use crate::internal::*;

impl Tensor {
    /// This tensor, or a 1-d view of it if it is 0-d. Indexing along a dim treats the two alike.
    pub(crate) fn atleast_1d(&self) -> Result<Self> {
        if self.ndim() == 0 { self.unsqueeze(0) } else { Ok(self.clone()) }
    }

    /// The picks and the aligned index for `index_select`: the items of `dim` that the vector `index` names.
    pub(super) fn items(&self, dim: usize, index: &Self) -> Result<(Picks, [Self; 1])> {
        ensure!(index.ndim() <= 1, Shape, "the index must be a vector, not of shape {:?}", index.shape());
        let picks = Picks::replacing(self.shape(), [dim].as_slice().into(), &[index.numel()], dim, false);
        Ok((picks, [Picks::aligned(&index.atleast_1d()?, self.ndim() - dim - 1)?]))
    }

    /// The picks and the index for `gather`: each element of `index` picks the element at its own position, with the
    /// coordinate along `dim` replaced by its value.
    pub(super) fn elements(&self, dim: usize, index: &Self) -> Result<(Picks, [Self; 1])> {
        let index = index.detach().atleast_1d()?;
        if index.numel() == 0 {
            let walked = index.shape().iter().map(|_| None).collect();
            return Ok((Picks::along(dim, index.shape().into(), walked), [index]));
        }
        let (shape, ndim) = (index.shape(), self.ndim());
        ensure!(shape.len() == ndim, Shape, "the index needs {ndim} dims, as the tensor has, not shape {shape:?}");
        ensure!(
            (0..self.ndim()).all(|other| other == dim || index.shape()[other] <= self.shape()[other]),
            Shape,
            "an index of shape {:?} does not fit in shape {:?} outside dim {dim}",
            index.shape(),
            self.shape()
        );
        let walked = (0..self.ndim()).map(|other| (other != dim).then_some(other)).collect();
        Ok((Picks::along(dim, index.shape().into(), walked), [index]))
    }

    /// The items of `dim` that the vector `index` names, in its order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).index_select(0, &Tensor::new([1, 1]))?, Tensor::new([[3, 4], [3, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_select(&self, dim: impl Dim, index: impl AsRef<Self>) -> Result<Self> {
        let index = index.as_ref();
        call("index_select", || {
            let source = self.atleast_1d()?;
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
    pub fn gather(&self, dim: impl Dim, index: impl AsRef<Self>) -> Result<Self> {
        let index = index.as_ref();
        call("gather", || {
            let source = self.atleast_1d()?;
            let (picks, indices) = source.elements(dim.resolve(self.ndim())?, index)?;
            let picked = picks.gather(&source, &indices)?;
            if index.ndim() == 0 { picked.reshape(()) } else { Ok(picked) }
        })
    }

    /// [`gather`](Self::gather) in which this tensor and `index` broadcast outside `dim`, and a negative index counts
    /// from the end. It takes what `argmax` with [`keep`] gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 5], [7, 2]]);
    /// assert_eq!(x.take_along_dim(&x.argmax(keep(1))?, 1)?, Tensor::new([[5], [7]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "take_along_axis")]
    #[track_caller]
    pub fn take_along_dim(&self, index: impl AsRef<Self>, dim: impl Dim) -> Result<Self> {
        let index = index.as_ref();
        call("take_along_dim", || {
            let (dim, mut others) = (self.existing_dim(dim)?, Shape::from(self.shape()));
            others[dim] = 1;
            let Some(shape) = shape::broadcast(&others, index.shape()).ok().filter(|_| index.ndim() == self.ndim())
            else {
                bail!(
                    Shape,
                    "an index of shape {:?} does not match shape {:?} outside dim {dim}",
                    index.shape(),
                    self.shape()
                )
            };
            let walked = (0..self.ndim()).map(|other| (others[other] != 1).then_some(other)).collect();
            Picks { wraps: true, ..Picks::along(dim, shape, walked) }.gather(self, &[index.detach()])
        })
    }

    /// The elements whose positions in row-major order `index` holds, in its shape. A negative one counts from the end.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).take(&Tensor::new([2, -1]))?, Tensor::new([3, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, index: impl AsRef<Self>) -> Result<Self> {
        let index = index.as_ref();
        call("take", || {
            let picks = Picks::replacing(&[self.numel()], [0].as_slice().into(), index.shape(), 0, true);
            picks.gather(&self.flatten(..)?, &[index.detach()])
        })
    }
}
