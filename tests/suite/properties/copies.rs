//! Moving elements: copies, casts, reshapes and joins.

use super::*;
use wengert::ndarray::concatenate;

#[test]
fn casts_are_those_of_rust() {
    for_each_case(600, 24, |case| {
        let (shape, from, to) = (case.shape(), case.dtype(&all_dtypes()), case.choose(&all_dtypes()));
        let (x, values) = case.operand(&shape, from)?;
        // Only integers wrap: a negative float has no unsigned value.
        let (x, values) =
            if from.is_integer() || from == DType::Bool { (x, values) } else { (x.square()?, values.pow2()) };
        against(x.to(to)?, values, to)
    });
}

#[test]
fn reshape_keeps_row_major_order() {
    for_each_case(400, 16, |case| {
        let (mut shape, dtype) = (case.shape(), case.dtype(&all_dtypes()));
        let (x, values) = case.operand(&shape, dtype)?;
        if shape.len() > 1 && case.rng.random() {
            let dim = case.rng.random_range(1..shape.len());
            shape[dim - 1] *= shape.remove(dim);
        } else {
            shape.shuffle(&mut case.rng);
        }
        let expected = ArrayD::from_shape_vec(&shape[..], values.iter().copied().collect()).unwrap();
        against(x.reshape(shape)?, expected, dtype)
    });
}

#[test]
fn a_copy_into_a_view_broadcasts_casts_and_stays_inside_it() {
    for_each_case(600, 30, |case| {
        let (shape, to) = (case.shape(), case.dtype(&all_dtypes()));
        let (part, from) = (case.part_of(&shape), case.choose(&[to, to, DType::U8, DType::U64, DType::Bool]));
        let (View { tensor, base, mut values, cut }, (source, new)) =
            (case.view(&shape, to)?, case.operand(&part, from)?);
        tensor.copy_(&source)?;
        cut.of(values.view_mut()).assign(&new);
        against(base, values, to)
    });
}

#[test]
fn cat_joins_along_any_dim() {
    for_each_case(300, 8, |case| {
        let (mut shape, dtype) = (case.shape(), case.dtype(&all_dtypes()));
        shape.resize(shape.len().max(1), 2);
        let dim = case.rng.random_range(0..shape.len());
        let (a, left) = case.operand(&shape, dtype)?;
        shape[dim] = case.rng.random_range(0..4);
        let (b, right) = case.operand(&shape, dtype)?;
        let expected = concatenate(Axis(dim), &[right.view(), left.view(), right.view()]).unwrap();
        against(Tensor::cat([&b, &a, &b], dim)?, expected, dtype)
    });
}
