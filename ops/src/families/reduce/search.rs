//! Finding and counting values.

use super::check_ordered;
use crate::families::pointwise::promote;
use crate::internal::*;

options! {
    /// Options of [`Tensor::searchsorted_with`].
    SearchsortedOptions {
        /// Whether a value goes after the elements that equal it, instead of before them.
        #[doc(alias = "side")]
        right: bool = false;
        /// The positions that sort the last dim, as [`Tensor::argsort`] gives them, if it is not sorted already.
        sorter: Option<Tensor> = None, from |sorter: impl OptionalTensor| sorter.handle();
    }
}

options! {
    /// Options of [`Tensor::bincount_with`].
    BincountOptions {
        /// What each element adds to its bin, instead of 1. The result is then `f32` for `f32` weights, else `f64`.
        weights: Option<Tensor> = None, from |weights: impl OptionalTensor| weights.handle();
        /// The least number of bins.
        minlength: usize = 0;
    }
}

options! {
    /// Options of [`Tensor::unique_with`] and [`Tensor::unique_all_with`].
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

/// The result of [`Tensor::unique_all`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements or items, in ascending order.
    pub values: Tensor,
    /// For each element or item of the input, its `i64` position in `values`.
    pub inverse: Tensor,
    /// How often each of `values` occurs, in `i64`.
    pub counts: Tensor,
}

/// Inputs: sorted lanes, and values of the same dtype.
#[derive(Clone)]
struct Searchsorted {
    right: bool,
}

impl Primitive for Searchsorted {
    fn kind(&self) -> OpKind {
        OpKind::Searchsorted { right: self.right }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        let (sorted, values) = (inputs[0].shape(), inputs[1].shape());
        let Some((_, batch)) = sorted.split_last() else { bail!(Shape, "the sorted tensor needs a dim to search") };
        ensure!(
            batch.is_empty() || values.split_last().is_some_and(|(_, others)| others == batch),
            Shape,
            "values of shape {values:?} must match the sorted shape {sorted:?} in all but the last dim"
        );
        one(Spec::new(values, DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).search(&inputs[0], &inputs[1], self.right)?)
    }

    no_gradient!();

    fn batch(&self, batch: &Batch) -> Batched {
        let inputs = match (batch.is_batched[0], batch.shape(0).len()) {
            (false, 1) => batch.inputs.to_vec(),
            (true, 1) => {
                vec![batch.expanded(0)?, batch.expanded(1)?.reshape([batch.size, batch.shape(1).iter().product()])?]
            }
            _ => return batch.leading(self.clone()),
        };
        Ok(Some(vec![apply(self.clone(), &inputs)?]))
    }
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

/// The items of one dim in ascending order, in runs of equal ones.
struct Runs {
    /// The position of each item.
    order: Tensor,
    /// Whether each item is the first of its run.
    starts: Tensor,
}

impl Runs {
    fn new(x: &Tensor, dim: usize) -> Result<Self> {
        let rows = x.detach().merge_last((0..x.ndim()).filter(|&other| other != dim).collect())?;
        let order = apply(RowOrder, [&rows])?;
        let starts = Tensor::ones(order.shape(), (DType::Bool, x.device()))?;
        if let Some(pairs) = order.numel().checked_sub(1) {
            let sorted = rows.index_select(0, &order)?;
            starts.narrow(0, 1, pairs)?.copy_(&sorted.narrow(0, 1, pairs)?.ne(sorted.narrow(0, 0, pairs)?)?.any(1)?)?;
        }
        Ok(Self { order, starts })
    }

    /// The first item of each run.
    fn values(&self, x: &Tensor, dim: usize) -> Result<Tensor> {
        x.index_select(dim, &self.order.index_select(0, &self.starts.nonzero()?.squeeze(1)?)?)
    }
}

/// The distinct elements of a long vector of untracked integers whose range is no longer than it, such as labels or
/// ids. Marking them in that range is faster than sorting.
fn unique_in_range(x: &Tensor) -> Result<Option<Tensor>> {
    let is_plain = !(x.is_differentiated() || dispatch::is_abstract(x) || dispatch::hides_values());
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
    /// The `i64` position at which each of `values` would go into the last dim of this sorted tensor, before any equal
    /// elements. A vector serves all the values; otherwise each lane serves the matching lane of `values`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 3, 5]).searchsorted(Tensor::new([3, 6]))?, Tensor::new([1i64, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "bucketize")]
    #[track_caller]
    pub fn searchsorted(&self, values: impl Operand) -> Result<Self> {
        call("searchsorted", || self.searchsorted_with(values, SearchsortedOptions::new()))
    }

    /// [`searchsorted`](Self::searchsorted) with options.
    #[track_caller]
    pub fn searchsorted_with(&self, values: impl Operand, options: SearchsortedOptions) -> Result<Self> {
        call("searchsorted_with", || {
            let mut sorted = self.detach();
            if let Some(sorter) = &options.sorter {
                let (given, shape) = (sorter.shape(), self.shape());
                ensure!(given == shape, Shape, "the sorter must have shape {shape:?}, not {given:?}");
                sorted = sorted.gather(-1, sorter)?;
            }
            let dtype = promote(&[self.arg(), values.arg()])?;
            let values = match values.arg() {
                // Promotion ignores the width of a 0-d tensor, so widen here to keep an integer from wrapping.
                Arg::Tensor(values) if dtype.is_integer() => values.to(dtype::promote(dtype, values.dtype())?)?,
                Arg::Tensor(values) => values.detach().to(dtype)?,
                Arg::Scalar(value) => {
                    let wider = (dtype != DType::U64).then_some(DType::I64);
                    let holder = [dtype].into_iter().chain(wider).find(|&dtype| value.fits(dtype));
                    Self::full((), value, (holder.unwrap_or(DType::F64), self.device()))?
                }
            };
            let search = |sorted: &Self, values: &Self| apply(Searchsorted { right: options.right }, [sorted, values]);
            let is_narrower =
                sorted.dtype().is_integer() && values.dtype().is_integer() && sorted.dtype() != values.dtype();
            if !is_narrower || sorted.numel() <= values.numel() {
                return search(&sorted.to(values.dtype())?, &values);
            }
            // The values are fewer, so narrow them instead. A value outside the sorted dtype's range goes to an end.
            let (least, greatest) = dtype::integer_range(sorted.dtype()).into_inner();
            let positions = search(&sorted, &values.detach().to(sorted.dtype())?)?;
            let positions = positions.masked_fill(&values.lt(Scalar::Int(least))?, 0)?;
            positions.masked_fill(&values.gt(Scalar::Int(greatest))?, sorted.size(-1)?)
        })
    }

    /// How often each of `0, 1, 2, …` occurs in this vector of integers, up to its greatest, in `i64`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([2, 0, 2]).bincount()?, Tensor::new([1i64, 0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bincount(&self) -> Result<Self> {
        call("bincount", || self.bincount_with(BincountOptions::new()))
    }

    /// [`bincount`](Self::bincount) with options.
    #[track_caller]
    pub fn bincount_with(&self, options: BincountOptions) -> Result<Self> {
        call("bincount_with", || {
            ensure!(self.ndim() == 1, Shape, "the tensor must be a vector, not of shape {:?}", self.shape());
            ensure!(self.dtype().is_integer(), DType, "the tensor must hold integers, not {}", self.dtype());
            let (x, mut bins) = (self.detach(), options.minlength);
            if x.numel() > 0 {
                let least = x.min(..)?.item::<f64>()?;
                ensure!(least >= 0.0, Value, "there is no bin for the negative element {least}");
                bins = bins.max((x.max(..)?.item::<u64>()? as usize).saturating_add(1));
            }
            // Indices and weights are widened to 64 bits, so only a piece of them is taken at a time.
            let tally = |weights: Self, dtype: DType| {
                let (counts, piece) = (Self::zeros([bins], (dtype, x.device()))?, bins.max(1 << 17));
                let mut pieces = x.split(piece, 0)?.into_iter().zip(weights.split(piece, 0)?);
                pieces.try_fold(counts, |counts, (x, weights)| counts.index_add_(0, &x, &weights.to(dtype)?))
            };
            let Some(weights) = options.weights else {
                return tally(Self::ones((), (DType::I64, x.device()))?.expand(x.shape())?, DType::I64);
            };
            let (given, shape) = (weights.shape(), x.shape());
            ensure!(given == shape, Shape, "the weights must have shape {shape:?}, not {given:?}");
            ensure!(!weights.dtype().is_complex(), DType, "the weights must be real, not {}", weights.dtype());
            let dtype = if weights.dtype() == DType::F32 { DType::F32 } else { DType::F64 };
            tally(weights, DType::F64)?.to(dtype)
        })
    }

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
            unique_in_range(&x)?.map_or_else(|| Runs::new(&x, dim)?.values(&x, dim), Ok)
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
        call("unique_all_with", || {
            let (x, dim) = options.items_of(self)?;
            let runs = Runs::new(&x, dim)?;
            let numbers = runs.starts.cumsum(0)?.sub(1)?;
            let inverse = numbers.zeros_like()?.index_add_(0, &runs.order, &numbers)?;
            Ok(Unique {
                values: runs.values(&x, dim)?,
                inverse: if options.dim.is_some() { inverse } else { inverse.reshape(self.shape())? },
                counts: numbers.bincount()?,
            })
        })
    }
}
