//! Forward mode from a backward rule.

use super::decomposition::vjp;
use super::tracking::Leaf;
use crate::backward::node::{self, NodeMeta};
use crate::dispatch::origin::Origin;
use crate::internal::*;
use crate::primitive::Tangents;
use smallvec::smallvec;
use wengert_autograd::{Value, is_grad_enabled, with_tape};

/// The tangents of `outputs`, given `pull`, which maps their cotangents to the gradients of the inputs whose `tangents`
/// are present. That map is linear, so its own backward pass applies its transpose: the Jacobian.
pub(crate) fn transposed(
    pull: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    Duals { inputs, tangents, outputs }: &Duals,
) -> Result<Tangents> {
    let floats = Vec::from_iter(outputs.iter().map(|output| dtype::is_inexact(output.dtype())));
    let probes = outputs.iter().map(Tensor::zeros_like).collect::<Result<Vec<_>>>()?;
    // A traced graph may be fed tracked tensors.
    let is_recorded = is_grad_enabled()
        && (dispatch::is_staging_any_size()
            || inputs.iter().chain(tangents.iter().flatten()).any(Tensor::requires_grad));
    let seeds = tangents.iter().flatten().cloned().map(Some).collect();
    let mut pushed = with_tape(is_recorded, || vjp(pull, &probes, &floats, seeds))?.into_iter();
    Ok(floats.iter().map(|&is_float| if is_float { pushed.next() } else { None }).collect())
}

/// The tangents of the results of `primitive`, by the transpose of its backward rule.
pub(crate) fn jvp_by_backward(primitive: &dyn Primitive, duals: &Duals) -> Result<Tangents> {
    // The rule asks its node for specs alone, so this one never runs.
    let needs = Vec::from_iter(duals.tangents.iter().map(Option::is_some));
    let edge = |(x, &needed): (&Tensor, &bool)| needed.then(|| node::link("jvp", Leaf, smallvec![], x.spec()));
    let meta = NodeMeta::new(Origin::current("jvp"), duals.outputs.iter().map(Tensor::spec).collect(), None);
    let node = node::record(Leaf, duals.inputs.iter().zip(&needs).map(edge).collect(), meta);
    let pull = |probes: &[Tensor]| {
        let cotangents = probes.iter().map(|probe| dtype::is_inexact(probe.dtype()).then(|| probe.clone().into()));
        let context = Context { node: &node, needs: &needs, saved: &[], retains: true, given: Some(duals) };
        let mut gradients = primitive.backward(&context, Cotangents(cotangents.collect()))?;
        let gradient = |input: usize| match gradients.get_mut(input).and_then(Option::take) {
            Some(gradient) => gradient.conform(context.input_spec(input))?.finish(),
            None => duals.inputs[input].zeros_like(),
        };
        (0..needs.len()).filter(|&input| needs[input]).map(gradient).collect()
    };
    transposed(pull, duals)
}
