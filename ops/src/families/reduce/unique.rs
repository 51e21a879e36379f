//! Distinct values, and runs of equal ones.

use super::check_ordered;
use crate::internal::*;

options! {
    /// Options of [`Tensor::unique_with`] and its kin.
    UniqueOptions {
        /// Compares whole items of this dim, such as the rows of a matrix for 0, instead of single elements.
        dim: Option<i64> = None, from |dim: impl Dim| Some(dim.get());
    }
}

impl UniqueOptions {
    /// A tensor, and the dim that counts the items to compare.
    fn items_of(&self, x: &Tensor) -> Result<(Tensor, usize)> {
        self.dim.map_or_else(|| Ok((x.flatten(..)?, 0)), |dim| Ok((x.clone(), x.existing_dim(dim)?)))
    }
}

/// The result of [`Tensor::unique_all`] and [`Tensor::unique_consecutive_all`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements or items in ascending order, or the first of each run.
    pub values: Tensor,
    /// For each element or item of the input, its `i64` position in `values`.
    pub inverse: Tensor,
    /// How often each of `values` occurs, in `i64`.
    pub counts: Tensor,
}

/// The positions that put the rows of a matrix in dictionary order.
#[derive(Clone)]
struct RowOrder;

impl Primitive for RowOrder {
    fn kind(&self) -> OpKind {
        OpKind::RowOrder
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        one(Spec::new(&inputs[0].shape()[..1], DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).row_order(&inputs[0])?)
    }

    no_gradient!();
}

/// The items of one dim, in runs of equal ones.
struct Runs {
    items: Tensor,
    dim: usize,
    /// The position of each item, if the items were sorted to form the runs.
    order: Option<Tensor>,
    /// Whether each item is the first of its run.
    starts: Tensor,
}

impl Runs {
    fn new((items, dim): (Tensor, usize), sorts: bool) -> Result<Self> {
        let rows = items.detach().merge_last((0..items.ndim()).filter(|&other| other != dim).collect())?;
        let order = sorts.then(|| apply(RowOrder, [&rows])).transpose()?;
        let starts = Tensor::ones(rows.size(0)?, (DType::Bool, items.device()))?;
        if let Some(pairs) = starts.numel().checked_sub(1) {
            let rows = order.as_ref().map_or(Ok(rows.clone()), |order| rows.index_select(0, order))?;
            let changes = rows.narrow(0, 1, pairs)?.ne(rows.narrow(0, 0, pairs)?)?;
            starts.narrow(0, 1, pairs)?.copy_(if rows.size(1)? == 1 {
                changes.squeeze(1)?
            } else {
                changes.any(1)?
            })?;
        }
        Ok(Self { items, dim, order, starts })
    }

    /// The first item of each run.
    fn values(&self) -> Result<Tensor> {
        let firsts = self.starts.nonzero()?.squeeze(1)?;
        let firsts = self.order.as_ref().map_or(Ok(firsts.clone()), |order| order.index_select(0, firsts))?;
        self.items.index_select(self.dim, firsts)
    }

    /// The runs with their counts, for the tensor `x` that `options` took the items from.
    fn describe(&self, x: &Tensor, options: &UniqueOptions) -> Result<Unique> {
        let numbers = self.starts.cumsum(0)?.sub(1)?;
        let inverse = match &self.order {
            Some(order) => numbers.zeros_like()?.index_add_(0, order, &numbers)?,
            None => numbers.clone(),
        };
        Ok(Unique {
            values: self.values()?,
            inverse: if options.dim.is_some() { inverse } else { inverse.reshape(x.shape())? },
            counts: numbers.bincount()?,
        })
    }
}

/// The distinct elements of a long vector of untracked integers whose range is no longer than it, such as labels or
/// ids. Marking them in that range is faster than sorting.
fn unique_in_range(x: &Tensor) -> Result<Option<Tensor>> {
    let is_plain = !x.is_differentiated() && dispatch::can_read(x);
    if !(is_plain && x.ndim() == 1 && x.dtype().is_integer() && x.dtype() != DType::U64 && x.numel() >= 1 << 12) {
        return Ok(None);
    }
    let (least, greatest) = (x.min(..)?.item::<i64>()?, x.max(..)?.item::<i64>()?);
    if greatest.abs_diff(least) >= x.numel() as u64 {
        return Ok(None);
    }
    let marks = Tensor::zeros([greatest.abs_diff(least) as usize + 1], (DType::Bool, x.device()))?;
    marks.index_fill_(0, &x.to(DType::I64)?.sub(least)?, true)?;
    marks.nonzero()?.squeeze(1)?.add(least)?.to(x.dtype()).map(Some)
}

impl Tensor {
    /// The distinct elements in ascending order. Each NaN is distinct. The first of equal elements gets the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[5, 2], [2, 7]]).unique()?, Tensor::new([2, 5, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Result<Self> {
        call("unique", || self.unique_with(UniqueOptions::new()))
    }

    /// [`unique`](Self::unique) with options.
    #[track_caller]
    pub fn unique_with(&self, options: UniqueOptions) -> Result<Self> {
        call("unique_with", || {
            let (x, dim) = options.items_of(self)?;
            unique_in_range(&x)?.map_or_else(|| Runs::new((x, dim), true)?.values(), Ok)
        })
    }

    /// [`unique`](Self::unique), and also where each value occurs and how often.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let found = Tensor::new([5, 1, 5]).unique_all()?;
    /// assert_eq!((found.inverse, found.counts), (Tensor::new([1i64, 0, 1]), Tensor::new([1i64, 2])));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "return_inverse", alias = "return_counts")]
    #[track_caller]
    pub fn unique_all(&self) -> Result<Unique> {
        call("unique_all", || self.unique_all_with(UniqueOptions::new()))
    }

    /// [`unique_all`](Self::unique_all) with options.
    #[track_caller]
    pub fn unique_all_with(&self, options: UniqueOptions) -> Result<Unique> {
        call("unique_all_with", || Runs::new(options.items_of(self)?, true)?.describe(self, &options))
    }

    /// The first element of each run of equal ones, in the flattened tensor.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([5, 5, 2, 5]).unique_consecutive()?, Tensor::new([5, 2, 5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique_consecutive(&self) -> Result<Self> {
        call("unique_consecutive", || self.unique_consecutive_with(UniqueOptions::new()))
    }

    /// [`unique_consecutive`](Self::unique_consecutive) with options.
    #[track_caller]
    pub fn unique_consecutive_with(&self, options: UniqueOptions) -> Result<Self> {
        call("unique_consecutive_with", || Runs::new(options.items_of(self)?, false)?.values())
    }

    /// [`unique_consecutive`](Self::unique_consecutive), and also the run of each element and the length of each run.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([5, 5, 2, 5]).unique_consecutive_all()?.counts, Tensor::new([2i64, 1, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique_consecutive_all(&self) -> Result<Unique> {
        call("unique_consecutive_all", || self.unique_consecutive_all_with(UniqueOptions::new()))
    }

    /// [`unique_consecutive_all`](Self::unique_consecutive_all) with options.
    #[track_caller]
    pub fn unique_consecutive_all_with(&self, options: UniqueOptions) -> Result<Unique> {
        call("unique_consecutive_all_with", || Runs::new(options.items_of(self)?, false)?.describe(self, &options))
    }
}
