//! Stochastic gradient descent.

use crate::parameters::{Parameters, Slot};
use crate::{Optimizer, check_non_negative};
use wengert_core::{Result, dtype, ensure};
use wengert_ops::options::AddOptions;
use wengert_ops::{Tensor, options};

options! {
    /// Options of [`Sgd::new_with`]. `new` takes the learning rate.
    SgdOptions(lr: f64) {
        /// The share of the velocity that each step keeps; 0 by default.
        momentum: f64 = 0.0;
        /// The share of each gradient, after the first, that is left out of the velocity; 0 by default.
        dampening: f64 = 0.0;
        /// Uses Nesterov's momentum, which needs a momentum and no dampening; off by default.
        nesterov: bool = false;
        /// Adds this multiple of each parameter to its gradient; 0 by default.
        weight_decay: f64 = 0.0;
    }
}

impl SgdOptions {
    fn check(&self) -> Result<()> {
        check_non_negative("the learning rate", self.lr)?;
        check_non_negative("momentum", self.momentum)?;
        check_non_negative("dampening", self.dampening)?;
        check_non_negative("weight_decay", self.weight_decay)?;
        ensure!(
            !self.nesterov || (self.momentum > 0.0 && self.dampening == 0.0),
            Value,
            "nesterov needs a momentum above 0 and a dampening of 0, not {} and {}",
            self.momentum,
            self.dampening
        );
        Ok(())
    }

    fn update(&self, Slot { parameter, steps, moments }: &Slot, gradient: Tensor) -> Result<()> {
        let times = |factor: f64| AddOptions::new().alpha(factor);
        let mut direction = gradient.to(dtype::widened(parameter.dtype()))?;
        if self.weight_decay != 0.0 {
            direction = direction.add_with(parameter, times(self.weight_decay))?;
        }
        if let [velocity] = &moments[..] {
            let share = if *steps == 1 { 1.0 } else { 1.0 - self.dampening };
            velocity.mul_(self.momentum)?.add_with_(&direction, times(share))?;
            direction =
                if self.nesterov { direction.add_with(velocity, times(self.momentum))? } else { velocity.clone() };
        }
        parameter.add_with_(&direction, times(-self.lr)).map(drop)
    }
}

/// Stochastic gradient descent, with momentum and weight decay as PyTorch's `SGD` has them.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([1.0, 2.0]).with_grad();
/// let mut optimizer = optim::Sgd::new_with([&x], optim::SgdOptions::new(0.25).momentum(0.9))?;
/// x.square()?.sum(..)?.backward()?;
/// optimizer.step()?;
/// assert_eq!(x, Tensor::new([0.5, 1.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Sgd {
    parameters: Parameters,
    options: SgdOptions,
}

impl Sgd {
    /// Plain gradient descent with the learning rate `lr`.
    pub fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>, lr: f64) -> Result<Self> {
        Self::new_with(parameters, SgdOptions::new(lr))
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(parameters: impl IntoIterator<Item: AsRef<Tensor>>, options: SgdOptions) -> Result<Self> {
        let parameters = options.check().and_then(|()| Parameters::new(parameters));
        Ok(Self { parameters: parameters.map_err(|error| error.in_op("Sgd"))?, options })
    }
}

impl Optimizer for Sgd {
    fn step(&mut self) -> Result<()> {
        let Self { parameters, options } = self;
        let moments = usize::from(options.momentum != 0.0);
        let step = |()| parameters.step(moments, |slot, gradient| options.update(slot, gradient));
        options.check().and_then(step).map_err(|error| error.in_op("Sgd::step"))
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
