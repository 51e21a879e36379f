//! The programs that the compiler rewrites. Each value is a contiguous array that is made once. There are no view ops:
//! a node reads a value through a layout.

use std::sync::Arc;
use wengert_core::backend::fused::Chain;
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{Array, DType, Device, Layout, Scalar};
use wengert_ops::dispatch::OpKind;
use wengert_ops::modes::trace::Step;

#[derive(Clone, Default)]
pub struct Program {
    pub values: Vec<Value>,
    /// In the order in which they run.
    pub nodes: Vec<Node>,
    pub outputs: Vec<Ref>,
    /// The phase of the nodes that are added next.
    pub phase: Phase,
    /// The device of the inputs and constants that are added next. Other nodes follow their first input.
    pub device: Device,
}

#[derive(Clone)]
pub struct Value {
    /// It is row-major.
    pub layout: Layout,
    pub dtype: DType,
    pub device: Device,
    /// The position of the node that makes it.
    pub maker: usize,
}

/// A view of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Ref {
    pub value: usize,
    pub layout: Layout,
}

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Ref>,
    pub outputs: Vec<usize>,
    pub phase: Phase,
}

/// A value that a later phase reads stays in memory until then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd)]
pub enum Phase {
    #[default]
    Forward,
    /// A backward pass inside the function.
    InnerBackward,
    /// The backward pass of the function's results.
    Backward,
}

#[derive(Clone)]
pub enum Op {
    /// The array at this position among those that the program is given.
    Input(usize),
    /// It lies in main memory until the program is made executable.
    Constant(Array),
    /// One zero, of which a zero tangent or gradient is an expansion. Unlike the number 0, adding it may be skipped.
    Zero,
    /// A kernel that computes in this dtype, on inputs of the result's shape.
    Map(Pointwise, DType),
    /// Over these dims, in `f32` or `f64`.
    Sum(Vec<usize>),
    /// In `f32` or `f64`, of two inputs with the result's batch shape. A third is added.
    MatMul(Product),
    /// A [`MatMul`](Self::MatMul), followed by a kernel of one operand.
    Activated(Product, Pointwise),
    /// Its first input, which has one dim, with its second in this window.
    Update(Layout),
    /// Any other op.
    Call(Arc<Call>),
    Fused(Arc<Fused>),
}

pub struct Call {
    pub step: Step,
    /// How each input lay in the trace, if that was dense. A kernel may count on a copy that the program has dropped.
    pub operands: Vec<Option<Layout>>,
    /// How each result lies in its value.
    pub layouts: Vec<Layout>,
}

/// Several nodes as one kernel.
#[derive(Clone)]
pub struct Fused {
    pub chain: Chain,
    /// For each output that stands for an [`Op::Update`], the position of the input that it updates.
    pub updated: Vec<Option<usize>>,
}

impl Op {
    /// Whether it has to run, and in its order, even if nothing reads its results.
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Call(call) if call.step.draws || matches!(call.step.kind, OpKind::Check | OpKind::Custom))
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Zero)
    }

    /// Whether its result is in memory whether or not the program runs.
    pub fn is_given(&self) -> bool {
        self.is_constant() || matches!(self, Self::Input(_))
    }
}

impl Ref {
    /// Another view of the same value.
    pub fn with(&self, layout: Layout) -> Self {
        Self { value: self.value, layout }
    }

    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    pub fn expand(&self, shape: &[usize]) -> Self {
        self.with(self.layout.expand(shape))
    }

    /// The same elements in another shape, if a view can show them so.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        self.layout.reshape(shape).map(|layout| self.with(layout))
    }
}

/// The row-major layout of a shape that a traced tensor had.
pub fn row_major(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).expect("a tensor had this many elements")
}

/// Whether two layouts of one shape differ in nothing but their offsets.
pub fn same_strides(a: &Layout, b: &Layout) -> bool {
    a.axes().zip(b.strides()).all(|((size, a), &b)| size == 1 || a == b)
}

/// Whether sums and products of `dtype` have ops of their own.
pub fn is_plain_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}

impl Program {
    pub fn maker(&self, value: usize) -> &Node {
        &self.nodes[self.values[value].maker]
    }

    pub fn dtype(&self, view: &Ref) -> DType {
        self.values[view.value].dtype
    }

    pub fn numel(&self, value: usize) -> usize {
        self.values[value].layout.numel()
    }

    /// All of `value`, in its own shape.
    pub fn whole(&self, value: usize) -> Ref {
        Ref { value, layout: self.values[value].layout.clone() }
    }

    /// Whether `view` shows all of its value, in order.
    pub fn is_whole(&self, view: &Ref) -> bool {
        view.layout.is_contiguous() && view.numel() == self.numel(view.value)
    }

    /// The number that `view` repeats, if that is known.
    pub fn number(&self, view: &Ref) -> Option<Scalar> {
        match &self.maker(view.value).op {
            Op::Zero => Some(0.into()),
            Op::Constant(array) if array.numel() == 1 => Some(array.first()),
            _ => None,
        }
    }

    pub fn is_zero(&self, view: &Ref) -> bool {
        matches!(self.maker(view.value).op, Op::Zero)
    }

    /// How often each value is read, by a node or as an output.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|input| uses[input.value] += 1);
        uses
    }

    /// Builds the program anew, node by node. `rule` gets the new program, a node that reads its values, and the old
    /// node. It gives what stands for the node's results, in their shapes, or `None` to keep the node.
    pub fn rewrite(&self, mut rule: impl FnMut(&mut Self, &Node, &Node) -> Option<Vec<Ref>>) -> Self {
        let (mut new, mut moved) = (Self::default(), vec![None; self.values.len()]);
        let read = |new: &mut Self, moved: &mut [Option<Ref>], old: &Ref| {
            let content = moved[old.value].as_mut().expect("a value is made before it is read");
            // A copy that this takes serves later readers too, so it belongs to the value's own phase.
            new.phase = self.maker(old.value).phase;
            new.view(content, &self.values[old.value].layout, &old.layout)
        };
        for old in &self.nodes {
            let inputs = old.inputs.iter().map(|input| read(&mut new, &mut moved, input)).collect();
            new.phase = old.phase;
            new.device = old.outputs.first().map_or(new.device, |&output| self.values[output].device);
            let node = Node { op: old.op.clone(), inputs, outputs: Vec::new(), phase: old.phase };
            let results = rule(&mut new, &node, old).unwrap_or_else(|| new.push_like(self, old, node.inputs));
            old.outputs.iter().zip(results).for_each(|(&output, result)| moved[output] = Some(result));
        }
        for output in &self.outputs {
            let output = read(&mut new, &mut moved, output);
            new.outputs.push(output);
        }
        new
    }
}
