//! Rectified Adam.

use crate::checks::{check_betas, check_non_negative};
use crate::rule::Undo;
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::options;

optimizer! {
    /// Rectified [`Adam`](crate::Adam), which needs no warm-up: it steps by the momentum alone until the estimate of
    /// the second moment is reliable (Liu and others, 2020).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -2.0]).with_grad();
    /// let (mut optimizer, loss) = (optim::RAdam::new([&x], 0.1)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    RAdam(RAdamOptions)
}

options! {
    /// Options of [`RAdam`]. `new` takes the learning rate.
    RAdamOptions(lr: f64) {
        /// The decay rates of the running means of the gradient and of its square; `(0.9, 0.999)` by default.
        betas: (f64, f64) = (0.9, 0.999);
        /// Added to the denominator; `1e-8` by default.
        eps: f64 = 1e-8;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// Makes the weight decay shrink the parameters directly, as in [`AdamW`](crate::AdamW); off by default.
        decoupled_weight_decay: bool = false;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for RAdamOptions {
    const NAME: &str = "RAdam";
    const UNDO: Undo = Undo::Needless;

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let Self { eps, weight_decay, maximize, .. } = *self;
        let (betas, step) = ((update.momentum.unwrap_or(self.betas.0), self.betas.1), update.step as f64);
        let bias = |beta: f64| 1.0 - beta.powf(step);
        // The length of the plain moving average that is most like the exponential one, in the limit and now.
        let longest = 2.0 / (1.0 - betas.1) - 1.0;
        let length = longest - 2.0 * step * betas.1.powf(step) / bias(betas.1);
        let variance = |length: f64| (length - 4.0) * (length - 2.0) / length;
        let (factor, scale, eps) = match length > 5.0 {
            true => ((variance(length) / variance(longest) * bias(betas.1)).sqrt(), 1.0, eps),
            // This denominator is 1.
            false => (1.0, 0.0, 1.0),
        };
        let (weight_decay, shrink) =
            if self.decoupled_weight_decay { (0.0, 1.0 - update.lr * weight_decay) } else { (weight_decay, 1.0) };
        let (direction, lr) =
            (Direction::Adam { betas, scale, eps, amsgrad: false }, update.lr * factor / bias(betas.0));
        update.fused_step(OptimizerStep { maximize, weight_decay, direction, lr, shrink })
    }

    fn moments(&self) -> &[&str] {
        &["exp_avg", "exp_avg_sq"]
    }

    fn check(&self) -> Result<()> {
        check_betas(self.betas)?;
        check_non_negative([("eps", self.eps), ("weight_decay", self.weight_decay)])
    }

    fn has_momentum(&self) -> bool {
        true
    }
}
