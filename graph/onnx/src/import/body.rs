//! A subgraph as it runs: a branch of an `If`, or the body of a `Loop` or a `Scan`.

use super::assemble::{self, Subprogram};
use super::node::Inputs;
use super::subgraphs;
use crate::proto::{self, ValueInfo};
use crate::tensors::port_of;
use wengert_core::{DType, Result, ensure, error};
use wengert_graph::Size;
use wengert_graph::raw::Conditions;
use wengert_ops::Tensor;

pub(crate) struct Body {
    /// Its inputs are the subgraph's own, and then the captures of the node.
    program: Subprogram,
    pub inputs: usize,
    /// The number of values that all subgraphs of the node capture. They are the node's last inputs.
    pub captures: usize,
    outputs: Vec<ValueInfo>,
}

impl Body {
    pub(super) fn new(bytes: &[u8], node: &proto::Node, version: i64) -> Result<Self> {
        let (mut graph, captures) = (subgraphs::decode(bytes)?, subgraphs::captures(node)?);
        let (inputs, count) = (graph.input.len(), captures.len());
        // A name that the other branch of an `If` captures may be defined in this one, which then hides it.
        let own = graph.node.iter().flat_map(|node| &node.output).chain(graph.initializer.iter().map(|it| &it.name));
        let own = std::collections::HashSet::<&String>::from_iter(own);
        let visible = |name: String| if own.contains(&name) { format!("\0{name}") } else { name };
        let captured = Vec::from_iter(captures.into_iter().map(|name| ValueInfo::new(&visible(name), None)));
        graph.input.extend(captured);
        let outputs = graph.output.clone();
        Ok(Self { program: assemble::subprogram(graph, version)?, inputs, captures: count, outputs })
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs.len()
    }

    /// The values of an output from no iteration at all, in the dtype and with the sizes that the file states.
    pub(crate) fn no_steps(&self, output: usize) -> Result<Tensor> {
        let port = port_of(&self.outputs[output])?;
        let sizes =
            port.shape().unwrap_or_default().iter().map(|size| if let Size::Fixed(size) = size { *size } else { 0 });
        Tensor::zeros(Vec::from_iter([0].into_iter().chain(sizes)), port.dtype().unwrap_or(DType::F32))
    }

    /// Runs the subgraph on its `own` inputs, and on the captures among the inputs of its `node`.
    pub(crate) fn run(&self, own: Vec<Tensor>, node: &Inputs) -> Result<Vec<Tensor>> {
        ensure!(own.len() == self.inputs, Value, "its subgraph takes {} inputs, not {}", self.inputs, own.len());
        let Subprogram { nodes, values, inputs, outputs } = &self.program;
        let mut values = vec![None; *values];
        let captured = (node.len() - self.captures..node.len()).map(|input| node.get(input).cloned());
        inputs.iter().zip(own.into_iter().map(Some).chain(captured)).for_each(|(&input, x)| values[input] = x);
        for inner in nodes {
            let given = Vec::from_iter(inner.inputs.iter().map(|input| input.and_then(|input| values[input].clone())));
            let results = inner.operator.run(&given, Conditions { dims: &[], training: node.chosen_mode })?;
            for (output, result) in inner.outputs.iter().zip(results) {
                output.iter().for_each(|&output| values[output] = Some(result.clone()));
            }
        }
        outputs
            .iter()
            .map(|&output| values[output].clone().ok_or_else(|| error!(Value, "its subgraph lacks an output")))
            .collect()
    }
}
