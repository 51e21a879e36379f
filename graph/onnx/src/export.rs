//! Writing a graph as a model's file.

mod builder;
mod elementwise;
mod encoding;
mod files;
mod layout;
mod neural;
mod reduce;
mod spatial;
mod traced;

use crate::import::assemble::ModelFile;
use crate::labels;
use crate::proto::{self, Entry};
use crate::tensors::{header, info_of};
use encoding::Encoded;
use std::path::Path;
use wengert_core::{Result, bail, workspace};
use wengert_graph::raw::{Held, Member, Role};
use wengert_graph::{Graph, Port};
use wengert_io::raw::about;
use wengert_ops::{Tensor, raw};

wengert_ops::options! {
    /// Options of [`save_with`].
    SaveOptions {
        /// Puts the weights in a second file, whose name is the model's with `.data` added. A model of 2 GiB or more
        /// needs this. Off by default.
        external_data: bool = false;
    }
}

/// Writes `graph` as an ONNX file, with the current values of its tensors. An error or a crash leaves any existing
/// model at `path` intact, including its external data.
///
/// A traced graph is written in opset 22. If it has ops that ONNX cannot express, the error names them all. A loaded
/// graph keeps its own opset and operators.
pub fn save(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    save_with(graph, path, SaveOptions::new())
}

/// [`save`] with options, such as writing the weights to an external data file.
pub fn save_with(graph: &Graph, path: impl AsRef<Path>, options: SaveOptions) -> Result<()> {
    let path = path.as_ref();
    let save = |export| files::save(export, path, options.external_data).map_err(about(path.display()));
    Export::of(graph).and_then(save).map_err(|error| error.in_op("onnx::save"))
}

/// The bytes that [`save`] would write.
pub fn to_bytes(graph: &Graph) -> Result<Vec<u8>> {
    let encode = |export: Export| {
        let encoded = Encoded::new(&export.model, export.initializers.iter().map(Initializer::inline))?;
        let mut bytes = workspace::with_capacity(encoded.len())?;
        encoded.write(&mut bytes).map(|()| bytes)
    };
    Export::of(graph).and_then(encode).map_err(|error| error.in_op("onnx::to_bytes"))
}

/// A model, with its initializers kept apart from its message.
struct Export {
    model: proto::Model,
    initializers: Vec<Initializer>,
}

struct Initializer {
    /// The tensor's message, without the elements.
    header: proto::Tensor,
    /// A snapshot, so that the file gets consistent values even if the tensor is written during the save.
    values: Tensor,
}

impl Initializer {
    fn new(name: &str, tensor: &Tensor, role: Option<&str>) -> Self {
        let metadata_props = Vec::from_iter(role.map(|role| Entry::new(labels::ROLE, role)));
        Self {
            header: proto::Tensor { metadata_props, ..header(name, tensor) },
            values: raw::snapshot(&tensor.detach()),
        }
    }

    /// The header, and the elements to put in the model's own file.
    fn inline(&self) -> (proto::Tensor, Option<&Tensor>) {
        (self.header.clone(), Some(&self.values))
    }
}

/// The metadata label from which an import restores a member's role. A frozen 0-d parameter needs none.
fn label(Member { tensor, role, .. }: &Member) -> Option<&'static str> {
    match role {
        Role::Parameter => (tensor.requires_grad() || tensor.ndim() > 0).then_some(labels::PARAMETER),
        _ => Some(labels::BUFFER),
    }
}

impl Export {
    fn of(graph: &Graph) -> Result<Self> {
        let (_, members) = wengert_graph::raw::parts(graph)?;
        let (program, wrong_at_one) = wengert_graph::raw::single_program(graph);
        let ports = |ports: &[(Port, usize)]| ports.iter().map(|(port, _)| info_of(port)).collect::<Result<_>>();
        let of_held = |(held, member): (&Held, &Member)| {
            Initializer::new(&program.names[held.value], &member.tensor, label(member))
        };
        let mut initializers: Vec<_> = program.held.iter().zip(members).map(of_held).collect();
        let mut model = match program.imported.as_ref().and_then(|imported| imported.downcast_ref()) {
            Some(ModelFile { training_node: Some(node), .. }) if wengert_graph::raw::training(graph) == Some(false) => {
                bail!(
                    Value,
                    "`eval` was called on the graph, but its file puts {node} in training, and a loaded graph is saved \
                     with its own nodes; save `Graph::trace` of it instead"
                )
            }
            Some(ModelFile { model, constants, .. }) => {
                let of_constant =
                    |(name, array): &(String, _)| Initializer::new(name, &raw::tensor(Clone::clone(array)), None);
                initializers.extend(constants.iter().map(of_constant));
                workspace::check_room(prost::Message::encoded_len(model))?;
                // From IR version 4 on, initializers need not be listed as inputs.
                let mut model = proto::Model { ir_version: model.ir_version.max(4), ..model.clone() };
                model.graph.iter_mut().try_for_each(crate::import::subgraphs::unlist_captures)?;
                model
            }
            None => traced::model(program, &wrong_at_one)?,
        };
        (model.producer_name, model.producer_version) = ("wengert".into(), env!("CARGO_PKG_VERSION").into());
        let body = model.graph.get_or_insert_default();
        body.metadata_props =
            vec![Entry::new(labels::MODE, if program.modes[1] { labels::TRAINING } else { labels::ANY })];
        body.input = ports(&program.inputs)?;
        body.output = ports(&program.outputs)?;
        Ok(Self { model, initializers })
    }
}
