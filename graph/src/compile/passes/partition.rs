//! Splitting a joint program into forward and backward, and fitting backward to the cotangents that a pass has.

use super::{identities, prune};
use crate::compile::ir::{Node, Op, Phase, Program, Ref, Value};

/// Zeros in the place of the results of a `node` of `old`.
fn blanks(new: &mut Program, old: &Program, node: &Node) -> Vec<Ref> {
    let zeros = |value: &Value| {
        new.device = value.device;
        new.zeros(value.layout.shape(), value.dtype)
    };
    node.outputs.iter().map(|&output| &old.values[output]).map(zeros).collect()
}

/// The forward program, which gives the first `results` outputs of `joint` and then the saved values; and the backward
/// program, which takes that many `cotangents` and then the saved values, and gives the other outputs.
pub fn partition(joint: &Program, results: usize, cotangents: usize) -> (Program, Program) {
    let is_backward = |node: &Node| node.phase == Phase::Backward;
    let read = joint
        .nodes
        .iter()
        .filter(|node| is_backward(node))
        .flat_map(|node| &node.inputs)
        .chain(&joint.outputs[results..]);
    let mut saved = Vec::from_iter(read.map(|input| input.value));
    saved.retain(|&value| !is_backward(joint.maker(value)) && !joint.maker(value).op.is_constant());
    saved.sort_unstable();
    saved.dedup();

    let outputs =
        joint.outputs[..results].iter().cloned().chain(saved.iter().map(|&value| joint.whole(value))).collect();
    let forward = Program { outputs, ..joint.clone() }
        .rewrite(|new, node, old| is_backward(node).then(|| blanks(new, joint, old)));
    let backward = Program { outputs: joint.outputs[results..].to_vec(), ..joint.clone() }.rewrite(|new, node, old| {
        let stand_in = |&output: &usize| {
            let (shape, dtype) = (joint.values[output].layout.shape(), joint.values[output].dtype);
            new.device = joint.values[output].device;
            match saved.binary_search(&output) {
                Ok(position) => new.push_one(Op::Input(cotangents + position), Vec::new(), shape, dtype),
                Err(_) => new.zeros(shape, dtype),
            }
        };
        (!is_backward(node) && !node.op.is_constant()).then(|| old.outputs.iter().map(stand_in).collect())
    });
    (prune(forward), prune(backward))
}

/// `backward` for a pass in which only the `given` cotangents exist, and the positions of the outputs that it keeps:
/// those that are `needed` and that such a cotangent reaches.
pub fn restrict(backward: &Program, given: &[bool], needed: &[bool]) -> (Program, Vec<usize>) {
    // For each value, `None` if it depends on no cotangent, and otherwise whether it depends on a given one.
    let mut reached = vec![None; backward.values.len()];
    for node in &backward.nodes {
        let own = match node.op {
            Op::Input(position) => given.get(position).copied(),
            _ => node.inputs.iter().filter_map(|input| reached[input.value]).max(),
        };
        node.outputs.iter().for_each(|&output| reached[output] = own);
    }
    let is_absent = |&value: &usize| reached[value] == Some(false);
    let kept = Vec::from_iter(
        (0..needed.len()).filter(|&output| needed[output] && !is_absent(&backward.outputs[output].value)),
    );
    let outputs = kept.iter().map(|&output| backward.outputs[output].clone()).collect();
    // Backward is linear in the cotangents, so what only absent ones reach is zero.
    let program = Program { outputs, ..backward.clone() };
    let program =
        program.rewrite(|new, _, old| old.outputs.first().is_some_and(is_absent).then(|| blanks(new, backward, old)));
    (identities::skip(&program), kept)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    /// Two results of one input, and their gradient.
    fn parts() -> (Program, Program) {
        let joint = program(&[&[3]], |p, x| {
            let results = [p.apply(Exp, x), p.apply(Tanh, x)];
            p.phase = Phase::Backward;
            let [g, h] = [0, 1].map(|position| p.push_one(Op::Input(position), Vec::new(), &[3], F32));
            let terms = [p.apply(Mul, &[g, results[0].clone()]), p.apply(TanhGrad, &[h, results[1].clone()])];
            [&results[..], &[p.apply(Add, &terms)]].concat()
        });
        super::partition(&joint, 2, 2)
    }

    #[test]
    fn forward_hands_backward_what_it_reads() {
        let (forward, backward) = parts();
        assert_eq!(forward.outputs[..2], forward.outputs[2..]);
        assert_eq!([ops(forward), ops(backward)], [&["Exp", "Tanh"][..], &["Mul", "TanhGrad", "Add"]]);
    }

    #[test]
    fn an_absent_cotangent_costs_nothing() {
        assert_eq!(ops(super::restrict(&parts().1, &[false, true], &[true]).0), ["TanhGrad"]);
        assert_eq!(super::restrict(&parts().1, &[false, false], &[true]).1, [0; 0]);
    }
}
