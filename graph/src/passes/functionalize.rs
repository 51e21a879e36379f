//! Functionalization: turning the steps of a traced program, which view and write, into nodes that do neither.
//!
//! Each storage has one value for all its present elements. A write replaces that value, and a view that is read
//! afterwards is taken anew. To the nodes that result, a view is an ordinary op.

use crate::program::Program;
use crate::sym_int::SymInt;
use crate::traced::{Shaped, TracedCall};
use std::any::Any;
use wengert_core::DType;
use wengert_ops::dispatch::{Indexing, OpKind};
use wengert_ops::modes::trace::Step;

/// A program in which each value is made once and never changes. Its inputs and held tensors keep their numbers.
pub struct Functional<'a> {
    /// What is known of each value. No two share a storage.
    pub shapes: Vec<Shaped>,
    /// In an order in which they can run.
    pub nodes: Vec<PureNode<'a>>,
    /// The value of each of the program's outputs.
    pub outputs: Vec<usize>,
    /// For each write to the storage of an input or a held tensor, the number of that storage and the step that wrote.
    pub mutations: Vec<(usize, &'a Step)>,
}

/// An op that writes to nothing.
pub struct PureNode<'a> {
    /// What it computes.
    pub kind: OpKind,
    /// The sizes of its call.
    pub sizes: Vec<SymInt>,
    /// What it reads.
    pub inputs: Vec<usize>,
    /// What it makes.
    pub outputs: Vec<usize>,
    /// The step that it stands for, or helps to.
    pub step: &'a Step,
}

/// The traced `program` without writes.
pub fn functionalize(program: &Program) -> Functional<'_> {
    let count = program.shapes.len();
    let pure =
        Functional { shapes: program.shapes.clone(), nodes: Vec::new(), outputs: Vec::new(), mutations: Vec::new() };
    let mut pass = Pass { program, pure, present: vec![None; count], writes: vec![0; count], views: vec![None; count] };
    let given = program.inputs.iter().map(|&(_, value)| value).chain(program.held.iter().map(|held| held.value));
    given.for_each(|value| pass.set(value, value));
    for node in &program.nodes {
        pass.step((&*node.operator as &dyn Any).downcast_ref().expect("the program was traced"));
    }
    pass.pure.outputs = program.outputs.iter().map(|&(_, value)| pass.read(value)).collect();
    pass.pure
}

struct Pass<'a> {
    program: &'a Program,
    pure: Functional<'a>,
    /// For each of the program's values, the pure one that stands for it, and how often its storage had been written
    /// then.
    present: Vec<Option<(usize, usize)>>,
    /// How often each storage has been written.
    writes: Vec<usize>,
    /// The call that took each view.
    views: Vec<Option<&'a TracedCall>>,
}

impl<'a> Pass<'a> {
    fn storage(&self, value: usize) -> usize {
        self.program.shapes[value].storage
    }

    fn set(&mut self, value: usize, pure: usize) {
        self.present[value] = Some((pure, self.writes[self.storage(value)]));
    }

    fn new_value(&mut self, shape: &[SymInt], dtype: DType) -> usize {
        let value = self.pure.shapes.len();
        self.pure.shapes.push(Shaped { dtype, shape: shape.to_vec(), storage: value });
        value
    }

    /// Adds a node with one result of this shape and dtype, and gives that result.
    fn add(
        &mut self,
        step: &'a Step,
        (kind, sizes): (OpKind, &[SymInt]),
        inputs: &[usize],
        shape: &[SymInt],
        dtype: DType,
    ) -> usize {
        let output = self.new_value(shape, dtype);
        self.pure.nodes.push(PureNode {
            kind,
            sizes: sizes.to_vec(),
            inputs: inputs.to_vec(),
            outputs: vec![output],
            step,
        });
        output
    }

    fn reshape(&mut self, step: &'a Step, value: usize, shape: &[SymInt]) -> usize {
        self.add(step, (OpKind::Reshape, shape), &[value], shape, self.pure.shapes[value].dtype)
    }

    /// Takes the view of `call` of `value`, and gives it this dtype.
    fn view(&mut self, call: &'a TracedCall, value: usize, dtype: DType) -> usize {
        self.add(&call.step, (call.step.kind.clone(), &call.sizes), &[value], &call.results[0].shape, dtype)
    }

    fn step(&mut self, call: &'a TracedCall) {
        let (step, shapes) = (&call.step, &self.program.shapes);
        let inputs: Vec<_> = step.inputs.iter().map(|&input| self.read(input)).collect();
        if step.writes {
            let target = &shapes[step.inputs[0]];
            let (op, inputs, dtype) = match step.kind {
                OpKind::Assign => ((OpKind::Expand, &target.shape[..]), &inputs[1..], shapes[step.inputs[1]].dtype),
                OpKind::Map { kernel, dtype, .. } => {
                    ((step.kind.clone(), &call.sizes[..]), &inputs[..], kernel.output(dtype))
                }
                _ => ((step.kind.clone(), &call.sizes[..]), &inputs[..], target.dtype),
            };
            let values = self.add(step, op, inputs, &target.shape, dtype);
            let values = self.add(step, (OpKind::Cast, &[]), &[values], &target.shape, target.dtype);
            return self.write(step, values);
        }
        let outputs: Vec<_> = call.results.iter().map(|result| self.new_value(&result.shape, result.dtype)).collect();
        for (&output, &pure) in step.outputs.iter().zip(&outputs) {
            let is_view = step.inputs.first().is_some_and(|&input| self.storage(input) == self.storage(output));
            self.views[output] = is_view.then_some(call);
            self.set(output, pure);
        }
        self.pure.nodes.push(PureNode { kind: step.kind.clone(), sizes: call.sizes.clone(), inputs, outputs, step });
    }

    /// The nearest value that is `known` on the way from `value` to its base, and the views that lead back from there.
    fn chain(&self, mut value: usize, known: impl Fn(usize) -> bool) -> (usize, Vec<&'a TracedCall>) {
        let mut chain = Vec::new();
        while let Some(view) = self.views[value].filter(|_| !known(value)) {
            chain.push(view);
            value = view.step.inputs[0];
        }
        chain.reverse();
        (value, chain)
    }

    /// The pure value that holds the present elements of `value`.
    fn read(&mut self, value: usize) -> usize {
        let is_fresh =
            |value: usize| self.present[value].is_some_and(|(_, writes)| writes == self.writes[self.storage(value)]);
        let (first, chain) = self.chain(value, is_fresh);
        let mut pure = self.present[first].expect("a value is made before it is read").0;
        for view in chain {
            pure = self.view(view, pure, view.results[0].dtype);
            self.set(view.step.outputs[0], pure);
        }
        pure
    }

    /// Replaces the storage of the target of `step`, whose elements become `values`.
    fn write(&mut self, step: &'a Step, values: usize) {
        let (base, chain) = self.chain(step.inputs[0], |_| false);
        let whole = match chain.iter().all(|view| self.only_rearranges(view)) {
            true => chain.iter().rev().fold(values, |values, view| self.invert(view, values)),
            false => self.scatter(step, base, &chain, values),
        };
        let storage = self.storage(base);
        if storage < self.program.inputs.len()
            || self.program.held.iter().any(|held| self.storage(held.value) == storage)
        {
            self.pure.mutations.push((storage, step));
        }
        self.writes[storage] += 1;
        self.set(base, whole);
    }

    /// Whether `view` shows each element of its input once.
    fn only_rearranges(&self, view: &TracedCall) -> bool {
        match view.step.kind {
            OpKind::Reshape
            | OpKind::Permute(_)
            | OpKind::Same(_)
            | OpKind::Relayout(_)
            | OpKind::ViewAsReal
            | OpKind::ViewAsComplex => true,
            OpKind::Expand => self.program.shapes[view.step.inputs[0]].shape == view.results[0].shape,
            _ => false,
        }
    }

    /// The input of a `view` that only rearranges, given all its `values`.
    fn invert(&mut self, view: &'a TracedCall, values: usize) -> usize {
        let Shaped { shape, dtype, .. } = &self.program.shapes[view.step.inputs[0]];
        let inverse = match &view.step.kind {
            OpKind::Permute(order) => {
                let mut inverse = order.clone();
                order.iter().enumerate().for_each(|(position, &dim)| inverse[dim] = position);
                OpKind::Permute(inverse)
            }
            OpKind::ViewAsReal => OpKind::ViewAsComplex,
            OpKind::ViewAsComplex => OpKind::ViewAsReal,
            _ => return self.reshape(&view.step, values, shape),
        };
        self.add(&view.step, (inverse, &[]), &[values], shape, *dtype)
    }

    /// `base` with `values` at the end of `chain`. The same views, taken of the positions of its elements, show where.
    fn scatter(&mut self, step: &'a Step, base: usize, chain: &[&'a TracedCall], values: usize) -> usize {
        let Shaped { shape, dtype, .. } = &self.program.shapes[base];
        let flat = |shape: &[SymInt]| [shape.iter().fold(SymInt::constant(1), |count, size| &count * size)];
        let (all, written) = (flat(shape), flat(&self.pure.shapes[values].shape));
        let positions = self.add(step, (OpKind::Iota, &all), &[], &all, DType::I64);
        let positions = self.reshape(step, positions, shape);
        let positions = chain.iter().fold(positions, |positions, view| self.view(view, positions, DType::I64));
        let old = self.read(base);
        let inputs = [(old, &all), (values, &written), (positions, &written)]
            .map(|(value, shape)| self.reshape(step, value, shape));
        let scatter = OpKind::Scatter(Indexing { walked: vec![None], indexed: vec![0] }, None);
        let whole = self.add(step, (scatter, &written), &inputs, &all, *dtype);
        self.reshape(step, whole, shape)
    }
}
