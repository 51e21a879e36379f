//! What a backward rule is given: the cotangents of its results, and the values that its node saved.

use super::gradient::{Edge, Gradient, Gradients, Node};
use super::node::{self, Saved, SavedAs, SavedList};
use crate::Tensor;
use crate::dispatch::{self, Event};
use crate::primitive::Duals;
use wengert_autograd::{Slots, is_grad_enabled};
use wengert_core::{Array, Result, Spec, error};

/// The gradient of the loss with respect to each result of a node. At least one is present.
pub(crate) struct Cotangents(pub Gradients);

impl Cotangents {
    /// The cotangent of a node's only result, which may still be sparse.
    #[inline]
    pub(crate) fn lazy(mut self) -> Gradient {
        self.0[0].take().expect("a node runs when it has a cotangent")
    }

    /// The cotangent of a node's only result.
    #[inline]
    pub(crate) fn only(self) -> Result<Tensor> {
        self.lazy().finish()
    }

    /// The cotangent of one result, or `None` if no gradient reached that result.
    pub(crate) fn take(&mut self, output: usize) -> Result<Option<Tensor>> {
        self.0[output].take().map(Gradient::finish).transpose()
    }

    /// [`take`](Self::take) for each result.
    pub(crate) fn all(mut self) -> Result<Slots<Tensor>> {
        (0..self.0.len()).map(|output| self.take(output)).collect()
    }
}

/// The inputs and outputs that a node keeps for backward.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Saves {
    /// The last bit stands for all later inputs too.
    inputs: u32,
    outputs: u32,
}

impl Saves {
    pub(crate) const NOTHING: Self = Self { inputs: 0, outputs: 0 };
    pub(crate) const INPUTS: Self = Self::inputs_from(0);
    pub(crate) const OUTPUTS: Self = Self { inputs: 0, outputs: !0 };

    pub(crate) const fn input(input: usize) -> Self {
        Self { inputs: 1 << input, outputs: 0 }
    }

    pub(crate) const fn inputs_from(first: usize) -> Self {
        Self { inputs: !0 << first, outputs: 0 }
    }

    pub(crate) const fn output(output: usize) -> Self {
        Self { inputs: 0, outputs: 1 << output }
    }

    pub(crate) const fn only(value: SavedAs) -> Self {
        match value {
            SavedAs::Input(input) => Self::input(input),
            SavedAs::Output(output) => Self::output(output),
            SavedAs::Intermediate => Self::NOTHING,
        }
    }

    pub(crate) const fn and(self, other: Self) -> Self {
        Self { inputs: self.inputs | other.inputs, outputs: self.outputs | other.outputs }
    }

    /// These if `wanted`, else nothing.
    pub(crate) const fn when(self, wanted: bool) -> Self {
        if wanted { self } else { Self::NOTHING }
    }

    /// Keeps these of the values of one call.
    #[inline]
    pub(crate) fn of(self, inputs: &[Array], outputs: &[Array]) -> Result<Option<SavedList>> {
        if self == Self::NOTHING { Ok(None) } else { self.keep(inputs, outputs) }
    }

    fn keep(self, inputs: &[Array], outputs: &[Array]) -> Result<Option<SavedList>> {
        let inputs = inputs.iter().enumerate().map(|(input, array)| (SavedAs::Input(input), array));
        let outputs = outputs.iter().enumerate().map(|(output, array)| (SavedAs::Output(output), array));
        node::save(inputs.chain(outputs).filter(|&(role, _)| self.has(role)))
    }

    #[inline]
    pub(crate) fn has(self, role: SavedAs) -> bool {
        match role {
            SavedAs::Input(input) => self.inputs >> input.min(31) & 1 == 1,
            SavedAs::Output(output) => self.outputs >> output.min(31) & 1 == 1,
            SavedAs::Intermediate => false,
        }
    }
}

/// What a rule can see of its node.
pub(crate) struct Context<'a> {
    pub node: &'a Node,
    /// Whether the gradient of each input is wanted in this pass.
    pub needs: &'a [bool],
    pub saved: &'a [Saved],
    /// Whether a later pass may run the rule again.
    pub retains: bool,
    /// The inputs and results themselves, in the place of saved values, for a rule that forward mode transposes.
    pub given: Option<&'a Duals<'a>>,
}

impl Context<'_> {
    /// A saved input as forward saw it.
    #[inline]
    pub(crate) fn input(&self, input: usize) -> Result<Tensor> {
        self.saved(SavedAs::Input(input))
    }

    /// A saved result.
    #[inline]
    pub(crate) fn output(&self, output: usize) -> Result<Tensor> {
        self.saved(SavedAs::Output(output))
    }

    /// All the saved inputs from `first` on.
    pub(crate) fn inputs_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.needs.len()).map(|input| self.input(input)).collect()
    }

    pub(crate) fn saved(&self, role: SavedAs) -> Result<Tensor> {
        match (self.given, role) {
            (Some(given), SavedAs::Input(input)) => return Ok(given.inputs[input].clone()),
            (Some(given), SavedAs::Output(output)) => return Ok(given.outputs[output].clone()),
            _ => {}
        }
        let saved = self.saved.iter().find(|saved| saved.role == role);
        self.restore(saved.ok_or_else(|| error!(Autograd, "the rule reads {role:?}, which was not saved"))?)
    }

    /// A saved value as a tensor. It gets its history back if this pass is being recorded.
    pub(crate) fn restore(&self, saved: &Saved) -> Result<Tensor> {
        let edge = match saved.role {
            _ if !is_grad_enabled() => None,
            SavedAs::Input(input) => self.node.inputs()[input].clone(),
            SavedAs::Output(output) if node::is_tracked_result(self.node.inputs(), saved.array().dtype()) => {
                Some(self.node.clone().into_edge(output))
            }
            _ => None,
        };
        Self::restore_with(saved, edge)
    }

    /// A saved value as a tensor with this history. The modes learn which value it is.
    #[inline]
    pub(crate) fn restore_with(saved: &Saved, edge: Option<Edge>) -> Result<Tensor> {
        let array = saved.array();
        let mut tensor = Tensor::base_over(array.buffer().clone(), array.layout(), array.dtype(), edge);
        if let Some(companions) = &saved.companions {
            tensor = companions.restore(tensor);
        }
        dispatch::notify(Event::Restored { tensor: &tensor, tag: saved.tag })?;
        Ok(tensor)
    }

    /// The shape and dtype of an input whose gradient is wanted.
    pub(crate) fn input_spec(&self, input: usize) -> &Spec {
        self.node.inputs()[input].as_ref().expect("a wanted input has an edge").spec()
    }

    /// Calls `gradient` for each input whose gradient is wanted.
    #[inline]
    pub(crate) fn each<G: Into<Gradient>>(&self, mut gradient: impl FnMut(usize) -> Result<G>) -> Result<Gradients> {
        let mut gradients = Gradients::new();
        for (input, &needed) in self.needs.iter().enumerate() {
            gradients.push(if needed { Some(gradient(input)?.into()) } else { None });
        }
        Ok(gradients)
    }

    /// The gradients of an op whose first input alone can have one.
    #[inline]
    pub(crate) fn first(&self, gradient: impl Into<Gradient>) -> Result<Gradients> {
        Ok(Gradients::from_buf_and_len([Some(gradient.into()), None], 1))
    }
}
