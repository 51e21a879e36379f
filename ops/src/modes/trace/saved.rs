//! How a trace knows the values that backward rules read.
//!
//! When a call saves an input or a result, the trace lists a snapshot of that value and tags the saved array with the
//! snapshot's number. The tensor that a rule later restores stands for that number. Snapshots that no rule reads are
//! pruned like any other step.

use super::recorder::Recorder;
use super::{Step, Traced};
use crate::backward::gradient::Node;
use crate::backward::node::SavedAs;
use crate::dispatch::companion::SavedCompanion;
use crate::dispatch::{Alias, Call, Opaque, Tag};
use crate::eager::undo::discarding_writes;
use crate::generator;
use crate::gradients::rerun::{Rerun, key_array};
use crate::internal::*;
use wengert_autograd::{GradMode, is_grad_enabled};
use wengert_core::kernel::RandomKey;

/// The results of a call, and the nodes whose saved values are the call's own inputs and results.
///
/// The body of a composite may save values that the trace never saw. Its results then get one node in the place of the
/// body's, which saves the inputs and the generator's `key`, and runs the composite again in backward.
pub(super) fn with_known_saves(
    step: &Step,
    (inputs, key): (&[Tensor], RandomKey),
    outputs: Vec<Tensor>,
    nodes: Vec<Node>,
) -> Result<(Vec<Tensor>, Vec<Node>)> {
    let (is_opaque, mut has_unknown) = (matches!(step.call, Call::Opaque(_)), false);
    for node in &nodes {
        node.rule().meta().edit_saved(|saved| has_unknown |= is_opaque || saved.role == SavedAs::Intermediate);
    }
    if !has_unknown {
        return Ok((outputs, nodes));
    }
    // The target's old values are gone, so a gradient through this write is refused when a rule restores a value.
    if step.writes {
        return Ok((outputs, Vec::new()));
    }
    let again = step.clone();
    let rerun = Rerun::new(step.kind.clone(), move |inputs| match again.kind {
        // The function has made its writes to the tensors that it holds once already.
        OpKind::Custom => discarding_writes(|| again.run(&again.sizes, inputs)),
        _ => again.run(&again.sizes, inputs),
    });
    let (results, node) = rerun.record(
        inputs,
        (step.draws || step.kind.may_run_user_code()).then_some(key),
        outputs.iter().map(Tensor::array).collect(),
    )?;
    node.rule().meta().edit_saved(|saved| {
        if let SavedAs::Input(input) = saved.role {
            SavedCompanion::stand_in(&mut saved.companions, &inputs[input]);
        }
    });
    let in_place_of = |(result, output): (Tensor, &Tensor)| {
        let result = result.ordered_as(output);
        result.share_companions(output);
        result
    };
    Ok((results.into_iter().zip(&outputs).map(in_place_of).collect(), vec![node]))
}

impl Recorder {
    /// Lists a step with one result that is not made now, and gives the tag of that result.
    fn add_step(&mut self, call: Call, inputs: Vec<usize>, spec: Spec) -> Option<Tag> {
        let value = self.trace.values.len();
        self.trace.values.push(Traced { spec, storage: value });
        self.push(Step::new(call, inputs, vec![value]));
        Some(Tag { mode: self.id, value: value.try_into().ok()? })
    }

    fn snapshot(&mut self, value: usize) -> Option<Tag> {
        if let Some([_, physical]) = self.trace.layouts.get(&value).cloned() {
            self.trace.layouts.insert(self.trace.values.len(), [physical.clone(), physical]);
        }
        self.add_step(Call::Alias(Alias::Snapshot), vec![value], self.trace.values[value].spec.clone())
    }

    /// Tags what `nodes` saved of the state before `step`, which is listed next.
    pub(super) fn tag_inputs(&mut self, step: &Step, nodes: &[Node]) {
        for node in nodes {
            node.rule().meta().edit_saved(|saved| match saved.role {
                SavedAs::Input(input) => saved.tag = self.snapshot(step.inputs[input]),
                SavedAs::Intermediate => {
                    let key =
                        |_: &[usize], _: &[Tensor]| Ok(vec![Tensor::execute_constant(key_array(generator::state())?)]);
                    let spec = Spec::new([2].as_slice(), DType::U64);
                    saved.tag = self.add_step(Opaque::call(OpKind::GeneratorState, &[], key), Vec::new(), spec);
                }
                SavedAs::Output(_) => {}
            });
        }
    }

    /// Tags what `nodes` saved of the `results` of the last step.
    pub(super) fn tag_outputs(&mut self, results: &[usize], nodes: &[Node]) {
        for node in nodes {
            node.rule().meta().edit_saved(|saved| {
                // An op in place may have saved a result that was then rounded into a narrower target.
                if let SavedAs::Output(output) = saved.role
                    && node.rule().outputs()[output].dtype == self.trace.values[results[output]].spec.dtype
                {
                    saved.tag = self.snapshot(results[output]);
                }
            });
        }
    }

    /// Makes a `tensor` that a rule has restored stand for the value that `tag` names.
    pub(super) fn restore(&mut self, tensor: &Tensor, tag: Option<Tag>) -> Result<()> {
        let Some(tag) = tag.filter(|tag| tag.mode == self.id) else {
            // A transform inside the trace restores its own tensors, or ones that the trace has numbered.
            if tensor.is_batched() || self.handles.contains_key(&tensor.id()) {
                return Ok(());
            }
            return Err(self.fail(
                "this gradient needs a value that the trace has not seen, so it cannot be traced: the op ran before the \
                 trace began, wrote through a mask, or wrote a wider result into its target",
            ));
        };
        let value = self.recompute(tag.value as usize);
        self.level.claim(tensor);
        self.bind(tensor, value);
        Ok(())
    }

    /// The step that made `value`, if it ran in this `checkpoint` and would give the same again.
    fn repeatable_maker(&self, value: usize, checkpoint: usize) -> Option<&Step> {
        let step = &self.trace.steps[*self.makers.get(&value)?];
        let is_written = |&value: &usize| self.written.contains(&self.trace.values[value].storage);
        let has_state = matches!(step.kind, OpKind::Custom | OpKind::GeneratorState | OpKind::Same("with_grad"));
        let repeats = !step.draws && !has_state && !step.inputs.iter().chain(&step.outputs).any(is_written);
        (step.checkpoint == Some(checkpoint) && repeats).then_some(step)
    }

    /// A value that equals `wanted`. If that was made in a checkpoint, its steps are listed again here, so that the
    /// graph need not keep it from forward until now.
    fn recompute(&mut self, wanted: usize) -> usize {
        let Some(checkpoint) = self.trace.steps[self.makers[&wanted]].checkpoint else { return wanted };
        let recorded = is_grad_enabled();
        let known = |recorder: &Self, value: usize| match recorder.repeatable_maker(value, checkpoint) {
            Some(_) => recorder.recomputed.get(&(value, recorded)).copied(),
            None => Some(value),
        };
        let mut pending = vec![wanted];
        while let Some(&value) = pending.last() {
            let Some(step) = self.repeatable_maker(value, checkpoint).filter(|_| known(self, value).is_none()).cloned()
            else {
                pending.pop();
                continue;
            };
            let Some(inputs) = step.inputs.iter().map(|&input| known(self, input)).collect::<Option<Vec<_>>>() else {
                pending.extend(step.inputs.iter().filter(|&&input| known(self, input).is_none()));
                continue;
            };
            let mut outputs = Vec::new();
            for &output in &step.outputs {
                let (copy, values) = (self.trace.values.len(), &mut self.trace.values);
                let viewed = step.inputs.iter().position(|&input| values[input].storage == values[output].storage);
                let storage = viewed.map_or(copy, |input| values[inputs[input]].storage);
                values.push(Traced { storage, ..values[output].clone() });
                self.recomputed.insert((output, recorded), copy);
                outputs.push(copy);
            }
            let grad_mode =
                if step.grad_mode == GradMode::On && !recorded { GradMode::ForwardOnly } else { step.grad_mode };
            self.push(Step { inputs, outputs, grad_mode, checkpoint: None, in_backward: true, ..step });
        }
        known(self, wanted).expect("it has just been listed")
    }
}
