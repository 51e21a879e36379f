//! Binary search.

use crate::lanes::Lanes;
use crate::number::{Number, with_ordered};
use crate::{Cpu, pool};
use std::hint::select_unpredictable;
use wengert_core::dtype::widened;
use wengert_core::{Array, Backend, DType, Result};

/// The searches that advance together. Each step of one search waits for a load, and the others fill that time.
const GROUP: usize = 8;

pub(crate) fn search(sorted: &Array, values: &Array, right: bool) -> Result<Array> {
    let compute = widened(sorted.dtype());
    let (lanes, values) = (Lanes::new(sorted, sorted.ndim() - 1, compute)?, Cpu.contiguous(values, compute)?);
    let mut out = Array::empty(values.shape(), DType::I64)?;
    let per_lane = values.numel() / lanes.count.max(1);
    with_ordered!(compute, T => pool::for_rows(values.numel(), 32, out.as_mut_slice::<i64>(), |range, mut rest| {
        let mut next = range.start;
        while let Some(out) = rest.split_off_mut(..rest.len().min(per_lane - next % per_lane)).filter(|out| !out.is_empty()) {
            let (lane, values) = (lanes.get::<T>(next / per_lane), &values.as_slice::<T>()[next..][..out.len()]);
            next += out.len();
            // NaN sorts last, so it comes before no number.
            match right {
                true => search_lane(lane, values, out, |x, value| x <= value),
                false => search_lane(lane, values, out, |x, value| x < value),
            }
            for (_, out) in values.iter().zip(out).filter(|(value, _)| value.is_not_a_number()) {
                *out = lane.partition_point(|x| right || !x.is_not_a_number()) as i64;
            }
        }
    }));
    Ok(out)
}

/// For each of `values`, counts the elements of the sorted `lane` that come `before` it.
fn search_lane<T: Number>(lane: &[T], values: &[T], out: &mut [i64], before: impl Fn(T, T) -> bool) {
    if lane.is_empty() {
        return out.fill(0);
    }
    for (values, out) in values.chunks(GROUP).zip(out.chunks_mut(GROUP)) {
        let values: [T; GROUP] = std::array::from_fn(|search| values[search.min(values.len() - 1)]);
        let (mut starts, mut len) = ([0; GROUP], lane.len());
        while len > 1 {
            let half = len / 2;
            for (start, value) in starts.iter_mut().zip(values) {
                *start = select_unpredictable(before(lane[*start + half], value), *start + half, *start);
            }
            len -= half;
        }
        for ((out, start), value) in out.iter_mut().zip(starts).zip(values) {
            *out = start as i64 + i64::from(before(lane[start], value));
        }
    }
}
