//! Scatters. Each element takes its values in the order of the picks, at any thread count.

use super::picks::{AHEAD, Picks, Row, Run, prefetch_run};
use super::{all_within, widened};
use crate::number::{self, with_reduction};
use crate::{pool, with_size};
use smallvec::SmallVec;
use std::ops::Range;
use wengert_core::axes::Axis;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Complex, DType, Element, Layout, Result, Stored, Target, bf16, f16, with_element};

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
    let rounds = matches!(reduction, Reduction::Sum | Reduction::Prod);
    let long = rounds && matches!(dtype, DType::F32 | DType::ComplexF32) && widened::is_needed(&picks)?;
    match dtype {
        DType::F16 => return widened::scatter::<f16, f64>(memory, values, &picks, reduction),
        DType::BF16 => return widened::scatter::<bf16, f64>(memory, values, &picks, reduction),
        DType::F32 if long => return widened::scatter::<f32, f64>(memory, values, &picks, reduction),
        DType::ComplexF32 if long => {
            return widened::scatter::<Complex<f32>, Complex<f64>>(memory, values, &picks, reduction);
        }
        _ => {}
    }
    with_element!(dtype, [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F32, F64, ComplexF32, ComplexF64], E => {
        type T = <E as Element>::Stored;
        with_reduction!(reduction, T, combine => scatter_as::<T, T>(elements(memory), values.memory(), &picks, combine));
    }, else unreachable!("16-bit floats are done"));
    Ok(())
}

pub(super) fn elements<T: Stored>(bytes: &mut [u8]) -> &mut [T] {
    let whole = bytes.len() / size_of::<T>() * size_of::<T>();
    bytemuck::cast_slice_mut(&mut bytes[..whole])
}

/// From this length on, copying a run costs more than locating it, so a scatter gains from threads.
pub(super) const LONG_RUN: usize = 16;

/// One task of a scatter: it applies those of a range of the picks that lie in its range of the target.
struct Share {
    picks: Range<usize>,
    target: Range<usize>,
}

/// Divides a scatter into a target of `len` elements. The ranges of the target ascend and do not overlap.
fn shares(picks: &Picks, len: usize) -> SmallVec<[Share; 4]> {
    let (count, threads) = (picks.count(), pool::num_threads());
    let is_large = count >= 2 * pool::GRAIN && threads > 1;
    if let Some((slabs, stride)) = is_large.then(|| slabs(picks)).flatten() {
        let (per_task, start) = (slabs.div_ceil(4 * threads), picks.starts[0] as usize);
        let share = |first: usize| {
            let end = slabs.min(first + per_task);
            Share {
                picks: count / slabs * first..count / slabs * end,
                target: start + first * stride..len.min(start + end * stride),
            }
        };
        return (0..slabs).step_by(per_task).map(share).collect();
    }
    // Each thread scans every run and applies those in its part of the target.
    let step = if is_large && picks.are_runs() && picks.row.len >= LONG_RUN { len.div_ceil(threads) } else { len };
    (0..len).step_by(step).map(|start| Share { picks: 0..count, target: start..len.min(start + step) }).collect()
}

/// The length and the stride of the outermost axis, if each of its items picks from a slab of the target of its own, as
/// each row does in a scatter along the columns.
fn slabs(picks: &Picks) -> Option<(usize, usize)> {
    let (outermost, inner) = picks.outer.0.split_first()?;
    let extent = |axis: &Axis<3>| Some((axis.len - 1) * usize::try_from(axis.strides[0]).ok()?);
    let reach: usize = inner.iter().chain([&picks.row]).map(extent).sum::<Option<_>>()?;
    let stride = usize::try_from(outermost.strides[0]).ok().filter(|&stride| stride > reach)?;
    all_within(picks.offsets, 0..(stride - reach) as i64).then_some((outermost.len, stride))
}

pub(super) fn scatter_as<T: Stored, V: Stored>(
    mut target: &mut [T],
    values: &[V],
    picks: &Picks,
    combine: impl Fn(T, V) -> T + Sync,
) {
    let (mut done, mut parts) = (0, SmallVec::<[_; 4]>::new());
    for share in shares(picks, target.len()) {
        let part = target.split_off_mut(..share.target.end - done).expect("the shares lie within the target");
        let (skipped, end) = (share.target.start - done, share.target.end);
        parts.push((share, &mut part[skipped..]));
        done = end;
    }
    for_each_part(&mut parts, &|share, part| {
        let start = share.target.start;
        if !picks.are_runs() {
            return picks.for_rows_in::<&mut dyn FnMut(Row)>(share.picks.clone(), &mut |row| {
                let (part, values) = (&mut *part, values);
                row.for_each(|picked, dense| part[picked - start] = combine(part[picked - start], values[dense]));
            });
        }
        picks.for_runs(share.picks.clone(), share.target.clone(), &mut |runs| {
            for (number, &Run { picked, dense, len }) in runs.iter().enumerate() {
                if let Some(later) = runs.get(number + AHEAD) {
                    prefetch_run(part.as_ptr().wrapping_add(later.picked - start), later.len);
                    prefetch_run(values.as_ptr().wrapping_add(later.dense), later.len);
                }
                let pairs = part[picked - start..][..len].iter_mut().zip(&values[dense..][..len]);
                pairs.for_each(|(old, &new)| *old = combine(*old, new));
            }
        });
    });
}

/// Runs the tasks in parallel. It is not generic over the task, to keep the many scatters small.
fn for_each_part<T: Send>(parts: &mut [(Share, &mut [T])], task: &(dyn Fn(&Share, &mut [T]) + Sync)) {
    pool::for_rows(parts.len(), pool::GRAIN, parts, |_, parts| {
        parts.iter_mut().for_each(|(share, part)| task(share, part))
    });
}
