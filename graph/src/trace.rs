//! Making a graph of what a function does.

mod batch;
mod prune;
pub(crate) mod replay;

use crate::program::{Held, Node, Program};
use crate::{Graph, Outputs};
use batch::Sizes;
use replay::Replay;
use std::collections::{HashMap, HashSet};
use wengert_core::{Result, bail, ensure};
use wengert_nn::__derive::{Fallback, Role};
use wengert_nn::{Layer, Module};
use wengert_ops::trace::{Trace, record};
use wengert_ops::{Dim, IntoOutputs, Tensor};

/// The name of the dim that may have any size.
pub(crate) const BATCH: &str = "batch";

impl wengert_ops::raw::Outputs for Outputs {
    fn into_tensors(self) -> Vec<Tensor> {
        self.tensors
    }
}

/// Options of [`Graph::trace_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TraceOptions {
    outputs: Option<Vec<String>>,
    batch_dims: Vec<(String, i64)>,
    named: Vec<(String, Tensor, Role)>,
}

impl TraceOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the outputs. By default a lone one is `output`, and several are `output_0` and so on.
    pub fn outputs(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.outputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Makes `dim` of `input` the batch, which may have any size if the function allows it. Call this for each input
    /// that has a batch.
    ///
    /// The function then runs at three sizes. The batch is left open if all three runs do the same ops, on sizes that
    /// grow in step with it. Otherwise it keeps the examples' size, and the graph says why when it is printed or fed
    /// another.
    pub fn batch_dim(mut self, input: &str, dim: impl Dim) -> Self {
        self.batch_dims.push((input.into(), dim.get()));
        self
    }

    /// Gives the tensors of `module` their names and roles in the graph. Any other that the function captures is
    /// `captured_0` and so on, and a parameter if it is a leaf that requires a gradient.
    pub fn module(mut self, module: &(impl Module + ?Sized)) -> Self {
        let state = module.state_dict();
        self.named.extend(module.named_parameters().into_iter().map(|(name, tensor)| (name, tensor, Role::Parameter)));
        for (name, tensor) in module.named_buffers() {
            let role = if state.get(&name).is_some() { Role::Buffer } else { Role::UnsavedBuffer };
            self.named.push((name, tensor, role));
        }
        self
    }
}

impl Graph {
    /// Records what `function` does to tensors like the `examples`, which name the inputs. Feeds must have their shapes
    /// and dtypes.
    ///
    /// Tensors that `function` captures are shared with the graph, so training either trains both. Random ops draw anew
    /// in each run. Tracing leaves the examples, the captured tensors and the generator as they were.
    ///
    /// It is an error for `function` to read a value into Rust that could differ in another run, to make a tensor whose
    /// shape depends on one, or to take a gradient.
    pub fn trace<O: IntoOutputs>(
        function: impl FnMut(&[Tensor]) -> Result<O>,
        examples: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Self> {
        Self::trace_with(function, examples, TraceOptions::new())
    }

    /// [`trace`](Self::trace) with names, and with a batch of any size.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let options = TraceOptions::new().batch_dim("x", 0).outputs(["total"]);
    /// let graph = Graph::trace_with(|x| x[0].sum(1), [("x", Tensor::ones([4, 2], DType::F64)?)], options)?;
    /// assert_eq!(graph.run([("x", Tensor::new([[1.0, 2.0]]))])?.named("total")?, &Tensor::new([3.0]));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn trace_with<O: IntoOutputs>(
        mut function: impl FnMut(&[Tensor]) -> Result<O>,
        examples: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
        options: TraceOptions,
    ) -> Result<Self> {
        let (names, examples): (Vec<_>, Vec<_>) =
            examples.into_iter().map(|(name, example)| (name.as_ref().to_owned(), example.as_ref().clone())).unzip();
        build(&mut |inputs| function(inputs).map(O::into_tensors), &names, &examples, &options)
    }

    /// Traces a layer from `input` to `output`, with its own names for its tensors, and with dim 0 as the
    /// [batch](TraceOptions::batch_dim). It is traced in the mode that it is in, and keeps to that mode.
    pub fn trace_layer(layer: &(impl Layer + ?Sized), example: &Tensor) -> Result<Self> {
        let options = TraceOptions::new().module(layer);
        let options = if example.ndim() > 0 { options.batch_dim("input", 0) } else { options };
        Self::trace_with(|x| layer.forward(&x[0]), [("input", example)], options)
    }
}

type Function<'a> = dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

fn take(function: &mut Function, examples: &[Tensor]) -> Result<Trace> {
    let trace = record(function, examples)?;
    // An error that a GPU met belongs to this run.
    let devices: HashSet<_> = trace.values.iter().map(|value| value.spec.device).collect();
    devices.into_iter().try_for_each(|device| device.synchronize())?;
    Ok(prune::pruned(trace, examples.len()))
}

fn build(function: &mut Function, inputs: &[String], examples: &[Tensor], options: &TraceOptions) -> Result<Graph> {
    let ours = |error: wengert_core::Error| error.in_op("Graph::trace");
    let dims = batch::dims(inputs, examples, &options.batch_dims).map_err(ours)?;
    let trace = take(function, examples)?;
    let sizes = batch::sizes(&trace, examples, &dims, &mut |examples| take(function, examples));
    assemble(trace, sizes, inputs, options).map_err(ours)
}

fn output_names(count: usize, given: Option<&[String]>) -> Result<Vec<String>> {
    Ok(match given {
        _ if count == 0 => bail!(Value, "the function returned no tensor"),
        Some(names) if names.len() == count => names.to_vec(),
        Some(names) => bail!(Value, "there are {} names for {count} outputs", names.len()),
        None if count == 1 => vec!["output".into()],
        None => (0..count).map(|output| format!("output_{output}")).collect(),
    })
}

fn assemble(trace: Trace, sizes: Sizes, inputs: &[String], options: &TraceOptions) -> Result<Graph> {
    let Sizes { shapes, of_steps, fixed_because } = sizes;
    let outputs = output_names(trace.outputs.len(), options.outputs.as_deref())?;
    let mut names: Vec<_> =
        inputs.iter().cloned().chain((inputs.len()..shapes.len()).map(|n| format!("%{n}"))).collect();

    let named: HashMap<_, _> = options.named.iter().enumerate().map(|(rank, named)| (named.1.id(), rank)).collect();
    let mut captured = trace.captured;
    captured.sort_by_key(|(_, tensor)| named.get(&tensor.id()).copied().unwrap_or(usize::MAX));
    let (mut held, mut unnamed) = (Vec::new(), 0..);
    for (value, tensor) in &captured {
        let role;
        (names[*value], role) = match named.get(&tensor.id()).map(|&rank| &options.named[rank]) {
            Some((name, _, role)) => (name.clone(), *role),
            None => {
                let trained = tensor.requires_grad() && tensor.is_leaf();
                (
                    format!("captured_{}", unnamed.next().unwrap_or(0)),
                    if trained { Role::Parameter } else { Role::Buffer },
                )
            }
        };
        held.push(Held {
            value: *value,
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            role,
            fallback: Fallback::None,
        });
    }
    let mut taken = HashSet::new();
    for name in inputs.iter().chain(&outputs).chain(held.iter().map(|held| &names[held.value])) {
        ensure!(!name.is_empty() && !name.starts_with('%'), Value, "the name `{name}` is empty, or starts with `%`");
        ensure!(taken.insert(name), Value, "`{name}` names two of the inputs, outputs and tensors of the graph");
    }

    let node = |(step, sizes): (wengert_ops::trace::Step, _)| Node {
        inputs: step.inputs.iter().copied().map(Some).collect(),
        outputs: step.outputs.iter().copied().map(Some).collect(),
        operator: Box::new(Replay { results: step.outputs.iter().map(|&n| shapes[n].clone()).collect(), step, sizes }),
    };
    let port = |(name, value): (&String, usize)| (shapes[value].port(name), value);
    let given = (0..inputs.len()).chain(held.iter().map(|held| held.value));
    let program = Program {
        devices: given.map(|value| (value, trace.values[value].spec.device)).collect(),
        inputs: inputs.iter().zip(0..).map(port).collect(),
        outputs: outputs.iter().zip(trace.outputs).map(port).collect(),
        nodes: trace.steps.into_iter().zip(of_steps).map(node).collect(),
        names,
        shapes,
        held,
        fixed_because,
        modes: trace.modes,
        source: None,
    };
    Ok(Graph::from_parts(program, captured.into_iter().map(|(_, tensor)| tensor).collect()))
}
