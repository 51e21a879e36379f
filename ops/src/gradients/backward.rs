//! Starting a backward pass.

use super::rows::StoredGradient;
use super::watchers::Followers;
use super::{anomaly, store};
use crate::backward::gradient::{Edge, Gradient};
use crate::dispatch::origin;
use crate::internal::*;
use wengert_autograd::{Backward, Pass, with_tape};
use wengert_core::error;

options! {
    /// Options of [`Tensor::backward_with`].
    BackwardOptions {
        /// The upstream gradient, with the shape of the tensor. It may be omitted for a real tensor of one element.
        gradient: Option<Tensor> = None, from |gradient: impl OptionalTensor| gradient.handle();
        /// Whether the graph keeps its saved values for another backward pass. The default is the value of
        /// `create_graph`.
        retain_graph: Option<bool> = None, from |retain: bool| Some(retain);
        /// Whether the pass is recorded, so that the gradients can be differentiated. Off by default.
        create_graph: bool = false;
    }
}

options! {
    /// Options of [`grad_with`].
    GradOptions {
        /// The upstream gradient of each output, with that output's shape. They may be omitted for real outputs of one
        /// element.
        gradients: Option<Vec<Tensor>> = None,
            from |gradients: impl IntoIterator<Item: AsRef<Tensor>>| Some(Tensor::handles(gradients));
        /// Whether the graph keeps its saved values for another backward pass. The default is the value of
        /// `create_graph`.
        retain_graph: Option<bool> = None, from |retain: bool| Some(retain);
        /// Whether the pass is recorded, so that the gradients can be differentiated. Off by default.
        create_graph: bool = false;
        /// Whether to return zeros for an input that the outputs do not depend on, and to skip an output that does not
        /// require grad. By default both are errors.
        #[doc(alias = "materialize_grads")]
        allow_unused: bool = false;
    }
}

impl Tensor {
    /// Adds the gradient of this one-element tensor to the [`grad`](Self::grad) of each leaf that it depends on, and
    /// frees the values that the graph saved. If it fails, no gradient has changed.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new(3.0).with_grad();
    /// (&x * &x).backward()?;
    /// assert_eq!(x.grad(), Some(Tensor::new(6.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn backward(&self) -> Result<()> {
        self.backward_with(BackwardOptions::new())
    }

    /// [`backward`](Self::backward) with options.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 2.0]).with_grad();
    /// x.mul(3)?.backward_with(BackwardOptions::new().gradient(&Tensor::new([1.0, 10.0])))?;
    /// assert_eq!(x.grad(), Some(Tensor::new([3.0, 30.0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn backward_with(&self, options: BackwardOptions) -> Result<()> {
        call("backward", || dispatch::notify(Event::StoredGradient))?;
        let pass = pass(options.retain_graph, options.create_graph);
        in_a_pass(pass.create_graph, || {
            let roots = [self.edge().ok_or_else(|| error!(Autograd, "the tensor {UNTRACKED}"))?];
            let (seeds, backward) = (vec![seed(self, options.gradient.as_ref())?], Backward::plan(&roots)?);
            let (mut followers, mut arrivals) = (Followers::gather(backward.stores(), pass.create_graph)?, Vec::new());
            backward.run(seeds, pass, |store, gradient| {
                let gradient = match gradient.rows()? {
                    Some(rows) => anomaly::check_result(rows.values.clone()).map(|_| StoredGradient::Rows(rows))?,
                    None => StoredGradient::Dense(finish(gradient)?.contiguous()?),
                };
                store.announce()?;
                followers.arrive(&store, &gradient)?;
                arrivals.push((store, gradient));
                Ok(())
            })?;
            followers.finish(|| store::deposit(arrivals))
        })
        .map_err(in_call("backward"))
    }
}

const UNTRACKED: &str =
    "does not require a gradient: it depends on no tensor from `with_grad`, or was made under `no_grad`";

/// Runs `body` as a backward pass. Autocast is off in it, since rules choose their own dtypes.
#[track_caller]
fn in_a_pass<T>(create_graph: bool, body: impl FnOnce() -> T) -> T {
    origin::backward_pass(|| without_casts(|| with_tape(create_graph, body)))
}

fn pass(retain_graph: Option<bool>, create_graph: bool) -> Pass {
    Pass { retain_graph: retain_graph.unwrap_or(create_graph), create_graph }
}

/// The gradient that a pass starts from.
fn seed(output: &Tensor, given: Option<&Tensor>) -> Result<Gradient> {
    let Some(given) = given else {
        ensure!(
            output.numel() == 1 && !output.dtype().is_complex(),
            Autograd,
            "only a real tensor of one element has an implied gradient, and this is {} {:?}; reduce it, or give its \
             gradient in the options",
            output.dtype(),
            output.shape()
        );
        return Ok(output.ones_like()?.into());
    };
    ensure!(
        given.shape() == output.shape(),
        Shape,
        "a gradient of shape {:?} was given for a tensor of shape {:?}",
        given.shape(),
        output.shape()
    );
    ensure!(
        dtype::Kind::of(given.dtype()) <= dtype::Kind::of(output.dtype()),
        DType,
        "a {} gradient was given for a {} tensor",
        given.dtype(),
        output.dtype()
    );
    Ok(given.snapshot().into())
}

fn finish(gradient: Gradient) -> Result<Tensor> {
    anomaly::check_result(gradient.finish()?)
}

/// The gradients of the one-element `output` with respect to `inputs`, which may be any tensors that require grad.
///
/// This stores no gradient, and frees the values that the graph saved. It returns an error if `output` does not depend
/// on one of the inputs.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, y) = (Tensor::new(2.0).with_grad(), Tensor::new(5.0).with_grad());
/// assert_eq!(grad(&(&x * &y), [&x, &y])?, [Tensor::new(5.0), Tensor::new(2.0)]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn grad(output: &Tensor, inputs: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>> {
    grad_with([output], inputs, GradOptions::new())
}

/// [`grad`] of several outputs, whose contributions add up, and with options.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new(2.0).with_grad();
/// let first = grad_with([x.pow(3)?], [&x], GradOptions::new().create_graph(true))?;
/// assert_eq!(grad(&first[0], [&x])?, [Tensor::new(12.0)]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn grad_with(
    outputs: impl IntoIterator<Item: AsRef<Tensor>>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
    options: GradOptions,
) -> Result<Vec<Tensor>> {
    let (outputs, inputs) = (Tensor::handles(outputs), Tensor::handles(inputs));
    in_a_pass(options.create_graph, || gradients(&outputs, &inputs, &options)).map_err(in_call("grad"))
}

/// The gradient of each of `inputs` that `outputs` depend on, given their `cotangents`.
pub(crate) fn reached_gradients(
    outputs: &[Tensor],
    cotangents: &[Tensor],
    inputs: &[Tensor],
) -> Result<Vec<Option<Tensor>>> {
    let options = GradOptions::new().gradients(cotangents).allow_unused(true);
    in_a_pass(false, || optional_gradients(outputs, inputs, &options))
}

fn gradients(outputs: &[Tensor], inputs: &[Tensor], options: &GradOptions) -> Result<Vec<Tensor>> {
    let result = |(gradient, input): (Option<Tensor>, &Tensor)| match gradient {
        Some(gradient) => gradient.for_user(),
        None => input.zeros_like(),
    };
    optional_gradients(outputs, inputs, options)?.into_iter().zip(inputs).map(result).collect()
}

fn optional_gradients(outputs: &[Tensor], inputs: &[Tensor], options: &GradOptions) -> Result<Vec<Option<Tensor>>> {
    let given = options.gradients.as_deref();
    let count = given.map_or(outputs.len(), <[_]>::len);
    ensure!(count == outputs.len(), Autograd, "{count} gradients were given for {} outputs", outputs.len());
    let (mut roots, mut seeds) = (Vec::new(), Vec::new());
    for (position, output) in outputs.iter().enumerate() {
        let Some(edge) = output.edge() else {
            ensure!(options.allow_unused, Autograd, "output {position} {UNTRACKED}");
            continue;
        };
        roots.push(edge);
        seeds.push(seed(output, given.map(|given| &given[position]))?);
    }
    let edge = |(position, input): (usize, &Tensor)| {
        input.edge().ok_or_else(|| error!(Autograd, "input {position} {UNTRACKED}"))
    };
    let edges: Vec<Edge> = inputs.iter().enumerate().map(edge).collect::<Result<_>>()?;
    let found = wengert_autograd::gradients(
        &roots,
        seeds,
        &edges,
        pass(options.retain_graph, options.create_graph),
        |position| {
            ensure!(
                options.allow_unused,
                Autograd,
                "the outputs do not depend on the value that input {position} holds now; set `allow_unused` to get zeros"
            );
            Ok(())
        },
    )?;
    found.into_iter().map(|gradient| gradient.map(finish).transpose()).collect()
}
