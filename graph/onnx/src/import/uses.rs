//! What the nodes of a graph do with each value.

use super::{order, subgraphs};
use crate::operators::{self, Use};
use crate::proto;
use std::collections::{HashMap, HashSet};

/// Operators that only select, arrange or cast the elements of their first input, or of all for `Concat`.
const MOVERS: &[&str] = &[
    "Identity",
    "Cast",
    "CastLike",
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];
/// Operators whose result has no gradient by their input.
const NOT_DIFFERENTIABLE: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "Equal",
    "EyeLike",
    "Greater",
    "GreaterOrEqual",
    "IsInf",
    "IsNaN",
    "Less",
    "LessOrEqual",
    "NonZero",
    "RandomNormalLike",
    "RandomUniformLike",
    "Shape",
    "Size",
];
/// Operators through which frequencies become angles.
const SCALERS: &[&str] = &["Add", "Div", "Einsum", "MatMul", "Mul"];
const PRODUCTS: &[&str] = &["Conv", "ConvTranspose", "Gemm", "MatMul"];

/// How the elements of a value are used, looking through operators that only move them.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// Some differentiable operator computes with the elements.
    pub has_gradient: bool,
    /// Some operator takes the elements as a layer's weight or bias.
    pub is_weight: bool,
    /// On some path the elements reach an output or an operator without going through a sine or a cosine.
    pub is_no_angle: bool,
    /// Some operator takes the value itself as a running statistic.
    pub is_statistic: bool,
}

/// The nodes that read each value, and how each value is used.
pub(super) struct Uses {
    /// For each value, the position of each node that reads it, and its position among that node's inputs.
    readers: HashMap<String, Vec<(usize, usize)>>,
    usages: HashMap<String, Usage>,
    outputs: HashSet<String>,
}

/// What input number `input` of `node` is to its operator.
pub(super) fn use_of(node: &proto::Node, input: usize) -> Use {
    operators::find(node).and_then(|definition| definition.uses().nth(input)).unwrap_or(Use::Operand)
}

fn is_weight(node: &proto::Node, input: usize, products: &HashSet<&String>) -> bool {
    match node.op_type.as_str() {
        "Gemm" | "MatMul" | "Einsum" => true,
        "Conv" | "ConvTranspose" | "PRelu" => input > 0,
        "GRU" | "LSTM" | "RNN" => matches!(input, 1..=3 | 7),
        "TorchEmbedding" => input == 0,
        "Add" => node.input.iter().any(|other| products.contains(other)),
        other => other.ends_with("Normalization") && input > 0,
    }
}

/// How the subgraphs of `node` use each value that they capture. A damaged subgraph is passed over, since building the
/// node refuses it.
fn usages_in_subgraphs(node: &proto::Node) -> Vec<Usage> {
    let analyse = |bytes: &[u8]| {
        let mut graph = subgraphs::decode(bytes)?;
        subgraphs::list_captures(&mut graph)?;
        // A name that the other branch of an `If` captures may be defined in this one.
        let mut outer = subgraphs::captures(node)?;
        let own = graph.node.iter().flat_map(|node| &node.output).chain(graph.initializer.iter().map(|it| &it.name));
        own.for_each(|name| _ = outer.remove(name));
        graph.input.extend(outer.iter().map(|name| proto::ValueInfo::new(name, None)));
        order::arrange(&mut graph).map(|_| (Uses::of(&graph), outer))
    };
    let graphs = node.attribute.iter().filter_map(|attribute| attribute.g.as_deref());
    let analyses = Vec::from_iter(graphs.filter_map(|bytes| analyse(bytes).ok()));
    let usage = |name: &String| {
        let readers = analyses.iter().filter(|(_, outer)| outer.contains(name));
        readers.fold(Usage::default(), |usage, (uses, _)| usage.or(uses.usage(name)))
    };
    subgraphs::captures(node).unwrap_or_default().iter().map(usage).collect()
}

impl Uses {
    /// The nodes of `graph` must be in topological order.
    pub(super) fn of(graph: &proto::Graph) -> Self {
        let outputs: HashSet<_> = graph.output.iter().map(|output| output.name.clone()).collect();
        let given_out = Usage { has_gradient: true, is_no_angle: true, ..Usage::default() };
        let mut usages: HashMap<_, _> = outputs.iter().map(|name| (name.clone(), given_out)).collect();
        let mut readers = HashMap::<_, Vec<_>>::new();
        let is = |kinds: &[&str], node: &proto::Node| kinds.contains(&node.op_type.as_str());
        let products = graph.node.iter().filter(|node| is(PRODUCTS, node)).flat_map(|node| &node.output).collect();
        for (position, node) in graph.node.iter().enumerate().rev() {
            let later = node.output.iter().filter_map(|name| usages.get(name)).fold(Usage::default(), |a, &b| a.or(b));
            let captures = usages_in_subgraphs(node);
            let first_capture = node.input.len().saturating_sub(captures.len());
            for (input, name) in node.input.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let usage = match () {
                    () if input >= first_capture => {
                        let inside = captures[input - first_capture];
                        Usage { has_gradient: inside.has_gradient && later.has_gradient, ..inside }
                    }
                    () if use_of(node, input) == Use::Setting || is(NOT_DIFFERENTIABLE, node) => Usage::default(),
                    () if is(MOVERS, node) => {
                        Usage { is_statistic: later.is_statistic && is(&["Identity"], node), ..later }
                    }
                    () => Usage {
                        has_gradient: later.has_gradient,
                        is_weight: is_weight(node, input, &products),
                        is_no_angle: !is(&["Sin", "Cos"], node) && (later.is_no_angle || !is(SCALERS, node)),
                        is_statistic: use_of(node, input) == Use::Statistic,
                    },
                };
                let known = usages.entry(name.clone()).or_default();
                *known = known.or(usage);
                readers.entry(name.clone()).or_default().push((position, input));
            }
        }
        readers.values_mut().for_each(|readers| readers.sort_unstable());
        Self { readers, usages, outputs }
    }

    pub(super) fn usage(&self, name: &str) -> Usage {
        self.usages.get(name).copied().unwrap_or_default()
    }

    pub(super) fn is_output(&self, name: &str) -> bool {
        self.outputs.contains(name)
    }

    /// Each node that reads `name` itself, with the position of the input.
    pub(super) fn direct_readers(&self, name: &str) -> &[(usize, usize)] {
        self.readers.get(name).map_or(&[], Vec::as_slice)
    }

    /// Each of `nodes` that reads `name`, itself or through `Identity` nodes, with the position of the input.
    pub(super) fn readers(&self, nodes: &[proto::Node], name: &str) -> Vec<(usize, usize)> {
        let (mut found, mut names) = (Vec::new(), vec![name]);
        while let Some(name) = names.pop() {
            for &(node, input) in self.direct_readers(name) {
                match &nodes[node].output[..] {
                    [same] if nodes[node].op_type == "Identity" && !self.is_output(same) => names.push(same),
                    _ => found.push((node, input)),
                }
            }
        }
        found.sort_unstable();
        found
    }
}

impl Usage {
    fn or(self, other: Self) -> Self {
        Self {
            has_gradient: self.has_gradient || other.has_gradient,
            is_weight: self.is_weight || other.is_weight,
            is_no_angle: self.is_no_angle || other.is_no_angle,
            is_statistic: self.is_statistic || other.is_statistic,
        }
    }
}
