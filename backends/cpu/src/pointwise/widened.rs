//! Vectorised `f32` kernels that compute in `f64`.
//!
//! The spare range and precision let a textbook formula stand in for a branching library function: no square
//! overflows, and cancellation leaves enough bits for a result within one unit in the last place.

use super::special::{BERNOULLI, ERFCX_TAIL, polygamma, zeta, zeta_tail};
use super::{Absent, guarded_loop, lanewise};
use crate::math::{self, polynomial, within};
use crate::walk::Loop;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LOG10_E, PI, SQRT_2};
use wengert_core::kernel::Pointwise::{self, *};

/// A loop over a function of `f64` operands.
macro_rules! in_f64 {
    ($cost:literal, |$($x:ident),+| $body:expr) => {
        lanewise!($cost, |$($x: f32),+| {
            $(let $x = f64::from($x);)+
            $body as f32
        })
    };
}

pub(super) fn find(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Log10 => in_f64!(8, |x| (math::log(x) * LOG10_E)),
        Logit => in_f64!(8, |x| math::log(x / (1.0 - x))),
        Asin => in_f64!(8, |x| atan2(x, (1.0 - x * x).sqrt())),
        Acos => in_f64!(8, |x| atan2((1.0 - x * x).sqrt(), x)),
        Atan => in_f64!(8, |x| atan2(x, 1.0)),
        Atan2 => in_f64!(8, |y, x| atan2(y, x)),
        Sinh => in_f64!(8, |x| sinh(x)),
        Cosh => in_f64!(8, |x| cosh(x)),
        Asinh => in_f64!(12, |x| asinh(x)),
        Acosh => in_f64!(12, |x| acosh(x)),
        Atanh => in_f64!(12, |x| (0.5 * math::log1p(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x)),
        Erfc => in_f64!(8, |x| erfc(x)),
        Erfcx => in_f64!(12, |x| erfcx(x)),
        Ndtr => in_f64!(8, |x| (0.5 * erfc(-x * FRAC_1_SQRT_2))),
        LogNdtr => in_f64!(20, |x| log_normal_cdf(x)),
        Ndtri => guarded_loop(
            12,
            #[inline(always)]
            |p: f32, _: Absent| ((SQRT_2 * erfinv(2.0 * f64::from(p) - 1.0)) as f32, (p > 1e-7) & (p < 1.0)),
            |p, _| spec_math::cephes64::ndtri(p.into()) as f32,
        ),
        I0 => in_f64!(12, |x| (i0e(within(x, BESSEL)) * math::exp(within(x, BESSEL).abs()))),
        I0e => in_f64!(8, |x| i0e(x)),
        I1 => in_f64!(12, |x| (i1e(within(x, BESSEL)) * math::exp(within(x, BESSEL).abs()))),
        I1e => in_f64!(8, |x| i1e(x)),
        Zeta => guarded_loop(
            32,
            #[inline(always)]
            |q: f32, s: f32| zeta_of_positive(q, s),
            |q, s| zeta(s.into(), q.into()) as f32,
        ),
        Erfinv => in_f64!(12, |x| erfinv(x)),
        Hypot => in_f64!(4, |a, b| hypot(a, b)),
        Pow => in_f64!(12, |base, exponent| pow(base, exponent)),
        Tan => guarded_loop(
            8,
            #[inline(always)]
            |x, _: Absent| tan(x),
            |x, _| x.tan(),
        ),
        Lgamma => guarded_loop(
            16,
            #[inline(always)]
            |x, _: Absent| lgamma(x),
            |x, _| libm::lgamma(x.into()) as f32,
        ),
        Polygamma => guarded_loop(
            16,
            #[inline(always)]
            |x, order: f32| {
                let (first, second) = (digamma(x), trigamma(x));
                (if order == 0.0 { first } else { second }, (x > 0.0) & (order <= 1.0))
            },
            |x, order| polygamma(order as i32, x.into()) as f32,
        ),
        _ => return None,
    })
}

/// `atan(r) / r` in `r²`: enough of its Taylor series for `|r| <= tan(π / 8)`.
const ATAN: [f64; 12] = {
    let (mut terms, mut n) = ([0.0; 12], 0);
    while n < terms.len() {
        terms[n] = if n % 2 == 0 { 1.0 } else { -1.0 } / (2 * n + 1) as f64;
        n += 1;
    }
    terms
};

#[inline(always)]
fn atan2(y: f64, x: f64) -> f64 {
    // A bound far beyond every `f32` stands for infinity, which gives two infinities the ratio 1.
    let (rise, run) = (within(y.abs(), (0.0, 1e300)), within(x.abs(), (0.0, 1e300)));
    let (above, below, base) = match (rise > (SQRT_2 + 1.0) * run, rise > (SQRT_2 - 1.0) * run) {
        (true, _) => (-run, rise, FRAC_PI_2),
        (_, true) => (rise - run, rise + run, FRAC_PI_4),
        _ => (rise, run, 0.0),
    };
    let r = above / if below == 0.0 { 1.0 } else { below };
    let angle = polynomial(r * r, &ATAN).mul_add(r, base);
    (if x.is_sign_negative() { PI - angle } else { angle }).copysign(y)
}

#[inline(always)]
fn tan(x: f32) -> (f32, bool) {
    let ((sin, is_accurate), (cos, _)) = (math::sine(f64::from(x), 0), math::sine(f64::from(x), 1));
    (if x == 0.0 { x } else { (sin / cos) as f32 }, is_accurate)
}

/// The magnitudes for which `sinh` and `cosh` are computed. Both overflow `f32` before the upper end.
const HYPERBOLIC: (f64, f64) = (0.0, 100.0);

#[inline(always)]
fn sinh(x: f64) -> f64 {
    let grown = math::expm1(within(x.abs(), HYPERBOLIC));
    (0.5 * (grown + grown / (grown + 1.0))).copysign(x)
}

#[inline(always)]
fn cosh(x: f64) -> f64 {
    let grown = math::exp(within(x.abs(), HYPERBOLIC));
    0.5 * (grown + grown.recip())
}

#[inline(always)]
fn asinh(x: f64) -> f64 {
    let size = math::log1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt()));
    if x.is_infinite() { x } else { size.copysign(x) }
}

#[inline(always)]
fn acosh(x: f64) -> f64 {
    let value = math::log(x + (x * x - 1.0).sqrt());
    if x < 1.0 { f64::NAN } else { value }
}

#[inline(always)]
fn hypot(a: f64, b: f64) -> f64 {
    if a.is_infinite() | b.is_infinite() { f64::INFINITY } else { (a * a + b * b).sqrt() }
}

/// With the special cases of IEEE 754.
#[inline(always)]
fn pow(base: f64, exponent: f64) -> f64 {
    let size = math::exp(within(exponent * math::log(base.abs()), (-200.0, 200.0)));
    let is_one = (exponent == 0.0) | (base == 1.0) | ((base == -1.0) & exponent.is_infinite());
    let (is_whole, is_even) = (exponent.trunc() == exponent, (0.5 * exponent).trunc() == 0.5 * exponent);
    let value = if is_whole & !is_even { size.copysign(base) } else { size };
    let value = if (base < 0.0) & base.is_finite() & !is_whole { f64::NAN } else { value };
    if is_one { 1.0 } else { value }
}

/// The magnitudes for which `erfc` is computed. It underflows `f32` before the upper end.
const ERFC: (f64, f64) = (0.0, 10.5);

/// `erfc(z) exp(z²)` for `z` in [`ERFC`].
#[inline(always)]
fn small_erfcx(z: f64) -> f64 {
    /// The result over `t`, in `t - ½`, where `t = 1 / (1 + z / 2)`.
    const TAIL: [f64; 11] = [
        0.5107913545309,
        0.68716069106518,
        0.5589434839726,
        0.14576779140953,
        -0.17204340038719,
        -0.10363463738919,
        0.097980085784982,
        0.053500790776546,
        -0.075913596669015,
        -0.013042635545661,
        0.036711730397593,
    ];
    let t = z.mul_add(0.5, 1.0).recip();
    t * polynomial(t - 0.5, &TAIL)
}

#[inline(always)]
fn positive_erfcx(z: f64) -> f64 {
    let inverse = z.recip();
    let (near, far) = (small_erfcx(z), 0.5 * FRAC_2_SQRT_PI * inverse * polynomial(inverse * inverse, &ERFCX_TAIL));
    if z < ERFC.1 { near } else { far }
}

#[inline(always)]
fn erfc(x: f64) -> f64 {
    let z = within(x.abs(), ERFC);
    let tail = small_erfcx(z) * math::exp(-z * z);
    if x < 0.0 { 2.0 - tail } else { tail }
}

#[inline(always)]
fn erfcx(x: f64) -> f64 {
    let (tail, grown) = (positive_erfcx(x.abs()), math::exp(x * x));
    if x < 0.0 { 2.0 * grown - tail } else { tail }
}

#[inline(always)]
fn log_normal_cdf(x: f64) -> f64 {
    let (scaled, exponent) = (0.5 * positive_erfcx(x.abs() * FRAC_1_SQRT_2), -0.5 * x * x);
    let (below, above) = (math::log(scaled) + exponent, math::log1p(-scaled * math::exp(exponent)));
    if x < 0.0 { below } else { above }
}

#[inline(always)]
fn erfinv(x: f64) -> f64 {
    /// `erfinv(x) / x` in `s / 2 - 1`, where `s² = -log(1 - x²)`. For an `f32` below 1, `s` is below 4.
    #[rustfmt::skip]
    const RATIO: [f64; 23] = [
        1.8587791123137, 1.8268375288619, 0.45127099545084, -0.5665859475448, 0.21472906485393, 0.38724864980051,
        -0.42595087286011, -0.27490936231095, 0.61109819612745, 0.12898440773661, -0.75217902760944, 0.026912275415765,
        0.81859823824204, -0.144124500812, -0.75606015826767, 0.17092002092198, 0.55051719075104, -0.11470731157693,
        -0.28695483592552, 0.043386661636524, 0.093072352776482, -0.0071839877941795, -0.013914896275206,
    ];
    let s = math::log(1.0 - x * x).abs().sqrt();
    x * if x.abs() == 1.0 { f64::INFINITY } else { polynomial(s.mul_add(0.5, -1.0), &RATIO) }
}

/// The arguments for which `i0` and `i1` are computed. Both overflow `f32` before the ends.
const BESSEL: (f64, f64) = (-100.0, 100.0);

/// `i0e(x) sqrt(1 + x)` in `(x - 4) / (x + 4)`, for all positive `x`.
#[rustfmt::skip]
const I0_FIT: [f64; 20] = [
    0.46287036128, -0.13507442531, 0.15788518397, -0.18550173263, 0.16694266395, -0.043832450517, -0.11474768847,
    0.11218778287, 0.050578547905, -0.086049597503, -0.050746122377, 0.060989672957, 0.049911762268,
    -0.033032410861, -0.035060887498, 0.011821730302, 0.014483715416, -0.0021048792245, -0.0026463994756,
    6.7448883783e-05,
];

/// `i1e(x) (1 + x)^1.5 / x` in the same variable.
#[rustfmt::skip]
const I1_FIT: [f64; 20] = [
    0.49962379197, -0.16768465972, 0.075305010405, 0.057719873692, -0.1654636198, 0.12917979284, 0.045129314273,
    -0.12391518562, -0.013500104275, 0.098878488726, 0.025421357549, -0.077050740392, -0.035173871781,
    0.049579649509, 0.028248617218, -0.02288623545, -0.012480321812, 0.0064806140697, 0.0023609696706,
    -0.00083045701031,
];

#[inline(always)]
fn i0e(x: f64) -> f64 {
    polynomial(1.0 - 8.0 / (x.abs() + 4.0), &I0_FIT) / (1.0 + x.abs()).sqrt()
}

#[inline(always)]
fn i1e(x: f64) -> f64 {
    let (size, inverse) = (within(x.abs(), (0.0, 1e300)), (1.0 + x.abs()).recip());
    (polynomial(1.0 - 8.0 / (size + 4.0), &I1_FIT) * size * inverse * inverse.sqrt()).copysign(x)
}

/// The asymptotic series of the gamma functions are used from this argument on.
const SHIFT: u8 = 8;

/// For a positive `x`: a `z` of at least [`SHIFT`], the product `Γ(z) / Γ(x)`, and the derivative of that by `x`.
#[inline(always)]
fn shifted(x: f64) -> (f64, f64, f64) {
    let (mut product, mut slope) = (x, 1.0f64);
    for step in 1..SHIFT {
        let factor = x + f64::from(step);
        (product, slope) = (product * factor, slope.mul_add(factor, product));
    }
    if x < f64::from(SHIFT) { (x + f64::from(SHIFT), product, slope) } else { (x, 1.0, 0.0) }
}

/// Each Bernoulli number `B₂ₖ` over `2k`, and also over `2k - 1` in Stirling's series.
const fn asymptotic_series(is_stirlings: bool) -> [f64; 7] {
    let (mut terms, mut index) = (BERNOULLI, 0);
    while index < terms.len() {
        let n = (2 * index + 2) as f64;
        terms[index] /= if is_stirlings { n * (n - 1.0) } else { n };
        index += 1;
    }
    terms
}

#[inline(always)]
fn lgamma(x: f32) -> (f32, bool) {
    const LOG_SQRT_TAU: f64 = 0.9189385332046728;
    let (z, product, _) = shifted(x.into());
    let inverse = z.recip();
    let series = polynomial(inverse * inverse, &const { asymptotic_series(true) }).mul_add(inverse, LOG_SQRT_TAU);
    let value = (z - 0.5).mul_add(math::log(z), series - z) - math::log(product);
    (if (x == 1.0) | (x == 2.0) { 0.0 } else { value as f32 }, (x > 0.0) & x.is_finite())
}

/// For a positive `x`.
#[inline(always)]
fn digamma(x: f32) -> f32 {
    let (z, product, slope) = shifted(x.into());
    let inverse = z.recip();
    let series = polynomial(inverse * inverse, &const { asymptotic_series(false) }).mul_add(inverse, 0.5) * inverse;
    (math::log(z) - series - slope / product) as f32
}

/// For a positive `x`. A small one is shifted up to where the asymptotic series holds.
#[inline(always)]
fn trigamma(x: f32) -> f32 {
    const SHIFT: f64 = 8.0;
    let (x, mut sum) = (f64::from(x), (0.0, 1.0));
    // The sum of `1 / (x + step)²`, as one fraction.
    for step in [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0] {
        let square = (x + step) * (x + step);
        sum = (square.mul_add(sum.0, sum.1), sum.1 * square);
    }
    let (inverse, passed) = if x < SHIFT { ((x + SHIFT).recip(), sum.0 / sum.1) } else { (x.recip(), 0.0) };
    let series = polynomial(inverse * inverse, &BERNOULLI).mul_add(inverse, 0.5).mul_add(inverse, 1.0);
    series.mul_add(inverse, passed) as f32
}

/// Hurwitz's zeta function, and whether the arguments allow this formula.
#[inline(always)]
fn zeta_of_positive(q: f32, s: f32) -> (f32, bool) {
    let (is_valid, q, s) = ((q > 0.0) & (q < f32::INFINITY) & (s > 1.0) & (s < 1000.0), f64::from(q), f64::from(s));
    let far = q + 4.0;
    let near = inverse_power(q, s) + inverse_power(q + 1.0, s) + inverse_power(q + 2.0, s) + inverse_power(q + 3.0, s);
    ((near + zeta_tail(s, far) * far * inverse_power(far, s)) as f32, is_valid)
}

#[inline(always)]
fn inverse_power(base: f64, exponent: f64) -> f64 {
    math::exp(-exponent * math::log(base))
}
