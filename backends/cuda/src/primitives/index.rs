//! Gathers and scatters.
//!
//! A flag word in front of an array of offsets tells whether any index was out of range. If so, a gather reads nothing
//! and a scatter writes nothing.

use super::{reshaped, running};
use crate::Cuda;
use crate::arguments::Place;
use crate::stream::kernel;
use crate::walk::{self, Index};
use wengert_core::accelerator::Accelerator;
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::index::IndexKernels;
use wengert_core::backend::order::OrderKernels;
use wengert_core::kernel::{BadData, IndexedDim, Reduction};
use wengert_core::{Array, Backend, DType, Device, Layout, Result, Target, shape};

/// One thread folds a run of up to this many slices. A longer run is cut into about `sqrt(len)` pieces.
const PIECE: usize = 256;

/// The address of the out-of-range flag of `offsets`.
fn refused(offsets: &Array) -> u64 {
    offsets.buffer().address()
}

impl IndexKernels for Cuda {
    fn offsets(&self, dims: &[IndexedDim]) -> Result<Array> {
        let layouts: Vec<_> = dims.iter().map(|dim| dim.indices.layout().unexpanded()).collect();
        let packed = Layout::contiguous(&shape::broadcast_all(layouts.iter().map(Layout::shape))?)?;
        let layout = Layout::strided(packed.shape(), packed.strides(), 1)?;
        let offsets = self.zeros(&[1 + packed.numel()], DType::I64)?.into_view(layout);
        for (&IndexedDim { indices, size, stride, wraps }, layout) in dims.iter().zip(&layouts) {
            let axes = Axes::in_order(walk::axes(packed.shape(), [layout]));
            let (index, dtype) = (Index::of(&axes), indices.dtype());
            let least = if wraps && dtype != DType::U64 { -(size as i64) } else { 0 };
            let alarm = self.faults.alarm(if dtype == DType::U64 { BadData::UnsignedIndex } else { BadData::Index });
            self.launch(
                kernel!(INDEX, "Locate<{dtype}, {index}>"),
                packed.numel(),
                &[&offsets, &refused(&offsets), indices, &least, &size, &stride, &alarm, &index.walk(&axes)],
            )?;
        }
        Ok(offsets)
    }

    fn gather(&self, source: &Array, layout: &Layout, offsets: &Array) -> Result<Array> {
        let axes = Axes::in_order(walk::axes(layout.shape(), [layout, offsets.layout()]));
        let (out, index) = (self.empty(layout.shape(), source.dtype())?, Index::of(&axes));
        self.launch(
            kernel!(INDEX, "Gather<{}, {index}>", source.dtype()),
            out.numel(),
            &[&out, &Place::from(source).view(layout), offsets, &refused(offsets), &index.walk(&axes)],
        )?;
        Ok(out)
    }

    /// Destinations can collide only along dims in which the offsets vary or the layout has stride zero. Those dims
    /// index the slices, which are sorted by destination.
    fn scatter(
        &self,
        target: Target,
        layout: &Layout,
        offsets: &Array,
        values: &Array,
        combine: Option<Reduction>,
    ) -> Result<()> {
        if layout.numel() == 0 {
            return Ok(());
        }
        let dtype = target.dtype();
        let values = self.cast(values, dtype)?;
        let (meeting, apart): (Vec<_>, Vec<_>) =
            walk::axes(layout.shape(), [layout, offsets.layout(), values.layout()])
                .partition(|axis| axis.strides[1] != 0 || axis.strides[0] == 0);
        let (places, slices, within) =
            (of_operands(&meeting, [0, 1]), of_operands(&meeting, [2]), of_operands(&apart, [0, 2]));
        let (count, index) = (places.count(), Index::of(&places).max(Index::of(&slices)).max(Index::of(&within)));
        let destinations = self.empty(&[count], DType::I64)?;
        self.launch(kernel!(INDEX, "Destinations<{index}>"), count, &[&destinations, offsets, &index.walk(&places)])?;
        let order = self.sort(&destinations, [1, count, 1], false, || self.empty(&[count], DType::I64))?;
        let (fold, state) = combine.map_or(("Last".into(), dtype), |how| (format!("{how:?}"), running(dtype)));
        let piece_len = count.isqrt().max(PIECE);
        let starts = self.empty(&[count.div_ceil(piece_len), within.count()], state)?;
        let pass = |target: u64, threads: usize| {
            let arrays = [&starts, &values, &destinations, &order];
            self.launch(
                kernel!(INDEX, "Scatter<{fold}<{state}>, {dtype}, {index}>"),
                threads,
                &[&target, &arrays, &refused(offsets), &piece_len, &index.walk(&slices), &index.walk(&within)],
            )
        };
        if count > piece_len {
            pass(0, starts.numel())?;
        }
        pass(Place::from(&target).view(layout).first(), layout.numel())
    }

    /// The shape of the result depends on the data, so this waits for the GPU.
    fn nonzero(&self, mask: &Array) -> Result<Array> {
        let (count, rank) = (mask.numel(), mask.ndim());
        let flat = reshaped(&self.contiguous(mask, DType::Bool)?, &[count]);
        let counts = self.scan(Reduction::Sum, &flat, 0, DType::I64)?;
        self.synchronize()?;
        let found = match count.checked_sub(1) {
            Some(last) => counts.view(counts.layout().select(0, last)).moved_to(Device::Cpu)?.first().to::<u64>(),
            None => 0,
        };
        let (out, mut sizes) = (self.empty(&[found as usize, rank], DType::I64)?, [0; shape::MAX_RANK]);
        sizes[..rank].copy_from_slice(mask.shape());
        self.launch(kernel!(INDEX, "Nonzero"), count, &[&out, &counts, &count, &rank, &sizes]).map(|()| out)
    }
}

/// `axes` in their order, with the strides of some operands.
fn of_operands<const N: usize>(axes: &[Axis<3>], operands: [usize; N]) -> Axes<N> {
    Axes::in_order(
        axes.iter().map(|axis| Axis { len: axis.len, strides: operands.map(|operand| axis.strides[operand]) }),
    )
}
