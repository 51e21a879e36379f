//! Skipping the ops that change nothing: multiplications by one or by an identity matrix, and additions of a zero
//! tangent or gradient.
//!
//! An elementwise product with zero stays, since it is NaN for an infinite operand.

use crate::compile::ir::{Op, Program, Ref};
use wengert_core::kernel::Pointwise::{Add, Div, Mul, Sub};

pub fn skip(program: &Program) -> Program {
    program.rewrite(|new, node, old| {
        let [a, b] = &node.inputs[..] else { return None };
        let (kernel, dtype) = match node.op {
            Op::Map(kernel, dtype) => (kernel, dtype),
            Op::MatMul(product) if product.alpha.is(1.0) => {
                return [[a, b], [b, a]]
                    .into_iter()
                    .find(|[it, _]| is_identity(new, it))
                    .map(|[_, kept]| vec![kept.clone()]);
            }
            _ => return None,
        };
        // A complex product with one is NaN where the other part is infinite.
        let is_one = |view: &Ref| !dtype.is_complex() && new.number(view).is_some_and(|number| number.is(1.0));
        let kept = match kernel {
            Mul | Div if is_one(b) => a,
            Mul if is_one(a) => b,
            Add | Sub if new.is_zero(b) => a,
            Add if new.is_zero(a) => b,
            _ => return None,
        };
        ([new.dtype(kept), program.values[old.outputs[0]].dtype] == [dtype; 2]).then(|| vec![kept.clone()])
    })
}

/// Whether `view` is a constant identity matrix, as the basis of a Jacobian is.
fn is_identity(program: &Program, view: &Ref) -> bool {
    let (Op::Constant(array), &[rows, columns]) = (&program.maker(view.value).op, view.shape()) else { return false };
    let is_right = |(position, offset): (usize, usize)| {
        array.at(array.layout().offset() + offset).is(f64::from(position / columns == position % columns))
    };
    rows == columns && view.layout.offsets().enumerate().all(is_right)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn ones_and_zeros_drop_out_unless_they_can_change_the_result() {
        let program = program(&[&[3]], |p, x| {
            let (one, zeros, x) = (p.full(1.into(), &[3], F32), p.zeros(&[3], F32), x[0].clone());
            let same = p.apply(Mul, &[one.clone(), x.clone()]);
            let same = p.apply(Add, &[same, zeros.clone()]);
            vec![p.apply(Mul, &[same, zeros]), p.map(Div, [F64; 2], &[x, one])]
        });
        assert_eq!(ops(super::skip(&program)), ["Mul", "Div"]);
    }

    #[test]
    fn only_the_identity_matrix_drops_out_of_a_product() {
        for (corner, products) in [(0f32, 0), (1.0, 1)] {
            let program = program(&[&[2, 3]], |p, x| {
                let matrix = p.constant(wengert_core::Array::from_slice(&[1.0, 0.0, corner, 1.0], &[2, 2]).unwrap());
                vec![p.matmul(&matrix, &x[0], None, Product::PLAIN)]
            });
            assert_eq!(ops(super::skip(&program)).len(), products);
        }
    }
}
