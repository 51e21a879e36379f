//! RMSprop.

use crate::checks::{check_non_negative, check_share};
use crate::rule::Undo;
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::options;

optimizer! {
    /// RMSprop: divides the gradient by the root of a running mean of its square.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -20.0]).with_grad();
    /// let mut optimizer = optim::RmsProp::new_with([&x], optim::RmsPropOptions::new(0.01).momentum(0.9))?;
    /// x.square()?.sum(..)?.backward()?;
    /// optimizer.step()?;
    /// wengert::approx::assert_abs_diff_eq!(x, Tensor::new([0.9, -19.9]));
    /// # Ok::<(), Error>(())
    /// ```
    RmsProp(RmsPropOptions)
}

options! {
    /// Options of [`RmsProp`]. `new` takes the learning rate.
    RmsPropOptions(lr: f64) {
        /// The decay rate of the running mean of the square; `0.99` by default.
        alpha: f64 = 0.99;
        /// Added to the denominator; `1e-8` by default.
        eps: f64 = 1e-8;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// The momentum factor; 0 by default.
        momentum: f64 = 0.0;
        /// Divides by the standard deviation of the gradient, not by its root mean square; off by default.
        centered: bool = false;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for RmsPropOptions {
    const NAME: &str = "RmsProp";
    const UNDO: Undo = Undo::Needless;

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let Self { alpha, eps, weight_decay, centered, maximize, .. } = *self;
        let momentum = self.has_momentum().then_some(update.momentum.unwrap_or(self.momentum));
        let direction = Direction::Normalized { keep: alpha, share: 1.0 - alpha, eps, centered, momentum };
        update.fused_step(OptimizerStep { maximize, weight_decay, direction, lr: update.lr, shrink: 1.0 })
    }

    fn moments(&self) -> &[&str] {
        match (self.centered, self.has_momentum()) {
            (false, false) => &["square_avg"],
            (false, true) => &["square_avg", "momentum_buffer"],
            (true, false) => &["square_avg", "grad_avg"],
            (true, true) => &["square_avg", "grad_avg", "momentum_buffer"],
        }
    }

    fn check(&self) -> Result<()> {
        check_share("alpha", self.alpha)?;
        check_non_negative([("eps", self.eps), ("weight_decay", self.weight_decay), ("momentum", self.momentum)])
    }

    fn has_momentum(&self) -> bool {
        self.momentum > 0.0
    }
}
