//! The calls of one checkpoint, and running them again.

use crate::backward::node::Packed;
use crate::dispatch::Call;
use crate::internal::*;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::sync::{Arc, Weak};
use wengert_autograd::no_grad;

#[derive(Default)]
pub(super) struct Segment {
    /// A step that no ticket depends on is dropped when the checkpoint ends.
    pub steps: Vec<Option<Step>>,
    claims: Vec<Weak<Claim>>,
}

pub(super) struct Step {
    /// `None` for a plain copy of the input into another layout.
    pub call: Option<Call>,
    pub inputs: Vec<Operand>,
    /// The physical layout of each result. The result of a write is its target.
    pub layouts: SmallVec<[Layout; 1]>,
    /// How many partial writes in a row end with this step.
    pub writes: usize,
}

pub(super) enum Operand {
    Held(Array),
    Made(Recipe),
}

/// A view of the buffer of one result of a step.
pub(super) struct Recipe {
    pub step: usize,
    pub output: usize,
    pub layout: Layout,
    pub dtype: DType,
}

struct Claim {
    recipe: Recipe,
    /// Filled when the segment runs again, and emptied by the ticket that holds the claim.
    array: Mutex<Option<Array>>,
}

/// What a node holds in the place of a saved array that can be recomputed.
pub(super) struct Ticket {
    segment: Arc<Mutex<Segment>>,
    claim: Arc<Claim>,
}

impl Ticket {
    pub(super) fn new(segment: &Arc<Mutex<Segment>>, recipe: Recipe) -> Self {
        let claim = Arc::new(Claim { recipe, array: Mutex::new(None) });
        segment.lock().claims.push(Arc::downgrade(&claim));
        Self { segment: segment.clone(), claim }
    }
}

impl Packed for Ticket {
    /// The first ticket of a segment to be unpacked computes the arrays of all the others too.
    fn unpack(&self) -> Result<Array> {
        let segment = self.segment.lock();
        if self.claim.array.lock().is_none() {
            // The modes that keep calls have seen these once, and the casts are among the steps.
            without_casts(|| {
                dispatch::suspend(|mode| super::is_checkpoint(mode) || mode.is_staging(), || no_grad(|| segment.run()))
            })?;
        }
        Ok(self.claim.array.lock().take().expect("running the segment fills every claim"))
    }
}

impl Recipe {
    fn read(&self, results: &[Outputs]) -> Array {
        Array::new(results[self.step][self.output].buffer().clone(), self.layout.clone(), self.dtype)
    }
}

impl Step {
    fn recipes(&self) -> impl Iterator<Item = &Recipe> {
        self.inputs.iter().filter_map(|input| if let Operand::Made(recipe) = input { Some(recipe) } else { None })
    }

    fn run(&self, results: &[Outputs]) -> Result<Outputs> {
        let read = |input: &Operand| match input {
            Operand::Held(array) => Tensor::execute_constant(array.clone()),
            Operand::Made(recipe) => Tensor::execute_constant(recipe.read(results)),
        };
        let inputs: Vec<_> = self.inputs.iter().map(read).collect();
        let outputs = self.call.as_ref().map_or(Ok(Vec::new()), |call| dispatch::dispatch(call, &inputs))?;
        // A held input may have been compacted, which can change the layout of what is made from it.
        let as_first_made = |(output, layout): (&Tensor, &Layout)| match output.array() {
            array if array.layout() == layout => Ok(array),
            array => devices::copy_as(&array, layout.clone(), output.placement()),
        };
        (if outputs.is_empty() { &inputs } else { &outputs }).iter().zip(&self.layouts).map(as_first_made).collect()
    }
}

impl Segment {
    fn open_claims(&self) -> Vec<Arc<Claim>> {
        self.claims.iter().filter_map(Weak::upgrade).filter(|claim| claim.array.lock().is_none()).collect()
    }

    /// How often the results of each step are read on the way to `claims`.
    fn uses(&self, claims: &[Arc<Claim>]) -> Vec<usize> {
        let mut uses = vec![0; self.steps.len()];
        claims.iter().for_each(|claim| uses[claim.recipe.step] += 1);
        for (index, step) in self.steps.iter().enumerate().rev() {
            if uses[index] > 0 {
                step.iter().flat_map(Step::recipes).for_each(|recipe| uses[recipe.step] += 1);
            }
        }
        uses
    }

    pub(super) fn drop_unused_steps(&mut self) {
        let uses = self.uses(&self.claims.iter().filter_map(Weak::upgrade).collect::<Vec<_>>());
        self.steps.iter_mut().zip(uses).filter(|(_, uses)| *uses == 0).for_each(|(step, _)| *step = None);
    }

    fn run(&self) -> Result<()> {
        let claims = self.open_claims();
        let (mut uses, mut results) = (self.uses(&claims), vec![Outputs::new(); self.steps.len()]);
        for (index, step) in self.steps.iter().enumerate() {
            let Some(step) = step.as_ref().filter(|_| uses[index] > 0) else { continue };
            results[index] = step.run(&results)?;
            for recipe in step.recipes() {
                uses[recipe.step] -= 1;
                if uses[recipe.step] == 0 {
                    results[recipe.step].clear();
                }
            }
        }
        claims.iter().for_each(|claim| *claim.array.lock() = Some(claim.recipe.read(&results)));
        Ok(())
    }
}
