//! The one-cycle policy.

use super::{Schedule, half_cosine, line, progress};
use crate::checks::{check_below_one, check_lr, check_share};
use wengert_core::{Result, ensure, named};
use wengert_ops::options;

/// The shape of each phase of a [`OneCycle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Anneal {
    /// Half a wave of a cosine.
    Cosine,
    /// A straight line.
    Linear,
}

options! {
    /// Options of [`OneCycle::new_with`].
    OneCycleOptions {
        /// The fraction of the steps in which the rate rises; `0.3` by default.
        pct_start: f64 = 0.3;
        /// [`Anneal::Cosine`] by default.
        anneal_strategy: Anneal = Anneal::Cosine;
        /// The initial rate is `max_lr` divided by this; 25 by default.
        div_factor: f64 = 25.0;
        /// The final rate is the initial rate divided by this; `1e4` by default.
        final_div_factor: f64 = 1e4;
        /// Uses three phases: the rate rises, falls back to the initial rate just as fast, and then falls to the final
        /// rate; off by default.
        three_phase: bool = false;
        /// The momentum at the peak of the rate; `0.85` by default.
        base_momentum: f64 = 0.85;
        /// The momentum at both ends; `0.95` by default.
        max_momentum: f64 = 0.95;
    }
}

/// The one-cycle policy: the rate rises to a peak, falls to far below its initial value, and stays there. The momentum
/// moves in the opposite direction.
///
/// ```
/// # use wengert::prelude::*;
/// # let model = nn::Linear::new(1, 1)?;
/// let schedule = optim::OneCycle::new(0.1, 100)?;
/// let mut optimizer = optim::Sgd::new_with(model.parameters(), optim::SgdOptions::new(0.1).momentum(0.9))?;
/// for step in 0..100 {
///     optimizer.set_lr(schedule.lr(step));
///     optimizer.set_momentum(schedule.momentum(step))?;
///     // Forward, backward and the optimizer's step.
/// }
/// assert_eq!((schedule.lr(29), schedule.momentum(29)), (0.1, 0.85));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "OneCycleLR")]
#[derive(Clone, Debug)]
pub struct OneCycle {
    max_lr: f64,
    steps: usize,
    options: OneCycleOptions,
}

impl OneCycle {
    /// A cycle that peaks at `max_lr`, over `steps` steps, of which there must be at least one.
    pub fn new(max_lr: f64, steps: usize) -> Result<Self> {
        Self::new_with(max_lr, steps, OneCycleOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(max_lr: f64, steps: usize, options: OneCycleOptions) -> Result<Self> {
        named("OneCycle", || {
            check_lr(max_lr)?;
            ensure!(steps > 0, Value, "the number of steps must be at least 1, but is 0");
            check_share("pct_start", options.pct_start)?;
            for (name, factor) in [("div_factor", options.div_factor), ("final_div_factor", options.final_div_factor)] {
                ensure!(factor > 0.0, Value, "{name} must be above 0, but is {factor}");
            }
            check_below_one("base_momentum", options.base_momentum)?;
            check_below_one("max_momentum", options.max_momentum)?;
            Ok(Self { max_lr, steps, options })
        })
    }

    /// The momentum for `step`. Pass it to [`set_momentum`](crate::Optimizer::set_momentum) to get the behaviour of
    /// PyTorch's `cycle_momentum`, which is on by default there.
    pub fn momentum(&self, step: usize) -> f64 {
        let OneCycleOptions { base_momentum, max_momentum, .. } = self.options;
        self.between([max_momentum, base_momentum, max_momentum], step)
    }

    fn between(&self, [first, peak, last]: [f64; 3], step: usize) -> f64 {
        let anneal = if self.options.anneal_strategy == Anneal::Cosine { half_cosine } else { line };
        let (top, end) = (self.options.pct_start * self.steps as f64 - 1.0, (self.steps - 1) as f64);
        let (back, back_value) = if self.options.three_phase { (2.0 * top, first) } else { (top, peak) };
        let step = end.min(step as f64);
        match step {
            _ if step <= top => anneal(first, peak, progress(step, top)),
            _ if step <= back => anneal(peak, first, progress(step - top, back - top)),
            _ => anneal(back_value, last, progress(step - back, end - back)),
        }
    }
}

impl Schedule for OneCycle {
    fn lr(&self, step: usize) -> f64 {
        let first = self.max_lr / self.options.div_factor;
        self.between([first, self.max_lr, first / self.options.final_div_factor], step)
    }
}
