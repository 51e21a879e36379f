//! Running a compiled trace in the place of its function: what it reads, and the one node that it records.

use crate::backward::gradient::Edge;
use crate::backward::node::{self, NodeMeta, Pullback, SavedAs};
use crate::dispatch::origin::Origin;
use crate::eager::apply::Inputs;
use crate::eager::undo::discarding_writes;
use crate::gradients::anomaly;
use crate::gradients::rerun::{Rerun, key_array};
use crate::internal::*;
use crate::modes::autocast::autocast_dtype;
use crate::tensor::Value;
use parking_lot::Mutex;
use std::sync::Arc;
use wengert_autograd::is_grad_enabled;
use wengert_core::kernel::RandomKey;

/// Whether nothing on this thread needs to see each op of a function. Autocast does not: its casts are traced.
pub fn can_replay() -> bool {
    let only_casts = || autocast_dtype().is_some() && without_casts(|| !dispatch::is_active());
    (!dispatch::is_active() || only_casts()) && !anomaly::is_detecting()
}

/// The values and histories of the tensors that a call reads, and the state of the generator, as the call begins.
pub struct Source {
    /// The values.
    pub arrays: Vec<Array>,
    edges: Vec<Option<Edge>>,
    key: RandomKey,
}

impl Source {
    /// Reads `tensors`.
    pub fn read(tensors: &[Tensor]) -> Self {
        let mut inputs = Inputs::default();
        inputs.read(tensors);
        inputs.edges.pad(tensors.len());
        Self { arrays: inputs.arrays.into_vec(), edges: inputs.edges.0.into_vec(), key: crate::generator::state() }
    }
}

/// The two ways to get the gradients of a compiled call.
pub trait CompiledGradients: Send + Sync + 'static {
    /// The positions of the sources that the results have gradients by, in ascending order.
    fn differentiated(&self) -> &[usize];

    /// The gradient of each source that `needs` one and is reached, from what forward `saved`.
    fn compute(&self, saved: Vec<Array>, cotangents: Vec<Option<Array>>, needs: &[bool]) -> Result<Vec<Option<Array>>>;

    /// The tracked results, computed from the sources op by op. It serves a pass that is recorded or transformed.
    fn replay(&self, sources: &[Tensor]) -> Result<Vec<Tensor>>;
}

/// Gives the tracked `results` of a compiled call one node, which keeps what forward `saved` and the `source`.
#[track_caller]
pub fn record_replay(
    gradients: Arc<dyn CompiledGradients>,
    source: Source,
    saved: Vec<Array>,
    results: Vec<Array>,
) -> Result<Vec<Tensor>> {
    let key = key_array(source.key)?;
    let inputs = source.arrays.iter().enumerate().map(|(input, array)| (SavedAs::Input(input), array));
    let kept = node::save(inputs.chain([(SavedAs::Intermediate, &key)]))?;
    let meta = NodeMeta::new(Origin::current("compile"), results.iter().map(Array::spec).collect(), kept);
    let edge = |(position, edge): (usize, Option<Edge>)| {
        edge.filter(|_| gradients.differentiated().binary_search(&position).is_ok())
    };
    let edges = source.edges.into_iter().enumerate().map(edge).collect();
    let node = node::record(Rule { gradients, saved: Mutex::new(saved) }, edges, meta);
    let result = |(output, array)| {
        Tensor::from(Value { array, edge: Some(node.clone().into_edge(output)) }).row_major_if_dense()
    };
    results.into_iter().enumerate().map(result).collect()
}

struct Rule {
    gradients: Arc<dyn CompiledGradients>,
    /// The last pass takes these, so that it can free each after its last use.
    saved: Mutex<Vec<Array>>,
}

impl Pullback for Rule {
    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let saved = if context.retains { self.saved.lock().clone() } else { std::mem::take(&mut *self.saved.lock()) };
        if is_grad_enabled() || !can_replay() {
            let gradients = self.gradients.clone();
            return Rerun::new(OpKind::Custom, move |sources| discarding_writes(|| gradients.replay(sources)))
                .pull(context, g);
        }
        let cotangents = g.all()?.into_iter().map(|g| g.map(|g| g.array())).collect();
        let gradients = self.gradients.compute(saved, cotangents, context.needs)?;
        Ok(gradients.into_iter().map(|gradient| gradient.map(|it| Tensor::from_array(it).into())).collect())
    }

    fn runs_user_code(&self) -> bool {
        true
    }
}
