//! Giving data to the tensors that a function made in a shape-only trace and then kept, as a growing cache does.

use super::recorder::Recorder;
use crate::eager::undo;
use crate::generator::Generator;
use crate::internal::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most elements that a value may have on the way to a kept tensor.
const MOST_ELEMENTS: usize = 1 << 27;

impl Recorder {
    /// Computes each dataless tensor that outlives the function, unless it depends on an input or is too large.
    pub(super) fn fill_kept_tensors(&self) {
        for (storage, first) in self.storages.values() {
            let Some(storage) = storage.upgrade().filter(|storage| !storage.buffer.lock().has_data()) else { continue };
            let compute = || Generator::rewinding(|| undo::discarding_writes(|| self.compute(*first)));
            if let Some(filled) = dispatch::without_modes(compute) {
                storage.adopt(&filled);
            }
        }
    }

    /// The last state of `wanted`, by the steps that made or wrote it and what they read.
    fn compute(&self, wanted: usize) -> Option<Tensor> {
        let (values, mut steps) = (&self.trace.values, Vec::new());
        let mut needed = FxHashSet::from_iter([wanted]);
        for step in self.trace.steps.iter().rev() {
            let changed = if step.writes { &step.inputs[..1] } else { &step.outputs[..] };
            if changed.iter().any(|&value| needed.contains(&values[value].storage)) {
                needed.extend(step.inputs.iter().map(|&input| values[input].storage));
                steps.push(step);
            }
        }
        let mut known: FxHashMap<_, _> = self.trace.captured.iter().cloned().collect();
        let is_affordable = |value: &usize| {
            let spec = &values[*value].spec;
            known.contains_key(value)
                || (self.makers.contains_key(value) && spec.numel() <= MOST_ELEMENTS && spec.device != Device::Meta)
        };
        if known.contains_key(&wanted) || !needed.iter().all(is_affordable) {
            return None;
        }
        for step in steps.into_iter().rev() {
            let inputs = step.inputs.iter().map(|input| known.get(input).cloned()).collect::<Option<Vec<_>>>()?;
            known.extend(step.outputs.iter().copied().zip(step.run(&step.sizes, &inputs).ok()?));
        }
        known.remove(&wanted).filter(|filled| filled.base().unshare().is_ok())
    }
}
