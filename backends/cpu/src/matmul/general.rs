//! Products of complex numbers and of integers. Each function requires a valid task.

use super::task::{Task, one};
use crate::number::Number;
use crate::simd::vectorized;

pub(super) unsafe fn complex<T: Number>(task: &Task<T>) {
    let Task { m, k, n, a, b, out, alpha, added, .. } = *task;
    // SAFETY: the task is valid.
    unsafe {
        if added.is_some() {
            without_terms(task);
        }
        #[rustfmt::skip]
        gemm::gemm(
            m, n, k,
            out.start, out.col_stride, out.row_stride, added.is_some(),
            a.start, a.col_stride, a.row_stride,
            b.start, b.col_stride, b.row_stride,
            one(), alpha,
            false, false, false, gemm::Parallelism::None,
        );
    }
}

pub(super) unsafe fn plain<T: Number>(task: &Task<T>) {
    // SAFETY: the task is valid, and every index is in range.
    let b: Vec<T> = (0..task.k).flat_map(|row| (0..task.n).map(move |col| unsafe { *task.b.at(row, col) })).collect();
    let mut sums = vec![T::default(); task.n];
    vectorized! {
        for row in 0..task.m {
            sums.fill(T::default());
            for (inner, b) in b.chunks_exact(task.n).enumerate() {
                // SAFETY: as above.
                let a = unsafe { *task.a.at(row, inner) };
                for (sum, &b) in sums.iter_mut().zip(b) {
                    *sum = sum.plus(a.times(b));
                }
            }
            // SAFETY: as above.
            sums.iter().enumerate().for_each(|(col, &sum)| unsafe { task.store(row, col, sum) });
        }
    }
}

/// `out = beta * added`
pub(super) unsafe fn without_terms<T: Number, B>(task: &Task<T, B>) {
    for (row, col) in (0..task.m).flat_map(|row| (0..task.n).map(move |col| (row, col))) {
        // SAFETY: the task is valid, and every index is in range.
        unsafe {
            *task.out.at(row, col) = task.added.map(|(it, beta)| beta.times(*it.at(row, col))).unwrap_or_default()
        };
    }
}
