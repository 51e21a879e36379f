//! The innermost kernel: a strip of a few rows times a matrix, with each tile of the result held in registers.
//!
//! The rows are read where they lie, through a pointer each, so a convolution needs no matrix of patches. Each element
//! is one chain of multiply-adds in the order of its terms, however the result is cut into strips and tiles.

use crate::math::Real;
use crate::simd::prefetch;
use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use std::array::from_fn;
use std::ops::Range;

/// The most rows in a strip.
pub(crate) const ROWS: usize = 6;
/// The rows of a smaller tile that still keeps the multipliers busy.
const FEW_ROWS: usize = 4;

/// The columns of one panel of a right operand, which are those of a tile.
#[inline]
pub(crate) fn panel_width<T: Real>() -> usize {
    dispatch!(Level::new(), simd => width_with::<T, _>(simd))
}

/// The columns of one vector.
#[inline]
pub(super) fn vector_width<T: Real>() -> usize {
    fn lanes<T: Real, S: Simd>(_: S) -> usize {
        T::Vector::<S>::LEN
    }
    dispatch!(Level::new(), simd => lanes::<T, _>(simd))
}

/// Four vectors where there are 32 registers, and two where there are 16.
#[inline(always)]
pub(super) fn width_with<T: Real, S: Simd>(_: S) -> usize {
    T::Vector::<S>::LEN * if size_of::<T::Vector<S>>() == 64 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// Cuts `0..rows` into strips. The last two are evened out, since one or two rows take as long as four.
#[inline(always)]
pub(crate) fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, left) = (next, rows - next);
        next += if left > ROWS && left <= 2 * FEW_ROWS { FEW_ROWS } else { left.min(ROWS) };
        (left > 0).then_some(start..next)
    })
}

/// The terms of the rows of a left operand: at each offset in `runs` from a row's start, `len` that are `step` apart.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub runs: &'a [isize],
    pub len: usize,
    pub step: isize,
}

/// A right operand as panels of [`panel_width`] adjacent columns. Its last vector can be read whole.
#[derive(Clone, Copy)]
pub(crate) struct Panels<T> {
    pub start: *const T,
    /// The distance between the rows of a panel.
    pub row_stride: isize,
    /// The distance between panels, over their width.
    pub col_stride: isize,
    pub cols: usize,
}

// SAFETY: it is only an address; each use of it is `unsafe` and gives its own reason.
unsafe impl<T> Sync for Panels<T> {}

impl<T> Panels<T> {
    /// The rows from `row` on of these columns, which start where a panel does.
    #[inline(always)]
    pub(crate) fn part(&self, row: usize, cols: Range<usize>) -> Self {
        let offset = row as isize * self.row_stride + cols.start as isize * self.col_stride;
        Self { start: self.start.wrapping_offset(offset), cols: cols.len(), ..*self }
    }
}

/// Rows of `out = alpha * left @ right + beta * added`. Only the first `count` of each list are used.
pub(crate) struct Strip<'a, T> {
    pub count: usize,
    pub left: [*const T; ROWS],
    pub terms: Terms<'a>,
    pub right: Panels<T>,
    pub alpha: T,
    pub out: Rows<T>,
    /// With its `beta`.
    pub added: Option<(Rows<T>, T)>,
}

/// Where each row of a strip starts, and the distance between its elements.
#[derive(Clone, Copy)]
pub(crate) struct Rows<T> {
    pub starts: [*mut T; ROWS],
    pub step: isize,
}

impl<T: Real> Strip<'_, T> {
    /// # Safety
    /// Every element lies in live memory, nothing else touches `out`, and it overlaps nothing but `added`, exactly.
    pub(crate) unsafe fn run(&self) {
        // SAFETY: the caller's contract.
        dispatch!(Level::new(), simd => unsafe {
            if self.count > FEW_ROWS { self.tiles::<_, ROWS>(simd) } else { self.tiles::<_, FEW_ROWS>(simd) }
        })
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const M: usize>(&self, simd: S) {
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
                    4 if width > 2 * lanes => self.tile::<S, M, 4>(simd, left, col),
                    3 if width > 2 * lanes => self.tile::<S, M, 3>(simd, left, col),
                    2 => self.tile::<S, M, 2>(simd, left, col),
                    _ => self.tile::<S, M, 1>(simd, left, col),
                }
            }
            col += width;
        }
    }

    /// Computes `M` rows by `N` vectors, from column `col` on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn tile<S: Simd, const M: usize, const N: usize>(&self, simd: S, left: [*const T; M], col: usize) {
        let (lanes, Terms { runs, len, step }) = (T::Vector::<S>::LEN, self.terms);
        let mut sums = [[T::Vector::splat(simd, T::zero()); N]; M];
        let mut right = self.right.start.wrapping_offset(col as isize * self.right.col_stride);
        for row in 0..M {
            prefetch(self.out.starts[row].wrapping_add(col + N * lanes - 1));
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
                            sums[row][vector] = weight.mul_add(factors[vector], sums[row][vector]);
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

    /// Finishes a tile that vectors cannot, from rows of `width` sums.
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

/// Hides from the optimiser that `index` grows evenly, or it would step a pointer for each row instead of one index.
#[inline(always)]
fn opaque(mut index: isize) -> isize {
    // SAFETY: there is no instruction.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) index, options(pure, nomem, nostack, preserves_flags));
    }
    index
}

/// # Safety
/// A whole vector can be read there.
#[inline(always)]
pub(crate) unsafe fn load<T: Real, S: Simd>(simd: S, from: *const T) -> T::Vector<S> {
    // SAFETY: the caller's contract.
    T::Vector::load_array_ref(simd, unsafe { &*from.cast() })
}

/// # Safety
/// A whole vector can be written there.
#[inline(always)]
pub(crate) unsafe fn store<T: Real, S: Simd>(to: *mut T, vector: T::Vector<S>) {
    // SAFETY: the caller's contract.
    vector.store_array(unsafe { &mut *to.cast() });
}
