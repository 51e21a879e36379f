//! The graph: a program and the tensors that it holds, as a module.

mod at_one;
mod display;
mod trace;

pub use trace::TraceOptions;

use crate::port::{Bindings, names};
use crate::program::{Conditions, Program};
use crate::{Outputs, Port};
use std::sync::Arc;
use wengert_core::{Error, ErrorKind, Result, bail, ensure};
use wengert_nn::raw::{Fallback, Lent, Role, Visit, Visitor, chosen_mode, describe_tree, tree_places};
use wengert_nn::{Layer, Mode, Module};
use wengert_ops::dispatch::note_module_mode;
use wengert_ops::raw::Place;
use wengert_ops::{Tensor, Tree};

/// A list of ops with named inputs and outputs. It is [traced](Self::trace) from a function, or imported from ONNX.
///
/// ```
/// # use wengert::prelude::*;
/// let example = Tensor::zeros([3], DType::F64)?;
/// let graph = Graph::trace(|x| x[0].square()?.sum(..), [("x", &example)])?;
///
/// let x = Tensor::new([1.0, 2.0, 3.0]).with_grad();
/// graph.run([("x", &x)])?[0].backward()?;
/// assert_eq!(x.grad(), Some(Tensor::new([2.0, 4.0, 6.0])));
/// # Ok::<(), Error>(())
/// ```
///
/// A graph is a [`Module`] with its parameters and buffers, and a [`Layer`] that maps its one input to its first
/// output. Running it returns an error once its tensors have been cast to another dtype. `Display` lists its ops. A
/// clone shares its tensors.
///
/// An imported graph follows `train` and `eval`. A traced graph holds only the ops of the mode that it was traced in.
/// Running it in the other mode returns an error if a traced layer, such as dropout or a batch norm, depends on the
/// mode.
#[derive(Clone)]
pub struct Graph {
    program: Arc<Program>,
    inputs: Arc<[Port]>,
    outputs: Arc<[Port]>,
    /// One for each tensor that the program holds.
    members: Vec<Member>,
    mode: Mode,
}

/// A tensor that a graph holds.
#[derive(Clone)]
pub struct Member {
    /// The tensor.
    pub tensor: Tensor,
    /// Whether it is trained, and whether it is saved.
    pub role: Role,
    /// What it is loaded from if a state lacks it.
    pub fallback: Fallback,
}

impl Graph {
    pub(crate) fn from_parts(program: Program, members: Vec<Member>) -> Self {
        let mut has_value = vec![false; program.names.len()];
        program.held.iter().for_each(|held| has_value[held.value] = true);
        program.nodes.iter().flat_map(|node| &node.outputs).flatten().for_each(|&value| has_value[value] = true);
        let mut inputs: Vec<_> = program.inputs.iter().map(|(port, _)| port.clone()).collect();
        inputs.iter_mut().zip(&program.inputs).for_each(|(port, &(_, value))| port.optional = has_value[value]);
        let outputs = program.outputs.iter().map(|(port, _)| port.clone()).collect();
        Self { program: Arc::new(program), inputs: inputs.into(), outputs, members, mode: Mode::new() }
    }

    /// Whether the last call was `train` rather than `eval`, if there has been one.
    pub(crate) fn training(&self) -> Option<bool> {
        chosen_mode(&self.mode)
    }

    pub(crate) fn parts(&self) -> (&Program, &[Member]) {
        (&self.program, &self.members)
    }

    /// The graph's inputs. The [optional](Port::is_optional) ones come last.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The graph's outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Runs the graph on `feeds`, which are pairs of an input name and a tensor. A feed that does not match its input
    /// is an error, before any op runs.
    ///
    /// Each intermediate value is freed after its last use, unless backward needs it. If the traced function wrote to
    /// an input in place, the graph writes to the tensor that is fed for that input.
    pub fn run(&self, feeds: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>) -> Result<Outputs> {
        let place = || {
            let mut placed = vec![None; self.inputs().len()];
            for (name, feed) in feeds {
                let name = name.as_ref();
                let Some(position) = self.inputs().iter().position(|port| port.name() == name) else {
                    bail!(Value, "the graph has no input `{name}`, only {}", names(self.inputs()))
                };
                ensure!(placed[position].replace(feed.as_ref().clone()).is_none(), Value, "`{name}` is fed twice");
            }
            Ok(placed)
        };
        self.feed(place())
    }

    /// [`run`](Self::run) with the feeds in the order of the [`inputs`](Self::inputs).
    pub fn call(&self, feeds: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Outputs> {
        let mut placed: Vec<_> = feeds.into_iter().map(|feed| Some(feed.as_ref().clone())).collect();
        let (given, inputs) = (placed.len(), self.inputs());
        let place = || {
            ensure!(given <= inputs.len(), Value, "there are {given} feeds for the inputs {}", names(inputs));
            placed.resize(inputs.len(), None);
            Ok(placed)
        };
        self.feed(place())
    }

    fn feed(&self, feeds: Result<Vec<Option<Tensor>>>) -> Result<Outputs> {
        let start = |feeds: Vec<_>| {
            let dims = self.admit(&feeds)?;
            let program = self.program.specialized(&dims)?;
            Ok((program, self.first_values(program, feeds)?, dims))
        };
        let (program, values, dims) = feeds.and_then(start).map_err(|error| error.in_op("Graph::run"))?;
        // A trace around this run is bound to the same modes.
        [false, true].into_iter().filter(|&training| program.modes[usize::from(training)]).for_each(note_module_mode);
        let mut tensors = program.run(values, Conditions { dims: &dims, training: self.training() })?;
        if program.imported.is_some() {
            // Views are our own way to run an imported model, so a write to its outputs must not reach its weights.
            tensors = tensors.iter().map(wengert_ops::raw::snapshot).collect();
        }
        Ok(Outputs { ports: self.outputs.clone(), tensors })
    }

    /// The size of each of the program's dims, unless a feed is missing or does not fit.
    fn admit(&self, feeds: &[Option<Tensor>]) -> Result<Vec<usize>> {
        let missing = self.inputs.iter().zip(feeds).filter(|(port, feed)| feed.is_none() && !port.is_optional());
        let missing = names(missing.map(|(port, _)| port));
        ensure!(missing.is_empty(), Value, "there is no feed for {missing}");
        self.check_unchanged()?;

        let (mut bindings, fixed) = (Bindings::new(), &self.program.fixed);
        let with_reasons = |error: Error| match error.kind() {
            ErrorKind::Shape if !fixed.is_empty() => Error::new(error.kind(), format!("{error}; {}", fixed.join("; "))),
            _ => error,
        };
        for (port, feed) in self.inputs.iter().zip(feeds) {
            feed.iter().try_for_each(|feed| port.admit(feed, &mut bindings)).map_err(with_reasons)?;
        }
        Ok(self.program.dims.iter().map(|name| bindings.get(name.as_str()).map_or(0, |&(size, _)| size)).collect())
    }

    /// The values of `program` before its first node.
    fn first_values(&self, program: &Program, feeds: Vec<Option<Tensor>>) -> Result<Vec<Option<Tensor>>> {
        let mut values = vec![None; program.names.len()];
        for (held, member) in program.held.iter().zip(&self.members) {
            values[held.value] = Some(member.tensor.clone());
        }
        for (&(_, value), feed) in program.inputs.iter().zip(feeds).filter(|(_, feed)| feed.is_some()) {
            ensure!(
                !program.needs_contiguous_feeds || feed.as_ref().is_some_and(Tensor::is_contiguous),
                Value,
                "`{}` must be contiguous, because the graph holds a gradient through writes or strides; feed its \
                 `contiguous()`",
                program.names[value]
            );
            values[value] = feed;
        }
        for &(value, device) in &program.devices {
            let given = values[value].as_ref().map_or(device, Tensor::device);
            ensure!(
                given == device,
                Device,
                "`{}` is on {given}, but was on {device} when the graph was traced; trace it where it is to run",
                program.names[value]
            );
        }
        Ok(values)
    }

    /// Refuses to go on if the mode, or the shape or dtype of a held tensor, is not what the nodes count on.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let program = &self.program;
        // A graph with nodes of both modes was traced in training, with some layers frozen.
        let [evaluates, trains] = program.modes;
        if let Some(training) = self.training().filter(|&training| if training { evaluates && !trains } else { trains })
        {
            let (call, traced) = if training { ("train", "evaluation") } else { ("eval", "training") };
            bail!(
                Value,
                "`{call}` was called on the graph, but it holds the ops that a layer such as dropout or a batch norm ran \
                 in {traced}; call `{call}` on the module, and trace that again"
            );
        }
        for (held, Member { tensor, .. }) in program.held.iter().zip(&self.members) {
            ensure!(
                *tensor.shape() == *held.shape,
                Shape,
                "`{}` has shape {:?}, but the graph was built for {:?}",
                program.names[held.value],
                tensor.shape(),
                held.shape
            );
            ensure!(
                tensor.dtype() == held.dtype,
                DType,
                "`{}` has become {}, but the ops of a graph keep the dtypes that it was built with, here {}",
                program.names[held.value],
                tensor.dtype(),
                held.dtype
            );
        }
        Ok(())
    }
}

impl Visit for Graph {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        visitor.module("Graph", self);
        visitor.setting(Some(&(Arc::as_ptr(&self.program), Arc::as_ptr(&self.inputs), Arc::as_ptr(&self.outputs))));
        for (held, Member { tensor, role, fallback }) in self.program.held.iter().zip(&self.members) {
            visitor.tensor(*role, &self.program.names[held.value], tensor, fallback);
        }
        visitor.field("", &self.mode);
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        lent.extend(self.members.iter_mut().map(|member| &mut member.tensor));
    }
}

impl Module for Graph {}

impl Tree for Graph {
    fn places<'a>(&'a mut self, places: &mut Vec<Place<'a>>) {
        tree_places(self, places);
    }

    fn describe(&self, text: &mut String) {
        describe_tree(self, text);
    }
}

impl Layer for Graph {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(self.call([x])?.tensors.swap_remove(0))
    }
}
