//! Finding the inputs that the checked function captures instead of, or besides, using its arguments.
//!
//! Perturbing the copy that is passed as an argument does not test such a use, so the input itself must be perturbed.
//! That cannot be done for every input: a function may rightly hold an untracked alias of an input as a constant.

use super::probe::{Variable, flatten_floats};
use super::{Bound, search};
use crate::Generator;
use crate::internal::*;
use rustc_hash::FxHashSet;

/// The positions of the `inputs` that `function` captures. `outputs` are its results for the arguments `copies`.
pub(super) fn positions(
    inputs: &[Tensor],
    copies: &[Tensor],
    outputs: &[Tensor],
    function: Bound,
) -> Result<Vec<usize>> {
    let roots: Vec<_> = outputs.iter().filter_map(Tensor::edge).collect();
    let graph: FxHashSet<_> = roots.iter().flat_map(|root| root.node.ancestry()).map(|node| node.id()).collect();
    let is_reached = |tensor: &Tensor| tensor.edge().is_some_and(|edge| graph.contains(&edge.node.id()));

    let mut captured = Vec::new();
    for (position, (input, copy)) in inputs.iter().zip(copies).enumerate() {
        let (uses_input, uses_argument) = (is_reached(input), is_reached(copy));
        if !copy.requires_grad() || !dtype::is_inexact(input.dtype()) || (uses_argument && !uses_input) {
            continue;
        }
        if input.layout().overlaps_itself() {
            ensure!(
                !uses_input,
                Gradcheck,
                "the function captures input {position}, whose elements share memory and cannot be nudged; use the \
                 function's argument instead"
            );
            continue;
        }
        // If the graph has both the input and its copy, the input may only lie behind a constant. If it has neither, it
        // may have been cut. In those cases, perturb the input to find out.
        if uses_input != uses_argument || depends_on(function, outputs, input)? {
            captured.push(position);
        }
    }
    Ok(captured)
}

/// Whether the float `outputs` of `function` change when `input` does.
fn depends_on(function: Bound, outputs: &[Tensor], input: &Tensor) -> Result<bool> {
    let variable = Variable::new(String::new(), input.clone())?;
    let direction = search::random_entries(&Generator::new(0), variable.point.len())?;
    let step = if dtype::real(input.dtype()) == DType::F64 { 1e-6 } else { 1e-2 };
    let (before, after) = (flatten_floats(outputs)?, variable.values_after(function, &direction, step)?);
    Ok(!before.iter().map(|value| value.to_bits()).eq(after.iter().map(|value| value.to_bits())))
}
