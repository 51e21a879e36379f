//! Products of a few rows with a matrix whose columns are contiguous, such as a linear layer's weight in decoding.
//!
//! Each element of the result is a dot product. The matrix is read once, in memory order, for all the rows together.

use super::microkernel::load;
use super::task::{Task, pieces};
use crate::math::Real;
use crate::scratch::Scratch;
use crate::simd::prefetch;
use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use std::array::from_fn;
use wengert_core::bf16;

/// The most rows of the left operand.
pub(super) const MOST_ROWS: usize = 8;
/// The most terms in one partial sum.
const TERMS: usize = 4096;
/// The most terms that one load of the right operand holds.
const WIDEST_STEP: usize = 32;

/// Whether [`run`] is the fastest way to compute the task.
pub(super) fn suit<T, B>(task: &Task<T, B>) -> bool {
    let least_terms = if task.m == 1 { 16 } else { 64 };
    task.b.row_stride == 1 && task.m <= MOST_ROWS && task.n >= 4 && (least_terms..=16 * TERMS).contains(&task.k)
}

/// An element of the right operand in a product of `T`.
pub(super) trait Weight<T: Real>: Copy + Default {
    /// The number of vectors of `T` that one load holds. Vector `part` has the terms `part, part + PARTS, …`.
    const PARTS: usize;

    /// # Safety
    /// `from` is valid for reading a whole vector.
    unsafe fn load_part<S: Simd>(simd: S, from: *const Self, part: usize) -> T::Vector<S>;
}

impl<T: Real> Weight<T> for T {
    const PARTS: usize = 1;

    #[inline(always)]
    unsafe fn load_part<S: Simd>(simd: S, from: *const T, _: usize) -> T::Vector<S> {
        // SAFETY: the caller's contract.
        unsafe { load(simd, from) }
    }
}

/// A `bf16` is the high half of an `f32`, so a shift or a mask widens it.
impl Weight<f32> for bf16 {
    const PARTS: usize = 2;

    #[inline(always)]
    unsafe fn load_part<S: Simd>(simd: S, from: *const bf16, part: usize) -> S::f32s {
        // SAFETY: the caller's contract, and any bits are valid lanes.
        unsafe {
            let pairs = S::u32s::load_array(simd, std::ptr::read_unaligned(from.cast()));
            let is_low = (part == 0) == cfg!(target_endian = "little");
            std::mem::transmute_copy(&if is_low { pairs << 16u32 } else { pairs & 0xffff_0000u32 })
        }
    }
}

/// Requires a valid task of at most [`MOST_ROWS`] rows, whose right operand has contiguous columns.
pub(super) unsafe fn run<T: Real, B: Weight<T>>(task: &Task<T, B>) {
    for terms in pieces(task.k, WIDEST_STEP, TERMS) {
        // SAFETY: the caller's contract; these terms are part of the task.
        dispatch!(Level::new(), simd => unsafe { run_block(simd, &task.terms(terms)) });
    }
}

/// Chooses a tile whose sums fit the registers.
#[inline(always)]
unsafe fn run_block<T: Real, B: Weight<T>, S: Simd>(simd: S, task: &Task<T, B>) {
    let has_32_registers = size_of::<T::Vector<S>>() == 64 || cfg!(target_arch = "aarch64");
    // SAFETY: the contract of `run`.
    unsafe {
        match task.m {
            1 => tiles::<T, B, S, 1, 4>(simd, task),
            2 => tiles::<T, B, S, 2, 4>(simd, task),
            3 | 4 if has_32_registers => tiles::<T, B, S, 4, 4>(simd, task),
            3 | 4 => tiles::<T, B, S, 4, 2>(simd, task),
            _ if has_32_registers => tiles::<T, B, S, 8, 2>(simd, task),
            _ => tiles::<T, B, S, 8, 1>(simd, task),
        }
    }
}

/// The left operand's rows, padded with zeros to whole steps of `step` terms, each in the order of its `parts`.
unsafe fn packed_rows<T: Real, B>(task: &Task<T, B>, step: usize, parts: usize) -> Scratch<T> {
    let (len, lanes) = (task.k.next_multiple_of(step), step / parts);
    let mut memory = Scratch::new(task.m * len);
    for (row, packed) in memory.chunks_exact_mut(len).enumerate() {
        for (first, packed) in (0..).step_by(step).zip(packed.chunks_exact_mut(step)) {
            for (first, vector) in (first..).zip(packed.chunks_exact_mut(lanes)) {
                for (term, value) in (first..).step_by(parts).zip(vector) {
                    // SAFETY: the task is valid, and the element is in range.
                    *value = if term < task.k { unsafe { *task.a.at(row, term) } } else { T::zero() };
                }
            }
        }
    }
    memory
}

/// Computes the result `N` columns at a time. A tile repeats the last row or column where the task has too few.
#[inline(always)]
unsafe fn tiles<T: Real, B: Weight<T>, S: Simd, const M: usize, const N: usize>(simd: S, task: &Task<T, B>) {
    let (Task { m, k, n, a, b, .. }, step) = (*task, B::PARTS * T::Vector::<S>::LEN);
    let whole = k / step * step;
    // The next tile, or for short columns a later one, is fetched while this one is computed.
    let ahead = b.col_stride * (N * (4096 / size_of::<B>()).div_ceil(N * k)) as isize;
    // SAFETY: the contract of `run`. Each load lies within a column, a row, or a padded copy of one.
    unsafe {
        let packed = (B::PARTS > 1 || a.col_stride != 1 || whole < k).then(|| packed_rows(task, step, B::PARTS));
        let rows: [*const T; M] = from_fn(
            #[inline(always)]
            |row| match &packed {
                Some(packed) => packed.as_ptr().add(row.min(m - 1) * k.next_multiple_of(step)),
                None => a.at(row.min(m - 1), 0),
            },
        );
        let mut tails = [[B::default(); WIDEST_STEP]; N];
        for first in (0..n).step_by(N) {
            let columns: [*const B; N] = from_fn(
                #[inline(always)]
                |col| b.at(0, (first + col).min(n - 1)).cast_const(),
            );
            let mut sums = [[T::Vector::splat(simd, T::zero()); N]; M];
            if whole < k {
                for (tail, column) in tails.iter_mut().zip(columns) {
                    column.add(whole).copy_to_nonoverlapping(tail.as_mut_ptr(), k - whole);
                }
            }
            for term in (0..whole).step_by(step) {
                let columns = from_fn(
                    #[inline(always)]
                    |col| columns[col].add(term),
                );
                columns.iter().for_each(|column| prefetch(column.wrapping_offset(ahead)));
                add_step(simd, &mut sums, rows, term, columns);
            }
            if whole < k {
                add_step(
                    simd,
                    &mut sums,
                    rows,
                    whole,
                    from_fn(
                        #[inline(always)]
                        |col| tails[col].as_ptr(),
                    ),
                );
            }
            let mut dots = [[T::zero(); N]; M];
            for (dots, sums) in dots.iter_mut().zip(sums) {
                *dots = from_fn(
                    #[inline(always)]
                    |col| sums[col].reduce_sum(),
                );
            }
            for (row, dots) in dots[..m].iter().enumerate() {
                for (col, &dot) in (first..n).zip(dots) {
                    task.store(row, col, dot);
                }
            }
        }
    }
}

/// Adds the products of one load of each of `columns` with the `rows` from `term` on.
#[inline(always)]
unsafe fn add_step<T: Real, B: Weight<T>, S: Simd, const M: usize, const N: usize>(
    simd: S,
    sums: &mut [[T::Vector<S>; N]; M],
    rows: [*const T; M],
    term: usize,
    columns: [*const B; N],
) {
    for part in 0..B::PARTS {
        // SAFETY: the caller has these elements.
        unsafe {
            let weights: [_; N] = from_fn(
                #[inline(always)]
                |col| B::load_part(simd, columns[col], part),
            );
            for row in 0..M {
                let values = load(simd, rows[row].add(term + part * T::Vector::<S>::LEN));
                for col in 0..N {
                    sums[row][col] = values.mul_add(weights[col], sums[row][col]);
                }
            }
        }
    }
}
