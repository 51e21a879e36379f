//! What a graph computes, apart from the tensors that it holds.

use crate::Port;
use crate::traced::Shaped;
use std::any::Any;
use std::fmt::Display;
use std::sync::OnceLock;
use wengert_core::{DType, Result, Shape, bail};
use wengert_ops::Tensor;
use wengert_ops::gradients::checkpoint;

/// What a node does. It shows as its name and attributes.
pub trait Operator: Any + Display + Send + Sync {
    /// Gives at least as many results as its node has. An input that is left out is `None`.
    fn run(&self, inputs: &[Option<Tensor>], conditions: Conditions) -> Result<Vec<Tensor>>;

    /// The checkpoint that the node runs in, if any. Neighbours with the same number share one.
    fn checkpoint(&self) -> Option<usize> {
        None
    }
}

/// What all the nodes of one run share.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    /// The size of each of the program's [`dims`](Program::dims).
    pub dims: &'a [usize],
    /// Whether the last call on the graph was `train` rather than `eval`, if there has been one.
    pub training: Option<bool>,
}

/// An operator, and the numbers of the values that it reads and makes.
pub struct Node {
    /// What it does.
    pub operator: Box<dyn Operator>,
    /// An optional one may be left out.
    pub inputs: Vec<Option<usize>>,
    /// An optional one may be left out.
    pub outputs: Vec<Option<usize>>,
}

/// The place of a tensor that a graph holds.
pub struct Held {
    /// Its number.
    pub value: usize,
    /// The dtype that the nodes count on.
    pub dtype: DType,
    /// The shape that they count on.
    pub shape: Shape,
}

/// The sizes of an open dim for which a program holds.
pub struct Range {
    /// The position of the dim.
    pub dim: usize,
    /// Its size in the examples.
    pub example: usize,
    /// The least size.
    pub least: Bound,
    /// The greatest size.
    pub most: Bound,
    /// The program for a size of 1, if the function does other ops then. It holds the same tensors.
    pub at_one: Option<Program>,
}

/// One end of a [`Range`].
pub struct Bound {
    /// The last size in the range.
    pub size: usize,
    /// What happens past it.
    pub beyond: String,
}

/// Nodes over numbered values. Each value is an input, held, or made by one node before any reads it.
#[derive(Default)]
pub struct Program {
    /// The name of each value.
    pub names: Vec<String>,
    /// The shape and dtype of each value. An imported program has none.
    pub shapes: Vec<Shaped>,
    /// With the value that each feeds.
    pub inputs: Vec<(Port, usize)>,
    /// With the value that each gives.
    pub outputs: Vec<(Port, usize)>,
    /// The parameters and buffers.
    pub held: Vec<Held>,
    /// The device that the nodes count on for each of some inputs and held values.
    pub devices: Vec<(usize, wengert_core::Device)>,
    /// In the order in which they run.
    pub nodes: Vec<Node>,
    /// The names of the dims that were asked to be open.
    pub dims: Vec<String>,
    /// One for each of those dims that is open.
    pub ranges: Vec<Range>,
    /// For each of the others, a sentence that says why it has a fixed size.
    pub fixed: Vec<String>,
    /// Whether some nodes hold only in evaluation, and whether some hold only in training.
    pub modes: [bool; 2],
    /// Whether it holds a backward pass whose steps count on which tensors aliased, and so on contiguous feeds.
    pub needs_contiguous_feeds: bool,
    /// What an importer keeps for its exporter.
    pub imported: Option<Box<dyn Any + Send + Sync>>,
    /// For each node, the values that nothing needs after it. The first run fills this in.
    last_uses: OnceLock<Vec<Vec<usize>>>,
}

impl Program {
    /// This program or the one that stands in for it at these sizes of its dims, unless they are out of range.
    pub(crate) fn specialized(&self, dims: &[usize]) -> Result<&Self> {
        if let Some(program) =
            self.ranges.iter().find_map(|range| range.at_one.as_ref().filter(|_| dims[range.dim] == 1))
        {
            return program.specialized(dims);
        }
        for Range { dim, least, most, .. } in &self.ranges {
            let (name, size) = (&self.dims[*dim], dims[*dim]);
            match size {
                0 => bail!(Shape, "`{name}` is 0, and an open dim cannot be empty"),
                _ if size < least.size => {
                    bail!(Shape, "`{name}` is {size}, but must be at least {}: {}", least.size, least.beyond)
                }
                _ if size > most.size => {
                    bail!(Shape, "`{name}` is {size}, but must be at most {}: {}", most.size, most.beyond)
                }
                _ => {}
            }
        }
        Ok(self)
    }

    /// The outputs, given the `values` of the inputs and the held tensors. Each value is dropped after its last use.
    pub(crate) fn run(&self, mut values: Vec<Option<Tensor>>, conditions: Conditions) -> Result<Vec<Tensor>> {
        let (mut last_uses, mut inputs) = (self.last_uses.get_or_init(|| self.last_uses()).iter(), Vec::new());
        let mut run = |nodes: &[Node]| {
            for (node, last_uses) in nodes.iter().zip(&mut last_uses) {
                inputs.extend(node.inputs.iter().map(|input| values[(*input)?].clone()));
                for (output, result) in node.outputs.iter().zip(node.operator.run(&inputs, conditions)?) {
                    // The feed of an optional input stands in for what its node makes.
                    if let Some(value) = *output {
                        values[value].get_or_insert(result);
                    }
                }
                inputs.clear();
                last_uses.iter().for_each(|&value| values[value] = None);
            }
            Ok(())
        };
        for nodes in self.nodes.chunk_by(|a, b| a.operator.checkpoint() == b.operator.checkpoint()) {
            match nodes[0].operator.checkpoint() {
                Some(_) => checkpoint(|_| run(nodes), [] as [Tensor; 0])?,
                None => run(nodes)?,
            }
        }
        let output = |&(_, value): &(Port, usize)| values[value].clone().expect("every output is fed, held or made");
        Ok(self.outputs.iter().map(output).collect())
    }

    fn last_uses(&self) -> Vec<Vec<usize>> {
        let mut needed = vec![false; self.names.len()];
        self.outputs.iter().for_each(|&(_, value)| needed[value] = true);
        let mut last_uses = vec![Vec::new(); self.nodes.len()];
        for (node, last) in self.nodes.iter().zip(&mut last_uses).rev() {
            let used = node.outputs.iter().chain(&node.inputs).flatten();
            last.extend(used.filter(|&&value| !std::mem::replace(&mut needed[value], true)));
        }
        last_uses
    }
}
