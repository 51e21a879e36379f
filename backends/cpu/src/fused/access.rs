//! How a chain cuts its shape into tiles, and moves a tile between an array and a register.

use crate::tile::{self, Extent, Tile};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::fused::{Chain, Instruction, Place, Sink};
use wengert_core::{DType, Layout};

/// The elements in a tile: few enough for a dozen registers of `f32` to fit in the first-level cache.
const TILE: usize = 1024;
/// The elements from which a row alone keeps a loop busy for longer than its call takes.
const LONG_ROW: usize = 192;

/// A chain's shape as a matrix, and the size of its tiles.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// The dims before this one count rows, and the others columns.
    split: usize,
    pub whole: Extent,
    pub tile: Extent,
}

impl Tiling {
    /// Unless the chain needs its rows, they are made as long as the layouts allow.
    pub(super) fn of(chain: &Chain) -> Self {
        let loaded = chain.values.iter().filter_map(|value| match &value.instruction {
            Instruction::Load(_, layout) if !value.per_row => Some(layout),
            _ => None,
        });
        let stored =
            chain.outputs.iter().filter_map(|(sink, _)| if let Sink::Store(it) = sink { Some(it) } else { None });
        let (layouts, shape) = (loaded.chain(stored), &chain.shape);
        let has_row_values = chain.values.iter().any(|value| value.per_row);
        let needs_rows = has_row_values || chain.outputs.iter().any(|(sink, _)| matches!(sink, Sink::Columns));
        let merges = |&dim: &usize| {
            !needs_rows && layouts.clone().all(|it| it.strides()[dim - 1] == it.strides()[dim] * shape[dim] as isize)
        };
        let split = (1..shape.len()).rev().find(|dim| !merges(dim)).unwrap_or(0);
        let whole = Extent { rows: shape[..split].iter().product(), cols: shape[split..].iter().product() };
        // A transposed operand is read in squarer tiles, to use whole cache lines.
        let is_transposed =
            |it: &Layout| split > 0 && it.strides()[split - 1] == 1 && it.strides()[shape.len() - 1].abs() > 1;
        let cols = match () {
            () if has_row_values => whole.cols,
            () if layouts.clone().any(is_transposed) => whole.cols.min(64),
            () => whole.cols.min(TILE),
        };
        // One row is read where it lies, whereas several may have to be copied together.
        let copies = layouts.clone().any(|layout| !layout.is_contiguous());
        let rows = if copies && cols >= LONG_ROW { 1 } else { (TILE / cols).clamp(1, whole.rows) };
        Self { split, whole, tile: Extent { rows, cols } }
    }
}

/// Where a tile begins in the matrix, and its size.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub row: usize,
    pub col: usize,
    pub extent: Extent,
}

/// The elements of an array that a value is loaded from or stored to.
pub(super) struct Access {
    pub place: Place,
    pub dtype: DType,
    /// The elements that the array must have.
    pub reach: usize,
    /// Whether each tile is adjacent elements in the order of a register.
    pub is_packed: bool,
    per_row: bool,
    offset: isize,
    outer: Axes<1>,
    /// The innermost of the axes that count rows.
    rows: Axis<1>,
    col_stride: isize,
}

impl Access {
    pub(super) fn new(place: Place, layout: &Layout, dtype: DType, per_row: bool, tiling: Tiling) -> Self {
        let axis = |(len, stride)| Axis { len, strides: [stride] };
        let mut outer = Axes::in_order(layout.axes().take(tiling.split).map(axis));
        let (rows, Extent { rows: height, cols }) = (outer.pop(), tiling.tile);
        let (width, col_stride) = if per_row { (1, 1) } else { (cols, layout.strides()[layout.ndim() - 1]) };
        let rows_follow =
            outer.0.is_empty() && rows.strides == [width as isize] && (per_row || cols == tiling.whole.cols);
        let is_packed = (col_stride == 1 || width == 1) && (height == 1 || rows_follow);
        let (reach, offset) = (layout.span().end, layout.offset() as isize);
        Self { place, dtype, reach, is_packed, per_row, offset, outer, rows, col_stride }
    }

    /// The address of an element, given that of the array.
    #[inline]
    pub(super) fn address(&self, array: *mut u8, row: usize, col: usize) -> *mut u8 {
        let [of_row] = match self.outer.0.is_empty() {
            true => self.rows.advance([0], row),
            false => self.rows.advance(self.outer.offsets(row / self.rows.len), row % self.rows.len),
        };
        let of_col = if self.per_row { 0 } else { col as isize * self.col_stride };
        array.wrapping_offset((self.offset + of_row + of_col) * self.dtype.size() as isize)
    }

    /// Copies a tile from `array` to `register`, or the other way if `stores`.
    ///
    /// # Safety
    /// The array has [`reach`](Self::reach) elements, the region is a tile, and the register holds one.
    pub(super) unsafe fn transfer(&self, array: *mut u8, register: *mut u8, region: Region, stores: bool) {
        let (cols, mut done) = (if self.per_row { 1 } else { region.extent.cols }, 0);
        while done < region.extent.rows {
            let row = region.row + done;
            let extent = Extent { rows: (region.extent.rows - done).min(self.rows.len - row % self.rows.len), cols };
            let (start, [row_stride]) = (self.address(array, row, region.col), self.rows.strides);
            let outside = Tile { start, dtype: self.dtype, row_stride, col_stride: self.col_stride };
            let inside = Tile::packed(register.wrapping_add(done * cols * self.dtype.size()), self.dtype, extent);
            // SAFETY: the caller's contract; these rows lie along one axis.
            unsafe { if stores { tile::copy(outside, inside, extent) } else { tile::copy(inside, outside, extent) } };
            done += extent.rows;
        }
    }
}
