//! Special functions in `f64`, and `erf` in `f32`.

use super::{lanewise, one_by_one};
use crate::math::{self, Real};
use crate::walk::Loop;
use spec_math::cephes64 as cephes;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};
use wengert_core::DType;
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Erf if T::DTYPE == DType::F32 => lanewise!(4, |x: f32| math::erf(x)),
        Erf => one_by_one!(|x: f64| libm::erf(x)),
        Erfc => one_by_one!(|x: f64| libm::erfc(x)),
        Erfcx => one_by_one!(|x: f64| erfcx(x)),
        Erfinv => one_by_one!(|x: f64| erfinv(x.abs()).copysign(x)),
        I0 => one_by_one!(|x: f64| if x.is_infinite() { x.abs() } else { cephes::i0(x) }),
        I0e => one_by_one!(|x: f64| cephes::i0e(x)),
        I1 => one_by_one!(|x: f64| if x.is_infinite() { x } else { cephes::i1(x) }),
        I1e => one_by_one!(|x: f64| cephes::i1e(x)),
        Igamma => one_by_one!(|x: f64, a: f64| incomplete_gamma(a, x, false)),
        Igammac => one_by_one!(|x: f64, a: f64| incomplete_gamma(a, x, true)),
        Lgamma => one_by_one!(|x: f64| libm::lgamma(x)),
        Logit => one_by_one!(|x: f64| (x / (1.0 - x)).ln()),
        LogNdtr => one_by_one!(|x: f64| log_normal_cdf(x)),
        Ndtr => one_by_one!(|x: f64| normal_cdf(x)),
        Ndtri => one_by_one!(|p: f64| cephes::ndtri(p)),
        Zeta => one_by_one!(|q: f64, s: f64| zeta(s, q)),
        Polygamma => one_by_one!(|x: f64, order: f64| polygamma(order as i32, x)),
        _ => return None,
    })
}

/// The regularised incomplete gamma function of order `a`: the lower one, or the `upper` one.
fn incomplete_gamma(a: f64, x: f64, upper: bool) -> f64 {
    match () {
        () if a.is_nan() || x.is_nan() => f64::NAN,
        // In these tails Cephes cuts its series short, and the approximation of Wilson and Hilferty is better.
        () if a > 1e6 && a.is_finite() && (x - a).abs() > 4.5 * a.sqrt() && x > 0.0 => {
            let score = 3.0 * a.sqrt() * ((((x - a) / a).ln_1p() / 3.0).exp_m1() + 1.0 / (9.0 * a));
            normal_cdf(if upper { -score } else { score })
        }
        () if upper => cephes::igamc(a, x),
        () => cephes::igam(a, x),
    }
}

pub(super) fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

fn log_normal_cdf(x: f64) -> f64 {
    match x {
        ..-30.0 => (0.5 * erfcx(-x * FRAC_1_SQRT_2)).ln() - 0.5 * x * x,
        ..0.0 => normal_cdf(x).ln(),
        _ => (-normal_cdf(-x)).ln_1p(),
    }
}

/// `sqrt(π) x erfcx(x)` in `1 / x²`: an asymptotic series, which is exact in `f64` from 25 on.
pub(super) const ERFCX_TAIL: [f64; 8] = [1.0, -0.5, 0.75, -1.875, 6.5625, -29.53125, 162.421875, -1055.7421875];

fn erfcx(x: f64) -> f64 {
    match x {
        ..-27.0 => f64::INFINITY,
        // The last factor makes up for the rounding of `x * x`, which `exp` magnifies.
        ..25.0 => (x * x).exp() * libm::erfc(x) * (1.0 + x.mul_add(x, -x * x)),
        _ => 0.5 * FRAC_2_SQRT_PI / x * math::polynomial((x * x).recip(), &ERFCX_TAIL),
    }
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
    -(1..=order).map(|factor| f64::from(-factor)).product::<f64>() * zeta_series(f64::from(order + 1), x)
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

/// Hurwitz's zeta function, the sum of `(q + k)^-s` over `k >= 0`.
pub(super) fn zeta(s: f64, q: f64) -> f64 {
    match s {
        1.0 => f64::INFINITY,
        ..1.0 => f64::NAN,
        _ if q <= 0.0 && q == q.floor() => f64::INFINITY,
        _ => zeta_series(s, q),
    }
}

/// [`zeta`] for `s > 1`, by the Euler-Maclaurin formula.
fn zeta_series(s: f64, mut q: f64) -> f64 {
    let whole = s as i32;
    let term = |q: f64| if f64::from(whole) == s { q.powi(-whole) } else { q.powf(-s) };
    if q < 0.0 {
        // The sum over all whole `k`, less that over the negative ones.
        let (below, of) = (q.floor(), |q| zeta_series(s, q));
        return of(q - below) + term(-1.0) * (of((below + 1.0) - q) - of(1.0 - q));
    }
    let mut sum = 0.0;
    while q < ASYMPTOTIC + s {
        let next = term(q);
        if sum + next == sum || next.is_nan() {
            return sum + next;
        }
        (sum, q) = (sum + next, q + 1.0);
    }
    sum + zeta_tail(s, q) * q.powf(1.0 - s)
}

/// The Euler-Maclaurin series of `zeta(s, q) / q^(1 - s)`, for a large `q`.
#[inline(always)]
pub(super) fn zeta_tail(s: f64, q: f64) -> f64 {
    let inverse = q.recip();
    let (mut series, mut factor, mut n) = (1.0 / (s - 1.0) + 0.5 * inverse, 0.5 * s * inverse * inverse, 2.0);
    for b in BERNOULLI {
        series += b * factor;
        factor *= (s + n - 1.0) * (s + n) * (inverse * inverse) * (1.0 / ((n + 1.0) * (n + 2.0)));
        n += 2.0;
    }
    series
}
