//! Rows of reductions, scans and sorting.

use super::*;
use wengert::ndarray::Axis;

pub fn rows() -> Vec<Row> {
    vec![
        row("sum", [any([2, 3])], |t| t[0].sum(1)).ndarray(|a| a[0].sum_axis(Axis(1))).complex().integers(),
        row("argmax", [values([1.0, 3.0, 2.0])], |t| t[0].argmax(0)).expect(1).not_differentiable(),
    ]
}
