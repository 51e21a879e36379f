//! Kernels on the exponents and the spacing of floats.

use super::{lanewise, one_by_one};
use crate::math::Real;
use crate::walk::Loop;
use wengert_core::kernel::Pointwise::{self, *};
use wengert_core::{bf16, f16};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Exponent => lanewise!(2, |x: T| exponent(x)),
        Ldexp => one_by_one!(|x: f64, exponent: f64| match exponent as i32 {
            whole if f64::from(whole) == exponent => libm::scalbn(x, whole),
            whole => libm::scalbn(x * (exponent - f64::from(whole)).clamp(-1.0, 1.0).exp2(), whole),
        }),
        Nextafter => one_by_one!(|from: T, toward: T, digits: T| nextafter(from, toward, digits)),
        _ => return None,
    })
}

#[inline(always)]
fn exponent<T: Real>(x: T) -> T {
    let lift = if x.abs() < T::min_positive_value() { 64 } else { 0 };
    let (significand, exponent) = (x.abs() * T::power_of_two(lift)).split();
    let exponent = exponent + T::of(f64::from(i32::from(significand >= T::one()) - lift));
    if (x != T::zero()) & (x.abs() < T::infinity()) { exponent } else { T::zero() }
}

#[inline(always)]
fn nextafter<T: Real>(from: T, toward: T, digits: T) -> T {
    if from.is_nan() || toward.is_nan() || from == toward {
        return if from.is_nan() { from } else { toward };
    }
    let size: f64 = from.abs().to_scalar().to();
    let step = if (size == 0.0) | ((toward > from) == (from > T::zero())) { 1 } else { -1 };
    // The bits of a float's magnitude are ordered as the magnitudes are.
    let next = match digits.to_scalar().to() {
        bf16::MANTISSA_DIGITS => bf16::from_bits(bf16::from_f64(size).to_bits().wrapping_add_signed(step)).into(),
        f16::MANTISSA_DIGITS => f16::from_bits(f16::from_f64(size).to_bits().wrapping_add_signed(step)).into(),
        f32::MANTISSA_DIGITS => f32::from_bits((size as f32).to_bits().wrapping_add_signed(step.into())).into(),
        _ => f64::from_bits(size.to_bits().wrapping_add_signed(step.into())),
    };
    T::of(next).copysign(if size == 0.0 { toward } else { from })
}
