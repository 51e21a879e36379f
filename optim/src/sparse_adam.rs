//! Adam on the rows that have a gradient.

use crate::checks::{check_betas, check_non_negative};
use crate::rule::Undo;
use crate::stepper::optimizer;
use crate::stepper::rows::Rows;
use crate::{Rule, Update};
use wengert_core::{Result, ensure};
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::{Tensor, options};

optimizer! {
    /// [`Adam`](crate::Adam) that leaves a row and its moments alone in a step where its gradient is all zeros.
    ///
    /// With a [sparse gradient](Tensor::sparse_grad), a step costs only as much as the rows that were looked up. A
    /// dense gradient gives the same result.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1.0, -2.0], [0.0, 0.0]]).with_grad();
    /// let (mut optimizer, loss) = (optim::SparseAdam::new([&x], 0.1)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    SparseAdam(SparseAdamOptions)
}

options! {
    /// Options of [`SparseAdam`]. `new` takes the learning rate.
    SparseAdamOptions(lr: f64) {
        /// The decay rates of the running means of the gradient and of its square; `(0.9, 0.999)` by default.
        betas: (f64, f64) = (0.9, 0.999);
        /// Added to the denominator; `1e-8` by default.
        eps: f64 = 1e-8;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for SparseAdamOptions {
    const NAME: &str = "SparseAdam";
    const UNDO: Undo = Undo::Needless;

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let Self { eps, maximize, .. } = *self;
        let betas = (update.momentum.unwrap_or(self.betas.0), self.betas.1);
        let bias = |beta: f64| 1.0 - beta.powf(update.step as f64);
        let direction = Direction::Adam { betas, scale: 1.0, eps, amsgrad: false };
        let lr = update.lr * bias(betas.1).sqrt() / bias(betas.0);
        update.fused_step(OptimizerStep { maximize, weight_decay: 0.0, direction, lr, shrink: 1.0 })
    }

    fn moments(&self) -> &[&str] {
        &["exp_avg", "exp_avg_sq"]
    }

    fn check(&self) -> Result<()> {
        check_betas(self.betas)?;
        check_non_negative([("eps", self.eps)])
    }

    fn check_parameter(&self, parameter: &Tensor) -> Result<()> {
        ensure!(parameter.ndim() > 0, Shape, "it has no rows; give it to another optimizer, such as Adam");
        Ok(())
    }

    fn rows(&self) -> Rows {
        Rows::Nonzero
    }

    fn has_momentum(&self) -> bool {
        true
    }
}
