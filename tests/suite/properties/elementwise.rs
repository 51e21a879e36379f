//! Elementwise ops, with broadcasting, mixed dtypes and targets that are views.

use super::*;

type Binary = (fn(&Tensor, &Tensor) -> Result<Tensor>, fn(&Tensor, &Tensor) -> Result<Tensor>, fn(f64, f64) -> f64);

const BINARY: [Binary; 3] = [
    (|a, b| a.add(b), |a, b| a.add_(b), |a, b| a + b),
    (|a, b| a.mul(b), |a, b| a.mul_(b), |a, b| a * b),
    (|a, b| a.maximum(b), |a, b| a.maximum_(b), f64::max),
];

fn zipped(shape: &[usize], a: &ArrayD<f64>, b: &ArrayD<f64>, op: impl Fn(f64, f64) -> f64) -> ArrayD<f64> {
    Zip::from(a.broadcast(shape).unwrap()).and_broadcast(b).map_collect(|&a, &b| op(a, b))
}

#[test]
fn unary_ops_visit_each_element() {
    for_each_case(300, 12, |case| {
        let (shape, dtype) = (case.shape(), case.dtype(&[real_dtypes(), COMPLEX.to_vec()].concat()));
        let (x, values) = case.operand(&shape, dtype)?;
        against(x.square()?, values.mapv(|x| x * x), dtype)
    });
}

#[test]
fn binary_ops_broadcast() {
    for_each_case(600, 20, |case| {
        let (shape, dtype, (op, _, on_numbers)) = (case.shape(), case.dtype(&real_dtypes()), case.choose(&BINARY));
        let part = case.part_of(&shape);
        let ((a, left), (b, right)) = (case.operand(&shape, dtype)?, case.operand(&part, dtype)?);
        let actual = if case.rng.random() { op(&a, &b)? } else { op(&b, &a)? };
        against(actual, zipped(&shape, &left, &right, on_numbers), dtype)
    });
}

#[test]
fn operands_of_other_dtypes_are_cast_on_the_way() {
    for_each_case(300, 12, |case| {
        let (shape, float, other) = (case.shape(), case.dtype(&FLOATS), case.choose(&INTEGERS));
        let part = case.part_of(&shape);
        let ((a, left), (b, right)) = (case.operand(&shape, other)?, case.operand(&part, float)?);
        match case.rng.random() {
            true => against(a.sub(&b)?, zipped(&shape, &left, &right, |a, b| a - b), float),
            false => against(a.lt(&b)?, zipped(&shape, &left, &right, |a, b| (a < b).into()), DType::Bool),
        }
    });
}

#[test]
fn three_operands_keep_in_step() {
    for_each_case(300, 10, |case| {
        let (shape, dtype) = (case.shape(), case.dtype(&all_dtypes()));
        let parts = [case.part_of(&shape), case.part_of(&shape)];
        let (condition, flags) = case.operand(&shape, DType::Bool)?;
        let ((a, left), (b, right)) = (case.operand(&parts[0], dtype)?, case.operand(&parts[1], dtype)?);
        let expected = Zip::from(&flags).and_broadcast(&left).and_broadcast(&right);
        against(
            condition.where_cond(&a, &b)?,
            expected.map_collect(|&flag, &a, &b| if flag == 1.0 { a } else { b }),
            dtype,
        )
    });
}

#[test]
fn a_write_changes_its_view_and_nothing_else_in_the_base() {
    for_each_case(600, 20, |case| {
        let (shape, dtype, (_, op_, on_numbers)) = (case.shape(), case.dtype(&real_dtypes()), case.choose(&BINARY));
        let (part, other) = (case.part_of(&shape), if dtype.is_float() { case.dtype(&real_dtypes()) } else { dtype });
        let (View { tensor, base, mut values, cut }, (b, right)) =
            (case.view(&shape, dtype)?, case.operand(&part, other)?);
        op_(&tensor, &b)?;
        cut.of(values.view_mut()).zip_mut_with(&right, |a, &b| *a = on_numbers(*a, b));
        against(base, values, dtype)
    });
}

/// A vector body and a scalar tail must agree to the bit, or a result would depend on where its element lies.
#[test]
fn an_inexact_result_does_not_depend_on_the_layout() {
    for_each_case(200, 10, |case| {
        let ops = [Tensor::exp, Tensor::tanh, Tensor::sin, Tensor::sigmoid, Tensor::erf, Tensor::log];
        let op = case.choose(&ops);
        let (shape, dtype) = (case.shape(), case.dtype(&FLOATS));
        let (x, values) = case.operand(&shape, dtype)?;
        let alone = |value| op(&Tensor::new(value).to(dtype)?)?.item();
        let table = (-7..8).map(alone).collect::<Result<Vec<f64>>>()?;
        against(op(&x)?, values.mapv(|x| table[(x + 7.0) as usize]), dtype)
    });
}

/// Such a result is written past the caches, a line at a time, and these rows start anywhere in a line.
#[test]
fn huge_results_are_whole() -> Result<()> {
    let (rows, cols) = (1400, 3001);
    let row = Tensor::arange(0..cols, DType::F64)?;
    let column = Tensor::arange(0..rows, DType::F64)?.mul(cols)?.unsqueeze(1)?;
    let counting = Tensor::arange(0..rows * cols, DType::F64)?.reshape([rows, cols])?;
    let sum = column.add(&row)?;
    assert!(sum.eq(&counting)?.all(..)?.item::<bool>()?);
    assert!(sum.sub(&row)?.eq(&column)?.all(..)?.item::<bool>()?);
    assert!(sum.addcmul(&counting, &sum)?.eq(counting.square()?.add_(&sum)?)?.all(..)?.item::<bool>()?);
    Ok(())
}
