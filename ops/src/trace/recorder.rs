//! The thread's recorder, which numbers handles and lists steps.

use super::marks::Mark;
use super::{Action, Form};
use crate::families::random::{self, Generator};
use crate::internal::*;
use crate::tape::origin::{self, Origin};
use crate::tape::undo;
use crate::tape::view::View;
use crate::tensor::{self, Inner};
use rustc_hash::FxHashMap;
use scopeguard::guard;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use wengert_autograd::{enable_grad, is_grad_enabled, no_grad};
use wengert_core::kernel::RandomKey;
use wengert_core::{Counted, Error, Weak, error};

thread_local! {
    /// Whether `RECORDER` has one, and no action is running.
    static ON: Cell<bool> = const { Cell::new(false) };
    /// It has no destructor, so that those of other thread-locals can use it.
    static RECORDER: RefCell<ManuallyDrop<Option<Recorder>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// What a function did. Its inputs are the first values.
#[derive(Default)]
pub struct Trace {
    /// Every handle that it used or made.
    pub values: Vec<Traced>,
    /// The tensors that it had from elsewhere, with their numbers.
    pub captured: Vec<(usize, Tensor)>,
    /// In order.
    pub steps: Vec<Step>,
    /// What it returned.
    pub outputs: Vec<usize>,
    /// Sizes by which an op chose what to do, with the name of that op.
    pub pinned: Vec<(&'static str, usize)>,
    /// Whether some module chose its ops by being in evaluation, and whether one did by being in training.
    pub modes: [bool; 2],
}

/// A handle in a trace.
pub struct Traced {
    /// Its shape and dtype.
    pub spec: Spec,
    /// The number of the first value that lay in the same memory.
    pub storage: usize,
}

/// One action in a trace.
pub struct Step {
    /// What was done.
    pub action: Action,
    /// What it read.
    pub inputs: Vec<usize>,
    /// What it made.
    pub outputs: Vec<usize>,
    /// Whether it wrote to its first input.
    pub writes: bool,
    /// Whether it drew random numbers.
    pub draws: bool,
    /// Whether it ran under `no_grad`.
    pub untracked: bool,
    autocast: Option<DType>,
    origin: Origin,
}

impl Step {
    /// The name of the public op that it is part of.
    pub fn op(&self) -> &'static str {
        self.origin.op
    }

    /// The line that called that op.
    pub fn location(&self) -> impl std::fmt::Display {
        self.origin.location
    }

    /// Does it again, with these sizes.
    pub fn run(&self, sizes: &[usize], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let run = || {
            origin::within(Some(self.origin), || autocast::within(self.autocast, || self.action.perform(sizes, inputs)))
        };
        if self.untracked { no_grad(run) } else { run() }.map_err(|error| error.in_op(self.op()))
    }
}

struct Recorder {
    trace: Trace,
    /// By the address of each handle, which the weak one keeps from being used again.
    handles: FxHashMap<usize, (Weak<Inner>, usize)>,
    storages: FxHashMap<usize, Storage>,
    /// The thread's generator after the last step.
    generator: RandomKey,
    /// The first refusal, in case the function passes over it.
    failure: Option<Error>,
    mark: Mark,
}

struct Storage {
    _address: Weak<tensor::Storage>,
    first: usize,
    /// Whether it may hold other values in another run.
    varies: bool,
}

#[inline]
pub(crate) fn is_on() -> bool {
    ON.get()
}

fn with_recorder<T>(body: impl FnOnce(&mut Recorder) -> T) -> T {
    RECORDER.with_borrow_mut(|recorder| body(recorder.as_mut().expect("a trace is being taken")))
}

/// Runs `body` with the recorder listening or not.
fn listening<T>(on: bool, body: impl FnOnce() -> T) -> T {
    let _restore = guard(ON.replace(on), |outer| ON.set(outer));
    body()
}

/// Runs `body` as if no trace were being taken on this thread, and then goes on with the one that is.
pub(crate) fn suspended<T>(body: impl FnOnce() -> T) -> T {
    let open = RECORDER.with_borrow_mut(|recorder| recorder.take());
    let _resume = guard(open, |open| RECORDER.with_borrow_mut(|recorder| **recorder = open));
    listening(false, || super::unheard(body))
}

impl Recorder {
    fn add(&mut self, tensor: &Tensor, varies: bool) -> usize {
        let (value, memory) = (self.trace.values.len(), &tensor.0.storage);
        let new = || Storage { _address: Counted::downgrade(memory), first: value, varies };
        let storage = self.storages.entry(Counted::id(memory)).or_insert_with(new).first;
        self.trace.values.push(Traced { spec: tensor.spec(), storage });
        self.handles.insert(tensor.id(), (Counted::downgrade(&tensor.0), value));
        value
    }

    /// Numbers a tensor that the trace has made.
    fn make(&mut self, tensor: &Tensor, varies: bool) -> usize {
        self.mark.put_on(tensor);
        self.add(tensor, varies)
    }

    /// The number of `tensor`, which is captured if it has none.
    fn find(&mut self, tensor: &Tensor) -> usize {
        if let Some(&(_, value)) = self.handles.get(&tensor.id()) {
            return value;
        }
        let value = self.add(tensor, true);
        self.trace.captured.push((value, tensor.clone()));
        value
    }

    fn storage(&mut self, tensor: &Tensor) -> Option<&mut Storage> {
        self.storages.get_mut(&Counted::id(&tensor.0.storage))
    }

    fn varies(&mut self, tensor: &Tensor) -> bool {
        self.storage(tensor).is_none_or(|storage| storage.varies)
    }

    fn fail(&mut self, reason: &str) -> Error {
        let origin = Origin::current("trace");
        self.failure.get_or_insert_with(|| error!(Value, "{reason}").in_op(origin.op));
        error!(Value, "{reason}")
    }
}

/// Runs `action`, and lists it as a step.
pub(super) fn note(action: Action, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let numbers = with_recorder(|recorder| inputs.iter().map(|input| recorder.find(input)).collect());
    let (writes, generator) = (inputs.first().map(Tensor::writes), random::state());
    let outputs = listening(false, || {
        // Where an op hands its input back, another run may not, so the result needs a number of its own.
        let apart = |output: Tensor| {
            let is_input = inputs.iter().any(|input| input.is(&output));
            if is_input { output.seen_as(View::Expand(output.shape().into())) } else { Ok(output) }
        };
        (action.run)(&action.sizes, inputs)?.into_iter().map(apart).collect::<Result<Vec<_>>>()
    })?;
    let (writes, draws) = (inputs.first().map(Tensor::writes) != writes, random::state() != generator);
    with_recorder(|recorder| {
        if draws && std::mem::replace(&mut recorder.generator, random::state()) != generator {
            return Err(recorder.fail(
                "a graph draws from the generator of the thread that runs it, so the traced function cannot seed one \
                 or use its own; do that around the graph's `run`",
            ));
        }
        let varies = draws || matches!(action.form, Form::Custom) || inputs.iter().any(|input| recorder.varies(input));
        if writes && let Some(target) = recorder.storage(&inputs[0]) {
            target.varies = varies;
        }
        let made = outputs.iter().map(|output| recorder.make(output, varies)).collect();
        let (untracked, autocast, origin) = (!is_grad_enabled(), autocast::autocast_dtype(), Origin::current("an op"));
        recorder.trace.steps.push(Step {
            action,
            inputs: numbers,
            outputs: made,
            writes,
            draws,
            untracked,
            autocast,
            origin,
        });
        Ok(outputs)
    })
}

/// Whether a trace is being taken, and `tensor` may hold other values when its graph runs.
pub(crate) fn varies(tensor: &Tensor) -> bool {
    is_on() && with_recorder(|recorder| recorder.varies(tensor))
}

/// Fails the trace, if one is being taken.
fn refuse(reason: &str) -> Result<()> {
    if is_on() { Err(with_recorder(|recorder| recorder.fail(reason))) } else { Ok(()) }
}

/// For a call that takes, stores, watches or uses gradients.
pub(crate) fn refuse_gradients() -> Result<()> {
    refuse("a graph holds the forward pass alone, so this cannot be traced; call it outside, around the graph's `run`")
}

/// For an op that reads the values of `tensor` into Rust.
#[inline]
pub(crate) fn check_values_are_known(tensor: &Tensor) -> Result<()> {
    if !varies(tensor) {
        return Ok(());
    }
    refuse(
        "this reads values into Rust while tracing. The graph could not follow them there, and would keep what the \
         examples gave; compute with tensors (`where_cond` chooses between two), or read an output of the graph",
    )
}

/// For an op whose result has a shape that depends on the values of `tensor`.
pub(crate) fn check_shape_is_known(tensor: &Tensor) -> Result<()> {
    if !varies(tensor) {
        return Ok(());
    }
    refuse(
        "the shape of the result depends on values, but the shapes in a graph are settled while tracing; keep every \
         element, and use `masked_fill` or `where_cond`",
    )
}

/// Notes that the op that is running chose what to do by `size`, so that its steps hold for that size alone.
#[inline]
pub(crate) fn pin(size: usize) {
    if is_on() {
        with_recorder(|recorder| recorder.trace.pinned.push((Origin::current("an op").op, size)));
    }
}

/// Notes that a module is choosing its ops by whether it is in `training`.
#[inline]
pub fn note_mode(training: bool) {
    if is_on() {
        with_recorder(|recorder| recorder.trace.modes[usize::from(training)] = true);
    }
}

/// Runs `function` on copies of `examples`, and tells what it did. Its writes to other tensors and its draws from the
/// generator are taken back.
pub fn record(function: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>, examples: &[Tensor]) -> Result<Trace> {
    let nested = RECORDER.with_borrow(|recorder| recorder.is_some());
    ensure!(!nested, Value, "a trace cannot be taken inside another; trace the inner graph first, and run it there");
    let copy = |example: &Tensor| {
        let copy = example.detach().copy_contiguous()?;
        if example.requires_grad() { enable_grad(|| copy.with_grad().copy()) } else { Ok(copy) }
    };
    let inputs = examples.iter().map(copy).collect::<Result<Vec<_>>>()?;
    let (trace, handles, storages) = Default::default();
    let mut recorder =
        Recorder { trace, handles, storages, generator: random::state(), failure: None, mark: Mark::new() };
    for input in &inputs {
        recorder.make(input, true);
    }
    RECORDER.with_borrow_mut(|slot| **slot = Some(recorder));
    let close = guard((), |()| drop(RECORDER.with_borrow_mut(|recorder| recorder.take())));
    let run = || listening(true, || enable_grad(|| function(&inputs)));
    let outputs = Generator::rewinding(|| undo::discarding_writes(run))?;
    let trace = with_recorder(|recorder| {
        recorder.trace.outputs = outputs.iter().map(|output| recorder.find(output)).collect();
        ensure!(
            !recorder.mark.has_strayed(),
            Value,
            "a traced tensor was used on another thread, or by a custom function that holds it, where a graph cannot \
             follow; keep to one thread, and pass a function its tensors as inputs"
        );
        recorder.failure.take().map_or_else(|| Ok(std::mem::take(&mut recorder.trace)), Err)
    })?;
    drop((close, inputs, outputs));
    // What nothing else holds did not come from outside: it was made where the recorder could not hear.
    if let Some((_, stray)) = trace.captured.iter().find(|(_, tensor)| Counted::is_unique(&tensor.0)) {
        bail!(
            Value,
            "the traced function used a tensor of shape {:?} that it made on another thread, or that it kept from an \
             earlier call and then replaced; a graph follows one thread, and state that is written in place",
            stray.shape()
        );
    }
    Ok(trace)
}
