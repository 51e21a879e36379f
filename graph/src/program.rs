//! What a graph computes, apart from the tensors that it holds.

use crate::Port;
use crate::trace::replay::Shaped;
use std::any::Any;
use std::fmt::Display;
use wengert_core::{DType, Result, Shape};
use wengert_nn::__derive::{Fallback, Role};
use wengert_ops::Tensor;

/// What a node does. It shows as its name and attributes.
pub trait Operator: Any + Display + Send + Sync {
    /// Gives at least as many results as its node has. An input that is left out is `None`.
    fn run(&self, inputs: &[Option<Tensor>], conditions: Conditions) -> Result<Vec<Tensor>>;
}

/// What all the nodes of one run share.
#[derive(Clone, Copy)]
pub struct Conditions {
    /// The size of the batch.
    pub batch: usize,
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
    /// Whether it is trained, and whether it is saved.
    pub role: Role,
    /// What it is loaded from if a state lacks it.
    pub fallback: Fallback,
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
    /// Why the batch has one size, if any size was asked for.
    pub fixed_because: Option<String>,
    /// Whether some nodes hold only in evaluation, and whether some hold only in training.
    pub modes: [bool; 2],
    /// What an importer keeps for its exporter.
    pub source: Option<Box<dyn Any + Send + Sync>>,
}

impl Program {
    /// For each node, the values that nothing needs after it.
    pub(crate) fn last_uses(&self) -> Vec<Vec<usize>> {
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
