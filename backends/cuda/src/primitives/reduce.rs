//! Reductions. How the work is split depends on shapes and layouts alone, so a result has the same bits on every run.

use crate::arguments::{Argument, Place};
use crate::stream::{Kernel, kernel};
use crate::walk::{self, Index, PACKED, Team};
use crate::{COUNTERS, Cuda};
use std::fmt;
use wengert_core::axes::{Axes, Axis};
use wengert_core::{Array, DType, DimSet, Result};

/// Roughly the number of threads that a large GPU runs at once.
const BUSY: usize = 1 << 18;
/// The range of packs that one thread folds. Fewer are not worth another block, and more would lose accuracy.
const SHARE: std::ops::Range<usize> = 8..1024;
/// The words of the largest state of a fold.
const STATE: usize = 3;

/// A task of the kernel `Reduce`.
pub(super) struct Task<'a> {
    pub name: Kernel<'a>,
    pub fields: &'a [&'a dyn Argument],
    /// The most elements that it can read at once: 1 unless its operands are aligned.
    pub width: usize,
}

impl Cuda {
    /// Reduces `dims` of `x` by the kernels' type `fold`, and keeps them with size one.
    pub(super) fn fold(&self, fold: fmt::Arguments, x: Place, dims: DimSet, dtype: DType) -> Result<Array> {
        let shape = x.layout.shape();
        let out = self.empty(&dims.reduce(shape, true), dtype)?;
        if out.numel() > 0 {
            let width = if x.is_aligned() { walk::pack_width(x.dtype.size()) } else { 1 };
            self.run_task(
                Task { name: kernel!(REDUCE, "Elements<{fold}, {}, {dtype}>", x.dtype), fields: &[&out, &x], width },
                walk::axes(shape, [x.layout, out.layout()]),
            )?;
        }
        Ok(out)
    }

    /// Runs `task` over `axes`, whose last operand is the output. The axes in which that has a stride of zero are
    /// reduced.
    pub(super) fn run_task<const N: usize>(&self, task: Task, axes: impl Iterator<Item = Axis<N>>) -> Result<()> {
        let (along, lanes): (Vec<_>, Vec<_>) = axes.partition(|axis| axis.strides[N - 1] == 0);
        let [mut lanes, mut along] = [lanes, along].map(|axes| Axes::by_first_stride(axes.into_iter()));
        let innermost = |axes: &Axes<N>| axes.0.last().map(|axis| axis.strides[0].unsigned_abs());
        let is_across = innermost(&lanes).is_some_and(|own| innermost(&along).is_none_or(|other| own < other));
        let most = if lanes.count() * along.count() >= PACKED { task.width } else { 1 };
        // A pack across lanes has a state for each, so it is kept short.
        let (packed, others, width) =
            if is_across { (&mut lanes, &along, most.min(4)) } else { (&mut along, &lanes, most) };
        let (width, steps) = walk::pack(packed, &others.0, N - 1, width).map_or((1, [0; N]), |steps| (width, steps));
        let (count, len, index) = (lanes.count(), along.count(), Index::of(&lanes).max(Index::of(&along)));
        let (team, [per_lane, across]) =
            if is_across { (Team::across(count, len), [1, width]) } else { (Team::along(len), [width, 1]) };

        let (share, blocks) = (len / team.size, team.blocks(count));
        let splits = (BUSY / (count * team.size)).min(share / SHARE.start).max(share.div_ceil(SHARE.end)).max(1);
        let partials = (splits > 1).then(|| self.empty(&[splits, count, across, STATE], DType::U64)).transpose()?;
        let own_counters = (splits > 1 && blocks > COUNTERS).then(|| self.zeros(&[blocks], DType::U32)).transpose()?;
        let counters = own_counters.as_ref().map_or(self.counters, |own| Place::from(own).first());
        let Kernel(source, name) = task.name;
        self.launch_blocks(
            Kernel(source, format_args!("Reduce<{name}, {index}, {per_lane}, {across}>")),
            blocks * splits,
            &[
                &task.fields,
                &partials.as_ref(),
                &counters,
                &team,
                &splits,
                &steps,
                &index.walk(&lanes),
                &index.walk(&along),
            ],
        )
    }
}
