//! Vector-matrix products (GEMV), which read the matrix once in memory order. A general product would first pack it.

use super::Method;
use super::task::Task;
use crate::math::Real;
use crate::simd::{self, vectorized};
use std::borrow::Cow;
use std::slice::from_raw_parts;

/// The rows of the matrix in one partial sum. Summing in blocks keeps the rounding error of a long sum small.
const BLOCK: usize = 256;

/// The vector-matrix kernel that suits the task, or `None` if the general product should run.
pub(super) fn method<T: Real, B>(task: &Task<T, B>) -> Option<Method<T>> {
    match (task.m, task.n) {
        (1, 8..) if task.b.row_stride != 1 => (task.b.col_stride == 1).then_some(by_rows),
        (1, _) => Some(by_columns),
        (..=4, 512..) if task.b.col_stride == 1 => Some(by_rows),
        _ => None,
    }
}

/// `len` elements that are `step` apart, as a slice. Copies unless they are adjacent.
unsafe fn line<'a, T: Real>(start: *const T, step: isize, len: usize) -> Cow<'a, [T]> {
    // SAFETY: the caller has these elements.
    unsafe {
        if step == 1 {
            from_raw_parts(start, len).into()
        } else {
            (0..len).map(|at| *start.offset(at as isize * step)).collect()
        }
    }
}

/// Requires a valid task of one row.
unsafe fn by_columns<T: Real>(task: &Task<T>) {
    let Task { k, n, a, b, .. } = *task;
    // SAFETY: the task is valid, and every index is in range.
    unsafe {
        let (vector, column) = (line(a.start, a.col_stride, k), |col| line(b.at(0, col), b.row_stride, k));
        vectorized! {
            for col in 0..n {
                task.store(0, col, simd::sum([&vector, &column(col)], |[a, b]| a * b));
            }
        }
    }
}

/// Requires a valid task whose right operand has contiguous rows. They serve each left row while they are in the cache.
unsafe fn by_rows<T: Real>(task: &Task<T>) {
    let Task { m, k, n, a, b, .. } = *task;
    let mut memory = vec![T::zero(); 2 * m * n];
    let (totals, sums) = memory.split_at_mut(m * n);
    // SAFETY: the task is valid, every index is in range, and the elements of a row are adjacent.
    unsafe {
        vectorized! {
            for first in (0..k).step_by(4) {
                let len = (k - first).min(4);
                for (row, sums) in sums.chunks_exact_mut(n).enumerate() {
                    weigh_rows(sums, len, #[inline(always)] |next| {
                        (*a.at(row, first + next), from_raw_parts(b.at(first + next, 0), n))
                    });
                }
                if (first + len).is_multiple_of(BLOCK) || first + len == k {
                    for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                        *total += std::mem::take(sum);
                    }
                }
            }
            for (row, totals) in totals.chunks_exact(n).enumerate() {
                for (col, &total) in totals.iter().enumerate() {
                    task.store(row, col, total);
                }
            }
        }
    }
}

/// Adds up to four rows to `sums`. `term` gives the weight and the elements of each.
#[inline(always)]
fn weigh_rows<'a, T: Real>(sums: &mut [T], rows: usize, term: impl Fn(usize) -> (T, &'a [T])) {
    if rows == 4 {
        let [(w, a), (x, b), (y, c), (z, d)] = [term(0), term(1), term(2), term(3)];
        for ((((sum, &a), &b), &c), &d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *sum = z.mul_add(d, y.mul_add(c, x.mul_add(b, w.mul_add(a, *sum))));
        }
        return;
    }
    for row in 0..rows {
        let (weight, values) = term(row);
        for (sum, &value) in sums.iter_mut().zip(values) {
            *sum = weight.mul_add(value, *sum);
        }
    }
}
