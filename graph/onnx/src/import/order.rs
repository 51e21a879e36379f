//! Topological sorting of the nodes.

use crate::proto::{Graph, Node};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use wengert_core::{Result, bail, ensure};

/// The non-empty `names`. An empty name marks an omitted input or output.
pub(super) fn named(names: &[String]) -> impl Iterator<Item = &str> {
    names.iter().map(String::as_str).filter(|name| !name.is_empty())
}

/// The node that makes each value, or `None` for an input or an initializer.
fn makers(graph: &Graph) -> Result<HashMap<&str, Option<usize>>> {
    let (mut makers, mut inputs) = (HashMap::new(), HashSet::new());
    for name in graph.initializer.iter().map(|tensor| tensor.name.as_str()) {
        ensure!(makers.insert(name, None).is_none(), Io, "there are two initializers `{name}`");
    }
    for name in graph.input.iter().map(|input| input.name.as_str()) {
        ensure!(inputs.insert(name), Io, "there are two inputs `{name}`");
        makers.insert(name, None);
    }
    for (position, node) in graph.node.iter().enumerate() {
        for name in named(&node.output) {
            ensure!(makers.insert(name, Some(position)).is_none(), Io, "the value `{name}` is made twice");
        }
    }
    Ok(makers)
}

/// The positions of the nodes in topological order. A file that is already sorted keeps its order.
fn sorted(nodes: &[Node], makers: &HashMap<&str, Option<usize>>) -> Result<Vec<usize>> {
    let (mut waiting, mut readers) = (vec![0usize; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        for name in named(&node.input) {
            let Some(maker) = makers.get(name) else {
                bail!(Io, "{} reads `{name}`, which nothing makes", node.title())
            };
            maker.iter().for_each(|&maker| readers[maker].push(position));
            waiting[position] += usize::from(maker.is_some());
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&node| waiting[node] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    // Each node that still waits reads from another waiting node, so following the inputs must reach a cycle.
    let (mut stuck, mut passed) = (waiting.iter().position(|&count| count > 0), HashSet::new());
    while let Some(node) = stuck {
        ensure!(passed.insert(node), Io, "there is a cycle: {} depends on its own result", nodes[node].title());
        stuck = named(&nodes[node].input).filter_map(|name| makers[name]).find(|&maker| waiting[maker] > 0);
    }
    Ok(order)
}

/// Sorts the nodes of `graph`, and drops the nodes and the initializers that its outputs do not need. Gives the names
/// that are needed.
pub(crate) fn arrange(graph: &mut Graph) -> Result<HashSet<String>> {
    let makers = makers(graph)?;
    ensure!(!graph.output.is_empty(), Io, "the graph has no outputs");
    if let Some(output) = graph.output.iter().find(|output| !makers.contains_key(output.name.as_str())) {
        bail!(Io, "nothing makes the output `{}`", output.name);
    }
    let order = sorted(&graph.node, &makers)?;
    let mut needed: HashSet<_> = graph.output.iter().map(|output| output.name.clone()).collect();
    let mut kept = Vec::new();
    for node in order.into_iter().rev().map(|position| std::mem::take(&mut graph.node[position])) {
        if named(&node.output).any(|name| needed.contains(name)) {
            needed.extend(named(&node.input).map(String::from));
            kept.push(node);
        }
    }
    kept.reverse();
    graph.node = kept;
    graph.initializer.retain(|tensor| needed.contains(&tensor.name));
    Ok(needed)
}
