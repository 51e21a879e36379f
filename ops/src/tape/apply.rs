//! The one path by which primitives run.

use super::gradient::{Edge, Node};
use super::node::{self, Facts, SavedList, Specs};
use super::op::{Flow, MultiOp, Op, Outputs, Saves, Single};
use super::origin::Origin;
use super::replay;
use crate::tensor::Value;
use crate::trace::{self, Action};
use crate::{Tensor, devices};
use smallvec::SmallVec;
use std::slice;
use wengert_autograd::Slots;
use wengert_core::dtype::{self, Kind};
use wengert_core::{Array, Buffer, DType, Layout, Result, Scalar, Spec, bail, ensure, shape};

/// An input of a primitive. A scalar needs no tensor.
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

impl<'a> Input<'a> {
    #[inline(always)]
    pub(super) fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// With each number as a 0-d tensor.
    pub(crate) fn tensors(inputs: &mut dyn Iterator<Item = Input>) -> Vec<Tensor> {
        let tensor = |input| match input {
            Input::Tensor(tensor) => tensor.clone(),
            Input::Scalar(scalar, dtype) => Tensor::from_array(Array::scalar(scalar, dtype)),
        };
        inputs.map(tensor).collect()
    }

    /// Puts the present elements in `array`, and their history in `edges` as that of input number `position`.
    #[inline(always)]
    fn read(self, position: usize, array: &mut Array, edges: &mut Edges) {
        match self {
            Self::Scalar(scalar, dtype) => *array = Array::scalar(scalar, dtype),
            Self::Tensor(tensor) => {
                let locked = tensor.storage().buffer.lock();
                edges.read(position, tensor);
                let (buffer, layout) = (locked.clone(), tensor.physical_layout());
                drop(locked);
                array.assign(buffer, &layout, tensor.dtype());
            }
        }
    }
}

/// The inputs of one call, as they were when it began.
#[derive(Default)]
pub(crate) struct Inputs {
    pub arrays: SmallVec<[Array; 3]>,
    pub edges: Edges,
}

impl Inputs {
    #[inline]
    pub(crate) fn read<'a>(&mut self, inputs: impl IntoIterator<Item: Into<Input<'a>>>) {
        inputs.into_iter().for_each(|input| self.push(&input.into()));
    }

    fn push(&mut self, input: &Input) {
        let position = self.arrays.len();
        self.arrays.push(Array::PLACEHOLDER);
        input.read(position, &mut self.arrays[position], &mut self.edges);
    }

    /// Takes one input out.
    pub(crate) fn take(&mut self, input: usize) -> Value {
        let edge = self.edges.0.get_mut(input).and_then(Option::take);
        Value { array: std::mem::replace(&mut self.arrays[input], Array::PLACEHOLDER), edge }
    }
}

/// Where the inputs of one call came from. It stays empty until one is tracked.
#[derive(Default)]
pub(crate) struct Edges(pub Slots<Edge>);

impl Edges {
    /// Notes the history of `tensor`, whose storage the caller has locked.
    #[inline(always)]
    pub(crate) fn read(&mut self, position: usize, tensor: &Tensor) {
        if tensor.is_recorded() {
            self.insert(position, tensor);
        }
    }

    fn insert(&mut self, position: usize, tensor: &Tensor) {
        self.pad(position);
        if position == self.0.len() { self.0.push(tensor.edge()) } else { self.0[position] = tensor.edge() }
    }

    #[inline]
    pub(crate) fn pad(&mut self, len: usize) {
        while self.0.len() < len {
            self.0.push(None);
        }
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    /// Cuts the edges along which no gradient can flow to a result of `dtype`, or refuses if one would be lost.
    /// Gives what the node must save, or `None` if there is to be no node.
    pub(crate) fn prune(&mut self, op: &dyn MultiOp, inputs: &[Array], dtype: DType) -> Result<Option<Saves>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        self.pad(inputs.len());
        let mut needs = SmallVec::<[bool; 8]>::new();
        for (input, (edge, array)) in self.0.iter_mut().zip(inputs).enumerate() {
            if edge.is_some() {
                let flow = op.flow(input);
                if flow == Flow::Stops || !gradient_crosses(array.dtype(), dtype)? {
                    *edge = None;
                } else if flow == Flow::Refused {
                    bail!(Autograd, "input {input} requires a gradient, and this op has none; `detach` it first");
                }
            }
            needs.push(edge.is_some());
        }
        Ok(self.any().then(|| op.saves(&needs)))
    }

    /// Makes the node of `op`, which takes the edges.
    #[inline]
    pub(crate) fn record(&mut self, op: impl MultiOp, specs: Specs, saved: Option<SavedList>) -> Node {
        node::record(op, std::mem::take(&mut self.0), Facts::new(Origin::current("an op"), specs, saved))
    }
}

/// Whether a gradient can flow from a result of dtype `to` back to a tracked input of dtype `from`.
#[inline]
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
pub(crate) fn apply<'a, O: Op>(op: O, inputs: impl IntoIterator<Item: Into<Input<'a>>>) -> Result<Tensor> {
    if trace::is_on() || op.precision().is_in_force() {
        return in_a_scope(op, &mut inputs.into_iter().map(Into::into));
    }
    let (mut values, mut inputs) = (Inputs::default(), inputs.into_iter().map(Into::into));
    let first: Option<Input> = inputs.next();
    values.read(first.into_iter().chain(inputs));
    let result = run(op, &mut values.arrays, &mut values.edges)?;
    Ok(O::RESULT_ORDER.present(result, first.into_iter()))
}

/// As [`apply`], for a number of inputs that the compiler knows, which takes it fewer steps.
#[inline(always)]
pub(crate) fn apply_to_few<'a, const N: usize, O: Op>(op: O, input: impl Fn(usize) -> Input<'a>) -> Result<Tensor> {
    if trace::is_on() || op.precision().is_in_force() {
        return in_a_scope(op, &mut (0..N).map(input));
    }
    let mut arrays = [Array::PLACEHOLDER; N];
    let mut edges = Edges::default();
    for (position, array) in arrays.iter_mut().enumerate() {
        input(position).read(position, array, &mut edges);
    }
    let result = run(op, &mut arrays, &mut edges)?;
    Ok(O::RESULT_ORDER.present(result, (0..N).map(&input)))
}

/// [`apply`] while inputs are being cast, or a trace is being taken.
#[cold]
fn in_a_scope<O: Op>(op: O, inputs: &mut dyn Iterator<Item = Input>) -> Result<Tensor> {
    if op.precision().is_in_force() {
        return op.precision().apply(inputs, |inputs| apply(op, inputs));
    }
    let action = Action::of(op, O::form, O::sizes, |op, inputs| Ok(vec![apply(op, inputs)?]));
    action.record_one(&Input::tensors(inputs))
}

/// What [`apply`] does once it has read the inputs.
#[inline(always)]
pub(crate) fn run<O: Op>(op: O, inputs: &mut [Array], edges: &mut Edges) -> Result<Tensor> {
    devices::unite(inputs, O::TAKES_NUMBERS)?;
    let Some((buffer, layout, dtype)) = op.at_a_glance(inputs)? else { return run_in_full(op, inputs, edges) };
    if edges.0.is_empty() && !replay::is_listening() {
        return Ok(Tensor::base_over(buffer, layout, dtype, None));
    }
    finish(op, inputs, edges, buffer, layout, dtype)
}

fn run_in_full(op: impl Op, inputs: &[Array], edges: &mut Edges) -> Result<Tensor> {
    let spec = op.spec(inputs)?;
    let output = op.forward(inputs, &spec)?;
    debug_assert_eq!(output.spec(), spec);
    let (buffer, layout, dtype) = output.into_parts();
    finish(op, inputs, edges, buffer, &layout, dtype)
}

/// Records that `op` made this result.
fn finish(
    op: impl Op,
    inputs: &[Array],
    edges: &mut Edges,
    mut buffer: Buffer,
    layout: &Layout,
    dtype: DType,
) -> Result<Tensor> {
    let (op, mut saved) = (Single(op), None);
    let saves = edges.prune(&op, inputs, dtype)?;
    if replay::is_listening() || saves.is_some_and(|saves| saves != Saves::NOTHING) {
        let output = Array::over(buffer, layout, dtype);
        if replay::is_listening() {
            replay::note_op(op.clone(), inputs, slice::from_ref(&output))?;
        }
        saved = saves.unwrap_or(Saves::NOTHING).of(inputs, slice::from_ref(&output))?;
        buffer = output.into_parts().0;
    }
    let spec = || Spec { shape: shape::list(layout.shape()), dtype, device: buffer.device() };
    let edge = saves.map(|_| edges.record(op, [spec()].into(), saved).into_edge(0));
    Ok(Tensor::base_over(buffer, layout, dtype, edge))
}

/// As [`apply`], for an op with several results.
pub(crate) fn apply_many<'a, O: MultiOp + Clone>(
    op: O,
    inputs: impl IntoIterator<Item: Into<Input<'a>>>,
) -> Result<Vec<Tensor>> {
    if op.precision().is_in_force() {
        return op.precision().apply(&mut inputs.into_iter().map(Into::into), |inputs| apply_many(op, inputs));
    }
    if trace::is_on() {
        let action = Action::of(op, O::form, O::sizes, |op, inputs| apply_many(op, inputs));
        return action.record(&Input::tensors(&mut inputs.into_iter().map(Into::into)));
    }
    let (mut values, mut inputs) = (Inputs::default(), inputs.into_iter().map(Into::into));
    let (first, order): (Option<Input>, _) = (inputs.next(), op.result_order());
    values.read(first.into_iter().chain(inputs));
    devices::unite(&mut values.arrays, false)?;
    let outputs = op.evaluate(&values.arrays)?;
    if replay::is_listening() {
        replay::note_op(op.clone(), &values.arrays, &outputs)?;
    }
    let mut node = None;
    if let Some(saves) = values.edges.prune(&op, &values.arrays, richest_dtype(&outputs))? {
        let saved = saves.of(&values.arrays, &outputs)?;
        node = Some(values.edges.record(op, outputs.iter().map(Array::spec).collect(), saved));
    }
    Ok(with_history(outputs, node.as_ref())
        .into_iter()
        .map(|result| order.present(result, first.into_iter()))
        .collect())
}

/// The dtype of the highest kind among `outputs`.
pub(crate) fn richest_dtype(outputs: &[Array]) -> DType {
    outputs.iter().map(Array::dtype).max_by_key(|&dtype| Kind::of(dtype)).unwrap_or(DType::Bool)
}

/// The results of `node` as tensors.
pub(crate) fn with_history(outputs: Outputs, node: Option<&Node>) -> Vec<Tensor> {
    let tensor = |(output, array): (usize, Array)| {
        let node = node.filter(|node| is_tracked_result(node.inputs(), array.dtype()));
        Value { array, edge: node.map(|node| node.clone().into_edge(output)) }.into()
    };
    outputs.into_iter().enumerate().map(tensor).collect()
}
