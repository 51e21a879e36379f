//! Adafactor.

use crate::checks::check_non_negative;
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::{DType, Result, dtype, ensure};
use wengert_ops::{Tensor, keep, options};

optimizer! {
    /// Adafactor: stores the second moment of a matrix's gradient factored into one row and one column, which saves
    /// memory (Shazeer and Stern, 2018). Steps are relative to the root mean square of the parameter, and the usual
    /// learning rate is 0.01.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, -2.0]).with_grad();
    /// let (mut optimizer, loss) = (optim::Adafactor::new([&x], 0.01)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    Adafactor(AdafactorOptions)
}

options! {
    /// Options of [`Adafactor`]. `new` takes the learning rate.
    AdafactorOptions(lr: f64) {
        /// In step `n`, the new squared gradient has the weight `n^beta2_decay` in the second moment; -0.8 by default.
        beta2_decay: f64 = -0.8;
        /// Lower bounds on the root mean square of the gradient and of the parameter. By default they are the machine
        /// epsilon (`None`) and `1e-3`.
        eps: (Option<f64>, f64) = (None, 1e-3);
        /// The clipping threshold: an update is scaled down to this root mean square before the step size is applied; 1
        /// by default.
        d: f64 = 1.0;
        /// Each step first multiplies a parameter by `1 - lr * weight_decay`; 0 by default.
        weight_decay: f64 = 0.0;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

fn root_mean_square(x: &Tensor) -> Result<Tensor> {
    x.vector_norm(..)?.div((x.numel() as f64).sqrt())
}

impl Rule for AdafactorOptions {
    const NAME: &str = "Adafactor";

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let (parameter, gradient, [rows, columns, whole]) = update.real_parts(self.maximize, 0.0)?;
        let (step, squares) = (update.step as f64, gradient.square()?);
        let epsilon = if parameter.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let (least, share) = (self.eps.0.unwrap_or(epsilon), step.powf(self.beta2_decay));
        let variance = if parameter.ndim() < 2 {
            whole.lerp_(&squares, share)?
        } else {
            rows.lerp_(&squares.mean(keep(-1))?, share)?;
            columns.lerp_(&squares.mean(keep(-2))?, share)?;
            rows.div(rows.mean(keep(-2))?.clamp_min(least)?)?.mul(columns)?
        };
        let direction = variance.clamp_min(least * least)?.rsqrt_()?.mul_(gradient)?;
        let size = root_mean_square(&parameter)?.clamp_min(self.eps.1)?.mul(update.lr.min(step.sqrt().recip()))?;
        let size = size.div(root_mean_square(&direction)?.div(self.d)?.clamp_min(1)?)?;
        parameter.mul_(1.0 - update.lr * self.weight_decay)?.sub_(direction.mul_(size)?).map(drop)
    }

    /// A matrix uses the first two, and anything smaller the third. Those that it does not use are empty.
    fn moments(&self) -> &[&str] {
        &["row_var", "col_var", "variance"]
    }

    fn start(&self, name: &str, parameter: &Tensor) -> Result<Tensor> {
        let shape = match (name, parameter.shape()) {
            ("row_var", [batch @ .., rows, _]) => [batch, &[*rows, 1]].concat(),
            ("col_var", [batch @ .., _, columns]) => [batch, &[1, *columns]].concat(),
            ("variance", small @ ([] | [_])) => small.to_vec(),
            _ => vec![0],
        };
        Tensor::zeros(shape, (dtype::widened(parameter.dtype()), parameter.device()))
    }

    fn check(&self) -> Result<()> {
        let Self { beta2_decay, eps: (first, second), d, weight_decay, .. } = *self;
        ensure!(beta2_decay <= 0.0, Value, "beta2_decay must be at most 0, but is {beta2_decay}");
        ensure!(d >= 1.0, Value, "d must be at least 1, but is {d}");
        check_non_negative([("eps", first.unwrap_or(0.0)), ("eps", second), ("weight_decay", weight_decay)])
    }

    fn check_parameter(&self, parameter: &Tensor) -> Result<()> {
        ensure!(parameter.dtype().is_float(), DType, "it is {}, and only real floats are taken", parameter.dtype());
        Ok(())
    }
}
