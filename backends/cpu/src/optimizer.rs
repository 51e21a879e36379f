//! An optimizer's step in one pass over memory.
//!
//! The pass follows the memory order of the moments. A parameter or gradient in another order or in a 16-bit dtype is
//! staged tile by tile.

mod directions;

use crate::math::Real;
use crate::pool::{self, Shared};
use crate::tile::{self, Extent, STAGE_BYTES, Tile};
use crate::with_real;
use directions::{Moments, update};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::optimizer::OptimizerStep;
use wengert_core::{Array, Element, Layout, Target, dtype};

/// The work for one element, an addition being 1.
const WORK: usize = 4;
/// The fewest rows in a tile of a transposed operand, so that it is read in runs of several cache lines.
const ROWS_ACROSS: usize = 32;
/// Elements in any other tile, few enough for the staged operands to stay in the first-level cache.
const STAGED: usize = 1024;

pub(crate) fn optimizer_step(step: &OptimizerStep, gradient: &Array, parameter: Target, moments: &mut [Target]) {
    let order = moments.first().map(Target::layout);
    with_real!(dtype::widened(parameter.dtype()), T => {
        let mut slices: Moments<T> = Default::default();
        for (slice, moment) in slices.iter_mut().zip(moments) {
            *slice = moment.reborrow().into_slice();
        }
        match order {
            Some(order) => walk(step, gradient, parameter, order, slices),
            None => {
                let order = parameter.layout().to_dense();
                walk(step, gradient, parameter, &order, slices)
            }
        }
    })
}

#[inline]
fn walk<T: Real + Element>(
    step: &OptimizerStep,
    gradient: &Array,
    parameter: Target,
    order: &Layout,
    moments: Moments<T>,
) {
    let in_order = |layout: &Layout| layout.axes().zip(order.strides()).all(|((len, a), &b)| a == b || len == 1);
    let widened = parameter.dtype() == T::DTYPE && gradient.dtype() == T::DTYPE;
    if widened && in_order(parameter.layout()) && in_order(gradient.layout()) {
        let (gradient, [a, b, c]) = (gradient.as_slice::<T>(), moments);
        pool::for_rows(
            gradient.len(),
            WORK,
            ((parameter.into_slice(), a), (b, c)),
            |range, ((parameter, a), (b, c))| {
                update(step, &gradient[range], parameter, [a, b, c]);
            },
        );
    } else if order.numel() > 0 {
        walk_tiles(step, gradient, parameter, order, moments);
    }
}

fn walk_tiles<T: Real + Element>(
    step: &OptimizerStep,
    gradient: &Array,
    parameter: Target,
    order: &Layout,
    moments: Moments<T>,
) {
    let layouts = [order, parameter.layout(), gradient.layout()];
    let axis = |(dim, &len): (usize, &usize)| Axis { len, strides: layouts.map(|layout| layout.strides()[dim]) };
    let mut outer = Axes::by_first_stride(order.shape().iter().enumerate().map(axis));
    let cols = outer.pop();
    let (rows, area, fewest_rows) = match outer.0.iter().rposition(|axis| axis.strides.contains(&1)) {
        Some(across) => (outer.0.remove(across), STAGE_BYTES / size_of::<T>(), ROWS_ACROSS),
        None => (outer.pop(), STAGED, 1),
    };
    let width = cols.len.min(area / fewest_rows.min(rows.len));
    let height = rows.len.min(area / width);
    let (down, along) = (rows.len.div_ceil(height), cols.len.div_ceil(width));

    let dtypes = [T::DTYPE, parameter.dtype(), gradient.dtype()];
    let memory = [parameter.into_bytes().as_mut_ptr(), gradient.buffer().bytes().as_ptr().cast_mut()].map(Shared::new);
    let moments = moments.map(|moment| (!moment.is_empty()).then(|| Shared::new(moment.as_mut_ptr())));
    pool::for_ranges(outer.count() * down * along, WORK * height * width, |tiles| {
        tile::with_stages(|[parameter_stage, gradient_stage, spare, ..]| {
            for tile in tiles {
                let (row, col) = (tile / along % down * height, tile % along * width);
                let offsets = cols.advance(rows.advance(outer.offsets(tile / along / down), row), col);
                let extent = Extent { rows: height.min(rows.len - row), cols: width.min(cols.len - col) };
                let [parameter, gradient] = [1, 2].map(|slot| {
                    let offset = layouts[slot].offset().wrapping_add_signed(offsets[slot]);
                    let start = memory[slot - 1].get().wrapping_add(offset * dtypes[slot].size());
                    Tile { start, dtype: dtypes[slot], row_stride: rows.strides[slot], col_stride: cols.strides[slot] }
                });
                // A call per short row is slow, so a tile that is contiguous in the moments takes a single call.
                let whole = rows.strides[0] == extent.cols as isize;
                let (runs, len) = if whole { (1, extent.rows * extent.cols) } else { (extent.rows, extent.cols) };
                // SAFETY: the tile lies within each operand's layout, fits a stage, and belongs to no other task. The
                // moments are dense with positive strides, so their columns are adjacent. The gradient is only read.
                unsafe {
                    let staged = |tile: Tile, stage: *mut u8| {
                        let adjacent = if whole { tile.is_packed(extent) } else { tile.has_adjacent_columns(extent) };
                        if adjacent && tile.dtype == T::DTYPE {
                            return tile;
                        }
                        let stage = Tile::packed(stage, T::DTYPE, extent);
                        tile::transfer(stage, tile, extent, spare);
                        stage
                    };
                    let (values, gradient) = (staged(parameter, parameter_stage), staged(gradient, gradient_stage));
                    for run in 0..runs {
                        let offset = rows.advance(offsets, run)[0];
                        let part = |moment: &Option<Shared<T>>| match moment {
                            Some(moment) => from_raw_parts_mut(moment.get().offset(offset), len),
                            None => &mut [],
                        };
                        let gradient = from_raw_parts(gradient.row(run).cast(), len);
                        update(
                            step,
                            gradient,
                            from_raw_parts_mut(values.row(run).cast(), len),
                            moments.each_ref().map(part),
                        );
                    }
                    if values != parameter {
                        tile::transfer(parameter, values, extent, spare);
                    }
                }
            }
        })
    });
}
