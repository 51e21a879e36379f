//! Stochastic gradient descent.

use crate::checks::check_non_negative;
use crate::rule::Undo;
use crate::stepper::optimizer;
use crate::stepper::rows::Rows;
use crate::{Rule, Update};
use wengert_core::{Result, ensure};
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::options;

optimizer! {
    /// Stochastic gradient descent, with momentum and weight decay as PyTorch has them.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 2.0]).with_grad();
    /// let mut optimizer = optim::Sgd::new_with([&x], optim::SgdOptions::new(0.25).momentum(0.9))?;
    /// x.square()?.sum(..)?.backward()?;
    /// optimizer.step()?;
    /// assert_eq!(x, Tensor::new([0.5, 1.0]));
    /// # Ok::<(), Error>(())
    /// ```
    Sgd(SgdOptions)
}

options! {
    /// Options of [`Sgd`]. `new` takes the learning rate.
    SgdOptions(lr: f64) {
        /// The momentum factor, by which each step multiplies the momentum buffer; 0 by default.
        momentum: f64 = 0.0;
        /// Each gradient after the first is multiplied by `1 - dampening` before it is added to the momentum buffer; 0
        /// by default.
        dampening: f64 = 0.0;
        /// Uses Nesterov's momentum, which needs a momentum and no dampening; off by default.
        nesterov: bool = false;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for SgdOptions {
    const NAME: &str = "Sgd";
    const UNDO: Undo = Undo::Needless;

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let Self { nesterov, weight_decay, maximize, .. } = *self;
        let momentum = update.momentum.unwrap_or(self.momentum);
        let share = if update.step == 1 { 1.0 } else { 1.0 - self.dampening };
        let direction =
            if self.has_momentum() { Direction::Velocity { momentum, share, nesterov } } else { Direction::Gradient };
        update.fused_step(OptimizerStep { maximize, weight_decay, direction, lr: update.lr, shrink: 1.0 })
    }

    fn moments(&self) -> &[&str] {
        if self.has_momentum() { &["momentum_buffer"] } else { &[] }
    }

    fn check(&self) -> Result<()> {
        let Self { momentum, dampening, weight_decay, .. } = *self;
        check_non_negative([("momentum", momentum), ("dampening", dampening), ("weight_decay", weight_decay)])?;
        ensure!(
            !self.nesterov || (momentum > 0.0 && dampening == 0.0),
            Value,
            "nesterov needs a momentum above 0 and a dampening of 0, not {momentum} and {dampening}"
        );
        Ok(())
    }

    fn rows(&self) -> Rows {
        if self.has_momentum() || self.weight_decay != 0.0 { Rows::All } else { Rows::Stored }
    }

    fn has_momentum(&self) -> bool {
        self.momentum > 0.0
    }
}
