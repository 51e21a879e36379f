//! Ops that users define.

use crate::Tensor;
use crate::tape::apply::{self, Inputs};
use crate::tape::gradient::{Edge, Gradient};
use crate::tape::node::{self, Facts, Pullback, Saved, Source};
use crate::tape::op::{self, Gradients, Outputs};
use crate::tape::origin::{self, Origin};
use crate::tensor::Value;
use crate::trace::{self, Action, Form};
use std::sync::Arc;
use wengert_autograd::{is_grad_enabled, no_grad};
use wengert_core::{Array, Result, Spec, bail, dtype, ensure, error};

/// An op with a backward rule of your own.
///
/// Gradients flow to the tensors that are passed to [`apply`](Self::apply), and to no others: pass parameters as
/// inputs, and keep only constants in `self`. Check a rule with [`gradcheck`](super::gradcheck()).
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
    /// Computes the outputs. It runs under `no_grad`, on untracked snapshots: writing to one does not change the
    /// caller's tensor.
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// Gives the gradient of each input, in its shape, or `None` for zero. `gradients` has that of each output, with
    /// zeros for one that was not used. A rule that is written in tensor ops can be differentiated again.
    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>>;

    /// The name in errors and graphs. By default it is that of the type.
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
        run(Arc::new(self), origin, &inputs).map_err(wengert_core::in_call(origin.op))
    }
}

/// What the two halves of a [`Function`] share.
#[derive(Debug)]
pub struct Context {
    /// Each tensor as it was when it was saved.
    saved: Vec<Tensor>,
    /// In forward, the handle that each was saved through, and how often it had been written by then.
    handles: Vec<(Tensor, u32)>,
    needs: Vec<bool>,
}

impl Context {
    /// Keeps the present value of `tensor` for backward. Saved tensors are numbered from zero.
    ///
    /// Second derivatives flow through a saved input or output. Any other float was made with nothing recorded, so a
    /// second derivative through it is refused; if it is a constant, `detach` it in `backward`.
    #[doc(alias = "save_for_backward")]
    pub fn save(&mut self, tensor: &Tensor) {
        self.saved.push(Tensor::from_array(tensor.array()));
        self.handles.push((tensor.clone(), tensor.writes()));
    }

    /// The tensor that was saved under this number.
    #[doc(alias = "saved_tensors")]
    pub fn saved(&self, index: usize) -> Result<Tensor> {
        let count = self.saved.len();
        let found = self.saved.get(index).map(Tensor::snapshot);
        found.ok_or_else(|| error!(Index, "there is no saved tensor {index}: forward saved {count}"))
    }

    /// Whether the gradient of this input is wanted. If not, `backward` may give `None` for it.
    #[doc(alias = "needs_input_grad")]
    pub fn needs_grad(&self, input: usize) -> bool {
        self.needs.get(input) == Some(&true)
    }
}

fn run(function: Arc<dyn Function>, origin: Origin, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    if trace::is_on() {
        let again = move |_: &[usize], inputs: &[Tensor]| run(function.clone(), origin, inputs);
        return origin::within(Some(origin), || Action::new(Form::Custom, &[], again).record(inputs));
    }
    let mut values = Inputs::default();
    values.read(inputs);
    values.edges.pad(inputs.len());
    let mut context =
        Context { saved: Vec::new(), handles: Vec::new(), needs: values.edges.0.iter().map(Option::is_some).collect() };
    let arguments: Vec<_> = values.arrays.iter().cloned().map(|array| Tensor::from_array(array).snapshot()).collect();
    let results = trace::unheard(|| no_grad(|| function.forward(&mut context, &arguments)))?;
    let outputs: Outputs = results.iter().map(Tensor::array).collect();

    let richest = apply::richest_dtype(&outputs);
    for edge in &mut values.edges.0 {
        if let Some(tracked) = edge
            && !apply::gradient_crosses(tracked.spec().dtype, richest)?
        {
            *edge = None;
        }
    }
    if !values.edges.any() {
        return Ok(apply::with_history(outputs, None));
    }
    let source = |(handle, written): &(Tensor, u32)| {
        let position = |tensors: &[Tensor]| tensors.iter().position(|tensor| tensor.is(handle));
        let input = position(&arguments).filter(|_| *written == 0).map(Source::Input);
        let output = position(&results).filter(|_| *written == handle.writes()).map(Source::Output);
        input.or(output).unwrap_or(Source::Intermediate)
    };
    let saved: Vec<_> = context.saved.iter().map(Tensor::array).collect();
    let facts = Facts::new(
        origin,
        outputs.iter().map(Array::spec).collect(),
        node::save(context.handles.iter().map(source).zip(&saved))?,
    );
    let custom = Custom { function, inputs: values.arrays.iter().map(Array::spec).collect() };
    Ok(apply::with_history(outputs, Some(&node::record(custom, values.edges.0, facts))))
}

struct Custom {
    function: Arc<dyn Function>,
    inputs: Vec<Spec>,
}

impl Pullback for Custom {
    fn pull(&self, context: &op::Context, gradients: Gradients) -> Result<Gradients> {
        let given = |(gradient, spec): (Option<Tensor>, &Spec)| match gradient {
            Some(gradient) => gradient.for_user(),
            None => Tensor::zeros(&spec.shape, spec.placement()),
        };
        let gradients = Gradient::finish_all(gradients)?.into_iter().zip(context.node.rule().outputs());
        let gradients: Vec<_> = gradients.map(given).collect::<Result<_>>()?;
        let saved = context.saved.iter().map(|saved| restore(context, saved)).collect();
        let shared = Context { saved, handles: Vec::new(), needs: context.needs.to_vec() };
        let results = origin::within(None, || self.function.backward(&shared, &gradients))?;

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
            None => Ok(context.needs[input].then(|| Gradient::of_parts(spec, Vec::new()))),
        };
        results.into_iter().zip(&self.inputs).enumerate().map(check).collect()
    }
}

fn restore(context: &op::Context, saved: &Saved) -> Tensor {
    if saved.source != Source::Intermediate || !is_grad_enabled() || !dtype::is_inexact(saved.array().dtype()) {
        return context.restore(saved);
    }
    let edge: Edge = node::link("saved", Unrecorded, context.node.inputs().into(), saved.array().spec());
    Value { array: saved.array().clone(), edge: Some(edge) }.into()
}

/// Stands for the unknown way in which a saved intermediate depends on the function's inputs.
struct Unrecorded;

impl Pullback for Unrecorded {
    fn pull(&self, _: &op::Context, _: Gradients) -> Result<Gradients> {
        bail!(
            Autograd,
            "a second derivative needs the history of a saved tensor that is neither an input nor an output; compute \
             it in `backward` from saved inputs, or `detach` it there if it is a constant"
        )
    }
}
