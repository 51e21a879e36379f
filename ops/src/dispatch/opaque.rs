//! Composites that count as one call.

use super::Call;
use crate::internal::*;
use std::sync::Arc;
use wengert_core::{Error, ErrorKind};

type Body = dyn Fn(&[usize], &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// A composite op as one [`Call`].
#[derive(Clone)]
pub struct Opaque {
    pub(super) kind: OpKind,
    pub(super) sizes: Vec<usize>,
    body: Arc<Body>,
}

impl Opaque {
    /// A call whose `body` gets the sizes and the inputs. The body captures no tensor, and `kind` holds all the
    /// attributes that it does capture.
    pub(crate) fn call(
        kind: OpKind,
        sizes: &[usize],
        body: impl Fn(&[usize], &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Call {
        Call::Opaque(Self { kind, sizes: sizes.to_vec(), body: Arc::new(body) })
    }

    /// This call with one more size before the others.
    pub(crate) fn with_leading(&self, size: usize) -> Call {
        Call::Opaque(Self { sizes: [&[size], &self.sizes[..]].concat(), ..self.clone() })
    }

    pub(super) fn execute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        (self.body)(&self.sizes, inputs)
    }
}

/// Gives `body(inputs)`, which modes see as one call of this `kind`.
///
/// It is for an op that reads values, draws, or chooses its path by strides or by what is tracked; and for one whose
/// primitives would no longer tell what it was. `body` captures no tensor and writes to none but the first input, and
/// the shapes of its results follow from those of its inputs.
#[inline]
pub(crate) fn opaque_many<const N: usize>(
    kind: impl FnOnce() -> OpKind,
    inputs: &[&Tensor],
    body: impl Fn(&[&Tensor]) -> Result<[Tensor; N]> + Send + Sync + 'static,
) -> Result<[Tensor; N]> {
    if !dispatch::is_active() {
        return body(inputs);
    }
    let call = Opaque::call(kind(), &[], move |_, inputs| body(&Vec::from_iter(inputs)).map(Vec::from));
    Ok(dispatch::dispatch(&call, &Tensor::handles(inputs))?.try_into().expect("the body gives that many"))
}

/// [`opaque_many`] for an op with one result.
#[inline]
pub(crate) fn opaque(
    kind: impl FnOnce() -> OpKind,
    inputs: &[&Tensor],
    body: impl Fn(&[&Tensor]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    opaque_many(kind, inputs, move |inputs| Ok([body(inputs)?])).map(|[result]| result)
}

/// Refuses with `message` unless all of the `bool` tensor `holds` is true. It reads no value into Rust: a GPU is not
/// waited for, and a graph checks again on each run.
pub(crate) fn check(holds: &Tensor, kind: ErrorKind, message: &'static str) -> Result<()> {
    let body = move |holds: &[&Tensor]| {
        let all = holds[0].all(..)?.array();
        if all.has_data() {
            backend(all.device()).require(&all, message).map_err(|error| match error.kind() {
                ErrorKind::Value => Error::new(kind, error.to_string()),
                _ => error,
            })?;
        }
        Ok([])
    };
    opaque_many(|| OpKind::Check, &[holds], body).map(drop)
}

/// The result of an op that reads values, if one of its `inputs` has no data: a tensor of this shape and dtype, which
/// has no data either.
pub(crate) fn placeholder(inputs: &[&Tensor], shape: &[usize], dtype: DType) -> Option<Result<Tensor>> {
    let lacks_data = inputs.iter().any(|input| !input.has_data() && !input.is_batched());
    lacks_data.then(|| apply(Placeholder(Spec::new(shape, dtype)), inputs.iter().copied()))
}

#[derive(Clone)]
struct Placeholder(Spec);

impl Primitive for Placeholder {
    fn kind(&self) -> OpKind {
        OpKind::Placeholder
    }

    fn infer(&self, _: &[Spec]) -> Result<Specs> {
        one(self.0.clone())
    }

    fn forward(&self, _: &[Array], _: &[Spec]) -> Result<Outputs> {
        unreachable!("an input has no data, so no kernel runs")
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        context.each(|input| apply(Self(context.input_spec(input).clone()), [&g]))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self(Spec::new(batch.with_batch(self.0.shape()), self.0.dtype)))
    }
}
