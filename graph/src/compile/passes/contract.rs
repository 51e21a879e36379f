//! Sums of outer products as matrix products, which never hold the outer product. Per-sample gradients are such sums.

use crate::compile::ir::{Op, Program, Ref};
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{DType, Layout, Shape};

/// A smaller product is as quick to fuse.
const LEAST_ELEMENTS: usize = 4096;
const MOST_FACTORS: usize = 16;

#[derive(Clone)]
struct Factor {
    view: Ref,
    divides: bool,
}

impl Factor {
    /// Whether it varies along each dim.
    fn dims(&self) -> Vec<bool> {
        self.view.layout.strides().iter().map(|&stride| stride != 0).collect()
    }
}

pub fn outer_products(program: &Program) -> Program {
    program.rewrite(|new, node, _| {
        let (Op::Sum(dims), [input]) = (&node.op, &node.inputs[..]) else { return None };
        let mut factors = Vec::new();
        (input.numel() >= LEAST_ELEMENTS).then(|| factorize(new, input, &mut factors, MOST_FACTORS))??;
        let sides = split(factors)?;
        Some(vec![contract(new, &sides, input.shape(), dims)])
    })
}

/// Adds the factors of `view` to `factors`, if each of them is broadcast.
fn factorize(program: &Program, view: &Ref, factors: &mut Vec<Factor>, depth: usize) -> Option<()> {
    if view.layout.is_expanded() {
        factors.push(Factor { view: view.clone(), divides: false });
        return (factors.len() <= MOST_FACTORS).then_some(());
    }
    let (maker, dtype, depth) = (program.maker(view.value), program.dtype(view), depth.checked_sub(1)?);
    let Op::Map(kernel, computed) = maker.op else { return None };
    let operand = |input: &Ref| {
        let layout = view.layout.relocate(&program.values[view.value].layout, &input.layout)?;
        ([computed, program.dtype(input)] == [dtype; 2]).then(|| input.with(layout))
    };
    match (kernel, &maker.inputs.iter().map(operand).collect::<Option<Vec<_>>>()?[..]) {
        (Pointwise::Copy, [x]) => factorize(program, x, factors, depth),
        (Pointwise::Square, [x]) => [x, x].into_iter().try_for_each(|x| factorize(program, x, factors, depth)),
        (Pointwise::Mul, both) => both.iter().try_for_each(|x| factorize(program, x, factors, depth)),
        (Pointwise::Div, [x, divisor]) if divisor.layout.is_expanded() => factorize(program, x, factors, depth)
            .map(|()| factors.push(Factor { view: divisor.clone(), divides: true })),
        _ => None,
    }
}

/// The factors as two sides that together vary along every dim. In each, the first factor has the dims of all.
fn split(mut factors: Vec<Factor>) -> Option<[Vec<Factor>; 2]> {
    factors.sort_by_key(|factor| (std::cmp::Reverse(factor.view.layout.unexpanded().numel()), factor.divides));
    let mut sides = [Vec::<Factor>::new(), Vec::new()];
    for factor in factors {
        let covers = |first: &Factor| first.dims().into_iter().zip(factor.dims()).all(|(outer, inner)| outer || !inner);
        sides.iter_mut().find(|side| side.first().is_none_or(covers))?.push(factor);
    }
    let (a, b) = (sides[0].first()?, sides[1].first()?);
    (!a.divides && !b.divides && a.dims().into_iter().zip(b.dims()).all(|(a, b)| a || b)).then_some(sides)
}

/// The sum over `summed` of the product of the two `sides`, which have `shape`.
fn contract(program: &mut Program, sides: &[Vec<Factor>; 2], shape: &[usize], summed: &[usize]) -> Ref {
    let (dtype, [in_a, in_b]) = (program.dtype(&sides[0][0].view), sides.each_ref().map(|side| side[0].dims()));
    let dims = |a, b, is_summed| {
        Vec::from_iter(
            (0..shape.len()).filter(|dim| (in_a[*dim], in_b[*dim], summed.contains(dim)) == (a, b, is_summed)),
        )
    };
    let (batch, rows, columns, inner) =
        (dims(true, true, false), dims(true, false, false), dims(false, true, false), dims(true, true, true));
    let (only_a, only_b) = (dims(true, false, true), dims(false, true, true));
    // The squares of one side alone may overflow `f32` where those of the product do not.
    let wide = if inner.is_empty() { DType::F64 } else { dtype };
    let size = |dims: &[usize]| dims.iter().map(|&dim| shape[dim]).product::<usize>();
    let mut matrices = |side: &[Factor], own: &[usize], [first, second, absent]: [&[usize]; 3]| {
        let first_factor = program.cast(&side[0].view, wide);
        let times = |product, factor: &Factor| {
            program.apply(if factor.divides { Pointwise::Div } else { Pointwise::Mul }, &[product, factor.view.clone()])
        };
        let product = side[1..].iter().fold(first_factor, times);
        let total = program.sum(&product.with(product.layout.unexpanded()), own);
        let order = [&batch, first, second, absent, &only_a, &only_b].concat();
        program.reshape(&total.with(total.layout.permute(&order)), &[size(&batch), size(first), size(second)])
    };
    let (a, b) = (
        matrices(&sides[0], &only_a, [&rows, &inner, &columns]),
        matrices(&sides[1], &only_b, [&inner, &columns, &rows]),
    );
    let product = program.matmul(&a, &b, None, Product::PLAIN);
    let product = program.cast(&product, dtype);
    let product = program.reshape(&product, &[product.numel()]);
    let kept: Shape = (0..shape.len()).map(|dim| if summed.contains(&dim) { 1 } else { shape[dim] }).collect();
    product.with(
        Layout::nested(&kept, &[&batch[..], &rows, &columns, summed].concat()).expect("it is smaller than the input"),
    )
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    fn summed(dims: &[usize], change: impl Fn(&mut Program, Ref) -> Ref) -> Program {
        super::outer_products(&program(&[&[20, 30, 1], &[20, 1, 40]], |p, x| {
            let outer = p.matmul(&x[0], &x[1], None, Product::PLAIN);
            let changed = change(p, outer);
            vec![p.sum(&changed, dims)]
        }))
    }

    #[test]
    fn a_sum_over_samples_is_one_product() {
        assert_eq!(ops(summed(&[0], |_, outer| outer)), ["MatMul"]);
    }

    #[test]
    fn a_squared_norm_never_holds_the_outer_product() {
        let program = super::super::prune(summed(&[1, 2], |p, outer| p.apply(Square, &[outer])));
        assert!((0..program.values.len()).all(|value| program.numel(value) <= 20 * 40));
    }

    #[test]
    fn a_sum_of_anything_else_stays() {
        assert_eq!(ops(summed(&[0], |p, outer| p.apply(Exp, &[outer]))), ["Mul", "Exp", "Sum"]);
    }
}
