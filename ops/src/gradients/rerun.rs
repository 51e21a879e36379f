//! One node for a whole composite, for a mode that cannot see the nodes of its body.

use super::decomposition;
use crate::backward::gradient::Node;
use crate::backward::node::{self, NodeMeta, Pullback, SavedAs};
use crate::dispatch::origin::Origin;
use crate::dispatch::{Call, Opaque};
use crate::eager::apply::with_history;
use crate::generator::{self, Stream};
use crate::internal::*;
use std::sync::Arc;
use wengert_core::kernel::RandomKey;

type Composite = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// The rule of a composite as one opaque call, which runs the composite again and differentiates it.
pub(crate) struct Rerun {
    kind: OpKind,
    composite: Arc<Composite>,
}

/// The state of a generator as two `u64`.
pub(crate) fn key_array(RandomKey { seed, draw }: RandomKey) -> Result<Array> {
    Array::from_slice(&[seed, draw], &[2])
}

/// Runs `body` with the generator in the state `key`, which has the form of [`key_array`].
fn drawing_from<T>(key: &Tensor, body: impl FnOnce() -> Result<T>) -> Result<T> {
    if !key.has_data() {
        return body();
    }
    let [seed, draw] = key.to_vec()?[..] else { unreachable!("a key has two numbers") };
    generator::drawing_from(Stream::Thread(Some(RandomKey { seed, draw })), body)
}

/// `call` as a function of its inputs alone: one more input is the state of the generator that it draws from.
pub(crate) fn seeded(call: Call) -> Call {
    Opaque::call(OpKind::Seeded(Box::new(call.kind())), &[], move |_, inputs| {
        let (key, inputs) = inputs.split_last().expect("the key comes last");
        drawing_from(key, || dispatch::dispatch(&call, inputs))
    })
}

impl Rerun {
    pub(crate) fn new(
        kind: OpKind,
        composite: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        Self { kind, composite: Arc::new(composite) }
    }

    /// `outputs` as the results of a new node, which saves `inputs`, and the `key` with which the composite began if it
    /// may draw.
    pub(crate) fn record(
        self,
        inputs: &[Tensor],
        key: Option<RandomKey>,
        outputs: Outputs,
    ) -> Result<(Vec<Tensor>, Node)> {
        let (arrays, key) = (Vec::from_iter(inputs.iter().map(Tensor::array)), key.map(key_array).transpose()?);
        let roles = arrays.iter().enumerate().map(|(input, array)| (SavedAs::Input(input), array));
        let saved = node::save(roles.chain(key.iter().map(|key| (SavedAs::Intermediate, key))))?;
        let meta = NodeMeta::new(Origin::current("an op"), outputs.iter().map(Array::spec).collect(), saved);
        let edge = |input: &Tensor| input.edge().filter(|_| dtype::is_inexact(input.dtype()));
        let node = node::record(self, inputs.iter().map(edge).collect(), meta);
        Ok((with_history(outputs, Some(&node)), node))
    }
}

impl Pullback for Rerun {
    fn runs_user_code(&self) -> bool {
        self.kind.may_run_user_code()
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let (composite, wanted, g) = (self.composite.clone(), context.needs.to_vec(), g.all()?);
        let mut inputs = context.saved.iter().map(|saved| context.restore(saved)).collect::<Result<Vec<_>>>()?;
        let (saved, reached) = (inputs.len(), Vec::from_iter(g.iter().map(Option::is_some)));
        inputs.extend(g.into_iter().flatten());
        let kind = OpKind::Vjp { of: Box::new(self.kind.clone()), wanted: wanted.clone(), reached: reached.clone() };
        let call = Opaque::call(kind, &[], move |_, all| {
            let ((inputs, key), mut given) = (all[..saved].split_at(wanted.len()), all[saved..].iter().cloned());
            let rerun = |inputs: &[Tensor]| match key {
                [key] => drawing_from(key, || composite(inputs)),
                _ => composite(inputs),
            };
            let cotangents = reached.iter().map(|&reached| if reached { given.next() } else { None });
            decomposition::vjp(rerun, inputs, &wanted, cotangents.collect())
        });
        let mut gradients = dispatch::dispatch(&call, &inputs)?.into_iter();
        context.each(|_| Ok(gradients.next().expect("one for each wanted input")))
    }
}
