//! Gathers and scatters.
//!
//! Indices are first checked and turned into offsets, once per index however many elements it picks. Nothing is written
//! until all have passed the check.

mod scatter;

use crate::{Cpu, pool, with_size};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::index::IndexKernels;
use wengert_core::kernel::{BadData, IndexedDim, Pointwise, Reduction};
use wengert_core::{Array, Backend, DType, Layout, Result, Stored, Target, shape};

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
        scatter::scatter(target, layout, offsets, values, combine)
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

fn nonzero(mask: &Array) -> Result<Array> {
    let mask = Cpu.contiguous(mask, DType::Bool)?;
    let flags = mask.as_slice::<u8>();
    let mut out = Array::empty(&[flags.iter().filter(|&&flag| flag != 0).count(), mask.ndim()], DType::I64)?;
    let Some((&len, outer)) = mask.shape().split_last().filter(|_| out.numel() > 0) else { return Ok(out) };
    let mut found = out.as_mut_slice::<i64>().chunks_exact_mut(mask.ndim());
    let mut prefix = vec![0; outer.len()];
    for row in flags.chunks_exact(len) {
        for (first, flags) in (0..).step_by(64).zip(row.chunks(64)) {
            // Visiting the set bits of a word avoids a branch for each flag, which a random mask would mispredict.
            let mut bits = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag != 0));
            for index in found.by_ref().take(bits.count_ones() as usize) {
                index.iter_mut().zip(&prefix).for_each(|(index, &outer)| *index = outer);
                index[prefix.len()] = first + i64::from(bits.trailing_zeros());
                bits &= bits - 1;
            }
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
