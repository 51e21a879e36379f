//! Imports an ONNX file as a graph.

pub(crate) mod assemble;
pub(crate) mod attributes;
pub(crate) mod body;
mod functions;
pub(crate) mod node;
pub(crate) mod order;
mod patterns;
pub(crate) mod subgraphs;
mod uses;
mod weights;

use crate::tensors::Reader;
use crate::{LARGEST_MODEL, proto};
use prost::Message;
use std::io::Read;
use std::path::Path;
use weights::Kind;
use wengert_core::{Result, ensure, error, workspace};
use wengert_graph::Graph;
use wengert_io::raw::{about, read_file};

wengert_ops::options! {
    /// Options of [`load_with`].
    LoadOptions {
        /// The names of the values to return instead of the model's own outputs, such as the features before a
        /// classifier. Only the part of the model that they depend on is loaded. Print a graph to see the names.
        outputs: Option<Vec<String>> = None,
            from |names: impl IntoIterator<Item: Into<String>>| Some(names.into_iter().map(Into::into).collect());
        /// The names of tensors to load as parameters, overriding the default choice. Each must be a float initializer
        /// or the output of a `Constant` node.
        parameters: Vec<String> = Vec::new(),
            from |names: impl IntoIterator<Item: Into<String>>| names.into_iter().map(Into::into).collect();
        /// The tensors to keep fixed, such as the mean by which inputs are normalised. They become buffers.
        buffers: Vec<String> = Vec::new(),
            from |names: impl IntoIterator<Item: Into<String>>| names.into_iter().map(Into::into).collect();
    }
}

impl LoadOptions {
    /// The kind that these options assign to the tensor `name`, if they list it.
    fn names(&self, name: &str) -> Option<Kind> {
        let lists = [(&self.parameters, Kind::Parameter), (&self.buffers, Kind::Buffer)];
        lists.into_iter().find(|(names, _)| names.iter().any(|it| it == name)).map(|(_, kind)| kind)
    }
}

/// Reads an ONNX model, including any external data files in its folder.
///
/// Weights become parameters, under their names in the file. Masks, position tables, running statistics and tensors
/// that the exporter labelled as buffers become buffers. Printing the graph shows which is which, and [`LoadOptions`]
/// overrides the choice.
///
/// The error for a model with unsupported operators lists them all.
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    load_with(path, LoadOptions::new())
}

/// [`load`] with options.
pub fn load_with(path: impl AsRef<Path>, options: LoadOptions) -> Result<Graph> {
    let path = path.as_ref();
    let model = read_file(path, |mut file, len| {
        let mut bytes = workspace::filled(checked_len(len)?, 0)?;
        file.read_exact(&mut bytes)?;
        decode(&bytes)
    });
    let assemble =
        |model| assemble::graph(model, &Reader { path: Some(path) }, &options).map_err(about(path.display()));
    model.and_then(assemble).map_err(|error| error.in_op("onnx::load"))
}

/// [`load`] from the bytes of a model that has no external data.
pub fn from_bytes(bytes: &[u8]) -> Result<Graph> {
    from_bytes_with(bytes, LoadOptions::new())
}

/// [`from_bytes`] with options.
pub fn from_bytes_with(bytes: &[u8], options: LoadOptions) -> Result<Graph> {
    let import = |_| assemble::graph(decode(bytes)?, &Reader { path: None }, &options);
    checked_len(bytes.len() as u64).and_then(import).map_err(|error| error.in_op("onnx::from_bytes"))
}

fn checked_len(len: u64) -> Result<usize> {
    ensure!(len <= LARGEST_MODEL as u64, Io, "it has {len} bytes, but an ONNX file has less than 2 GiB");
    Ok(len as usize)
}

fn decode(bytes: &[u8]) -> Result<proto::Model> {
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        Io,
        "this is a Git LFS pointer, not the model; run `git lfs pull`"
    );
    // Decoding copies the tensors, each through a temporary.
    workspace::check_room(2 * bytes.len())?;
    proto::Model::decode(bytes).map_err(|cause| error!(Io, "it is cut short, or is no ONNX model ({cause})"))
}
