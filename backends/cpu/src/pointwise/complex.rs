//! Elementwise kernels on complex numbers. All but plain arithmetic is computed in double precision.

use super::{Absent, guarded_loop, lanewise, one_by_one, predicate};
use crate::math::{self, Real};
use crate::walk::Loop;
use std::f64::consts::{LN_2, LN_10};
use wengert_core::kernel::Pointwise::{self, *};
use wengert_core::{Complex, DType, Stored};

type Single = Complex<f32>;
type Wide = Complex<f64>;

const ONE: Wide = Wide::new(1.0, 0.0);

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop>
where
    Complex<T>: Stored,
{
    Some(match kernel {
        Neg => lanewise!(2, |z: Complex<T>| -z),
        Conj => lanewise!(2, |z: Complex<T>| z.conj()),
        Square => lanewise!(2, |z: Complex<T>| z * z),
        Add => lanewise!(2, |a: Complex<T>, b: Complex<T>| a + b),
        Sub => lanewise!(2, |a: Complex<T>, b: Complex<T>| a - b),
        Mul => lanewise!(2, |a: Complex<T>, b: Complex<T>| a * b),
        AddProduct => lanewise!(2, |a: Complex<T>, b: Complex<T>, c: Complex<T>| a + b * c),
        Eq => predicate!(|a: Complex<T>, b: Complex<T>| a == b),
        Ne => predicate!(|a: Complex<T>, b: Complex<T>| a != b),
        _ if T::DTYPE == DType::F32 => return find_single(kernel).or_else(|| find_wide(kernel)),
        _ => return find_wide(kernel),
    })
}

/// Vector loops for single precision. The square of an `f32` neither overflows nor vanishes in `f64`, so the plain
/// formulas hold for every finite input. Other inputs are computed again by the careful ones.
fn find_single(kernel: Pointwise) -> Option<Loop> {
    macro_rules! guarded {
        ($cost:literal, |$z:ident, $other:tt: $Other:ty| $fast:expr, $exact:expr) => {
            guarded_loop(
                $cost,
                #[inline(always)]
                |z: Single, $other: $Other| {
                    let $z = widen(z);
                    let (value, holds): (Wide, bool) = $fast;
                    (narrow(value), holds & value.re.is_finite() & value.im.is_finite())
                },
                |z, $other| {
                    let $z = widen(z);
                    narrow($exact)
                },
            )
        };
    }
    Some(match kernel {
        Abs => lanewise!(3, |z: Single| {
            let size = widen(z).norm_sqr().sqrt() as f32;
            if z.re.is_infinite() | z.im.is_infinite() { f32::INFINITY } else { size }
        }),
        Sgn => guarded!(4, |z, _: Absent| (z / z.norm_sqr().sqrt(), true), sgn(z)),
        Reciprocal => guarded!(4, |z, _: Absent| (quotient(ONE, z), true), divide(ONE, z)),
        Div => guarded!(4, |a, b: Single| (quotient(a, widen(b)), true), divide(a, widen(b))),
        Sqrt => guarded!(6, |z, _: Absent| (root(z, z.norm_sqr().sqrt()), true), sqrt(z)),
        Exp => guarded!(
            12,
            |z, _: Absent| {
                let (size, (sin, holds), (cos, _)) = (math::exp(z.re), math::sine(z.im, 0), math::sine(z.im, 1));
                (Wide::new(size * cos, size * sin), holds)
            },
            z.exp()
        ),
        _ => return None,
    })
}

#[inline(always)]
fn widen(z: Single) -> Wide {
    Wide::new(z.re.into(), z.im.into())
}

#[inline(always)]
fn narrow(z: Wide) -> Single {
    Single::new(z.re as f32, z.im as f32)
}

/// [`divide`] without scaling.
#[inline(always)]
fn quotient(a: Wide, b: Wide) -> Wide {
    let (above, below) = if b.im == 0.0 { (a, b.re) } else { (a * b.conj(), b.norm_sqr()) };
    above / below
}

fn sgn(z: Wide) -> Wide {
    if z == Wide::ZERO { z } else { z / z.norm() }
}

fn find_wide(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Abs => one_by_one!(|z: Wide| z.norm()),
        Sgn => one_by_one!(|z: Wide| sgn(z)),
        Reciprocal => one_by_one!(|z: Wide| divide(ONE, z)),
        Sqrt => one_by_one!(|z: Wide| sqrt(z)),
        Rsqrt => one_by_one!(|z: Wide| divide(ONE, sqrt(z))),
        Exp => one_by_one!(|z: Wide| z.exp()),
        Exp2 => one_by_one!(|z: Wide| Wide::from_polar(z.re.exp2(), z.im * LN_2)),
        Expm1 => one_by_one!(|z: Wide| expm1(z)),
        Log => one_by_one!(|z: Wide| z.ln()),
        Log2 => one_by_one!(|z: Wide| z.ln() / LN_2),
        Log10 => one_by_one!(|z: Wide| z.ln() / LN_10),
        Log1p => one_by_one!(|z: Wide| log1p(z)),
        Sigmoid => one_by_one!(|z: Wide| divide(ONE, 1.0 + (-z).exp())),
        Sin => one_by_one!(|z: Wide| z.sin()),
        Cos => one_by_one!(|z: Wide| z.cos()),
        Tan => one_by_one!(|z: Wide| swap(tanh(swap(z)))),
        Sinh => one_by_one!(|z: Wide| z.sinh()),
        Cosh => one_by_one!(|z: Wide| z.cosh()),
        Tanh => one_by_one!(|z: Wide| tanh(z)),
        Asin => one_by_one!(|z: Wide| asin(z)),
        Acos => one_by_one!(|z: Wide| acos(z)),
        Atan => one_by_one!(|z: Wide| swap(atanh(swap(z)))),
        Asinh => one_by_one!(|z: Wide| swap(asin(swap(z)))),
        Acosh => one_by_one!(|z: Wide| acosh(z)),
        Atanh => one_by_one!(|z: Wide| atanh(z)),

        Div => one_by_one!(|a: Wide, b: Wide| divide(a, b)),
        Pow => one_by_one!(|a: Wide, b: Wide| pow(a, b)),
        // The complex remainder goes with the quotient whose parts are rounded half away from zero.
        FloorDivide => one_by_one!(|a: Wide, b: Wide| nearest_quotient(a, b)),
        Remainder => one_by_one!(|a: Wide, b: Wide| a - b * nearest_quotient(a, b)),
        SigmoidGrad => one_by_one!(|g: Wide, y: Wide| g * (1.0 - y) * y),
        TanhGrad => one_by_one!(|g: Wide, y: Wide| g * (1.0 - y * y)),
        LogAddExp => one_by_one!(|a: Wide, b: Wide| if a.re < b.re { log_add_exp(b, a) } else { log_add_exp(a, b) }),

        Lerp => one_by_one!(|a: Wide, b: Wide, weight: Wide| {
            if weight.norm_sqr() < 0.25 { a + weight * (b - a) } else { b + (weight - 1.0) * (b - a) }
        }),
        _ => return None,
    })
}

/// Swaps the real and imaginary parts, which turns an odd hyperbolic function into its circular counterpart and back.
fn swap(z: Wide) -> Wide {
    Wide::new(z.im, z.re)
}

/// Scales by a power of two, so that the squares neither overflow nor lose an exact quotient.
fn divide(a: Wide, b: Wide) -> Wide {
    let largest = b.re.abs().max(b.im.abs());
    if b.im == 0.0 {
        return a / b.re;
    }
    if largest.is_infinite() && a.is_finite() {
        return Wide::ZERO;
    }
    let scale = f64::power_of_two(-libm::ilogb(largest).clamp(-1000, 1000));
    (a * scale) / (b * scale)
}

fn nearest_quotient(a: Wide, b: Wide) -> Wide {
    let quotient = divide(a, b);
    Wide::new(quotient.re.round(), quotient.im.round())
}

fn pow(base: Wide, exponent: Wide) -> Wide {
    match (base == Wide::ZERO, exponent == Wide::ZERO) {
        (_, true) => ONE,
        (true, _) if exponent.re > 0.0 => Wide::ZERO,
        _ => (exponent * base.ln()).exp(),
    }
}

fn expm1(z: Wide) -> Wide {
    if z.re.abs() > 1.0 {
        return z.exp() - 1.0;
    }
    Wide::new(z.re.exp_m1() * z.im.cos() - 2.0 * (0.5 * z.im).sin().powi(2), z.re.exp() * z.im.sin())
}

fn log1p(z: Wide) -> Wide {
    let sum = Wide::new(1.0 + z.re, z.im);
    if z.norm_sqr() < 0.25 { Wide::new(0.5 * (z.re * (2.0 + z.re) + z.im * z.im).ln_1p(), sum.arg()) } else { sum.ln() }
}

/// `larger` is the one with the larger real part.
pub(crate) fn log_add_exp(larger: Wide, smaller: Wide) -> Wide {
    if larger.re.is_infinite() && !smaller.is_nan() { larger } else { larger + log1p((smaller - larger).exp()) }
}

fn sqrt(z: Wide) -> Wide {
    if z.im.is_infinite() {
        return Wide::new(f64::INFINITY, z.im);
    }
    root(z, z.norm())
}

/// The square root of a finite `z` of this magnitude.
#[inline(always)]
fn root(z: Wide, magnitude: f64) -> Wide {
    let larger = (0.5 * z.re.abs() + 0.5 * magnitude).sqrt();
    let smaller = if larger == 0.0 { 0.0 } else { z.im.abs() / (2.0 * larger) };
    if z.re >= 0.0 { Wide::new(larger, smaller.copysign(z.im)) } else { Wide::new(smaller, larger.copysign(z.im)) }
}

// What follows are Kahan's formulas ("Branch cuts for complex elementary functions", 1987), which stay accurate near
// the cuts and respect the sign of zero on them.

fn tanh(z: Wide) -> Wide {
    if z.re.abs() > 300.0 {
        return Wide::new(z.re.signum(), 0.0);
    }
    let (t, s) = (z.im.tan(), z.re.sinh());
    let beta = 1.0 + t * t;
    Wide::new(beta * z.re.cosh() * s, t) / (1.0 + beta * s * s)
}

/// `√(1 - z)` and `√(1 + z)`.
fn roots(z: Wide) -> (Wide, Wide) {
    (sqrt(Wide::new(1.0 - z.re, -z.im)), sqrt(Wide::new(1.0 + z.re, z.im)))
}

fn asin(z: Wide) -> Wide {
    let (minus, plus) = roots(z);
    Wide::new(z.re.atan2((minus * plus).re), libm::asinh((minus.conj() * plus).im))
}

fn acos(z: Wide) -> Wide {
    let (minus, plus) = roots(z);
    Wide::new(2.0 * minus.re.atan2(plus.re), libm::asinh((plus.conj() * minus).im))
}

fn acosh(z: Wide) -> Wide {
    let angle = acos(z);
    Wide::new(angle.im.abs(), angle.re.copysign(z.im))
}

fn atanh(z: Wide) -> Wide {
    let (x, y) = (z.re.abs(), z.im);
    if x.max(y.abs()) > 1e150 && !z.is_nan() {
        // The squares below would overflow.
        return Wide::new(divide(ONE, z).re.copysign(z.re), std::f64::consts::FRAC_PI_2.copysign(y));
    }
    let re = (4.0 * x / ((1.0 - x).powi(2) + y * y)).ln_1p() / 4.0;
    Wide::new(re.copysign(z.re), (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0)
}
