//! Gathers and scatters.
//!
//! Indices are first checked and turned into offsets, once per index however many elements it picks. Nothing is written
//! until all have passed the check.

mod picks;
mod scatter;
mod widened;

use crate::simd::vectorized;
use crate::{Cpu, pool, with_size};
use picks::{AHEAD, Picks, Run, prefetch_run};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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
    if stride == 1 && all_within(indices, 0..size) {
        return Ok(wide);
    }
    let (mut offsets, all_valid) = (Array::empty(wide.shape(), DType::I64)?, AtomicBool::new(true));
    pool::for_rows(indices.len(), 1, offsets.as_mut_slice::<i64>(), |range, offsets| {
        let part_valid = vectorized! {
            let mut part_valid = true;
            for (offset, &index) in offsets.iter_mut().zip(&indices[range]) {
                part_valid &= (least <= index) & (index < size);
                *offset = (if index < 0 { index + size } else { index }).wrapping_mul(stride as i64);
            }
            part_valid
        };
        all_valid.fetch_and(part_valid, Relaxed);
    });
    if !all_valid.into_inner()
        && let Some(&index) = indices.iter().find(|index| !valid.contains(index))
    {
        return Err(if unsigned { BadData::UnsignedIndex } else { BadData::Index }.error(index, size));
    }
    Ok(offsets)
}

/// Whether `range` contains all the `values`.
fn all_within(values: &[i64], Range { start, end }: Range<i64>) -> bool {
    let all = AtomicBool::new(true);
    pool::for_ranges(values.len(), 1, |part| {
        let found = vectorized!(values[part].iter().fold(true, |all, &x| all & (start <= x) & (x < end)));
        all.fetch_and(found, Relaxed);
    });
    all.into_inner()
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
    pool::for_rows(out.len(), 2, out, |range, out| {
        let first = range.start;
        if !picks.are_runs() {
            return picks.for_rows_in(range, |row| row.for_each(|picked, dense| out[dense - first] = source[picked]));
        }
        picks.for_runs(range, 0..usize::MAX, &mut |runs| {
            for (number, &Run { picked, dense, len }) in runs.iter().enumerate() {
                if let Some(later) = runs.get(number + AHEAD) {
                    prefetch_run(source.as_ptr().wrapping_add(later.picked), later.len);
                }
                out[dense - first..][..len].copy_from_slice(&source[picked..][..len]);
            }
        });
    });
}

fn nonzero(mask: &Array) -> Result<Array> {
    let mask = Cpu.contiguous(mask, DType::Bool)?;
    let flags = mask.as_slice::<u8>();
    // Counting in bytes vectorises, and 128 flags cannot overflow one.
    let count = |part: &[u8]| usize::from(part.iter().map(|&flag| u8::from(flag != 0)).fold(0, u8::wrapping_add));
    let mut out = Array::empty(&[flags.chunks(128).map(count).sum(), mask.ndim()], DType::I64)?;
    let Some((&len, outer)) = mask.shape().split_last().filter(|_| out.numel() > 0) else { return Ok(out) };
    let mut found = out.as_mut_slice::<i64>().chunks_exact_mut(mask.ndim());
    let mut prefix = vec![0; outer.len()];
    for row in flags.chunks_exact(len) {
        for (first, flags) in (0..).step_by(64).zip(row.chunks(64)) {
            // Visiting the set bits of a word avoids a branch for each flag, which a random mask would mispredict.
            let mut bits = as_bits(flags);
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

/// Up to 64 flags as the bits of a word, the first flag lowest.
fn as_bits(flags: &[u8]) -> u64 {
    /// Multiplying by this gathers the lowest bit of each byte in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let (eights, rest) = flags.as_chunks::<8>();
    let last = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag != 0));
    eights.iter().rev().fold(last, |bits, eight| {
        bits << 8 | u64::from_le_bytes(eight.map(|flag| u8::from(flag != 0))).wrapping_mul(GATHER) >> 56
    })
}

pub(crate) fn iota(len: usize) -> Result<Array> {
    let mut out = Array::empty(&[len], DType::I64)?;
    pool::for_rows(len, 1, out.as_mut_slice::<i64>(), |range, out| {
        out.iter_mut().zip(range).for_each(|(out, index)| *out = index as i64);
    });
    Ok(out)
}
