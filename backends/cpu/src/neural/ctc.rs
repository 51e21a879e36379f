//! Connectionist temporal classification, by the forward-backward algorithm on logarithms in `f64`.
//!
//! The states of a sample are its labels with a blank before, between and after them. A path stays in its state at
//! each step, moves on by one, or skips a blank between two different labels.

use crate::simd::vectorized;
use crate::{Cpu, math, pool};
use std::ops::Range;
use wengert_core::backend::neural::Ctc;
use wengert_core::kernel::BadData;
use wengert_core::{Array, Backend, DType, Result, shape};

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// The validated inputs.
struct Batch {
    log_probs: Array,
    labels: Array,
    /// For each sample, its number of steps and where its labels lie.
    samples: Vec<(usize, Range<usize>)>,
    blank: usize,
    time: usize,
    classes: usize,
}

impl Batch {
    fn new(ctc: Ctc, inputs: &[Array]) -> Result<Self> {
        let (log_probs, blank) = (Cpu.contiguous(&inputs[0], DType::F64)?, ctc.blank);
        let [labels, steps, lengths] = [1, 2, 3].map(|input| Cpu.contiguous(&inputs[input], DType::I64));
        let (labels, steps, lengths) = (labels?, steps?, lengths?);
        let (time, classes, padded) = (log_probs.shape()[1], log_probs.shape()[2], labels.shape().get(1).copied());
        let (mut samples, mut start) = (Vec::new(), 0);
        for (&steps, &len) in steps.as_slice::<i64>().iter().zip(lengths.as_slice::<i64>()) {
            let room = padded.unwrap_or(labels.numel() - start);
            check_up_to(BadData::InputLength, steps, time)?;
            check_up_to(BadData::TargetLength, len, room)?;
            let own = start..start + len as usize;
            let is_bad = |&&label: &&i64| !(0..classes as i64).contains(&label) || label == blank as i64;
            if let Some(&label) = labels.as_slice::<i64>()[own.clone()].iter().find(is_bad) {
                return Err(BadData::Label.error(label, classes as i64));
            }
            start += padded.unwrap_or(own.len());
            samples.push((steps as usize, own));
        }
        if start != labels.numel() {
            return Err(BadData::TotalLength.error(start as i64, labels.numel() as i64));
        }
        Ok(Self { log_probs, labels, samples, blank, time, classes })
    }

    /// The log-probabilities of a sample at each of its steps.
    fn frames(&self, sample: usize) -> impl DoubleEndedIterator<Item = &[f64]> {
        let start = sample * self.time * self.classes;
        self.log_probs.as_slice()[start..][..self.samples[sample].0 * self.classes].chunks_exact(self.classes)
    }

    /// The class of each state of a sample.
    fn states(&self, sample: usize) -> Vec<usize> {
        let labels = &self.labels.as_slice::<i64>()[self.samples[sample].1.clone()];
        labels.iter().flat_map(|&label| [self.blank, label as usize]).chain([self.blank]).collect()
    }

    /// The most states that a sample has.
    fn most_states(&self) -> usize {
        2 * self.samples.iter().map(|(_, labels)| labels.len()).max().unwrap_or(0) + 1
    }

    /// Refuses unless each thread has memory for the states, the paths and the frames of a sample.
    fn check_room(&self) -> Result<()> {
        pool::check_room_for_tasks(self.most_states().saturating_add(self.time), 48)
    }

    /// The approximate cost of one sweep over a sample.
    fn work(&self) -> usize {
        self.time.saturating_mul(64 * self.most_states())
    }
}

fn check_up_to(bad: BadData, value: i64, most: usize) -> Result<()> {
    if (0..=most as i64).contains(&value) { Ok(()) } else { Err(bad.error(value, most as i64)) }
}

#[inline(always)]
fn log_sum_exp([a, b, c]: [f64; 3]) -> f64 {
    let max = a.max(b).max(c);
    let shift = if max == IMPOSSIBLE { 0.0 } else { max };
    // A term this far below the greatest cannot change the sum. The bound keeps slow subnormal numbers out.
    let scaled = std::convert::identity(
        #[inline(always)]
        |term: f64| math::exp(math::within(term - shift, (-100.0, 0.0))),
    );
    math::log(scaled(a) + scaled(b) + scaled(c)) + max
}

/// The forward recursion over `frames`. Returns the log-probability of all paths through `states`. At each step,
/// `visit` gets the log-probability of arriving in each state, before that step's frame is added.
fn sweep<'a>(states: &[usize], frames: impl Iterator<Item = &'a [f64]>, mut visit: impl FnMut(usize, &[f64])) -> f64 {
    let can_skip = Vec::from_iter((0..states.len()).map(|state| state >= 2 && states[state] != states[state - 2]));
    // Two impossible states come first, so that each real one has two predecessors.
    let (mut paths, mut arrivals) = (vec![IMPOSSIBLE; states.len() + 2], vec![IMPOSSIBLE; states.len()]);
    paths[2] = 0.0;
    for (step, frame) in frames.enumerate() {
        advance(&paths, &can_skip, &mut arrivals);
        visit(step, &arrivals);
        for ((path, arrival), &class) in paths[2..].iter_mut().zip(&arrivals).zip(states) {
            *path = arrival + frame[class];
        }
    }
    log_sum_exp([IMPOSSIBLE, paths[states.len()], paths[states.len() + 1]])
}

/// Sums for each state the `paths` that stay in it, that move on to it, and that skip to it.
fn advance(paths: &[f64], can_skip: &[bool], arrivals: &mut [f64]) {
    vectorized! {
        let predecessors = paths.iter().zip(&paths[1..]).zip(&paths[2..]);
        for ((arrival, &can_skip), ((&skip, &step), &stay)) in arrivals.iter_mut().zip(can_skip).zip(predecessors) {
            *arrival = log_sum_exp([if can_skip { skip } else { IMPOSSIBLE }, step, stay]);
        }
    }
}

pub(crate) fn losses(ctc: Ctc, inputs: &[Array]) -> Result<Array> {
    let batch = Batch::new(ctc, inputs)?;
    let mut out = Array::empty(&[batch.samples.len()], DType::F64)?;
    batch.check_room()?;
    pool::for_rows(batch.samples.len(), batch.work(), out.as_mut_slice::<f64>(), |samples, out| {
        for (sample, out) in samples.zip(out) {
            let total = sweep(&batch.states(sample), batch.frames(sample), |_, _| ());
            *out = if ctc.zero_infinity && total == IMPOSSIBLE { 0.0 } else { -total };
        }
    });
    Cpu.cast(&out, inputs[0].dtype())
}

pub(crate) fn derivative(ctc: Ctc, inputs: &[Array]) -> Result<Array> {
    let batch = Batch::new(ctc, inputs)?;
    let (count, table) = (batch.samples.len(), shape::checked_numel(&[batch.time, batch.most_states()])?);
    let mut out = Array::empty(batch.log_probs.shape(), DType::F64)?;
    if out.numel() > 0 {
        let mut arrivals = Array::empty(&[count, table], DType::F64)?;
        batch.check_room()?;
        let both = (out.as_mut_slice::<f64>(), arrivals.as_mut_slice::<f64>());
        pool::for_rows(count, batch.work(), both, |samples, (out, arrivals)| {
            for (sample, out) in samples.zip(out.chunks_exact_mut(batch.time * batch.classes)) {
                sample_derivative(&batch, sample, ctc.zero_infinity, arrivals, out);
            }
        });
    }
    Cpu.cast(&out, inputs[0].dtype())
}

/// Writes, for each step and class, minus the posterior probability that a path emits that class at that step.
fn sample_derivative(batch: &Batch, sample: usize, zero_infinity: bool, arrivals: &mut [f64], out: &mut [f64]) {
    let (mut states, frames) = (batch.states(sample), batch.frames(sample).collect::<Vec<_>>());
    let width = states.len();
    let total = sweep(&states, batch.frames(sample), |step, paths| {
        arrivals[step * width..][..width].copy_from_slice(paths);
    });
    out.fill(0.0);
    if total == IMPOSSIBLE {
        return out[..frames.len() * batch.classes].fill(if zero_infinity { 0.0 } else { f64::NAN });
    }
    states.reverse();
    sweep(&states, batch.frames(sample).rev(), |steps_left, departures| {
        let step = frames.len() - 1 - steps_left;
        let arrivals = arrivals[step * width..][..width].iter().rev();
        for ((&class, arrival), departure) in states.iter().zip(arrivals).zip(departures) {
            out[step * batch.classes + class] -= (arrival + frames[step][class] + departure - total).exp();
        }
    });
}
