//! Finding a parameter that a closure captures, and that no optimizer trains.

use super::replaced::OptimizerMark;
use crate::backward::gradient::Node;
use crate::internal::*;
use wengert_autograd::last_sequence;

/// Returns `function(x)`, and the shape of a captured parameter that is left out of training, if there is one. Such a
/// parameter is a leaf that `owned` does not list and that no optimizer holds. It is reported only if an optimizer does
/// hold a tensor that `owned` lists or that `x` comes from.
pub fn untrained_capture(
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
    x: &Tensor,
    owned: impl Fn() -> Vec<Tensor>,
) -> Result<(Tensor, Option<Shape>)> {
    let id = |tensor: &Tensor| tensor.edge().map(|edge| edge.node.id());
    let (given, since) = ([id(x), id(x.base())], last_sequence());
    let y = function(x)?;
    let Some(edge) = y.edge() else { return Ok((y, None)) };
    // An older node with one input may be a view of a parameter.
    let enters =
        |node: &Node| (node.sequence() > since || node.inputs().len() == 1) && !given.contains(&Some(node.id()));
    let is_untrained = |leaf: &&Node| {
        leaf.inputs().is_empty()
            && leaf.sequence() <= since
            && !given.contains(&Some(leaf.id()))
            && leaf.stores().any(|store| !store.is_optimized())
            && !owned().iter().any(|parameter| id(parameter) == Some(leaf.id()))
    };
    let shape =
        edge.node.ancestry_through(enters).find(is_untrained).map(|leaf| leaf.rule().outputs()[0].shape.clone());
    Ok((y, shape.filter(|_| owned().iter().chain([x]).any(OptimizerMark::is_behind))))
}
