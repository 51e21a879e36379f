//! Batches of matrices so small that packing them costs more than multiplying them.

use super::Batch;
use super::task::Task;
use crate::math::Real;
use crate::pool;
use crate::simd::vectorized;
use wengert_core::axes::Axis;

/// The most multiply-adds in a tiny product.
const MOST_STEPS: usize = 128;

impl<T: Real> Batch<T> {
    pub(super) fn is_tiny(&self) -> bool {
        (1..=MOST_STEPS).contains(&(self.first.m * self.first.n).saturating_mul(self.first.k))
    }

    pub(super) fn tiny(&self) {
        let (Task { m, k, n, .. }, inner) = (self.first, self.axes.0.last().copied().unwrap_or(Axis::UNIT));
        pool::for_ranges(self.axes.count(), 2 * m * k * n, |mut items| {
            while !items.is_empty() {
                let axis = Axis { len: items.len().min(inner.len - items.start % inner.len), ..inner };
                let task = self.first.moved(self.axes.offsets(items.start));
                // SAFETY: the matrices lie within all the layouts, and no other task has them.
                vectorized!(unsafe {
                    // A constant number of terms unrolls the innermost loop.
                    match k {
                        2 => multiply(Task { k: 2, ..task }, axis),
                        3 => multiply(Task { k: 3, ..task }, axis),
                        4 => multiply(Task { k: 4, ..task }, axis),
                        _ => multiply(task, axis),
                    }
                });
                items.start += axis.len;
            }
        });
    }
}

/// Runs `first` and the tasks after it along `axis`, which must all be valid. The loop over the tasks is the longest,
/// so it runs inside those over the rows and columns, on as many tasks as stay in the cache.
#[inline(always)]
unsafe fn multiply<T: Real>(first: Task<T>, axis: Axis<4>) {
    const BLOCK: usize = 64;
    for start in (0..axis.len).step_by(BLOCK) {
        for row in 0..first.m {
            for col in 0..first.n {
                for item in start..axis.len.min(start + BLOCK) {
                    let (task, mut sum) = (first.moved(axis.advance([0; 4], item)), T::zero());
                    // SAFETY: the task is valid, and every index is in range.
                    unsafe {
                        for term in 0..task.k {
                            sum = (*task.a.at(row, term)).mul_add(*task.b.at(term, col), sum);
                        }
                        task.store(row, col, sum);
                    }
                }
            }
        }
    }
}
