//! Optimizers, which move parameters against their gradients.
//!
//! Each takes the parameters as any list of tensors, and steps one that is listed twice only once. It refuses an empty
//! list, and a tensor that is an integer, is the result of a recorded op, or has elements that share memory.

mod adamw;
mod parameters;
mod sgd;

pub use adamw::{AdamW, AdamWOptions};
pub use sgd::{Sgd, SgdOptions};

use wengert_core::{Result, ensure};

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
pub trait Optimizer {
    /// Updates each parameter that has a gradient, in place and unrecorded.
    ///
    /// It is an error if none has one, since the model would silently not learn. A refused step changes nothing.
    fn step(&mut self) -> Result<()>;

    /// Forgets the gradient of each parameter. Without this, `backward` adds to the gradients of earlier steps.
    fn zero_grad(&mut self);

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate. [`step`](Self::step) refuses one that is negative or not finite.
    fn set_lr(&mut self, lr: f64);
}

fn check_non_negative(name: &str, value: f64) -> Result<()> {
    ensure!(value >= 0.0 && value.is_finite(), Value, "{name} must be finite and not negative, but is {value}");
    Ok(())
}
