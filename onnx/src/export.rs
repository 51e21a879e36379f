//! Writing a graph as a model's file.

mod builder;
mod elementwise;
mod layout;
mod neural;
mod reduce;
mod spatial;
mod traced;

use crate::import::assemble::Source;
use crate::tensors::{encode, header, info_of};
use crate::{LARGEST_MODEL, proto};
use prost::Message;
use std::io::Write;
use std::path::Path;
use wengert_core::{Result, ensure, error};
use wengert_graph::Graph;
use wengert_io::raw::{about, byte_len, replace_file, write_elements};
use wengert_ops::{Tensor, raw};

/// A tensor with fewer bytes stays in the model's own file, where tools that infer shapes can read it.
const LEAST_EXTERNAL: usize = 1024;

wengert_ops::options! {
    /// Options of [`save_with`].
    SaveOptions {
        /// Puts the weights in a second file, whose name is the model's with `.data` added. A model of 2 GiB or more
        /// needs this. Off by default.
        external_data: bool = false;
    }
}

/// Writes `graph` with the present values of its tensors. The file is replaced whole, or not at all.
///
/// A traced graph is written in opset 22, and the error for one with ops that have no ONNX form names them all. A
/// loaded graph keeps its own opset and operators.
pub fn save(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    save_with(graph, path, SaveOptions::new())
}

/// [`save`] with the weights in a file of their own.
pub fn save_with(graph: &Graph, path: impl AsRef<Path>, options: SaveOptions) -> Result<()> {
    let path = path.as_ref();
    let save = |mut export: Export| {
        let apart = if options.external_data { export.set_apart(path)? } else { Vec::new() };
        let bytes = export.encode()?;
        // The model's file is begun first and ended last, so that what can go wrong does before either is replaced.
        replace_file(path, |sink| {
            sink.write_all(&bytes)?;
            sink.flush()?;
            if apart.is_empty() {
                return Ok(());
            }
            let weights = path.with_added_extension("data");
            replace_file(&weights, |sink| apart.iter().try_for_each(|tensor| write_elements(sink, tensor)))
                .map_err(about(weights.display()))
        })
        .map_err(about(path.display()))
    };
    Export::of(graph).and_then(save).map_err(|error| error.in_op("onnx::save"))
}

/// What [`save`] would write.
pub fn to_bytes(graph: &Graph) -> Result<Vec<u8>> {
    Export::of(graph).and_then(Export::encode).map_err(|error| error.in_op("onnx::to_bytes"))
}

/// A model, and the initializers that are still to be put in it.
struct Export {
    model: proto::Model,
    tensors: Vec<(String, Tensor)>,
}

impl Export {
    fn of(graph: &Graph) -> Result<Self> {
        let (program, held) = wengert_graph::raw::parts(graph)?;
        let named =
            program.held.iter().zip(held).map(|(held, tensor)| (program.names[held.value].clone(), tensor.clone()));
        let mut tensors: Vec<_> = named.collect();
        let mut model = match program.source.as_ref().and_then(|source| source.downcast_ref()) {
            Some(Source { model, constants }) => {
                tensors.extend(constants.iter().map(|(name, array)| (name.clone(), raw::tensor(array.clone()))));
                // From version 4 on, initializers need not be inputs.
                proto::Model { ir_version: model.ir_version.max(4), ..model.clone() }
            }
            None => traced::model(program)?,
        };
        (model.producer_name, model.producer_version) = ("wengert".into(), env!("CARGO_PKG_VERSION").into());
        let body = model.graph.get_or_insert_default();
        body.input = graph.inputs().iter().map(info_of).collect::<Result<_>>()?;
        body.output = graph.outputs().iter().map(info_of).collect::<Result<_>>()?;
        Ok(Self { model, tensors })
    }

    /// Makes the large tensors refer to the file beside `path`, and gives them in the order in which they lie there.
    fn set_apart(&mut self, path: &Path) -> Result<Vec<Tensor>> {
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| error!(Io, "{}: the file needs a name in UTF-8", path.display()))?;
        let (mut apart, mut offset) = (Vec::new(), 0);
        for (own, tensor) in self.tensors.extract_if(.., |(_, tensor)| byte_len(tensor) >= LEAST_EXTERNAL) {
            let length = byte_len(&tensor);
            let entries =
                [("location", format!("{name}.data")), ("offset", offset.to_string()), ("length", length.to_string())];
            let external_data = entries.map(|(key, value)| proto::Entry { key: key.into(), value: Some(value) }).into();
            let initializer = proto::Tensor { external_data, is_external: true, ..header(&own, &tensor) };
            self.model.graph.get_or_insert_default().initializer.push(initializer);
            offset += length;
            apart.push(tensor);
        }
        Ok(apart)
    }

    fn encode(mut self) -> Result<Vec<u8>> {
        let fits = |len: usize| {
            ensure!(len <= LARGEST_MODEL, Value, "{len} bytes do not fit in one ONNX file; save with `external_data`");
            Ok(())
        };
        fits(self.tensors.iter().map(|(_, tensor)| byte_len(tensor)).fold(0, usize::saturating_add))?;
        for (name, tensor) in &self.tensors {
            self.model.graph.get_or_insert_default().initializer.push(encode(name, tensor)?);
        }
        fits(self.model.encoded_len()).map(|()| self.model.encode_to_vec())
    }
}
