//! How often values occur.

use super::Reduced;
use crate::internal::*;
use std::ops::RangeInclusive;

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
    /// Options of [`Tensor::histc_with`].
    HistcOptions {
        /// The values that the bins cover; by default from the least element to the greatest, which must be finite.
        #[doc(alias("min", "max"))]
        range: Option<RangeInclusive<f64>> = None, from |range: RangeInclusive<f64>| Some(range);
    }
}

impl HistcOptions {
    /// The lower end of the first bin and the upper end of the last. A range of one value grows by 1 at each end.
    fn bounds(&self, x: &Tensor) -> Result<(Tensor, Tensor)> {
        let (low, high) = match self.range.clone() {
            None if x.numel() > 0 => x.aminmax(..)?,
            range => {
                let (low, high) = range.map_or((0.0, 0.0), RangeInclusive::into_inner);
                ensure!(low <= high, Value, "the range {low}..={high} is empty");
                (Tensor::full((), low, x)?, Tensor::full((), high, x)?)
            }
        };
        check(
            &high.sub(&low)?.isfinite()?,
            ErrorKind::Value,
            "the range of the bins is not finite; give a finite `range`",
        )?;
        let is_point = low.eq(&high)?.to(x.dtype())?;
        Ok((low.sub(&is_point)?, high.add(&is_point)?))
    }
}

impl Tensor {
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

    /// How many of these floats fall into each of `bins` equally wide bins, in this dtype. A bin holds its lower end, and
    /// the last also its upper end. Elements outside a given range, and NaN, are not counted. The result is not
    /// tracked.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 2.0, 1.0, 9.0]);
    /// assert_eq!(x.histc_with(4, HistcOptions::new().range(0.0..=3.0))?, Tensor::new([0.0, 2.0, 1.0, 0.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "histogram")]
    #[track_caller]
    pub fn histc(&self, bins: usize) -> Result<Self> {
        call("histc", || self.histc_with(bins, HistcOptions::new()))
    }

    /// [`histc`](Self::histc) with options.
    #[track_caller]
    pub fn histc_with(&self, bins: usize, options: HistcOptions) -> Result<Self> {
        call("histc_with", || {
            check_float("the tensor", self.dtype())?;
            ensure!(bins > 0, Value, "the number of bins must be positive");
            let x = self.detach().widened()?.flatten(..)?;
            let (low, high) = options.bounds(&x)?;
            let counts = Self::zeros([bins.saturating_add(1)], (DType::I64, x.device()))?;
            let places = x.sub(&low)?.mul(bins)?.div(high.sub(&low)?)?.fmax(0)?.to(DType::I64)?.clamp_max(bins - 1)?;
            // One more bin takes the elements that are not counted.
            let places = x.ge(low)?.logical_and(x.le(high)?)?.where_cond(places, bins)?;
            counts
                .index_add_(0, &places, Self::ones((), &counts)?.expand_as(&places)?)?
                .narrow(0, 0, bins)?
                .to(self.dtype())
        })
    }

    /// The commonest element over `dims`, or the least of several, and the `i64` position of its last occurrence. That
    /// element alone gets the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([7, 2, 7, 1]).mode(0)?, (Tensor::new(7), Tensor::new(2i64)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mode(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("mode", || {
            Reduced::new(&dims, self)?.pick(self, |lanes| {
                let (sorted, order) = lanes.detach().sort(-1)?;
                let ranks = Self::arange(0..lanes.size(-1)?, &order)?;
                let run_starts = ranks.mul(sorted.ne(sorted.roll(1, -1)?)?)?.cummax(-1)?.0;
                order.gather(-1, ranks.sub(run_starts)?.argmax(keep(-1))?)
            })
        })
    }
}
