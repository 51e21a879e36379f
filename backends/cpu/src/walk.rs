//! The one driver behind every elementwise kernel.
//!
//! The driver coalesces dims, cuts the work into tiles and runs them in parallel. An operand that is strided, broadcast
//! or of another dtype is staged tile by tile, so a kernel is a plain loop over slices, compiled once for each compute
//! type.

use crate::pool::{self, GRAIN};
use crate::tile::{self, Extent, STAGE_BYTES, Tile};
use crate::{simd, with_size};
use std::mem::MaybeUninit;
use wengert_core::axes::{Axes, Axis};
use wengert_core::{Array, DType, Layout, Target};

/// The output and up to three inputs.
const OPERANDS: usize = 4;
/// Elements in a staged tile, few enough for all operands to stay in the first-level cache.
const STAGED: usize = 1024;
/// The shortest row that is worth a call of its own.
const LONG_ROW: usize = 64;
/// Results of this many bytes are written with non-temporal stores, since they would leave the caches before being
/// read.
const STREAMED: usize = 32 << 20;

/// Computes `len` adjacent elements of `operands[0]` from those of the others.
///
/// # Safety
/// Each pointer in use is aligned and valid for `len` elements of its dtype, and no input overlaps the output
/// unless [`Loop::updates`] allows it.
pub(crate) type Run = unsafe fn(len: usize, operands: &[*mut u8; OPERANDS]);

/// An elementwise loop.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    /// `None` copies the one input.
    pub run: Option<Run>,
    /// The dtypes that `run` takes: the output's, then the inputs'.
    pub dtypes: [DType; OPERANDS],
    /// The work for one element, an addition being 1.
    pub cost: usize,
    /// Whether `run` allows its first input to be the output itself.
    pub updates: bool,
    /// As `run`, with non-temporal stores.
    pub stream: Option<Run>,
}

impl Loop {
    pub(crate) fn copy(dtype: DType) -> Self {
        Self { run: None, dtypes: [dtype; OPERANDS], cost: 1, updates: false, stream: None }
    }
}

struct Walk {
    kernel: Loop,
    /// Whether the first input must be staged because it is the output.
    in_place: bool,
    count: usize,
    /// The first element of each operand.
    origins: [Tile; OPERANDS],
    outer: Axes<OPERANDS>,
    rows: Axis<OPERANDS>,
    cols: Axis<OPERANDS>,
    tile: Extent,
    /// Whether each row of a tile gets a call of its own, so that gaps between rows need no staging.
    by_row: bool,
}

// SAFETY: tasks read the inputs and write disjoint tiles of the output.
unsafe impl Sync for Walk {}

/// Runs `kernel` over `out`. With `in_place`, `out` is also the first input.
#[inline(always)]
pub(crate) fn walk(kernel: &Loop, out: Target, in_place: bool, inputs: &[Array]) {
    let (layout, dtype) = (out.layout(), out.dtype());
    let len = layout.numel();
    if len == 0 || (in_place && kernel.run.is_none()) {
        return;
    }
    let start = origin(out.into_bytes().as_mut_ptr(), layout, dtype).start;
    if let Some(run) = kernel.run
        && len * kernel.cost < 2 * GRAIN
        && (dtype == kernel.dtypes[0] && layout.is_contiguous())
        && (!in_place || (kernel.updates && dtype == kernel.dtypes[1]))
    {
        let mut operands = [start; OPERANDS];
        let mut repeated = MaybeUninit::uninit();
        let first = 1 + usize::from(in_place);
        if fast_path_operands(len, inputs, &kernel.dtypes[first..], &mut operands[first..], &mut repeated) {
            // SAFETY: every operand is `len` adjacent elements of the right dtype, and the output is borrowed uniquely.
            return unsafe { run(len, &operands) };
        }
    }
    walk_in_tiles(kernel, start, dtype, layout, in_place, inputs);
}

/// A stack buffer into which a scalar is broadcast.
type Repeated = MaybeUninit<[u64; STAGED / 4]>;

/// The fast path: points `operands` at `len` adjacent elements of the right dtype for each input, broadcasting at most
/// one scalar into `room`. Returns `false` if that is not enough. It covers most small ops, for which planning a walk
/// would cost more than the work.
#[inline(always)]
fn fast_path_operands(
    len: usize,
    inputs: &[Array],
    dtypes: &[DType],
    operands: &mut [*mut u8],
    room: &mut Repeated,
) -> bool {
    let mut room = Some(room);
    for ((input, &dtype), operand) in inputs.iter().zip(dtypes).zip(operands) {
        if input.dtype() != dtype {
            return false;
        }
        if input.numel() == len && input.layout().is_contiguous() {
            *operand = origin(input.buffer().bytes().as_ptr(), input.layout(), dtype).start;
        } else {
            let Some(start) = room.take().and_then(|room| repeat(input, len, room)) else { return false };
            *operand = start;
        }
    }
    true
}

#[inline(never)]
fn repeat(input: &Array, len: usize, room: &mut Repeated) -> Option<*mut u8> {
    (input.numel() == 1 && len * input.dtype().size() <= size_of::<Repeated>()).then(|| {
        with_size!(input.dtype(), T => {
            // SAFETY: the room is aligned for any dtype, and `len` elements fit.
            let room = unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), len) };
            room.fill(MaybeUninit::new(input.memory::<T>()[input.layout().offset()]));
        });
        room.as_mut_ptr().cast()
    })
}

#[inline(never)]
fn walk_in_tiles(kernel: &Loop, start: *mut u8, dtype: DType, layout: &Layout, in_place: bool, inputs: &[Array]) {
    let (mut origins, mut layouts) =
        ([Tile { start, dtype, row_stride: 0, col_stride: 0 }; OPERANDS], [layout; OPERANDS]);
    let first = 1 + usize::from(in_place);
    for (slot, input) in (first..).zip(inputs) {
        // A non-empty input is always read in bounds: along a dim whose size differs from the output's, its stride is
        // zero.
        assert!(input.numel() > 0, "an operand of a result that has elements has some too");
        origins[slot] = origin(input.buffer().bytes().as_ptr(), input.layout(), input.dtype());
        layouts[slot] = input.layout();
    }
    let huge = !in_place && layout.numel() * dtype.size() >= STREAMED;
    let kernel = Loop { stream: kernel.stream.filter(|_| huge), ..*kernel };
    Walk::new(kernel, in_place && !kernel.updates, origins, &layouts[..first + inputs.len()]).run();
}

/// Casts what `source` holds into `out`, which has its shape and is not empty.
pub(crate) fn read_target<'a>(source: Target<'a>, out: Target<'a>) {
    let (kernel, layouts) = (Loop::copy(out.dtype()), [out.layout(), source.layout()]);
    let [out, source] = [out, source].map(|target| {
        let (layout, dtype) = (target.layout(), target.dtype());
        origin(target.into_bytes().as_mut_ptr(), layout, dtype)
    });
    Walk::new(kernel, false, [out, source, source, source], &layouts).run();
}

#[inline]
fn origin(memory: *const u8, layout: &Layout, dtype: DType) -> Tile {
    Tile { start: memory.wrapping_add(layout.offset() * dtype.size()).cast_mut(), dtype, row_stride: 0, col_stride: 0 }
}

impl Walk {
    fn new(mut kernel: Loop, in_place: bool, mut origins: [Tile; OPERANDS], layouts: &[&Layout]) -> Self {
        let (count, shape) = (layouts.len(), layouts[0].shape());
        let mut outer = Axes::by_first_stride(shape.iter().enumerate().map(|(dim, &len)| {
            let mut strides = [0; OPERANDS];
            for (stride, layout) in strides.iter_mut().zip(layouts) {
                let own = (dim + layout.ndim()).checked_sub(shape.len()).filter(|&own| layout.shape()[own] == len);
                *stride = own.map_or(0, |own| layout.strides()[own]);
            }
            Axis { len, strides }
        }));
        let cols = outer.pop();
        // An input that is transposed relative to the output is read in square tiles, to use whole cache lines.
        let across =
            |axis: &Axis<OPERANDS>| (1..count).any(|slot| axis.strides[slot] == 1 && cols.strides[slot].abs() > 1);
        let transposed = outer.0.iter().rposition(across).filter(|&axis| outer.0[axis].len * cols.len >= LONG_ROW);
        let longest = || (0..outer.0.len()).max_by_key(|&axis| outer.0[axis].len.min(STAGED / cols.len));
        let rows = transposed.or_else(longest).map_or(Axis::UNIT, |axis| outer.0.remove(axis));
        for (slot, origin) in origins.iter_mut().enumerate() {
            (origin.row_stride, origin.col_stride) = (rows.strides[slot], cols.strides[slot]);
        }

        let same_dtypes = (0..count).all(|slot| origins[slot].dtype == kernel.dtypes[slot]);
        let direct = origins[0].dtype == kernel.dtypes[0] && cols.strides[0] == 1 && transposed.is_none();
        kernel.stream = kernel.stream.filter(|_| direct && cols.len >= STAGED);
        kernel.run = kernel.stream.or(kernel.run);
        let adjacent = || (0..count).all(|slot| cols.strides[slot] == 1) && cols.len >= LONG_ROW;
        let (area, width) = if transposed.is_some() {
            let widest = (0..count).map(|slot| origins[slot].dtype.size().max(kernel.dtypes[slot].size())).max();
            (STAGE_BYTES / widest.unwrap_or(1), 128)
        } else if same_dtypes && !in_place && adjacent() {
            (if kernel.stream.is_some() { 16 * GRAIN } else { GRAIN / kernel.cost }, usize::MAX)
        } else {
            // A lone staged operand, such as a number or a column, has the first-level cache to itself.
            let is_staged = |&slot: &usize| cols.strides[slot] != 1 || origins[slot].dtype != kernel.dtypes[slot];
            let is_alone = !in_place && cols.len >= LONG_ROW && (0..count).filter(is_staged).count() <= 1;
            (if is_alone { 2 * STAGED } else { STAGED }, usize::MAX)
        };
        let width = cols.len.min(width.max(area / rows.len)).min(area);
        let tile = Extent { rows: (area / width).min(rows.len), cols: width };
        Self { kernel, in_place, count, origins, outer, rows, cols, tile, by_row: width >= LONG_ROW }
    }

    fn run(&self) {
        let (down, along) = (self.rows.len.div_ceil(self.tile.rows), self.cols.len.div_ceil(self.tile.cols));
        let work = self.tile.rows * self.tile.cols * self.kernel.cost;
        pool::for_ranges(self.outer.count() * down * along, work, |tiles| {
            tile::with_stages(|stages| {
                let mut staged = [None; OPERANDS];
                let (mut plane, mut row, mut col) = match tiles.start {
                    0 => (0, 0, 0),
                    first => {
                        (first / along / down, first / along % down * self.tile.rows, first % along * self.tile.cols)
                    }
                };
                for _ in tiles {
                    let offsets = self.cols.advance(self.rows.advance(self.outer.offsets(plane), row), col);
                    let extent = Extent {
                        rows: self.tile.rows.min(self.rows.len - row),
                        cols: self.tile.cols.min(self.cols.len - col),
                    };
                    // SAFETY: the tile lies within each operand's layout, and no other task has this tile.
                    unsafe { self.run_tile(offsets, extent, stages, &mut staged) };
                    col += self.tile.cols;
                    if col >= self.cols.len {
                        (row, col) = (row + self.tile.rows, 0);
                        if row >= self.rows.len {
                            (plane, row) = (plane + 1, 0);
                        }
                    }
                }
            });
            if self.kernel.stream.is_some() {
                simd::finish_streaming();
            }
        });
    }

    /// `staged` remembers what each stage holds, so that a broadcast operand is staged once.
    #[inline]
    unsafe fn run_tile(
        &self,
        offsets: [isize; OPERANDS],
        extent: Extent,
        [stages @ .., spare]: [*mut u8; OPERANDS + 1],
        staged: &mut [Option<(*mut u8, Extent)>; OPERANDS],
    ) {
        let mut tiles = self.origins;
        for (tile, offset) in tiles.iter_mut().zip(offsets) {
            tile.start = tile.start.wrapping_offset(offset * tile.dtype.size() as isize);
        }
        let out = tiles[0];
        // SAFETY: the caller's contract; `new` sized the staged tiles to fit, and an input that is the output is staged
        // unless the kernel allows that.
        unsafe {
            let Some(run) = self.kernel.run else {
                if out.dtype != tiles[1].dtype && !out.is_packed(extent) {
                    let stage = Tile::packed(stages[1], out.dtype, extent);
                    tile::transfer(stage, std::mem::replace(&mut tiles[1], stage), extent, spare);
                }
                return tile::transfer(out, tiles[1], extent, spare);
            };
            for (slot, tile) in tiles[..self.count].iter_mut().enumerate() {
                let walkable = if self.by_row { tile.has_adjacent_columns(extent) } else { tile.is_packed(extent) };
                if walkable && tile.dtype == self.kernel.dtypes[slot] && !(self.in_place && slot == 1) {
                    continue;
                }
                let stage = Tile::packed(stages[slot], self.kernel.dtypes[slot], extent);
                if slot > 0 && staged[slot].replace((tile.start, extent)) != Some((tile.start, extent)) {
                    tile::transfer(stage, *tile, extent, spare);
                }
                *tile = stage;
            }
            if self.by_row {
                (0..extent.rows).for_each(|row| run(extent.cols, &tiles.map(|tile| tile.row(row))));
            } else {
                run(extent.rows * extent.cols, &tiles.map(|tile| tile.start));
            }
            if tiles[0].start != out.start {
                tile::transfer(out, tiles[0], extent, spare);
            }
        }
    }
}
