//! Rows of products, decompositions and Fourier transforms.

use super::*;

pub fn rows() -> Vec<Row> {
    vec![
        row("matmul", [any([2, 3]), any([3, 4])], |t| t[0].matmul(&t[1]))
            .twin(|t| t[0].unsqueeze(2)?.mul(&t[1])?.sum(1))
            .complex()
            .integers()
            .empty_batch(),
    ]
}
