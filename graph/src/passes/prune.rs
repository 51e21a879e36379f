//! Dead-code elimination: dropping the steps of a trace that change nothing.

use wengert_ops::dispatch::OpKind;
use wengert_ops::modes::trace::{Trace, Traced};

/// `trace` without the steps whose results and writes nothing sees, and with its values numbered anew. Two traces that
/// differ only in what was dropped then have the same numbers.
pub(crate) fn pruned(trace: Trace, inputs: usize) -> Trace {
    let Trace { values, mut captured, mut steps, mut outputs, .. } = trace;
    // A step that copied here may give a view of a feed with other strides.
    let mut memory: Vec<_> = values.iter().map(|value| value.storage).collect();
    for step in &steps {
        let may_view = matches!(step.kind, OpKind::Reshape | OpKind::Same("contiguous"));
        for &output in &step.outputs {
            memory[output] = memory[if may_view { step.inputs[0] } else { values[output].storage }];
        }
    }
    let (mut needed, mut seen) = (vec![false; values.len()], vec![false; values.len()]);
    for value in (0..inputs).chain(captured.iter().map(|&(value, _)| value)).chain(outputs.iter().copied()) {
        seen[memory[value]] = true;
    }
    (0..inputs).chain(outputs.iter().copied()).for_each(|value| needed[value] = true);
    steps.reverse();
    steps.retain(|step| {
        let is_check = step.outputs.is_empty() && !step.writes;
        let write_is_seen = step.writes && seen[memory[step.inputs[0]]];
        // Without a draw, the later ones would get other numbers than in eager code.
        let kept = is_check || write_is_seen || step.draws || step.outputs.iter().any(|&output| needed[output]);
        for &value in step.inputs.iter().chain(&step.outputs).filter(|_| kept) {
            (needed[value], seen[memory[value]]) = (true, true);
        }
        kept
    });
    steps.reverse();
    captured.retain(|&(value, _)| needed[value]);

    let (mut numbers, mut storages, mut kept) = (vec![0; values.len()], vec![None; values.len()], Vec::new());
    for (value, Traced { spec, storage }) in values.into_iter().enumerate().filter(|&(value, _)| needed[value]) {
        numbers[value] = kept.len();
        kept.push(Traced { spec, storage: *storages[storage].get_or_insert(numbers[value]) });
    }
    let of_steps = steps.iter_mut().flat_map(|step| step.inputs.iter_mut().chain(&mut step.outputs));
    for value in of_steps.chain(&mut outputs).chain(captured.iter_mut().map(|(value, _)| value)) {
        *value = numbers[*value];
    }
    Trace { values: kept, captured, steps, outputs, ..trace }
}
