//! The discrete Fourier transform.

use rustfft::{Fft, FftDirection, FftPlanner};
use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};
use wengert_core::{Array, Complex, DType, Result, Stored, workspace};

/// Each thread caches the plans for lengths up to this, since planning takes longer than a few transforms.
const LONGEST_KEPT: usize = 1 << 16;
const PLANS_KEPT: usize = 8;

/// An upper bound on the peak memory of planning for `len`. A length with a large prime factor is transformed through
/// another that is up to four times as long.
fn planning_bytes(len: usize) -> usize {
    let mut rest = len;
    for factor in [2, 3, 5, 7, 11] {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
    }
    len.saturating_mul(2).saturating_add(rest.saturating_mul(20)).saturating_mul(size_of::<Complex<f64>>())
}

fn plan(len: usize, direction: FftDirection) -> Result<Arc<dyn Fft<f64>>> {
    thread_local! {
        static RECENT: RefCell<Vec<Arc<dyn Fft<f64>>>> = const { RefCell::new(Vec::new()) };
    }
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().position(|plan| plan.len() == len && plan.fft_direction() == direction);
        if known.is_none() {
            workspace::check_room(planning_bytes(len))?;
        }
        // Each plan gets a new planner: a planner keeps all its plans forever, and earlier plans affect later ones.
        let plan = known.map_or_else(|| FftPlanner::new().plan_fft(len, direction), |at| recent.remove(at));
        if len <= LONGEST_KEPT {
            recent.insert(0, plan.clone());
            recent.truncate(PLANS_KEPT);
        }
        Ok(plan)
    })
}

/// Runs tasks `0..count` on a thread pool.
pub type Pool = fn(count: usize, task: &(dyn Fn(usize) + Sync));

/// A transform of each lane of an array, computed in double precision.
#[derive(Clone, Copy)]
pub struct Transform {
    /// The length of the signals, to which the lanes are padded with zeros.
    pub len: usize,
    /// Whether the exponent is positive.
    pub inverse: bool,
    /// The factor of the results.
    pub scale: f64,
}

/// Lanes are transformed together up to about this many points, which stay in the cache from loading to storing.
const BLOCK: usize = 1 << 12;
/// A task has at least this many points, unless there are fewer.
const GRAIN: usize = 1 << 13;
const MOST_TASKS: usize = 64;

/// Copies lanes, which begin at the given offsets, to consecutive signals.
type Load = fn(&Array, &[usize], &mut [Complex<f64>]);

impl Transform {
    /// Transforms the last dim of `x`, which holds real or complex floats of 32 or 64 bits in any layout.
    ///
    /// `out` is contiguous and complex. Its last dim takes the first frequencies, and its others are those of `x`.
    pub fn apply(self, x: &Array, out: &mut Array, pool: Pool) -> Result<()> {
        match out.dtype() {
            _ if out.numel() == 0 => Ok(()),
            DType::ComplexF32 => self.store(x, out, pool, |z| Complex::new(z.re as f32, z.im as f32)),
            _ => self.store(x, out, pool, |z| z),
        }
    }

    fn store<T: Stored>(
        self,
        x: &Array,
        out: &mut Array,
        pool: Pool,
        round: impl Fn(Complex<f64>) -> T + Sync,
    ) -> Result<()> {
        let plan = plan(self.len, if self.inverse { FftDirection::Inverse } else { FftDirection::Forward })?;
        let load: Load = match x.dtype() {
            DType::F32 => |x, starts, to| load(x, starts, to, |x: f32| f64::from(x).into()),
            DType::F64 => |x, starts, to| load(x, starts, to, |x: f64| x.into()),
            DType::ComplexF32 => {
                |x, starts, to| load(x, starts, to, |z: Complex<f32>| Complex::new(z.re.into(), z.im.into()))
            }
            _ => |x, starts, to| load(x, starts, to, |z: Complex<f64>| z),
        };
        let kept = out.shape()[out.ndim() - 1];
        let lanes = out.numel() / kept;
        let per_task = lanes.div_ceil((lanes.saturating_mul(self.len) / GRAIN).clamp(1, MOST_TASKS));
        let per_block = (BLOCK / self.len).clamp(1, per_task);
        let task = |first: usize, out: &mut [T]| {
            let mut memory = Array::empty(&[per_block * self.len + plan.get_inplace_scratch_len()], DType::ComplexF64)?;
            let (signals, scratch) = memory.as_mut_slice().split_at_mut(per_block * self.len);
            for (first, out) in (first..).step_by(per_block).zip(out.chunks_mut(per_block * kept)) {
                let starts = Vec::from_iter((first..first + out.len() / kept).map(|lane| start_of(x, lane)));
                let signals = &mut signals[..starts.len() * self.len];
                load(x, &starts, signals);
                plan.process_with_scratch(signals, scratch);
                for (out, spectrum) in out.chunks_exact_mut(kept).zip(signals.chunks_exact(self.len)) {
                    out.iter_mut().zip(spectrum).for_each(|(out, &z)| *out = round(z * self.scale));
                }
            }
            Ok(())
        };
        let (parts, failure) =
            (Vec::from_iter(out.as_mut_slice().chunks_mut(per_task * kept).map(Mutex::new)), OnceLock::new());
        pool(parts.len(), &|number| {
            let mut part = parts[number].lock().expect("each task runs once");
            _ = task(number * per_task, &mut part).map_err(|error| failure.set(error));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// The offset in memory of the first element of a lane along the last dim.
fn start_of(x: &Array, mut lane: usize) -> usize {
    x.layout().axes().rev().skip(1).fold(x.layout().offset(), |offset, (size, stride)| {
        let position = lane % size;
        lane /= size;
        offset.wrapping_add_signed(position as isize * stride)
    })
}

/// A [`Load`] for one type of element.
fn load<T: Stored>(x: &Array, starts: &[usize], signals: &mut [Complex<f64>], widen: impl Fn(T) -> Complex<f64>) {
    let (memory, len) = (x.memory::<T>(), signals.len() / starts.len());
    let (given, stride) = x.layout().axes().next_back().expect("a signal has a dim");
    signals.chunks_exact_mut(len).for_each(|signal| signal[given..].fill(Complex::ZERO));
    if stride == 1 && given > 0 {
        for (signal, &start) in signals.chunks_exact_mut(len).zip(starts) {
            signal.iter_mut().zip(&memory[start..start + given]).for_each(|(point, &x)| *point = widen(x));
        }
        return;
    }
    // Strided lanes usually lie side by side, so a few points of each are read in turn, which share their cache lines.
    for first in (0..given).step_by(4) {
        for (signal, &start) in signals.chunks_exact_mut(len).zip(starts) {
            for (position, point) in (first..).zip(&mut signal[first..given.min(first + 4)]) {
                *point = widen(memory[start.wrapping_add_signed(position as isize * stride)]);
            }
        }
    }
}
