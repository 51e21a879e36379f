//! Medians and quantiles. They give NaN for a lane that holds a NaN, but their `nan` forms pass over it.

use super::Reduced;
use super::extrema::share_among_ties;
use crate::internal::*;
use std::ops::Range;

/// What [`Tensor::quantile_with`] gives for a quantile that falls between two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantileInterpolation {
    /// Linear interpolation between the two elements.
    Linear,
    /// The lesser.
    Lower,
    /// The greater.
    Higher,
    /// The mean of the two.
    Midpoint,
    /// The nearer; halfway, the one with an even rank.
    Nearest,
}

options! {
    /// Options of [`Tensor::quantile_with`] and [`Tensor::nanquantile_with`].
    QuantileOptions {
        /// [`Linear`](QuantileInterpolation::Linear) by default.
        interpolation: QuantileInterpolation = QuantileInterpolation::Linear;
    }
}

/// Inputs: a tensor, and one element of each of its lanes. Passes on the second, and shares its gradient among the
/// elements that equal it.
#[derive(Clone)]
struct Tied(Reduced);

impl Primitive for Tied {
    fn kind(&self) -> OpKind {
        OpKind::Tied(self.0.dims.iter().collect())
    }

    gives_input!(1);

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::input(0).and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        share_among_ties(self.0, context, g.only()?, true)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self(self.0.batched()))
    }
}

/// The positions along the last dim of the elements with `ranks`, or else of the lane's first NaN.
fn ranked_or_nan(lanes: &Tensor, ranks: Range<usize>) -> Result<Tensor> {
    let positions = lanes.ranked(lanes.ndim() - 1, ranks, false)?;
    let (greatest, position) = lanes.detach().max_dim(keep(-1))?;
    greatest.isnan()?.where_cond(position, positions)
}

/// The positions along the last dim of the medians of the elements that are not NaN.
fn middle_of_numbers(lanes: &Tensor) -> Result<Tensor> {
    let lower_half = lanes.ranked(lanes.ndim() - 1, 0..lanes.size(-1)?.div_ceil(2), false)?;
    lower_half.gather(-1, last_rank(lanes)?.floor_divide(2)?)
}

/// The rank of each lane's greatest element that is not NaN, or zero if it has none. A sort puts NaN last.
fn last_rank(lanes: &Tensor) -> Result<Tensor> {
    lanes.eq(lanes)?.sum(keep(-1))?.sub(1)?.clamp_min(0)
}

impl QuantileInterpolation {
    /// The values at fractional `ranks`, given the elements `at` whole ones.
    fn apply(self, ranks: &Tensor, at: impl Fn(Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let (fixed, at) = (ranks.detach(), |ranks: Result<Tensor>| at(ranks?.to(DType::I64)?)?.widened());
        let between = |weight: Tensor| {
            let (lower, upper) = (at(fixed.floor())?, at(fixed.ceil())?);
            // Interpolating with an infinity gives NaN, where the mean of the two elements is the limit.
            let is_infinite = lower.isinf()?.logical_or(upper.isinf()?)?;
            let [start, end] = [&lower, &upper].map(|element| element.masked_fill(&is_infinite, 0));
            is_infinite.where_cond(lower.add(&upper)?.div(2)?, start?.lerp(end?, weight.to(&lower)?)?)
        };
        match self {
            Self::Linear => between(ranks.sub(fixed.floor()?)?),
            Self::Lower => at(fixed.floor()),
            Self::Higher => at(fixed.ceil()),
            Self::Midpoint => between(ranks.full_like(0.5)?),
            Self::Nearest => at(fixed.round()),
        }
    }
}

/// The quantiles of each lane. It reads `q`, so that it sorts only the ranks that it needs.
fn of_all(lanes: &Tensor, q: &Tensor, interpolation: QuantileInterpolation) -> Result<Tensor> {
    let body = move |inputs: &[&Tensor]| {
        let [lanes, q] = [inputs[0], inputs[1]];
        let shape = [&lanes.shape()[..lanes.ndim() - 1], q.shape()].concat();
        if let Some(values) = placeholder(inputs, &shape, dtype::widened(lanes.dtype())) {
            return values;
        }
        if let Some(outside) = q.to_vec::<f64>()?.into_iter().find(|q| !(0.0..=1.0).contains(q)) {
            bail!(Value, "q must be from 0 to 1, not {outside}");
        }
        let ranks = q.to(rank_dtype(lanes)?)?.mul(lanes.size(-1)? - 1)?;
        let places = ranks.to_vec::<f64>()?;
        let first = places.iter().copied().reduce(f64::min).unwrap_or(0.0) as usize;
        let last = places.iter().copied().fold(0.0, f64::max).ceil() as usize;
        let positions = ranked_or_nan(lanes, first..last + 1)?;
        interpolation
            .apply(&ranks, |ranks| lanes.gather(-1, positions.index_select(-1, ranks.sub(first)?.to(lanes.device())?)?))
    };
    opaque(|| OpKind::Quantile(interpolation), &[lanes, q], body)
}

/// The quantiles of the elements of each lane that are not NaN.
fn of_numbers(lanes: &Tensor, q: &Tensor, interpolation: QuantileInterpolation) -> Result<Tensor> {
    q.check_probabilities("q must be from 0 to 1")?;
    let (order, ranks) = (lanes.argsort(-1)?, q.to((rank_dtype(lanes)?, lanes.device()))?.mul(last_rank(lanes)?)?);
    interpolation.apply(&ranks, |ranks| lanes.gather(-1, order.gather(-1, ranks)?))
}

/// The dtype in which the ranks in `lanes` are rounded.
fn rank_dtype(lanes: &Tensor) -> Result<DType> {
    Ok(if lanes.size(-1)? > 1 << f32::MANTISSA_DIGITS { DType::F64 } else { dtype::widened(lanes.dtype()) })
}

/// Calls `quantiles` with `dims` merged into the last dim and with `q` as a vector, and gives its result its shape.
fn over_lanes(
    x: &Tensor,
    q: Arg,
    dims: &impl Dims,
    quantiles: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    check_float("the tensor", x.dtype())?;
    let reduced = Reduced::new(dims, x)?;
    reduced.check_not_empty(x.shape())?;
    let q = match q {
        Arg::Tensor(q) => q.clone(),
        Arg::Scalar(q @ Scalar::Complex(_)) => Tensor::full((), q, DType::ComplexF64)?,
        Arg::Scalar(q) => Tensor::full((), q, DType::F64)?,
    };
    ensure!(q.ndim() <= 1, Shape, "q must be a number or a vector, not of shape {:?}", q.shape());
    ensure!(!q.dtype().is_complex(), DType, "q must be real, not {}", q.dtype());
    let values = quantiles(&x.merge_last(reduced.dims)?, &q.atleast_1d()?)?;
    let shape: Shape = q.shape().iter().copied().chain(reduced.shape(x.shape())).collect();
    values.movedim(-1, 0)?.to(x.dtype())?.contiguous()?.reshape(&shape)
}

impl Tensor {
    /// The middle element over `dims`, or the lesser of the two, or NaN if there is one. Ties share the gradient
    /// evenly.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([7, 1, 3, 5]).median(..)?, Tensor::new(3));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn median(&self, dims: impl Dims) -> Result<Self> {
        call("median", || apply(Tied(Reduced::new(&dims, self)?), [self, &self.detach().median_dim(dims)?.0]))
    }

    /// The [`median`](Self::median) and its `i64` position. That element alone gets the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([7, 1, 3]).median_dim(0)?, (Tensor::new(3), Tensor::new(2i64)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn median_dim(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("median_dim", || {
            Reduced::new(&dims, self)?.pick(self, |lanes| {
                let middle = (lanes.size(-1)? - 1) / 2;
                ranked_or_nan(lanes, middle..middle + 1)
            })
        })
    }

    /// The value below which the fraction `q` of the float elements over `dims` lie, or NaN if there is one. If `q` is
    /// a vector, the result has a first dim for it.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([4.0, 0.0, 2.0]);
    /// assert_eq!(x.quantile(0.25, ..)?, Tensor::new(1.0));
    /// assert_eq!(x.quantile(Tensor::new([0.5, 1.0]), ..)?, Tensor::new([2.0, 4.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "percentile")]
    #[track_caller]
    pub fn quantile(&self, q: impl Operand, dims: impl Dims) -> Result<Self> {
        call("quantile", || self.quantile_with(q, dims, QuantileOptions::new()))
    }

    /// [`quantile`](Self::quantile) with options.
    #[track_caller]
    pub fn quantile_with(&self, q: impl Operand, dims: impl Dims, options: QuantileOptions) -> Result<Self> {
        call("quantile_with", || over_lanes(self, q.arg(), &dims, |lanes, q| of_all(lanes, q, options.interpolation)))
    }

    /// The [`median`](Self::median) of the elements that are not NaN, or NaN if all of them are.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([7.0, f64::NAN, 1.0, 3.0]).nanmedian(..)?, Tensor::new(3.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nanmedian(&self, dims: impl Dims) -> Result<Self> {
        call("nanmedian", || apply(Tied(Reduced::new(&dims, self)?), [self, &self.detach().nanmedian_dim(dims)?.0]))
    }

    /// The [`nanmedian`](Self::nanmedian) and its `i64` position. That element alone gets the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([f64::NAN, 1.0]).nanmedian_dim(0)?, (Tensor::new(1.0), Tensor::new(1i64)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nanmedian_dim(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("nanmedian_dim", || Reduced::new(&dims, self)?.pick(self, middle_of_numbers))
    }

    /// The [`quantile`](Self::quantile) of the elements that are not NaN, or NaN if all of them are.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([4.0, f64::NAN, 0.0]).nanquantile(0.25, ..)?, Tensor::new(1.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nanquantile(&self, q: impl Operand, dims: impl Dims) -> Result<Self> {
        call("nanquantile", || self.nanquantile_with(q, dims, QuantileOptions::new()))
    }

    /// [`nanquantile`](Self::nanquantile) with options.
    #[track_caller]
    pub fn nanquantile_with(&self, q: impl Operand, dims: impl Dims, options: QuantileOptions) -> Result<Self> {
        call("nanquantile_with", || {
            over_lanes(self, q.arg(), &dims, |lanes, q| of_numbers(lanes, q, options.interpolation))
        })
    }
}
