//! Rows of the elementwise ops.

use super::*;

pub fn rows() -> Vec<Row> {
    vec![
        row("sin", [any([2, 3])], |t| t[0].sin()).unary(f64::sin).in_place(|t| t[0].sin_()).complex().any_shape(),
        row("mul", [any([2, 3]), any([3])], |t| t[0].mul(&t[1]))
            .binary(|a, b| a * b)
            .complex_elementwise(|z| z[0] * z[1])
            .in_place(|t| t[0].mul_(&t[1]))
            .integers()
            .any_shape(),
        row("lt", [any([2, 3]), any([3])], |t| t[0].lt(&t[1]))
            .binary(|a, b| f64::from(a < b))
            .in_place(|t| t[0].lt_(&t[1]))
            .not_differentiable(),
    ]
}
