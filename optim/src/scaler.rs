//! Scaling the loss, so that gradients in `f16` do not underflow.

use crate::{Optimizer, flat, saved};
use std::collections::HashMap;
use wengert_core::{DType, Result, dtype, ensure, named};
use wengert_io::StateDict;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{stored_grad, unshare};
use wengert_ops::{Tensor, options};

const NAME: &str = "GradScaler";
const FORMAT: saved::Format = saved::Format::first(NAME);

options! {
    /// Options of [`GradScaler::new_with`].
    GradScalerOptions {
        /// The first scale; 65,536 by default.
        init_scale: f64 = 65536.0;
        /// Multiplies the scale after `growth_interval` steps in a row without overflow; 2 by default.
        growth_factor: f64 = 2.0;
        /// Multiplies the scale after an overflow; 0.5 by default.
        backoff_factor: f64 = 0.5;
        /// How many steps in a row must be free of overflow before the scale grows; 2,000 by default.
        growth_interval: usize = 2000;
    }
}

/// Multiplies the loss by a large number and divides the gradients by it again, so that small gradients survive a
/// backward pass in `f16`. A step whose gradients overflow is skipped, and the scale shrinks.
///
/// ```
/// # use wengert::prelude::*;
/// # let (model, x) = (nn::Linear::new(4, 2)?, Tensor::randn([8, 4], DType::F32)?);
/// # let labels = Tensor::zeros(8, DType::I64)?;
/// let (mut optimizer, mut scaler) = (optim::AdamW::new(model.parameters(), 1e-3)?, optim::GradScaler::new());
/// for _ in 0..10 {
///     let loss = autocast(DType::F16, || model.forward(&x)?.cross_entropy(&labels))?;
///     optimizer.zero_grad();
///     scaler.scale(&loss)?.backward()?;
///     scaler.step(&mut optimizer)?;
///     scaler.update()?;
/// }
/// # Ok::<(), Error>(())
/// ```
///
/// A call out of this order returns an error, since the gradients would have the wrong scale.
#[derive(Clone, Debug)]
pub struct GradScaler {
    options: GradScalerOptions,
    scale: f64,
    good_steps: usize,
    round: Round,
}

/// What has happened since the last update.
#[derive(Clone, Debug, Default)]
struct Round {
    scaled: bool,
    /// The parameters whose gradients have been unscaled, by id.
    unscaled: HashMap<usize, Unscaled>,
}

#[derive(Clone, Debug)]
struct Unscaled {
    finite: bool,
    stepped: bool,
}

impl Default for GradScaler {
    fn default() -> Self {
        Self::new()
    }
}

/// Whether `f32` holds the scale and its reciprocal.
fn is_usable(scale: f64) -> bool {
    (f64::from(f32::MIN_POSITIVE)..=f64::from(f32::MIN_POSITIVE).recip()).contains(&scale)
}

impl GradScaler {
    /// A scaler with PyTorch's defaults.
    pub fn new() -> Self {
        Self::new_with(GradScalerOptions::new()).expect("the defaults are valid")
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(options: GradScalerOptions) -> Result<Self> {
        named(NAME, || {
            let GradScalerOptions { init_scale, growth_factor, backoff_factor, growth_interval } = options;
            ensure!(is_usable(init_scale), Value, "init_scale must be a positive f32, not {init_scale}");
            ensure!(growth_factor > 1.0, Value, "growth_factor must be above 1, not {growth_factor}");
            ensure!(
                0.0 < backoff_factor && backoff_factor < 1.0,
                Value,
                "backoff_factor must be between 0 and 1, not {backoff_factor}"
            );
            ensure!(growth_interval > 0, Value, "growth_interval must be at least 1");
            Ok(Self { options, scale: init_scale, good_steps: 0, round: Round::default() })
        })
    }

    /// What the loss is multiplied by now.
    #[doc(alias = "get_scale")]
    pub fn factor(&self) -> f64 {
        self.scale
    }

    /// `loss` times the scale, in at least `f32`. Call `backward` on it.
    pub fn scale(&mut self, loss: &Tensor) -> Result<Tensor> {
        named("GradScaler::scale", || {
            ensure!(
                self.round.unscaled.values().all(|parameter| parameter.stepped),
                Value,
                "scaled gradients would be added to unscaled ones; call `unscale_` after the last `backward`"
            );
            let scaled = loss.to(dtype::widened(loss.dtype()))?.mul(self.scale)?;
            self.round.scaled = true;
            Ok(scaled)
        })
    }

    /// Divides the gradients of the optimizer's parameters by the scale, unless that has been done since the last
    /// [`update`](Self::update). Call this before clipping or reading the gradients; otherwise [`step`](Self::step)
    /// calls it for you.
    pub fn unscale_(&mut self, optimizer: &(impl Optimizer + ?Sized)) -> Result<()> {
        named("GradScaler::unscale_", || self.unscale(&optimizer.parameters()))
    }

    fn unscale(&mut self, parameters: &[Tensor]) -> Result<()> {
        let Round { scaled, unscaled } = &mut self.round;
        ensure!(
            *scaled,
            Value,
            "no loss has been scaled since the last `update`; call `backward` on the result of `scale`"
        );
        let mut due = Vec::new();
        for (position, parameter) in parameters.iter().enumerate() {
            let known = unscaled.get(&parameter.id());
            ensure!(
                known.is_none_or(|known| !known.stepped),
                Value,
                "parameter {position} has had its step; call `update` first"
            );
            let Some(gradient) = stored_grad(parameter).filter(|_| known.is_none()) else { continue };
            ensure!(
                parameter.dtype() != DType::F16,
                DType,
                "parameter {position} is f16, so its gradient would underflow again; keep it in f32, and use `autocast`"
            );
            due.push((parameter.id(), gradient.values().clone()));
        }
        if due.is_empty() {
            return Ok(());
        }
        unshare(due.iter().map(|(_, gradient)| gradient))?;
        // An infinity or a NaN makes the sum non-finite, and all the sums are read back at once.
        let is_finite =
            |(_, gradient): &(usize, Tensor)| flat::parts(&gradient.mul_(self.scale.recip())?)?.sum(..)?.isfinite();
        let finite = no_grad(|| Tensor::stack(due.iter().map(is_finite).collect::<Result<Vec<_>>>()?, 0))?.to_vec()?;
        unscaled.extend(due.iter().zip(finite).map(|(&(id, _), finite)| (id, Unscaled { finite, stepped: false })));
        Ok(())
    }

    /// Unscales the gradients, and steps `optimizer` if they are all finite. Returns whether it stepped, so that a
    /// schedule can skip the step too.
    pub fn step(&mut self, optimizer: &mut (impl Optimizer + ?Sized)) -> Result<bool> {
        let parameters = optimizer.parameters();
        named("GradScaler::step", || self.unscale(&parameters))?;
        let unscaled = &mut self.round.unscaled;
        let finite = parameters.iter().filter_map(|parameter| unscaled.get(&parameter.id())).all(|known| known.finite);
        if finite {
            optimizer.step()?;
        }
        for parameter in &parameters {
            unscaled.entry(parameter.id()).and_modify(|known| known.stepped = true);
        }
        Ok(finite)
    }

    /// Ends an iteration, once every optimizer has had its [`step`](Self::step), and chooses the next scale.
    ///
    /// Returns an error if the scale can shrink no further, since the gradients are then not finite at any scale.
    pub fn update(&mut self) -> Result<()> {
        named("GradScaler::update", || {
            let GradScalerOptions { growth_factor, backoff_factor, growth_interval, .. } = self.options;
            ensure!(!self.round.unscaled.is_empty(), Value, "there has been no `step` since the last `update`");
            if self.round.unscaled.values().any(|parameter| !parameter.finite) {
                ensure!(
                    is_usable(self.scale * backoff_factor),
                    Value,
                    "the gradients are not finite at any scale; `detect_anomaly` finds the source of a NaN"
                );
                (self.scale, self.good_steps) = (self.scale * backoff_factor, 0);
            } else if self.good_steps + 1 < growth_interval {
                self.good_steps += 1;
            } else {
                let grown = self.scale * growth_factor;
                (self.scale, self.good_steps) = (if is_usable(grown) { grown } else { self.scale }, 0);
            }
            self.round = Round::default();
            Ok(())
        })
    }

    /// The scale and the number of consecutive steps without overflow, with a format version. The options are not
    /// included.
    pub fn state_dict(&self) -> StateDict {
        let mut state = saved::begin(FORMAT);
        state.extend([("scale", Tensor::new(self.scale)), ("good_steps", saved::count_tensor(self.good_steps))]);
        state
    }

    /// Resumes from a [`state_dict`](Self::state_dict), at the start of an iteration.
    pub fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(NAME, || {
            saved::check(FORMAT, state, &self.state_dict())?;
            let (scale, good_steps) =
                (saved::number(state, "scale")?.unwrap_or_default(), saved::count(state, "good_steps")?);
            ensure!(is_usable(scale), Value, "the scale {scale} is no positive f32, so nothing was loaded");
            (self.scale, self.good_steps, self.round) = (scale, good_steps.unwrap_or_default(), Round::default());
            Ok(())
        })
    }
}
