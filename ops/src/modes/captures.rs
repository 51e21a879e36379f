//! The mode that finds the tracked tensors that a user's code captures instead of taking them as inputs.

use crate::dispatch::{Alias, Call, Mode, Next};
use crate::internal::*;
use parking_lot::Mutex;
use std::sync::Arc;
use wengert_autograd::last_sequence;

struct Captures {
    /// The ids of the inputs, which may be used through any handle or view.
    inputs: Vec<usize>,
    /// The sequence number of the last node before the user's code began.
    since: u64,
    /// The shape of the first captured tensor that was used.
    found: Mutex<Option<Shape>>,
}

impl Captures {
    fn note_uses(&self, tensors: &[Tensor]) {
        for tensor in tensors.iter().filter(|tensor| tensor.requires_grad()) {
            let is_input = self.inputs.contains(&tensor.id()) || self.inputs.contains(&tensor.base().id());
            let made_inside = self.since + 1..=last_sequence();
            if !is_input && tensor.base().edge().is_some_and(|edge| !made_inside.contains(&edge.node.sequence())) {
                self.found.lock().get_or_insert_with(|| tensor.shape().into());
            }
        }
    }
}

impl Mode for Captures {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        self.note_uses(if matches!(call, Call::Alias(Alias::Detach)) { &[] } else { inputs });
        next.call(call, inputs)
    }

    fn on_event(&self, event: &Event) -> Result<()> {
        if let Event::Read(tensor) | Event::ShapeFrom(tensor) = *event {
            self.note_uses(std::slice::from_ref(tensor));
        }
        Ok(())
    }
}

/// The results of `body`, and the shape of a tracked tensor that it used without `detach`, if there is one besides
/// `inputs` and those that it made. An inner scope hides the calls in it from an outer one.
pub(crate) fn find(
    inputs: &[Tensor],
    body: impl FnOnce() -> Result<Vec<Tensor>>,
) -> Result<(Vec<Tensor>, Option<Shape>)> {
    let inputs = inputs.iter().map(Tensor::id).collect();
    let mode = Arc::new(Captures { inputs, since: last_sequence(), found: Mutex::default() });
    let results =
        dispatch::suspend(|outer| outer.downcast::<Captures>().is_some(), || dispatch::with_mode(mode.clone(), body))?;
    // A result counts as used too: it may be a captured tensor, or have been computed from one on another thread.
    mode.note_uses(&results);
    Ok((results, mode.found.lock().take()))
}
