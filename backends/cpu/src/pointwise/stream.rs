//! Loops with non-temporal stores, which bypass the caches.
//!
//! An ordinary store first reads the line that it replaces. For a result too large to stay in cache, that is a quarter
//! of an addition's traffic.

use super::{Lane, Slices};
use crate::simd::{self, Line, conjure, vectorized};
use crate::walk::Run;

/// The prefetch distance of the inputs in bytes. Prefetching keeps more memory requests in flight.
const AHEAD: usize = 2048;

/// The streaming loop over `function`. Its caller must end with [`simd::finish_streaming`].
pub(super) fn streaming<T: Lane, C: Lane, F: Fn(T, T, C) -> T + Copy>(_: F) -> Run {
    |len, &[out, a, b, c]| {
        vectorized! {
            // SAFETY: the contract of `Run`, and this function was given a value of `F`. Every part lies within `len`.
            unsafe {
                let (function, lanes) = (conjure::<F>(), size_of::<Line>() / size_of::<T>());
                let at = |start: *mut u8, index: usize| start.wrapping_add(index * size_of::<T>());
                let compute = std::convert::identity(#[inline(always)] |out: *mut u8, first: usize, len: usize| {
                    let inputs = [out, at(a, first), at(b, first), c.wrapping_add(first * size_of::<C>())];
                    Slices::new(len, &inputs).for_each(#[inline(always)] |out, a, b, c| *out = function(a, b, c));
                });
                let head = (out.align_offset(align_of::<Line>()) / size_of::<T>()).min(len);
                let tail = head + (len - head) / lanes * lanes;
                for first in (head..tail).step_by(lanes) {
                    [a, b].into_iter().for_each(|input| simd::prefetch(at(input, first).wrapping_add(AHEAD)));
                    let mut line = Line::ZERO;
                    compute((&raw mut line).cast(), first, lanes);
                    simd::stream(at(out, first).cast(), line);
                }
                for (first, end) in [(0, head), (tail, len)] {
                    compute(at(out, first), first, end - first);
                }
            }
        }
    }
}
