//! Dropping the writes to a window that are only read back or overwritten.

use crate::compile::ir::{Node, Op, Program, Ref};

pub fn simplify(program: &Program) -> Program {
    let is_needed = needed_updates(program);
    program.rewrite(|new, node, old| {
        let forwarded = |(input, old): (&Ref, &Ref)| {
            as_written(new, input).filter(|_| !is_needed[old.value]).unwrap_or_else(|| input.clone())
        };
        let inputs = Vec::from_iter(node.inputs.iter().zip(&old.inputs).map(forwarded));
        let result = &program.values[old.outputs.first().copied()?];
        let rewritten = match &node.op {
            Op::Update(window) if new.is_whole(&inputs[0]) => match new.maker(inputs[0].value).clone() {
                _ if inputs[1] == inputs[0].with(window.clone()) => Some(inputs[0].clone()),
                Node { op: Op::Update(earlier), inputs: before, .. }
                    if earlier == *window && !is_needed[old.inputs[0].value] =>
                {
                    Some(new.update(&before[0], window, &inputs[1]))
                }
                _ => None,
            },
            _ => None,
        };
        let whole = rewritten.map(|whole| new.reshape(&whole, result.layout.shape()));
        Some(whole.map_or_else(|| new.push_like(program, old, inputs), |whole| vec![whole]))
    })
}

/// For each value, whether anything needs more of it than a window that has just been written. If so, that window is
/// read from the value too, and the written values need no memory of their own.
fn needed_updates(program: &Program) -> Vec<bool> {
    let mut is_needed = vec![false; program.values.len()];
    program.outputs.iter().for_each(|output| is_needed[output.value] = true);
    for node in &program.nodes {
        for (position, input) in node.inputs.iter().enumerate() {
            let is_overwritten = match (&node.op, &program.maker(input.value).op) {
                (Op::Update(window), Op::Update(earlier)) => position == 0 && window == earlier,
                _ => false,
            };
            is_needed[input.value] |= !is_overwritten && as_written(program, input).is_none();
        }
    }
    is_needed
}

/// The values that were written to the window that `view` shows, if it shows one.
fn as_written(program: &Program, view: &Ref) -> Option<Ref> {
    let Node { op: Op::Update(window), inputs, .. } = program.maker(view.value) else { return None };
    (view.numel() == window.numel())
        .then(|| view.layout.relocate(window, &inputs[1].layout))?
        .map(|it| inputs[1].with(it))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn a_window_is_read_from_what_was_written_to_it() {
        let program = program(&[&[10], &[3]], |p, x| {
            let window = x[0].layout.slice(0, 2, 3, 2);
            let updated = p.update(&x[0], &window, &x[1]);
            vec![p.apply(Exp, &[updated.with(window)])]
        });
        assert_eq!(ops(super::simplify(&program)), ["Exp"]);
    }
}
