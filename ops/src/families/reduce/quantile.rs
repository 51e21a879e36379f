//! Medians and quantiles. Unlike a sort, they give NaN for a lane that holds a NaN.

use super::Reduced;
use super::extrema::share_among_ties;
use crate::internal::*;
use std::ops::Range;
use wengert_core::workspace;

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
    /// Options of [`Tensor::quantile_with`].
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
        share_among_ties(self.0, context, g.only()?)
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

/// The quantiles of each lane, along its last dim. `q` is a vector in the dtype in which ranks are rounded.
fn quantiles(lanes: &Tensor, q: &Tensor, interpolation: QuantileInterpolation) -> Result<Tensor> {
    let ranks = q.mul(lanes.size(-1)? - 1)?;
    let places = ranks.to_vec::<f64>()?;
    let first = places.iter().copied().reduce(f64::min).unwrap_or(0.0).floor();
    let last = places.iter().copied().fold(first, f64::max).ceil();
    let positions = ranked_or_nan(lanes, first as usize..last as usize + 1)?;
    let at = |round: fn(f64) -> f64| {
        let chosen = workspace::collect(places.iter().map(|&place| (round(place) - first) as i64))?;
        let chosen = Tensor::from_vec(chosen, [places.len()])?.to(lanes.device())?;
        lanes.gather(-1, &positions.index_select(-1, &chosen)?)?.widened()
    };
    let wide = (dtype::widened(lanes.dtype()), lanes.device());
    let between = |weight: Tensor| at(f64::floor)?.lerp(at(f64::ceil)?, weight.to(wide)?);
    match interpolation {
        QuantileInterpolation::Linear => between(ranks.sub(ranks.detach().floor()?)?),
        QuantileInterpolation::Lower => at(f64::floor),
        QuantileInterpolation::Higher => at(f64::ceil),
        QuantileInterpolation::Midpoint => between(ranks.full_like(0.5)?),
        QuantileInterpolation::Nearest => at(f64::round_ties_even),
    }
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
        call("quantile_with", || {
            check_float("the tensor", self.dtype())?;
            let reduced = Reduced::new(&dims, self)?;
            reduced.check_not_empty(self.shape())?;
            let q = match q.arg() {
                Arg::Tensor(q) => q.clone(),
                Arg::Scalar(q @ Scalar::Complex(_)) => Self::full((), q, DType::ComplexF64)?,
                Arg::Scalar(q) => Self::full((), q, DType::F64)?,
            };
            ensure!(q.ndim() <= 1, Shape, "q must be a number or a vector, not of shape {:?}", q.shape());
            ensure!(!q.dtype().is_complex(), DType, "q must be real, not {}", q.dtype());
            let lanes = self.merge_last(reduced.dims)?;
            let too_long_for_f32 = lanes.size(-1)? > 1 << f32::MANTISSA_DIGITS;
            let rank_dtype = if too_long_for_f32 { DType::F64 } else { dtype::widened(self.dtype()) };
            let values = opaque(
                || OpKind::Quantile(options.interpolation),
                &[&lanes, &q.atleast_1d()?],
                move |inputs| {
                    let shape = [&inputs[0].shape()[..inputs[0].ndim() - 1], inputs[1].shape()].concat();
                    if let Some(values) = placeholder(inputs, &shape, dtype::widened(inputs[0].dtype())) {
                        return values;
                    }
                    if let Some(outside) = inputs[1].to_vec::<f64>()?.into_iter().find(|q| !(0.0..=1.0).contains(q)) {
                        bail!(Value, "q must be from 0 to 1, not {outside}");
                    }
                    quantiles(inputs[0], &inputs[1].to(rank_dtype)?, options.interpolation)
                },
            )?;
            let shape: Shape = q.shape().iter().copied().chain(reduced.shape(self.shape())).collect();
            values.movedim(-1, 0)?.to(self.dtype())?.contiguous()?.reshape(&shape)
        })
    }
}
