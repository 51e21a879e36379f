//! The bookkeeping of a trace that is being taken: which number each tensor has, and what is known of its storage.

use super::{Guide, Step, Trace, Traced};
use crate::backward::gradient::Node;
use crate::dispatch::escape::{self, Level};
use crate::dispatch::origin::{self, Origin};
use crate::generator;
use crate::internal::*;
use crate::tensor::{self, Inner};
use rustc_hash::{FxHashMap, FxHashSet};
use std::num::NonZeroU32;
use wengert_core::kernel::RandomKey;
use wengert_core::{Counted, Error, Weak, error};

pub(super) struct Recorder {
    pub trace: Trace,
    pub level: Level,
    /// Tells this trace's tags from those of others.
    pub id: NonZeroU32,
    /// The number of each tensor, by its address, which the weak handle keeps from being used again.
    pub handles: FxHashMap<usize, (Weak<Inner>, usize)>,
    /// The number of the first value in each storage, by its address.
    pub storages: FxHashMap<usize, (Weak<tensor::Storage>, usize)>,
    /// The storages whose values are the same in every run, each by the number of its first value.
    constant: FxHashSet<usize>,
    /// The storages that a step has written to.
    pub written: FxHashSet<usize>,
    /// The storages that a step viewed or copied, as their strides allowed, and those copies.
    reshaped: FxHashSet<usize>,
    /// The step that made each value.
    pub makers: FxHashMap<usize, usize>,
    /// The recomputed copy of each checkpointed value, for passes that are recorded and for those that are not.
    pub recomputed: FxHashMap<(usize, bool), usize>,
    /// The thread's generator after the last step.
    generator: RandomKey,
    pub guide: Guide,
    /// The first refusal, in case the function passes over it.
    failure: Option<Error>,
}

impl Recorder {
    pub(super) fn new(level: Level, inputs: &[Tensor], guide: Guide) -> Self {
        let mut recorder = Self {
            trace: Trace::default(),
            level,
            id: escape::unique_id(),
            handles: FxHashMap::default(),
            storages: FxHashMap::default(),
            constant: FxHashSet::default(),
            written: FxHashSet::default(),
            reshaped: FxHashSet::default(),
            makers: FxHashMap::default(),
            recomputed: FxHashMap::default(),
            generator: generator::state(),
            guide,
            failure: None,
        };
        for input in inputs {
            recorder.level.claim(input);
            recorder.add(input);
        }
        recorder
    }

    /// Gives `tensor` a new number.
    fn add(&mut self, tensor: &Tensor) -> usize {
        let value = self.trace.values.len();
        let storage = self.bind(tensor, value);
        self.trace.values.push(Traced { spec: tensor.spec(), storage });
        if self.guide.fixes_shapes {
            self.trace.layouts.insert(value, [tensor.layout().clone(), tensor.physical_layout().into_owned()]);
        }
        value
    }

    /// Makes `tensor` stand for `value`, and gives the number of the first value in its storage.
    pub(super) fn bind(&mut self, tensor: &Tensor, value: usize) -> usize {
        self.handles.insert(tensor.id(), (Counted::downgrade(&tensor.0), value));
        let storage = &tensor.0.storage;
        self.storages.entry(Counted::id(storage)).or_insert_with(|| (Counted::downgrade(storage), value)).1
    }

    /// The number of `tensor`, which is captured if it has none.
    fn find(&mut self, tensor: &Tensor) -> usize {
        if let Some(&(_, value)) = self.handles.get(&tensor.id()) {
            return value;
        }
        let value = self.add(tensor);
        self.trace.captured.push((value, tensor.clone()));
        value
    }

    /// Whether `tensor` may hold other values when the graph runs.
    pub(super) fn varies(&self, tensor: &Tensor) -> bool {
        self.storages.get(&Counted::id(&tensor.0.storage)).is_none_or(|(_, first)| !self.constant.contains(first))
    }

    /// The storages that the function was given or made: those that vary or were written, and the other constants.
    pub(super) fn own_storages(&self) -> [Vec<Weak<tensor::Storage>>; 2] {
        let captured =
            FxHashSet::from_iter(self.trace.captured.iter().map(|&(value, _)| self.trace.values[value].storage));
        let mut own = [Vec::new(), Vec::new()];
        for (storage, first) in self.storages.values().filter(|(_, first)| !captured.contains(first)) {
            let is_plain = self.constant.contains(first) && !self.written.contains(first);
            own[usize::from(is_plain)].extend(storage.upgrade().map(|storage| Counted::downgrade(&storage)));
        }
        own
    }

    /// Fails the trace, and gives the error for the call that is at fault.
    pub(super) fn fail(&mut self, reason: &str) -> Error {
        let origin = Origin::current("trace");
        self.failure.get_or_insert_with(|| error!(Value, "{reason}").in_op(origin.op));
        error!(Value, "{reason}")
    }

    /// Appends `step`, whose outputs have their numbers.
    pub(super) fn push(&mut self, step: Step) {
        self.makers.extend(step.outputs.iter().map(|&output| (output, self.trace.steps.len())));
        self.trace.steps.push(step);
    }

    /// The numbers of the inputs of a call that is about to be made.
    pub(super) fn begin_step(&mut self, inputs: &[Tensor]) -> Result<Vec<usize>> {
        if let Some(most) = self.guide.most_steps.filter(|&most| self.trace.steps.len() >= most) {
            return Err(self.fail(&format!("the function makes more than {most} calls")));
        }
        Ok(inputs.iter().map(|input| self.find(input)).collect())
    }

    /// Lists a call on `inputs` that began with the generator at `key`, gave `outputs` and recorded `nodes`.
    pub(super) fn end_step(
        &mut self,
        mut step: Step,
        (inputs, key): (&[Tensor], RandomKey),
        outputs: &[Tensor],
        nodes: &[Node],
    ) -> Result<()> {
        if step.draws && std::mem::replace(&mut self.generator, generator::state()) != key {
            return Err(self.fail(
                "a graph draws from the generator of the thread that runs it, so the traced function cannot seed one \
                 or use its own; do that around the graph's `run`",
            ));
        }
        self.tag_inputs(&step, nodes);
        let varies = step.draws || matches!(step.kind, OpKind::Custom) || inputs.iter().any(|input| self.varies(input));
        if step.writes {
            let target = self.trace.values[step.inputs[0]].storage;
            self.written.insert(target);
            if varies {
                self.constant.remove(&target);
            }
        }
        for output in outputs {
            self.level.claim(output);
            let value = self.add(output);
            if !varies && self.trace.values[value].storage == value {
                self.constant.insert(value);
            }
            step.outputs.push(value);
        }
        self.note_strides(&step);
        let results = if step.writes { step.inputs[..1].to_vec() } else { step.outputs.clone() };
        self.push(step);
        self.tag_outputs(&results, nodes);
        Ok(())
    }

    /// Keeps [`Trace::counts_on_strides`] up to date.
    fn note_strides(&mut self, step: &Step) {
        if origin::is_in_backward() {
            self.trace.counts_on_strides |= self.trace.reads_strides;
            return;
        }
        let storages = || step.inputs.iter().chain(&step.outputs).map(|&value| self.trace.values[value].storage);
        match step.kind {
            OpKind::Reshape | OpKind::Same("contiguous") => self.reshaped.extend(storages()),
            OpKind::AsStrided { .. } => self.trace.reads_strides = true,
            _ => self.trace.reads_strides |= step.writes && storages().take(1).any(|it| self.reshaped.contains(&it)),
        }
    }

    pub(super) fn set_outputs(&mut self, outputs: Vec<Tensor>) {
        self.trace.outputs = outputs.iter().map(|output| self.find(output)).collect();
    }

    /// The trace of a function that has returned.
    pub(super) fn finish(&mut self) -> Result<Trace> {
        ensure!(
            !self.level.has_escaped(),
            Value,
            "a traced tensor was used on another thread, or by a custom function that holds it, where a graph cannot \
             follow; keep to one thread, and pass a function its tensors as inputs"
        );
        self.failure.take().map_or_else(|| Ok(std::mem::take(&mut self.trace)), Err)
    }
}
