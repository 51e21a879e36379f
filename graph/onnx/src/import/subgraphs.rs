//! The values that a subgraph reads from the graphs around it.
//!
//! While a model is imported, they are listed after the inputs of the node that has the subgraph. So sorting, pruning and
//! the choice of parameters see them as they see any input.

use super::order::named;
use crate::proto::{Graph, Node};
use prost::Message;
use std::collections::{BTreeSet, HashSet};
use wengert_core::{Result, ensure, error};

/// How deep subgraphs and calls of functions may nest.
pub(super) const MAX_DEPTH: usize = 16;

pub(super) fn decode(bytes: &[u8]) -> Result<Graph> {
    Graph::decode(bytes).map_err(|cause| error!(Io, "a subgraph is damaged ({cause})"))
}

/// The names that the subgraphs of `node` read and do not define, in sorted order.
pub(super) fn captures(node: &Node) -> Result<BTreeSet<String>> {
    captures_at(node, 0)
}

fn captures_at(node: &Node, depth: usize) -> Result<BTreeSet<String>> {
    let mut captures = BTreeSet::new();
    for bytes in node.attribute.iter().filter_map(|attribute| attribute.g.as_deref()) {
        ensure!(depth < MAX_DEPTH, Io, "subgraphs nest more than {MAX_DEPTH} deep");
        let graph = decode(bytes)?;
        let mut read = BTreeSet::from_iter(graph.output.iter().map(|output| output.name.clone()));
        for node in &graph.node {
            read.extend(named(&node.input).map(String::from).chain(captures_at(node, depth + 1)?));
        }
        let inputs = graph.input.iter().map(|it| &it.name).chain(graph.initializer.iter().map(|it| &it.name));
        let defined: HashSet<_> = inputs.chain(graph.node.iter().flat_map(|node| &node.output)).collect();
        captures.extend(read.into_iter().filter(|name| !defined.contains(name)));
    }
    Ok(captures)
}

/// Lists the captures of each node after its inputs.
pub(super) fn list_captures(graph: &mut Graph) -> Result<()> {
    graph.node.iter_mut().try_for_each(|node| captures(node).map(|captures| node.input.extend(captures)))
}

/// Undoes [`list_captures`], for saving.
pub(crate) fn unlist_captures(graph: &mut Graph) -> Result<()> {
    for node in &mut graph.node {
        let captures = captures(node)?;
        let listed = node.input.split_off(node.input.len() - captures.len());
        ensure!(listed.iter().eq(&captures), Value, "{} reads a weight that the import has split in two", node.title());
    }
    Ok(())
}
