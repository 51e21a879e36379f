//! A vector times a matrix. It reads the matrix once in memory order, where `gemm` would first pack it.

use super::{Task, gemm_tile};
use crate::math::Real;
use crate::simd::{self, vectorized};
use std::slice::from_raw_parts;

/// Rows of the matrix that are summed before they join the total, which keeps the error of a long sum small.
const BLOCK: usize = 256;

/// # Safety
/// The task's matrices are valid, nothing else touches `out`, and `m` is 1.
pub(super) unsafe fn row_times_matrix<T: Real>(task: Task<T>) {
    let Task { k, n, a, b, .. } = task;
    // SAFETY: the caller's contract. Every index is in range, and slices are made only along a stride of one.
    unsafe {
        let packed: Vec<T> = if a.col_stride == 1 { Vec::new() } else { (0..k).map(|inner| *a.at(0, inner)).collect() };
        let vector = if a.col_stride == 1 { from_raw_parts(a.start, k) } else { &packed };
        if b.row_stride == 1 {
            vectorized! {
                for col in 0..n {
                    task.store(0, col, simd::sum([vector, from_raw_parts(b.at(0, col), k)], |[a, b]| a * b));
                }
            }
        } else if b.col_stride == 1 && n >= 8 {
            let mut memory = vec![T::zero(); 2 * n];
            let (totals, sums) = memory.split_at_mut(n);
            vectorized! {
                for (block, weights) in vector.chunks(BLOCK).enumerate() {
                    weigh_rows(sums, weights, |row| from_raw_parts(b.at(block * BLOCK + row, 0), n));
                    for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                        *total += std::mem::take(sum);
                    }
                }
                for (col, &total) in totals.iter().enumerate() {
                    task.store(0, col, total);
                }
            }
        } else if n >= 8 {
            gemm_tile(task);
        } else {
            let mut column = Vec::with_capacity(k);
            for col in 0..n {
                column.clear();
                column.extend((0..k).map(|inner| *b.at(inner, col)));
                task.store(0, col, simd::sum([vector, &column], |[a, b]| a * b));
            }
        }
    }
}

/// Adds each row times its weight to `sums`.
#[inline(always)]
fn weigh_rows<'a, T: Real>(sums: &mut [T], weights: &[T], row: impl Fn(usize) -> &'a [T]) {
    let (fours, rest) = weights.as_chunks::<4>();
    for (four, &[w, x, y, z]) in fours.iter().enumerate() {
        let [a, b, c, d] = [row(4 * four), row(4 * four + 1), row(4 * four + 2), row(4 * four + 3)];
        for ((((sum, &a), &b), &c), &d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *sum = z.mul_add(d, y.mul_add(c, x.mul_add(b, w.mul_add(a, *sum))));
        }
    }
    for (last, &weight) in rest.iter().enumerate() {
        for (sum, &value) in sums.iter_mut().zip(row(4 * fours.len() + last)) {
            *sum = weight.mul_add(value, *sum);
        }
    }
}
