//! Products of matrices so small that packing them costs more than multiplying them.

use super::Method;
use super::task::Task;
use crate::math::Real;
use crate::simd::vectorized;

/// The most multiply-adds in a tiny product.
const MOST_STEPS: usize = 64;

/// The method for `task`, if it is tiny.
pub(super) fn method<T: Real, B>(task: &Task<T, B>) -> Option<Method<T>> {
    ((task.m * task.n).saturating_mul(task.k) <= MOST_STEPS).then_some(multiply)
}

/// Requires a valid task.
unsafe fn multiply<T: Real>(task: &Task<T>) {
    vectorized! {
        let task = *task;
        for row in 0..task.m {
            for col in 0..task.n {
                let mut sum = T::zero();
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
