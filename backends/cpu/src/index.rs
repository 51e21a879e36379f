//! Gathers and scatters.
//!
//! Indices are first checked and turned into offsets, once per index however many elements it picks. Nothing is written
//! until all have passed the check.

use crate::number::{self, Number, with_reduction};
use crate::{Cpu, pool, with_size};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::index::IndexKernels;
use wengert_core::kernel::{BadData, IndexedDim, Pointwise, Reduction};
use wengert_core::{
    Array, Backend, Complex, DType, Element, Layout, Result, Stored, Target, bf16, f16, shape, with_element, workspace,
};

impl IndexKernels for Cpu {
    fn offsets(&self, dims: &[IndexedDim]) -> Result<Array> {
        offsets(dims)
    }

    fn gather(&self, source: &Array, layout: &Layout, offsets: &Array) -> Result<Array> {
        gather(source, layout, offsets)
    }

    fn scatter(
        &self,
        target: Target,
        layout: &Layout,
        offsets: &Array,
        values: &Array,
        combine: Option<Reduction>,
    ) -> Result<()> {
        scatter(target, layout, offsets, values, combine)
    }

    fn nonzero(&self, mask: &Array) -> Result<Array> {
        nonzero(mask)
    }
}

fn offsets(dims: &[IndexedDim]) -> Result<Array> {
    let Some((last, others)) = dims.split_last() else { return Ok(Array::scalar(0.into(), DType::I64)) };
    others.iter().try_fold(offsets_along(last)?, |total, dim| {
        let mut sum = Array::empty(&shape::broadcast(total.shape(), dim.indices.shape())?, DType::I64)?;
        Cpu.map(Pointwise::Add, DType::I64, &[total, offsets_along(dim)?], sum.target())?;
        Ok(sum)
    })
}

fn offsets_along(&IndexedDim { indices, size, stride, wraps }: &IndexedDim) -> Result<Array> {
    let wide = Cpu.contiguous(&indices.view(indices.layout().unexpanded()), DType::I64)?;
    let unsigned = indices.dtype() == DType::U64;
    let (size, least) = (size as i64, if wraps && !unsigned { -(size as i64) } else { 0 });
    let (indices, valid) = (wide.as_slice::<i64>(), least..size);
    let (mut offsets, all_valid) = (Array::empty(wide.shape(), DType::I64)?, AtomicBool::new(true));
    pool::for_rows(indices.len(), 1, offsets.as_mut_slice::<i64>(), |range, offsets| {
        let mut part_valid = true;
        for (offset, &index) in offsets.iter_mut().zip(&indices[range]) {
            part_valid &= valid.contains(&index);
            *offset = (if index < 0 { index + size } else { index }).wrapping_mul(stride as i64);
        }
        all_valid.fetch_and(part_valid, Relaxed);
    });
    if !all_valid.into_inner()
        && let Some(&index) = indices.iter().find(|index| !valid.contains(index))
    {
        return Err(if unsigned { BadData::UnsignedIndex } else { BadData::Index }.error(index, size));
    }
    Ok(offsets)
}

/// Iterates three operands together, in row-major order: the indexed array, the offsets, and the dense array (the
/// result of a gather or the values of a scatter).
struct Picks<'a> {
    outer: Axes<3>,
    row: Axis<3>,
    starts: [isize; 3],
    offsets: &'a [i64],
}

/// A row of [`Picks`], or a part of one.
struct Row<'a> {
    axis: Axis<3>,
    starts: [isize; 3],
    offsets: &'a [i64],
}

impl<'a> Picks<'a> {
    fn new(picked: &Layout, offsets: &'a Array, dense: &Layout) -> Self {
        let layouts = [picked, offsets.layout(), dense];
        let strides = layouts.map(|layout| layout.strides_for(picked.shape()));
        let axis = |(dim, &len)| Axis { len, strides: [0, 1, 2].map(|operand| strides[operand][dim]) };
        let mut outer = Axes::in_order(picked.shape().iter().enumerate().map(axis));
        Self {
            row: outer.pop(),
            outer,
            starts: layouts.map(|layout| layout.offset() as isize),
            offsets: offsets.memory(),
        }
    }

    /// Visits the picks in `range`, which may start and end within a row. Only the first row is located by division;
    /// the rest use counters, since rows can be as short as two elements.
    #[inline]
    fn for_rows_in(&self, range: Range<usize>, mut visit: impl FnMut(Row)) {
        let (mut position, mut skipped, mut left) =
            (range.start / self.row.len, range.start % self.row.len, range.len());
        let mut starts = self.starts;
        let mut counters = SmallVec::<[(Axis<3>, usize); 4]>::new();
        for &axis in self.outer.0.iter().rev() {
            counters.push((axis, position % axis.len));
            (starts, position) = (axis.advance(starts, position % axis.len), position / axis.len);
        }
        let counters = counters.as_mut_slice();
        while left > 0 {
            let len = left.min(self.row.len - skipped);
            visit(Row {
                axis: Axis { len, ..self.row },
                starts: self.row.advance(starts, skipped),
                offsets: self.offsets,
            });
            (left, skipped) = (left - len, 0);
            for (axis, count) in counters.iter_mut() {
                if *count + 1 < axis.len {
                    (starts, *count) = (axis.advance(starts, 1), *count + 1);
                    break;
                }
                starts = std::array::from_fn(|operand| starts[operand] - *count as isize * axis.strides[operand]);
                *count = 0;
            }
        }
    }

    #[inline]
    fn for_rows(&self, visit: impl FnMut(Row)) {
        self.for_rows_in(0..self.count(), visit);
    }

    fn count(&self) -> usize {
        self.outer.count() * self.row.len
    }
}

impl Row<'_> {
    /// For each pick, its position in the indexed array and in the dense array.
    #[inline]
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.axis.len).map(|step| {
            let [picked, offset, dense] = self.axis.advance(self.starts, step);
            ((picked + self.offsets[offset as usize] as isize) as usize, dense as usize)
        })
    }

    /// [`pairs`](Self::pairs) as two ranges, if one index picks a run of adjacent elements.
    #[inline]
    fn runs(&self) -> Option<[Range<usize>; 2]> {
        let (picked, dense) = self.pairs().next().filter(|_| self.axis.strides == [1, 0, 1])?;
        Some([picked, dense].map(|start| start..start + self.axis.len))
    }
}

fn gather(source: &Array, layout: &Layout, offsets: &Array) -> Result<Array> {
    let mut out = Array::empty(layout.shape(), source.dtype())?;
    if out.numel() > 0 {
        let picks = Picks::new(layout, offsets, out.layout());
        with_size!(source.dtype(), T => gather_as::<T>(out.as_mut_slice(), source.memory(), &picks));
    }
    Ok(out)
}

fn gather_as<T: Stored>(out: &mut [T], source: &[T], picks: &Picks) {
    pool::for_rows(out.len(), 2, out, |range, mut rest| {
        picks.for_rows_in(range, |row| {
            let out = rest.split_off_mut(..row.axis.len).expect("the rows cover the range");
            match row.runs() {
                Some([picked, _]) => out.copy_from_slice(&source[picked]),
                None => out.iter_mut().zip(row.pairs()).for_each(|(out, (picked, _))| *out = source[picked]),
            }
        });
    });
}

/// With more indices than this, one element may get so many values that a sum in single precision would drift.
const LONG_SCATTER: usize = 1 << 14;

fn scatter(target: Target, layout: &Layout, offsets: &Array, values: &Array, combine: Option<Reduction>) -> Result<()> {
    if layout.numel() == 0 {
        return Ok(());
    }
    let dtype = target.dtype();
    let (memory, picks) = (target.into_bytes(), Picks::new(layout, offsets, values.layout()));
    let Some(reduction) = combine.map(|reduction| number::on_stored(reduction, dtype)) else {
        with_size!(dtype, T => scatter_as::<T, T>(elements(memory), values.memory(), &picks, |_, value| value));
        return Ok(());
    };
    let long = offsets.numel() > LONG_SCATTER;
    match dtype {
        DType::F16 => return scatter_widened::<f16, f64>(memory, values, &picks, reduction),
        DType::BF16 => return scatter_widened::<bf16, f64>(memory, values, &picks, reduction),
        DType::F32 if long => return scatter_widened::<f32, f64>(memory, values, &picks, reduction),
        DType::ComplexF32 if long => {
            return scatter_widened::<Complex<f32>, Complex<f64>>(memory, values, &picks, reduction);
        }
        _ => {}
    }
    with_element!(dtype, [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F32, F64, ComplexF32, ComplexF64], E => {
        type T = <E as Element>::Stored;
        with_reduction!(reduction, T, combine => scatter_as::<T, T>(elements(memory), values.memory(), &picks, combine));
    }, else unreachable!("16-bit floats are done"));
    Ok(())
}

fn elements<T: Stored>(bytes: &mut [u8]) -> &mut [T] {
    let whole = bytes.len() / size_of::<T>() * size_of::<T>();
    bytemuck::cast_slice_mut(&mut bytes[..whole])
}

/// From this length on, copying a run costs more than locating it, so a scatter gains from threads.
const LONG_RUN: usize = 32;

fn scatter_as<T: Stored, V: Stored>(target: &mut [T], values: &[V], picks: &Picks, combine: impl Fn(T, V) -> T + Sync) {
    if picks.row.strides != [1, 0, 1] {
        return picks.for_rows(|row| {
            row.pairs().for_each(|(picked, dense)| target[picked] = combine(target[picked], values[dense]));
        });
    }
    // Each thread scans every run and applies those in its part of the target, so each element's updates stay in order.
    let threads = if picks.row.len >= LONG_RUN { pool::num_threads() } else { 1 };
    let len = target.len().div_ceil(threads);
    let mut parts: SmallVec<[_; 4]> = target.chunks_mut(len).collect();
    pool::for_rows(parts.len(), picks.count() / threads, parts.as_mut_slice(), |numbers, parts| {
        for (start, part) in numbers.map(|number| number * len).zip(parts) {
            picks.for_rows(|row| {
                let [picked, dense] = row.runs().expect("the rows are runs");
                let own = picked.start.max(start)..picked.end.min(start + part.len());
                if !own.is_empty() {
                    let values = &values[dense.start + (own.start - picked.start)..];
                    let pairs = part[own.start - start..own.end - start].iter_mut().zip(values);
                    pairs.for_each(|(old, &new)| *old = combine(*old, new));
                }
            });
        }
    });
}

/// Combines in a wider type, and rounds each element once.
fn scatter_widened<T: Stored, Wide: Number>(
    memory: &mut [u8],
    values: &Array,
    picks: &Picks,
    reduction: Reduction,
) -> Result<()> {
    let (target, values) = (elements::<T>(memory), values.memory::<T>());
    let (widen, narrow) = (|value: T| value.to_scalar().to::<Wide>(), |wide: Wide| wide.to_scalar().to::<T>());
    if picks.count() < target.len() / 16 {
        // Sorting so few picks costs less time and memory than a widened copy of the target.
        let mut pairs = workspace::with_capacity(picks.count())?;
        picks.for_rows(|row| row.pairs().for_each(|(picked, dense)| pairs.push((picked, pairs.len(), dense))));
        pairs.sort_unstable();
        with_reduction!(reduction, Wide, combine => for equal in pairs.chunk_by(|a, b| a.0 == b.0) {
            let element = &mut target[equal[0].0];
            *element = narrow(equal.iter().map(|&(.., dense)| widen(values[dense])).fold(widen(*element), combine));
        });
        return Ok(());
    }
    let mut copy = Array::empty(&[target.len()], Wide::DTYPE)?;
    let copy = copy.as_mut_slice::<Wide>();
    copy.iter_mut().zip(&*target).for_each(|(wide, &old)| *wide = widen(old));
    with_reduction!(reduction, Wide, combine => scatter_as(copy, values, picks, |old, new| combine(old, widen(new))));
    target.iter_mut().zip(copy).for_each(|(new, wide)| *new = narrow(*wide));
    Ok(())
}

fn nonzero(mask: &Array) -> Result<Array> {
    let mask = Cpu.contiguous(mask, DType::Bool)?;
    let flags = mask.as_slice::<u8>();
    let mut out = Array::empty(&[flags.iter().filter(|&&flag| flag != 0).count(), mask.ndim()], DType::I64)?;
    let Some((&len, outer)) = mask.shape().split_last().filter(|_| out.numel() > 0) else { return Ok(out) };
    let mut found = out.as_mut_slice::<i64>().chunks_exact_mut(mask.ndim());
    let mut prefix = vec![0; outer.len()];
    for row in flags.chunks_exact(len) {
        for ((position, _), index) in row.iter().enumerate().filter(|&(_, &flag)| flag != 0).zip(&mut found) {
            index.iter_mut().zip(&prefix).for_each(|(index, &outer)| *index = outer);
            index[prefix.len()] = position as i64;
        }
        for (index, &size) in prefix.iter_mut().zip(outer).rev() {
            *index = if *index + 1 == size as i64 { 0 } else { *index + 1 };
            if *index != 0 {
                break;
            }
        }
    }
    Ok(out)
}

pub(crate) fn iota(len: usize) -> Result<Array> {
    let mut out = Array::empty(&[len], DType::I64)?;
    pool::for_rows(len, 1, out.as_mut_slice::<i64>(), |range, out| {
        out.iter_mut().zip(range).for_each(|(out, index)| *out = index as i64);
    });
    Ok(out)
}
