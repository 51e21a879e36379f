//! Dropout by a hash of each weight's position, so that tiles can be visited in any order, and twice.

use crate::math::Real;
use crate::pool;
use crate::simd::vectorized;
use wengert_core::backend::attention::WeightDropout;
use wengert_core::{Array, Result};

/// Multiplies the weights of `row` from column `first` on.
#[inline(always)]
pub(super) fn apply<T: Real>(WeightDropout { p, key }: WeightDropout, row: usize, first: usize, weights: &mut [T]) {
    let stream = [key.seed, key.draw, row as u64].into_iter().fold(0, |state, word| mix_64(state ^ word));
    let (threshold, factor) = ((p * 2f64.powi(32)) as u32, T::of(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 }));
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

/// One step of SplitMix64.
#[inline(always)]
fn mix_64(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The finaliser of MurmurHash3.
#[inline(always)]
fn mix_32(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}
