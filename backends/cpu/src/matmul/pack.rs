//! Packs operands into the order in which the [`Microkernel`](super::Microkernel) reads them fastest.

use super::microkernel::{Panels, ROWS, load, panel_width, store, width_with};
use super::task::Matrix;
use crate::math::Real;
use fearless_simd::{Level, Simd, SimdBase, dispatch};

/// The elements that a packed matrix of `rows × cols` takes.
pub(crate) fn packed_len<T: Real>(rows: usize, cols: usize) -> usize {
    rows * cols.next_multiple_of(panel_width::<T>())
}

impl<T: Real> Panels<T> {
    /// `matrix` as panels without packing, if its rows are contiguous and a whole number of vectors long.
    #[inline]
    pub(crate) fn in_place(matrix: Matrix<T>, cols: usize) -> Option<Self> {
        let panels = Self { start: matrix.start, row_stride: matrix.row_stride, col_stride: 1, cols };
        (matrix.col_stride == 1 && cols.is_multiple_of(panel_width::<T>() / 2)).then_some(panels)
    }

    /// The matrix that [`pack`](Self::pack) left at the start of `memory`.
    #[inline]
    pub(crate) fn packed(memory: &[T], rows: usize, cols: usize) -> Self {
        assert!(packed_len::<T>(rows, cols) <= memory.len());
        Self { start: memory.as_ptr(), row_stride: panel_width::<T>() as isize, col_stride: rows as isize, cols }
    }

    /// Copies `matrix` into `memory`, panel after panel.
    ///
    /// # Safety
    /// `matrix` is valid for `rows × cols` elements.
    pub(crate) unsafe fn pack(matrix: Matrix<T>, rows: usize, cols: usize, memory: &mut [T]) -> Self {
        let to = memory[..packed_len::<T>(rows, cols)].as_mut_ptr();
        // SAFETY: the caller's contract, and the length that was just checked.
        dispatch!(Level::new(), simd => unsafe { pack_with(simd, matrix, rows, cols, to) });
        Self::packed(memory, rows, cols)
    }
}

#[inline(always)]
unsafe fn pack_with<T: Real, S: Simd>(simd: S, matrix: Matrix<T>, rows: usize, cols: usize, to: *mut T) {
    let (lanes, width) = (T::Vector::<S>::LEN, width_with::<T, S>(simd));
    let place = |row: usize, col: usize| to.wrapping_add(col / width * width * rows + row * width + col % width);
    let (mut done_rows, mut done_cols) = (0, 0);
    // SAFETY: the contract of `pack`; every index is within `rows`, and within `cols` or, when writing, its panel.
    unsafe {
        if matrix.col_stride == 1 {
            (done_rows, done_cols) = (rows, cols / width * width);
            // Copy four rows at a time: the prefetcher follows reads along a row, and the panels map to the same cache
            // sets.
            for first in (0..rows).step_by(4) {
                for col in (0..done_cols).step_by(width) {
                    for row in first..rows.min(first + 4) {
                        matrix.at(row, col).copy_to_nonoverlapping(place(row, col), width);
                    }
                }
            }
        } else if matrix.row_stride == 1 {
            (done_rows, done_cols) = (rows / lanes * lanes, cols / lanes * lanes);
            for col in (0..done_cols).step_by(lanes) {
                for row in (0..done_rows).step_by(lanes) {
                    transpose_square(simd, matrix.from(row, col).transposed(), Matrix::by_rows(place(row, col), width));
                }
            }
        }
        for row in done_rows..rows {
            (0..done_cols).for_each(|col| *place(row, col) = *matrix.at(row, col));
        }
        // Pad with zeros, because stale values could be subnormal, which is slow.
        for first in (done_cols..cols).step_by(lanes) {
            for row in 0..rows {
                let to = place(row, first);
                store::<T, S>(to, T::Vector::splat(simd, T::zero()));
                (0..lanes.min(cols - first)).for_each(|lane| *to.add(lane) = *matrix.at(row, first + lane));
            }
        }
    }
}

/// Transposes a square block whose side is the number of lanes in a vector.
#[inline(always)]
unsafe fn transpose_square<T: Real, S: Simd>(simd: S, from: Matrix<T>, to: Matrix<T>) {
    let lanes = T::Vector::<S>::LEN;
    let mut square = [T::Vector::splat(simd, T::zero()); 16];
    for (row, vector) in square[..lanes].iter_mut().enumerate() {
        // SAFETY: the caller has both squares.
        *vector = unsafe { load(simd, from.at(row, 0)) };
    }
    crate::simd::transpose(&mut square);
    for (row, &vector) in square[..lanes].iter().enumerate() {
        // SAFETY: as above.
        unsafe { store::<T, S>(to.at(row, 0), vector) };
    }
}

/// Packs a left operand into `memory` as micro-panels of [`ROWS`] rows, each stored column by column.
///
/// # Safety
/// `matrix` is valid for `rows × cols` elements.
pub(super) unsafe fn pack_left<T: Real>(matrix: Matrix<T>, rows: usize, cols: usize, memory: &mut [T]) {
    let to = memory[..rows.next_multiple_of(ROWS) * cols].as_mut_ptr();
    let whole = if matrix.row_stride == 1 { rows / ROWS * ROWS } else { 0 };
    for col in 0..cols {
        // SAFETY: the caller's contract, and the length that was just checked.
        unsafe {
            for first in (0..whole).step_by(ROWS) {
                crate::simd::prefetch(matrix.at(first, col + 8));
                matrix.at(first, col).copy_to_nonoverlapping(to.add(first * cols + col * ROWS), ROWS);
            }
            (whole..rows).for_each(|row| *to.add(packed_row(row, cols) + col * ROWS) = *matrix.at(row, col));
        }
    }
}

/// Where [`pack_left`] puts the first term of `row`. Its terms are [`ROWS`] apart.
#[inline(always)]
pub(super) fn packed_row(row: usize, cols: usize) -> usize {
    row / ROWS * ROWS * cols + row % ROWS
}
