//! Sorting and selection.
//!
//! Each element becomes an integer key with the same order. With the position in the low bits no two keys are equal, so
//! the fast unstable algorithms give a stable result.

use super::long_lanes::{self, Keys};
use crate::lanes::Lanes;
use crate::number::with_ordered;
use crate::simd::vectorized;
use crate::{Cpu, pool};
use std::ops::Range;
use wengert_core::dtype::widened;
use wengert_core::{Array, Backend, DType, Result, Stored, workspace};

trait Ordered: Stored {
    /// An integer with the same order. `-0.0` and `0.0` have one key, and NaN has the greatest. A narrow type uses only
    /// the high bits.
    fn key(self) -> u64;
}

macro_rules! ordered_integers {
    ($($type:ty),*) => {$(
        impl Ordered for $type {
            #[inline]
            fn key(self) -> u64 {
                ((self ^ Self::MIN) as u64) << (64 - Self::BITS)
            }
        }
    )*};
}

ordered_integers!(u8, u16, u32, u64, i8, i16, i32, i64);

impl Ordered for f32 {
    #[inline]
    fn key(self) -> u64 {
        float_key(u64::from((self + 0.0).to_bits()) << 32, self.is_nan())
    }
}

impl Ordered for f64 {
    #[inline]
    fn key(self) -> u64 {
        float_key((self + 0.0).to_bits(), self.is_nan())
    }
}

#[inline]
fn float_key(bits: u64, is_nan: bool) -> u64 {
    const SIGN: u64 = 1 << 63;
    match bits & SIGN {
        _ if is_nan => u64::MAX,
        0 => bits | SIGN,
        _ => !bits,
    }
}

/// A key in the high bits and a position in the low bits. `u64` sorts faster, and is used where both fit in 32 bits.
pub(super) trait Entry: Ord + Copy {
    fn new(key: u64, position: usize) -> Self;
    fn position(self) -> i64;
}

impl Entry for u64 {
    #[inline]
    fn new(key: u64, position: usize) -> Self {
        key >> 32 << 32 | position as u64
    }

    #[inline]
    fn position(self) -> i64 {
        (self as u32).into()
    }
}

impl Entry for u128 {
    #[inline]
    fn new(key: u64, position: usize) -> Self {
        u128::from(key) << 64 | position as u128
    }

    #[inline]
    fn position(self) -> i64 {
        self as i64
    }
}

pub(crate) fn ranked(x: &Array, dim: usize, ranks: Range<usize>, descending: bool) -> Result<Array> {
    let compute = widened(x.dtype());
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(ranks.len(), DType::I64)?;
    let flip = if descending { u64::MAX } else { 0 };
    if let Some(method) = long_lanes::method(lanes.len, &ranks) {
        let keys: &Keys =
            with_ordered!(compute, T => &|lane, first, keys| write_keys(&lanes.get::<T>(lane)[first..], flip, keys));
        long_lanes::rank(method, &lanes, keys, &ranks, &mut out)?;
    } else {
        with_ordered!(compute, T => match compute.size() <= 4 && u32::try_from(lanes.len).is_ok() {
            true => rank::<u64>(&lanes, &|lane, it| enter(lanes.get::<T>(lane), flip, it), &ranks, &mut out),
            false => rank::<u128>(&lanes, &|lane, it| enter(lanes.get::<T>(lane), flip, it), &ranks, &mut out),
        })?;
    }
    lanes.restore(out, DType::I64)
}

/// Fills `keys` with those of the first of `values`, XORed with `flip`.
fn write_keys<T: Ordered>(values: &[T], flip: u64, keys: &mut [u64]) {
    vectorized! {
        for (key, x) in keys.iter_mut().zip(values) {
            *key = x.key() ^ flip;
        }
    }
}

/// Appends an entry for each element of `lane`, with its key XORed with `flip`.
fn enter<T: Ordered, E: Entry>(lane: &[T], flip: u64, entries: &mut Vec<E>) {
    entries.extend(lane.iter().enumerate().map(|(position, x)| E::new(x.key() ^ flip, position)));
}

/// Fills `out` with the positions of `ranks` in each lane. `enter` appends the entries of a lane.
fn rank<E: Entry>(
    lanes: &Lanes,
    enter: &(dyn Fn(usize, &mut Vec<E>) + Sync),
    ranks: &Range<usize>,
    out: &mut Array,
) -> Result<()> {
    let count = if ranks.is_empty() { 0 } else { lanes.count };
    pool::try_for_rows(count, lanes.len.saturating_mul(32), out.as_mut_slice::<i64>(), |numbers, out| {
        let mut entries = workspace::with_capacity(lanes.len)?;
        for (lane, out) in numbers.zip(out.chunks_exact_mut(ranks.len())) {
            entries.clear();
            enter(lane, &mut entries);
            select(&mut entries, ranks.start, out);
        }
        Ok(())
    })
}

/// Writes the positions of the entries of ranks `first..first + out.len()` to `out`, sorting only those entries.
pub(super) fn select(entries: &mut [impl Entry], first: usize, out: &mut [i64]) {
    let end = first + out.len();
    if end < entries.len() {
        entries.select_nth_unstable(end);
    }
    if first > 0 {
        entries[..end].select_nth_unstable(first);
    }
    let chosen = &mut entries[first..end];
    chosen.sort_unstable();
    out.iter_mut().zip(chosen).for_each(|(out, entry)| *out = entry.position());
}

pub(crate) fn row_order(matrix: &Array) -> Result<Array> {
    let count = matrix.shape()[0];
    if matrix.shape()[1] == 1 {
        return ranked(&matrix.view(matrix.layout().select(1, 0)), 0, 0..count, false);
    }
    let compute = widened(matrix.dtype());
    let rows = Lanes::new(matrix, 1, compute)?;
    let mut order = Cpu.iota(count)?;
    let compare: &dyn Fn(&i64, &i64) -> _ = with_ordered!(compute, T => &|a, b| {
        let keys = |&row: &i64| rows.get::<T>(row as usize).iter().map(|x| x.key());
        keys(a).cmp(keys(b)).then(a.cmp(b))
    });
    order.as_mut_slice::<i64>().sort_unstable_by(compare);
    Ok(order)
}
