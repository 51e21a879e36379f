//! Iteration over the elements that a gather or a scatter picks.

use crate::simd::{Line, prefetch};
use smallvec::SmallVec;
use std::ops::Range;
use wengert_core::axes::{Axes, Axis};
use wengert_core::{Array, Layout};

/// Iterates three operands together, in row-major order: the indexed array, the offsets, and the dense array (the
/// result of a gather or the values of a scatter).
pub(super) struct Picks<'a> {
    pub outer: Axes<3>,
    pub row: Axis<3>,
    pub starts: [isize; 3],
    pub offsets: &'a [i64],
}

/// A row of [`Picks`], or a part of one.
pub(super) struct Row<'a> {
    pub axis: Axis<3>,
    starts: [isize; 3],
    offsets: &'a [i64],
}

impl<'a> Picks<'a> {
    pub(super) fn new(picked: &Layout, offsets: &'a Array, dense: &Layout) -> Self {
        let span = offsets.layout().span();
        let layouts = [picked, &offsets.layout().rebased(span.start), dense];
        let strides = layouts.map(|layout| layout.strides_for(picked.shape()));
        let axis = |(dim, &len)| Axis { len, strides: [0, 1, 2].map(|operand| strides[operand][dim]) };
        let mut outer = Axes::in_order(picked.shape().iter().enumerate().map(axis));
        Self {
            row: outer.pop(),
            outer,
            starts: layouts.map(|layout| layout.offset() as isize),
            offsets: &offsets.memory()[span],
        }
    }

    /// Visits the picks in `range`, which may start and end within a row. Only the first row is located by division;
    /// the rest use counters, since rows can be as short as two elements.
    #[inline]
    pub(super) fn for_rows_in<F: FnMut(Row)>(&self, range: Range<usize>, mut visit: F) {
        let (mut position, mut skipped, mut left) =
            (range.start / self.row.len, range.start % self.row.len, range.len());
        let mut starts = self.starts;
        let mut counters = SmallVec::<[(Axis<3>, usize); 4]>::new();
        for &axis in self.outer.0.iter().rev() {
            counters.push((axis, position % axis.len));
            (starts, position) = (axis.advance(starts, position % axis.len), position / axis.len);
        }
        let counters = counters.as_mut_slice();
        while left > 0 {
            let len = left.min(self.row.len - skipped);
            visit(Row {
                axis: Axis { len, ..self.row },
                starts: self.row.advance(starts, skipped),
                offsets: self.offsets,
            });
            (left, skipped) = (left - len, 0);
            for (axis, count) in counters.iter_mut() {
                if *count + 1 < axis.len {
                    (starts, *count) = (axis.advance(starts, 1), *count + 1);
                    break;
                }
                starts = std::array::from_fn(|operand| starts[operand] - *count as isize * axis.strides[operand]);
                *count = 0;
            }
        }
    }

    #[inline]
    pub(super) fn for_rows(&self, visit: impl FnMut(Row)) {
        self.for_rows_in(0..self.count(), visit);
    }

    pub(super) fn count(&self) -> usize {
        self.outer.count() * self.row.len
    }
}

impl Row<'_> {
    /// Calls `visit` with the position of each pick in the indexed array and in the dense array.
    #[inline(always)]
    pub(super) fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        let ([mut picked, mut at, mut dense], [picked_step, step, dense_step]) = (self.starts, self.axis.strides);
        let mut next = |offset: i64| {
            visit((picked + offset as isize) as usize, dense as usize);
            (picked, dense) = (picked + picked_step, dense + dense_step);
        };
        if step == 1 {
            return self.offsets[at as usize..][..self.axis.len].iter().copied().for_each(next);
        }
        for _ in 0..self.axis.len {
            next(self.offsets[at as usize]);
            at += step;
        }
    }

    /// The row as a run, which it is if [`Picks::are_runs`].
    #[inline]
    pub(super) fn run(&self) -> Run {
        let [picked, at, dense] = self.starts;
        Run {
            picked: (picked + self.offsets[at as usize] as isize) as usize,
            dense: dense as usize,
            len: self.axis.len,
        }
    }
}

/// Adjacent elements that one index picks: where they start in the indexed array and in the dense array.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub picked: usize,
    pub dense: usize,
    pub len: usize,
}

impl Run {
    /// The part that lies `within` a range of the indexed array. It may be empty.
    #[inline]
    fn clipped(self, within: &Range<usize>) -> Self {
        let (start, end) = (self.picked.max(within.start), within.end.min(self.picked + self.len));
        Self { picked: start, dense: self.dense + (start - self.picked), len: end.saturating_sub(start) }
    }
}

impl Picks<'_> {
    /// Whether each row is a [`Run`].
    pub(super) fn are_runs(&self) -> bool {
        self.row.strides == [1, 0, 1]
    }

    /// Visits the runs of the picks in `range`, in batches, clipped to lie `within` a range of the indexed array.
    pub(super) fn for_runs(&self, range: Range<usize>, within: Range<usize>, visit: &mut dyn FnMut(&[Run])) {
        let (mut batch, mut count) = ([Run::default(); 128], 0);
        self.for_rows_in(range, |row| {
            // Whether a run is empty is unpredictable, so it is kept or overwritten without a branch.
            batch[count] = row.run().clipped(&within);
            count += usize::from(batch[count].len > 0);
            if count == batch.len() {
                visit(&batch[..std::mem::take(&mut count)]);
            }
        });
        visit(&batch[..count]);
    }
}

/// How many runs ahead their elements are prefetched. Runs lie anywhere, so the processor cannot foresee them.
pub(super) const AHEAD: usize = 8;

/// Prefetches the first few cache lines of `len` elements.
#[inline(always)]
pub(super) fn prefetch_run<T>(start: *const T, len: usize) {
    for byte in (0..(len * size_of::<T>()).min(512)).step_by(size_of::<Line>()) {
        prefetch(start.wrapping_byte_add(byte));
    }
}
