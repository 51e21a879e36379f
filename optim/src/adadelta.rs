//! Adadelta.

use crate::checks::{check_non_negative, check_share};
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::options;

optimizer! {
    /// Adadelta: scales the gradient by the ratio of the root mean squares of recent updates and of recent gradients
    /// (Zeiler, 2012). Its usual learning rate is 1.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -2.0]).with_grad();
    /// let (mut optimizer, loss) = (optim::Adadelta::new([&x], 1.0)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    Adadelta(AdadeltaOptions)
}

options! {
    /// Options of [`Adadelta`]. `new` takes the learning rate.
    AdadeltaOptions(lr: f64) {
        /// The decay rate of both running means; 0.9 by default.
        rho: f64 = 0.9;
        /// Added to both means; `1e-6` by default.
        eps: f64 = 1e-6;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for AdadeltaOptions {
    const NAME: &str = "Adadelta";

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let (parameter, gradient, [squares, steps]) = update.real_parts(self.maximize, self.weight_decay)?;
        squares.lerp_(&gradient.square()?, 1.0 - self.rho)?;
        let delta = steps.add(self.eps)?.div_(squares.add(self.eps)?)?.sqrt_()?.mul_(gradient)?;
        steps.lerp_(&delta.square()?, 1.0 - self.rho)?;
        parameter.sub_(delta.mul_(update.lr)?).map(drop)
    }

    fn moments(&self) -> &[&str] {
        &["square_avg", "acc_delta"]
    }

    fn check(&self) -> Result<()> {
        check_share("rho", self.rho)?;
        check_non_negative([("eps", self.eps), ("weight_decay", self.weight_decay)])
    }
}
