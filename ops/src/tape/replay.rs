//! Recomputing saved values instead of keeping them: the machinery of checkpoints.
//!
//! While a segment is open, each primitive that runs is noted with where its inputs came from. A node that would save
//! an array made in the segment gets a [`Ticket`] instead, and redeeming one runs the noted ops again. The user's code
//! is never run twice: random draws carry their keys, and outside tensors are held as they were.
//! A buffer is recognised by its stamp, which a write removes. The first few writes to a buffer are noted as steps too,
//! and give it a new stamp; after more than that, it is simply kept.

use super::node;
use super::op::{MultiOp, Outputs};
use crate::devices::backend;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scopeguard::guard;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::num::NonZeroU64;
use std::slice;
use std::sync::{Arc, Weak};
use wengert_core::{Array, Buffer, DType, Device, Layout, Result, Target};

/// The most writes in a row to one buffer that are noted. Ops such as `pad` and `scatter` make one. Running a noted
/// write again copies the whole buffer, which a loop over rows cannot afford.
const MOST_WRITES: usize = 4;

thread_local! {
    /// Whether `OPEN` has a segment. It is cheaper to read.
    static LISTENING: Cell<bool> = const { Cell::new(false) };
    /// It has no destructor, so that those of other thread-locals can use it.
    static OPEN: RefCell<ManuallyDrop<Option<Open>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

struct Open {
    segment: Arc<Mutex<Segment>>,
    /// The step and the output that filled each stamped buffer.
    makers: FxHashMap<NonZeroU64, (usize, usize)>,
}

#[derive(Default)]
struct Segment {
    /// A step that no ticket depends on is dropped when the segment closes.
    steps: Vec<Option<Step>>,
    claims: Vec<Weak<Claim>>,
}

struct Step {
    compute: Box<Compute>,
    inputs: Vec<Operand>,
    layouts: SmallVec<[Layout; 1]>,
    /// How many writes in a row end with this step; 0 if it is no write.
    writes: usize,
}

type Compute = dyn Fn(&[Array]) -> Result<Outputs> + Send + Sync;

enum Operand {
    Held(Array),
    Made(Recipe),
}

/// A view of one output of a step.
struct Recipe {
    step: usize,
    output: usize,
    layout: Layout,
    dtype: DType,
}

struct Claim {
    recipe: Recipe,
    /// Filled when the segment runs again, and emptied by whoever redeems it.
    array: Mutex<Option<Array>>,
}

/// Stands for a saved array.
pub(crate) struct Ticket {
    segment: Arc<Mutex<Segment>>,
    claim: Arc<Claim>,
}

#[inline]
pub(crate) fn is_listening() -> bool {
    LISTENING.get()
}

/// Runs `body` in a segment. Inside another segment, it joins that one.
pub(crate) fn in_segment<T>(body: impl FnOnce() -> T) -> T {
    if LISTENING.replace(true) {
        return body();
    }
    OPEN.with_borrow_mut(|open| **open = Some(Open { segment: Arc::default(), makers: FxHashMap::default() }));
    let _close = guard((), |()| {
        LISTENING.set(false);
        if let Some(open) = OPEN.with_borrow_mut(|open| open.take()) {
            open.segment.lock().drop_unused_steps();
        }
    });
    body()
}

/// Runs `body` outside any segment, and then goes on with the open one.
pub(crate) fn suspended<T>(body: impl FnOnce() -> T) -> T {
    let _listen = guard(LISTENING.replace(false), |outer| LISTENING.set(outer));
    let _resume = guard(OPEN.with_borrow_mut(|open| open.take()), |outer| OPEN.with_borrow_mut(|open| **open = outer));
    body()
}

impl Open {
    fn recipe(&self, array: &Array) -> Option<Recipe> {
        let &(step, output) = self.makers.get(&array.buffer().stamp()?)?;
        Some(Recipe { step, output, layout: array.layout().clone(), dtype: array.dtype() })
    }

    fn operand(&self, array: &Array) -> Result<Operand> {
        self.recipe(array).map_or_else(|| node::to_keep(array).map(Operand::Held), |made| Ok(Operand::Made(made)))
    }

    /// Adds `step`, and stamps the buffers that it filled, each given with the number of its output.
    fn push<'a>(&mut self, step: Step, filled: impl Iterator<Item = (usize, &'a Buffer)>) {
        let steps = &mut self.segment.lock().steps;
        self.makers.extend(filled.filter_map(|(output, buffer)| Some((buffer.new_stamp()?, (steps.len(), output)))));
        steps.push(Some(step));
    }
}

/// Notes that `op` made `outputs` from `inputs`.
pub(crate) fn note_op(op: impl MultiOp, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    note(Box::new(move |inputs| op.evaluate(inputs)), inputs, outputs)
}

fn note(compute: Box<Compute>, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    OPEN.with_borrow_mut(|open| {
        let Some(open) = open.as_mut() else { return Ok(()) };
        if is_costly_to_hold(inputs, outputs.iter().map(Array::numel).sum()) {
            return Ok(());
        }
        let inputs = inputs.iter().map(|input| open.operand(input)).collect::<Result<_>>()?;
        let layouts = outputs.iter().map(|array| array.layout().clone()).collect();
        let filled = outputs.iter().enumerate().filter(|(_, array)| array.buffer().is_unique() && array.fills_buffer());
        open.push(Step { compute, inputs, layouts, writes: 0 }, filled.map(|(output, array)| (output, array.buffer())));
        Ok(())
    })
}

/// Holding a buffer that is being written costs a copy of it, which is too much to pay for results of fewer elements.
fn is_costly_to_hold(inputs: &[Array], results: usize) -> bool {
    inputs.iter().any(|input| input.buffer().is_contested() && input.numel() / 2 > results)
}

/// A copy of `source` with this layout, dtype and device, which the open segment can make again.
pub(crate) fn copy_as(source: &Array, layout: &Layout, (dtype, device): (DType, Device)) -> Result<Array> {
    let copy = backend(device).copy_as(source, layout.clone(), dtype)?;
    if is_listening() {
        let layout = layout.clone();
        let again = move |inputs: &[Array]| Ok([backend(device).copy_as(&inputs[0], layout.clone(), dtype)?].into());
        note(Box::new(again), slice::from_ref(source), slice::from_ref(&copy))?;
    }
    Ok(copy)
}

/// Lets `kernel` write `operands` to the elements of `buffer` that `layout` picks, after a copy if the buffer is
/// shared. If the open segment can make the buffer again as it was, it can afterwards too.
#[inline]
pub(crate) fn write<K>(buffer: &mut Buffer, layout: &Layout, dtype: DType, kernel: K, operands: &[Array]) -> Result<()>
where
    K: Fn(Target, &[Array]) -> Result<()> + Send + Sync + 'static,
{
    let noted = if is_listening() { inputs_of_write(buffer, dtype, operands)? } else { None };
    buffer.make_unique()?;
    kernel(Target::new(buffer, layout, dtype), operands)?;
    if let Some((inputs, writes)) = noted {
        note_write(buffer, (layout.clone(), dtype), Box::new(kernel), inputs, writes);
    }
    Ok(())
}

/// The inputs of the step for a write, the whole buffer first, and the step's count of `writes`. It is `None` if the
/// write is not to be noted.
fn inputs_of_write(buffer: &Buffer, dtype: DType, operands: &[Array]) -> Result<Option<(Vec<Operand>, usize)>> {
    let bytes = Array::new(buffer.clone(), Layout::contiguous(&[buffer.size()])?, DType::U8);
    OPEN.with_borrow(|open| {
        let Some((open, before)) = open.as_ref().and_then(|open| Some((open, open.recipe(&bytes)?))) else {
            return Ok(None);
        };
        let writes = open.segment.lock().steps[before.step].as_ref().map_or(0, |step| step.writes) + 1;
        if writes > MOST_WRITES || is_costly_to_hold(operands, buffer.size() / dtype.size()) {
            return Ok(None);
        }
        let inputs = [Ok(Operand::Made(before))].into_iter().chain(operands.iter().map(|array| open.operand(array)));
        Ok(Some((inputs.collect::<Result<_>>()?, writes)))
    })
}

type Kernel = dyn Fn(Target, &[Array]) -> Result<()> + Send + Sync;

fn note_write(buffer: &Buffer, target: (Layout, DType), kernel: Box<Kernel>, inputs: Vec<Operand>, writes: usize) {
    let again = move |inputs: &[Array]| {
        let (mut buffer, whole, bytes) = inputs[0].clone().into_parts();
        buffer.make_unique()?;
        kernel(Target::new(&mut buffer, &target.0, target.1), &inputs[1..])?;
        Ok([Array::new(buffer, whole, bytes)].into())
    };
    let step = Step { compute: Box::new(again), inputs, layouts: SmallVec::new(), writes };
    OPEN.with_borrow_mut(|open| open.as_mut().map(|open| open.push(step, [(0, buffer)].into_iter())));
}

/// A ticket for `array`, if the open segment can make it again.
#[inline]
pub(crate) fn ticket_for(array: &Array) -> Option<Ticket> {
    is_listening().then_some(())?;
    OPEN.with_borrow(|open| {
        let open = open.as_ref()?;
        let claim = Arc::new(Claim { recipe: open.recipe(array)?, array: Mutex::new(None) });
        open.segment.lock().claims.push(Arc::downgrade(&claim));
        Some(Ticket { segment: open.segment.clone(), claim })
    })
}

impl Ticket {
    /// The array. The first ticket of a segment to be redeemed computes those of all the others too.
    pub(crate) fn redeem(&self) -> Result<Array> {
        let segment = self.segment.lock();
        if self.claim.array.lock().is_none() {
            segment.run()?;
        }
        Ok(self.claim.array.lock().take().expect("running the segment fills every claim"))
    }
}

impl Recipe {
    fn read(&self, results: &[SmallVec<[Array; 1]>]) -> Array {
        Array::new(results[self.step][self.output].buffer().clone(), self.layout.clone(), self.dtype)
    }
}

impl Step {
    fn recipes(&self) -> impl Iterator<Item = &Recipe> {
        self.inputs.iter().filter_map(|input| if let Operand::Made(recipe) = input { Some(recipe) } else { None })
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

    fn drop_unused_steps(&mut self) {
        let uses = self.uses(&self.claims.iter().filter_map(Weak::upgrade).collect::<Vec<_>>());
        self.steps.iter_mut().zip(uses).filter(|(_, uses)| *uses == 0).for_each(|(step, _)| *step = None);
    }

    fn run(&self) -> Result<()> {
        let claims = self.open_claims();
        let (mut uses, mut results) = (self.uses(&claims), vec![SmallVec::new(); self.steps.len()]);
        for (index, step) in self.steps.iter().enumerate() {
            let Some(step) = step.as_ref().filter(|_| uses[index] > 0) else { continue };
            let read = |input: &Operand| match input {
                Operand::Held(array) => array.clone(),
                Operand::Made(recipe) => recipe.read(&results),
            };
            let mut outputs = (step.compute)(&step.inputs.iter().map(read).collect::<Vec<_>>())?;
            // A held input may have been compacted, which can change the layout of what is made from it.
            for (output, layout) in
                outputs.iter_mut().zip(&step.layouts).filter(|(output, layout)| output.layout() != *layout)
            {
                *output = backend(output.device()).copy_as(output, layout.clone(), output.dtype())?;
            }
            results[index] = outputs;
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
