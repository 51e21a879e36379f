//! A function that has been run on the tape, at a point whose tensors have nodes of their own.

use super::options::GradOptions;
use super::{enable_grad, grad_with, is_grad_enabled};
use crate::backward::gradient::Node;
use crate::internal::*;
use wengert_autograd::with_tape;

pub(super) struct Taped {
    /// The tracked stand-in of each tensor of the point that is differentiated by.
    pub variables: Vec<Option<Tensor>>,
    pub outputs: Vec<Tensor>,
    /// Whether results must be tracked, because the caller may differentiate them.
    pub is_tracked: bool,
}

/// Lets `look` see the nodes of `outputs` and their ancestors. A node whose sequence number is at most `since` is
/// included, but its own ancestors are not.
pub(super) fn graph_of<T>(
    outputs: &[Tensor],
    since: u64,
    look: impl FnOnce(&mut dyn Iterator<Item = &Node>) -> T,
) -> T {
    let roots = Vec::from_iter(outputs.iter().filter_map(Tensor::edge));
    look(&mut Node::ancestry_of(roots.iter().map(|root| &root.node), |node| node.sequence() > since))
}

impl Taped {
    /// Runs `function` at `point`. It may write to a variable, which does not reach the caller's tensor.
    pub(super) fn new(
        function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
        point: &[Tensor],
        is_variable: &[bool],
    ) -> Result<Self> {
        // With a node of its own, the gradient of a variable leaves out the uses of its tensor as a capture.
        let variable =
            |(x, &is_variable): (&Tensor, &bool)| is_variable.then(|| x.variable(is_grad_enabled())).transpose();
        let variables = point.iter().zip(is_variable).map(variable).collect::<Result<Vec<_>>>()?;
        let argument = |(variable, x): (&Option<Tensor>, &Tensor)| match variable {
            Some(variable) if variable.layout().overlaps_itself() => variable.copy(),
            Some(variable) => Ok(variable.snapshot()),
            None => Ok(x.clone()),
        };
        let outputs =
            enable_grad(|| function(&variables.iter().zip(point).map(argument).collect::<Result<Vec<_>>>()?))?;
        let mut taped = Self { variables, outputs, is_tracked: false };
        // A traced graph may be fed tracked tensors.
        taped.is_tracked = is_grad_enabled()
            && (dispatch::is_staging_any_size() || point.iter().any(Tensor::requires_grad) || taped.captures());
        Ok(taped)
    }

    /// The sequence number of the newest variable.
    pub(super) fn start(&self) -> u64 {
        self.variables.iter().flatten().filter_map(Tensor::edge).map(|edge| edge.node.sequence()).max().unwrap_or(0)
    }

    /// Whether the outputs depend on a tracked tensor that is no variable: an older one, or a leaf that still lives.
    fn captures(&self) -> bool {
        let own = Vec::from_iter(self.variables.iter().flatten().filter_map(Tensor::edge));
        let start = self.start();
        let is_foreign = |node: &Node| match node.sequence() > start {
            true => node.inputs().is_empty() && node.stores().next().is_some(),
            false => own.iter().all(|edge| edge.node.id() != node.id()),
        };
        graph_of(&self.outputs, start, |nodes| nodes.filter(|node| is_foreign(node)).count() > 0)
    }

    /// The outputs as the caller gets them.
    pub(super) fn values(&self) -> Vec<Tensor> {
        self.outputs
            .iter()
            .map(|y| if self.is_tracked { y.clone() } else { with_tape(false, || y.snapshot()) })
            .collect()
    }

    /// The gradient of each variable, given the cotangents of some outputs.
    pub(super) fn pull(&self, cotangents: &[Option<Tensor>], options: GradOptions) -> Result<Vec<Option<Tensor>>> {
        let (roots, seeds): (Vec<_>, Vec<_>) =
            self.outputs.iter().zip(cotangents).filter_map(|(y, g)| Some((y, g.as_ref()?))).unzip();
        let mut gradients =
            grad_with(roots, self.variables.iter().flatten(), options.gradients(seeds).allow_unused(true))?.into_iter();
        Ok(self.variables.iter().map(|variable| variable.as_ref().and_then(|_| gradients.next())).collect())
    }

    /// [`pull`](Self::pull) for the caller. The gradients are tracked if anything that they depend on is.
    pub(super) fn gradients(&self, cotangents: &[Option<Tensor>]) -> Result<Vec<Option<Tensor>>> {
        let is_tracked = self.is_tracked || cotangents.iter().flatten().any(Tensor::is_recorded);
        self.pull(cotangents, GradOptions::new().create_graph(is_tracked))
    }

    /// The cotangents that ask for the gradient of the first output, which must be one real number.
    pub(super) fn unit_cotangent(&self) -> Result<[Option<Tensor>; 1]> {
        let loss = &self.outputs[0];
        check_real(loss)?;
        ensure!(loss.numel() == 1, Shape, "the function must give one element, not shape {:?}", loss.shape());
        Ok([Some(loss.ones_like()?)])
    }

    /// The gradient of the first output as a function at the same point, with an output for each variable.
    pub(super) fn of_gradient(&self) -> Result<Self> {
        let gradients = self.pull(&self.unit_cotangent()?, GradOptions::new().create_graph(true))?;
        Ok(Self { variables: self.variables.clone(), outputs: gradients.into_iter().flatten().collect(), ..*self })
    }
}

/// Refuses a function's `value` unless it is a real float.
pub(super) fn check_real(value: &Tensor) -> Result<()> {
    let dtype = value.dtype();
    ensure!(!dtype.is_complex(), DType, "the function gives complex values; take `view_as_real` of them");
    ensure!(dtype.is_float(), DType, "the function's value is {dtype}, and only floats have derivatives");
    Ok(())
}
