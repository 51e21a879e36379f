//! Finding the stored tensors of a model, and deciding which of them are trained.
//!
//! ONNX has no notion of a parameter. Exporters store masks beside weights, merge initializers that happen to be equal,
//! and sometimes put weights in `Constant` nodes. This file rewrites a graph so that each tensor of the original model
//! is one initializer again, and then gives each its role.

use super::LoadOptions;
use super::patterns::{folded_mask, is_fixed};
use super::uses::{Uses, use_of};
use crate::labels::{self, Labels};
use crate::operators::Use;
use crate::proto::{self, Entry, Value};
use crate::tensors::Reader;
use std::collections::{HashMap, HashSet};
use wengert_core::{Array, Result, ensure};
use wengert_graph::raw::Fallback;
use wengert_io::raw::about;

/// What an initializer becomes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Parameter,
    /// A parameter that starts frozen.
    Frozen,
    Buffer,
    /// A constant, which is not part of the module's state.
    Constant,
}

pub(super) struct Stored {
    pub name: String,
    pub array: Array,
    /// For a tensor that is not an initializer in the file: where its value comes from when a loaded state lacks it.
    pub fallback: Fallback,
}

/// The initializers of a graph, as they are taken out of it.
struct Extraction<'a> {
    graph: &'a mut proto::Graph,
    labels: &'a Labels,
    stored: Vec<Stored>,
}

/// Takes the initializers out of `graph`, whose nodes are in order, and gives each with what it becomes.
pub(super) fn extract(
    graph: &mut proto::Graph,
    (producer, labels): (&str, &Labels),
    reader: &Reader,
    options: &LoadOptions,
) -> Result<Vec<(Stored, Kind)>> {
    let read = |tensor: proto::Tensor| {
        let array = reader.read(&tensor).map_err(about(format_args!("the initializer `{}`", tensor.name)))?;
        Ok(Stored { name: tensor.name, array, fallback: Fallback::None })
    };
    let stored = std::mem::take(&mut graph.initializer).into_iter().map(read).collect::<Result<_>>()?;
    let mut extraction = Extraction { graph, labels, stored };
    extraction.take_constant_nodes(producer, reader, options)?;
    extraction.take_identities(producer == "pytorch");
    extraction.split_merged();
    let (uses, Extraction { graph, stored, .. }) = (Uses::of(extraction.graph), extraction);
    let with_kind = |stored| kind(&stored, graph, &uses, labels, options).map(|kind| (stored, kind));
    let mut all = stored.into_iter().map(with_kind).collect::<Result<Vec<_>>>()?;
    let may_be_masked = |(Stored { name, .. }, kind): &&(Stored, Kind)| {
        let is_unnamed_weight = *kind == Kind::Parameter && uses.usage(name).is_weight && options.names(name).is_none();
        producer == "pytorch" && is_unnamed_weight && labels.may_hold_a_buffer(name)
    };
    let masks = restore_masks(graph, &uses, all.iter().filter(may_be_masked).map(|(weight, _)| weight))?;
    all.extend(masks.into_iter().map(|mask| (mask, Kind::Buffer)));
    Ok(all)
}

/// Returns the masks that the exporter multiplied into any of `weights`, and makes `graph` multiply by them in each
/// run, so that masked elements stay zero as a weight is trained.
fn restore_masks<'a>(
    graph: &mut proto::Graph,
    uses: &Uses,
    weights: impl Iterator<Item = &'a Stored>,
) -> Result<Vec<Stored>> {
    let (mut masks, mut products) = (Vec::new(), Vec::new());
    for Stored { name, array, .. } in weights {
        let Some(array) = folded_mask(array)? else { continue };
        let (mask, product) = (format!("{name}:mask"), format!("{name}:masked"));
        uses.direct_readers(name).iter().for_each(|&(node, input)| graph.node[node].input[input] = product.clone());
        let (input, output) = (vec![name.clone(), mask.clone()], vec![product]);
        products.push(proto::Node { input, output, op_type: "Mul".into(), ..Default::default() });
        masks.push(Stored { name: mask, array, fallback: Fallback::Keep });
    }
    graph.node.splice(..0, products);
    Ok(masks)
}

impl Extraction<'_> {
    /// Makes initializers of the `Constant` nodes that hold weights.
    ///
    /// If some `Constant` node holds a layer's weight, the exporter is taken to store every tensor that way. But
    /// PyTorch and Wengert store a model's tensors as initializers, so where those exist, their `Constant` nodes are
    /// literals.
    fn take_constant_nodes(&mut self, producer: &str, reader: &Reader, options: &LoadOptions) -> Result<()> {
        let (uses, mut constants) = (Uses::of(self.graph), Vec::new());
        for node in self.graph.node.iter().filter(|node| node.op_type == "Constant" && node.input.is_empty()) {
            if let ([name], [value]) = (&node.output[..], &node.attribute[..])
                && let Some(tensor) =
                    value.t.as_deref().filter(|_| value.name == "value" && value.kind == proto::Tensor::KIND.0)
            {
                constants.push((name.clone(), reader.read(tensor).map_err(about(node.title()))?));
            }
        }
        constants.retain(|(_, array)| array.dtype().is_float());
        let is_weight = |name: &str, array: &Array| uses.usage(name).is_weight && array.ndim() > 0;
        let has_weights = self.stored.iter().any(|stored| stored.array.dtype().is_float() && stored.array.ndim() > 0);
        let are_literals = Entry::find(&self.graph.metadata_props, labels::MODE).is_some()
            || (has_weights && matches!(producer, "pytorch" | "wengert"))
            || !constants.iter().any(|(name, array)| is_weight(name, array));
        let mut taken = HashSet::new();
        for (name, array) in constants {
            let may_be_weight = is_weight(&name, &array) || (array.numel() > 1 && uses.usage(&name).has_gradient);
            if options.names(&name).is_some() || (!are_literals && may_be_weight) {
                taken.insert(name.clone());
                self.stored.push(Stored { name, array, fallback: Fallback::Keep });
            }
        }
        self.graph.node.retain(|node| !node.output.iter().any(|output| taken.contains(output)));
        Ok(())
    }

    /// The position of each float initializer that no feed can replace, by name.
    fn floats(&self) -> HashMap<String, usize> {
        let inputs: HashSet<_> = self.graph.input.iter().map(|input| &input.name).collect();
        let floats =
            self.stored.iter().zip(0..).filter(|(it, _)| it.array.dtype().is_float() && !inputs.contains(&it.name));
        floats.map(|(stored, position)| (stored.name.clone(), position)).collect()
    }

    fn duplicate(&mut self, position: usize, name: String) {
        let Stored { name: original, array, fallback } = &self.stored[position];
        let fallback = if let Fallback::None = fallback { Fallback::Entry(original.clone()) } else { fallback.clone() };
        self.stored.push(Stored { name, array: array.clone(), fallback });
    }

    /// Makes an initializer of each `Identity` node that stands for one: PyTorch's TorchScript exporter replaces an
    /// initializer that equals an earlier one by such a node. From other exporters, the node's result must have a role
    /// of its own.
    ///
    /// A layer that is called twice also has its computed weight twice. So a computed tensor counts as a separate
    /// tensor only in a layer that has another merged tensor with a real name.
    fn take_identities(&mut self, from_pytorch: bool) {
        let (uses, floats, mut taken) = (Uses::of(self.graph), self.floats(), Vec::new());
        let nodes = &self.graph.node;
        let identities = nodes.iter().enumerate().filter_map(|(position, node)| {
            let ([source], [name]) = (&node.input[..], &node.output[..]) else { return None };
            let is_of_a_float = node.op_type == "Identity" && floats.contains_key(source);
            (is_of_a_float && !uses.is_output(name)).then_some((position, source, name))
        });
        // PyTorch names nodes and intermediate values by a path, as in `/layer/MatMul`.
        let is_named = |name: &str| !name.starts_with('/') && !labels::is_anonymous(name);
        let layer_of = |name: &str| Some(nodes[uses.direct_readers(name).first()?.0].name.rsplit_once('/')?.0);
        let merged_layers: HashSet<_> =
            identities.clone().filter(|(.., name)| is_named(name)).filter_map(|(.., name)| layer_of(name)).collect();
        for (position, source, name) in identities {
            let is_statistic = |&(node, input): &(usize, usize)| use_of(&nodes[node], input) == Use::Statistic;
            let has_own_role =
                || uses.direct_readers(name).iter().all(is_statistic) && uses.direct_readers(source).len() > 1;
            let is_copy = labels::is_anonymous(name) && layer_of(name).is_some_and(|it| merged_layers.contains(it));
            if (from_pytorch && (is_named(name) || is_copy)) || has_own_role() {
                taken.push((position, floats[source], name.clone()));
            }
        }
        let dropped: HashSet<_> = taken.iter().map(|&(position, ..)| position).collect();
        let mut positions = 0..;
        self.graph.node.retain(|_| positions.next().is_some_and(|position| !dropped.contains(&position)));
        taken.into_iter().for_each(|(_, original, name)| self.duplicate(original, name));
    }

    /// The position and the original name of each input of `node` that PyTorch's exporter merged with an equal tensor.
    fn original_names(&self, node: &proto::Node, floats: &HashMap<String, usize>) -> Vec<(usize, String)> {
        let is_tensor = |name: &str| floats.contains_key(name) && self.labels.is_of_the_module(name);
        let inputs: Vec<_> = node.input.iter().enumerate().filter(|(_, name)| is_tensor(name)).collect();
        // One call may have become several nodes, each with some of its tensors.
        let is_elsewhere = |name: &str| {
            !node.input.iter().any(|input| input == name) && (floats.contains_key(name) || self.labels.was_folded(name))
        };
        let originals: Vec<_> = self.labels.tensors_of(node).filter(|name| !is_elsewhere(name)).collect();
        let pairs = inputs.iter().zip(&originals).filter(|_| inputs.len() == originals.len());
        pairs
            .filter(|(_, name)| !floats.contains_key(**name))
            .map(|(&(input, _), &name)| (input, name.into()))
            .collect()
    }

    /// Gives an initializer of its own to each use that was another tensor before the exporter merged them, or that has
    /// another role than the initializer's main one.
    fn split_merged(&mut self) {
        let (uses, floats) = (Uses::of(self.graph), self.floats());
        let nodes = &self.graph.node;
        let mut renamed: HashMap<_, _> = (nodes.iter().enumerate())
            .flat_map(|(node, it)| {
                self.original_names(it, &floats).into_iter().map(move |(input, name)| ((node, input), name))
            })
            .collect();
        let mut splits = Vec::new();
        for (position, Stored { name, .. }) in
            self.stored.iter().enumerate().filter(|(_, it)| floats.contains_key(&it.name))
        {
            let readers = uses.readers(nodes, name);
            let used = |&(node, input): &(usize, usize)| use_of(&nodes[node], input);
            let is_operand = readers.iter().any(|reader| !renamed.contains_key(reader) && used(reader) == Use::Operand);
            for reader in readers {
                let by_role = || match used(&reader) {
                    Use::Statistic if is_operand => Some(format!("{name}:{}", nodes[reader.0].output[0])),
                    Use::Setting if is_operand && self.stored[position].array.ndim() > 0 => {
                        Some(format!("{name}:setting"))
                    }
                    _ => None,
                };
                splits.extend(renamed.remove(&reader).or_else(by_role).map(|name| (position, reader, name)));
            }
        }
        let values = nodes.iter().flat_map(|node| &node.output).chain(self.graph.input.iter().map(|input| &input.name));
        let in_use: HashSet<_> = values.chain(self.stored.iter().map(|stored| &stored.name)).cloned().collect();
        let mut made = HashMap::new();
        for (position, (node, input), name) in splits.into_iter().filter(|(.., name)| !in_use.contains(name)) {
            let original = *made.entry(name.clone()).or_insert_with(|| {
                self.duplicate(position, name.clone());
                position
            });
            if original == position {
                self.graph.node[node].input[input] = name;
            }
        }
    }
}

/// What `stored` becomes. The options take precedence, then the exporter's labels, then the tensor's uses and values.
fn kind(stored: &Stored, graph: &proto::Graph, uses: &Uses, labels: &Labels, options: &LoadOptions) -> Result<Kind> {
    let Stored { name, array, .. } = stored;
    let used = |&(node, input): &(usize, usize)| use_of(&graph.node[node], input);
    let direct = uses.direct_readers(name);
    let is_setting = !uses.is_output(name) && !direct.is_empty() && direct.iter().all(|it| used(it) == Use::Setting);
    if is_setting || !array.dtype().is_float() {
        ensure!(
            options.names(name) != Some(Kind::Parameter),
            Value,
            "`{name}` is not a float, or only configures an operator, so it cannot be a parameter"
        );
        return Ok(Kind::Constant);
    }
    let usage = uses.usage(name);
    Ok(match (options.names(name), labels.is_trained(name)) {
        (Some(kind), _) => kind,
        _ if usage.is_statistic => Kind::Buffer,
        (_, Some(true)) => Kind::Parameter,
        (_, Some(false)) => Kind::Buffer,
        // Exporters store the literals of a program as 0-d initializers, and an epsilon must not be trained.
        _ if array.ndim() == 0 => Kind::Frozen,
        _ if !usage.has_gradient || is_fixed(array, usage)? => Kind::Buffer,
        _ => Kind::Parameter,
    })
}
