//! Sorting and selection in long lanes, where a radix sort or a threshold beats comparing all the elements.

use super::sort::{Entry, select};
use crate::lanes::Lanes;
use crate::pool;
use crate::simd::vectorized;
use std::ops::Range;
use wengert_core::{Array, Result, workspace};

/// Given a lane and a position in it, fills a slice with the sort keys from that position on.
pub(super) type Keys<'a> = dyn Fn(usize, usize, &mut [u64]) + Sync + 'a;

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// Sorts the whole lane by the digits of its keys.
    Radix,
    /// Keeps the few least keys, and passes over each block that has none less than those.
    Threshold,
}

/// The bits in one digit of the radix sort. The counts of its values fit in the L1 cache.
const DIGIT: u32 = 11;
/// The most digits that the radix sort takes. Keys that agree in all of them are compared.
const DIGITS: u32 = 3;
/// How many keys are held against the threshold at once.
const BLOCK: usize = 64;

/// The method for these `ranks` of a lane of `len` elements, unless comparisons are best.
pub(super) fn method(len: usize, ranks: &Range<usize>) -> Option<Method> {
    if ranks.is_empty() || u32::try_from(len).is_err() {
        None
    } else if ranks.end <= len / 32 {
        Some(Method::Threshold)
    } else {
        (ranks.len() == len && len >= 1 << DIGIT).then_some(Method::Radix)
    }
}

/// Fills `out` with the positions of `ranks` in each lane. Equal keys keep their order.
pub(super) fn rank(method: Method, lanes: &Lanes, keys: &Keys, ranks: &Range<usize>, out: &mut Array) -> Result<()> {
    pool::try_for_rows(lanes.count, lanes.len.saturating_mul(4), out.as_mut_slice::<i64>(), |numbers, out| {
        let outputs = numbers.zip(out.chunks_exact_mut(ranks.len()));
        match method {
            Method::Radix => {
                let mut memory = Array::empty(&[2, lanes.len], wengert_core::DType::U64)?;
                let (all, spare) = memory.as_mut_slice::<u64>().split_at_mut(lanes.len);
                for (lane, out) in outputs {
                    keys(lane, 0, all);
                    radix_argsort(all, bytemuck::cast_slice_mut(out), spare);
                }
            }
            Method::Threshold => {
                let mut candidates = workspace::with_capacity(2 * ranks.end + BLOCK)?;
                for (lane, out) in outputs {
                    collect_least(&|first, block| keys(lane, first, block), lanes.len, ranks.end, &mut candidates);
                    select(&mut candidates, ranks.start, out);
                }
            }
        }
        Ok(())
    })
}

/// Leaves in `candidates` a superset of the entries of the `count` least among `len` keys.
fn collect_least(keys: &dyn Fn(usize, &mut [u64]), len: usize, count: usize, candidates: &mut Vec<u128>) {
    let (mut block, mut threshold) = ([0; BLOCK], u128::MAX);
    candidates.clear();
    for first in (0..len).step_by(BLOCK) {
        let block = &mut block[..BLOCK.min(len - first)];
        keys(first, block);
        let block = &*block;
        if u128::new(vectorized!(block.iter().fold(u64::MAX, |least, &key| least.min(key))), first) >= threshold {
            continue;
        }
        let entries = block.iter().zip(first..).map(|(&key, position)| u128::new(key, position));
        candidates.extend(entries.filter(|&entry| entry < threshold));
        if candidates.len() >= 2 * count {
            threshold = *candidates.select_nth_unstable(count - 1).1;
            candidates.truncate(count);
        }
    }
}

/// Writes the positions of `keys` in ascending order to `out`. All three slices have one length, below 2³².
fn radix_argsort(keys: &[u64], out: &mut [u64], spare: &mut [u64]) {
    // Only the bits in which the keys differ from the least are sorted by, so small integers take few passes.
    let span =
        |(least, most, changed): (u64, u64, u64), &key: &u64| (least.min(key), most.max(key), changed | key ^ keys[0]);
    let (least, most, changed) = vectorized!(keys.iter().fold((u64::MAX, 0, 0), span));
    let (top, position_bits) =
        (u64::BITS - (most - least).leading_zeros(), usize::BITS - (keys.len() - 1).leading_zeros());
    let all_bits = top.saturating_sub(changed.trailing_zeros());
    let bits = all_bits.min(DIGIT * DIGITS).min(u64::BITS - position_bits);
    let passes = bits.div_ceil(DIGIT);
    let digit = |entry: u64, pass: u32| (entry >> (position_bits + pass * DIGIT)) as usize % (1 << DIGIT);

    // An entry has the leading bits of its key above its position. The passes alternate, and the last writes to `out`.
    let (mut from, mut to) = if passes.is_multiple_of(2) { (out, spare) } else { (spare, out) };
    let mut counts = [[0u32; 1 << DIGIT]; DIGITS as usize];
    for ((entry, key), position) in from.iter_mut().zip(keys).zip(0..) {
        *entry = (key - least) >> (top - bits) << position_bits | position;
        (0..passes).for_each(|pass| counts[pass as usize][digit(*entry, pass)] += 1);
    }
    for (pass, next) in (0..passes).zip(&mut counts) {
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &entry in &*from {
            let next = &mut next[digit(entry, pass)];
            to[*next as usize] = entry;
            *next += 1;
        }
        std::mem::swap(&mut from, &mut to);
    }

    let position = |entry: u64| entry & ((1 << position_bits) - 1);
    if bits < all_bits {
        for tied in from.chunk_by_mut(|a, b| a >> position_bits == b >> position_bits).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&entry| (keys[position(entry) as usize], entry));
        }
    }
    from.iter_mut().for_each(|entry| *entry = position(*entry));
}
