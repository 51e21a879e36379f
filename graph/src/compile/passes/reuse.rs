//! Freeing each value after its last read, and giving its memory to a result of the node that reads it last.

use crate::compile::ir::{Fused, Node, Op, Program};
use wengert_core::backend::fused::{Chain, Instruction, Place, Sink};
use wengert_core::kernel::Pointwise;

/// For each node, the values that are not needed after it.
pub fn last_reads(program: &Program) -> Vec<Vec<usize>> {
    let mut last = Vec::from_iter(program.values.iter().map(|value| Some(value.maker)));
    for (position, node) in program.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|input| last[input.value] = Some(position));
    }
    program.outputs.iter().for_each(|output| last[output.value] = None);
    let mut dying = vec![Vec::new(); program.nodes.len()];
    last.into_iter()
        .enumerate()
        .filter_map(|(value, last)| Some((value, last?)))
        .for_each(|(value, last)| dying[last].push(value));
    dying
}

/// For each result of `node`, the position of the input that it can overwrite, given the `dying` values.
pub fn buffers(program: &Program, node: &Node, dying: &[usize]) -> Vec<Option<usize>> {
    let can_hold = |&position: &usize, output: usize| {
        let input = &node.inputs[position];
        dying.contains(&input.value)
            && !program.maker(input.value).op.is_given()
            && program.is_whole(input)
            && (input.numel(), program.dtype(input)) == (program.numel(output), program.values[output].dtype)
    };
    let only = |position: usize| {
        let is_read_once = node.inputs.iter().filter(|input| input.value == node.inputs[position].value).count() == 1;
        vec![Some(position).filter(|position| is_read_once && can_hold(position, node.outputs[0]))]
    };
    match &node.op {
        &Op::Map(kernel, dtype) if kernel != Pointwise::Copy && program.dtype(&node.inputs[0]) == dtype => only(0),
        Op::Update(_) => only(0),
        Op::MatMul(_) | Op::Activated(..) if node.inputs.len() == 3 => only(2),
        Op::Fused(fused) => {
            let mut taken = Vec::<Option<usize>>::new();
            for (position, &output) in node.outputs.iter().enumerate() {
                let value = |input: usize| node.inputs[input].value;
                let is_free = |&input: &usize| {
                    let others =
                        fused.updated.iter().enumerate().filter(|&(other, _)| other != position).map(|(_, it)| it);
                    others.chain(&taken).flatten().all(|&other| value(other) != value(input))
                };
                let candidates = fused.updated[position].map_or(0..node.inputs.len(), |input| input..input + 1);
                let fits = |input: &usize| {
                    can_hold(input, output)
                        && is_free(input)
                        && reads_as_it_stores(fused, node, value(*input), position)
                };
                taken.push(candidates.into_iter().find(fits));
            }
            taken
        }
        _ => vec![None; node.outputs.len()],
    }
}

/// Whether the kernel reads each element of `value` only in the tile in which it stores that element of `output`.
fn reads_as_it_stores(fused: &Fused, node: &Node, value: usize, output: usize) -> bool {
    let Sink::Store(stored) = &fused.chain.outputs[output].0 else { return false };
    fused.chain.values.iter().all(|load| match &load.instruction {
        Instruction::Load(Place::Input(input), layout) => node.inputs[*input].value != value || layout == stored,
        _ => true,
    })
}

/// The chain of `fused`, reading each input that is `reused` from the output that has taken it over.
pub fn in_place(fused: &Fused, node: &Node, reused: &[Option<usize>]) -> Chain {
    let mut chain = fused.chain.clone();
    for value in &mut chain.values {
        if let Instruction::Load(place, _) = &mut value.instruction
            && let Place::Input(input) = *place
            && let Some(output) =
                reused.iter().position(|it| it.is_some_and(|it| node.inputs[it].value == node.inputs[input].value))
        {
            *place = Place::Output(output);
        }
    }
    chain
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    /// The input that the last kernel overwrites, when it reads an intermediate value from `start` on.
    fn overwritten(start: usize) -> Option<usize> {
        let program = super::super::finish(program(&[&[10, 10]], |p, x| {
            let whole = p.matmul(&x[0], &x[0], None, Product::PLAIN).reshape(&[100]).unwrap();
            let values = p.apply(Exp, &[whole.with(whole.layout.slice(0, start, 50, 1))]);
            vec![p.update(&whole, &whole.layout.slice(0, 10, 50, 1), &values)]
        }));
        super::buffers(&program, program.nodes.last().unwrap(), super::last_reads(&program).last().unwrap())[0]
    }

    #[test]
    fn a_dying_value_is_overwritten_unless_another_tile_still_reads_it() {
        assert!(overwritten(10).is_some());
        assert_eq!(overwritten(11), None);
    }
}
