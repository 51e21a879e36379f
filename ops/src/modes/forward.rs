//! Forward mode: the mode that carries a tangent beside each value, and so needs no tape.
//!
//! A tangent is a [companion](crate::dispatch::companion) of its tensor, with the same strides. So a view's tangent is
//! the same view of its base's, and a write to a tensor is the same write to its tangent. Tangents follow the paths
//! that gradients do: `detach` and `no_grad` stop them.
//!
//! Each run has a key of its own, and computes its tangents with only the modes below it on. So runs nest without
//! confusing their perturbations.

mod calls;

use crate::dispatch::companion::{Key, Relation};
use crate::dispatch::escape::{self, Level};
use crate::dispatch::{Alias, Call, Mode, Next};
use crate::internal::*;
use crate::primitive::Tangents;
use parking_lot::Mutex;
use std::sync::Arc;
use wengert_autograd::{GradMode, enable_grad, grad_mode, with_grad_mode};
use wengert_core::Error;

struct Forward {
    key: Key,
    level: Level,
    /// The first error of a call that cannot return one.
    failure: Mutex<Option<Error>>,
}

impl Mode for Forward {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        if matches!(call, Call::Alias(Alias::Detach)) || !inputs.iter().any(|input| self.is_dual(input)) {
            return next.call(call, inputs);
        }
        if grad_mode() == GradMode::Off {
            // A view would find the tangent of its base again.
            let is_view = matches!(call, Call::View(_)) || call.kind().is_opaque_view();
            return if is_view { next.call(call, &[inputs[0].detach()]) } else { next.call(call, inputs) };
        }
        self.push(call, inputs, next).inspect_err(|error| {
            if matches!(call, Call::Alias(_)) {
                self.failure.lock().get_or_insert_with(|| Error::new(error.kind(), error.to_string()));
            }
        })
    }
}

impl Forward {
    fn is_dual(&self, x: &Tensor) -> bool {
        dtype::is_inexact(x.dtype()) && (self.key.has(x) || self.key.has(&x.owner()))
    }

    fn set_tangent(&self, x: &Tensor, tangent: Tensor) {
        self.level.claim(x);
        self.key.set(x, tangent);
    }

    /// The tangent of `x`. A view that is older than the tangent of its base gets its own here.
    fn tangent(&self, x: &Tensor) -> Result<Option<Tensor>> {
        if let Some(tangent) = self.key.get(x)? {
            return Ok(Some(tangent));
        }
        let base = x.owner();
        let Some(whole) = self.key.get(&base)? else { return Ok(None) };
        // The tangent of a base with gaps may start elsewhere in its storage.
        let bytes = |tensor: &Tensor| tensor.storage_offset() * tensor.dtype().size();
        let offset = (bytes(x) + bytes(&whole)).saturating_sub(bytes(&base)) / x.dtype().size();
        let layout = Layout::strided(x.shape(), x.strides(), offset)?;
        let tangent = enable_grad(|| whole.view_at(&layout, x.dtype()))?;
        self.set_tangent(x, tangent.clone());
        Ok(Some(tangent))
    }

    fn tangents(&self, tensors: &[Tensor]) -> Result<Tangents> {
        tensors.iter().map(|x| self.tangent(x)).collect()
    }

    /// The tangent of `x`, to write to. If there is none, its base gets one of zeros.
    fn tangent_or_zeros(&self, x: &Tensor) -> Result<Tensor> {
        if !self.is_dual(x) {
            let base = x.owner();
            let (layout, span) = (base.layout(), base.layout().span());
            let zeros = match layout.is_contiguous() {
                true => base.zeros_like()?,
                false => {
                    Tensor::zeros(span.len(), base.placement())?.view_at(&layout.rebased(span.start), base.dtype())?
                }
            };
            self.set_tangent(&base, zeros);
        }
        Ok(self.tangent(x)?.expect("its base has a tangent"))
    }

    /// Gives the new tensor `value` its `tangent`, in a storage that none of `others` has. Returns the value, which is
    /// laid out anew if it has gaps.
    fn pair<'a>(&self, value: Tensor, tangent: Tensor, others: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
        let (layout, tangent) = (value.layout().to_dense(), tangent.to(value.placement())?);
        let tangent = if tangent.shape() == value.shape() { tangent } else { tangent.expand(value.shape())? };
        let value = value.apart_from([], &layout)?;
        self.set_tangent(&value, tangent.apart_from(others, &layout)?);
        Ok(value)
    }
}

/// The results of `body` and their tangents, once `seed` has given some tensors theirs.
fn run<S>(
    seed: impl FnOnce(&Forward) -> Result<S>,
    body: impl FnOnce(S) -> Result<Vec<Tensor>>,
) -> Result<(Vec<Tensor>, Tangents)> {
    let mode = Arc::new(Forward { key: Key::new(Relation::Tangent), level: Level::new(), failure: Mutex::default() });
    let results = escape::within(Some(mode.level.id()), || {
        let seeded = seed(&mode)?;
        let inner = if grad_mode() == GradMode::On { GradMode::On } else { GradMode::ForwardOnly };
        let outputs = dispatch::with_mode(mode.clone(), || with_grad_mode(inner, || body(seeded)))?;
        let tangents = mode.tangents(&outputs)?.into_iter().map(|tangent| Some(tangent?.snapshot())).collect();
        Ok::<_, Error>((outputs.iter().map(Tensor::snapshot).collect(), tangents))
    })?;
    ensure!(
        !mode.level.has_escaped(),
        Autograd,
        "a tensor with a tangent was used on another thread, or by a custom function that holds it, where forward mode \
         cannot follow; start jobs with `par_map`, and pass a function its tensors as inputs"
    );
    mode.failure.lock().take().map_or(Ok(results), Err)
}

/// The results of `function` and their tangents. It gets a snapshot of each of `inputs` that has a tangent.
pub(crate) fn jvp(
    function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &[Tensor],
    tangents: &[Option<Tensor>],
) -> Result<(Vec<Tensor>, Tangents)> {
    let seed = |mode: &Forward| {
        let dual = |(x, tangent): (&Tensor, &Option<Tensor>)| match tangent {
            Some(tangent) => mode.pair(x.snapshot(), tangent.clone(), [tangent]),
            None => Ok(x.clone()),
        };
        inputs.iter().zip(tangents).map(dual).collect::<Result<Vec<_>>>()
    };
    run(seed, |arguments| function(&arguments))
}

/// The tangents of the results of `function`, which uses `variable` itself, when that has this `tangent`.
pub(crate) fn jvp_of_capture(
    function: impl FnOnce() -> Result<Vec<Tensor>>,
    variable: &Tensor,
    tangent: &Tensor,
) -> Result<(Vec<Tensor>, Tangents)> {
    run(|mode| mode.tangent_or_zeros(variable)?.copy_(tangent), |_| function())
}
