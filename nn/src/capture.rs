//! Reading the outputs of the layers inside a model.

use crate::Module;
use crate::visit::{Found, walk};
use std::cell::RefCell;
use wengert_core::{Result, error};
use wengert_ops::Tensor;
use wengert_ops::raw::snapshot;

/// Tells a layer from all others that are alive. The address alone would not: a module shares it with one of its
/// fields.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Identity {
    address: usize,
    type_name: &'static str,
    is_zero_sized: bool,
}

impl Identity {
    pub(crate) fn of<L>(layer: &L) -> Self {
        Self {
            address: std::ptr::from_ref(layer).addr(),
            type_name: std::any::type_name::<L>(),
            is_zero_sized: size_of::<L>() == 0,
        }
    }
}

thread_local! {
    /// The layers that calls of [`capture_outputs`] on this thread wait for, each with its latest output.
    static WANTED: RefCell<Vec<(Identity, Option<Tensor>)>> = const { RefCell::new(Vec::new()) };
}

/// Passes on the `output` of `layer`, and keeps it if it is wanted.
#[inline]
pub(crate) fn observed<L>(layer: &L, output: Result<Tensor>) -> Result<Tensor> {
    if let Ok(output) = &output {
        record(Identity::of(layer), output);
    }
    output
}

fn record(layer: Identity, output: &Tensor) {
    WANTED.with_borrow_mut(|wanted| {
        for (_, latest) in wanted.iter_mut().filter(|(identity, _)| *identity == layer) {
            wengert_ops::dispatch::note_side_effect("a layer's output is captured");
            *latest = Some(snapshot(output));
        }
    });
}

/// Stops waiting for the layers from this position on, even after a panic.
struct Scope(usize);

impl Drop for Scope {
    fn drop(&mut self) {
        WANTED.with_borrow_mut(|wanted| wanted.truncate(self.0));
    }
}

/// Runs `body`, and returns its result with the outputs that the named `layers` of `model` produced during it, in the
/// order of `layers`.
///
/// Use the names that [`summary`](Module::summary) shows. Each must name a built-in layer or a step of a
/// [`Sequential`](crate::Sequential). A captured output keeps its autograd history, and later in-place writes do not
/// change it. For a layer that runs several times, the last output is captured; for a recurrent layer, the output
/// sequence.
///
/// ```
/// # use wengert::prelude::*;
/// let model = nn::Sequential::new().then(nn::Linear::new(4, 8)?).then_fn(Tensor::relu).then(nn::Linear::new(8, 2)?);
/// let x = Tensor::randn([5, 4], DType::F32)?;
/// let (logits, features) = nn::capture_outputs(&model, ["1"], || model.forward(&x))?;
/// assert_eq!(grad(&logits.sum(..)?, &features)?[0].shape(), [5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "register_forward_hook", alias = "create_feature_extractor")]
pub fn capture_outputs<T>(
    model: &(impl Module + ?Sized),
    layers: impl IntoIterator<Item: AsRef<str>>,
    body: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<Tensor>)> {
    let names = Vec::from_iter(layers.into_iter().map(|name| name.as_ref().to_owned()));
    let (mut identities, mut all) = (vec![None; names.len()], Vec::new());
    walk(model, |name, found| {
        if let Found::Layer(own) = found {
            all.push(own);
        }
        // A wrapper has the name of the layer inside it, and comes first.
        for (_, identity) in names.iter().zip(&mut identities).filter(|(wanted, _)| *wanted == name) {
            if let Found::Layer(own) = found {
                identity.get_or_insert(own);
            }
        }
    });
    let awaited = |(name, identity): (&String, Option<Identity>)| {
        let unknown =
            || error!(Value, "the model has no layer `{name}`; `summary` shows the names").in_op("capture_outputs");
        let identity = identity.ok_or_else(unknown)?;
        // Values of a type without fields all have one address.
        if identity.is_zero_sized && all.iter().filter(|&&other| other == identity).count() > 1 {
            let problem =
                error!(Value, "`{name}` has no fields, so it cannot be told from its like; add it with `then_fn`");
            return Err(problem.in_op("capture_outputs"));
        }
        Ok((identity, None))
    };
    let awaited = names.iter().zip(identities).map(awaited).collect::<Result<Vec<_>>>()?;
    let scope = Scope(WANTED.with_borrow(Vec::len));
    WANTED.with_borrow_mut(|wanted| wanted.extend(awaited));
    let result = body()?;
    let output = |(name, (_, output)): (&String, (_, Option<Tensor>))| {
        output.ok_or_else(|| {
            error!(
                Value,
                "`{name}` gave no output: it did not run on this thread, or ran compiled or as a clone, or is neither a \
                 built-in layer nor a step of a `Sequential`"
            )
            .in_op("capture_outputs")
        })
    };
    let outputs = WANTED.with_borrow_mut(|wanted| wanted.split_off(scope.0));
    Ok((result, names.iter().zip(outputs).map(output).collect::<Result<_>>()?))
}
