//! Rows of indexing.

use super::*;

pub fn rows() -> Vec<Row> {
    [reads(), writes(), reductions(), embeddings()].into_iter().flatten().collect()
}

type Form = fn(&[Tensor]) -> Result<Tensor>;

/// An op whose in-place form is given too.
fn writing(name: &str, inputs: impl Into<Vec<Input>>, [copy, in_place]: [Form; 2]) -> Row {
    moving(name, inputs, copy).in_place(in_place)
}

fn reads() -> Vec<Row> {
    vec![
        moving("index by ranges", [any([3, 4])], |t| t[0].index(s![-1, ..;-2]))
            .ndarray(|a| moved(&a[0], [2], |[j]| [2, 3 - 2 * j])),
        moving("index by tensors apart", [any([2, 3, 2]), constant([1, 1, 0]), constant([-1, -1, 0])], |t| {
            t[0].index(s![&t[1], .., &t[2]])
        })
        .ndarray(|a| moved(&a[0], [3, 3], |[pick, j]| [[1, 1, 0][pick], j, [1, 1, 0][pick]])),
        moving("index by a mask", [one_to_six(), constant([true, false, true])], |t| t[0].index(s![.., &t[1]]))
            .expect([[1, 3], [4, 6]]),
        moving("index_select", [any([2, 3]), constant([2, 0, 2])], |t| t[0].index_select(-1, &t[1]))
            .ndarray(|a| a[0].select(Axis(1), &[2, 0, 2]))
            .empty_batch(),
        moving("gather", [one_to_six(), constant([[1, 1], [0, 2]])], |t| t[0].gather(1, &t[1]))
            .expect([[2, 2], [4, 6]])
            .empty_batch(),
        moving("take", [one_to_six(), constant([[5, 0], [-1, 2]])], |t| t[0].take(&t[1])).expect([[6, 1], [6, 3]]),
        moving("take_along_dim with a stretched index", [one_to_six(), constant([[-1, 0]])], |t| {
            t[0].take_along_dim(&t[1], 1)
        })
        .expect([[3, 1], [6, 4]]),
        moving("take_along_dim of a stretched tensor", [values([[1.0, 2.0]]), constant([[1], [1], [0]])], |t| {
            t[0].take_along_dim(&t[1], 1)
        })
        .expect([[2], [2], [1]]),
        moving("masked_select", [values([1.0, 2.0]), constant([[true, false], [true, true]])], |t| {
            t[0].masked_select(&t[1])
        })
        .expect([1, 1, 2])
        .any_shape(),
        moving("nonzero", [values([[0.0, 2.0], [3.0, 0.0]])], |t| t[0].nonzero())
            .expect([[0, 1], [1, 0]])
            .any_shape()
            .not_differentiable(),
        row("isin", [one_to_six(), values([[5.0, 0.0], [2.0, 5.0]])], |t| t[0].isin(&t[1]))
            .expect([[false, true, false], [false, true, false]])
            .integers()
            .any_shape()
            .not_differentiable(),
        row("one_hot", [constant([[2], [0]])], |t| t[0].one_hot(-1))
            .expect([[[0, 0, 1]], [[1, 0, 0]]])
            .not_differentiable(),
    ]
}

fn writes() -> Vec<Row> {
    fn adding() -> IndexPutOptions {
        IndexPutOptions::new().accumulate(true)
    }
    fn twice() -> IndexAddOptions {
        IndexAddOptions::new().alpha(2)
    }
    let source = || values([[10.0, 20.0, 30.0], [40.0, 50.0, 60.0]]);
    let items = || [one_to_six(), constant([2, 0, 2]), source()];
    let elements = || [one_to_six(), constant([[1, 1], [2, 0]]), source()];
    vec![
        writing(
            "put",
            [any([2, 3]), constant([4, -1, 1]), any([3])],
            [|t| t[0].put(&t[1], &t[2]), |t| t[0].put_(&t[1], &t[2])],
        )
        .twin(|t| t[0].flatten(..)?.index_copy(0, Tensor::new([4, 5, 1]), &t[2])?.reshape([2, 3])),
        row("index_reduce", [any([2, 3]), constant([2, 0, 2, 2]), any([2, 4])], |t| {
            t[0].index_reduce(1, &t[1], &t[2], ScatterReduction::Mean)
        })
        .twin(|t| t[0].index_add(1, &t[1], &t[2])?.div(Tensor::new([2, 1, 4])))
        .in_place(|t| t[0].index_reduce_(1, &t[1], &t[2], ScatterReduction::Mean))
        .empty_batch(),
        writing(
            "index_put",
            items(),
            [|t| t[0].index_put(s![.., &t[1]], &t[2]), |t| t[0].index_put_(s![.., &t[1]], &t[2])],
        )
        .expect([[20, 2, 30], [50, 5, 60]]),
        writing(
            "index_put that adds",
            items(),
            [
                |t| t[0].index_put_with(s![.., &t[1]], &t[2], adding()),
                |t| t[0].index_put_with_(s![.., &t[1]], &t[2], adding()),
            ],
        )
        .expect([[21, 2, 43], [54, 5, 106]]),
        writing(
            "index_add",
            items(),
            [|t| t[0].index_add_with(1, &t[1], &t[2], twice()), |t| t[0].index_add_with_(1, &t[1], &t[2], twice())],
        )
        .expect([[41, 2, 83], [104, 5, 206]]),
        writing("index_copy", items(), [|t| t[0].index_copy(1, &t[1], &t[2]), |t| t[0].index_copy_(1, &t[1], &t[2])])
            .expect([[20, 2, 30], [50, 5, 60]]),
        writing(
            "index_fill",
            [one_to_six(), constant([2, -1]), values(9.0)],
            [|t| t[0].index_fill(1, &t[1], &t[2]), |t| t[0].index_fill_(1, &t[1], &t[2])],
        )
        .expect([[1, 2, 9], [4, 5, 9]]),
        writing("scatter", elements(), [|t| t[0].scatter(1, &t[1], &t[2]), |t| t[0].scatter_(1, &t[1], &t[2])])
            .expect([[1, 20, 3], [50, 5, 40]])
            .empty_batch(),
        writing(
            "scatter of a number",
            [one_to_six(), constant([[1, 0]])],
            [|t| t[0].scatter(0, &t[1], 9), |t| t[0].scatter_(0, &t[1], 9)],
        )
        .expect([[1, 9, 3], [9, 5, 6]]),
        writing(
            "scatter_add",
            elements(),
            [|t| t[0].scatter_add(1, &t[1], &t[2]), |t| t[0].scatter_add_(1, &t[1], &t[2])],
        )
        .expect([[1, 32, 3], [54, 5, 46]])
        .empty_batch(),
        writing(
            "masked_scatter",
            [one_to_six(), constant([true, false, true]), source()],
            [|t| t[0].masked_scatter(&t[1], &t[2]), |t| t[0].masked_scatter_(&t[1], &t[2])],
        )
        .expect([[10, 2, 20], [30, 5, 40]]),
    ]
}

fn reductions() -> Vec<Row> {
    use ScatterReduction::*;
    let reducing = |words: &str, inputs: [Input; 3], reduction: ScatterReduction, include_self: bool| {
        let options = move || ScatterReduceOptions::new().include_self(include_self);
        let name = format!("scatter_reduce by {reduction:?} {words}, include_self {include_self}");
        row(name, inputs, move |t| t[0].scatter_reduce_with(0, &t[1], &t[2], reduction, options()))
            .in_place(move |t| t[0].scatter_reduce_with_(0, &t[1], &t[2], reduction, options()))
            .integers()
            .any_shape()
    };
    let plain = |reduction, include_self| {
        let inputs = [values([5.0, 7.0, 1.0]), constant([0, 2, 0, 2]), values([1.0, 8.0, 3.0, 6.0])];
        reducing("of distinct values", inputs, reduction, include_self)
    };
    // One zero, two, three, and a zero to which nothing is sent.
    let with_zeros = |include_self| {
        let inputs = [
            values([2.0, 0.0, 0.0, 0.0]),
            constant([0, 0, 1, 1, 2, 2, 2]),
            values([0.0, 3.0, 0.0, 4.0, 0.0, 0.0, 5.0]),
        ];
        reducing("with zeros", inputs, Prod, include_self).expect([0, 0, 0, 0]).complex()
    };
    vec![
        plain(Sum, true).expect([9, 7, 15]).complex(),
        plain(Sum, false).expect([4, 7, 14]).complex(),
        plain(Prod, true).expect([15, 7, 48]).complex(),
        plain(Prod, false).expect([3, 7, 48]).complex(),
        plain(Mean, true).expect([3, 7, 5]).complex(),
        plain(Mean, false).expect([2, 7, 7]).complex(),
        plain(Max, true).expect([5, 7, 8]),
        plain(Max, false).expect([3, 7, 8]),
        plain(Min, true).expect([1, 7, 1]),
        plain(Min, false).expect([1, 7, 6]),
        with_zeros(true),
        with_zeros(false),
    ]
}

fn embeddings() -> Vec<Row> {
    let table = || values([[1.0, 8.0], [3.0, 4.0], [5.0, 6.0]]);
    // The second bag is empty, and the third holds only padding.
    let ragged = |mode: BagMode| {
        let inputs = [constant([0, 1, 2, -2, 2, 2]), table(), constant([0, 3, 3, 4])];
        row(format!("embedding_bag by {mode:?}"), inputs, move |t| {
            t[0].embedding_bag_with(&t[1], EmbeddingBagOptions::new().mode(mode).offsets(&t[2]).padding_idx(1))
        })
    };
    let weighted = |t: &[Tensor]| {
        let options = EmbeddingBagOptions::new().mode(BagMode::Sum).per_sample_weights(&t[3]);
        t[0].embedding_bag_with(&t[1], options.offsets(&t[2]).include_last_offset(true))
    };
    vec![
        moving("embedding", [constant([[2, -1], [0, 2]]), table()], |t| t[0].embedding(&t[1]))
            .expect([[[5, 6], [5, 6]], [[1, 8], [5, 6]]]),
        row("embedding with padding", [constant([2, 0]), table()], |t| {
            t[0].embedding_with(&t[1], EmbeddingOptions::new().padding_idx(-1))
        })
        .twin(|t| Tensor::stack([t[1].select(0, 2)?.detach(), t[1].select(0, 0)?], 0))
        .no_finite_differences("the padding row is read, but gets no gradient"),
        row("embedding_bag", [indices([2, 4], 0..3), any([3, 5])], |t| t[0].embedding_bag(&t[1]))
            .twin(|t| t[0].embedding(&t[1])?.mean(1))
            .empty_batch(),
        ragged(BagMode::Sum).expect([[6, 14], [0, 0], [0, 0], [10, 12]]),
        ragged(BagMode::Mean).expect([[3, 7], [0, 0], [0, 0], [5, 6]]),
        ragged(BagMode::Max).expect([[5, 8], [0, 0], [0, 0], [5, 6]]),
        row(
            "embedding_bag with weights",
            [constant([0, 1, 1]), table(), constant([0, 2, 3]), values([2.0, -1.0, 3.0])],
            weighted,
        )
        .expect([[-1, 12], [9, 12]]),
    ]
}
