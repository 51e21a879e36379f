//! Writing along one dim by a tensor of indices.

use super::combine::{ScatterReduction, combine_};
use super::picks::Picks;
use crate::families::pointwise::coefficient;
use crate::internal::*;

options! {
    /// Options of [`Tensor::index_add_with`].
    IndexAddOptions {
        /// Multiplies the source; 1 by default.
        alpha: Scalar = Scalar::Bool(true), from |alpha: impl Into<Scalar>| alpha.into();
    }
}

options! {
    /// Options of [`Tensor::scatter_reduce_with`] and [`Tensor::index_reduce_with`].
    ScatterReduceOptions {
        /// Whether the old value of an element takes part with those that are sent to it. On by default.
        include_self: bool = true;
    }
}

/// `index_reduce` by the mean. It counts each item once, where the general scatter counts each element.
fn mean_of_items(x: &Tensor, dim: usize, index: &Tensor, source: &Tensor, include_self: bool) -> Result<Tensor> {
    let sums = x.widened()?.copy()?;
    let counts = Tensor::ones(x.size(dim)?, (DType::I64, x.device()))?;
    if !include_self {
        sums.index_fill_(dim, index, 0)?;
        counts.index_fill_(0, index, 0)?;
    }
    counts.index_add_(0, index, Tensor::ones(index.numel(), &counts)?)?;
    let counts = counts.to(&sums)?.reshape([&[x.size(dim)?][..], &vec![1; x.ndim() - dim - 1]].concat())?;
    sums.index_add_(dim, index, source.widened()?)?.div(counts)
}

/// The elements that a call writes.
struct Destination {
    /// The tensor, with at least one dim.
    target: Tensor,
    picks: Picks,
    index: [Tensor; 1],
}

impl Destination {
    /// The items of `dim` that the vector `index` names.
    fn items(x: &Tensor, dim: impl Dim, index: &Tensor) -> Result<Self> {
        let target = x.atleast_1d()?;
        let (picks, index) = target.items(dim.resolve(x.ndim())?, index)?;
        Ok(Self { target, picks, index })
    }

    /// One element for each element of `index`, as in `gather`.
    fn elements(x: &Tensor, dim: impl Dim, index: &Tensor) -> Result<Self> {
        let target = x.atleast_1d()?;
        let (picks, index) = target.elements(dim.resolve(x.ndim())?, index)?;
        Ok(Self { target, picks, index })
    }

    /// Checks that `source` has exactly one value for each pick, and returns it with at least one dim.
    fn all_of(&self, source: &Tensor) -> Result<Tensor> {
        self.target.check_source(source)?;
        let (values, picked) = (source.atleast_1d()?, &self.picks.shape);
        ensure!(
            values.shape() == picked.as_slice(),
            Shape,
            "the source must have shape {picked:?}, not {:?}",
            source.shape()
        );
        Ok(values)
    }

    /// `source` narrowed along each dim to its first elements, so that it has one value for each pick.
    fn corner_of(&self, source: &Tensor) -> Result<Tensor> {
        self.target.check_source(source)?;
        let (values, picked) = (source.atleast_1d()?, &self.picks.shape);
        if picked.contains(&0) {
            return values.flatten(..)?.narrow(0, 0, 0)?.reshape(picked);
        }
        ensure!(
            values.ndim() == picked.len() && values.shape().iter().zip(picked).all(|(size, needed)| size >= needed),
            Shape,
            "an index of shape {picked:?} does not fit in a source of shape {:?}",
            source.shape()
        );
        let mut longer = picked.iter().enumerate().filter(|&(dim, &len)| len < values.shape()[dim]);
        longer.try_fold(values.clone(), |values, (dim, &len)| values.narrow(dim, 0, len))
    }

    fn write(&self, values: Arg, accumulate: bool) -> Result<()> {
        self.picks.scatter_(&self.target, &self.index, self.target.as_values(values)?, accumulate).map(drop)
    }
}

impl Tensor {
    pub(super) fn check_source(&self, source: &Self) -> Result<()> {
        let (own, other) = (self.dtype(), source.dtype());
        ensure!(own == other, DType, "the source must be {own}, not {other}; cast it with `to`");
        Ok(())
    }

    /// Adds each item of `source` along `dim` to the item that the vector `index` names. Repeats add up.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0, 0]).index_add(0, &Tensor::new([1, 1]), &Tensor::new([3, 4]))?, Tensor::new([0, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_add(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_add", || self.copy()?.index_add_(dim, index, source))
    }

    /// [`index_add`](Self::index_add) in place.
    #[track_caller]
    pub fn index_add_(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_add_", || {
            let to = Destination::items(self, dim, index)?;
            to.write(to.all_of(source)?.arg(), true).map(|()| self.clone())
        })
    }

    /// [`index_add`](Self::index_add) with options.
    #[track_caller]
    pub fn index_add_with(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        options: IndexAddOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_add_with", || self.copy()?.index_add_with_(dim, index, source, options))
    }

    /// [`index_add_with`](Self::index_add_with) in place.
    #[track_caller]
    pub fn index_add_with_(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        options: IndexAddOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_add_with_", || {
            self.index_add_(dim, index, &source.mul(coefficient(options.alpha, &[source.arg()])?)?)
        })
    }

    /// Puts each item of `source` along `dim` in place of the item that the vector `index` names. Of repeats the last
    /// wins, and it alone gets a gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([0, 0, 0]).index_copy(0, &Tensor::new([2, 0]), &Tensor::new([3, 4]))?;
    /// assert_eq!(x, Tensor::new([4, 0, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_copy(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_copy", || self.copy()?.index_copy_(dim, index, source))
    }

    /// [`index_copy`](Self::index_copy) in place.
    #[track_caller]
    pub fn index_copy_(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_copy_", || {
            let to = Destination::items(self, dim, index)?;
            to.write(to.all_of(source)?.arg(), false).map(|()| self.clone())
        })
    }

    /// Sets the items of `dim` that the vector `index` names to `value`: a number, or a 0-d tensor. A negative index
    /// counts from the end.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).index_fill(1, &Tensor::new([-1]), 0)?, Tensor::new([[1, 0], [3, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_fill(&self, dim: impl Dim, index: impl AsRef<Self>, value: impl Operand) -> Result<Self> {
        let index = index.as_ref();
        call("index_fill", || self.copy()?.index_fill_(dim, index, value))
    }

    /// [`index_fill`](Self::index_fill) in place.
    #[track_caller]
    pub fn index_fill_(&self, dim: impl Dim, index: impl AsRef<Self>, value: impl Operand) -> Result<Self> {
        let index = index.as_ref();
        call("index_fill_", || {
            check_one_value(value.arg(), "index_copy")?;
            let mut to = Destination::items(self, dim, index)?;
            to.picks.wraps = true;
            to.write(value.arg(), false).map(|()| self.clone())
        })
    }

    /// The inverse of [`gather`](Self::gather): for a matrix and dim 1, `source[i, j]` goes to `[i, index[i, j]]`.
    ///
    /// `source` is a number, or a tensor that is at least as large as `index` in each dim. Of repeats the last wins,
    /// and it alone gets a gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]]).scatter(1, &Tensor::new([[1], [0]]), Tensor::new([[8], [9]]))?;
    /// assert_eq!(x, Tensor::new([[1, 8], [9, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl Operand) -> Result<Self> {
        let index = index.as_ref();
        call("scatter", || self.copy()?.scatter_(dim, index, source))
    }

    /// [`scatter`](Self::scatter) in place.
    #[track_caller]
    pub fn scatter_(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl Operand) -> Result<Self> {
        let index = index.as_ref();
        call("scatter_", || {
            let to = Destination::elements(self, dim, index)?;
            match source.arg() {
                Arg::Tensor(source) => to.write(to.corner_of(source)?.arg(), false)?,
                number => to.write(number, false)?,
            }
            Ok(self.clone())
        })
    }

    /// [`scatter`](Self::scatter) that adds the values to what is there. Repeats add up.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 1]).scatter_add(0, &Tensor::new([1, 1]), &Tensor::new([3, 4]))?, Tensor::new([1, 8]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_add(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("scatter_add", || self.copy()?.scatter_add_(dim, index, source))
    }

    /// [`scatter_add`](Self::scatter_add) in place.
    #[track_caller]
    pub fn scatter_add_(&self, dim: impl Dim, index: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("scatter_add_", || {
            let to = Destination::elements(self, dim, index)?;
            to.write(to.corner_of(source)?.arg(), true).map(|()| self.clone())
        })
    }

    /// [`scatter`](Self::scatter) that reduces each element with all the values that are sent to it.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (index, source) = (Tensor::new([0, 1, 1]), Tensor::new([2, 7, 6]));
    /// assert_eq!(Tensor::new([5, 5]).scatter_reduce(0, &index, &source, ScatterReduction::Max)?, Tensor::new([5, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_reduce(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("scatter_reduce", || self.copy()?.scatter_reduce_(dim, index, source, reduction))
    }

    /// [`scatter_reduce`](Self::scatter_reduce) in place.
    #[track_caller]
    pub fn scatter_reduce_(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
    ) -> Result<Self> {
        call("scatter_reduce_", || {
            self.scatter_reduce_with_(dim, index, source, reduction, ScatterReduceOptions::new())
        })
    }

    /// [`scatter_reduce`](Self::scatter_reduce) with options.
    #[track_caller]
    pub fn scatter_reduce_with(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
        options: ScatterReduceOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("scatter_reduce_with", || self.copy()?.scatter_reduce_with_(dim, index, source, reduction, options))
    }

    /// [`scatter_reduce_with`](Self::scatter_reduce_with) in place.
    #[track_caller]
    pub fn scatter_reduce_with_(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
        options: ScatterReduceOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("scatter_reduce_with_", || {
            let to = Destination::elements(self, dim, index)?;
            combine_(&to.target, &to.picks, &to.index, &to.corner_of(source)?, reduction, options.include_self)?;
            Ok(self.clone())
        })
    }

    /// A copy in which each item of `source` along `dim` is reduced into the item that the vector `index` names.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (index, source) = (Tensor::new([0, 0]), Tensor::new([3, 5]));
    /// assert_eq!(Tensor::new([2, 1]).index_reduce(0, index, source, ScatterReduction::Prod)?, Tensor::new([30, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_reduce(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
    ) -> Result<Self> {
        call("index_reduce", || self.index_reduce_with(dim, index, source, reduction, ScatterReduceOptions::new()))
    }

    /// [`index_reduce`](Self::index_reduce) with options.
    #[track_caller]
    pub fn index_reduce_with(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
        options: ScatterReduceOptions,
    ) -> Result<Self> {
        call("index_reduce_with", || self.copy()?.index_reduce_with_(dim, index, source, reduction, options))
    }

    /// [`index_reduce`](Self::index_reduce) in place.
    #[track_caller]
    pub fn index_reduce_(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
    ) -> Result<Self> {
        call("index_reduce_", || self.index_reduce_with_(dim, index, source, reduction, ScatterReduceOptions::new()))
    }

    /// [`index_reduce_with`](Self::index_reduce_with) in place.
    #[track_caller]
    pub fn index_reduce_with_(
        &self,
        dim: impl Dim,
        index: impl AsRef<Self>,
        source: impl AsRef<Self>,
        reduction: ScatterReduction,
        options: ScatterReduceOptions,
    ) -> Result<Self> {
        let (index, source) = (index.as_ref(), source.as_ref());
        call("index_reduce_with_", || {
            let to = Destination::items(self, dim, index)?;
            let (source, include_self) = (to.all_of(source)?, options.include_self);
            if reduction == ScatterReduction::Mean && dtype::is_inexact(self.dtype()) {
                let dim = dim.resolve(self.ndim())?;
                to.target.update([&source], |x, [source]| mean_of_items(x, dim, index, source, include_self))?;
            } else {
                combine_(&to.target, &to.picks, &to.index, &source, reduction, include_self)?;
            }
            Ok(self.clone())
        })
    }
}
