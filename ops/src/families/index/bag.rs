//! Looking up rows of a table and pooling them in bags.

use super::combine::ScatterReduction;
use super::embedding::{EmbeddingOptions, padding_row};
use super::scatter::ScatterReduceOptions;
use crate::families::shape::repeat::run_numbers;
use crate::internal::*;
use crate::options::BincountOptions;

/// How [`Tensor::embedding_bag_with`] pools the rows in a bag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BagMode {
    /// The sum of the rows.
    Sum,
    /// The mean of the rows.
    Mean,
    /// The greatest in each column. Of ties, the first gets the gradient.
    Max,
}

options! {
    /// Options of [`Tensor::embedding_bag_with`].
    EmbeddingBagOptions {
        /// How the rows are pooled; [`BagMode::Mean`] by default.
        mode: BagMode = BagMode::Mean;
        /// Where each bag starts in a vector of indices, rising from 0. Without them, each row of a matrix is a bag.
        offsets: Option<Tensor> = None, from |offsets: impl OptionalTensor| offsets.handle();
        /// Whether the last offset ends the last bag instead of starting one. Off by default.
        include_last_offset: bool = false;
        /// A factor for each index, in their shape. It needs [`BagMode::Sum`].
        per_sample_weights: Option<Tensor> = None, from |weights: impl OptionalTensor| weights.handle();
        /// A row that is left out of every bag; none by default.
        padding_idx: Option<i64> = None, from |row: impl Dim| Some(row.get());
        /// Whether each row's gradient is divided by how often the row was looked up. Off by default.
        scale_grad_by_freq: bool = false;
        /// As [`EmbeddingOptions::max_norm`]: it writes to the weight. None by default.
        max_norm: Option<f64> = None, from |norm: f64| Some(norm);
        /// The order of the norm that `max_norm` limits; 2 by default.
        norm_type: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Whether `backward` stores only the rows that were looked up, as a [sparse gradient](Tensor::sparse_grad).
        /// Off by default.
        sparse: bool = false;
    }
}

impl EmbeddingBagOptions {
    /// How many bags there are.
    fn count(&self, indices: &Tensor) -> Result<usize> {
        let offsets = match (indices.shape(), &self.offsets) {
            (&[count, _], None) => return Ok(count),
            ([_], Some(offsets)) => offsets,
            (shape, _) => {
                bail!(Shape, "the indices must be a matrix, or a vector with offsets, but their shape is {shape:?}")
            }
        };
        ensure!(offsets.dtype().is_integer(), DType, "the offsets must be integers, not {}", offsets.dtype());
        ensure!(offsets.ndim() == 1, Shape, "the offsets must be a vector, not of shape {:?}", offsets.shape());
        Ok(offsets.numel().saturating_sub(self.include_last_offset.into()))
    }

    /// The bag of each index, up to the end of the last of the `count` bags.
    fn bags(&self, indices: &Tensor, count: usize) -> Result<Tensor> {
        let Some(offsets) = &self.offsets else {
            return Tensor::arange(0..count, (DType::I64, indices.device()))?.repeat_interleave(indices.shape()[1], 0);
        };
        let (len, mut bounds) = (indices.numel(), offsets.to_vec::<i64>()?);
        if !self.include_last_offset {
            bounds.push(if bounds.is_empty() { 0 } else { len as i64 });
        }
        let (Some(0), Some(&end)) = (bounds.first(), bounds.last()) else { bail!(Index, "the first offset must be 0") };
        ensure!(
            bounds.is_sorted() && end <= len as i64,
            Index,
            "the offsets must not fall, nor pass the {len} indices"
        );
        let ends = Tensor::from_vec(bounds.split_off(1), -1)?.to(indices.device())?;
        run_numbers(&ends, end as usize)
    }

    fn check_weights(&self, indices: &Tensor, dtype: DType) -> Result<()> {
        let Some(weights) = &self.per_sample_weights else { return Ok(()) };
        ensure!(self.mode == BagMode::Sum, Value, "per-sample weights need the mode `Sum`, not `{:?}`", self.mode);
        ensure!(weights.dtype() == dtype, DType, "the per-sample weights must be {dtype}, not {}", weights.dtype());
        let (own, wanted) = (weights.shape(), indices.shape());
        ensure!(own == wanted, Shape, "the per-sample weights must have shape {wanted:?}, not {own:?}");
        Ok(())
    }
}

/// The elementwise maximum of the `rows` in each of the `bags`. An empty bag gives zeros.
fn bag_max(zeros: &Tensor, bags: &Tensor, rows: &Tensor) -> Result<Tensor> {
    let (len, positions) = (bags.numel(), (DType::I64, rows.device()));
    let (bags, plain) = (bags.unsqueeze(1)?.expand(rows.shape())?, rows.detach());
    let only_rows = ScatterReduceOptions::new().include_self(false);
    let best = zeros.scatter_reduce_with(0, &bags, &plain, ScatterReduction::Max, only_rows)?;
    let wins = plain.eq(best.gather(0, &bags)?)?.logical_or(plain.isnan()?)?;
    let winners = wins.where_cond(Tensor::arange(0..len, positions)?.unsqueeze(1)?, len)?;
    let first =
        Tensor::full(zeros.shape(), len, positions)?.scatter_reduce_(0, &bags, &winners, ScatterReduction::Min)?;
    Tensor::cat([rows, &Tensor::zeros((1, rows.shape()[1]), (rows.dtype(), rows.device()))?], 0)?.gather(0, &first)
}

impl Tensor {
    /// For each row of this matrix of indices, the mean of the rows of `weight` that it names.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let table = Tensor::new([[0.0, 2.0], [1.0, 4.0]]);
    /// assert_eq!(Tensor::new([[0, 1]]).embedding_bag(&table)?, Tensor::new([[0.5, 3.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn embedding_bag(&self, weight: impl AsRef<Self>) -> Result<Self> {
        call("embedding_bag", || self.embedding_bag_with(weight, EmbeddingBagOptions::new()))
    }

    /// [`embedding_bag`](Self::embedding_bag) with another pooling, or with bags of any size. An empty bag gives zeros.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let options = EmbeddingBagOptions::new().mode(BagMode::Sum).offsets(&Tensor::new([0, 2, 2]));
    /// let sums = Tensor::new([0, 1, 1]).embedding_bag_with(&Tensor::new([[1.0], [10.0]]), options)?;
    /// assert_eq!(sums, Tensor::new([[11.0], [0.0], [10.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn embedding_bag_with(&self, weight: impl AsRef<Self>, options: EmbeddingBagOptions) -> Result<Self> {
        let weight = weight.as_ref();
        call("embedding_bag_with", || {
            let mut options = options;
            let (offsets, weights) = (options.offsets.take(), options.per_sample_weights.take());
            let inputs: Vec<_> = [weight, self].into_iter().chain(&offsets).chain(&weights).collect();
            let (given, described) = ([offsets.is_some(), weights.is_some()], options.clone());
            opaque(
                || OpKind::EmbeddingBag(described),
                &inputs,
                move |inputs| {
                    let mut rest = inputs[2..].iter().copied().cloned();
                    let [offsets, per_sample_weights] = given.map(|given| if given { rest.next() } else { None });
                    inputs[1]
                        .pooled_rows(inputs[0], EmbeddingBagOptions { offsets, per_sample_weights, ..options.clone() })
                },
            )
        })
    }

    fn pooled_rows(&self, weight: &Self, options: EmbeddingBagOptions) -> Result<Self> {
        let (dtype, padding) = (weight.dtype(), padding_row(weight, options.padding_idx)?);
        check_float("the weight", dtype)?;
        options.check_weights(self, dtype)?;
        let inputs: Vec<_> =
            [weight, self].into_iter().chain(&options.offsets).chain(&options.per_sample_weights).collect();
        let count = options.count(self)?;
        if let Some(pooled) = placeholder(&inputs, &[count, weight.shape()[1]], dtype) {
            return pooled;
        }
        let lookup =
            EmbeddingOptions::new().scale_grad_by_freq(options.scale_grad_by_freq).norm_type(options.norm_type);
        let lookup = options.max_norm.into_iter().fold(lookup.sparse(options.sparse), EmbeddingOptions::max_norm);
        let rows_of = |indices: &Self, weights: Option<Self>| {
            let rows = indices.embedding_with(weight, lookup)?.widened()?;
            weights.map_or_else(|| Ok(rows.clone()), |weights| rows.mul(weights.unsqueeze(-1)?))
        };
        if let (&[_, size], None, BagMode::Sum | BagMode::Mean) = (self.shape(), padding, options.mode) {
            // Bags of one size are a dim to reduce, which needs no scatter and whose gradient is a view.
            let sums = rows_of(self, options.per_sample_weights)?.sum(1)?;
            return if options.mode == BagMode::Mean { sums.div(size.max(1))? } else { sums }.to(dtype);
        }

        let bags = options.bags(self, count)?;
        let within_bags = |samples: &Self| samples.flatten(..)?.narrow(0, 0, bags.numel());
        let row_numbers = || within_bags(self)?.to(DType::I64);
        let from_the_end = |row| row as i64 - weight.shape()[0] as i64;
        let kept = padding
            .map(|row| row_numbers()?.ne(row)?.logical_and(row_numbers()?.ne(from_the_end(row))?))
            .transpose()?;
        let members = |samples: &Self| match &kept {
            Some(kept) => within_bags(samples)?.masked_select(kept),
            None => within_bags(samples),
        };
        let weights = options.per_sample_weights.as_ref().map(members).transpose()?;
        let (bags, rows) = (members(&bags)?, rows_of(&members(self)?, weights)?);
        let zeros = Self::zeros((count, weight.shape()[1]), (rows.dtype(), rows.device()))?;
        let pooled = match options.mode {
            BagMode::Sum => zeros.index_add_(0, &bags, &rows)?,
            BagMode::Mean => zeros
                .index_add_(0, &bags, &rows)?
                .div(bags.bincount_with(BincountOptions::new().minlength(count))?.clamp_min(1)?.unsqueeze(1)?)?,
            BagMode::Max => bag_max(&zeros, &bags, &rows)?,
        };
        pooled.to(dtype)
    }
}
