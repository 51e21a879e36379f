//! Reductions. How the work is split depends on shapes alone, so a result has the same bits on every run.

use crate::Cuda;
use crate::arguments::Place;
use crate::stream::kernel;
use crate::walk::{self, Index, Team};
use std::fmt;
use wengert_core::axes::{Axes, Axis};
use wengert_core::{Array, DType, DimSet, Result};

/// Roughly the number of threads that a large GPU runs at once.
const BUSY: usize = 1 << 18;
/// The range of elements that one thread folds sequentially. Fewer are not worth another pass, and more would lose
/// accuracy.
const SHARE: std::ops::Range<usize> = 32..256;
/// A dtype with the size of the kernels' `Partial`.
const PARTIAL: DType = DType::ComplexF64;

impl Cuda {
    /// Reduces `dims` of `x` by the kernels' type `fold`, and keeps them with size one.
    pub(super) fn fold(&self, fold: fmt::Arguments, x: Place, dims: DimSet, dtype: DType) -> Result<Array> {
        let shape = x.layout.shape();
        let out = self.empty(&dims.reduce(shape, true), dtype)?;
        if out.numel() > 0 {
            let axes = || walk::axes(shape, [x.layout, out.layout()]).enumerate();
            let lanes = Axes::by_first_stride(axes().filter(|&(dim, _)| !dims.contains(dim)).map(|(_, axis)| axis));
            let reduced = axes().filter(|&(dim, _)| dims.contains(dim));
            let along =
                Axes::by_first_stride(reduced.map(|(_, axis)| Axis { len: axis.len, strides: [axis.strides[0]] }));
            self.fold_lanes(fold, (x.first(), &x.dtype), &lanes, &along, &out)?;
        }
        Ok(out)
    }

    fn fold_lanes(
        &self,
        fold: fmt::Arguments,
        (x, stored): (u64, &dyn fmt::Display),
        lanes: &Axes<2>,
        along: &Axes<1>,
        out: &Array,
    ) -> Result<()> {
        let (count, len, index) = (lanes.count(), along.count(), Index::of(lanes).max(Index::of(along)));
        let team = match (lanes.0.last(), along.0.last()) {
            (Some(lanes), Some(along)) if lanes.strides[0].unsigned_abs() < along.strides[0].unsigned_abs() => {
                Team::across(count, len)
            }
            _ => Team::along(len),
        };
        let share = len / team.size;
        let splits = (BUSY / (count * team.size)).min(share / SHARE.start).max(share.div_ceil(SHARE.end)).max(1);
        let launch = |out: &Array, result: &dyn fmt::Display| {
            self.launch_blocks(
                kernel!(REDUCE, "Reduce<{fold}, {index}, {stored}, {result}>"),
                team.blocks(count) * splits,
                &[&x, out, &team, &splits, &index.walk(lanes), &index.walk(along)],
            )
        };
        if splits == 1 {
            return launch(out, &out.dtype());
        }
        let (partials, partial) = (self.empty(&[splits, count], PARTIAL)?, format_args!("Partial<{fold}>"));
        launch(&partials, &partial)?;
        let lanes = Axes::in_order([Axis { len: count, strides: [1, 1] }].into_iter());
        let along = Axes::in_order([Axis { len: splits, strides: [count as isize] }].into_iter());
        self.fold_lanes(fold, (Place::from(&partials).first(), &partial), &lanes, &along, out)
    }
}
