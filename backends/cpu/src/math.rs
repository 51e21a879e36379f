//! Elementary functions without branches or tables, so that loops over them vectorise.
//!
//! The polynomials are weighted minimax fits or Taylor series. Each function is within a few units in the last place,
//! and gives the same bits on every instruction set.

use crate::number::Number;
use fearless_simd::{Simd, SimdFloat, SimdFloatElement};
use num_traits::{Float, FloatConst, NumAssign};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};
use wengert_core::Scalar;

/// `f32` or `f64`.
pub(crate) trait Real: Number + Float + FloatConst + NumAssign + SimdFloatElement {
    /// The widest SIMD vector of this type.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    /// The stored bits of the significand.
    const PRECISION: u32;
    /// Outside this range, `exp` is zero or infinite.
    const EXP_RANGE: (f64, f64);
    /// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
    const EXP: &[f64];
    /// `(2 atanh(s) - 2s) / s³` in `s²`, for `|s| <= 0.172`.
    const LOG: &[f64];
    /// How many terms of [`SIN`] and [`COS`] reach full precision.
    const TRIG_TERMS: usize;
    /// `ln(2)` minus its nearest float.
    const LN_2_REST: f64;
    /// The second and third terms of `π / 2` as a sum of three floats, whose first is the nearest float.
    const HALF_PI_REST: [f64; 2];

    #[inline(always)]
    fn of(value: f64) -> Self {
        Scalar::Float(value).to()
    }

    /// The lowest 32 bits of the representation.
    fn low_bits(self) -> i32;
    /// `2^exponent`, for the exponent of a normal number.
    fn power_of_two(exponent: i32) -> Self;
    /// `(m, e)` with `self = m * 2^e` and `m` in `√½..√2`, for a positive normal number.
    fn split(self) -> (Self, Self);
    /// Picks between the `f32` and the `f64` version of a function.
    fn either(self, single: fn(f32) -> f32, double: fn(f64) -> f64) -> Self;
}

macro_rules! bit_tricks {
    ($float:ident, $signed:ty) => {
        const PRECISION: u32 = $float::MANTISSA_DIGITS - 1;

        #[inline(always)]
        fn low_bits(self) -> i32 {
            self.to_bits() as i32
        }

        #[inline(always)]
        fn power_of_two(exponent: i32) -> Self {
            Self::from_bits(((exponent.wrapping_add($float::MAX_EXP - 1) as $signed) << Self::PRECISION) as _)
        }

        #[inline(always)]
        fn split(self) -> (Self, Self) {
            let bits = self.to_bits() as $signed;
            let exponent =
                bits.wrapping_sub(std::$float::consts::FRAC_1_SQRT_2.to_bits() as $signed) >> Self::PRECISION;
            (Self::from_bits(bits.wrapping_sub(exponent << Self::PRECISION) as _), exponent as i32 as Self)
        }
    };
}

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;

    const EXP_RANGE: (f64, f64) = (-104.0, 89.0);
    const EXP: &[f64] = &[0.5, 0.16666538, 0.041666266, 0.008367251, 0.0013947531];
    const LOG: &[f64] = &[0.66666776, 0.3997744, 0.29874682];
    const TRIG_TERMS: usize = 4;
    const LN_2_REST: f64 = -1.9046542e-9;
    const HALF_PI_REST: [f64; 2] = [-4.371139e-8, -1.7151245e-15];
    bit_tricks!(f32, i32);

    #[inline(always)]
    fn either(self, single: fn(f32) -> f32, _: fn(f64) -> f64) -> Self {
        single(self)
    }
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;

    const EXP_RANGE: (f64, f64) = (-746.0, 710.0);
    const EXP: &[f64] = &[
        0.5000000000000007,
        0.16666666666666685,
        0.04166666666656547,
        0.00833333333331535,
        0.0013888888935153654,
        0.0001984126990181321,
        2.480150099391187e-5,
        2.7557228709623297e-6,
        2.762774066285844e-7,
        2.5114327146156323e-8,
    ];
    const LOG: &[f64] = &[
        0.6666666666666735,
        0.3999999999940681,
        0.28571428744294375,
        0.22222198362318907,
        0.18183576033323057,
        0.15313732788292145,
        0.14799303850698894,
    ];
    const TRIG_TERMS: usize = 8;
    const LN_2_REST: f64 = 2.3190468138462996e-17;
    const HALF_PI_REST: [f64; 2] = [6.123233995736766e-17, -1.4973849048591698e-33];
    bit_tricks!(f64, i64);

    #[inline(always)]
    fn either(self, _: fn(f32) -> f32, double: fn(f64) -> f64) -> Self {
        double(self)
    }
}

/// `(sin(r) - r) / r³` in `r²`.
const SIN: [f64; 8] = alternating_inverse_factorials(3);
/// `(cos(r) - 1) / r²` in `r²`.
const COS: [f64; 8] = alternating_inverse_factorials(2);

/// `-1 / first!`, `1 / (first + 2)!` and so on.
const fn alternating_inverse_factorials(first: usize) -> [f64; 8] {
    let (mut terms, mut term, mut index) = ([0.0; 8], 1.0, 0);
    while index < terms.len() {
        let n = (first + 2 * index) as f64;
        term /= -n * (n - 1.0);
        terms[index] = term;
        index += 1;
    }
    terms
}

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
pub(crate) fn polynomial<T: Real>(x: T, coefficients: &[f64]) -> T {
    let mut index = coefficients.len() - 1;
    let mut sum = T::of(coefficients[index]);
    while index > 0 {
        index -= 1;
        sum = sum.mul_add(x, T::of(coefficients[index]));
    }
    sum
}

/// As [`polynomial`], with a dependency chain half as long: latency is what bounds the speed of a long polynomial.
#[inline(always)]
fn polynomial_by_pairs<T: Real>(x: T, coefficients: &[f64]) -> T {
    let mut first = (coefficients.len() - 1) / 2 * 2;
    let mut sum = polynomial(x, &coefficients[first..]);
    while first > 0 {
        first -= 2;
        sum = sum.mul_add(x * x, polynomial(x, &coefficients[first..first + 2]));
    }
    sum
}

/// `x * scale` rounded to a whole number, as a float and as an integer. The product must be below `2^(PRECISION - 1)`.
#[inline(always)]
fn nearest_multiple<T: Real>(x: T, scale: T) -> (T, i32) {
    let shift = T::of(1.5) * T::power_of_two(T::PRECISION as i32);
    let shifted = x.mul_add(scale, shift);
    (shifted - shift, shifted.low_bits().wrapping_sub(shift.low_bits()))
}

/// `(q, n)` with `exp(x) = (1 + q) * 2^n`.
#[inline(always)]
fn reduced_exp<T: Real>(x: T) -> (T, i32) {
    let (n, exponent) = nearest_multiple(x, T::LOG2_E());
    (small_expm1(n.mul_add(T::of(-T::LN_2_REST), n.mul_add(-T::LN_2(), x))), exponent)
}

/// `exp(r) - 1` for `|r| <= ln(2) / 2`.
#[inline(always)]
fn small_expm1<T: Real>(r: T) -> T {
    polynomial(r, T::EXP).mul_add(r * r, r)
}

/// `(1 + q) * 2^n` in two factors, so that neither overflows and a subnormal result is rounded once.
#[inline(always)]
fn scaled<T: Real>(q: T, n: i32) -> T {
    (q + T::one()) * T::power_of_two(n >> 1) * T::power_of_two(n.wrapping_sub(n >> 1))
}

/// Clamps `x` to `low..=high`; NaN stays NaN.
#[inline(always)]
pub(crate) fn within<T: Real>(x: T, (low, high): (f64, f64)) -> T {
    let x = if x < T::of(low) { T::of(low) } else { x };
    if x > T::of(high) { T::of(high) } else { x }
}

#[inline(always)]
pub(crate) fn exp<T: Real>(x: T) -> T {
    let (q, n) = reduced_exp(within(x, T::EXP_RANGE));
    scaled(q, n)
}

/// [`exp`] of a number that is at most zero, or NaN, in fewer steps.
#[inline(always)]
pub(crate) fn exp_nonpositive<T: Real>(x: T) -> T {
    let (q, n) = reduced_exp(within(x, (T::EXP_RANGE.0, f64::INFINITY)));
    // Scale by an extra `2^64` first, so that the power of two is a normal number even where the result is not.
    let scale = T::power_of_two(n.wrapping_add(64));
    q.mul_add(scale, scale) * T::power_of_two(-64)
}

/// Exact for whole numbers.
#[inline(always)]
pub(crate) fn exp2<T: Real>(x: T) -> T {
    let x = within(x, (T::EXP_RANGE.0 * LOG2_E, T::EXP_RANGE.1 * LOG2_E));
    let (n, exponent) = nearest_multiple(x, T::one());
    scaled(small_expm1((x - n) * T::LN_2()), exponent)
}

#[inline(always)]
pub(crate) fn expm1<T: Real>(x: T) -> T {
    let (q, n) = reduced_exp(within(x, (-40.0, T::EXP_RANGE.1)));
    // Half of the result, since `2^n` itself can overflow.
    let scale = T::power_of_two(n.wrapping_sub(1));
    let half = q.mul_add(scale, scale - T::of(0.5));
    (if n == 0 { q } else { half + half }).copysign(x)
}

#[inline(always)]
pub(crate) fn tanh<T: Real>(x: T) -> T {
    let (q, n) = reduced_exp(within(x.abs() * T::of(2.0), (0.0, 40.0)));
    let scale = T::power_of_two(n);
    let exp_minus_one = q.mul_add(scale, scale - T::one());
    (exp_minus_one / (exp_minus_one + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub(crate) fn sigmoid<T: Real>(x: T) -> T {
    let small = exp_nonpositive(-x.abs());
    (if x < T::zero() { small } else { T::one() }) / (T::one() + small)
}

/// `log(1 + f)` for `1 + f` in `√½..√2`.
#[inline(always)]
fn small_log1p<T: Real>(f: T) -> T {
    let s = f / (f + T::of(2.0));
    // 2s = f - sf, which leaves the exact `f` as the leading term.
    s.mul_add((s * s).mul_add(polynomial(s * s, T::LOG), -f), f)
}

/// `(e, log(m))` with `x = m * 2^e`. Where `x` is not positive and finite, `log(x)` stands in place of `log(m)`.
#[inline(always)]
fn reduced_log<T: Real>(x: T) -> (T, T) {
    let subnormal = x < T::min_positive_value();
    let (m, e) = (if subnormal { x * T::power_of_two(64) } else { x }).split();
    let e = if subnormal { e - T::of(64.0) } else { e };
    let log_m = small_log1p(m - T::one());
    let special = if x == T::zero() { T::neg_infinity() } else { x + T::infinity() };
    let special = if x < T::zero() { T::nan() } else { special };
    (e, if (x > T::zero()) & (x < T::infinity()) { log_m } else { special })
}

#[inline(always)]
pub(crate) fn log<T: Real>(x: T) -> T {
    let (e, log_m) = reduced_log(x);
    e.mul_add(T::LN_2(), e.mul_add(T::of(T::LN_2_REST), log_m))
}

/// Exact for powers of two.
#[inline(always)]
pub(crate) fn log2<T: Real>(x: T) -> T {
    let (e, log_m) = reduced_log(x);
    log_m.mul_add(T::LOG2_E(), e)
}

#[inline(always)]
pub(crate) fn log1p<T: Real>(x: T) -> T {
    let sum = x + T::one();
    // The rounding error of `sum`, times the derivative of `log` there.
    let lost = (x - (sum - T::one())) / sum;
    (log(sum) + if lost.is_nan() { T::zero() } else { lost }).copysign(x)
}

/// `log(1 + exp(x))`
#[inline(always)]
pub(crate) fn softplus<T: Real>(x: T) -> T {
    let small = exp_nonpositive(-x.abs());
    let halved = small > T::SQRT_2() - T::one();
    let (f, rest) = if halved { (small.mul_add(T::of(0.5), T::of(-0.5)), T::LN_2()) } else { (small, T::zero()) };
    within(x, (0.0, f64::INFINITY)) + (small_log1p(f) + rest)
}

/// `sin(x + quarter_turns * π / 2)`, and whether `x` is small enough for that to be accurate.
#[inline(always)]
pub(crate) fn sine<T: Real>(x: T, quarter_turns: i32) -> (T, bool) {
    let (n, quadrant) = nearest_multiple(x, T::FRAC_2_PI());
    let [second, third] = T::HALF_PI_REST;
    let r = n.mul_add(T::of(-third), n.mul_add(T::of(-second), n.mul_add(-T::FRAC_PI_2(), x)));
    let (square, quadrant) = (r * r, quadrant.wrapping_add(quarter_turns));
    let sin = polynomial(square, &SIN[..T::TRIG_TERMS]).mul_add(square * r, r);
    let cos = polynomial(square, &COS[..T::TRIG_TERMS]).mul_add(square, T::one());
    let value = if quadrant & 1 == 0 { sin } else { cos };
    (if quadrant & 2 == 0 { value } else { -value }, x.abs() < T::of(30_000.0))
}

/// The error function in `f32`.
#[inline(always)]
pub(crate) fn erf(x: f32) -> f32 {
    /// `log2(erfc(x)) / x` for `x` in `0..=4`, to the accuracy that `erf` needs.
    const LOG: [f64; 8] =
        [-1.627907, -0.9184447, -0.14832157, 0.027852211, -2.651174e-4, -0.00182816, 5.573504e-4, -5.9753278e-5];
    /// `(2^r - 1) / r` for `|r| <= ½`.
    const EXP2: [f64; 6] = [LN_2, 0.24022649, 0.055503674, 0.00961831, 0.0013387392, 1.5382314e-4];
    let size = if x.abs() > 4.0 { 4.0 } else { x.abs() };
    let slope = polynomial_by_pairs(size, &LOG);
    let (whole, exponent) = nearest_multiple(size, slope);
    let (r, scale) = (size.mul_add(slope, -whole), f32::power_of_two(exponent));
    polynomial_by_pairs(r, &EXP2).mul_add(-r * scale, 1.0 - scale).copysign(x)
}

/// The density of the standard normal distribution at zero.
pub(crate) const NORMAL_PEAK: f64 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// The distribution function and the density of the standard normal distribution in `f32`. Far in the tails their
/// relative error grows as `x²` does.
#[inline(always)]
pub(crate) fn normal(x: f32) -> (f32, f32) {
    /// `erfc(z) exp(z²) / t` in `t - ½`, where `t = 1 / (1 + z / 2)`, for `z` in `0..=10.5`.
    const TAIL: [f64; 9] =
        [0.51079136, 0.68716097, 0.55893916, 0.14574146, -0.1718662, -0.1030137, 0.09532586, 0.04841037, -0.05919456];
    let bell = exp_nonpositive(-0.5 * x * x);
    let t = 1.0 / x.abs().mul_add(f32::of(0.5 * FRAC_1_SQRT_2), 1.0);
    let tail = 0.5 * t * polynomial(t - 0.5, &TAIL) * bell;
    (if x < 0.0 { tail } else { 1.0 - tail }, bell * f32::of(NORMAL_PEAK))
}

/// `(q, r)` with `a = q * b + r` exactly and `q` the quotient rounded toward zero or one step past it; and whether
/// the quotient is small enough for that.
#[inline(always)]
pub(crate) fn divide<T: Real>(a: T, b: T) -> (T, T, bool) {
    let q = (a / b).trunc();
    let r = q.mul_add(-b, a);
    (q, r, (q.abs() < T::power_of_two(T::PRECISION as i32)) & !r.is_nan())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close<T: Real>(name: &str, x: T, got: T, want: f64) {
        let tolerance = T::of(4.0) * T::epsilon() * T::of(want).abs().max(T::min_positive_value());
        let same = got == T::of(want) || (got.is_nan() && want.is_nan());
        assert!(same || (got - T::of(want)).abs() <= tolerance, "{name}({x:?}) is {got:?}, not {want}");
    }

    fn check<T: Real>(x: T) {
        let wide = x.to_f64().unwrap();
        assert_close("exp", x, exp(x), wide.exp());
        assert_close("exp_nonpositive", x, exp_nonpositive(-x.abs()), (-wide.abs()).exp());
        assert_close("exp2", x, exp2(x), wide.exp2());
        assert_close("expm1", x, expm1(x), wide.exp_m1());
        assert_close("log", x, log(x), wide.ln());
        assert_close("log2", x, log2(x), wide.log2());
        assert_close("log1p", x, log1p(x), wide.ln_1p());
        assert_close("softplus", x, softplus(x), if wide > 40.0 { wide } else { wide.exp().ln_1p() });
        assert_close("tanh", x, tanh(x), wide.tanh());
        assert_close("sigmoid", x, sigmoid(x), if wide < -40.0 { wide.exp() } else { 1.0 / (1.0 + (-wide).exp()) });
        for (turns, want) in [(0, wide.sin()), (1, wide.cos())] {
            if let (got, true) = sine(x, turns) {
                assert_close("sine", x, got, want);
            }
        }
    }

    #[test]
    fn functions_are_within_four_epsilons_over_the_whole_range() {
        let special = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, std::f32::consts::PI, 88.7, -103.0];
        for x in (0..=u32::MAX).step_by(10_007).map(f32::from_bits).chain(special) {
            check(x);
            assert_close("erf", x, erf(x), libm::erf(x.into()));
        }
        (0..=u64::MAX).step_by(100_000_000_000_031).map(f64::from_bits).for_each(check);
        (-70_000..70_000).for_each(|step| check(f64::from(step) * 0.0101));
    }
}
