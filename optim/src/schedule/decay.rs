//! Rates that fall by factors or by a power.

use super::{Schedule, progress};
use crate::checks::{check_lr, check_non_negative};
use wengert_core::{Result, ensure, named};

/// A rate that is multiplied by a factor at fixed intervals.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::StepDecay::new(1.0, 2, 0.5)?;
/// assert_eq!([0, 1, 2, 3, 4].map(|step| schedule.lr(step)), [1.0, 1.0, 0.5, 0.5, 0.25]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "StepLR", alias = "ExponentialLR")]
#[derive(Clone, Debug)]
pub struct StepDecay {
    lr: f64,
    step_size: usize,
    gamma: f64,
}

impl StepDecay {
    /// The rate starts at `lr`, and is multiplied by `gamma` after every `step_size` steps, which must be at least 1.
    pub fn new(lr: f64, step_size: usize, gamma: f64) -> Result<Self> {
        named("StepDecay", || {
            check_lr(lr)?;
            check_non_negative([("gamma", gamma)])?;
            ensure!(step_size > 0, Value, "step_size must be at least 1, but is 0");
            Ok(Self { lr, step_size, gamma })
        })
    }
}

impl Schedule for StepDecay {
    fn lr(&self, step: usize) -> f64 {
        self.lr * self.gamma.powf((step / self.step_size) as f64)
    }
}

/// A rate that is multiplied by a factor at each milestone step.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::MultiStep::new(1.0, [1, 3], 0.5)?;
/// assert_eq!([0, 1, 2, 3].map(|step| schedule.lr(step)), [1.0, 0.5, 0.5, 0.25]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "MultiStepLR")]
#[derive(Clone, Debug)]
pub struct MultiStep {
    lr: f64,
    milestones: Vec<usize>,
    gamma: f64,
}

impl MultiStep {
    /// The rate starts at `lr`, and is multiplied by `gamma` from each of the `milestones` on, which may be in any
    /// order.
    pub fn new(lr: f64, milestones: impl IntoIterator<Item = usize>, gamma: f64) -> Result<Self> {
        named("MultiStep", || check_lr(lr).and(check_non_negative([("gamma", gamma)])))?;
        Ok(Self { lr, milestones: milestones.into_iter().collect(), gamma })
    }
}

impl Schedule for MultiStep {
    fn lr(&self, step: usize) -> f64 {
        self.lr * self.gamma.powf(self.milestones.iter().filter(|&&milestone| milestone <= step).count() as f64)
    }
}

/// A rate that decays polynomially to 0, and then stays there.
///
/// ```
/// # use wengert::prelude::*;
/// let schedule = optim::Polynomial::new(1.0, 2, 2.0)?;
/// assert_eq!([0, 1, 2, 3].map(|step| schedule.lr(step)), [1.0, 0.25, 0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "PolynomialLR")]
#[derive(Clone, Debug)]
pub struct Polynomial {
    lr: f64,
    steps: usize,
    power: f64,
}

impl Polynomial {
    /// The rate is `lr * (1 - step / steps) ^ power`.
    #[doc(alias = "total_iters")]
    pub fn new(lr: f64, steps: usize, power: f64) -> Result<Self> {
        named("Polynomial", || check_lr(lr).and(check_non_negative([("power", power)])))?;
        Ok(Self { lr, steps, power })
    }
}

impl Schedule for Polynomial {
    fn lr(&self, step: usize) -> f64 {
        self.lr * (1.0 - progress(step as f64, self.steps as f64).min(1.0)).powf(self.power)
    }
}
