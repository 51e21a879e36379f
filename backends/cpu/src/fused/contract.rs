//! Merging a product into the sum or the product that reads it. One loop then does both, and rounds as the two do.

use smallvec::smallvec;
use wengert_core::DType;
use wengert_core::backend::fused::{Chain, Instruction, Value};
use wengert_core::kernel::Pointwise::{Add, AddProduct, Mul, MulScaled};

/// How often each value is read on the way to an output.
pub(super) fn uses(chain: &Chain) -> Vec<usize> {
    let mut uses = vec![0; chain.values.len()];
    chain.outputs.iter().for_each(|&(_, value)| uses[value] += 1);
    for (number, value) in chain.values.iter().enumerate().rev() {
        if uses[number] > 0 {
            value.instruction.operands().iter().for_each(|&operand| uses[operand] += 1);
        }
    }
    uses
}

/// Turns `a + b * c` and `a * (b * c)` into one instruction each.
pub(super) fn products(chain: &mut Chain) {
    let uses = uses(chain);
    for number in 0..chain.values.len() {
        let Instruction::Map(outer @ (Add | Mul), dtype @ (DType::F32 | DType::F64), ref terms) =
            chain.values[number].instruction
        else {
            continue;
        };
        let contracted =
            [[0, 1], [1, 0]].into_iter().find_map(|[own, other]| match &chain.values[*terms.get(own)?] {
                Value { instruction: Instruction::Map(Mul, inner, factors), dtype: result, .. }
                    if uses[terms[own]] == 1 && [*inner, *result] == [dtype; 2] =>
                {
                    Some(smallvec![*terms.get(other)?, factors[0], *factors.get(1)?])
                }
                _ => None,
            });
        if let Some(operands) = contracted {
            chain.values[number].instruction =
                Instruction::Map(if outer == Add { AddProduct } else { MulScaled }, dtype, operands);
        }
    }
}
