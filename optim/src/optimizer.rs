//! The trait of all optimizers.

use wengert_core::{Result, bail};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::gradients::enable_grad;

/// Updates parameters from the gradients that `backward` has stored in them.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new(0.0).with_grad();
/// let mut optimizer: Box<dyn Optimizer> = Box::new(optim::Sgd::new([&x], 0.25)?);
/// for _ in 0..30 {
///     optimizer.zero_grad();
///     x.sub(3)?.square()?.backward()?;
///     optimizer.step()?;
/// }
/// assert!((x.item::<f64>()? - 3.0).abs() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
///
/// An optimizer that treats each parameter by itself needs only a [`Rule`](crate::Rule), not this trait.
pub trait Optimizer {
    /// Handles on the parameters, each once, group after group.
    fn parameters(&self) -> Vec<Tensor>;

    /// Updates each parameter that has a gradient, in place and without recording for autograd. The gradients are not
    /// changed.
    ///
    /// Returns an error if no parameter has a gradient, since the model would silently not learn, and if the module's
    /// `to` or `set_tensor` has replaced a parameter that is being trained. A step that fails changes nothing.
    fn step(&mut self) -> Result<()>;

    /// A step that calls `closure` to compute the gradients, as often as the optimizer needs. [`Lbfgs`](crate::Lbfgs)
    /// supports only this kind of step.
    ///
    /// `closure` computes the loss, calls `backward`, and returns the loss. The gradients are cleared before each call.
    /// The result is the loss of the first call.
    fn step_with_closure(&mut self, closure: &mut dyn FnMut() -> Result<Tensor>) -> Result<Tensor> {
        self.zero_grad();
        let loss = enable_grad(closure)?;
        self.step().map(|()| loss)
    }

    /// Clears the gradient of each parameter. Without this, `backward` adds to the gradients of earlier steps.
    fn zero_grad(&mut self) {
        self.parameters().iter().for_each(Tensor::zero_grad);
    }

    /// The learning rate of the first group.
    fn lr(&self) -> f64;

    /// Sets the learning rate of the first group, and scales the other groups' rates in proportion. The ratios between
    /// groups are kept even after a rate of 0.
    ///
    /// If the rate is negative or not finite, the next step returns an error.
    fn set_lr(&mut self, lr: f64);

    /// Sets the momentum of every group, or Adam's first beta, as [`OneCycle`](crate::OneCycle) needs. Returns an error
    /// if a group was made without momentum.
    fn set_momentum(&mut self, momentum: f64) -> Result<()> {
        bail!(Value, "set_momentum: this optimizer has no momentum to set to {momentum}")
    }

    /// A snapshot of everything that training changes: the learning rate, the step counts, the moments and the `f32`
    /// master copies of 16-bit parameters. It also names the kind of optimizer and a format version. The other options
    /// are not included.
    fn state_dict(&self) -> StateDict;

    /// Resumes from a [`state_dict`](Self::state_dict), exactly as the optimizer that saved it would have continued.
    ///
    /// Parameters are matched by position. Returns an error, and loads nothing, if `state` comes from another kind of
    /// optimizer or from a later release, or if entries are missing, unexpected or of the wrong shape. The error lists
    /// those entries.
    fn load_state_dict(&mut self, state: &StateDict) -> Result<()>;
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<O: Optimizer + ?Sized> Optimizer for $pointer {
            fn parameters(&self) -> Vec<Tensor> {
                O::parameters(self)
            }

            fn step(&mut self) -> Result<()> {
                O::step(self)
            }

            fn step_with_closure(&mut self, closure: &mut dyn FnMut() -> Result<Tensor>) -> Result<Tensor> {
                O::step_with_closure(self, closure)
            }

            fn zero_grad(&mut self) {
                O::zero_grad(self);
            }

            fn lr(&self) -> f64 {
                O::lr(self)
            }

            fn set_lr(&mut self, lr: f64) {
                O::set_lr(self, lr);
            }

            fn set_momentum(&mut self, momentum: f64) -> Result<()> {
                O::set_momentum(self, momentum)
            }

            fn state_dict(&self) -> StateDict {
                O::state_dict(self)
            }

            fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
                O::load_state_dict(self, state)
            }
        }
    )*};
}

pointers!(Box<O>, &mut O);
