//! Activation checkpointing: the mode that recomputes saved values instead of keeping them.
//!
//! The mode lists each primitive and write with where its inputs came from. Where a node has saved an array that one of
//! them made, the mode swaps it for a [`Ticket`], and unpacking a ticket makes the listed calls again. The user's code
//! never runs twice: random draws carry their keys, and tensors from outside are held as they were.
//!
//! The mode knows a buffer by a stamp, which a write removes. A listed write gives the buffer a new stamp.

mod segment;

use crate::backward::node::{self, SavedValue};
use crate::dispatch::{Call, Mode, Next, Priority};
use crate::internal::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use segment::{Operand, Recipe, Segment, Step, Ticket};
use std::num::NonZeroU64;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wengert_autograd::is_grad_enabled;

/// The most writes in a row to parts of one buffer that are listed. Ops such as `pad` and `scatter` make one. Making a
/// listed write again copies the whole buffer, which a loop over rows cannot afford.
const MOST_WRITES: usize = 4;

struct Checkpoint {
    id: usize,
    segment: Arc<Mutex<Segment>>,
    /// The step and the output that filled each stamped buffer.
    makers: Mutex<FxHashMap<NonZeroU64, (usize, usize)>>,
}

/// Holding a buffer that is being written costs a copy of it, which is too much to pay for results of fewer elements.
fn is_costly_to_hold(inputs: &[Array], results: usize) -> bool {
    inputs.iter().any(|input| input.buffer().is_contested() && input.numel() / 2 > results)
}

fn arrays(tensors: &[Tensor]) -> Vec<Array> {
    tensors.iter().map(Tensor::array).collect()
}

impl Checkpoint {
    fn recipe(&self, array: &Array) -> Option<Recipe> {
        let &(step, output) = self.makers.lock().get(&array.buffer().stamp()?)?;
        Some(Recipe { step, output, layout: array.layout().clone(), dtype: array.dtype() })
    }

    fn operands(&self, arrays: &[Array]) -> Result<Vec<Operand>> {
        let operand = |array| {
            self.recipe(array).map_or_else(|| node::to_keep(array).map(Operand::Held), |made| Ok(Operand::Made(made)))
        };
        arrays.iter().map(operand).collect()
    }

    /// Adds a step, and stamps the buffers of its `outputs`, which it filled or wrote to.
    fn push(&self, call: Option<&Call>, inputs: Vec<Operand>, outputs: &[Array], writes: usize) {
        let steps = &mut self.segment.lock().steps;
        let filled = outputs.iter().enumerate().filter(|(_, array)| writes > 0 || array.fills_buffer());
        let stamped = filled.filter_map(|(output, array)| Some((array.buffer().new_stamp()?, (steps.len(), output))));
        self.makers.lock().extend(stamped);
        let layouts = outputs.iter().map(|array| array.layout().clone()).collect();
        steps.push(Some(Step { call: call.cloned(), inputs, layouts, writes }));
    }

    fn list(&self, call: Option<&Call>, inputs: &[Array], outputs: &[Array]) -> Result<()> {
        if !is_costly_to_hold(inputs, outputs.iter().map(Array::numel).sum()) {
            self.push(call, self.operands(inputs)?, outputs, 0);
        }
        Ok(())
    }

    /// The operands and the count of `writes` of the step for a write, or `None` if it is not to be listed.
    fn plan_write(&self, inputs: &[Array]) -> Result<Option<(Vec<Operand>, usize)>> {
        let target = &inputs[0];
        let writes = match self.recipe(target) {
            _ if target.fills_buffer() => 0,
            Some(before) => self.segment.lock().steps[before.step].as_ref().map_or(0, |step| step.writes) + 1,
            None => return Ok(None),
        };
        if writes > MOST_WRITES || is_costly_to_hold(&inputs[1..], target.buffer().size() / target.dtype().size()) {
            return Ok(None);
        }
        Ok(Some((self.operands(inputs)?, writes)))
    }

    /// Makes a call, and lists it if it computes anything itself.
    fn make(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        match call {
            Call::Op(_) => {
                let (before, results) = (arrays(inputs), next.call(call, inputs)?);
                self.list(Some(call), &before, &arrays(&results)).map(|()| results)
            }
            Call::Write(_) => {
                let is_reordered = || inputs[0].storage().is_reordered();
                let (planned, was_reordered) = (self.plan_write(&arrays(inputs))?, is_reordered());
                let results = next.call(call, inputs)?;
                if let Some((operands, writes)) = planned.filter(|_| is_reordered() == was_reordered) {
                    self.push(Some(call), operands, &[inputs[0].array()], writes);
                }
                Ok(results)
            }
            _ => next.call(call, inputs),
        }
    }
}

pub(super) fn is_checkpoint(mode: &dyn Mode) -> bool {
    mode.downcast::<Checkpoint>().is_some()
}

impl Mode for Checkpoint {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let (results, nodes) = node::recorded_by(inputs, || self.make(call, inputs, next))?;
        for node in nodes {
            node.rule().meta().edit_saved(|saved| {
                if let SavedValue::Array(array) = &saved.value
                    && let Some(recipe) = self.recipe(array)
                {
                    saved.value = SavedValue::Packed(Box::new(Ticket::new(&self.segment, recipe)));
                }
            });
        }
        Ok(results)
    }

    fn priority(&self) -> Priority {
        Priority::Bottom
    }

    fn follows_jobs(&self) -> bool {
        false
    }

    fn on_event(&self, event: &Event) -> Result<()> {
        match *event {
            Event::Reordered { from, to } => self.list(None, slice::from_ref(from), slice::from_ref(to)),
            _ => Ok(()),
        }
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        self.segment.lock().drop_unused_steps();
    }
}

/// A number that tells the checkpoint that this thread is in from all others, if it is in one.
pub(super) fn current() -> Option<usize> {
    dispatch::ask(|mode| Some(mode.downcast::<Checkpoint>()?.id))
}

/// Activation checkpointing: returns `function(inputs)` without saving the intermediate values for backward. The
/// backward pass recomputes them.
///
/// `function` itself runs only once, so it may borrow anything. Backward replays the ops that it called, with the same
/// random numbers, and with the values that its inputs and captured tensors had at the time. So gradients of any order,
/// including those of captured parameters, are the same as without the checkpoint. Side effects, such as updating
/// running statistics, happen once.
///
/// Two kinds of values are saved as usual: those of ops that `function` runs on other threads, and tensors that get
/// more than four partial in-place writes. A nested checkpoint becomes part of the outer one.
///
/// ```
/// # use wengert::prelude::*;
/// let (layer, x) = (nn::Linear::new(4, 4)?, Tensor::randn([8, 4], DType::F32)?);
/// let y = wengert::autograd::checkpoint(|t| layer.forward(&t[0])?.tanh()?.dropout(0.1)?.exp(), &[&x])?;
/// y.sum(..)?.backward()?;
/// assert!(layer.weight().grad().is_some());
/// # Ok::<(), Error>(())
/// ```
pub fn checkpoint<T>(
    function: impl FnOnce(&[Tensor]) -> Result<T>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
) -> Result<T> {
    let inputs = Tensor::handles(inputs);
    if !is_grad_enabled() || current().is_some() {
        return function(&inputs);
    }
    static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
    let mode = Checkpoint { id: NEXT_ID.fetch_add(1, Relaxed), segment: Arc::default(), makers: Mutex::default() };
    dispatch::with_mode(Arc::new(mode), || function(&inputs))
}
