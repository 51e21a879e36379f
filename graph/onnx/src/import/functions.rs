//! Replaces each call of a model's own functions with the function's nodes.

use super::subgraphs::{MAX_DEPTH, decode};
use crate::operators::is_standard;
use crate::proto::{Function, Graph, Node};
use prost::Message;
use std::collections::HashMap;
use wengert_core::{Result, ensure};

/// The most bytes of nodes that calls may copy. Functions that call others twice would else grow without bound.
const MAX_COPIED_BYTES: usize = 1 << 26;

pub(super) fn inline(graph: &mut Graph, functions: &[Function], version: i64) -> Result<()> {
    if functions.is_empty() {
        return Ok(());
    }
    let functions = functions.iter().map(|it| ([&it.domain, &it.name, &it.overload].map(String::clone), it)).collect();
    let mut inliner = Inliner { functions, version, calls: 0, copied: 0 };
    graph.node = inliner.expand(std::mem::take(&mut graph.node), 0)?;
    Ok(())
}

struct Inliner<'a> {
    functions: HashMap<[String; 3], &'a Function>,
    version: i64,
    calls: usize,
    copied: usize,
}

/// One call of a function.
struct Call<'a> {
    node: &'a Node,
    function: &'a Function,
    /// The caller's name for each input and output. An omitted input has an empty one.
    outer_names: HashMap<&'a str, &'a str>,
    /// What the function's other names begin with.
    prefix: String,
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: Vec<Node>, depth: usize) -> Result<Vec<Node>> {
        ensure!(
            depth <= MAX_DEPTH,
            Io,
            "functions and subgraphs nest more than {MAX_DEPTH} deep, or a function calls itself"
        );
        let mut expanded = Vec::new();
        for mut node in nodes {
            let key = [&node.domain, &node.op_type, &node.overload].map(String::clone);
            if let Some(&function) = self.functions.get(&key) {
                let body = self.instantiate(function, &node)?;
                expanded.extend(self.expand(body, depth + 1)?);
                continue;
            }
            for bytes in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
                let graph = decode(bytes)?;
                *bytes = Graph { node: self.expand(graph.node, depth + 1)?, ..graph }.encode_to_vec();
            }
            expanded.push(node);
        }
        Ok(expanded)
    }

    fn instantiate(&mut self, function: &Function, node: &Node) -> Result<Vec<Node>> {
        let (title, version) = (node.title(), self.version);
        if let Some(own) = function.opset_import.iter().find(|it| is_standard(&it.domain) && it.version != version) {
            // From opset 18 on, no operator that is supported has changed its meaning but these.
            let is_changed = |node: &Node| ["DFT", "GridSample", "GroupNormalization"].contains(&node.op_type.as_str());
            let is_alike = own.version.min(version) >= 18 && !function.node.iter().any(is_changed);
            ensure!(is_alike, Value, "{title} is of opset {}, and the model of {version}", own.version);
        }
        let fits = node.input.len() <= function.input.len() && node.output.len() <= function.output.len();
        ensure!(fits, Value, "{title} has more inputs or outputs than its function");
        let outputs = function.output.iter().zip(&node.output).filter(|(_, outer)| !outer.is_empty());
        let inputs = function
            .input
            .iter()
            .enumerate()
            .map(|(at, own)| (own.as_str(), node.input.get(at).map_or("", String::as_str)));
        let outer_names = outputs.clone().map(|(own, outer)| (own.as_str(), outer.as_str())).chain(inputs).collect();
        self.calls += 1;
        let call = Call { node, function, outer_names, prefix: format!("call{}/", self.calls) };
        let mut nodes = self.copy(&call, function.node.clone(), 0)?;
        // An output that is also an input or another output has no node of its own.
        for (own, outer) in outputs.filter(|(own, outer)| call.name(own) != **outer) {
            let (input, output) = (vec![call.name(own)], vec![outer.clone()]);
            nodes.push(Node { op_type: "Identity".into(), input, output, ..Node::default() });
        }
        self.spend(function.encoded_len() + 64).map(|()| nodes)
    }

    /// Gives `nodes` the names and the attributes of `call`.
    fn copy(&mut self, call: &Call, mut nodes: Vec<Node>, depth: usize) -> Result<Vec<Node>> {
        ensure!(depth <= MAX_DEPTH, Io, "subgraphs nest more than {MAX_DEPTH} deep");
        for node in &mut nodes {
            for name in node.input.iter_mut().chain(&mut node.output) {
                *name = call.name(name);
                self.spend(name.len())?;
            }
            for mut attribute in std::mem::take(&mut node.attribute) {
                if !attribute.ref_attr_name.is_empty() {
                    let mut given = call.node.attribute.iter().chain(&call.function.attribute_proto);
                    let Some(given) = given.find(|given| given.name == attribute.ref_attr_name) else { continue };
                    self.spend(given.encoded_len())?;
                    attribute = crate::proto::Attribute { name: attribute.name, ..given.clone() };
                } else if let Some(bytes) = &mut attribute.g {
                    let mut graph = decode(bytes)?;
                    let ports = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
                    for name in ports.map(|it| &mut it.name).chain(graph.initializer.iter_mut().map(|it| &mut it.name))
                    {
                        *name = call.name(name);
                        self.spend(name.len())?;
                    }
                    *bytes = Graph { node: self.copy(call, graph.node, depth + 1)?, ..graph }.encode_to_vec();
                }
                node.attribute.push(attribute);
            }
            node.name.clear();
        }
        Ok(nodes)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.copied += bytes;
        ensure!(
            self.copied <= MAX_COPIED_BYTES,
            Io,
            "its functions expand to more than {MAX_COPIED_BYTES} bytes of nodes"
        );
        Ok(())
    }
}

impl Call<'_> {
    fn name(&self, own: &str) -> String {
        match self.outer_names.get(own) {
            Some(&outer) => outer.into(),
            None if own.is_empty() => String::new(),
            None => format!("{}{own}", self.prefix),
        }
    }
}
