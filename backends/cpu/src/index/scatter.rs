//! Scatters. Each element takes its values in the order of the picks, at any thread count.

use super::Picks;
use crate::number::{self, Number, with_reduction};
use crate::{pool, with_size};
use smallvec::SmallVec;
use wengert_core::kernel::Reduction;
use wengert_core::{
    Array, Complex, DType, Element, Layout, Result, Stored, Target, bf16, f16, with_element, workspace,
};

/// With more indices than this, one element may get so many values that a sum in single precision would drift.
const LONG_SCATTER: usize = 1 << 14;

pub(super) fn scatter(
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
    if let Some(runs) = sorted_runs(picks)? {
        with_reduction!(reduction, Wide, combine => {
            combine_runs(target, values, &runs, picks.row.len, widen, |old, new| combine(old, widen(new)), narrow);
        });
        return Ok(());
    }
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
    pool::for_rows(target.len(), 1, &mut *copy, |range, copy| {
        copy.iter_mut().zip(&target[range]).for_each(|(wide, &old)| *wide = widen(old));
    });
    with_reduction!(reduction, Wide, combine => scatter_as(copy, values, picks, |old, new| combine(old, widen(new))));
    pool::for_rows(copy.len(), 1, target, |range, target| {
        target.iter_mut().zip(&copy[range]).for_each(|(new, &wide)| *new = narrow(wide));
    });
    Ok(())
}

/// Where a run starts in the target, its number among the picks, and where it starts in the values.
type Run = [usize; 3];

/// The runs of `picks` in the order of their places in the target, if they are long and any two coincide or lie apart.
fn sorted_runs(picks: &Picks) -> Result<Option<Vec<Run>>> {
    if picks.row.strides != [1, 0, 1] || picks.row.len < LONG_RUN {
        return Ok(None);
    }
    let mut runs = workspace::with_capacity(picks.outer.count())?;
    picks.for_rows(|row| {
        let [picked, dense] = row.runs().expect("the rows are runs");
        runs.push([picked.start, runs.len(), dense.start]);
    });
    runs.sort_unstable();
    let lie_apart = runs.windows(2).all(|pair| !(1..picks.row.len).contains(&(pair[1][0] - pair[0][0])));
    Ok(lie_apart.then_some(runs))
}

/// Combines the [`sorted_runs`] of `len` values that go to each place, in parallel, and touches no other place.
fn combine_runs<T: Stored, Wide: Number>(
    target: &mut [T],
    values: &[T],
    runs: &[Run],
    len: usize,
    widen: impl Fn(T) -> Wide + Sync,
    combine: impl Fn(Wide, T) -> Wide + Sync,
    narrow: impl Fn(Wide) -> T + Sync,
) {
    /// How many elements of a run are accumulated at once.
    const PART: usize = 256;
    assert!(runs.last().is_none_or(|run| run[0] + len <= target.len()), "the offsets have been checked");
    let target = pool::Shared::new(target.as_mut_ptr());
    // A task takes the places whose first run lies in its range.
    let boundary = |at: usize| at.checked_sub(1).map_or(0, |last| runs.partition_point(|run| run[0] <= runs[last][0]));
    pool::for_ranges(runs.len(), len, |range| {
        let mut wide = [Wide::default(); PART];
        for equal in runs[boundary(range.start)..boundary(range.end)].chunk_by(|a, b| a[0] == b[0]) {
            // SAFETY: the place lies within the target, apart from all others, and only this task has it.
            let place = unsafe { std::slice::from_raw_parts_mut(target.get().add(equal[0][0]), len) };
            for (first, part) in (0..).step_by(PART).zip(place.chunks_mut(PART)) {
                let wide = &mut wide[..part.len()];
                wide.iter_mut().zip(&*part).for_each(|(wide, &old)| *wide = widen(old));
                for &[.., dense] in equal {
                    wide.iter_mut().zip(&values[dense + first..]).for_each(|(wide, &new)| *wide = combine(*wide, new));
                }
                part.iter_mut().zip(wide).for_each(|(new, wide)| *new = narrow(*wide));
            }
        }
    });
}
