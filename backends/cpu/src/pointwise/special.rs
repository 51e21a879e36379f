//! The error and gamma functions and their kin in `f64`, and `erf` in `f32`.

use super::{lanewise, one_by_one};
use crate::math::{self, Real};
use crate::walk::Loop;
use std::f64::consts::{FRAC_2_SQRT_PI, PI};
use wengert_core::DType;
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Erf if T::DTYPE == DType::F32 => lanewise!(4, |x: f32| math::erf(x)),
        Erf => one_by_one!(|x: f64| libm::erf(x)),
        Erfc => one_by_one!(|x: f64| libm::erfc(x)),
        Erfinv => one_by_one!(|x: f64| erfinv(x.abs()).copysign(x)),
        Lgamma => one_by_one!(|x: f64| libm::lgamma(x)),
        Logit => one_by_one!(|x: f64| (x / (1.0 - x)).ln()),
        Polygamma => one_by_one!(|x: f64, order: f64| polygamma(order as i32, x)),
        _ => return None,
    })
}

/// For `y >= 0`: Winitzki's approximation, which has about three digits, refined by Halley's method.
fn erfinv(y: f64) -> f64 {
    const A: f64 = 0.147;
    if y >= 1.0 {
        return if y == 1.0 { f64::INFINITY } else { f64::NAN };
    }
    let log = (-y * y).ln_1p();
    let (half, product) = (2.0 / (PI * A) + 0.5 * log, -log / A);
    let estimate = (product / ((half * half + product).sqrt() + half)).sqrt();
    (0..3).fold(estimate, |x, _| {
        let excess = if y < 0.5 { libm::erf(x) - y } else { (1.0 - y) - libm::erfc(x) };
        x - excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess)
    })
}

/// The Bernoulli numbers `B₂`, `B₄` and so on.
pub(super) const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From this argument on, [`BERNOULLI`] has enough terms for the asymptotic series.
const ASYMPTOTIC: f64 = 12.0;

pub(super) fn polygamma(order: i32, x: f64) -> f64 {
    if order == 0 {
        return digamma(x);
    }
    -(1..=order).map(|factor| f64::from(-factor)).product::<f64>() * zeta(order + 1, x)
}

fn digamma(mut x: f64) -> f64 {
    if x < 0.0 {
        let offset = x - x.round();
        return if offset == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / (PI * offset).tan() };
    }
    let mut sum = 0.0;
    while x < ASYMPTOTIC {
        sum -= x.recip();
        x += 1.0;
    }
    let series: f64 = BERNOULLI.iter().zip(1..).map(|(b, k)| b / (f64::from(2 * k) * x.powi(2 * k))).sum();
    sum + (x.ln() - 0.5 / x - series)
}

/// Hurwitz's zeta function, the sum of `(x + k)^-s` over `k >= 0`, by the Euler-Maclaurin formula.
fn zeta(s: i32, mut x: f64) -> f64 {
    if x < 0.0 {
        // The sum over all whole `k`, less that over the negative ones.
        let below = x.floor();
        return zeta(s, x - below) + (-1f64).powi(s) * (zeta(s, (below + 1.0) - x) - zeta(s, 1.0 - x));
    }
    let (mut sum, power) = (0.0, f64::from(s));
    while x < ASYMPTOTIC + power {
        sum += x.powi(-s);
        x += 1.0;
    }
    let (mut series, mut factor) = (1.0 / (power - 1.0) + 0.5 / x, 0.5 * power / (x * x));
    for (b, n) in BERNOULLI.iter().zip((2..).step_by(2).map(f64::from)) {
        series += b * factor;
        factor *= (power + n - 1.0) * (power + n) / ((n + 1.0) * (n + 2.0) * x * x);
    }
    sum + series * x.powi(1 - s)
}
