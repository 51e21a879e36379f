//! What exporters say, in `metadata_props`, about the tensors of a model.

use crate::proto::{self, Entry};
use std::collections::{HashMap, HashSet};

/// On an initializer that Wengert wrote: [`PARAMETER`] or [`BUFFER`].
pub(crate) const ROLE: &str = "wengert.role";
pub(crate) const PARAMETER: &str = "parameter";
pub(crate) const BUFFER: &str = "buffer";
/// On each graph that Wengert wrote: [`TRAINING`] if it holds ops that run only in training, and otherwise [`ANY`].
pub(crate) const MODE: &str = "wengert.mode";
pub(crate) const TRAINING: &str = "training";
pub(crate) const ANY: &str = "any";

/// On a value, from PyTorch: `PARAMETER`, `BUFFER` or `CONSTANT_TENSOR`.
const KIND: &str = "pkg.torch.export.graph_signature.InputSpec.kind";
/// On a value that PyTorch computed while exporting: the names that it came from, as in `['a', 'b']`.
const FOLDED_FROM: &str = "pkg.onnxscript.optimizer.folded_from";
/// On PyTorch's graph: a line such as `p_fc_bias: PARAMETER target='fc.bias'` for each tensor of the module.
const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";
/// On a node: the call that it came from, with arguments such as `%p_fc_bias`.
const FX_NODE: &str = "pkg.torch.onnx.fx_node";

/// The labels of one graph.
#[derive(Default)]
pub(crate) struct Labels {
    /// Whether each labelled tensor is trained, by name.
    trained: HashMap<String, bool>,
    /// The name of each tensor of a PyTorch module, by the name of its argument.
    arguments: HashMap<String, String>,
    of_the_module: HashSet<String>,
    /// The tensors of the module from which others were computed.
    folded: HashSet<String>,
    /// The tensors that were computed from some that are not trained.
    with_buffers: HashSet<String>,
}

/// Whether TorchScript's exporter made this name up, for a tensor that it computed from those of the module.
pub(crate) fn is_anonymous(name: &str) -> bool {
    name.starts_with("onnx::")
}

/// The text between each pair of single quotes.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('\'').skip(1).step_by(2)
}

impl Labels {
    pub(crate) fn of(graph: &proto::Graph) -> Self {
        let mut labels = Self::default();
        for line in Entry::find(&graph.metadata_props, SIGNATURE).unwrap_or_default().lines() {
            if let (Some((argument, kind)), Some(name)) = (line.split_once(": "), quoted(line).next()) {
                labels.arguments.insert(argument.into(), name.into());
                labels.of_the_module.insert(name.into());
                labels.trained.insert(name.into(), kind.starts_with("PARAMETER"));
            }
        }
        let of_values = graph.value_info.iter().chain(&graph.input).map(|info| (&info.name, &info.metadata_props));
        for (name, entries) in of_values.chain(graph.initializer.iter().map(|it| (&it.name, &it.metadata_props))) {
            let sources = Entry::find(entries, FOLDED_FROM).filter(|_| !labels.arguments.is_empty());
            labels.folded.extend(sources.into_iter().flat_map(quoted).map(String::from));
            let is_trained = |name: &str| labels.trained.get(name) == Some(&true);
            if sources.is_some_and(|sources| !quoted(sources).all(is_trained)) {
                labels.with_buffers.insert(name.clone());
            }
            let trained = match (Entry::find(entries, ROLE), Entry::find(entries, KIND)) {
                (Some(PARAMETER), _) | (_, Some("PARAMETER")) => Some(true),
                (Some(BUFFER), _) | (_, Some("BUFFER" | "CONSTANT_TENSOR")) => Some(false),
                _ => sources.map(|sources| quoted(sources).any(is_trained)),
            };
            labels.trained.extend(trained.map(|trained| (name.clone(), trained)));
        }
        labels
    }

    /// Whether the tensor `name` is trained, if the exporter says.
    pub(crate) fn is_trained(&self, name: &str) -> Option<bool> {
        self.trained.get(name).copied()
    }

    /// The tensors of the PyTorch module that `node` was called with, in order.
    pub(crate) fn tensors_of<'a>(&'a self, node: &'a proto::Node) -> impl Iterator<Item = &'a str> {
        let call = Entry::find(&node.metadata_props, FX_NODE).unwrap_or_default();
        let words = call.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.filter_map(|word| self.arguments.get(word)).map(String::as_str)
    }

    /// Whether the exporter computed some initializer from the tensor `name`.
    pub(crate) fn was_folded(&self, name: &str) -> bool {
        self.folded.contains(name)
    }

    /// Whether PyTorch may have computed the initializer `name` from a buffer. Its TorchScript exporter says only that
    /// an initializer was computed, by its name.
    pub(crate) fn may_hold_a_buffer(&self, name: &str) -> bool {
        self.with_buffers.contains(name) || is_anonymous(name)
    }

    /// Whether `name` is a tensor of the PyTorch module.
    pub(crate) fn is_of_the_module(&self, name: &str) -> bool {
        self.of_the_module.contains(name)
    }
}
