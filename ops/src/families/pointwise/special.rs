//! The error functions and `logit`. Integers become `f32`.

use super::{composite, minus, mul_conj, pointwise, rounded_once};
use crate::internal::*;
use std::f64::consts::FRAC_2_SQRT_PI;

pointwise! {
    /// The error function of each element.
    pub erf(), erf_: Erf in AS_REAL_FLOAT, [|g, x: In0| mul_conj(g, erf_slope(&x)?)]
    where [0.0, 1.0] => [0.0, 0.8427];

    /// `1 - erf(x)` of each element, which stays accurate for large ones.
    pub erfc(), erfc_: Erfc in AS_REAL_FLOAT, [|g, x: In0| mul_conj(g, erf_slope(&x)?.neg()?)]
    where [0.0, 1.0] => [1.0, 0.1573];

    /// The inverse of [`erf`](Self::erf): infinite at -1 and 1, and NaN beyond them.
    pub erfinv(), erfinv_: Erfinv in AS_REAL_FLOAT, [|g, y: Out| g.div(erf_slope(&y)?)]
    where [0.0, 0.5] => [0.0, 0.4769];

    /// `exp(x²) * erfc(x)` of each element, which does not underflow for large ones.
    pub erfcx(), erfcx_: Erfcx in AS_REAL_FLOAT, [|g, x: In0| g.mul(erfcx_slope(&x)?)]
    where [0.0, 100.0] => [1.0, 0.0056];

    /// `log(p / (1 - p))` of each probability: the inverse of [`sigmoid`](Self::sigmoid).
    pub logit(), logit_: Logit in AS_REAL_FLOAT,
    [|g, x: In0, y: Out| g.div(x.mul(minus(1.0, &x)?)?.masked_fill(&y.isnan()?, f64::NAN)?)]
    where [0.5, 0.75] => [0.0, 1.0986];
}

/// `2x erfcx(x) - 2 / sqrt(π)`. Those terms cancel as `x` grows, so it is computed in `f64`, and far out by its
/// asymptotic series.
fn erfcx_slope(x: &Tensor) -> Result<Tensor> {
    let (wide, is_far) = (x.to(DType::F64)?, x.gt(1000)?);
    let (near, inverse) = (wide.masked_fill(&is_far, 0)?, is_far.where_cond(&wide, 1)?.square()?.reciprocal()?);
    let of_far = inverse.mul(0.75)?.sub(0.5)?.mul(inverse)?.mul(FRAC_2_SQRT_PI)?;
    let of_near = near.erfcx()?.mul(&near)?.mul(2)?.sub(FRAC_2_SQRT_PI)?;
    is_far.where_cond(of_far, of_near)?.to(dtype::widened(x.dtype()))
}

fn erf_slope(x: &Tensor) -> Result<Tensor> {
    x.widened()?.square()?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)
}

options! {
    /// Options of [`Tensor::logit_with`].
    LogitOptions {
        /// Clamps the probabilities to `eps..=1 - eps` first. By default those outside `0..=1` give NaN.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
    }
}

composite! {
    /// [`logit`](Self::logit) that can keep clear of 0 and 1.
    pub logit_with(options: LogitOptions), logit_with_ in ORDERED: |x| {
        let Some(eps) = options.eps else { return x.logit() };
        rounded_once(x, |x| x.masked_fill(&x.gt(1.0 - eps)?, 1.0 - eps)?.masked_fill(&x.lt(eps)?, eps)?.logit())
    }
    where [0.0, 0.5], LogitOptions::new().eps(0.25) => [-1.0986, 0.0];
}
