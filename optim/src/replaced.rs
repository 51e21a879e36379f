//! Detects an optimizer or average that still holds tensors which a module's `to` or `set_tensor` has replaced.
//!
//! A clone of the module may still hold a replaced tensor, and training that clone is valid. So a replacement alone is
//! no error: there must also be evidence that training has moved to the new tensor, or none that it continues on the
//! old one.

use std::collections::HashSet;
use wengert_core::{Error, Result, error};
use wengert_ops::Tensor;
use wengert_ops::raw::{OptimizerMark, Successor, last_arrival, stored_grad, successors};

fn replaced(position: usize, parameter: &Tensor, Successor { op, .. }: &Successor, owner: &str) -> Error {
    error!(
        Autograd,
        "`{op}` has put another tensor in the place of parameter {position} (shape {:?}), and this {owner} still has the \
         old one; make the {owner} after `{op}`, or call `{op}` on a `deep_copy` of the module",
        parameter.shape()
    )
}

/// Refuses a step if the replacement of one of `parameters` gets gradients that no optimizer applies.
pub(crate) fn check_step<'a>(parameters: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
    for (position, parameter) in parameters.into_iter().enumerate() {
        let is_neglected = |Successor { tensor: new, .. }: &Successor| {
            // The gradient of an op's result goes on to the tensors that it was computed from.
            if !new.is_leaf() {
                return stored_grad(parameter).is_none() && !OptimizerMark::is_behind(new);
            }
            let (theirs, ours) = (last_arrival(new), last_arrival(parameter));
            // The arrival times are equal if one backward pass gave both gradients, or if `to` moved the gradient over.
            let is_ahead = theirs > ours || (theirs == ours && stored_grad(parameter).is_some());
            is_ahead && stored_grad(new).is_some() && !OptimizerMark::is_on(new)
        };
        if let Some(successor) = successors(parameter).into_iter().find(is_neglected) {
            return Err(replaced(position, parameter, &successor, "optimizer"));
        }
    }
    Ok(())
}

/// The error for a step when none of `parameters` has a gradient.
pub(crate) fn no_gradient<'a>(parameters: impl IntoIterator<Item = &'a Tensor>) -> Error {
    let first_replaced = |(position, parameter): (usize, &Tensor)| {
        Some(replaced(position, parameter, successors(parameter).first()?, "optimizer"))
    };
    match parameters.into_iter().enumerate().find_map(first_replaced) {
        Some(cause) => error!(Autograd, "no parameter has a gradient; {cause}"),
        None => error!(
            Autograd,
            "no parameter has a gradient; call `backward` after `zero_grad` and before the step, on a loss that depends \
             on parameters made `with_grad`"
        ),
    }
}

/// Refuses an average of `parameters` if one has a successor that is not averaged and that `matters`. A replacing call
/// is ignored once any tensor that it replaced has been written again, since some module is then still training the old
/// tensors.
pub(crate) fn check_average(parameters: &[Tensor], matters: impl Fn(&Successor) -> bool) -> Result<()> {
    let all = parameters
        .iter()
        .enumerate()
        .flat_map(|(position, it)| successors(it).into_iter().map(move |new| (position, new)));
    let all: Vec<_> = all.collect();
    let survived: HashSet<_> =
        all.iter().filter(|(_, new)| new.predecessor_was_written).map(|(_, new)| new.event).collect();
    let is_missed = |new: &Successor| {
        new.tensor.is_leaf()
            && !survived.contains(&new.event)
            && matters(new)
            && !parameters.iter().any(|parameter| parameter.is(&new.tensor))
    };
    match all.iter().find(|(_, new)| is_missed(new)) {
        Some((position, successor)) => Err(replaced(*position, &parameters[*position], successor, "average")),
        None => Ok(()),
    }
}
