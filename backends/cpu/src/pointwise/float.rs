//! Elementwise kernels on `f32` and `f64`.

use super::{
    Absent, activation, draws, find_ordered, guarded_loop, lanewise, loss, one_by_one, representation, special, widened,
};
use crate::math::{self, Real};
use crate::walk::Loop;
use wengert_core::DType;
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        // The commonest kernels skip the search at the end, which weighs on small tensors.
        Add | Mul | Relu | ReluGrad | AddProduct => return find_ordered::<T>(kernel),
        Abs => lanewise!(|x: T| x.abs()),
        Neg => lanewise!(|x: T| -x),
        Sgn => lanewise!(|x: T| sign(x)),
        AbsGrad => lanewise!(|g: T, x: T| g * sign(x)),
        Ceil => lanewise!(|x: T| x.ceil()),
        Floor => lanewise!(|x: T| x.floor()),
        Trunc => lanewise!(|x: T| x.trunc()),
        Round => lanewise!(|x: T| round(x)),
        Reciprocal => lanewise!(|x: T| x.recip()),
        Sqrt => lanewise!(2, |x: T| x.sqrt()),
        SqrtAbove => lanewise!(2, |x: T, floor: T| (if x <= floor { T::zero() } else { x }).sqrt()),
        SqrtAboveGrad => lanewise!(2, |g: T, y: T| if y == T::zero() { T::zero() } else { g / (y + y) }),
        Rsqrt => lanewise!(2, |x: T| x.sqrt().recip()),
        Exp => lanewise!(3, |x: T| math::exp(x)),
        Exp2 => lanewise!(3, |x: T| math::exp2(x)),
        Expm1 => lanewise!(3, |x: T| math::expm1(x)),
        Log => lanewise!(3, |x: T| math::log(x)),
        Log2 => lanewise!(3, |x: T| math::log2(x)),
        Log1p => lanewise!(4, |x: T| math::log1p(x)),
        Tanh => lanewise!(3, |x: T| math::tanh(x)),
        Sin => guarded_loop(
            3,
            #[inline(always)]
            |x: T, _: Absent| math::sine(x, 0),
            |x, _| x.sin(),
        ),
        Cos => guarded_loop(
            3,
            #[inline(always)]
            |x: T, _: Absent| math::sine(x, 1),
            |x, _| x.cos(),
        ),
        Log10 | Logit | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Asinh | Acosh | Atanh | Erfc | Erfinv
        | Hypot | Pow | Lgamma | Polygamma | I0 | I0e | I1 | I1e | Ndtri | Zeta | Erfcx | LogNdtr | Ndtr
            if T::DTYPE == DType::F32 =>
        {
            return widened::find(kernel);
        }
        Log10 => one_by_one!(|x: f64| x.log10()),
        Tan => one_by_one!(|x: f64| x.tan()),
        Asin => one_by_one!(|x: f64| x.asin()),
        Acos => one_by_one!(|x: f64| x.acos()),
        Atan => one_by_one!(|x: f64| x.atan()),
        Sinh => one_by_one!(|x: f64| x.sinh()),
        Cosh => one_by_one!(|x: f64| x.cosh()),
        Asinh => one_by_one!(|x: f64| libm::asinh(x)),
        Acosh => one_by_one!(|x: f64| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Atanh => one_by_one!(|x: f64| libm::atanh(x)),

        Sub => super::updating_loop(
            #[inline(always)]
            |a: T, b: T, _: Absent| a - b,
        ),
        Div => lanewise!(|a: T, b: T| a / b),
        TruncDivide => lanewise!(|a: T, b: T| (a / b).trunc()),
        FloorDivide => guarded_loop(2, floor_divide::<T>, exact_floor_divide),
        Remainder => guarded_loop(2, remainder::<T>, |a, b| with_sign_of(a % b, b, b)),
        Fmod => guarded_loop(2, fmod::<T>, |a, b| a % b),
        Pow => one_by_one!(|a: f64, b: f64| a.powf(b)),
        Atan2 => one_by_one!(|a: f64, b: f64| a.atan2(b)),
        Hypot => one_by_one!(|a: f64, b: f64| a.hypot(b)),
        Copysign => lanewise!(|a: T, b: T| a.copysign(b)),
        Fmax => lanewise!(|a: T, b: T| a.max(b)),
        Fmin => lanewise!(|a: T, b: T| a.min(b)),
        LogAddExp => lanewise!(6, |a: T, b: T| a.greater(b) + math::log1p(math::exp(-gap(a, b)))),
        LogAddExp2 => lanewise!(6, |a: T, b: T| math::log1p(math::exp2(-gap(a, b))).mul_add(T::LOG2_E(), a.greater(b))),
        Xlogy => lanewise!(3, |a: T, b: T| times_log(a, b, math::log(b))),
        Xlog1py => lanewise!(4, |a: T, b: T| times_log(a, b, math::log1p(b))),
        Entr => lanewise!(3, |x: T| {
            let value = times_log(-x, x, math::log(x));
            if x < T::zero() { T::neg_infinity() } else { value }
        }),
        Heaviside => lanewise!(|x: T, at_zero: T| if x == T::zero() { at_zero } else { sign(x).max(T::zero()) }),
        TanhGrad => lanewise!(|g: T, y: T| g * y.mul_add(-y, T::one())),

        Lerp => lanewise!(|a: T, b: T, weight: T| lerp(a, b, weight)),
        RoundScaled => lanewise!(4, |x: T, up: T, down: T| round_scaled(x, up, down)),
        _ => {
            return find_ordered::<T>(kernel)
                .or_else(|| activation::find::<T>(kernel))
                .or_else(|| loss::find::<T>(kernel))
                .or_else(|| special::find::<T>(kernel))
                .or_else(|| representation::find::<T>(kernel))
                .or_else(|| draws::find(kernel));
        }
    })
}

/// Zero for zero and for NaN.
#[inline(always)]
fn sign<T: Real>(x: T) -> T {
    if x.abs() > T::zero() { T::one().copysign(x) } else { T::zero() }
}

#[inline(always)]
fn round<T: Real>(x: T) -> T {
    x.either(f32::round_ties_even, f64::round_ties_even)
}

#[inline(always)]
fn round_scaled<T: Real>(x: T, up: T, down: T) -> T {
    match round(x * up / down) {
        whole if whole == T::zero() => whole,
        whole if whole.is_finite() => whole * down / up,
        _ => x,
    }
}

/// `|a - b|`, which is zero for equal infinities too.
#[inline(always)]
fn gap<T: Real>(a: T, b: T) -> T {
    if a == b { T::zero() } else { (a - b).abs() }
}

/// `a * log`, where `log` is a logarithm of `b`. A zero `a` gives zero unless `b` is NaN.
#[inline(always)]
fn times_log<T: Real>(a: T, b: T, log: T) -> T {
    if (a == T::zero()) & !b.is_nan() { T::zero() } else { a * log }
}

/// Starts from the nearer end, so that weights of 0 and 1 give the ends exactly.
#[inline(always)]
fn lerp<T: Real>(a: T, b: T, weight: T) -> T {
    let (start, step) = if weight.abs() < T::of(0.5) { (a, weight) } else { (b, weight - T::one()) };
    step.mul_add(b - a, start)
}

#[inline(always)]
fn differ_in_sign<T: Real>(rest: T, sign: T) -> bool {
    (rest != T::zero()) & ((rest < T::zero()) != (sign < T::zero()))
}

/// Gives the remainder `rest` the sign of `sign`, shifting it by one `divisor` if the signs differ.
#[inline(always)]
fn with_sign_of<T: Real>(rest: T, divisor: T, sign: T) -> T {
    (if differ_in_sign(rest, sign) { rest + divisor.copysign(sign) } else { rest }).copysign(sign)
}

#[inline(always)]
fn remainder<T: Real>(a: T, b: T) -> (T, bool) {
    let (_, rest, exact) = math::divide(a, b);
    (with_sign_of(rest, b, b), exact)
}

#[inline(always)]
fn fmod<T: Real>(a: T, b: T) -> (T, bool) {
    let (_, rest, exact) = math::divide(a, b);
    (with_sign_of(rest, b, a), exact)
}

#[inline(always)]
fn floor_divide<T: Real>(a: T, b: T) -> (T, bool) {
    let (quotient, rest, exact) = math::divide(a, b);
    (if differ_in_sign(rest, b) { quotient - T::one() } else { quotient }, exact)
}

/// The quotient that goes with `remainder`, as Python defines it.
fn exact_floor_divide<T: Real>(a: T, b: T) -> T {
    if b == T::zero() {
        return a / b;
    }
    let rest = a % b;
    let quotient = ((a - rest) / b).round();
    if differ_in_sign(rest, b) { quotient - T::one() } else { quotient }
}
