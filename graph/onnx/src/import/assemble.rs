//! Numbering a model's values, and giving each initializer and node its place in a program.

use super::LoadOptions;
use super::attributes::{Attributes, Constants};
use super::node::{Imported, Inputs};
use super::order::{self, named};
use super::weights::{self, Kind, Stored};
use super::{functions, subgraphs};
use crate::labels::{self, Labels};
use crate::operators::{self, Definition};
use crate::proto::{self, Entry};
use crate::tensors::{Reader, encode, port_of};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use wengert_core::{Array, Result, bail, ensure};
use wengert_graph::Graph;
use wengert_graph::raw::{Held, Member, Node, Program, Role};
use wengert_io::raw::about;
use wengert_ops::raw;

/// Before opset 6, an operator that has changed since is refused for its attributes or its inputs.
const OPSETS: RangeInclusive<i64> = 1..=29;

const ONLY_SPLITS: &str = "the result of SplitToSequence may go only to SequenceAt, in the same graph";

/// What an export needs of an imported model: the model without its initializers, and those that are constants.
pub(crate) struct ModelFile {
    pub model: proto::Model,
    pub constants: Vec<(String, Array)>,
    /// The title of a node that the file puts in training, if there is one.
    pub training_node: Option<String>,
}

#[derive(Default)]
struct Assembly {
    program: Program,
    members: Vec<Member>,
    numbers: HashMap<String, usize>,
    constants: Constants,
    training_node: Option<String>,
}

pub(super) fn graph(mut model: proto::Model, reader: &Reader, options: &LoadOptions) -> Result<Graph> {
    let Some(mut graph) = model.graph.take() else {
        bail!(Io, "it holds no graph: it is cut short, or is no ONNX model")
    };
    let version = opset(&model, &graph)?;
    functions::inline(&mut graph, &std::mem::take(&mut model.functions), version)?;
    subgraphs::list_captures(&mut graph)?;
    let (labels, mut known) = (Labels::of(&graph), names_of_tensors(&graph));
    select(&mut graph, model.ir_version, options)?;
    check_support(&graph.node)?;
    let stored = weights::extract(&mut graph, (&model.producer_name, &labels), reader, options)?;
    known.extend(stored.iter().map(|(stored, _)| stored.name.clone()));
    check_names(options, &known)?;
    for node in &mut graph.node {
        let title = node.title();
        node.metadata_props.clear();
        inline_external_data(node, reader).map_err(about(&title))?;
    }

    let mut assembly = Assembly::default();
    let constants = assembly.initializers(&graph, stored);
    assembly.program.modes[1] = Entry::find(&graph.metadata_props, labels::MODE) == Some(labels::TRAINING);
    assembly.nodes(&graph, version)?;
    assembly.program.inputs = assembly.ports(&graph.input, "input")?;
    assembly.program.outputs = assembly.ports(&graph.output, "output")?;
    model.graph = Some(graph);
    assembly.program.imported = Some(Box::new(ModelFile { model, constants, training_node: assembly.training_node }));
    Ok(wengert_graph::raw::graph(assembly.program, assembly.members))
}

/// Reads into `node` the tensors of its attributes and subgraphs that lie in other files.
fn inline_external_data(node: &mut proto::Node, reader: &Reader) -> Result<()> {
    let inline = |tensor: &mut proto::Tensor| -> Result<()> {
        if tensor.is_external {
            *tensor = encode(&tensor.name, &raw::tensor(reader.read(tensor)?))?;
        }
        Ok(())
    };
    for attribute in &mut node.attribute {
        attribute.t.as_deref_mut().map_or(Ok(()), inline)?;
        if let Some(bytes) = &mut attribute.g {
            let mut graph = subgraphs::decode(bytes)?;
            graph.initializer.iter_mut().try_for_each(inline)?;
            graph.node.iter_mut().try_for_each(|node| inline_external_data(node, reader))?;
            *bytes = prost::Message::encode_to_vec(&graph);
        }
    }
    Ok(())
}

/// The nodes of a subgraph, the number of its values, and which of those are its inputs and its outputs.
pub(super) struct Subprogram {
    pub nodes: Vec<Node>,
    pub values: usize,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// Assembles a subgraph whose captures are among its inputs. Its own initializers are constants.
pub(super) fn subprogram(mut graph: proto::Graph, version: i64) -> Result<Subprogram> {
    subgraphs::list_captures(&mut graph)?;
    order::arrange(&mut graph)?;
    check_support(&graph.node)?;
    let mut assembly = Assembly::default();
    for tensor in &graph.initializer {
        let array = Reader { path: None }.read(tensor)?;
        assembly.push(Imported::constant(array), &[], std::slice::from_ref(&tensor.name));
    }
    assembly.nodes(&graph, version)?;
    let [inputs, outputs] =
        [&graph.input, &graph.output].map(|ports| ports.iter().map(|it| assembly.number(&it.name)).collect());
    Ok(Subprogram { values: assembly.program.names.len(), nodes: assembly.program.nodes, inputs, outputs })
}

/// The names of the initializers and of the results of `Constant` nodes.
fn names_of_tensors(graph: &proto::Graph) -> HashSet<String> {
    let of_constants = graph.node.iter().filter(|node| node.op_type == "Constant").flat_map(|node| &node.output);
    graph.initializer.iter().map(|tensor| &tensor.name).chain(of_constants).cloned().collect()
}

fn check_names(LoadOptions { parameters, buffers, .. }: &LoadOptions, known: &HashSet<String>) -> Result<()> {
    if let Some(name) = parameters.iter().chain(buffers).find(|&name| !known.contains(name)) {
        bail!(Value, "the model has no initializer or constant `{name}`; a printed graph shows the names");
    }
    if let Some(name) = parameters.iter().find(|name| buffers.contains(name)) {
        bail!(Value, "`{name}` is named both as a parameter and as a buffer");
    }
    Ok(())
}

fn opset(model: &proto::Model, graph: &proto::Graph) -> Result<i64> {
    let Some(opset) = model.opset_import.iter().find(|opset| operators::is_standard(&opset.domain)) else {
        let needs_none = !graph.node.iter().any(|node| operators::is_standard(&node.domain));
        ensure!(needs_none && !model.opset_import.is_empty(), Io, "it names no opset: it may be cut short");
        return Ok(*OPSETS.end());
    };
    let (version, last) = (opset.version, OPSETS.end());
    ensure!(
        OPSETS.contains(&version),
        Value,
        "it is of opset {version}, and {last} is the newest that is supported; `onnx.version_converter` converts it"
    );
    Ok(version)
}

/// Leaves in `graph` what the wanted outputs need, with its optional inputs last.
fn select(graph: &mut proto::Graph, ir_version: i64, options: &LoadOptions) -> Result<()> {
    ensure!(graph.sparse_initializer.is_empty(), Value, "sparse initializers are not supported");
    let infos = std::mem::take(&mut graph.value_info);
    if let Some(names) = &options.outputs {
        let info = |name: &String| {
            let known = graph.output.iter().chain(&graph.input).chain(&infos).find(|info| info.name == *name);
            known.cloned().unwrap_or_else(|| proto::ValueInfo::new(name, None))
        };
        graph.output = names.iter().map(info).collect();
    }
    let defaults: HashSet<_> = graph.initializer.iter().map(|tensor| tensor.name.clone()).collect();
    let needed = order::arrange(graph)?;
    graph.input.retain(|input| match defaults.contains(&input.name) {
        // Before version 4 of the format, every initializer had to be listed as an input.
        true => ir_version >= 4 && needed.contains(&input.name),
        false => options.outputs.is_none() || needed.contains(&input.name),
    });
    graph.input.sort_by_key(|input| defaults.contains(&input.name));
    Ok(())
}

fn check_support(nodes: &[proto::Node]) -> Result<()> {
    let name = |node: &proto::Node| match operators::is_standard(&node.domain) {
        true => node.op_type.clone(),
        false => format!("{}.{}", node.domain, node.op_type),
    };
    let unknown: BTreeSet<_> = nodes.iter().filter(|node| operators::find(node).is_none()).map(name).collect();
    ensure!(unknown.is_empty(), Value, "these operators are not supported: {}", Vec::from_iter(unknown).join(", "));
    Ok(())
}

fn definition(node: &proto::Node) -> &'static Definition {
    operators::find(node).expect("support has been checked")
}

impl Assembly {
    fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(name.into()).or_insert_with(|| {
            self.program.names.push(name.into());
            self.program.names.len() - 1
        })
    }

    fn push(&mut self, operator: Imported, inputs: &[String], outputs: &[String]) {
        let mut numbers =
            |names: &[String]| names.iter().map(|name| (!name.is_empty()).then(|| self.number(name))).collect();
        let node = Node { operator: Box::new(operator), inputs: numbers(inputs), outputs: numbers(outputs) };
        self.program.nodes.push(node);
    }

    /// Adds each stored tensor to the program, and returns those that are constants.
    fn initializers(&mut self, graph: &proto::Graph, stored: Vec<(Stored, Kind)>) -> Vec<(String, Array)> {
        let (inputs, mut constants): (HashSet<_>, _) = (graph.input.iter().map(|it| &it.name).collect(), Vec::new());
        for (Stored { name, array, fallback }, kind) in stored {
            if kind == Kind::Constant {
                self.push(Imported::constant(array.clone()), &[], std::slice::from_ref(&name));
                if !inputs.contains(&name) {
                    self.constants.insert(name.clone(), array.clone());
                }
                constants.push((name, array));
                continue;
            }
            let (value, tensor) = (self.number(&name), raw::tensor(array));
            let role = if kind == Kind::Buffer { Role::Buffer } else { Role::Parameter };
            self.program.held.push(Held { value, dtype: tensor.dtype(), shape: tensor.shape().into() });
            let tensor = if kind == Kind::Parameter { tensor.with_grad() } else { tensor };
            self.members.push(Member { tensor, role, fallback });
        }
        constants
    }

    fn nodes(&mut self, graph: &proto::Graph, version: i64) -> Result<()> {
        let (constants, others): (Vec<_>, Vec<_>) = graph.node.iter().partition(|node| node.op_type == "Constant");
        for node in constants {
            let array = self.read(node, version, operators::constant)?;
            self.constants.extend(named(&node.output).map(|name| (name.into(), array.clone())));
            self.push(Imported::constant(array), &[], &node.output);
        }
        let mut sequences = HashMap::new();
        for node in others {
            if node.op_type == "SplitToSequence" {
                sequences.extend(named(&node.output).map(|name| (name, node)));
                continue;
            }
            let split = node.input.first().and_then(|input| sequences.get(input.as_str()));
            if let (Some(split), "SequenceAt") = (split, node.op_type.as_str()) {
                self.sequence_at(node, split, version)?;
                continue;
            }
            let uses_sequence = named(&node.input).any(|input| sequences.contains_key(input));
            ensure!(!uses_sequence, Value, "{}: {ONLY_SPLITS}", node.title());
            let operator = |attributes: &mut Attributes| {
                let run = (definition(node).build)(attributes)?;
                Ok((Imported::new(node, definition(node), attributes.outputs(), run), attributes.is_in_training))
            };
            let (operator, is_in_training) = self.read(node, version, operator)?;
            if is_in_training {
                self.training_node = Some(node.title());
            }
            self.push(operator, &node.input, &node.output);
        }
        ensure!(
            !graph.output.iter().any(|output| sequences.contains_key(output.name.as_str())),
            Value,
            "{ONLY_SPLITS}"
        );
        Ok(())
    }

    /// Values are tensors, so a `SequenceAt` does the work of the `split` that makes its sequence, which only takes views.
    fn sequence_at(&mut self, node: &proto::Node, split: &proto::Node, version: i64) -> Result<()> {
        let parts = self.read(split, version, definition(split).build)?;
        self.read(node, version, |_| Ok(()))?;
        let run = move |inputs: &Inputs| {
            let (parts, position) = (parts(inputs)?, inputs[2].item()?);
            let Some(position) = wengert_core::shape::wrap(position, parts.len()).filter(|_| !parts.is_empty()) else {
                bail!(Index, "position {position} is out of range for a sequence of {}", parts.len())
            };
            Ok(vec![parts[position].clone()])
        };
        let inputs = [split.input[0].clone(), split.input.get(1).cloned().unwrap_or_default(), node.input[1].clone()];
        self.push(Imported::new(node, definition(node), 1, Box::new(run)), &inputs, &node.output);
        Ok(())
    }

    /// Checks a node's inputs and calls `build` on its attributes, refusing any attribute that is left unread.
    fn read<T>(&self, node: &proto::Node, version: i64, build: impl FnOnce(&mut Attributes) -> Result<T>) -> Result<T> {
        let mut attributes = Attributes::new(node, version, &self.constants);
        let built = definition(node).check(node).and_then(|()| build(&mut attributes));
        built.and_then(|built| attributes.finish().map(|()| built)).map_err(about(node.title()))
    }

    fn ports(&mut self, infos: &[proto::ValueInfo], role: &str) -> Result<Vec<(wengert_graph::Port, usize)>> {
        let port = |info: &proto::ValueInfo| {
            Ok((port_of(info).map_err(about(format_args!("the {role} `{}`", info.name)))?, self.number(&info.name)))
        };
        infos.iter().map(port).collect()
    }
}
