//! What makes one optimizer differ from another.

use crate::flat::parts;
use crate::stepper::rows::Rows;
use wengert_core::{Result, dtype};
use wengert_ops::Tensor;
use wengert_ops::fused::{self, OptimizerStep};
use wengert_ops::raw::snapshot;

/// The options and the update of an optimizer that treats each parameter by itself. A [`Stepper`](crate::Stepper)
/// adds the rest: groups, schedules, checks, saving and loading.
///
/// ```
/// # use wengert::prelude::*;
/// struct Lion {
///     lr: f64,
/// }
///
/// impl optim::Rule for Lion {
///     const NAME: &str = "Lion";
///
///     fn lr(&self) -> f64 {
///         self.lr
///     }
///
///     fn moments(&self) -> &[&str] {
///         &["exp_avg"]
///     }
///
///     fn update(&self, update: &optim::Update) -> Result<()> {
///         let (mean, gradient) = (&update.moments()[0], update.gradient()?);
///         update.parameter().sub_(mean.lerp(&gradient, 0.1)?.sign()?.mul(update.lr())?)?;
///         mean.lerp_(&gradient, 0.01).map(drop)
///     }
/// }
///
/// let x = Tensor::new([1.0, -2.0]).with_grad();
/// let mut optimizer = optim::Stepper::new_with([&x], Lion { lr: 0.25 })?;
/// x.square()?.sum(..)?.backward()?;
/// optimizer.step()?;
/// assert_eq!(x, Tensor::new([0.75, -1.75]));
/// assert!(optimizer.state_dict().get("state.0.exp_avg").is_some());
/// # Ok::<(), Error>(())
/// ```
pub trait Rule {
    /// Names the optimizer in errors and in its saved state.
    const NAME: &str;

    /// Whether a step needs an undo log.
    #[doc(hidden)]
    const UNDO: Undo = Undo::Logged;

    /// The initial learning rate. [`update`](Self::update) should read the current rate from [`Update::lr`].
    fn lr(&self) -> f64;

    /// Updates one parameter and its moments, in place. Runs under `no_grad`.
    ///
    /// If this returns an error, the step ends and all its writes are undone. To allow that, the old values of the
    /// parameters and moments stay in memory until the step ends.
    fn update(&self, update: &Update) -> Result<()>;

    /// The names of the per-parameter state tensors, which the state dict includes. There are none by default.
    fn moments(&self) -> &[&str] {
        &[]
    }

    /// The initial value of the moment `name` for `parameter`. It may have any shape and dtype.
    ///
    /// The default is zeros like the parameter, in `f32` for a 16-bit parameter.
    fn start(&self, name: &str, parameter: &Tensor) -> Result<Tensor> {
        let _ = name;
        widened_copy(parameter)?.zero_()
    }

    /// Validates the options when a group is made. The learning rate is checked already.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Validates each parameter when its group is made. By default every parameter is accepted.
    fn check_parameter(&self, parameter: &Tensor) -> Result<()> {
        let _ = parameter;
        Ok(())
    }

    /// Which rows of a parameter the update runs on.
    #[doc(hidden)]
    fn rows(&self) -> Rows {
        Rows::All
    }

    /// Whether the update uses [`Update::momentum`]. By default it does not, and
    /// [`set_momentum`](crate::Optimizer::set_momentum) is refused.
    fn has_momentum(&self) -> bool {
        false
    }
}

/// A copy in the same stride order, in `f32` if `parameter` has 16 bits.
pub(crate) fn widened_copy(parameter: &Tensor) -> Result<Tensor> {
    parameter.detach().to(dtype::widened(parameter.dtype()))?.copy()
}

/// One step of one parameter, as a [`Rule`] sees it.
#[derive(Debug)]
pub struct Update<'a> {
    pub(crate) parameter: &'a Tensor,
    pub(crate) gradient: &'a Tensor,
    pub(crate) moments: &'a [Tensor],
    pub(crate) step: usize,
    pub(crate) lr: f64,
    pub(crate) momentum: Option<f64>,
}

impl Update<'_> {
    /// The parameter, to write in place. For a 16-bit parameter this is the `f32` master copy, in which small steps
    /// accumulate, and which is rounded into the parameter afterwards.
    pub fn parameter(&self) -> &Tensor {
        self.parameter
    }

    /// The gradient, with 16-bit floats widened to `f32`. Writing to it leaves the stored gradient alone.
    pub fn gradient(&self) -> Result<Tensor> {
        snapshot(&self.gradient.detach()).to(dtype::widened(self.gradient.dtype()))
    }

    /// The parameter's moments, to write in place, in the order of [`Rule::moments`].
    pub fn moments(&self) -> &[Tensor] {
        self.moments
    }

    /// The number of steps in which the parameter had a gradient, including this one.
    pub fn step(&self) -> usize {
        self.step
    }

    /// The current learning rate of the parameter's group.
    pub fn lr(&self) -> f64 {
        self.lr
    }

    /// The value last passed to [`set_momentum`](crate::Optimizer::set_momentum), if any.
    pub fn momentum(&self) -> Option<f64> {
        self.momentum
    }

    /// The parameter, its gradient and the first `N` moments, with complex numbers as pairs of reals. The gradient is
    /// negated to `maximize`, and has `weight_decay` times the parameter added.
    pub(crate) fn real_parts<const N: usize>(
        &self,
        maximize: bool,
        weight_decay: f64,
    ) -> Result<(Tensor, Tensor, [Tensor; N])> {
        let (parameter, gradient) = (parts(self.parameter)?, parts(&self.gradient()?)?);
        let gradient = if maximize { gradient.neg()? } else { gradient };
        let gradient = if weight_decay == 0.0 { gradient } else { gradient.add(parameter.mul(weight_decay)?)? };
        let moments = self.moments[..N].iter().map(parts).collect::<Result<Vec<_>>>()?;
        Ok((parameter, gradient, moments.try_into().expect("there are `N`")))
    }

    /// Does the whole update in the fused kernel.
    pub(crate) fn fused_step(&self, step: OptimizerStep) -> Result<()> {
        fused::optimizer_step(&step, self.parameter, self.gradient, self.moments)
    }
}

/// Whether a step needs an undo log. Users cannot name this type, so their rules always get one.
#[derive(PartialEq)]
pub enum Undo {
    Logged,
    /// The update is one fused kernel, which allocates nothing and so cannot fail halfway.
    Needless,
}
