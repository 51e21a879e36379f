//! The distribution function of the standard normal distribution. Integers become `f32`.

use super::pointwise;
use crate::internal::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

pointwise! {
    /// The probability that a standard normal draw lies below each element.
    #[doc(alias = "normal_cdf")]
    pub ndtr(), ndtr_: Ndtr in AS_REAL_FLOAT, [|g, x: In0| g.mul(density(&x)?)]
    where [0.0, 1.0] => [0.5, 0.8413];

    /// The logarithm of [`ndtr`](Self::ndtr), which stays accurate in both tails.
    pub log_ndtr(), log_ndtr_: LogNdtr in AS_REAL_FLOAT, [|g, x: In0| g.mul(density_over_cdf(&x.widened()?)?)]
    where [-1.0, -100.0] => [-1.8410, -5005.5242];

    /// The inverse of [`ndtr`](Self::ndtr): infinite at 0 and 1, and NaN beyond them.
    #[doc(alias = "probit")]
    pub ndtri(), ndtri_: Ndtri in AS_REAL_FLOAT, [|g, y: Out| g.div(density(&y)?)]
    where [0.5, 0.975] => [0.0, 1.96];
}

/// The density at zero.
const PEAK: f64 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

fn density(x: &Tensor) -> Result<Tensor> {
    x.widened()?.square()?.mul(-0.5)?.exp()?.mul(PEAK)
}

/// Far below zero the density and the distribution function both underflow, and far above it `erfcx` overflows.
fn density_over_cdf(x: &Tensor) -> Result<Tensor> {
    let is_negative = x.lt(0)?;
    let (below, above) = (is_negative.where_cond(x, 0)?, x.masked_fill(&is_negative, 0)?);
    let of_below = below.mul(-FRAC_1_SQRT_2)?.erfcx()?.reciprocal()?.mul(2.0 * PEAK)?;
    is_negative.where_cond(of_below, density(&above)?.div(above.ndtr()?)?)
}
