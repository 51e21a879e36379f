//! Drawing the graph.

use crate::Tensor;
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// The autograd graph of `tensor` in Graphviz's DOT language: one box for each node, with its op, dtype and shape, and
/// arrows in the direction of the forward pass. A composite op has a box for each of its nodes, under the composite's
/// name.
///
/// ```
/// # use wengert::prelude::*;
/// let loss = Tensor::new([1.0f32, 2.0]).with_grad().exp()?.sum(..)?;
/// assert!(wengert::autograd::to_dot(&loss).contains(r#"[label="exp\nf32 [2]"]"#));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "graphviz")]
pub fn to_dot(tensor: &Tensor) -> String {
    let root = tensor.edge();
    let nodes: Vec<_> = root.iter().flat_map(|root| root.node.ancestry()).collect();
    let numbers: FxHashMap<_, _> = nodes.iter().enumerate().map(|(number, node)| (node.id(), number)).collect();
    let mut dot = String::from("digraph {\n    node [shape=box];\n");
    for (number, node) in nodes.iter().enumerate() {
        // The name of a custom function is the user's text.
        let mut label = node.rule().meta().origin.op.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        label.extend(node.rule().outputs().iter().map(|spec| format!("\\n{} {:?}", spec.dtype, spec.shape)));
        let style = if node.inputs().is_empty() { ", style=filled" } else { "" };
        let _ = writeln!(dot, "    n{number} [label=\"{label}\"{style}];");
        for input in node.inputs().iter().flatten() {
            let _ = writeln!(dot, "    n{} -> n{number};", numbers[&input.node.id()]);
        }
    }
    dot + "}\n"
}
