//! Common subexpression elimination. It stays within a phase, so that it does not undo a checkpoint.

use crate::compile::ir::{Node, Op, Program};
use rustc_hash::FxHashMap;

pub fn merge(program: &Program) -> Program {
    let mut earlier = FxHashMap::<_, Vec<usize>>::default();
    program.rewrite(|new, node, old| {
        let bits = match &node.op {
            Op::Constant(array) if array.numel() == 1 => Some(format!("{:?}", array.first())),
            Op::Zero => None,
            _ if node.inputs.is_empty() || node.op.has_effect() => return None,
            _ => None,
        };
        let read = Vec::from_iter(node.inputs.iter().map(|input| (input.value, input.layout.offset())));
        let candidates = earlier.entry((node.phase, read, bits)).or_default();
        let is_same = |other: &&Node| {
            let results =
                other.outputs.iter().map(|&it| &new.values[it]).zip(old.outputs.iter().map(|&it| &program.values[it]));
            other.inputs == node.inputs
                && other.outputs.len() == old.outputs.len()
                && results.into_iter().all(|(a, b)| (a.dtype, a.device) == (b.dtype, b.device) && a.layout == b.layout)
                && same_op(&other.op, &node.op)
        };
        let found = candidates.iter().map(|&position| &new.nodes[position]).find(is_same);
        if found.is_none() {
            candidates.push(new.nodes.len());
        }
        Some(found?.outputs.iter().map(|&output| new.whole(output)).collect())
    })
}

/// Constants have been compared by their numbers already.
fn same_op(a: &Op, b: &Op) -> bool {
    match (a, b) {
        (Op::Constant(_), Op::Constant(_)) | (Op::Zero, Op::Zero) => true,
        (Op::Map(a, dtype), Op::Map(b, other)) => (a, dtype) == (b, other),
        (Op::Sum(a), Op::Sum(b)) => a == b,
        (Op::MatMul(a), Op::MatMul(b)) => (a.alpha, a.beta) == (b.alpha, b.beta),
        (Op::Update(a), Op::Update(b)) => a == b,
        (Op::Call(a), Op::Call(b)) => {
            a.step.is_primitive()
                && a.step.op() == b.step.op()
                && a.step.sizes == b.step.sizes
                && a.layouts == b.layouts
                && a.step.kind.matches(&b.step.kind)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn equal_work_is_done_once_in_each_phase() {
        let program = program(&[&[3]], |p, x| {
            let mut scaled = |phase, factor: f64| {
                p.phase = phase;
                let factor = p.full(factor.into(), &[3], F32);
                p.apply(Mul, &[x[0].clone(), factor])
            };
            [(Phase::Forward, 0.0), (Phase::Forward, 0.0), (Phase::Forward, -0.0), (Phase::Backward, 0.0)]
                .map(|(phase, factor)| scaled(phase, factor))
                .into()
        });
        let merged = super::merge(&program);
        assert_eq!(merged.outputs[0], merged.outputs[1]);
        assert_eq!(ops(merged).len(), 3);
    }
}
