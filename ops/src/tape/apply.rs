//! The one path by which primitives run.

use super::gradient::{Edge, Node};
use super::node::{self, Facts, Saved, SavedList, Source};
use super::op::{Flow, MultiOp, Op, Outputs, Saves, Single};
use super::origin::Origin;
use super::replay;
use crate::Tensor;
use crate::tensor::Value;
use smallvec::SmallVec;
use wengert_autograd::Slots;
use wengert_core::dtype::{self, Kind};
use wengert_core::{Array, DType, Result, Scalar, Spec, bail, ensure};

/// An input of a primitive. A scalar never becomes a tensor.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Tensor(&'a Tensor),
    Scalar(Scalar, DType),
}

impl<'a> From<&'a Tensor> for Input<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl Input<'_> {
    #[inline]
    pub(crate) fn value(self) -> Value {
        match self {
            Self::Tensor(tensor) => tensor.value(),
            Self::Scalar(scalar, dtype) => Value { array: Array::scalar(scalar, dtype), edge: None },
        }
    }
}

/// The inputs of one call, as they were when it began.
#[derive(Default)]
pub(crate) struct Inputs {
    pub arrays: SmallVec<[Array; 3]>,
    pub edges: Slots<Edge>,
}

impl Inputs {
    #[inline]
    pub(crate) fn push(&mut self, Value { array, edge }: Value) {
        self.arrays.push(array);
        self.edges.push(edge);
    }

    #[inline]
    fn read<'a>(&mut self, inputs: impl IntoIterator<Item: Into<Input<'a>>>) {
        inputs.into_iter().for_each(|input| self.push(input.into().value()));
    }

    #[inline]
    pub(crate) fn any_tracked(&self) -> bool {
        self.edges.iter().any(Option::is_some)
    }

    /// Cuts the edges along which no gradient can flow to a result of `dtype`, or refuses if one would be lost.
    /// Gives what the node must save, or `None` if there is to be no node.
    pub(crate) fn prune(&mut self, op: &dyn MultiOp, dtype: DType) -> Result<Option<Saves>> {
        for (input, (edge, array)) in self.edges.iter_mut().zip(&self.arrays).enumerate() {
            if edge.is_none() {
                continue;
            }
            let flow = op.flow(input);
            if flow == Flow::Stops || !gradient_crosses(array.dtype(), dtype)? {
                *edge = None;
            } else if flow == Flow::Refused {
                bail!(Autograd, "input {input} requires a gradient, and this op has none; `detach` it first");
            }
        }
        let needs: SmallVec<[bool; 8]> = self.edges.iter().map(Option::is_some).collect();
        Ok(self.any_tracked().then(|| op.saves(&needs)))
    }

    /// All that a node keeps besides its op and its edges.
    pub(crate) fn facts(&self, saves: Saves, specs: SmallVec<[Spec; 1]>, outputs: &[Array]) -> Result<Facts> {
        let mut saved = SavedList::new();
        if saves != Saves::NOTHING {
            let inputs = self.arrays.iter().enumerate().map(|(input, array)| (Source::Input(input), array));
            let outputs = outputs.iter().enumerate().map(|(output, array)| (Source::Output(output), array));
            for (source, array) in inputs.chain(outputs).filter(|&(source, _)| saves.has(source)) {
                saved.push(Saved::new(source, array)?);
            }
        }
        Ok(Facts::new(Origin::current("an op"), specs, saved))
    }

    fn facts_of(&mut self, op: &dyn MultiOp, outputs: &[Array]) -> Result<Option<Facts>> {
        let richest = outputs.iter().map(Array::dtype).max_by_key(|&dtype| Kind::of(dtype)).unwrap_or(DType::Bool);
        let saves = self.prune(op, richest)?;
        saves.map(|saves| self.facts(saves, outputs.iter().map(Array::spec).collect(), outputs)).transpose()
    }
}

/// Whether a gradient can flow from a result of dtype `to` back to a tracked input of dtype `from`.
pub(crate) fn gradient_crosses(from: DType, to: DType) -> Result<bool> {
    ensure!(
        dtype::is_inexact(from) || !dtype::is_inexact(to),
        Autograd,
        "a tracked {from} tensor would get the gradient of a {to} result truncated; `detach` it, or track a float tensor"
    );
    Ok(to != DType::Bool && dtype::is_inexact(from) == dtype::is_inexact(to))
}

/// Whether a result of `dtype` is tracked, given the edges of its node. The indices that go with float values are not.
pub(crate) fn is_tracked_result(inputs: &[Option<Edge>], dtype: DType) -> bool {
    dtype::is_inexact(dtype) || (dtype.is_integer() && inputs.iter().flatten().all(|edge| edge.spec().dtype == dtype))
}

/// Runs `op`, and records it if an input is tracked. The caller names it, with [`call`](super::origin::call).
#[inline]
pub(crate) fn apply<'a>(op: impl Op, inputs: impl IntoIterator<Item: Into<Input<'a>>>) -> Result<Tensor> {
    let mut values = Inputs::default();
    values.read(inputs);
    Ok(apply_to_values(op, &mut values)?.into())
}

#[inline]
pub(crate) fn apply_to_values(op: impl Op, inputs: &mut Inputs) -> Result<Value> {
    let (mut outputs, node) = run(Single(op), inputs)?;
    Ok(Value { array: outputs.pop().expect("an op has a result"), edge: node.map(|node| node.into_edge(0)) })
}

/// As [`apply`], for an op with several results.
pub(crate) fn apply_many<'a>(
    op: impl MultiOp + Clone,
    inputs: impl IntoIterator<Item: Into<Input<'a>>>,
) -> Result<Vec<Tensor>> {
    let mut values = Inputs::default();
    values.read(inputs);
    let (outputs, node) = run(op, &mut values)?;
    Ok(with_history(outputs, node.as_ref()))
}

/// The results of `node` as tensors.
pub(crate) fn with_history(outputs: Outputs, node: Option<&Node>) -> Vec<Tensor> {
    let tensor = |(output, array): (usize, Array)| {
        let node = node.filter(|node| is_tracked_result(node.inputs(), array.dtype()));
        Value { array, edge: node.map(|node| node.clone().into_edge(output)) }.into()
    };
    outputs.into_iter().enumerate().map(tensor).collect()
}

#[inline]
fn run(op: impl MultiOp + Clone, inputs: &mut Inputs) -> Result<(Outputs, Option<Node>)> {
    let outputs = op.evaluate(&inputs.arrays)?;
    if replay::is_listening() {
        replay::note(Box::new(op.clone()), &inputs.arrays, &outputs)?;
    }
    let facts = if inputs.any_tracked() { inputs.facts_of(&op, &outputs)? } else { None };
    Ok((outputs, facts.map(|facts| node::record(op, std::mem::take(&mut inputs.edges), facts))))
}
