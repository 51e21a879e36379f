//! Converts runs of adjacent elements between dtypes.

use crate::simd::vectorized;
use wengert_core::{DType, Element, bf16, f16, with_element};

/// Converts `len` elements from `source` into `out`.
///
/// # Safety
/// Both pointers are aligned, initialised and valid for `len` elements of their dtype, and do not overlap.
pub(crate) type Cast = unsafe fn(out: *mut u8, source: *const u8, len: usize);

macro_rules! cast {
    ($From:ty, $To:ty, |$out:ident, $source:ident| $body:expr) => {
        |out, source, len| {
            // SAFETY: the contract of `Cast`.
            let ($out, $source) = unsafe {
                (
                    std::slice::from_raw_parts_mut(out.cast::<$To>(), len),
                    std::slice::from_raw_parts(source.cast::<$From>(), len),
                )
            };
            $body
        }
    };
}

#[inline(always)]
fn convert<From: Element, To: Element>(out: &mut [To::Stored], source: &[From::Stored]) {
    for (out, &value) in out.iter_mut().zip(source) {
        *out = bytemuck::cast(From::from_stored(value).to_scalar().to::<To>());
    }
}

fn plain<From: Element, To: Element>() -> Cast {
    cast!(From::Stored, To::Stored, |out, source| convert::<From, To>(out, source))
}

fn wide<From: Element, To: Element>() -> Cast {
    cast!(From::Stored, To::Stored, |out, source| vectorized!(convert::<From, To>(out, source)))
}

#[inline(always)]
pub(crate) fn from_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

/// Rounds to nearest, ties to even, without the branches of `bf16::from_f32`.
#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// The difference between the exponent biases of `f32` and `f16`, in the place of an `f32`'s exponent.
const REBIAS: u32 = (127 - 15) << 23;

/// The `half` crate makes a call for every eight elements; this function and [`to_f16`] are inlined and vectorised.
#[inline(always)]
fn from_f16(value: f16) -> f32 {
    let (sign, size) = (u32::from(value.to_bits() & 0x8000), u32::from(value.to_bits() & 0x7fff));
    let subnormal = (size as i32 as f32 * f16::MIN_POSITIVE_SUBNORMAL.to_f32_const()).to_bits();
    let normal = (size << 13) + if size < 0x7c00 { REBIAS } else { 2 * REBIAS };
    f32::from_bits(sign << 16 | if size < 0x400 { subnormal } else { normal })
}

/// Rounds to nearest, ties to even.
#[inline(always)]
fn to_f16(value: f32) -> f16 {
    let (sign, size) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
    // Near 0.5, `f32`s have the spacing of the subnormal `f16`s, so adding 0.5 does the rounding.
    let subnormal = (value.abs() + 0.5).to_bits() - 0.5f32.to_bits();
    let normal = ((size + 0xfff + (size >> 13 & 1)).wrapping_sub(REBIAS) >> 13).min(0x7c00);
    let rounded = if size < REBIAS + (1 << 23) { subnormal } else { normal };
    f16::from_bits((sign | if value.is_nan() { 0x7e00 } else { rounded }) as u16)
}

/// A vectorised conversion by a function of one element.
macro_rules! each {
    ($From:ty, $To:ty, $function:expr) => {
        cast!($From, $To, |out, source| vectorized! {
            for (out, &value) in out.iter_mut().zip(source) {
                *out = $function(value);
            }
        })
    };
}

/// The conversion between two dtypes. The pairs that training uses most are compiled for each instruction set.
pub(crate) fn between(from: DType, to: DType) -> Cast {
    use DType::*;
    match (from, to) {
        (F16, F32) => each!(f16, f32, from_f16),
        (F32, F16) => each!(f32, f16, to_f16),
        (BF16, F32) => each!(bf16, f32, from_bf16),
        (F32, BF16) => each!(f32, bf16, to_bf16),
        (Bool, F32) => wide::<bool, f32>(),
        (U8, F32) => wide::<u8, f32>(),
        (Bool, I64) => wide::<bool, i64>(),
        (I64, F32) => wide::<i64, f32>(),
        (F64, F32) => wide::<f64, f32>(),
        (F32, F64) => wide::<f32, f64>(),
        _ => with_element!(from, From => with_element!(to, To => plain::<From, To>())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f16_converts_as_the_half_crate_does() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for value in (0..=u16::MAX).map(f16::from_bits) {
            assert!(same(from_f16(value), value.to_f32()), "{value}");
        }
        let near_ties = (0..1 << 20).flat_map(|high: u32| [0, 1, 0xfff].map(|low| high << 12 | low));
        for value in near_ties.map(f32::from_bits) {
            assert!(same(to_f16(value).to_f32(), f16::from_f32(value).to_f32()), "{value}");
        }
    }

    #[test]
    fn bf16_rounds_as_the_half_crate_does() {
        let ties = (0..=u32::from(u16::MAX)).map(|high| high << 16 | 0x8000);
        for value in (0..=u32::MAX).step_by(40_009).chain(ties).map(f32::from_bits) {
            assert_eq!(to_bf16(value).to_bits(), bf16::from_f32(value).to_bits(), "{value}");
        }
    }
}
