//! Kernels on the exponents and the spacing of floats.

use super::lanewise;
use crate::math::{self, Real};
use crate::walk::Loop;
use wengert_core::kernel::Pointwise::{self, *};
use wengert_core::{DType, bf16, f16};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Exponent => lanewise!(2, |x: T| frexp(x).1),
        Mantissa => lanewise!(2, |x: T| frexp(x).0),
        Ldexp => lanewise!(4, |x: T, exponent: T| ldexp(x, exponent)),
        Nextafter if T::DTYPE == DType::F32 => lanewise!(2, |from: f32, toward: f32, digits: f32| {
            nextafter(from, toward, next_magnitude(from.abs(), step(from, toward), digits))
        }),
        Nextafter => lanewise!(2, |from: f64, toward: f64, _digits: f64| {
            nextafter(from, toward, f64::from_bits(from.abs().to_bits().wrapping_add_signed(step(from, toward).into())))
        }),
        _ => return None,
    })
}

#[inline(always)]
fn frexp<T: Real>(x: T) -> (T, T) {
    let lift = if x.abs() < T::min_positive_value() { 64 } else { 0 };
    let (significand, exponent) = (x.abs() * T::power_of_two(lift)).split();
    let halvings = i32::from(significand >= T::one());
    let parts = ((significand * T::power_of_two(-halvings)).copysign(x), exponent + T::of(f64::from(halvings - lift)));
    if (x != T::zero()) & (x.abs() < T::infinity()) { parts } else { (x, T::zero()) }
}

/// Multiplies by the power in three factors, none of which overflows.
#[inline(always)]
fn ldexp<T: Real>(x: T, exponent: T) -> T {
    // With a greater exponent, every result but zero overflows or underflows.
    let limit = if T::DTYPE == DType::F32 { 300.0 } else { 2200.0 };
    let exponent = math::within(exponent, (-limit, limit));
    let third = (exponent * T::of(1.0 / 3.0)).trunc();
    let factor = math::exp2(third);
    x * factor * factor * math::exp2(exponent - third - third)
}

/// 1 if the magnitude of `from` grows on the way to `toward`, and otherwise -1.
#[inline(always)]
fn step<T: Real>(from: T, toward: T) -> i32 {
    if (from == T::zero()) | ((toward > from) == (from > T::zero())) { 1 } else { -1 }
}

/// The neighbour of `size` in the format with these `digits`. A float's bits are ordered as its magnitudes are.
#[inline(always)]
fn next_magnitude(size: f32, step: i32, digits: f32) -> f32 {
    let stepped =
        |digits: u32| f32::from_bits(size.to_bits().wrapping_add_signed(step << (f32::MANTISSA_DIGITS - digits)));
    let subnormal = size + step as f32 * const { f16::MIN_POSITIVE_SUBNORMAL.to_f32_const() };
    let half =
        if subnormal <= const { f16::MIN_POSITIVE.to_f32_const() } { subnormal } else { stepped(f16::MANTISSA_DIGITS) };
    let half = if size == f32::INFINITY { const { f16::MAX.to_f32_const() } } else { half };
    let other = if digits == bf16::MANTISSA_DIGITS as f32 {
        stepped(bf16::MANTISSA_DIGITS)
    } else {
        stepped(f32::MANTISSA_DIGITS)
    };
    if digits == f16::MANTISSA_DIGITS as f32 { half } else { other }
}

/// The result of `nextafter`, whose magnitude is `next` unless an operand is NaN or the two are equal.
#[inline(always)]
fn nextafter<T: Real>(from: T, toward: T, next: T) -> T {
    let next = if from == toward { toward } else { next.copysign(if from == T::zero() { toward } else { from }) };
    if from.is_nan() | toward.is_nan() { T::nan() } else { next }
}
