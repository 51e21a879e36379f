//! The graph, and running it.

use crate::port::{Bindings, names};
use crate::program::{Conditions, Program};
use crate::trace::BATCH;
use crate::{Outputs, Port};
use std::sync::Arc;
use wengert_core::{Error, ErrorKind, Result, bail, ensure};
use wengert_nn::__derive::{Lent, Visit, Visitor, chosen_mode};
use wengert_nn::{Layer, Mode, Module};
use wengert_ops::Tensor;
use wengert_ops::trace::note_mode;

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
/// It is a [`Module`] of the tensors that it holds, and a [`Layer`] from its one input to its first output. It
/// refuses to run once its tensors have been cast. `Display` lists its ops. A clone shares its tensors.
///
/// An imported graph follows `train` and `eval`. A traced graph has the ops of one mode, so it refuses to run in the
/// other if a traced layer, such as dropout or a batch norm, would differ there.
#[derive(Clone)]
pub struct Graph {
    plan: Arc<Plan>,
    /// One for each that the program holds.
    tensors: Vec<Tensor>,
    mode: Mode,
}

struct Plan {
    program: Program,
    inputs: Vec<Port>,
    outputs: Arc<[Port]>,
    last_uses: Vec<Vec<usize>>,
}

impl Graph {
    pub(crate) fn from_parts(program: Program, tensors: Vec<Tensor>) -> Self {
        let mut has_value = vec![false; program.names.len()];
        program.held.iter().for_each(|held| has_value[held.value] = true);
        program.nodes.iter().flat_map(|node| &node.outputs).flatten().for_each(|&value| has_value[value] = true);
        let mut inputs: Vec<_> = program.inputs.iter().map(|(port, _)| port.clone()).collect();
        inputs.iter_mut().zip(&program.inputs).for_each(|(port, &(_, value))| port.optional = has_value[value]);
        let outputs = program.outputs.iter().map(|(port, _)| port.clone()).collect();
        let plan = Arc::new(Plan { inputs, outputs, last_uses: program.last_uses(), program });
        Self { plan, tensors, mode: Mode::new() }
    }

    /// Whether the last call was `train` rather than `eval`, if there has been one.
    pub(crate) fn training(&self) -> Option<bool> {
        chosen_mode(&self.mode)
    }

    pub(crate) fn parts(&self) -> (&Program, &[Tensor]) {
        (&self.plan.program, &self.tensors)
    }

    /// What can be fed. The [optional](Port::is_optional) ones come last.
    pub fn inputs(&self) -> &[Port] {
        &self.plan.inputs
    }

    /// What a run gives.
    pub fn outputs(&self) -> &[Port] {
        &self.plan.outputs
    }

    /// Runs the ops on `feeds`, which name their inputs. A feed that does not fit is refused before anything runs.
    ///
    /// Each value is freed after its last use, unless backward needs it. A traced write to an input goes to its feed.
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
        let (values, batch) = feeds.and_then(|feeds| self.start(feeds)).map_err(|error| error.in_op("Graph::run"))?;
        // A trace around this run is bound to the same modes.
        [false, true]
            .into_iter()
            .filter(|&training| self.plan.program.modes[usize::from(training)])
            .for_each(note_mode);
        self.evaluate(values, Conditions { batch, training: self.training() })
    }

    /// The values before the first node, and the size of the batch.
    fn start(&self, feeds: Vec<Option<Tensor>>) -> Result<(Vec<Option<Tensor>>, usize)> {
        let program = &self.plan.program;
        let missing = self.inputs().iter().zip(&feeds).filter(|(port, feed)| feed.is_none() && !port.is_optional());
        let missing = names(missing.map(|(port, _)| port));
        ensure!(missing.is_empty(), Value, "there is no feed for {missing}");
        self.check_unchanged()?;

        let (mut values, mut bindings) = (vec![None; program.names.len()], Bindings::new());
        for (held, tensor) in program.held.iter().zip(&self.tensors) {
            values[held.value] = Some(tensor.clone());
        }
        for ((port, value), feed) in program.inputs.iter().zip(feeds) {
            let Some(feed) = feed else { continue };
            port.admit(&feed, &mut bindings).map_err(|error| match &program.fixed_because {
                Some(reason) if error.kind() == ErrorKind::Shape => {
                    Error::new(error.kind(), format!("{error}; the batch has a fixed size, because {reason}"))
                }
                _ => error,
            })?;
            values[*value] = Some(feed);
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
        let (batch, input) = bindings.get(BATCH).copied().unwrap_or((1, ""));
        ensure!(batch > 0 || program.shapes.is_empty(), Shape, "the batch of `{input}` is empty");
        Ok((values, batch))
    }

    /// Refuses to go on if the mode, or the shape or dtype of a held tensor, is not what the nodes count on.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let program = &self.plan.program;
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
        for (held, tensor) in program.held.iter().zip(&self.tensors) {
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

    fn evaluate(&self, mut values: Vec<Option<Tensor>>, conditions: Conditions) -> Result<Outputs> {
        let (Plan { program, outputs, last_uses, .. }, mut inputs) = (&*self.plan, Vec::new());
        for (node, last_uses) in program.nodes.iter().zip(last_uses) {
            inputs.extend(node.inputs.iter().map(|input| values[(*input)?].clone()));
            for (output, result) in node.outputs.iter().zip(node.operator.run(&inputs, conditions)?) {
                // The feed of an optional input stands in for what its node makes.
                if let Some(value) = *output {
                    values[value].get_or_insert(result);
                }
            }
            inputs.clear();
            last_uses.iter().for_each(|&value| values[value] = None);
        }
        let output = |&(_, value): &(Port, usize)| {
            let tensor = values[value].as_ref().expect("every output is fed, held or made");
            // Views are our own way to run an imported model, so a write to its outputs must not reach its weights.
            if program.source.is_some() { wengert_ops::raw::snapshot(tensor) } else { tensor.clone() }
        };
        Ok(Outputs { ports: outputs.clone(), tensors: program.outputs.iter().map(output).collect() })
    }
}

impl Visit for Graph {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        let program = &self.plan.program;
        visitor.module("Graph");
        for (held, tensor) in program.held.iter().zip(&self.tensors) {
            visitor.tensor(held.role, &program.names[held.value], tensor, &held.fallback);
        }
        visitor.field("", &self.mode);
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        lent.extend(&mut self.tensors);
    }
}

impl Module for Graph {}

impl Layer for Graph {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(self.call([x])?.tensors.swap_remove(0))
    }
}
