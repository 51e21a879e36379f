//! Making a graph of what a function does.

use super::{Graph, Member};
use crate::Outputs;
use crate::passes::open_dims::{self, Fitted, OpenDim};
use crate::program::{Held, Node, Program, Range};
use crate::traced::TracedCall;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use wengert_core::{Result, bail, ensure, shape};
use wengert_nn::raw::{Fallback, Role};
use wengert_nn::{Layer, Module};
use wengert_ops::{Dim, IntoOutputs, Tensor};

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
    /// Each is an input, one of its dims, and the name of that dim.
    open_dims: Vec<(String, i64, String)>,
    max_sizes: HashMap<String, usize>,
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

    /// Makes `dim` of `input` a dynamic dim (an *open* dim) called `name`, which can have any size that the function
    /// accepts. All dims with the same `name` must have the same size.
    ///
    /// Tracing then reruns the function a few dozen times, computing shapes only, at sizes from 1 to
    /// [`max_size`](Self::max_size). The dim stays dynamic if every run calls the same ops, on sizes that are sums and
    /// products of the dynamic dims. Otherwise the dim is fixed at the example's size, and the reason appears in the
    /// printed graph and in the error for any other size. The graph returns an error for the sizes at which the
    /// function does.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let options = TraceOptions::new().open_dim("x", 0, "batch").open_dim("x", 1, "seq");
    /// let graph = Graph::trace_with(|x| x[0].flatten(..), [("x", Tensor::ones([4, 8], DType::F32)?)], options)?;
    /// assert_eq!(format!("{graph:?}"), "graph(x: f32[batch, seq]) -> (output: f32[batch*seq])");
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "dynamic_axes", alias = "dynamic_shapes")]
    pub fn open_dim(mut self, input: &str, dim: impl Dim, name: &str) -> Self {
        self.open_dims.push((input.into(), dim.get(), name.into()));
        self
    }

    /// [`open_dim`](Self::open_dim) with the name `batch`. Call this for each input that has a batch.
    pub fn batch_dim(self, input: &str, dim: impl Dim) -> Self {
        self.open_dim(input, dim, "batch")
    }

    /// The maximum size of the dynamic dim `name`; by default 2²⁴, or the example's size if that is larger. The
    /// function is not traced at larger sizes, and the graph returns an error for them.
    pub fn max_size(mut self, name: &str, size: usize) -> Self {
        self.max_sizes.insert(name.into(), size);
        self
    }

    /// Makes the parameters and buffers of `module` keep their names and roles in the graph. Other tensors that the
    /// function captures are named `captured_0` and so on; each is a parameter if it is a leaf that requires grad, and
    /// a buffer otherwise.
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
    /// Records the ops that `function` runs on `examples`, which are pairs of an input name and an example tensor. The
    /// graph's inputs must then have the shapes and dtypes of the examples.
    ///
    /// The graph shares the tensors that `function` captures, so training the graph also trains the original model, and
    /// the reverse. Random ops draw new numbers in each run. Tracing does not change the examples, the captured tensors
    /// or the generator.
    ///
    /// `function` may call [`grad`](wengert_ops::gradients::grad). Tracing returns an error if `function` reads into
    /// Rust a tensor value that could differ between runs, makes a tensor whose shape depends on such a value, or uses
    /// stored gradients.
    pub fn trace<O: IntoOutputs>(
        function: impl FnMut(&[Tensor]) -> Result<O>,
        examples: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Self> {
        Self::trace_with(function, examples, TraceOptions::new())
    }

    /// [`trace`](Self::trace) with options, such as output names and dynamic dims.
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

    /// Traces a layer as a graph with one input, named `input`, and one output, named `output`. Parameters and buffers
    /// keep their names, and dim 0 is a dynamic [batch](TraceOptions::batch_dim) dim. The graph records the layer's
    /// current mode, training or evaluation, and always runs the ops of that mode.
    pub fn trace_layer(layer: &(impl Layer + ?Sized), example: &Tensor) -> Result<Self> {
        let options = TraceOptions::new().module(layer);
        let options = if example.ndim() > 0 { options.batch_dim("input", 0) } else { options };
        Self::trace_with(|x| layer.forward(&x[0]), [("input", example)], options)
    }
}

fn build(
    function: &mut open_dims::Function,
    inputs: &[String],
    examples: &[Tensor],
    options: &TraceOptions,
) -> Result<Graph> {
    let ours = |error: wengert_core::Error| error.in_op("Graph::trace");
    let dims = resolve_dims(inputs, examples, options).map_err(ours)?;
    let (fitted, fixed) = open_dims::trace(function, examples, &dims)?;
    let (held, members) = members(&fitted, options);
    let outputs = output_names(fitted.trace.outputs.len(), options.outputs.as_deref()).map_err(ours)?;
    let names = Names { inputs, outputs, held, dims: dims.into_iter().map(|dim| dim.name).collect() };
    names.check().map_err(ours)?;
    let mut program = names.program(fitted, &members);
    program.fixed = fixed;
    Ok(Graph::from_parts(program, members))
}

/// The named dims, in the order in which they were first given.
fn resolve_dims(inputs: &[String], examples: &[Tensor], options: &TraceOptions) -> Result<Vec<OpenDim>> {
    let mut dims = Vec::<OpenDim>::new();
    for (input_name, dim, name) in &options.open_dims {
        let is_word = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(is_word, Value, "the name of a dim is a letter and then letters, digits or `_`, not `{name}`");
        let Some(input) = inputs.iter().position(|input| input == input_name) else {
            bail!(Value, "`{input_name}` is given an open dim, but no input has that name")
        };
        let own = examples[input].shape();
        let Some(dim) = shape::wrap(*dim, own.len()) else {
            bail!(Shape, "`{input_name}` of shape {own:?} has no dim {dim}")
        };
        let (size, is_taken) = (own[dim], dims.iter().any(|open| open.places.contains(&(input, dim))));
        ensure!(size > 0, Shape, "`{name}` is empty in `{input_name}`");
        ensure!(!is_taken, Value, "dim {dim} of `{input_name}` is opened twice");
        match dims.iter_mut().find(|open| open.name == *name) {
            Some(open) => {
                let first = &inputs[open.places[0].0];
                ensure!(
                    open.size == size,
                    Shape,
                    "`{name}` is {size} in `{input_name}`, but {} in `{first}`",
                    open.size
                );
                open.places.push((input, dim));
            }
            None => {
                let most = options.max_sizes.get(name).copied().unwrap_or(size.max(open_dims::LARGEST));
                ensure!(size <= most, Shape, "`{name}` is {size} in `{input_name}`, above its `max_size` of {most}");
                dims.push(OpenDim { name: name.clone(), size, most, places: vec![(input, dim)] });
            }
        }
    }
    if let Some(name) = options.max_sizes.keys().find(|name| dims.iter().all(|dim| dim.name != **name)) {
        bail!(Value, "`{name}` is given a `max_size`, but no open dim has that name");
    }
    Ok(dims)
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

/// The name of each captured tensor, and that tensor as a member. Those that `options` name come first, in that order.
fn members(fitted: &Fitted, options: &TraceOptions) -> (Vec<String>, Vec<Member>) {
    let ranks: HashMap<_, _> = options.named.iter().enumerate().map(|(rank, named)| (named.1.id(), rank)).collect();
    let mut captured: Vec<_> =
        fitted.trace.captured.iter().map(|(_, tensor)| (ranks.get(&tensor.id()), tensor)).collect();
    captured.sort_by_key(|(rank, _)| rank.copied().unwrap_or(usize::MAX));
    let mut unnamed = 0..;
    let member = |(rank, tensor): (Option<&usize>, &Tensor)| {
        let (name, role) = match rank.map(|&rank| &options.named[rank]) {
            Some((name, _, role)) => (name.clone(), *role),
            None => {
                let role = if tensor.requires_grad() && tensor.is_leaf() { Role::Parameter } else { Role::Buffer };
                (format!("captured_{}", unnamed.next().unwrap_or(0)), role)
            }
        };
        (name, Member { tensor: tensor.clone(), role, fallback: Fallback::None })
    };
    captured.into_iter().map(member).unzip()
}

/// What the user's names are for.
struct Names<'a> {
    inputs: &'a [String],
    outputs: Vec<String>,
    held: Vec<String>,
    dims: Arc<[String]>,
}

impl Names<'_> {
    fn check(&self) -> Result<()> {
        let mut taken = HashSet::new();
        for name in self.inputs.iter().chain(&self.outputs).chain(&self.held) {
            ensure!(
                !name.is_empty() && !name.starts_with('%'),
                Value,
                "the name `{name}` is empty, or starts with `%`"
            );
            ensure!(taken.insert(name), Value, "`{name}` names two of the inputs, outputs and tensors of the graph");
        }
        Ok(())
    }

    /// The program of a trace that captures no tensor but those of `members`.
    fn program(&self, Fitted { trace, shapes, sizes, limits }: Fitted, members: &[Member]) -> Program {
        let mut program = Program::default();
        program.names =
            self.inputs.iter().cloned().chain((self.inputs.len()..shapes.len()).map(|n| format!("%{n}"))).collect();
        let captured: HashMap<_, _> = trace.captured.iter().map(|(value, tensor)| (tensor.id(), *value)).collect();
        for (name, Member { tensor, .. }) in self.held.iter().zip(members) {
            let value = captured.get(&tensor.id()).copied().unwrap_or(program.names.len());
            program.names.resize(program.names.len().max(value + 1), String::new());
            program.names[value].clone_from(name);
            program.held.push(Held { value, dtype: tensor.dtype(), shape: tensor.shape().into() });
        }
        let given = (0..self.inputs.len()).chain(trace.captured.iter().map(|&(value, _)| value));
        program.devices = given.map(|value| (value, trace.values[value].spec.device)).collect();
        let port = |(name, value): (&String, usize)| (shapes[value].port(name, &self.dims), value);
        program.inputs = self.inputs.iter().zip(0..).map(port).collect();
        program.outputs = self.outputs.iter().zip(trace.outputs).map(port).collect();
        program.needs_contiguous_feeds = trace.counts_on_strides;
        for (step, sizes) in trace.steps.into_iter().zip(sizes) {
            let [inputs, outputs] =
                [&step.inputs, &step.outputs].map(|values| values.iter().copied().map(Some).collect());
            let results = step.outputs.iter().map(|&value| shapes[value].clone()).collect();
            let operator = Box::new(TracedCall { step, sizes, results, dims: self.dims.clone() });
            program.nodes.push(Node { operator, inputs, outputs });
        }
        for open_dims::Limits { dim, example, least, most, at_one } in limits {
            let at_one = at_one.map(|fitted| self.program(fitted, members));
            program.ranges.push(Range { dim, example, least, most, at_one });
        }
        (program.shapes, program.dims, program.modes) = (shapes, self.dims.to_vec(), trace.modes);
        program
    }
}
