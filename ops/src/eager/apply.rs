//! Running a primitive, and recording its node.

use super::order::ResultOrder;
use crate::backward::context::Saves;
use crate::backward::gradient::{Edge, Node};
use crate::backward::node::{self, NodeMeta, SavedList};
use crate::dispatch::origin::Origin;
use crate::dispatch::{self, Call, Op};
use crate::primitive::{Flow, Outputs, Primitive, Specs};
use crate::tensor::Value;
use crate::{Tensor, devices};
use smallvec::SmallVec;
use std::slice;
use wengert_autograd::Slots;
use wengert_core::dtype::{self, Kind};
use wengert_core::{Array, Buffer, DType, Device, Layout, Result, Scalar, Spec, bail, ensure, shape};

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

    /// The inputs as tensors, each number as a 0-d one.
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

/// The history of each input of one call. The list stays empty until an input is tracked.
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
    pub(crate) fn prune(&mut self, op: &dyn Primitive, inputs: &[Array], dtype: DType) -> Result<Option<Saves>> {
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

    /// [Prunes](Self::prune) the edges, and saves what the node of `op` needs.
    #[inline(always)]
    fn prepare_node(&mut self, op: &dyn Primitive, inputs: &[Array], outputs: &[Array]) -> Result<ToRecord> {
        let Some(saves) = self.prune(op, inputs, richest_dtype(outputs))? else { return Ok(None) };
        Ok(Some((outputs.iter().map(Array::spec).collect(), saves.of(inputs, outputs)?)))
    }

    /// Makes the node of `op`, which takes the edges.
    #[inline(always)]
    pub(crate) fn record(&mut self, op: impl Primitive, specs: Specs, saved: Option<SavedList>) -> Node {
        node::record(op, std::mem::take(&mut self.0), NodeMeta::new(Origin::current("an op"), specs, saved))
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

/// Runs a primitive with one result, and records it if an input is tracked. The caller names it, with
/// [`call`](crate::dispatch::origin::call).
#[inline]
pub(crate) fn apply<'a>(
    op: impl Primitive + Clone,
    inputs: impl IntoIterator<Item: Into<Input<'a>>>,
) -> Result<Tensor> {
    let mut inputs = inputs.into_iter().map(Into::into);
    if dispatch::is_active() {
        return Ok(through_modes(Op::new(op), &mut inputs)?.swap_remove(0));
    }
    let (first, order): (Option<Input>, _) = (inputs.next(), op.result_order());
    let mut values = Inputs::default();
    values.read(first.into_iter().chain(inputs));
    devices::unite(&mut values.arrays, op.takes_numbers())?;
    let result = run_general(op, &values.arrays, &mut values.edges)?;
    Ok(order.present(result, first.into_iter()))
}

/// As [`apply`], for a number of inputs that the compiler knows. It takes fewer steps, and tries the fast path.
#[inline(always)]
pub(crate) fn apply_to_few<'a, const N: usize>(
    op: impl Primitive + Clone,
    input: impl Fn(usize) -> Input<'a>,
) -> Result<Tensor> {
    if dispatch::is_active() {
        return Ok(through_modes(Op::new(op), &mut (0..N).map(input))?.swap_remove(0));
    }
    let mut arrays = [Array::PLACEHOLDER; N];
    let mut edges = Edges::default();
    let order = op.result_order();
    for (position, array) in arrays.iter_mut().enumerate() {
        input(position).read(position, array, &mut edges);
    }
    let result = run(op, &mut arrays, &mut edges)?;
    Ok(order.present(result, (0..N).map(&input)))
}

/// As [`apply`], for any number of results.
pub(crate) fn apply_many<'a>(
    op: impl Primitive + Clone,
    inputs: impl IntoIterator<Item: Into<Input<'a>>>,
) -> Result<Vec<Tensor>> {
    let mut inputs = inputs.into_iter().map(Into::into);
    if dispatch::is_active() { through_modes(Op::new(op), &mut inputs) } else { execute(op, inputs) }
}

#[cold]
fn through_modes(op: Op, inputs: &mut dyn Iterator<Item = Input>) -> Result<Vec<Tensor>> {
    dispatch::dispatch(&Call::Op(op), &Input::tensors(inputs))
}

/// [`apply_many`] below all modes.
pub(crate) fn execute<'a>(op: impl Primitive, mut inputs: impl Iterator<Item = Input<'a>>) -> Result<Vec<Tensor>> {
    let mut done = Execution::of(&op, &mut inputs)?;
    let node = done.to_record.take().map(|(specs, saved)| done.edges.record(op, specs, saved));
    Ok(done.into_results(node))
}

/// A primitive that has run, and is still to be recorded. It is not generic, so its code is compiled only once.
struct Execution<'a> {
    inputs: SmallVec<[Input<'a>; 4]>,
    edges: Edges,
    outputs: Outputs,
    order: ResultOrder,
    to_record: ToRecord,
}

impl<'a> Execution<'a> {
    fn of(op: &dyn Primitive, inputs: &mut dyn Iterator<Item = Input<'a>>) -> Result<Self> {
        let (inputs, mut values) = (SmallVec::from_iter(inputs), Inputs::default());
        values.read(inputs.iter().copied());
        let Inputs { mut arrays, mut edges } = values;
        devices::unite(&mut arrays, op.takes_numbers())?;
        let outputs = evaluate(op, &arrays)?;
        let to_record = edges.prepare_node(op, &arrays, &outputs)?;
        Ok(Self { inputs, edges, outputs, order: op.result_order(), to_record })
    }

    fn into_results(self, node: Option<Node>) -> Vec<Tensor> {
        let results = with_history(self.outputs, node.as_ref()).into_iter();
        results.map(|result| self.order.present(result, self.inputs.iter().copied())).collect()
    }
}

/// Runs and records a primitive with one result, whose inputs have been read.
#[inline(always)]
pub(crate) fn run(op: impl Primitive, inputs: &mut [Array], edges: &mut Edges) -> Result<Tensor> {
    let fast = if devices::unite(inputs, op.takes_numbers())? { op.fast_path(inputs)? } else { None };
    let Some((buffer, layout, dtype)) = fast else { return run_general(op, inputs, edges) };
    if edges.0.is_empty() {
        return Ok(Tensor::base_over(buffer, layout, dtype, None));
    }
    record(op, inputs, edges, buffer, layout, dtype)
}

fn run_general(op: impl Primitive, inputs: &[Array], edges: &mut Edges) -> Result<Tensor> {
    let (result, to_record) = evaluate_one(&op, inputs, edges)?;
    let edge = to_record.map(|(specs, saved)| edges.record(op, specs, saved).into_edge(0));
    Ok(Value { array: result, edge }.into())
}

/// What the node of a primitive holds, if it needs a node.
type ToRecord = Option<(Specs, Option<SavedList>)>;

/// The part of [`run_general`] that is compiled once for all primitives.
fn evaluate_one(op: &dyn Primitive, inputs: &[Array], edges: &mut Edges) -> Result<(Array, ToRecord)> {
    let result = evaluate(op, inputs)?.pop().expect("one result");
    let to_record = edges.prepare_node(op, inputs, slice::from_ref(&result))?;
    Ok((result, to_record))
}

/// The specs of the results of `op`, which has checked `inputs`.
#[inline(always)]
pub(super) fn infer(op: &(impl Primitive + ?Sized), inputs: &[Array]) -> Result<Specs> {
    match inputs {
        [] => op.specs(&[]),
        [a] => op.specs(&[a.spec()]),
        [a, b] => op.specs(&[a.spec(), b.spec()]),
        [a, b, c] => op.specs(&[a.spec(), b.spec(), c.spec()]),
        _ => op.specs(&inputs.iter().map(Array::spec).collect::<Vec<_>>()),
    }
}

/// `infer` and then `forward`. This is the only way to a primitive's general kernel, which never gets dataless arrays.
#[inline(always)]
fn evaluate(op: &dyn Primitive, inputs: &[Array]) -> Result<Outputs> {
    let specs = infer(op, inputs)?;
    if specs[0].device == Device::Meta || !inputs.iter().all(Array::has_data) {
        return dataless_results(op.result_order(), inputs, &specs);
    }
    let outputs = op.forward(inputs, &specs)?;
    debug_assert_eq!(outputs.iter().map(Array::spec).collect::<Specs>(), specs, "{:?}", op.kind());
    Ok(outputs)
}

#[cold]
fn dataless_results(order: ResultOrder, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
    if specs[0].device != Device::Meta {
        let mut on_meta = inputs.iter().filter(|input| input.device() == Device::Meta);
        on_meta.try_for_each(|input| input.buffer().check_has_data())?;
    }
    let result = |spec: &Spec| {
        let is_model = |input: &&Layout| input.shape() == spec.shape() && !input.is_expanded();
        let model = inputs.iter().map(Array::layout).find(is_model).filter(|_| order == ResultOrder::AsInput);
        let layout = model.map_or_else(|| Layout::contiguous(&spec.shape), |model| Ok(model.to_dense()))?;
        Array::dataless(spec.device, layout, spec.dtype)
    };
    specs.iter().map(result).collect()
}

/// The one result of `op` as a tensor, with a node if an input is tracked.
fn record(
    op: impl Primitive,
    inputs: &[Array],
    edges: &mut Edges,
    mut buffer: Buffer,
    layout: &Layout,
    dtype: DType,
) -> Result<Tensor> {
    let (saves, mut saved) = (edges.prune(&op, inputs, dtype)?, None);
    if let Some(saves) = saves.filter(|&saves| saves != Saves::NOTHING) {
        let output = Array::over(buffer, layout, dtype);
        saved = saves.of(inputs, slice::from_ref(&output))?;
        buffer = output.into_parts().0;
    }
    let spec = || Spec { shape: shape::list(layout.shape()), dtype, device: buffer.device() };
    let edge = saves.map(|_| edges.record(op, [spec()].into(), saved).into_edge(0));
    Ok(Tensor::base_over(buffer, layout, dtype, edge))
}

/// The dtype of the highest kind among `outputs`.
pub(crate) fn richest_dtype(outputs: &[Array]) -> DType {
    outputs.iter().map(Array::dtype).max_by_key(|&dtype| Kind::of(dtype)).unwrap_or(DType::Bool)
}

/// The results of `node` as tensors.
pub(crate) fn with_history(outputs: Outputs, node: Option<&Node>) -> Vec<Tensor> {
    let tensor = |(output, array): (usize, Array)| {
        let node = node.filter(|node| node::is_tracked_result(node.inputs(), array.dtype()));
        Value { array, edge: node.map(|node| node.clone().into_edge(output)) }.into()
    };
    outputs.into_iter().enumerate().map(tensor).collect()
}
