//! Adagrad.

use crate::checks::check_non_negative;
use crate::rule::{Undo, widened_copy};
use crate::stepper::optimizer;
use crate::stepper::rows::Rows;
use crate::{Rule, Update};
use wengert_core::{Complex, Result};
use wengert_ops::fused::{Direction, OptimizerStep};
use wengert_ops::{Tensor, options};

optimizer! {
    /// Adagrad: divides the gradient by the root of the sum of all its squares so far.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -20.0]).with_grad();
    /// let mut optimizer = optim::Adagrad::new([&x], 0.5)?;
    /// x.square()?.sum(..)?.backward()?;
    /// optimizer.step()?;
    /// wengert::approx::assert_abs_diff_eq!(x, Tensor::new([0.5, -19.5]));
    /// # Ok::<(), Error>(())
    /// ```
    Adagrad(AdagradOptions)
}

options! {
    /// Options of [`Adagrad`]. `new` takes the learning rate.
    AdagradOptions(lr: f64) {
        /// After `n` steps the learning rate is divided by `1 + n * lr_decay`; 0 by default.
        lr_decay: f64 = 0.0;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
        /// What the sum of squares starts from; 0 by default.
        initial_accumulator_value: f64 = 0.0;
        /// Added to the denominator; `1e-10` by default.
        eps: f64 = 1e-10;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl Rule for AdagradOptions {
    const NAME: &str = "Adagrad";
    const UNDO: Undo = Undo::Needless;

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let Self { lr_decay, weight_decay, eps, maximize, .. } = *self;
        let lr = update.lr / (1.0 + (update.step - 1) as f64 * lr_decay);
        let direction = Direction::Normalized { keep: 1.0, share: 1.0, eps, centered: false, momentum: None };
        update.fused_step(OptimizerStep { maximize, weight_decay, direction, lr, shrink: 1.0 })
    }

    fn moments(&self) -> &[&str] {
        &["sum"]
    }

    fn start(&self, _: &str, parameter: &Tensor) -> Result<Tensor> {
        let (sum, value) = (widened_copy(parameter)?, self.initial_accumulator_value);
        if sum.dtype().is_complex() { sum.fill_(Complex::new(value, value)) } else { sum.fill_(value) }
    }

    fn rows(&self) -> Rows {
        if self.weight_decay == 0.0 { Rows::Stored } else { Rows::All }
    }

    fn check(&self) -> Result<()> {
        check_non_negative([
            ("lr_decay", self.lr_decay),
            ("weight_decay", self.weight_decay),
            ("initial_accumulator_value", self.initial_accumulator_value),
            ("eps", self.eps),
        ])
    }
}
