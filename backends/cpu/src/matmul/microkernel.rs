//! The microkernel: a micro-panel of a few rows times a matrix, with each tile of the result held in registers.
//!
//! The rows are read in place, through one pointer each, so a convolution needs no im2col matrix. Each element is one
//! chain of multiply-adds in the order of its terms, however the result is tiled.

use crate::math::Real;
use crate::simd::{Line, prefetch};
use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use std::array::from_fn;
use std::ops::Range;

/// The most rows in a micro-panel (`MR` in BLIS).
pub(crate) const ROWS: usize = 6;
/// The rows of a smaller tile that still keeps the multipliers busy.
const FEW_ROWS: usize = 4;

/// The columns in a panel of the right operand, and in a tile of the result (`NR` in BLIS).
#[inline]
pub(crate) fn panel_width<T: Real>() -> usize {
    dispatch!(Level::new(), simd => width_with::<T, _>(simd))
}

/// The lanes in one SIMD vector.
#[inline]
pub(super) fn vector_width<T: Real>() -> usize {
    fn lanes<T: Real, S: Simd>(_: S) -> usize {
        T::Vector::<S>::LEN
    }
    dispatch!(Level::new(), simd => lanes::<T, _>(simd))
}

/// The panel width: four vectors where there are 32 registers, and two where there are 16.
#[inline(always)]
pub(super) fn width_with<T: Real, S: Simd>(_: S) -> usize {
    T::Vector::<S>::LEN * if size_of::<T::Vector<S>>() == 64 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// Cuts `0..rows` into micro-panels. The last two are evened out, since one or two rows take as long as four.
#[inline(always)]
pub(crate) fn micro_panels(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, left) = (next, rows - next);
        next += if left > ROWS && left <= 2 * FEW_ROWS { FEW_ROWS } else { left.min(ROWS) };
        (left > 0).then_some(start..next)
    })
}

/// Where the terms of each left row lie: at each offset in `runs` from the row's start, `len` terms `step` apart.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub runs: &'a [isize],
    pub len: usize,
    pub step: isize,
}

/// A right operand as panels of [`panel_width`] adjacent columns. The last vector of a row can be loaded whole.
#[derive(Clone, Copy)]
pub(crate) struct Panels<T> {
    pub start: *const T,
    /// The distance between the rows of a panel.
    pub row_stride: isize,
    /// The distance between panels, divided by the panel width.
    pub col_stride: isize,
    pub cols: usize,
}

// SAFETY: `Panels` is only an address; each use of it is `unsafe` and gives its own reason.
unsafe impl<T> Sync for Panels<T> {}

impl<T> Panels<T> {
    /// The submatrix of `cols` from `row` down. `cols` starts on a panel boundary.
    #[inline(always)]
    pub(crate) fn part(&self, row: usize, cols: Range<usize>) -> Self {
        let offset = row as isize * self.row_stride + cols.start as isize * self.col_stride;
        Self { start: self.start.wrapping_offset(offset), cols: cols.len(), ..*self }
    }
}

/// One call of the microkernel: `count` rows of `out = alpha * left @ right + beta * added`. Row pointers past `count`
/// are unused.
pub(crate) struct Microkernel<'a, T> {
    pub count: usize,
    pub left: [*const T; ROWS],
    pub terms: Terms<'a>,
    pub right: Panels<T>,
    pub alpha: T,
    pub out: Rows<T>,
    /// The addend and its coefficient `beta`.
    pub added: Option<(Rows<T>, T)>,
}

/// The start of each row of a micro-panel, and the stride within a row.
#[derive(Clone, Copy)]
pub(crate) struct Rows<T> {
    pub starts: [*mut T; ROWS],
    pub step: isize,
}

/// The instruction in the innermost loop.
pub(super) trait MultiplyAdd {
    /// `sum + a * b`
    ///
    /// # Safety
    /// The processor has the instruction, and it takes these vectors.
    unsafe fn apply<T: Real, S: Simd>(a: T::Vector<S>, b: T::Vector<S>, sum: T::Vector<S>) -> T::Vector<S>;
}

struct Fma;

impl MultiplyAdd for Fma {
    #[inline(always)]
    unsafe fn apply<T: Real, S: Simd>(a: T::Vector<S>, b: T::Vector<S>, sum: T::Vector<S>) -> T::Vector<S> {
        a.mul_add(b, sum)
    }
}

impl<T: Real> Microkernel<'_, T> {
    /// # Safety
    /// Every element lies in live memory, and nothing else touches `out`. `out` may be identical to `added`, and
    /// overlaps nothing else.
    pub(crate) unsafe fn run(&self) {
        // SAFETY: the caller's contract.
        dispatch!(Level::new(), simd => unsafe {
            if self.count > FEW_ROWS { self.tiles::<_, Fma, ROWS>(simd) } else { self.tiles::<_, Fma, FEW_ROWS>(simd) }
        })
    }

    /// [`run`](Self::run) with the instruction `I`, on `M` rows.
    #[inline(always)]
    pub(super) unsafe fn tiles<S: Simd, I: MultiplyAdd, const M: usize>(&self, simd: S) {
        let (lanes, width) = (T::Vector::<S>::LEN, width_with::<T, S>(simd));
        let left: [_; M] = from_fn(
            #[inline(always)]
            |row| self.left[if row < self.count { row } else { 0 }],
        );
        let mut col = 0;
        while col < self.right.cols {
            // SAFETY: the contract of `run`.
            unsafe {
                match (self.right.cols - col).min(width).div_ceil(lanes) {
                    4 if width > 2 * lanes => self.tile::<S, I, M, 4>(simd, left, col),
                    3 if width > 2 * lanes => self.tile::<S, I, M, 3>(simd, left, col),
                    2 => self.tile::<S, I, M, 2>(simd, left, col),
                    _ => self.tile::<S, I, M, 1>(simd, left, col),
                }
            }
            col += width;
        }
    }

    /// Computes `M` rows by `N` vectors, from column `col` on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn tile<S: Simd, I: MultiplyAdd, const M: usize, const N: usize>(
        &self,
        simd: S,
        left: [*const T; M],
        col: usize,
    ) {
        let (lanes, Terms { runs, len, step }) = (T::Vector::<S>::LEN, self.terms);
        let mut sums = [[T::Vector::splat(simd, T::zero()); N]; M];
        let mut right = self.right.start.wrapping_offset(col as isize * self.right.col_stride);
        for row in 0..M {
            for last in (0..N * lanes).rev().step_by(size_of::<Line>() / size_of::<T>()) {
                prefetch(self.out.starts[row].wrapping_add(col + last));
            }
        }
        // SAFETY: the contract of `run`.
        unsafe {
            for &run in runs {
                let mut term = run;
                for _ in 0..len {
                    let factors: [_; N] = from_fn(
                        #[inline(always)]
                        |vector| load(simd, right.add(vector * lanes)),
                    );
                    for row in 0..M {
                        let weight = T::Vector::splat(simd, *left[row].offset(term));
                        for vector in 0..N {
                            sums[row][vector] = I::apply::<T, S>(weight, factors[vector], sums[row][vector]);
                        }
                    }
                    (term, right) = (opaque(term + step), right.wrapping_offset(self.right.row_stride));
                }
            }
            if self.alpha != T::one() {
                for row in 0..M {
                    for vector in 0..N {
                        sums[row][vector] *= self.alpha;
                    }
                }
            }
            let adjacent = self.out.step == 1 && self.added.as_ref().is_none_or(|(added, _)| added.step == 1);
            if !adjacent || col + N * lanes > self.right.cols {
                let spilled = sums;
                return self.finish_by_elements(spilled.as_ptr().cast(), N * lanes, col);
            }
            for row in 0..M {
                if row < self.count {
                    for vector in 0..N {
                        let (at, mut sum) = (col + vector * lanes, sums[row][vector]);
                        if let Some((added, beta)) = &self.added {
                            sum += load(simd, added.starts[row].add(at)) * *beta;
                        }
                        store(self.out.starts[row].add(at), sum);
                    }
                }
            }
        }
    }

    /// Stores a partial or strided tile element by element, from rows of `width` sums.
    #[inline(never)]
    unsafe fn finish_by_elements(&self, sums: *const T, width: usize, first: usize) {
        let cols = width.min(self.right.cols - first);
        let finish = std::convert::identity(
            #[inline(always)]
            |row: usize, out_step: isize, added_step: isize| {
                let start = |rows: &Rows<T>| rows.starts[row].wrapping_offset(first as isize * rows.step);
                let (out, added) = (start(&self.out), self.added.as_ref().map(|(added, beta)| (start(added), *beta)));
                // SAFETY: the contract of `run`.
                unsafe {
                    let sums = (0..).zip(std::slice::from_raw_parts(sums.add(row * width), cols));
                    match added {
                        None => sums.for_each(|(col, &sum)| *out.offset(col * out_step) = sum),
                        Some((added, beta)) => sums.for_each(|(col, &sum)| {
                            *out.offset(col * out_step) = sum + *added.offset(col * added_step) * beta;
                        }),
                    }
                }
            },
        );
        match (self.out.step, self.added.as_ref().map_or(1, |(added, _)| added.step)) {
            // With constant steps, the loops are vectorised.
            (1, 1) => (0..self.count).for_each(|row| finish(row, 1, 1)),
            (out_step, added_step) => (0..self.count).for_each(|row| finish(row, out_step, added_step)),
        }
    }
}

/// Hides from the optimiser that `index` is an induction variable. It would otherwise advance one pointer per row
/// instead of a single index.
#[inline(always)]
fn opaque(#[allow(unused_mut, reason = "other processors have no assembly here")] mut index: isize) -> isize {
    // SAFETY: the assembly is empty.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) index, options(pure, nomem, nostack, preserves_flags));
    }
    index
}

/// # Safety
/// `from` is valid for reading a whole vector.
#[inline(always)]
pub(crate) unsafe fn load<T: Real, S: Simd>(simd: S, from: *const T) -> T::Vector<S> {
    // SAFETY: the caller's contract.
    T::Vector::load_array_ref(simd, unsafe { &*from.cast() })
}

/// # Safety
/// `to` is valid for writing a whole vector.
#[inline(always)]
pub(crate) unsafe fn store<T: Real, S: Simd>(to: *mut T, vector: T::Vector<S>) {
    // SAFETY: the caller's contract.
    vector.store_array(unsafe { &mut *to.cast() });
}
