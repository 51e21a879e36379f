//! Rates that follow a cosine.

use super::{Schedule, half_cosine, progress};
use crate::checks::check_lr;
use wengert_core::{Result, ensure, named};

/// Cosine annealing: half a period of a cosine, from a rate down to 0 or to [`min_lr`](Self::min_lr). Past its end the
/// cosine continues and the rate rises again, as in PyTorch.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::Cosine::new(1.0, 10).min_lr(0.5);
/// assert_eq!([0, 5, 10].map(|step| schedule.lr(step)), [1.0, 0.75, 0.5]);
/// ```
#[doc(alias = "CosineAnnealingLR")]
#[derive(Clone, Debug)]
pub struct Cosine {
    lr: f64,
    min_lr: f64,
    steps: usize,
}

impl Cosine {
    /// The rate is `lr` at step 0, and lowest at step `steps`.
    pub fn new(lr: f64, steps: usize) -> Self {
        Self { lr, min_lr: 0.0, steps }
    }

    /// The rate at the end; 0 by default.
    #[doc(alias = "eta_min")]
    #[must_use]
    pub fn min_lr(self, min_lr: f64) -> Self {
        Self { min_lr, ..self }
    }
}

impl Schedule for Cosine {
    fn lr(&self, step: usize) -> f64 {
        half_cosine(self.lr, self.min_lr, progress(step as f64, self.steps as f64))
    }
}

/// [`Cosine`] annealing that returns to the full rate after each cycle (Loshchilov and Hutter, 2017).
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::CosineRestarts::new(1.0, 2, 2)?;
/// assert_eq!([0, 1, 2, 4, 6].map(|step| schedule.lr(step)), [1.0, 0.5, 1.0, 0.5, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "CosineAnnealingWarmRestarts")]
#[derive(Clone, Debug)]
pub struct CosineRestarts {
    first: Cosine,
    growth: usize,
}

impl CosineRestarts {
    /// The first cycle has `steps` steps, and each later one is `growth` times as long as the last. Both are at least
    /// 1.
    #[doc(alias = "T_0", alias = "T_mult")]
    pub fn new(lr: f64, steps: usize, growth: usize) -> Result<Self> {
        named("CosineRestarts", || {
            check_lr(lr)?;
            ensure!(
                steps > 0 && growth > 0,
                Value,
                "steps and growth must be at least 1, but are {steps} and {growth}"
            );
            Ok(Self { first: Cosine::new(lr, steps), growth })
        })
    }

    /// The rate that each cycle falls toward; 0 by default.
    #[doc(alias = "eta_min")]
    #[must_use]
    pub fn min_lr(self, min_lr: f64) -> Self {
        Self { first: self.first.min_lr(min_lr), ..self }
    }
}

impl Schedule for CosineRestarts {
    fn lr(&self, mut step: usize) -> f64 {
        let mut steps = self.first.steps;
        while self.growth > 1 && step >= steps {
            (step, steps) = (step - steps, steps.saturating_mul(self.growth));
        }
        Cosine { steps, ..self.first }.lr(step % steps)
    }
}
