//! Dead code elimination.

use crate::compile::ir::{Program, Value};

/// `program` without the nodes that have no effect and lead to no output.
pub fn prune(mut program: Program) -> Program {
    let mut is_live = vec![false; program.values.len()];
    program.outputs.iter().for_each(|output| is_live[output.value] = true);
    let mut nodes = Vec::new();
    for node in std::mem::take(&mut program.nodes).into_iter().rev() {
        if node.op.has_effect() || node.outputs.iter().any(|&output| is_live[output]) {
            node.inputs.iter().for_each(|input| is_live[input.value] = true);
            nodes.push(node);
        }
    }
    let (mut values, mut numbers) = (Vec::new(), vec![usize::MAX; program.values.len()]);
    for (maker, mut node) in nodes.into_iter().rev().enumerate() {
        node.inputs.iter_mut().for_each(|input| input.value = numbers[input.value]);
        for output in &mut node.outputs {
            values.push(Value { maker, ..program.values[*output].clone() });
            numbers[*output] = values.len() - 1;
            *output = values.len() - 1;
        }
        program.nodes.push(node);
    }
    program.outputs.iter_mut().for_each(|output| output.value = numbers[output.value]);
    Program { values, ..program }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn only_what_leads_to_an_output_stays() {
        let program = program(&[&[3]], |p, x| {
            let unused = p.apply(Exp, x);
            p.apply(Sin, &[unused]);
            vec![p.apply(Cos, x)]
        });
        assert_eq!(ops(program), ["Cos"]);
    }
}
