//! Copies between stride orders.

use crate::Cuda;
use crate::arguments::Place;
use crate::stream::kernel;
use crate::walk::{Index, PACKED};
use wengert_core::Result;
use wengert_core::axes::{Axes, Axis};

/// With a shorter side than this, most of a tile would be empty.
const LEAST_SIDE: usize = 16;

impl Cuda {
    /// Casts `source` into `out` by tiles, if their elements are adjacent along different `axes`. Those have the
    /// strides of `out` and then of `source`, and are sorted by the former.
    pub(super) fn transposes<const N: usize>(&self, source: Place, out: Place, axes: &Axes<N>) -> Result<bool> {
        let is_adjacent = |axis: &Axis<N>, operand: usize| axis.strides[operand] == 1 && axis.len >= LEAST_SIDE;
        let Some((columns, outer)) =
            axes.0.split_last().filter(|(last, _)| is_adjacent(last, 0) && last.strides[1].abs() > 1)
        else {
            return Ok(false);
        };
        let Some(place) = outer.iter().position(|axis| is_adjacent(axis, 1)).filter(|_| axes.count() >= PACKED) else {
            return Ok(false);
        };
        let (rows, others) = (outer[place], outer[..place].iter().chain(&outer[place + 1..]));
        let batch =
            Axes::in_order(others.map(|axis| Axis { len: axis.len, strides: [axis.strides[0], axis.strides[1]] }));
        let is_small = rows.len.min(columns.len) <= 32 || out.dtype.size().max(source.dtype.size()) > 4;
        let (index, tile) = (Index::of(&batch), if is_small { 32 } else { 64 });
        self.launch_blocks(
            kernel!(TRANSPOSE, "Transpose<{}, {}, {index}, {tile}>", out.dtype, source.dtype),
            batch.count() * rows.len.div_ceil(tile) * columns.len.div_ceil(tile),
            &[&out, &source, &[rows.len, columns.len], &[rows.strides[0], columns.strides[1]], &index.walk(&batch)],
        )?;
        Ok(true)
    }
}
