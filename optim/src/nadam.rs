//! Adam with Nesterov's momentum.

use crate::checks::{check_betas, check_non_negative};
use crate::rule::widened_copy;
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::{Tensor, options};

optimizer! {
    /// [`Adam`](crate::Adam) with Nesterov's momentum, which rises slowly to the first beta (Dozat, 2016).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -2.0]).with_grad();
    /// let (mut optimizer, loss) = (optim::NAdam::new([&x], 0.1)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    NAdam(NAdamOptions)
}

options! {
    /// Options of [`NAdam`]. `new` takes the learning rate.
    NAdamOptions(lr: f64) {
        /// The decay rates of the running means of the gradient and of its square; `(0.9, 0.999)` by default.
        betas: (f64, f64) = (0.9, 0.999);
        /// Added to the denominator; `1e-8` by default.
        eps: f64 = 1e-8;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// How fast the momentum rises; `4e-3` by default.
        momentum_decay: f64 = 4e-3;
        /// Makes the weight decay shrink the parameters directly, as in [`AdamW`](crate::AdamW); off by default.
        decoupled_weight_decay: bool = false;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for NAdamOptions {
    const NAME: &str = "NAdam";

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let (first, second, step) = (update.momentum.unwrap_or(self.betas.0), self.betas.1, update.step as f64);
        let coupled = if self.decoupled_weight_decay { 0.0 } else { self.weight_decay };
        let (parameter, gradient, [mean, squares]) = update.real_parts(self.maximize, coupled)?;
        if self.decoupled_weight_decay {
            parameter.mul_(1.0 - update.lr * self.weight_decay)?;
        }
        let [now, next] = [step, step + 1.0].map(|step| first * (1.0 - 0.5 * 0.96f64.powf(step * self.momentum_decay)));
        let product: f64 = update.moments[2].mul_(now)?.item()?;
        mean.lerp_(&gradient, 1.0 - first)?;
        squares.lerp_(&gradient.square()?, 1.0 - second)?;
        let ahead = gradient.mul((1.0 - now) / (1.0 - product))?.add_(mean.mul(next / (1.0 - product * next))?)?;
        let denominator = squares.div(1.0 - second.powf(step))?.sqrt_()?.add_(self.eps)?;
        parameter.sub_(ahead.div_(denominator)?.mul_(update.lr)?).map(drop)
    }

    fn moments(&self) -> &[&str] {
        &["exp_avg", "exp_avg_sq", "mu_product"]
    }

    fn start(&self, name: &str, parameter: &Tensor) -> Result<Tensor> {
        if name == "mu_product" { Ok(Tensor::new(1.0)) } else { widened_copy(parameter)?.zero_() }
    }

    fn check(&self) -> Result<()> {
        check_betas(self.betas)?;
        check_non_negative([
            ("eps", self.eps),
            ("weight_decay", self.weight_decay),
            ("momentum_decay", self.momentum_decay),
        ])
    }

    fn has_momentum(&self) -> bool {
        true
    }
}
