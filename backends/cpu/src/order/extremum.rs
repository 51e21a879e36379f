//! Where the greatest or least element of each lane lies.

use crate::lanes::Lanes;
use crate::number::{Number, with_ordered};
use crate::pool;
use crate::simd::{self, vectorized};
use wengert_core::{Array, DType, Result, dtype};

pub(crate) fn position(greatest: bool, x: &Array, dim: usize) -> Result<Array> {
    let compute = dtype::widened(x.dtype());
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(1, DType::I64)?;
    with_ordered!(compute, T => match greatest {
        true => find(&lanes, out.as_mut_slice(), T::greater),
        false => find(&lanes, out.as_mut_slice(), T::lesser),
    });
    lanes.restore(out, DType::I64)
}

/// Two vectorised passes: one finds the extreme value, the other the first block that holds it.
fn find<T: Number>(lanes: &Lanes, out: &mut [i64], better: impl Fn(T, T) -> T + Copy + Sync) {
    const BLOCK: usize = 64;
    pool::for_rows(lanes.count, lanes.len, out, |rows, out| {
        if lanes.len < 32 {
            return rows.zip(out).for_each(|(row, out)| *out = find_in_short(lanes.get(row), better));
        }
        vectorized! {
            for (row, out) in rows.zip(out) {
                let lane = lanes.get::<T>(row);
                let best = simd::fold([lane], |[x]| x, better);
                let is_best = |x: &T| (*x == best) | x.is_not_a_number();
                let block = lane.chunks(BLOCK).position(|block| block.iter().fold(false, |found, x| found | is_best(x)));
                let start = block.unwrap_or(0) * BLOCK;
                *out = (start + lane[start..].iter().position(is_best).unwrap_or(0)) as i64;
            }
        }
    });
}

/// The first extreme of a short lane. Where it lies is unpredictable, so the search has no branch.
#[inline(always)]
fn find_in_short<T: Number>(lane: &[T], better: impl Fn(T, T) -> T) -> i64 {
    let best = lane[1..].iter().fold(lane[0], |best, &x| better(best, x));
    let found = lane.iter().rev().fold(0u32, |bits, &x| bits << 1 | u32::from((x == best) | x.is_not_a_number()));
    found.trailing_zeros().into()
}

pub(crate) fn running_position(greatest: bool, x: &Array, dim: usize) -> Result<Array> {
    let compute = dtype::widened(x.dtype());
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(lanes.len, DType::I64)?;
    with_ordered!(compute, T => lanes.fill(&mut out, 8, |lane, out| follow::<T>(greatest, lanes.get(lane), out)));
    lanes.restore(out, DType::I64)
}

fn follow<T: Number>(greatest: bool, lane: &[T], out: &mut [i64]) {
    let (mut best, mut place) = (lane[0], 0);
    for ((position, &x), out) in (0..).zip(lane).zip(out) {
        let behind = if greatest { x.is_below(best) } else { best.is_below(x) };
        if !behind && (x.is_not_a_number() || !best.is_not_a_number()) {
            (best, place) = (x, position);
        }
        *out = place;
    }
}
