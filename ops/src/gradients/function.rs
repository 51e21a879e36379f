//! Ops that users define.

mod tangents;

use crate::Tensor;
use crate::backward::context::{self, Cotangents};
use crate::backward::gradient::{Gradient, Gradients};
use crate::backward::node::{self, NodeMeta, Pullback, Saved, SavedAs};
use crate::dispatch::origin::{self, Origin};
use crate::dispatch::{self, Call, Casts, escape};
use crate::eager::apply::{self, Inputs};
use crate::modes::captures;
use crate::primitive::Outputs;
use std::sync::Arc;
use tangents::ForwardMode;
use wengert_autograd::{is_grad_enabled, no_grad};
use wengert_core::{Array, Result, Spec, bail, dtype, ensure, error};

/// An op with a backward rule of your own.
///
/// Gradients flow to the tensors that are passed to [`apply`](Self::apply), so pass parameters as inputs, and keep only
/// constants in `self`. `apply` returns an error if `forward` uses any other tensor that requires grad without
/// detaching it. Check a backward rule with [`gradcheck`](super::gradcheck()).
///
/// ```
/// # use wengert::prelude::*;
/// use wengert::autograd::{Context, Function};
///
/// /// Rounds down, and lets the gradient through unchanged.
/// struct StraightThrough;
///
/// impl Function for StraightThrough {
///     fn forward(&self, _: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
///         Ok(vec![inputs[0].floor()?])
///     }
///
///     fn backward(&self, _: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
///         Ok(vec![Some(gradients[0].clone())])
///     }
/// }
///
/// let x = Tensor::new(2.5).with_grad();
/// assert_eq!(grad(&StraightThrough.apply(&[&x])?[0], [&x])?, [Tensor::new(1.0)]);
/// # Ok::<(), Error>(())
/// ```
pub trait Function: Send + Sync + 'static {
    /// Computes the outputs, under `no_grad`. `inputs` are detached snapshots, so writing to them does not change the
    /// caller's tensors.
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// Returns the gradient of each input, with that input's shape, or `None` for zero. `gradients` holds the gradient
    /// of each output, with zeros for an unused output. A `backward` that is written in tensor ops can be
    /// differentiated again. It runs in the [`autocast`](crate::autocast()) scope that `forward` ran in.
    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>>;

    /// Returns the tangent of each output, with that output's shape, or `None` for zero. `tangents` holds the tangent
    /// of each input, with zeros for an input that has none. This is called under [`jvp`](super::jvp()), right after
    /// `forward`.
    ///
    /// The default transposes `backward`, which must then be linear in `gradients` and written in tensor ops.
    fn jvp(&self, context: &Context, tangents: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        tangents::by_backward(self, context, tangents)
    }

    /// The op's name in errors and graphs. By default it is the name of the type.
    fn name(&self) -> &'static str {
        let path = std::any::type_name::<Self>();
        path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path)
    }

    /// Runs the op, and records it if an input is tracked.
    #[track_caller]
    fn apply(self, inputs: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>>
    where
        Self: Sized,
    {
        let (origin, inputs) = (Origin::current(self.name()), Tensor::handles(inputs));
        let call = Call::Custom(CustomCall { function: Arc::new(self), origin, forward_mode: None });
        origin::within(Some(origin), || dispatch::dispatch(&call, &inputs)).map_err(wengert_core::in_call(origin.op))
    }
}

/// What the `forward` of a [`Function`] passes to its `backward` and its `jvp`.
#[derive(Debug, Default)]
pub struct Context {
    /// Each tensor as it was when it was saved.
    saved: Vec<Tensor>,
    /// During forward, the handle through which each tensor was saved, and its write count at that time.
    handles: Vec<(Tensor, u32)>,
    needs: Vec<bool>,
    /// During `jvp`, the inputs and the outputs.
    primals: [Vec<Tensor>; 2],
}

impl Context {
    /// Saves the current value of `tensor` for backward. Saved tensors are numbered from zero.
    ///
    /// Second derivatives flow through a saved input or output. Any other saved float tensor was computed under
    /// `no_grad`, so a second derivative through it is an error; if that tensor is a constant, `detach` it in
    /// `backward`.
    #[doc(alias = "save_for_backward")]
    pub fn save(&mut self, tensor: &Tensor) {
        self.saved.push(no_grad(|| tensor.snapshot()));
        self.handles.push((tensor.clone(), tensor.writes()));
    }

    /// The tensor that was saved under this number.
    #[doc(alias = "saved_tensors")]
    pub fn saved(&self, index: usize) -> Result<Tensor> {
        let count = self.saved.len();
        let missing = || error!(Index, "there is no saved tensor {index}: forward saved {count}");
        self.saved.get(index).ok_or_else(missing)?.snapshot().row_major_if_dense()
    }

    /// Whether this input needs a gradient, or has a tangent in forward mode. If not, `backward` may return `None` for
    /// it.
    #[doc(alias = "needs_input_grad")]
    pub fn needs_grad(&self, input: usize) -> bool {
        self.needs.get(input) == Some(&true)
    }
}

/// A [`Function`] as a [`Call`].
#[derive(Clone)]
pub struct CustomCall {
    function: Arc<dyn Function>,
    origin: Origin,
    forward_mode: Option<ForwardMode>,
}

impl CustomCall {
    pub(crate) fn execute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self { function, origin, forward_mode } = self;
        let mut values = Inputs::default();
        values.read(inputs);
        values.edges.pad(inputs.len());
        let has_tangent = |input: usize| forward_mode.as_ref().is_some_and(|mode| mode.has_tangent[input]);
        let needs = values.edges.0.iter().enumerate().map(|(input, edge)| edge.is_some() || has_tangent(input));
        let mut context = Context { needs: needs.collect(), ..Context::default() };
        let argument = |(array, input): (&Array, &Tensor)| {
            Tensor::execute_constant(array.clone()).execute_snapshot().ordered_as(input)
        };
        let arguments: Vec<_> = values.arrays.iter().zip(inputs).map(argument).collect();
        let results = forward(&**function, &mut context, &arguments, inputs)?;
        let outputs: Outputs = results.iter().map(Tensor::array).collect();
        let with_history = |outputs, node| {
            apply::with_history(outputs, node)
                .into_iter()
                .zip(&results)
                .map(|(y, result)| y.ordered_as(result))
                .collect()
        };

        let richest = apply::richest_dtype(&outputs);
        for edge in &mut values.edges.0 {
            if let Some(tracked) = edge
                && !apply::gradient_crosses(tracked.spec().dtype, richest)?
            {
                *edge = None;
            }
        }
        let role = |(handle, written): &(Tensor, u32)| {
            let position = |tensors: &[Tensor]| tensors.iter().position(|tensor| tensor.is(handle));
            let input = position(&arguments).filter(|_| *written == 0).map(SavedAs::Input);
            let output = position(&results).filter(|_| *written == handle.writes()).map(SavedAs::Output);
            input.or(output).unwrap_or(SavedAs::Intermediate)
        };
        if let Some(mode) = forward_mode {
            *mode.saved.lock() = context.handles.iter().map(role).zip(context.saved.iter().cloned()).collect();
        }
        if !values.edges.any() {
            return Ok(with_history(outputs, None));
        }
        let saved: Vec<_> = context.saved.iter().map(Tensor::array).collect();
        let meta = NodeMeta::new(
            *origin,
            outputs.iter().map(Array::spec).collect(),
            node::save(context.handles.iter().map(role).zip(&saved))?,
        );
        let inputs = values.arrays.iter().map(Array::spec).collect();
        let node = node::record(
            CustomRule { function: function.clone(), inputs, casts: Casts::current() },
            values.edges.0,
            meta,
        );
        Ok(with_history(outputs, Some(&node)))
    }
}

/// Runs the user's `forward` on `arguments`, which are snapshots of `inputs`, and refuses it if a tracked tensor that
/// it captures would lose its gradient.
fn forward(
    function: &dyn Function,
    context: &mut Context,
    arguments: &[Tensor],
    inputs: &[Tensor],
) -> Result<Vec<Tensor>> {
    let mut run = || origin::within(None, || escape::within(None, || no_grad(|| function.forward(context, arguments))));
    if !is_grad_enabled() {
        return run();
    }
    match captures::find(inputs, run)? {
        (results, None) => Ok(results),
        (_, Some(shape)) => bail!(
            Autograd,
            "`forward` uses a tracked tensor of shape {shape:?} that is not one of its inputs, so that tensor would \
             lose its gradient; pass it to `apply`, or `detach` it if it is a constant"
        ),
    }
}

struct CustomRule {
    function: Arc<dyn Function>,
    inputs: Vec<Spec>,
    /// The autocast state that `forward` ran in.
    casts: Casts,
}

impl Pullback for CustomRule {
    fn runs_user_code(&self) -> bool {
        true
    }

    fn pull(&self, context: &context::Context, g: Cotangents) -> Result<Gradients> {
        let given = |(gradient, spec): (Option<Tensor>, &Spec)| match gradient {
            Some(gradient) => gradient.for_user(),
            None => Tensor::zeros(&spec.shape, spec.placement()),
        };
        let gradients = g.all()?.into_iter().zip(context.node.rule().outputs());
        let gradients: Vec<_> = gradients.map(given).collect::<Result<_>>()?;
        let saved = context.saved.iter().map(|saved| restore(context, saved)).collect::<Result<_>>()?;
        let shared = Context { saved, needs: context.needs.to_vec(), ..Context::default() };
        let results = origin::within(None, || self.casts.scope(|| self.function.backward(&shared, &gradients)))?;

        ensure!(
            results.len() == self.inputs.len(),
            Autograd,
            "it gave {} gradients for {} inputs",
            results.len(),
            self.inputs.len()
        );
        let check = |(input, (result, spec)): (usize, (Option<Tensor>, &Spec))| match result {
            Some(result) if result.shape() != spec.shape.as_slice() => {
                bail!(
                    Autograd,
                    "it gave a gradient of shape {:?} for input {input}, whose shape is {:?}",
                    result.shape(),
                    spec.shape
                )
            }
            Some(result) => Ok(Some(result.snapshot().into())),
            None => Ok(context.needs[input].then(|| Gradient::zero(spec))),
        };
        results.into_iter().zip(&self.inputs).enumerate().map(check).collect()
    }
}

fn restore(context: &context::Context, saved: &Saved) -> Result<Tensor> {
    if saved.role != SavedAs::Intermediate || !is_grad_enabled() || !dtype::is_inexact(saved.array().dtype()) {
        return context.restore(saved);
    }
    let edge = node::link("saved", Unrecorded, context.node.inputs().into(), saved.array().spec());
    context::Context::restore_with(saved, Some(edge))
}

/// The node of a saved intermediate, whose dependence on the function's inputs was not recorded. It refuses a gradient.
struct Unrecorded;

impl Pullback for Unrecorded {
    fn pull(&self, _: &context::Context, _: Cotangents) -> Result<Gradients> {
        bail!(
            Autograd,
            "a second derivative needs the history of a saved tensor that is neither an input nor an output; compute \
             it in `backward` from saved inputs, or `detach` it there if it is a constant"
        )
    }
}
