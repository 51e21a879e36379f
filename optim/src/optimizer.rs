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

    /// Updates each parameter that has a gradient, in place and unrecorded. The gradients stay as they are.
    ///
    /// Returns an error if no parameter has a gradient, since the model would silently not learn, and if the module's
    /// `to` or `set_tensor` has replaced a parameter that is being trained. A step that fails changes nothing.
    fn step(&mut self) -> Result<()>;

    /// A step that computes its own gradients, as often as it needs them. [`Lbfgs`](crate::Lbfgs) supports only this
    /// kind.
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

    /// Sets the learning rate of the first group. The other groups keep their ratios to it, even after a rate of 0.
    ///
    /// A step refuses a rate that is negative or not finite.
    fn set_lr(&mut self, lr: f64);

    /// Sets the momentum of every group, or Adam's first beta, as [`OneCycle`](crate::OneCycle) needs. Returns an error
    /// if a group was made without momentum.
    fn set_momentum(&mut self, momentum: f64) -> Result<()> {
        bail!(Value, "set_momentum: this optimizer has no momentum to set to {momentum}")
    }

    /// A snapshot of all that a run changes: the learning rate, the counts of steps, the moments and the master copies
    /// of 16-bit parameters, with the kind of optimizer and a format version. The other options are not part of it.
    fn state_dict(&self) -> StateDict;

    /// Resumes from a [`state_dict`](Self::state_dict), exactly as the optimizer that saved it would have continued.
    ///
    /// Parameters are matched by position. The state of another kind of optimizer or of a later release is refused,
    /// and so is one with missing, unknown or misshapen entries, which the error lists. Nothing is loaded then.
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
