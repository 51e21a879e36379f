//! Learning rates as functions of time.

pub(crate) mod cosine;
pub(crate) mod decay;
pub(crate) mod one_cycle;
pub(crate) mod plateau;

use std::f64::consts::PI;

/// A learning rate for each step, or for each epoch: the caller chooses the unit. A schedule has no state to save.
///
/// A closure from the step to the rate is a schedule too.
///
/// ```
/// # use wengert::prelude::*;
/// # let model = nn::Linear::new(1, 1)?;
/// let schedule = optim::Warmup::new(100, optim::Cosine::new(3e-4, 900));
/// let mut optimizer = optim::AdamW::new(model.parameters(), 3e-4)?;
/// for step in 0..1000 {
///     optimizer.set_lr(schedule.lr(step));
///     // Forward, backward and the optimizer's step.
/// }
/// assert!(optimizer.lr() < 1e-8);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "LRScheduler", alias = "LambdaLR")]
pub trait Schedule {
    /// The rate for `step`, which counts from 0.
    fn lr(&self, step: usize) -> f64;
}

impl<F: Fn(usize) -> f64> Schedule for F {
    fn lr(&self, step: usize) -> f64 {
        self(step)
    }
}

impl Schedule for Box<dyn Schedule + '_> {
    fn lr(&self, step: usize) -> f64 {
        (**self).lr(step)
    }
}

/// The fraction of `span` that has passed. An empty span counts as finished.
fn progress(passed: f64, span: f64) -> f64 {
    if span > 0.0 { passed / span } else { 1.0 }
}

/// Linear interpolation that is exactly `from` at 0 and `to` at 1, so that a rate which ends at 0 never rounds below
/// it.
fn line(from: f64, to: f64, progress: f64) -> f64 {
    from * (1.0 - progress) + to * progress
}

fn half_cosine(from: f64, to: f64, progress: f64) -> f64 {
    line(to, from, (1.0 + (PI * progress).cos()) / 2.0)
}

/// A rate that changes linearly from one value to another, and then stays constant.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::Linear::new(1.0, 0.5, 2);
/// assert_eq!([0, 1, 2, 3].map(|step| schedule.lr(step)), [1.0, 0.75, 0.5, 0.5]);
/// ```
#[doc(alias = "LinearLR")]
#[derive(Clone, Debug)]
pub struct Linear {
    from: f64,
    to: f64,
    steps: usize,
}

impl Linear {
    /// The rate is `from` at step 0, and `to` from step `steps` on.
    pub fn new(from: f64, to: f64, steps: usize) -> Self {
        Self { from, to, steps }
    }
}

impl Schedule for Linear {
    fn lr(&self, step: usize) -> f64 {
        line(self.from, self.to, progress(step as f64, self.steps as f64).min(1.0))
    }
}

/// A linear warm-up to the first rate of another schedule, which starts when the warm-up ends.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::Warmup::new(2, optim::Linear::new(1.0, 0.0, 4));
/// assert_eq!([0, 1, 2, 3, 6].map(|step| schedule.lr(step)), [0.0, 0.5, 1.0, 0.75, 0.0]);
///
/// let then_constant = optim::Warmup::new(2, |_| 1.0).start_factor(0.5);
/// assert_eq!([0, 1, 2, 3].map(|step| then_constant.lr(step)), [0.5, 0.75, 1.0, 1.0]);
/// ```
#[doc(alias = "SequentialLR")]
#[derive(Clone, Debug)]
pub struct Warmup<S> {
    steps: usize,
    start_factor: f64,
    then: S,
}

impl<S: Schedule> Warmup<S> {
    /// The rate rises for `steps` steps. Step `steps` is step 0 of `then`.
    pub fn new(steps: usize, then: S) -> Self {
        Self { steps, start_factor: 0.0, then }
    }

    /// The fraction of the full rate at which the warm-up starts; 0 by default.
    #[must_use]
    pub fn start_factor(self, start_factor: f64) -> Self {
        Self { start_factor, ..self }
    }
}

impl<S: Schedule> Schedule for Warmup<S> {
    fn lr(&self, step: usize) -> f64 {
        let factor = Linear::new(self.start_factor, 1.0, self.steps).lr(step);
        factor * self.then.lr(step.saturating_sub(self.steps))
    }
}
