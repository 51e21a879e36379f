//! Letting a matrix product add a bias, accumulate onto a value that nothing else reads, and apply an activation.

use crate::compile::ir::{Node, Op, Program};
use wengert_core::kernel::{Pointwise, Product};

pub fn absorb_addends(program: &Program) -> Program {
    let uses = program.uses();
    program.rewrite(|new, node, old| {
        let &Op::Map(Pointwise::Add, dtype) = &node.op else { return None };
        let result = &program.values[old.outputs[0]];
        (result.dtype == dtype && node.inputs.iter().all(|input| new.dtype(input) == dtype)).then_some(())?;
        // Of two products the later one moves, so the inputs of the other can be freed.
        let later = usize::from(node.inputs[1].value > node.inputs[0].value);
        [[later, 1 - later], [1 - later, later]].into_iter().find_map(|[own, other]| {
            let (view, addend) = (&node.inputs[own], &node.inputs[other]);
            let Node { op: Op::MatMul(Product { alpha, .. }), inputs, phase, .. } = new.maker(view.value).clone()
            else {
                return None;
            };
            let is_free =
                inputs.len() == 2 && phase == node.phase && new.is_whole(view) && uses[old.inputs[own].value] == 1;
            let dies = new.is_whole(addend) && uses[old.inputs[other].value] == 1;
            (is_free && (dies || addend.layout.is_expanded())).then_some(())?;
            let addend = addend.reshape(new.values[view.value].layout.shape())?;
            let sum = new.matmul(&inputs[0], &inputs[1], Some(&addend), Product { alpha, beta: 1.into() });
            Some(vec![sum.with(result.layout.clone())])
        })
    })
}

/// It runs after fusion, and so takes only the activations that are in no chain.
pub fn absorb_activations(program: &Program) -> Program {
    let uses = program.uses();
    program.rewrite(|new, node, old| {
        let (&Op::Map(kernel, dtype), [view]) = (&node.op, &node.inputs[..]) else { return None };
        let (result, value) = (&program.values[old.outputs[0]], new.values[view.value].clone());
        let Node { op: Op::MatMul(product), inputs, .. } = new.maker(view.value).clone() else { return None };
        // The product moves to the activation's place, which would keep its inputs alive past any node between them.
        let is_next = new.nodes[value.maker + 1..].iter().all(|between| between.op.is_given());
        let fits = kernel != Pointwise::Copy && [value.dtype, result.dtype] == [dtype; 2] && new.is_whole(view);
        (is_next && fits && uses[old.inputs[0].value] == 1).then(|| {
            vec![
                new.push_one(Op::Activated(product, kernel), inputs, value.layout.shape(), dtype)
                    .with(result.layout.clone()),
            ]
        })
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn a_layer_is_one_kernel() {
        let layer = program(&[&[4, 5], &[5, 6], &[6]], |p, x| {
            let sum = p.matmul(&x[0], &x[1], Some(&x[2]), Product::ADDED);
            vec![p.apply(Relu, &[sum])]
        });
        assert_eq!(ops(super::absorb_activations(&layer)), ["fused(MatMulAdd, Relu)"]);
    }

    #[test]
    fn a_bias_is_added_by_a_product_that_has_no_other_reader() {
        for (is_shared, expected) in [(false, &["MatMulAdd"][..]), (true, &["MatMul", "Add"])] {
            let program = program(&[&[4, 5], &[5, 6], &[6]], |p, x| {
                let product = p.matmul(&x[0], &x[1], None, Product::PLAIN);
                let sum = p.apply(Add, &[product.clone(), x[2].expand(&[4, 6])]);
                [sum].into_iter().chain(is_shared.then_some(product)).collect()
            });
            assert_eq!(ops(super::absorb_addends(&program)), expected);
        }
    }
}
