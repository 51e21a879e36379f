//! Scatters that accumulate in double precision, so that an element which takes many values does not drift.

use super::picks::{AHEAD, Picks, prefetch_run};
use super::scatter::{LONG_RUN, elements, scatter_as};
use crate::number::{Number, with_reduction};
use crate::pool;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Result, Stored, workspace};

/// Whether an element may get so many values that a sum in single precision would drift.
pub(super) fn is_needed(picks: &Picks) -> Result<bool> {
    /// Up to this many indices, they are not looked at.
    const FEW_INDICES: usize = 1 << 14;
    /// Nor are they if, by the shapes alone, at most this many can meet in one element.
    const FEW_MEETING: usize = 1 << 10;
    /// Otherwise they are counted, and one element may get this many values.
    const MOST_TERMS: usize = 128;
    let axes = picks.outer.0.iter().chain([&picks.row]).filter(|axis| axis.strides[0] == 0);
    let indices: usize = axes.clone().map(|axis| axis.len).product();
    let repeats: usize = axes.filter(|axis| axis.strides[1] == 0).map(|axis| axis.len).product();
    if indices <= FEW_MEETING || picks.offsets.len().saturating_mul(repeats) <= FEW_INDICES {
        return Ok(false);
    }
    // Only equal offsets pick the same element. Counting them by their hashes can only count too many.
    let bits = (picks.offsets.len() / 4).max(2).next_power_of_two().ilog2();
    let (mut counts, most) = (workspace::filled(1 << bits, 0u8)?, MOST_TERMS / repeats);
    Ok(picks.offsets.iter().any(|&offset| {
        let count = &mut counts[((offset as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize];
        *count += 1;
        usize::from(*count) > most
    }))
}

/// Combines in a wider type, and rounds each element once.
pub(super) fn scatter<T: Stored, Wide: Number>(
    memory: &mut [u8],
    values: &Array,
    picks: &Picks,
    reduction: Reduction,
) -> Result<()> {
    let (target, values) = (elements::<T>(memory), values.memory::<T>());
    let (widen, narrow) = (|value: T| value.to_scalar().to::<Wide>(), |wide: Wide| wide.to_scalar().to::<T>());
    // A widened copy of a target that is much smaller than the values costs less than sorting them.
    if target.len() > picks.count() / 8
        && let Some(runs) = sorted_runs(picks)?
    {
        with_reduction!(reduction, Wide, combine => {
            combine_runs(target, values, &runs, picks.row.len, widen, |old, new| combine(old, widen(new)), narrow);
        });
        return Ok(());
    }
    if picks.count() < target.len() / 16 {
        // Sorting so few picks costs less time and memory than a widened copy of the target.
        let mut pairs = workspace::with_capacity(picks.count())?;
        picks.for_rows(|row| row.for_each(|picked, dense| pairs.push((picked, pairs.len(), dense))));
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
type SortedRun = [usize; 3];

/// The runs of `picks` in the order of their places in the target, if they are long and any two coincide or lie apart.
fn sorted_runs(picks: &Picks) -> Result<Option<Vec<SortedRun>>> {
    if !picks.are_runs() || picks.row.len < LONG_RUN {
        return Ok(None);
    }
    let mut runs = workspace::with_capacity(picks.outer.count())?;
    picks.for_rows(|row| {
        let run = row.run();
        runs.push([run.picked, runs.len(), run.dense]);
    });
    runs.sort_unstable();
    let lie_apart = runs.windows(2).all(|pair| !(1..picks.row.len).contains(&(pair[1][0] - pair[0][0])));
    Ok(lie_apart.then_some(runs))
}

/// Combines the [`sorted_runs`] of `len` values that go to each place, in parallel, and touches no other place.
fn combine_runs<T: Stored, Wide: Number>(
    target: &mut [T],
    values: &[T],
    runs: &[SortedRun],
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
                for (number, &[.., dense]) in equal.iter().enumerate() {
                    if let Some([.., later]) = equal.get(number + AHEAD) {
                        prefetch_run(values.as_ptr().wrapping_add(later + first), wide.len());
                    }
                    wide.iter_mut().zip(&values[dense + first..]).for_each(|(wide, &new)| *wide = combine(*wide, new));
                }
                part.iter_mut().zip(wide).for_each(|(new, wide)| *new = narrow(*wide));
            }
        }
    });
}
