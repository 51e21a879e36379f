//! Matrix products: batched, broadcast, strided, and with vectors.

use super::*;
use wengert::Complex;
use wengert::ndarray::{Dimension, indices};

/// Rows, inner size and columns: squares, vectors on either side, outer products and long thin ones.
const LARGE: [[usize; 3]; 10] = [
    [67, 70, 65],
    [1, 515, 259],
    [259, 515, 1],
    [3, 300, 131],
    [131, 300, 2],
    [1, 40_003, 1],
    [2, 9_001, 3],
    [200, 1, 201],
    [1_031, 9, 7],
    [5, 9, 1_031],
];

const DTYPES: [DType; 7] =
    [DType::F16, DType::BF16, DType::I8, DType::U8, DType::I64, DType::ComplexF32, DType::ComplexF64];

impl Case {
    fn sides(&mut self) -> [usize; 3] {
        if self.is_large {
            self.choose(&LARGE)
        } else {
            [(); 3].map(|()| self.choose(&[0, 1, 1, 2, 3, 4, 5, 8, 9, 17]))
        }
    }

    fn batch(&mut self, most_dims: usize) -> Vec<usize> {
        let (dims, sizes): (_, &[_]) = if self.is_large { (1, &[1, 2]) } else { (most_dims, &[0, 1, 2, 2, 3, 3]) };
        (0..self.rng.random_range(0..=dims)).map(|_| self.choose(sizes)).collect()
    }
}

/// The products of two arrays of matrices that broadcast to `batch`.
fn product(batch: &[usize], [rows, inner, columns]: [usize; 3], a: &ArrayD<f64>, b: &ArrayD<f64>) -> ArrayD<f64> {
    let flat = |values: &ArrayD<f64>, sides: [usize; 2]| -> Vec<f64> {
        values.broadcast([batch, &sides].concat()).unwrap().iter().copied().collect()
    };
    let (a, b, shape) = (flat(a, [rows, inner]), flat(b, [inner, columns]), [batch, &[rows, columns]].concat());
    let element = |(item, row, column)| {
        (0..inner).map(|k| a[(item * rows + row) * inner + k] * b[(item * inner + k) * columns + column]).sum()
    };
    let positions = indices((IxDyn(batch).size(), rows, columns));
    ArrayD::from_shape_vec(shape, positions.into_iter().map(element).collect()).unwrap()
}

#[test]
fn batches_of_matrices_broadcast() {
    for_each_case(400, 30, |case| {
        let (sides, batch, dtype) = (case.sides(), case.batch(2), case.dtype(&DTYPES));
        let mut batches = [batch.clone(), case.part_of(&batch)];
        batches.shuffle(&mut case.rng);
        let (a, left) = case.operand(&[&batches[0], &sides[..2]].concat(), dtype)?;
        let (b, right) = case.operand(&[&batches[1], &sides[1..]].concat(), dtype)?;
        against(a.matmul(&b)?, product(&batch, sides, &left, &right), dtype)
    });
}

#[test]
fn a_vector_is_a_column_on_the_right_and_a_row_on_the_left() {
    for_each_case(300, 20, |case| {
        let ([rows, inner, columns], batch, dtype) = (case.sides(), case.batch(2), case.dtype(&DTYPES));
        let rows = rows.max(columns);
        let (matrix, left) = case.operand(&[&batch[..], &[rows, inner]].concat(), dtype)?;
        let (vector, right) = case.operand(&[inner], dtype)?;
        let expected = product(&batch, [rows, inner, 1], &left, &right.insert_axis(Axis(1)));
        let actual = if case.rng.random() { matrix.matmul(&vector)? } else { vector.matmul(&matrix.mt()?)? };
        against(actual, expected.remove_axis(Axis(batch.len() + 1)), dtype)
    });
}

#[test]
fn the_added_tensor_broadcasts_and_the_sum_is_rounded_once() {
    for_each_case(300, 16, |case| {
        let (sides, batch, dtype) = (case.sides(), case.rng.random_range(1..3), case.dtype(&FLOATS));
        let (alpha, beta) = (case.choose(&[1.0, 0.5, -2.0, 0.0]), case.choose(&[1.0, 0.25, -3.0, 0.0]));
        let part = case.part_of(&[batch, sides[0], sides[2]]);
        let (added, addend) = case.operand(&part, dtype)?;
        let (a, left) = case.operand(&[batch, sides[0], sides[1]], dtype)?;
        let (b, right) = case.operand(&[batch, sides[1], sides[2]], dtype)?;
        let actual = added.baddbmm_with(&a, &b, BaddbmmOptions::new().alpha(alpha).beta(beta))?;
        against(actual, product(&[batch], sides, &left, &right) * alpha + addend * beta, dtype)
    });
}

#[test]
fn complex_products_are_those_of_their_parts() {
    for_each_case(100, 8, |case| {
        let sides = case.sides();
        let mut complex = |shape: &[usize]| -> Result<_> {
            let (parts, values) = case.tensor(&[shape, &[2]].concat(), DType::F64)?;
            let tensor = parts.select(2, 1)?.mul(Complex::new(0.0, 1.0))?.add(parts.select(2, 0)?)?;
            Ok((case.choose(&Layout::ALL).of(&tensor)?, [0, 1].map(|part| values.index_axis(Axis(2), part).to_owned())))
        };
        let ((a, left), (b, right)) = (complex(&sides[..2])?, complex(&sides[1..])?);
        let of = |first: usize, second: usize| product(&[], sides, &left[first], &right[second]);
        let expected =
            Zip::from(&(of(0, 0) - of(1, 1))).and(&(of(0, 1) + of(1, 0))).map_collect(|&re, &im| Complex::new(re, im));
        Ok((a.matmul(&b)?, expected.into()))
    });
}
