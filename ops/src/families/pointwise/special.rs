//! The error and gamma functions and their kin. Integers become `f32`.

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

    /// The logarithm of the magnitude of the gamma function of each element.
    #[doc(alias = "gammaln")]
    pub lgamma(), lgamma_: Lgamma in AS_REAL_FLOAT, [|g, x: In0| g.mul(x.digamma()?)]
    where [1.0, 4.0] => [0.0, 1.7918];

    /// `polygamma` with its order as an operand.
    pub(crate) polygamma_of(order): Polygamma in AS_REAL_FLOAT, [|g, a: In0, b: In1| g.mul(a.polygamma_of(b.add(1)?)?)];

    /// `log(p / (1 - p))` of each probability: the inverse of [`sigmoid`](Self::sigmoid).
    pub logit(), logit_: Logit in AS_REAL_FLOAT,
    [|g, x: In0, y: Out| g.div(x.mul(minus(1.0, &x)?)?.masked_fill(&y.isnan()?, f64::NAN)?)]
    where [0.5, 0.75] => [0.0, 1.0986];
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

/// The last number whose factorial is finite in `f64`.
const HIGHEST_ORDER: usize = 170;

composite! {
    /// The derivative of [`lgamma`](Self::lgamma) at each element.
    #[doc(alias = "psi")]
    pub digamma(), digamma_ in ORDERED: |x| { x.polygamma(0) }
    where [1.0, 2.0] => [-0.5772, 0.4228];

    /// The derivative of [`digamma`](Self::digamma) of the given order, at most 170, at each element.
    pub polygamma(order: usize), polygamma_ in ORDERED: |x| {
        ensure!(order <= HIGHEST_ORDER, Value, "the order {order} is above the highest, {HIGHEST_ORDER}");
        x.polygamma_of(order)
    }
    where [1.0, 2.0], 1 => [1.6449, 0.6449];

    /// [`logit`](Self::logit) that can keep clear of 0 and 1.
    pub logit_with(options: LogitOptions), logit_with_ in ORDERED: |x| {
        let Some(eps) = options.eps else { return x.logit() };
        rounded_once(x, |x| x.masked_fill(&x.gt(1.0 - eps)?, 1.0 - eps)?.masked_fill(&x.lt(eps)?, eps)?.logit())
    }
    where [0.0, 0.5], LogitOptions::new().eps(0.25) => [-1.0986, 0.0];
}
