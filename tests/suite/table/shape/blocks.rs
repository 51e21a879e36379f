//! Rows of ops that cut tensors, assemble them from parts, or list positions.

use super::*;

fn positions(name: &str, list: impl Fn(Device) -> Result<Tensor> + 'static) -> Row {
    row(name, [any([1])], move |t| list(t[0].device())).not_differentiable()
}

pub fn rows() -> Vec<Row> {
    let pairs = |indices: [[i64; 2]; 3]| move |t: &[Tensor]| t[0].take(Tensor::new(indices));
    vec![
        moving("tensor_split", [any([2, 4])], |t| t[0].tensor_split(3, 1))
            .twin(|t| t[0].split_with_sizes([2, 1, 1], 1))
            .empty_batch(),
        moving("tensor_split_at", [any([2, 4])], |t| t[0].tensor_split_at([1, -1, 9], 1))
            .twin(|t| t[0].split_with_sizes([1, 2, 1, 0], 1))
            .empty_batch(),
        moving("select_scatter", [any([2, 3]), any([2])], |t| t[0].select_scatter(&t[1], 1, -1))
            .twin(|t| Tensor::cat([t[0].narrow(1, 0, 2)?, t[1].unsqueeze(1)?], 1))
            .empty_batch(),
        moving("diagonal_scatter", [any([3, 3]), any([3])], |t| t[0].diagonal_scatter(&t[1]))
            .twin(|t| Tensor::eye(3, DType::Bool)?.where_cond(&t[1], &t[0])),
        moving("block_diag", [any([3, 2]), any([2])], |t| Tensor::block_diag(t))
            .twin(|t| Tensor::cat([t[0].pad([0, 2])?, t[1].pad([2, 0])?.unsqueeze(0)?], 0)),
        moving("cartesian_prod", [any([3]), any([2])], |t| Tensor::cartesian_prod(t))
            .twin(|t| Tensor::stack([t[0].repeat_interleave(2, 0)?, t[1].repeat(3)?], 1)),
        moving("combinations", [any([3])], |t| t[0].combinations(2)).twin(pairs([[0, 1], [0, 2], [1, 2]])),
        moving("combinations with replacement", [any([2])], |t| {
            t[0].combinations_with(2, CombinationsOptions::new().with_replacement(true))
        })
        .twin(pairs([[0, 0], [0, 1], [1, 1]])),
        positions("tril_indices", |on| Tensor::tril_indices_with(3, 2, on, TrilOptions::new().diagonal(-1)))
            .expect([[1, 2, 2], [0, 0, 1]]),
        positions("triu_indices", |on| Tensor::triu_indices(2, 3, on)).expect([[0, 0, 0, 1, 1], [0, 1, 2, 1, 2]]),
        row("unravel_index", [constant([0, 7, 23])], |t| t[0].unravel_index([2, 3, 4]))
            .expect([0, 0, 1])
            .expect([0, 1, 2])
            .expect([0, 3, 3])
            .not_differentiable(),
    ]
}
