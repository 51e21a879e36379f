//! Converts runs of adjacent elements between dtypes.

use crate::simd::vectorized;
use half::slice::HalfFloatSliceExt;
use wengert_core::{DType, Element, bf16, f16, with_element};

/// Converts `len` elements from `source` into `out`.
///
/// # Safety
/// Both are aligned, initialised and valid for `len` elements of their dtype, and they do not overlap.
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

/// Rounds to nearest, ties to even, without the branches of `bf16::from_f32`.
#[inline(always)]
fn to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// The conversion between two dtypes. Those that training uses most are compiled for each instruction set.
pub(crate) fn between(from: DType, to: DType) -> Cast {
    use DType::*;
    match (from, to) {
        (F16, F32) => cast!(f16, f32, |out, source| source.convert_to_f32_slice(out)),
        (F32, F16) => cast!(f32, f16, |out, source| out.convert_from_f32_slice(source)),
        (BF16, F32) => cast!(u16, u32, |out, source| vectorized! {
            for (out, &bits) in out.iter_mut().zip(source) {
                *out = u32::from(bits) << 16;
            }
        }),
        (F32, BF16) => cast!(f32, bf16, |out, source| vectorized! {
            for (out, &value) in out.iter_mut().zip(source) {
                *out = to_bf16(value);
            }
        }),
        (Bool, F32) => wide::<bool, f32>(),
        (U8, F32) => wide::<u8, f32>(),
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
    fn bf16_rounds_as_the_half_crate_does() {
        let ties = (0..=u32::from(u16::MAX)).map(|high| high << 16 | 0x8000);
        for value in (0..=u32::MAX).step_by(40_009).chain(ties).map(f32::from_bits) {
            assert_eq!(to_bf16(value).to_bits(), bf16::from_f32(value).to_bits(), "{value}");
        }
    }
}
