//! Adam with decoupled weight decay.

use crate::parameters::{Parameters, Slot};
use crate::{Optimizer, check_non_negative};
use wengert_core::{Result, ensure};
use wengert_ops::fused::{self, AdamStep};
use wengert_ops::{Tensor, options};

options! {
    /// Options of [`AdamW::new_with`]. `new` takes the learning rate.
    AdamWOptions(lr: f64) {
        /// How slowly the means of the gradient and of its square forget; `(0.9, 0.999)` by default.
        betas: (f64, f64) = (0.9, 0.999);
        /// Added to the denominator; `1e-8` by default.
        eps: f64 = 1e-8;
        /// Each step first shrinks a parameter by this share of it, times the learning rate; `0.01` by default.
        weight_decay: f64 = 0.01;
    }
}

impl AdamWOptions {
    fn check(&self) -> Result<()> {
        check_non_negative("the learning rate", self.lr)?;
        check_non_negative("eps", self.eps)?;
        check_non_negative("weight_decay", self.weight_decay)?;
        ensure!(
            [self.betas.0, self.betas.1].iter().all(|beta| (0.0..1.0).contains(beta)),
            Value,
            "betas must be at least 0 and below 1, but are {:?}",
            self.betas
        );
        Ok(())
    }

    fn update(&self, Slot { parameter, steps, moments }: &Slot, gradient: Tensor) -> Result<()> {
        let bias_correction = |beta: f64| 1.0 - beta.powf(*steps as f64);
        let step = AdamStep {
            step_size: self.lr / bias_correction(self.betas.0),
            betas: self.betas,
            second_scale: bias_correction(self.betas.1).sqrt().recip(),
            eps: self.eps,
            shrink: 1.0 - self.lr * self.weight_decay,
        };
        fused::adam(step, parameter, &gradient, [&moments[0], &moments[1]])
    }
}

/// Adam with decoupled weight decay, with PyTorch's defaults. The moments of 16-bit parameters are kept in `f32`.
///
/// ```
/// # use wengert::prelude::*;
/// let layer = nn::Linear::new(3, 1)?;
/// let mut optimizer = optim::AdamW::new_with(layer.parameters(), optim::AdamWOptions::new(0.01).weight_decay(0.1))?;
/// let loss = || layer.forward(&Tensor::ones([3], DType::F32)?)?.sum(..);
/// let before = loss()?;
/// before.backward()?;
/// optimizer.step()?;
/// assert!(loss()?.item::<f32>()? < before.item()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct AdamW {
    parameters: Parameters,
    options: AdamWOptions,
}

impl AdamW {
    /// An optimizer with the learning rate `lr`.
    pub fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>, lr: f64) -> Result<Self> {
        Self::new_with(parameters, AdamWOptions::new(lr))
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(parameters: impl IntoIterator<Item: AsRef<Tensor>>, options: AdamWOptions) -> Result<Self> {
        let parameters = options.check().and_then(|()| Parameters::new(parameters));
        Ok(Self { parameters: parameters.map_err(|error| error.in_op("AdamW"))?, options })
    }
}

impl Optimizer for AdamW {
    fn step(&mut self) -> Result<()> {
        let Self { parameters, options } = self;
        let step = |()| parameters.step(2, |slot, gradient| options.update(slot, gradient));
        options.check().and_then(step).map_err(|error| error.in_op("AdamW::step"))
    }

    fn zero_grad(&mut self) {
        self.parameters.zero_grad();
    }

    fn lr(&self) -> f64 {
        self.options.lr
    }

    fn set_lr(&mut self, lr: f64) {
        self.options.lr = lr;
    }
}
