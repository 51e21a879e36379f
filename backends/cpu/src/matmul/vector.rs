//! Vector-matrix products (GEMV). They read the matrix once in memory order, where a general product would first pack
//! it.
//!
//! Each function requires a valid task whose `m` is 1.

use super::microkernel::load;
use super::task::Task;
use crate::math::Real;
use crate::simd::{self, vectorized};
use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use std::borrow::Cow;
use std::slice::from_raw_parts;

/// The rows of the matrix in one partial sum. Summing in blocks keeps the rounding error of a long sum small.
const BLOCK: usize = 256;
/// A dot product longer than this is summed in blocks, to keep its rounding error small.
const LONGEST_DOT: usize = 8192;

/// The vector-matrix kernel that suits the task, or `None` if the general product should run.
pub(super) fn method<T: Real, B>(task: &Task<T, B>) -> Option<unsafe fn(&Task<T>)> {
    match (task.m, task.n) {
        (1, 8..) if task.b.row_stride != 1 => (task.b.col_stride == 1).then_some(by_rows),
        (1, _) => Some(by_columns),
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

unsafe fn by_columns<T: Real>(task: &Task<T>) {
    let Task { k, n, a, b, .. } = *task;
    // SAFETY: the task is valid, and every index is in range.
    unsafe {
        let (vector, column) = (line(a.start, a.col_stride, k), |col| line(b.at(0, col), b.row_stride, k));
        if k > LONGEST_DOT || b.row_stride != 1 {
            return vectorized! {
                for col in 0..n {
                    task.store(0, col, simd::sum([&vector, &column(col)], |[a, b]| a * b));
                }
            };
        }
        dispatch!(Level::new(), simd => for first in (0..n).step_by(4) {
            let dots = dots(simd, &vector, [0, 1, 2, 3].map(|next| b.at(0, (first + next).min(n - 1)).cast_const()));
            for (col, dot) in (first..n).zip(dots) {
                task.store(0, col, dot);
            }
        });
    }
}

/// The dot products of `vector` with four columns of its length. Each load of `vector` serves all four.
#[inline(always)]
unsafe fn dots<T: Real, S: Simd>(simd: S, vector: &[T], columns: [*const T; 4]) -> [T; 4] {
    let lanes = T::Vector::<S>::LEN;
    let (whole, mut sums) = (vector.len() / (2 * lanes) * (2 * lanes), [[T::Vector::splat(simd, T::zero()); 2]; 4]);
    let mut dots = [T::zero(); 4];
    // SAFETY: the caller has the runs, and every index is within their length.
    unsafe {
        for pair in (0..whole).step_by(2 * lanes) {
            for (sums, column) in sums.iter_mut().zip(columns) {
                for (sum, at) in sums.iter_mut().zip([pair, pair + lanes]) {
                    *sum = load(simd, vector.as_ptr().add(at)).mul_add(load(simd, column.add(at)), *sum);
                }
            }
        }
        for ((dot, [even, odd]), column) in dots.iter_mut().zip(sums).zip(columns) {
            *dot = (even + odd).reduce_sum();
            (whole..vector.len()).for_each(|at| *dot += vector[at] * *column.add(at));
        }
    }
    dots
}

unsafe fn by_rows<T: Real>(task: &Task<T>) {
    let Task { k, n, a, b, .. } = *task;
    let mut memory = vec![T::zero(); 2 * n];
    let (totals, sums) = memory.split_at_mut(n);
    // SAFETY: the task is valid, every index is in range, and the elements of a row are adjacent.
    unsafe {
        let vector = line(a.start, a.col_stride, k);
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
