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
        /// The values to give in place of the model's own outputs, such as the features before a classifier. Only what
        /// they need is loaded. A printed graph shows the names.
        outputs: Option<Vec<String>> = None,
            from |names: impl IntoIterator<Item: Into<String>>| Some(names.into_iter().map(Into::into).collect());
        /// The tensors to train, whatever the file suggests. Each is a float initializer or the output of a `Constant`
        /// node.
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

/// Reads an ONNX model, with any weights that it keeps in other files of its folder.
///
/// Its weights become parameters under their own names. Masks, position tables, running statistics and whatever the
/// exporter has labelled as a buffer become buffers. Printing the graph shows which is which, and [`LoadOptions`]
/// overrides that.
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

/// [`load`] for the contents of a file that holds its own weights.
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
