//! Muon.

use crate::checks::{check_below_one, check_non_negative};
use crate::stepper::optimizer;
use crate::{Rule, Update};
use wengert_core::{DType, Device, Result, ensure};
use wengert_ops::options::AddmmOptions;
use wengert_ops::{Tensor, autocast, options};

optimizer! {
    /// Muon: momentum that is made nearly orthogonal by Newton-Schulz iterations (Jordan and others, 2024).
    ///
    /// It accepts only 2-d parameters, and is meant for the weights of hidden layers. Give the other parameters to
    /// [`AdamW`](crate::AdamW).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1.0, -2.0], [3.0, 0.5]]).with_grad();
    /// let (mut optimizer, loss) = (optim::Muon::new([&x], 0.02)?, || x.square()?.sum(..));
    /// let before = loss()?;
    /// before.backward()?;
    /// optimizer.step()?;
    /// assert!(loss()?.item::<f64>()? < before.item()?);
    /// # Ok::<(), Error>(())
    /// ```
    Muon(MuonOptions)
}

/// How [`Muon`] scales the learning rate for a matrix of `rows` by `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdjustLr {
    /// By `√max(1, rows / columns)`.
    Original,
    /// By `0.2 √max(rows, columns)`, so that the rate and the weight decay of AdamW carry over.
    MatchRmsAdamW,
    /// By `√(rows / columns)`.
    SpectralUnclamped,
}

options! {
    /// Options of [`Muon`]. `new` takes the learning rate.
    MuonOptions(lr: f64) {
        /// Each step first multiplies a parameter by `1 - lr * weight_decay`; 0.1 by default.
        weight_decay: f64 = 0.1;
        /// The decay rate of the running mean of the gradient; 0.95 by default.
        momentum: f64 = 0.95;
        /// Uses Nesterov's momentum; on by default.
        nesterov: bool = true;
        /// The coefficients of the odd polynomial of each iteration; `(3.4445, -4.775, 2.0315)` by default.
        ns_coefficients: (f64, f64, f64) = (3.4445, -4.775, 2.0315);
        /// A lower bound on the norm by which an update is divided; `1e-7` by default.
        eps: f64 = 1e-7;
        /// The number of iterations, below 100; 5 by default.
        ns_steps: usize = 5;
        /// [`AdjustLr::Original`] by default.
        #[doc(alias = "adjust_lr_fn")]
        adjust_lr: AdjustLr = AdjustLr::Original;
    }
}

impl MuonOptions {
    /// `matrix` with its singular values brought near 1. That needs little precision, so a GPU computes in `bf16`.
    fn orthogonalized(&self, matrix: &Tensor) -> Result<Tensor> {
        if matrix.size(0)? > matrix.size(1)? {
            return self.orthogonalized(&matrix.t()?)?.t();
        }
        let (a, b, c) = self.ns_coefficients;
        let unit = matrix.div(matrix.vector_norm(..)?.clamp_min(self.eps)?)?;
        let start = if matrix.device() == Device::Cpu { unit } else { unit.to(DType::BF16)? };
        let iterate = |x: Tensor, _| {
            let gram = x.matmul(&x.t()?)?;
            let polynomial = gram.addmm_with(&gram, &gram, AddmmOptions::new().beta(b).alpha(c))?;
            x.addmm_with(&polynomial, &x, AddmmOptions::new().beta(a))
        };
        autocast(DType::F32, || (0..self.ns_steps).try_fold(start, iterate))?.to(matrix.dtype())
    }
}

impl Rule for MuonOptions {
    const NAME: &str = "Muon";

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, update: &Update) -> Result<()> {
        let (parameter, gradient, [mean]) = update.real_parts(false, 0.0)?;
        let momentum = update.momentum.unwrap_or(self.momentum);
        mean.lerp_(&gradient, 1.0 - momentum)?;
        let direction = self.orthogonalized(&if self.nesterov { gradient.lerp(&mean, momentum)? } else { mean })?;
        let [rows, columns] = parameter.dims()?.map(|size| size as f64);
        let factor = match self.adjust_lr {
            AdjustLr::Original => (rows / columns).max(1.0).sqrt(),
            AdjustLr::MatchRmsAdamW => 0.2 * rows.max(columns).sqrt(),
            AdjustLr::SpectralUnclamped => (rows / columns).sqrt(),
        };
        parameter.mul_(1.0 - update.lr * self.weight_decay)?.sub_(direction.mul_(update.lr * factor)?).map(drop)
    }

    fn moments(&self) -> &[&str] {
        &["momentum_buffer"]
    }

    fn check(&self) -> Result<()> {
        ensure!(self.ns_steps < 100, Value, "ns_steps must be below 100, but is {}", self.ns_steps);
        check_below_one("the momentum", self.momentum)?;
        check_non_negative([("eps", self.eps), ("weight_decay", self.weight_decay)])
    }

    fn check_parameter(&self, parameter: &Tensor) -> Result<()> {
        let is_matrix = parameter.ndim() == 2 && parameter.dtype().is_float();
        ensure!(is_matrix, Shape, "it is not a real matrix; give it to another optimizer, such as AdamW");
        Ok(())
    }

    fn has_momentum(&self) -> bool {
        true
    }
}
