//! Dropout by a hash of each weight's position, so that tiles can be visited in any order, and twice.

use crate::math::Real;
use crate::pool;
use crate::simd::vectorized;
use wengert_core::backend::attention::{WeightDropout, split_mix};
use wengert_core::{Array, Result};

/// Multiplies the weights of `row` from column `first` on.
#[inline(always)]
pub(super) fn apply<T: Real>(dropout: WeightDropout, row: usize, first: usize, weights: &mut [T]) {
    let (stream, threshold, factor) =
        (split_mix(dropout.state() ^ row as u64), dropout.threshold(), T::of(dropout.factor()));
    for (col, weight) in weights.iter_mut().enumerate() {
        let bits = mix_32(mix_32((stream as u32).wrapping_add((first + col) as u32)) ^ (stream >> 32) as u32);
        *weight *= if bits < threshold { T::zero() } else { factor };
    }
}

pub(super) fn multipliers<T: Real>(dropout: WeightDropout, shape: &[usize]) -> Result<Array> {
    let (mut out, len) = (Array::empty(shape, T::DTYPE)?, shape[shape.len() - 1].max(1));
    pool::for_rows(out.numel() / len, 2 * len, out.as_mut_slice::<T>(), |rows, out| {
        out.fill(T::one());
        vectorized!(rows.zip(out.chunks_exact_mut(len)).for_each(
            #[inline(always)]
            |(row, out)| apply(dropout, row, 0, out)
        ));
    });
    Ok(out)
}

/// The finaliser of MurmurHash3.
#[inline(always)]
fn mix_32(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}
