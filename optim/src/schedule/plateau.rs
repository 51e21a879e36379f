//! Lowering the rate when a metric stops improving.

use crate::checks::{check_below_one, check_lr, check_non_negative};
use crate::saved;
use wengert_core::{Result, ensure, named};
use wengert_io::StateDict;
use wengert_ops::{Tensor, options};

const NAME: &str = "Plateau";
const FORMAT: saved::Format = saved::Format::first(NAME);

options! {
    /// Options of [`Plateau::new_with`].
    PlateauOptions {
        /// A greater metric is a better one, as with an accuracy; off by default.
        #[doc(alias = "mode")]
        maximize: bool = false;
        /// What the rate is multiplied by; `0.1` by default.
        factor: f64 = 0.1;
        /// How many steps without an improvement are tolerated; 10 by default. The next such step lowers the rate.
        patience: usize = 10;
        /// A metric improves if it beats the best by more than this; `1e-4` by default.
        threshold: f64 = 1e-4;
        /// Whether the threshold is relative to the best metric, which should then be positive; on by default.
        #[doc(alias = "threshold_mode")]
        relative: bool = true;
        /// How many steps after a reduction do not count against the patience; 0 by default.
        cooldown: usize = 0;
        /// The rate is not lowered below this; 0 by default.
        min_lr: f64 = 0.0;
        /// A reduction by no more than this is skipped; `1e-8` by default.
        eps: f64 = 1e-8;
    }
}

/// Lowers a learning rate when a metric, such as the validation loss, has stopped improving. Unlike a
/// [`Schedule`](crate::Schedule), it has state, so save its state dict in checkpoints.
///
/// ```
/// # use wengert::prelude::*;
/// # let mut optimizer = optim::Sgd::new([Tensor::new(0.0).with_grad()], 1.0)?;
/// let mut plateau = optim::Plateau::new_with(1.0, optim::PlateauOptions::new().patience(1).factor(0.5))?;
/// for validation_loss in [3.0, 2.0, 2.5, 2.1] {
///     optimizer.set_lr(plateau.step(validation_loss));
/// }
/// assert_eq!(optimizer.lr(), 0.5);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "ReduceLROnPlateau")]
#[derive(Clone, Debug)]
pub struct Plateau {
    options: PlateauOptions,
    lr: f64,
    best: f64,
    /// Steps since the last improvement.
    bad_steps: usize,
    /// Steps of cooldown that are left.
    cooling: usize,
}

impl Plateau {
    /// A scheduler that starts at the rate `lr`, with PyTorch's defaults.
    pub fn new(lr: f64) -> Result<Self> {
        Self::new_with(lr, PlateauOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(lr: f64, options: PlateauOptions) -> Result<Self> {
        named(NAME, || {
            let PlateauOptions { maximize, factor, threshold, min_lr, eps, .. } = options;
            check_lr(lr)?;
            check_below_one("factor", factor)?;
            check_non_negative([("threshold", threshold), ("min_lr", min_lr), ("eps", eps)])?;
            let best = if maximize { f64::NEG_INFINITY } else { f64::INFINITY };
            Ok(Self { options, lr, best, bad_steps: 0, cooling: 0 })
        })
    }

    /// The present rate.
    pub fn lr(&self) -> f64 {
        self.lr
    }

    /// Takes the latest metric, and returns the rate to use next. NaN is no improvement.
    #[must_use = "give the rate to `set_lr`"]
    pub fn step(&mut self, metric: f64) -> f64 {
        let PlateauOptions { maximize, factor, patience, threshold, relative, cooldown, min_lr, eps } = self.options;
        let margin = if maximize { threshold } else { -threshold };
        let bar = if relative { self.best * (1.0 + margin) } else { self.best + margin };
        let improved = if maximize { metric > bar } else { metric < bar };
        if improved {
            self.best = metric;
        }
        self.bad_steps = if improved || self.cooling > 0 { 0 } else { self.bad_steps + 1 };
        self.cooling = self.cooling.saturating_sub(1);
        if self.bad_steps > patience {
            let lower = min_lr.max(self.lr * factor);
            if self.lr - lower > eps {
                self.lr = lower;
            }
            (self.bad_steps, self.cooling) = (0, cooldown);
        }
        self.lr
    }

    /// The rate, the best metric and the counts, with a format version.
    pub fn state_dict(&self) -> StateDict {
        let mut state = saved::begin(FORMAT);
        state.extend([("lr", self.lr), ("best", self.best)].map(|(name, number)| (name, Tensor::new(number))));
        let counts = [("bad_steps", self.bad_steps), ("cooling", self.cooling)];
        state.extend(counts.map(|(name, count)| (name, saved::count_tensor(count))));
        state
    }

    /// Resumes from a [`state_dict`](Self::state_dict), which is checked as an
    /// [optimizer's](crate::Optimizer::load_state_dict) is.
    pub fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(NAME, || {
            saved::check(FORMAT, state, &self.state_dict())?;
            let number = |name| saved::number(state, name).map(Option::unwrap_or_default);
            let count = |name| saved::count(state, name).map(Option::unwrap_or_default);
            let (lr, best) = (number("lr")?, number("best")?);
            check_lr(lr)?;
            ensure!(!best.is_nan(), Value, "the best metric in the state is NaN, which nothing can beat");
            (self.lr, self.best, self.bad_steps, self.cooling) = (lr, best, count("bad_steps")?, count("cooling")?);
            Ok(())
        })
    }
}
