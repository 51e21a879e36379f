//! Differentiating an op through its decomposition: a function of other ops that computes the same.

use super::grad_with;
use crate::internal::*;
use crate::options::GradOptions;
use wengert_autograd::{Slots, enable_grad, is_grad_enabled, with_tape};

/// The gradients of those `inputs` of `function` that are `wanted`, given the `cotangents` of its results. They can be
/// differentiated in turn if this thread is recording.
pub(crate) fn vjp(
    function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &[Tensor],
    wanted: &[bool],
    cotangents: Slots<Tensor>,
) -> Result<Vec<Tensor>> {
    let create_graph = is_grad_enabled();
    // Each wanted input gets a node of its own, since two inputs may be the same tensor, or one may be computed from
    // another.
    let own = |(input, &wanted): (&Tensor, &bool)| match wanted || (create_graph && input.requires_grad()) {
        true => input.variable(create_graph),
        false => Ok(with_tape(create_graph, || input.snapshot())),
    };
    let inputs = enable_grad(|| inputs.iter().zip(wanted).map(own).collect::<Result<Vec<_>>>())?;
    let results = enable_grad(|| function(&inputs))?.into_iter().zip(cotangents);
    let (results, cotangents): (Vec<_>, Vec<_>) = results.filter_map(|(result, g)| Some((result, g?))).unzip();
    let options = GradOptions::new().gradients(cotangents).create_graph(create_graph).allow_unused(true);
    grad_with(results, inputs.iter().zip(wanted).filter(|&(_, &wanted)| wanted).map(|(input, _)| input), options)
}

/// The backward rule of a primitive that saves its inputs: differentiates its `decomposition` at those inputs.
pub(crate) fn backward(
    context: &Context,
    g: Cotangents,
    decomposition: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Gradients> {
    let mut gradients = vjp(decomposition, &context.inputs_from(0)?, context.needs, g.all()?)?.into_iter();
    context.each(|_| Ok(gradients.next().expect("one for each wanted input")))
}
