//! Constant folding.

use crate::compile::evaluate::{evaluate, view_of};
use crate::compile::ir::{Op, Program, Ref};
use wengert_core::{Array, Device};
use wengert_cpu::Cpu;

/// A larger constant is computed in each call, so that a program holds little memory between calls.
const MOST_ELEMENTS: usize = 1 << 18;
/// How many elements the pass may compute in all, since it holds them until it ends.
const BUDGET: usize = 1 << 22;

/// Computes the nodes that read only constants. One that fails is left to fail when the program runs.
pub fn fold(program: &Program) -> Program {
    let mut spent = 0;
    program.rewrite(|new, node, old| {
        let is_pure = match &node.op {
            Op::Call(call) => {
                let is_local = |&output: &usize| program.values[output].device == Device::Cpu;
                call.step.is_primitive() && !node.op.has_effect() && old.outputs.iter().all(is_local)
            }
            op => !op.is_given(),
        };
        let elements: usize = old.outputs.iter().map(|&output| program.numel(output)).sum();
        if !is_pure || elements > MOST_ELEMENTS || (elements > 1 && spent > BUDGET) {
            return None;
        }
        let known = |input: &Ref| match &new.maker(input.value).op {
            Op::Constant(array) => Some(array.clone()),
            Op::Zero => Some(Array::scalar(0.into(), new.dtype(input))),
            _ => None,
        };
        let arrays = node.inputs.iter().map(known).collect::<Option<Vec<_>>>()?;
        let (operand, mut results) = (|input: usize| view_of(&arrays[input], &node.inputs[input].layout), Vec::new());
        evaluate(&Cpu, program, old, operand, None, |_, array| results.push(array)).ok()?;
        spent += elements;
        let constant = |(array, &output): (&Array, &usize)| {
            new.constant(view_of(array, &program.values[output].layout).into_owned())
        };
        Some(results.iter().zip(&old.outputs).map(constant).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn arithmetic_on_numbers_is_done_once() {
        let folded = super::fold(&program(&[&[3]], |p, x| {
            let numbers = [p.full(3.into(), &[3], F32), p.full(4.into(), &[3], F32)];
            let quotient = p.apply(Div, &numbers);
            vec![p.apply(Mul, &[x[0].clone(), quotient])]
        }));
        assert_eq!(folded.number(&folded.nodes.last().unwrap().inputs[1]), Some(0.75.into()));
        assert_eq!(ops(folded), ["Mul"]);
    }
}
