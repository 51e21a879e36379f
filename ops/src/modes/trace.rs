//! Tracing: the mode that lists a function's calls on numbered values, so that a graph can make them again. This is no
//! part of the public API.
//!
//! A graph dispatches the same [`Call`]s on other tensors, so views, writes and gradients need no second
//! implementation. Backward rules are made of calls too, so a trace follows `grad`; see `saved`.

mod joint;
mod kept;
mod recorder;
mod replay;
mod saved;

pub use joint::{Joint, Refusal, record_joint};
pub use replay::{CompiledGradients, Source, can_replay, record_replay};

use super::checkpoint;
use crate::backward::node;
use crate::devices;
use crate::dispatch::escape::{self, Level};
use crate::dispatch::origin::{self, Origin};
use crate::dispatch::{Call, Casts, Mode, Next, Write};
use crate::eager::undo;
use crate::eager::view::View;
use crate::generator::{self, Generator};
use crate::internal::*;
use crate::tensor::Storage;
use parking_lot::Mutex;
use recorder::Recorder;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use wengert_autograd::{GradMode, enable_grad, grad_mode, no_grad, with_tape};
use wengert_core::{Counted, Error, Weak};

/// What a function did. Its inputs are the first values.
#[derive(Default)]
pub struct Trace {
    /// Every tensor that it used or made.
    pub values: Vec<Traced>,
    /// The tensors that it had from elsewhere, with their numbers.
    pub captured: Vec<(usize, Tensor)>,
    /// Its calls, in order.
    pub steps: Vec<Step>,
    /// What it returned.
    pub outputs: Vec<usize>,
    /// Whether some module chose its ops by being in evaluation, and whether one did by being in training.
    pub modes: [bool; 2],
    /// Whether it took a gradient after a step whose effect depends on strides. The gradient's steps then hold for
    /// contiguous inputs alone.
    pub counts_on_strides: bool,
    /// The answers to its calls of `dispatch::heuristic`, in order.
    pub choices: Vec<usize>,
    /// Whether a step outside backward has an effect that depends on strides.
    pub reads_strides: bool,
    /// The settings that it read, with their values then.
    pub settings: Vec<(Arc<AtomicU8>, u8)>,
    /// In a trace of fixed shapes, the logical and the physical layout of each value that was a tensor.
    pub layouts: FxHashMap<usize, [Layout; 2]>,
}

/// A tensor in a trace.
#[derive(Clone)]
pub struct Traced {
    /// Its shape, dtype and device.
    pub spec: Spec,
    /// The number of the first value that lay in the same storage.
    pub storage: usize,
}

/// One call in a trace.
#[derive(Clone)]
pub struct Step {
    call: Call,
    /// The [`kind`](Call::kind) of the call.
    pub kind: OpKind,
    /// The [`sizes`](Call::sizes) that the call had.
    pub sizes: Vec<i64>,
    /// What it read.
    pub inputs: Vec<usize>,
    /// What it made.
    pub outputs: Vec<usize>,
    /// Whether it wrote to its first input.
    pub writes: bool,
    /// Whether it drew random numbers.
    pub draws: bool,
    /// Whether it wrote a history along with the values.
    pub records_write: bool,
    /// Whether it belongs to a backward pass.
    pub in_backward: bool,
    /// The mode that it ran in. A graph never runs it in one that differentiates more.
    pub grad_mode: GradMode,
    /// The checkpoint that it ran in, if any. Steps with the same number share one.
    pub checkpoint: Option<usize>,
    /// The casting mode of a composite's body. The casts of a primitive are steps of their own.
    casts: Casts,
    origin: Origin,
}

impl Step {
    /// A step that neither writes nor draws, in the modes that this thread is in.
    fn new(call: Call, inputs: Vec<usize>, outputs: Vec<usize>) -> Self {
        let (kind, sizes, origin) = (call.kind(), call.sizes(), Origin::current("an op"));
        let (grad_mode, checkpoint, casts) = (grad_mode(), checkpoint::current(), Casts::default());
        let ([writes, draws, records_write], in_backward) = ([false; 3], origin::is_in_backward());
        Self {
            call,
            kind,
            sizes,
            inputs,
            outputs,
            writes,
            draws,
            records_write,
            in_backward,
            grad_mode,
            checkpoint,
            casts,
            origin,
        }
    }

    /// Whether it ran without being recorded.
    pub fn is_untracked(&self) -> bool {
        self.grad_mode != GradMode::On
    }

    /// The name of the public op that the call is part of.
    pub fn op(&self) -> &'static str {
        self.origin.op
    }

    /// The line that called that op.
    pub fn location(&self) -> impl std::fmt::Display + use<> {
        self.origin.location
    }

    /// The view that it takes, if it is a plain one.
    pub fn view(&self) -> Option<&View> {
        if let Call::View(view) = &self.call { Some(view) } else { None }
    }

    /// The data that it makes a tensor of, if it is a constant.
    pub fn constant(&self) -> Option<&Array> {
        if let Call::Constant(array) = &self.call { Some(array) } else { None }
    }

    /// Whether it is one primitive, and so a pure function of its inputs.
    pub fn is_primitive(&self) -> bool {
        matches!(self.call, Call::Op(_) | Call::Write(Write::InPlace(..)))
    }

    /// The results of the call on `inputs`, with no mode on and nothing recorded. A write gives its target's new values
    /// instead, in any dtype.
    pub fn compute(&self, inputs: &[Array]) -> Result<SmallVec<[Array; 1]>> {
        let compute = || {
            if let Call::Op(op) | Call::Write(Write::InPlace(op, _)) = &self.call {
                let specs = op.primitive().specs(&inputs.iter().map(Array::spec).collect::<SmallVec<[_; 4]>>())?;
                let mut inputs = SmallVec::<[_; 4]>::from(inputs);
                devices::unite(&mut inputs, op.primitive().takes_numbers())?;
                return op.primitive().forward(&inputs, &specs);
            }
            let mut inputs = Vec::from_iter(inputs.iter().cloned().map(Tensor::from_array));
            if self.writes {
                inputs[0] = inputs[0].copy()?;
            }
            let results = no_grad(|| self.run(&self.sizes, &inputs))?;
            Ok(if self.writes { &inputs[..1] } else { &results }.iter().map(Tensor::array).collect())
        };
        compute().map_err(|cause| {
            let cause = cause.in_op(self.op());
            Error::new(cause.kind(), format!("{cause}; it was called at {}", self.location()))
        })
    }

    /// Makes the call again, with these sizes.
    pub fn run(&self, sizes: &[i64], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let dispatch = || match sizes == self.sizes {
            true => dispatch::dispatch(&self.call, inputs),
            false => dispatch::dispatch(&self.call.resized(sizes)?, inputs),
        };
        let run = || origin::within(Some(self.origin), || self.casts.scope(dispatch));
        match self.grad_mode {
            GradMode::On => run(),
            GradMode::ForwardOnly => with_tape(false, run),
            GradMode::Off => no_grad(run),
        }
        .map_err(|error| error.in_op(self.op()))
    }
}

/// What a trace takes over from an earlier one of the same function. The default is for the first.
#[derive(Clone, Default)]
pub struct Guide {
    /// The function is stopped with an error if it takes more steps.
    pub most_steps: Option<usize>,
    /// Whether the trace is for tensors of the examples' shapes alone.
    pub fixes_shapes: bool,
    /// The earlier trace's [`choices`](Trace::choices), which are made again.
    pub choices: Vec<usize>,
}

struct Tracer(Mutex<Recorder>);

impl Mode for Tracer {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        // These composites are one call only so that a graph can resize and export them.
        let is_plain = || matches!(call.kind(), OpKind::Attention { dropout: 0.0, .. } | OpKind::Pad { .. });
        if call.is_composite() && self.fixes_shapes() && is_plain() {
            return next.inline(|| call.execute(inputs));
        }
        let numbers = self.0.lock().begin_step(inputs)?;
        let (writes, key) = (inputs.first().map(Tensor::writes), generator::state());
        let (outputs, nodes) = node::recorded_by(inputs, || next.call(call, inputs))?;
        // Where an op hands its input back, another run may not, so the result needs a number of its own.
        let apart = |output: Tensor| {
            let is_input = inputs.iter().any(|input| input.is(&output));
            if is_input { output.apply_view(View::Expand(output.shape().into())) } else { Ok(output) }
        };
        let outputs = outputs.into_iter().map(apart).collect::<Result<Vec<_>>>()?;
        let wrote = inputs.first().map(Tensor::writes) != writes;
        let step = Step {
            writes: wrote,
            draws: generator::state() != key,
            records_write: wrote && inputs[0].is_recorded(),
            casts: if call.is_composite() { Casts::among(next.stack) } else { Casts::default() },
            ..Step::new(call.clone(), numbers, Vec::new())
        };
        let (outputs, nodes) = saved::with_known_saves(&step, (inputs, key), outputs, nodes)?;
        self.0.lock().end_step(step, (inputs, key), &outputs, &nodes)?;
        Ok(outputs)
    }

    fn sees_nested_calls(&self) -> bool {
        false
    }

    fn is_staging(&self) -> bool {
        true
    }

    fn fixes_shapes(&self) -> bool {
        self.0.lock().guide.fixes_shapes
    }

    fn is_abstract(&self, tensor: &Tensor) -> bool {
        self.0.lock().varies(tensor)
    }

    fn choose(&self, proposed: usize, count: usize) -> Option<usize> {
        let recorder = &mut self.0.lock();
        let given = recorder.guide.choices.get(recorder.trace.choices.len()).filter(|&&given| given < count);
        let choice = given.copied().unwrap_or(proposed);
        recorder.trace.choices.push(choice);
        Some(choice)
    }

    fn on_event(&self, event: &Event) -> Result<()> {
        let recorder = &mut self.0.lock();
        match *event {
            // The function goes on with the examples' values, since it is then run eagerly, where they can be read.
            Event::Read(tensor) | Event::ShapeFrom(tensor)
                if recorder.guide.fixes_shapes && recorder.varies(tensor) =>
            {
                recorder.fail("it reads values into Rust, or has a shape that depends on them");
                Ok(())
            }
            Event::Read(tensor) if recorder.varies(tensor) => Err(recorder.fail(
                "this reads values into Rust while tracing. The graph could not follow them there, and would keep what \
                 the examples gave; compute with tensors (`where_cond` chooses between two), or read an output of the \
                 graph",
            )),
            Event::ShapeFrom(tensor) if recorder.varies(tensor) => Err(recorder.fail(
                "the shape of the result depends on values, but the shapes in a graph are settled while tracing; keep \
                 every element, and use `masked_fill` or `where_cond`",
            )),
            Event::StoredGradient | Event::Watch(_) => Err(recorder.fail(
                "a graph keeps no stored gradients, hooks or optimizers, so this cannot be traced; return the results \
                 of `grad`, or call this outside, around the graph's `run`",
            )),
            Event::ModuleMode { training } => {
                recorder.trace.modes[usize::from(training)] = true;
                Ok(())
            }
            Event::Setting(setting) => {
                if !recorder.trace.settings.iter().any(|(known, _)| Arc::ptr_eq(known, setting)) {
                    recorder.trace.settings.push((setting.clone(), setting.load(Relaxed)));
                }
                Ok(())
            }
            Event::SideEffect(what) if recorder.guide.fixes_shapes => Err(recorder.fail(what)),
            Event::Restored { tensor, tag } => recorder.restore(tensor, tag),
            _ => Ok(()),
        }
    }
}

/// Runs `function` on copies of `examples`, and tells what it did. Its writes to other tensors and its draws from the
/// generator are taken back.
pub fn record(
    function: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    examples: &[Tensor],
    guide: Guide,
) -> Result<Trace> {
    record_noting(function, examples, guide, &mut Default::default())
}

/// [`record`], which even if it fails fills `made` with the [storages](Recorder::own_storages) that the function had.
fn record_noting(
    function: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    examples: &[Tensor],
    guide: Guide,
    made: &mut [Vec<Weak<Storage>>; 2],
) -> Result<Trace> {
    thread_local!(static TRACING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    ensure!(
        !TRACING.get(),
        Value,
        "a trace cannot be taken inside another; trace the inner graph first, and run it there"
    );
    let _tracing = scopeguard::guard(TRACING.replace(true), |outer| TRACING.set(outer));
    let copy = |example: &Tensor| {
        let copy = example.detach().copy_contiguous()?;
        if example.requires_grad() { enable_grad(|| copy.with_grad().copy()) } else { Ok(copy) }
    };
    let (inputs, level) = (examples.iter().map(copy).collect::<Result<Vec<_>>>()?, Level::new());
    let (id, tracer) = (level.id(), Arc::new(Tracer(Mutex::new(Recorder::new(level, &inputs, guide)))));

    let run = || escape::within(Some(id), || dispatch::with_mode(tracer.clone(), || enable_grad(|| function(&inputs))));
    // A checkpoint around the trace is no part of the function.
    let run = || dispatch::suspend(checkpoint::is_checkpoint, run);
    let kept = scopeguard::guard((), |()| tracer.0.lock().fill_kept_tensors());
    let outputs = Generator::rewinding(|| undo::discarding_writes(run));
    *made = tracer.0.lock().own_storages();
    tracer.0.lock().set_outputs(outputs?);
    drop(kept);
    let trace = tracer.0.lock().finish()?;
    drop((tracer, inputs));
    // What nothing else holds did not come from outside: it was made where the mode could not see.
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
