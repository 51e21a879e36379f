//! Copies and casts 2-D tiles of arrays, so that arithmetic only ever sees adjacent elements of its own dtype.

use crate::simd::{Line, vectorized};
use crate::{cast, with_size};
use fearless_simd::{Level, Simd, SimdBase};
use std::cell::Cell;
use wengert_core::DType;

/// The size of one staging area. A tile of the widest dtype involved must fit in it.
pub(crate) const STAGE_BYTES: usize = 64 << 10;
const STAGES: usize = 5;
const LINE: usize = size_of::<Line>();

/// A dtype of the same size, for kernels that only move elements.
pub(crate) fn plain_dtype(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::ComplexF64][dtype.size().ilog2() as usize]
}

/// Where the rows and columns of a tile lie. Strides are in elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tile {
    pub start: *mut u8,
    pub dtype: DType,
    pub row_stride: isize,
    pub col_stride: isize,
}

/// How many rows and columns a tile has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Extent {
    pub rows: usize,
    pub cols: usize,
}

impl Tile {
    /// Row-major with no gaps.
    pub(crate) fn packed(start: *mut u8, dtype: DType, extent: Extent) -> Self {
        Self { start, dtype, row_stride: extent.cols as isize, col_stride: 1 }
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> *mut u8 {
        self.start.wrapping_offset(row as isize * self.row_stride * self.dtype.size() as isize)
    }

    #[inline]
    pub(crate) fn transposed(self) -> Self {
        Self { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    #[inline]
    pub(crate) fn has_adjacent_columns(&self, extent: Extent) -> bool {
        self.col_stride == 1 || extent.cols == 1
    }

    #[inline]
    pub(crate) fn is_packed(&self, extent: Extent) -> bool {
        self.has_adjacent_columns(extent) && (extent.rows == 1 || self.row_stride == extent.cols as isize)
    }
}

thread_local! {
    static STAGING: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Lends this thread's staging areas, each of [`STAGE_BYTES`].
#[inline]
pub(crate) fn with_stages(body: impl FnOnce([*mut u8; STAGES])) {
    // The areas are staggered, so that equal offsets in them do not compete for one cache set.
    const LINES: usize = STAGE_BYTES / size_of::<Line>() + 9;
    let mut memory = STAGING.try_with(Cell::take).unwrap_or_default();
    memory.resize(STAGES * LINES, Line::ZERO);
    let start = memory.as_mut_ptr();
    body(std::array::from_fn(|stage| start.wrapping_add(stage * LINES).cast()));
    let _ = STAGING.try_with(|staging| staging.set(memory));
}

/// Copies `from` to `to`, converting the dtype. If the dtypes differ, one of the tiles must be packed.
///
/// # Safety
/// Both tiles and the staging area `spare` are valid for `extent`, and no two of them overlap.
pub(crate) unsafe fn transfer(to: Tile, from: Tile, extent: Extent, spare: *mut u8) {
    // SAFETY: the caller's contract covers every access.
    unsafe {
        if from.dtype == to.dtype {
            return copy(to, from, extent);
        }
        let cast = cast::between(from.dtype, to.dtype);
        let len = extent.rows * extent.cols;
        if from.is_packed(extent) && to.is_packed(extent) {
            cast(to.start, from.start, len);
        } else if from.col_stride == 1 && to.col_stride == 1 && extent.cols >= 16 {
            (0..extent.rows).for_each(|row| cast(to.row(row), from.row(row), extent.cols));
        } else if to.is_packed(extent) {
            copy(Tile::packed(spare, from.dtype, extent), from, extent);
            cast(to.start, spare, len);
        } else {
            cast(spare, from.start, len);
            copy(to, Tile::packed(spare, to.dtype, extent), extent);
        }
    }
}

/// Copies between tiles of one dtype.
///
/// # Safety
/// Both tiles are valid for `extent` and do not overlap.
pub(crate) unsafe fn copy(to: Tile, from: Tile, extent: Extent) {
    // SAFETY: the caller's contract.
    unsafe {
        match (to.dtype.size(), to.col_stride == 1 && from.row_stride == 1 && from.col_stride.abs() > 1) {
            (4, true) => fearless_simd::dispatch!(Level::new(), simd => transpose_32(simd, to, from, extent)),
            (8, true) => fearless_simd::dispatch!(Level::new(), simd => transpose_64(simd, to, from, extent)),
            _ => with_size!(to.dtype, T => copy_as::<T>(to, from, extent)),
        }
    }
}

unsafe fn copy_as<T: Copy>(to: Tile, from: Tile, extent: Extent) {
    // Very short rows are copied down the columns instead.
    let (to, from, Extent { rows, cols }) = match extent {
        Extent { rows, cols: cols @ ..8 } if rows > cols => {
            (to.transposed(), from.transposed(), Extent { rows: cols, cols: rows })
        }
        _ => (to, from, extent),
    };
    vectorized! {
        for row in 0..rows {
            let (out, source) = (to.row(row).cast::<T>(), from.row(row).cast::<T>());
            // SAFETY: the contract of `copy`; every offset is that of an element of its tile.
            unsafe {
                // With constant steps, the loops are vectorised.
                match (to.col_stride, from.col_stride) {
                    (1, 1) if (LINE..=32 * LINE).contains(&(cols * size_of::<T>())) => {
                        copy_lines(out.cast(), source.cast(), cols * size_of::<T>());
                    }
                    (1, 1) => out.copy_from_nonoverlapping(source, cols),
                    (1, 0) => std::slice::from_raw_parts_mut(out, cols).fill(*source),
                    (1, -1) => copy_row(out, 1, source, -1, cols),
                    (1, 2) if size_of::<T>() <= 4 => copy_row(out, 1, source, 2, cols),
                    (1, 3) if size_of::<T>() <= 4 => copy_row(out, 1, source, 3, cols),
                    (1, 4) if size_of::<T>() == 4 => copy_row(out, 1, source, 4, cols),
                    (step, source_step) => copy_row(out, step, source, source_step, cols),
                }
            }
        }
    }
}

/// Copies at least a [`LINE`] of bytes. For a short row, `memcpy` spends longer on choosing a method than on copying.
#[inline(always)]
unsafe fn copy_lines(out: *mut u8, source: *const u8, bytes: usize) {
    for start in (0..bytes).step_by(LINE) {
        // The last line may overlap the one before it.
        let start = start.min(bytes - LINE);
        // SAFETY: the caller has both rows.
        unsafe { out.add(start).copy_from_nonoverlapping(source.add(start), LINE) };
    }
}

#[inline(always)]
unsafe fn copy_row<T: Copy>(out: *mut T, step: isize, source: *const T, source_step: isize, len: usize) {
    for index in 0..len as isize {
        // SAFETY: the caller has both rows.
        unsafe { *out.offset(index * step) = *source.offset(index * source_step) };
    }
}

#[inline(always)]
unsafe fn transpose_32<S: Simd>(simd: S, to: Tile, from: Tile, extent: Extent) {
    // SAFETY: the contract of `copy`.
    unsafe { transpose::<S, S::u32s>(simd, to, from, extent) }
}

#[inline(always)]
unsafe fn transpose_64<S: Simd>(simd: S, to: Tile, from: Tile, extent: Extent) {
    // SAFETY: the contract of `copy`.
    unsafe { transpose::<S, S::u64s>(simd, to, from, extent) }
}

/// Transposes vector-wide squares in registers, and copies the edges one element at a time.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>>(simd: S, to: Tile, from: Tile, extent: Extent) {
    let side = V::LEN;
    let (rows, cols) = (extent.rows / side * side, extent.cols / side * side);
    let at = |tile: Tile, row: usize, col: usize| {
        tile.row(row).cast::<V::Element>().wrapping_offset(col as isize * tile.col_stride)
    };
    // SAFETY: the contract of `copy`. Columns of `from` and rows of `to` are adjacent, and each square lies inside.
    unsafe {
        for col in (0..cols).step_by(side) {
            for row in (0..rows).step_by(side) {
                let mut square = [V::from_slice(simd, std::slice::from_raw_parts(at(from, row, col), side)); 16];
                for (line, vector) in square[..side].iter_mut().enumerate() {
                    *vector = V::from_slice(simd, std::slice::from_raw_parts(at(from, row, col + line), side));
                }
                crate::simd::transpose(&mut square);
                for (line, vector) in square[..side].iter().enumerate() {
                    vector.store_slice(std::slice::from_raw_parts_mut(at(to, row + line, col), side));
                }
            }
        }
        let edges = [(0, cols, rows, extent.cols - cols), (rows, 0, extent.rows - rows, extent.cols)];
        for (row, col, rows, cols) in edges.into_iter().filter(|&(_, _, rows, cols)| rows * cols > 0) {
            let [to, from] = [to, from].map(|tile| Tile { start: at(tile, row, col).cast(), ..tile });
            copy_as::<V::Element>(to, from, Extent { rows, cols });
        }
    }
}
