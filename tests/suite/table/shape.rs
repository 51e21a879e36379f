//! Rows of creation, views and indexing.

use super::*;

pub fn rows() -> Vec<Row> {
    vec![
        row("t", [any([2, 3])], |t| t[0].t()).ndarray(|a| a[0].t().to_owned()).complex().integers().any_shape(),
        row("gather", [values([[1.0, 2.0], [3.0, 4.0]]), constant([[1i64, 1], [0, 1]])], |t| t[0].gather(1, &t[1]))
            .expect([[2, 2], [3, 4]]),
    ]
}
