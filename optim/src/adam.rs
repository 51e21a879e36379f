//! Adam, and Adam with decoupled weight decay.

use crate::checks::{check_betas, check_non_negative};
use crate::rule::Undo;
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::Result;
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::options;

optimizer! {
    /// Adam: divides the running mean of the gradient by the root of the running mean of its square.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -200.0]).with_grad();
    /// let mut optimizer = optim::Adam::new_with([&x], optim::AdamOptions::new(0.5).amsgrad(true))?;
    /// x.square()?.sum(..)?.backward()?;
    /// optimizer.step()?;
    /// wengert::approx::assert_abs_diff_eq!(x, Tensor::new([0.5, -199.5]));
    /// # Ok::<(), Error>(())
    /// ```
    Adam(AdamOptions)
}

optimizer! {
    /// [`Adam`] whose weight decay shrinks the parameters directly, and stays out of the moments.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let layer = nn::Linear::new(3, 1)?;
    /// let options = optim::AdamWOptions::new(0.01).weight_decay(0.1);
    /// let mut optimizer = optim::AdamW::new_with(layer.parameters(), options)?;
    /// let loss = || layer.forward(&Tensor::ones([3], DType::F32)?)?.sum(..);
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f32>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    AdamW(AdamWOptions)
}

/// Defines the options and the rule of a kind of Adam. The kinds differ only in their weight decay.
macro_rules! adam {
    ($name:ident, $options:ident, decoupled: $decoupled:literal, $(#[$doc:meta])* weight_decay: $default:literal) => {
        options! {
            #[doc = concat!("Options of [`", stringify!($name), "`]. `new` takes the learning rate.")]
            $options(lr: f64) {
                /// The decay rates of the running means of the gradient and of its square; `(0.9, 0.999)` by default.
                betas: (f64, f64) = (0.9, 0.999);
                /// Added to the denominator; `1e-8` by default.
                eps: f64 = 1e-8;
                $(#[$doc])*
                weight_decay: f64 = $default;
                /// Uses the maximum of the second moment so far instead of its current value (AMSGrad); off by default.
                amsgrad: bool = false;
                /// Maximizes the objective instead of minimizing it; off by default.
                maximize: bool = false;
            }
        }

        impl Rule for $options {
            const NAME: &str = stringify!($name);
            const UNDO: Undo = Undo::Needless;

            fn lr(&self) -> f64 {
                self.lr
            }

            fn update(&self, update: &Update) -> Result<()> {
                let Self { eps, weight_decay, amsgrad, maximize, .. } = *self;
                let betas = (update.momentum.unwrap_or(self.betas.0), self.betas.1);
                let bias = |beta: f64| 1.0 - beta.powf(update.step as f64);
                let direction = Direction::Adam { betas, scale: bias(betas.1).sqrt().recip(), eps, amsgrad };
                let (weight_decay, shrink) =
                    if $decoupled { (0.0, 1.0 - update.lr * weight_decay) } else { (weight_decay, 1.0) };
                update.fused_step(OptimizerStep { maximize, weight_decay, direction, lr: update.lr / bias(betas.0), shrink })
            }

            fn moments(&self) -> &[&str] {
                &["exp_avg", "exp_avg_sq", "max_exp_avg_sq"][..2 + usize::from(self.amsgrad)]
            }

            fn check(&self) -> Result<()> {
                check_betas(self.betas)?;
                check_non_negative([("eps", self.eps), ("weight_decay", self.weight_decay)])
            }

            fn has_momentum(&self) -> bool {
                true
            }
        }
    };
}

adam! {
    Adam, AdamOptions, decoupled: false,
    /// Adds this multiple of each parameter to its gradient; 0 by default.
    weight_decay: 0.0
}

adam! {
    AdamW, AdamWOptions, decoupled: true,
    /// Each step first multiplies a parameter by `1 - lr * weight_decay`; `0.01` by default.
    weight_decay: 0.01
}
