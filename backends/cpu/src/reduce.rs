//! Reductions over any dims.
//!
//! Each pass shortens one dim by folding blocks of it, until every reduced dim has size one. So a long sum is a tree of
//! blocks along any axis, the blocks run in parallel, and their sizes never depend on the thread count.

pub(crate) mod folds;

use crate::Cpu;
use crate::pool::{self, Shared};
use crate::tile::{self, Extent, STAGE_BYTES, Tile};
use folds::{Fold, Folds};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::reduce_squares;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, DimSet, Layout, Result, Scalar, Shape, Strides, dtype};

/// Elements in one block when a block lies along a row.
const ROW_BLOCK: usize = 4096;
/// Rows in one block when a block runs down the columns.
const COLUMN_BLOCK: usize = 64;

pub(crate) fn reduce(reduction: Reduction, x: &Array, dims: DimSet, dtype: DType) -> Result<Array> {
    if x.numel() == 0 {
        let result = Layout::contiguous(&dims.reduce(x.shape(), true))?;
        return Cpu.copy_as(&Array::scalar(Scalar::Bool(reduction == Reduction::Prod), dtype), result, dtype);
    }
    fold(x, dims, dtype, [Folds::of(reduction, dtype::accumulator(dtype)); 2])
}

pub(crate) fn sum_of_squares(x: &Array, dims: DimSet) -> Result<Array> {
    let first = match x.dtype() {
        _ if x.numel() == 0 || dims.count(x.shape()) == 1 => None,
        DType::F32 => Some(Folds::of_squares::<f32>()),
        DType::F64 => Some(Folds::of_squares::<f64>()),
        _ => None,
    };
    let fused = |first| fold(x, dims, x.dtype(), [first, Folds::of(Reduction::Sum, x.dtype())]);
    first.map_or_else(|| reduce_squares(&Cpu, x, dims), fused)
}

/// Reduces an array that is not empty, by `folds` in the first pass and by `later` ones in the others.
fn fold(x: &Array, dims: DimSet, dtype: DType, [mut folds, later]: [Folds; 2]) -> Result<Array> {
    let (result, compute) = (Layout::contiguous(&dims.reduce(x.shape(), true))?, dtype::accumulator(dtype));
    if (x.dtype(), compute) == (dtype, dtype)
        && let Some((fold, extent)) = as_one_tile(x, dims, folds)
    {
        let mut out = Array::empty_as(result, dtype)?;
        let start = x.buffer().bytes()[x.layout().offset() * dtype.size()..].as_ptr().cast_mut();
        // SAFETY: `x` is contiguous and has this extent, and `out` has an element for each row or column that is kept.
        unsafe { fold(out.target().into_bytes().as_mut_ptr(), Tile::packed(start, dtype, extent), extent) };
        return Ok(out);
    }
    let mut partial = x.view(merged(x.layout(), dims)?);
    while let Some(dim) =
        dims.iter().filter(|&dim| partial.shape()[dim] > 1).min_by_key(|&dim| distance(partial.layout(), dim))
    {
        partial = shorten(&partial, dim, compute, std::mem::replace(&mut folds, later))?;
    }
    if dims.count(x.shape()) == 1 { Cpu.copy_as(&partial, result, dtype) } else { Cpu.cast(&partial, dtype) }
}

/// The fast path: a small contiguous array whose leading or trailing dims are reduced is folded as a single tile.
fn as_one_tile(x: &Array, dims: DimSet, folds: Folds) -> Option<(Fold, Extent)> {
    (x.layout().is_contiguous() && x.numel() < 2 * pool::GRAIN).then_some(())?;
    let (len, count) = (dims.count(x.shape()), dims.iter().count());
    let kept = x.numel() / len;
    if dims.iter().all(|dim| dim + count >= x.ndim()) && len <= ROW_BLOCK && (len >= 16 || kept == 1) {
        return Some((folds.each_row, Extent { rows: kept, cols: len }));
    }
    (dims == DimSet::all(count) && len <= COLUMN_BLOCK).then_some((folds.each_column, Extent { rows: len, cols: kept }))
}

fn distance(layout: &Layout, dim: usize) -> usize {
    layout.strides()[dim].unsigned_abs()
}

/// Coalesces reduced dims that are adjacent in memory: the inner dim takes their whole length, and the outer gets size
/// 1.
fn merged(layout: &Layout, dims: DimSet) -> Result<Layout> {
    let (mut shape, strides) = (Shape::from(layout.shape()), layout.strides());
    let mut inner: Option<usize> = None;
    for dim in layout.inner_to_outer().into_iter().filter(|&dim| dims.contains(dim) && layout.shape()[dim] > 1) {
        match inner {
            Some(inner) if strides[inner] * shape[inner] as isize == strides[dim] => {
                shape[inner] *= std::mem::replace(&mut shape[dim], 1);
            }
            _ => inner = Some(dim),
        }
    }
    Layout::strided(&shape, strides, layout.offset())
}

/// Folds each block of `dim` into one element.
fn shorten(x: &Array, dim: usize, compute: DType, folds: Folds) -> Result<Array> {
    let layout = x.layout();
    let (len, stride) = (x.shape()[dim], layout.strides()[dim]);
    let others = || (0..x.ndim()).filter(move |&other| other != dim);
    let nearest = others().filter(|&other| x.shape()[other] > 1).min_by_key(|&other| distance(layout, other));
    let along_rows = nearest
        .is_none_or(|other| len >= 16 && (stride.unsigned_abs() <= distance(layout, other) || x.numel() / len < 8));
    let block = if along_rows { ROW_BLOCK } else { COLUMN_BLOCK }.min(len);
    let blocks = len.div_ceil(block);

    let mut out = Array::empty_as(layout.slice(dim, 0, blocks, 1).to_dense(), compute)?;
    let out_strides = Strides::from(out.layout().strides());
    let axis = |dim: usize| Axis { len: x.shape()[dim], strides: [layout.strides()[dim], out_strides[dim]] };
    let mut outer = Axes::by_first_stride(others().map(axis));
    // A tile needs a long axis of results. Where the innermost is very short, another serves.
    let longest = (0..outer.0.len()).max_by_key(|&axis| outer.0[axis].len.min(64));
    let is_narrow = outer.0.last().is_some_and(|innermost| innermost.len * len < 64);
    let kept = match longest.filter(|_| is_narrow) {
        Some(axis) => outer.0.remove(axis),
        None => outer.pop(),
    };
    let staged = x.dtype() != compute || (if along_rows { stride } else { kept.strides[0] }) != 1;
    let room = STAGE_BYTES / x.dtype().size().max(compute.size());
    let width = if staged || along_rows { room / block } else { room / 4 }.clamp(1, kept.len);
    let pieces = kept.len.div_ceil(width);

    let source = Shared::new(x.buffer().bytes().as_ptr().wrapping_add(layout.offset() * x.dtype().size()).cast_mut());
    let results = Shared::new(out.target().into_bytes().as_mut_ptr());
    pool::for_ranges(outer.count() * pieces * blocks, block * width, |tiles| {
        tile::with_stages(|[stage, folded, spare, ..]| {
            for index in tiles {
                let (first, piece) = (index % blocks * block, index / blocks % pieces * width);
                let [from, to] = kept.advance(outer.offsets(index / blocks / pieces), piece);
                let (folding, count) = ((block.min(len - first), stride), width.min(kept.len - piece));
                let ((rows, row_stride), (cols, col_stride)) =
                    if along_rows { ((count, kept.strides[0]), folding) } else { (folding, (count, kept.strides[0])) };
                let start = source.get().wrapping_offset((from + first as isize * stride) * x.dtype().size() as isize);
                let (mut tile, extent) =
                    (Tile { start, dtype: x.dtype(), row_stride, col_stride }, Extent { rows, cols });
                let to = (to + (index % blocks) as isize * out_strides[dim]) * compute.size() as isize;
                let to = Tile {
                    start: results.get().wrapping_offset(to),
                    dtype: compute,
                    row_stride: 0,
                    col_stride: kept.strides[1],
                };
                // SAFETY: the tile lies in `x` and fits a stage if it is staged; no other task has these results.
                unsafe {
                    if staged {
                        tile::transfer(Tile::packed(stage, compute, extent), tile, extent, spare);
                        tile = Tile::packed(stage, compute, extent);
                    }
                    let fold = if along_rows { folds.each_row } else { folds.each_column };
                    if along_rows && (count == 1 || to.col_stride == 1) {
                        fold(to.start, tile, extent);
                    } else {
                        fold(folded, tile, extent);
                        let line = Extent { rows: 1, cols: count };
                        tile::copy(to, Tile::packed(folded, compute, line), line);
                    }
                }
            }
        })
    });
    Ok(out)
}
