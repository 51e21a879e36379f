//! Custom functions in forward mode.

use super::{Context, CustomCall, Function, Unrecorded};
use crate::Tensor;
use crate::backward::node::{self, SavedAs};
use crate::dispatch::{self, origin};
use crate::gradients::transpose::transposed;
use crate::primitive::{Duals, Tangents};
use crate::tensor::Value;
use parking_lot::Mutex;
use std::sync::Arc;
use wengert_core::{ErrorKind, Result, bail, dtype, ensure};

/// What the levels of forward mode that a call passes share with its execution.
#[derive(Clone)]
pub(super) struct ForwardMode {
    /// For each input, whether some level has a tangent for it.
    pub has_tangent: Vec<bool>,
    /// What `forward` saved.
    pub saved: Arc<Mutex<Vec<(SavedAs, Tensor)>>>,
}

impl CustomCall {
    /// This call, set to keep what [`push`](Self::push) will need for these `tangents`.
    pub(crate) fn expecting(&self, tangents: &[Option<Tensor>]) -> Self {
        let mut call = self.clone();
        let unused = || ForwardMode { has_tangent: vec![false; tangents.len()], saved: Arc::default() };
        let flags = call.forward_mode.get_or_insert_with(unused).has_tangent.iter_mut();
        flags.zip(tangents).for_each(|(flag, tangent)| *flag |= tangent.is_some());
        call
    }

    /// Whether a level of forward mode waits for what this call saves.
    pub(crate) fn is_expected(&self) -> bool {
        self.forward_mode.is_some()
    }

    /// The tangents of the outputs, by the function's `jvp`. The call has just been made.
    pub(crate) fn push(&self, Duals { inputs, tangents, outputs }: &Duals) -> Result<Tangents> {
        let saved = self.forward_mode.as_ref().expect("the call expects tangents").saved.lock().clone();
        let restore = |(role, saved): (SavedAs, Tensor)| match role {
            SavedAs::Input(input) => inputs[input].clone(),
            SavedAs::Output(output) => outputs[output].clone(),
            SavedAs::Intermediate => intermediate(&saved, inputs),
        };
        let context = Context {
            saved: saved.into_iter().map(restore).collect(),
            needs: tangents.iter().map(Option::is_some).collect(),
            primals: [inputs.to_vec(), outputs.to_vec()],
            ..Context::default()
        };
        let given = |(tangent, input): (&Option<Tensor>, &Tensor)| {
            tangent.as_ref().map_or_else(|| input.zeros_like(), Tensor::for_user)
        };
        let given = tangents.iter().zip(*inputs).map(given).collect::<Result<Vec<_>>>()?;
        let pushed = origin::within(None, || self.function.jvp(&context, &given))?;

        let (count, wanted) = (pushed.len(), outputs.len());
        ensure!(count == wanted, Autograd, "`jvp` gave {count} tangents for {wanted} outputs");
        let check = |(position, (tangent, output)): (usize, (Option<Tensor>, &Tensor))| match tangent {
            Some(tangent) if tangent.shape() != output.shape() => bail!(
                Autograd,
                "`jvp` gave a tangent of shape {:?} for output {position}, whose shape is {:?}",
                tangent.shape(),
                output.shape()
            ),
            tangent => Ok(tangent.map(|tangent| tangent.snapshot())),
        };
        pushed.into_iter().zip(*outputs).enumerate().map(check).collect()
    }
}

/// A value that `forward` computed from `inputs` with nothing recorded. It refuses a derivative in either mode.
fn intermediate(saved: &Tensor, inputs: &[Tensor]) -> Tensor {
    if !dtype::is_inexact(saved.dtype()) {
        return saved.clone();
    }
    let edges = || inputs.iter().map(Tensor::edge).collect();
    let edge = inputs.iter().any(Tensor::is_recorded).then(|| node::link("saved", Unrecorded, edges(), saved.spec()));
    let restored = Tensor::from(Value { array: saved.array(), edge });
    inputs.iter().for_each(|input| restored.lose_tangents_of(input));
    restored
}

const NOT_TRANSPOSABLE: &str = "`backward` does not compute from its gradients in tensor ops, so forward mode cannot \
    transpose it; implement `Function::jvp`";

/// The default of [`Function::jvp`].
pub(super) fn by_backward(
    function: &(impl Function + ?Sized),
    context: &Context,
    tangents: &[Tensor],
) -> Result<Tangents> {
    let [inputs, outputs] = &context.primals;
    let tangents = Vec::from_iter(tangents.iter().zip(&context.needs).map(|(it, &given)| given.then(|| it.clone())));
    let pull = |probes: &[Tensor]| {
        let gradients = function.backward(context, &Vec::from_iter(probes.iter().map(Tensor::snapshot)))?;
        let (count, wanted) = (gradients.len(), inputs.len());
        ensure!(count == wanted, Autograd, "`backward` gave {count} gradients for {wanted} inputs");
        let of_input = |(input, gradient): (usize, Option<Tensor>)| match gradient {
            // A gradient that does not depend on the probes is right only if it is always zero.
            Some(gradient) if !gradient.requires_grad() => {
                let ones = outputs.iter().map(Tensor::ones_like).collect::<Result<Vec<_>>>()?;
                if let Some(Some(other)) = function.backward(context, &ones)?.get(input) {
                    dispatch::check(&other.eq(0)?, ErrorKind::Autograd, NOT_TRANSPOSABLE)?;
                }
                Ok(gradient)
            }
            Some(gradient) => gradient.to(inputs[input].placement()),
            None => inputs[input].zeros_like(),
        };
        gradients.into_iter().enumerate().filter(|&(input, _)| context.needs[input]).map(of_input).collect()
    };
    transposed(pull, &Duals { inputs, tangents: &tangents, outputs })
}
