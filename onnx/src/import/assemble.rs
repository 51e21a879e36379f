//! Numbering a model's values, and giving each initializer and node its place in a program.

use super::LoadOptions;
use super::attributes::{Attributes, Constants};
use super::node::Imported;
use super::order::{self, named};
use crate::operators::{self, Definition, Use};
use crate::proto;
use crate::tensors::{Reader, encode, port_of};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use wengert_core::{Array, Result, bail, ensure};
use wengert_graph::Graph;
use wengert_graph::raw::{Held, Node, Program, Role};
use wengert_io::raw::about;
use wengert_ops::{Tensor, raw};

/// Before opset 6, an operator that has changed since is refused for its attributes or its inputs.
const OPSETS: RangeInclusive<i64> = 1..=29;

/// What an export needs of an imported model: the model without its initializers, and those that are constants.
pub(crate) struct Source {
    pub model: proto::Model,
    pub constants: Vec<(String, Array)>,
}

#[derive(Default)]
struct Assembly {
    program: Program,
    tensors: Vec<Tensor>,
    numbers: HashMap<String, usize>,
    constants: Constants,
}

pub(super) fn graph(mut model: proto::Model, reader: &Reader, options: &LoadOptions) -> Result<Graph> {
    let Some(mut graph) = model.graph.take() else {
        bail!(Io, "it holds no graph: it is cut short, or is no ONNX model")
    };
    let version = opset(&model, &graph)?;
    select(&mut graph, model.ir_version, options)?;
    check_support(&graph.node)?;
    for node in &mut graph.node {
        let title = node.title();
        for tensor in node.attribute.iter_mut().filter_map(|it| it.t.as_deref_mut()).filter(|it| it.is_external) {
            *tensor = encode("", &raw::tensor(reader.read(tensor).map_err(about(&title))?))?;
        }
    }

    let mut assembly = Assembly::default();
    let constants = assembly.initializers(&mut graph, reader)?;
    assembly.nodes(&graph, version)?;
    assembly.program.inputs = assembly.ports(&graph.input, "input")?;
    assembly.program.outputs = assembly.ports(&graph.output, "output")?;
    model.graph = Some(graph);
    assembly.program.source = Some(Box::new(Source { model, constants }));
    Ok(wengert_graph::raw::graph(assembly.program, assembly.tensors))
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
            known.cloned().unwrap_or_else(|| proto::ValueInfo { name: name.clone(), kind: None })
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

    /// Takes the initializers out of `graph`, and gives back those that are constants.
    fn initializers(&mut self, graph: &mut proto::Graph, reader: &Reader) -> Result<Vec<(String, Array)>> {
        let mut uses: HashMap<_, _> = graph.output.iter().map(|output| (output.name.as_str(), Use::Operand)).collect();
        for node in &graph.node {
            for (name, used) in node.input.iter().zip(definition(node).uses()) {
                uses.entry(name).and_modify(|other| *other = used.max(*other)).or_insert(used);
            }
        }
        let (inputs, mut constants): (HashSet<_>, _) = (graph.input.iter().map(|it| &it.name).collect(), Vec::new());
        for stored in std::mem::take(&mut graph.initializer) {
            let name = stored.name.as_str();
            let array = reader.read(&stored).map_err(about(format_args!("the initializer `{name}`")))?;
            let used = uses.get(name).copied().unwrap_or(Use::Operand);
            if used == Use::Setting || !array.dtype().is_float() {
                self.push(Imported::constant(array.clone()), &[], std::slice::from_ref(&stored.name));
                if !inputs.contains(&stored.name) {
                    self.constants.insert(name.into(), array.clone());
                }
                constants.push((stored.name, array));
                continue;
            }
            let (value, trained, tensor) = (self.number(name), used == Use::Operand, raw::tensor(array));
            let role = if trained { Role::Parameter } else { Role::Buffer };
            self.program.held.push(Held { value, dtype: tensor.dtype(), role });
            // Exporters store the literals of a program as 0-d initializers, and an epsilon must not be trained.
            self.tensors.push(if trained && tensor.ndim() > 0 { tensor.with_grad() } else { tensor });
        }
        Ok(constants)
    }

    fn nodes(&mut self, graph: &proto::Graph, version: i64) -> Result<()> {
        let (constants, others): (Vec<_>, Vec<_>) = graph.node.iter().partition(|node| node.op_type == "Constant");
        for node in constants {
            let array = self.read(node, version, operators::constant)?;
            self.constants.extend(named(&node.output).map(|name| (name.into(), array.clone())));
            self.push(Imported::constant(array), &[], &node.output);
        }
        for node in others {
            let operator = |attributes: &mut Attributes| {
                Ok(Imported::new(node, definition(node), attributes.outputs(), (definition(node).build)(attributes)?))
            };
            self.push(self.read(node, version, operator)?, &node.input, &node.output);
        }
        Ok(())
    }

    /// What `build` makes of a node that has the inputs that it needs.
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
