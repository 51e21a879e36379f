use super::*;
use wengert::{rng_state, set_rng_state};

const SQUARE: &[usize] = &[3, 3];

fn diagonal(a: &ArgSampler) -> DiagonalOptions {
    a.maybe(DiagonalOptions::new().offset(a.int(-2..=2)), |o| o.dim1(a.dim()).dim2(a.dim()))
}

fn reduction(a: &ArgSampler) -> ScatterReduction {
    use ScatterReduction::*;
    a.one_of([Sum, Prod, Mean, Max, Min])
}

macro_rules! lookup {
    ($a:ident, $options:ident) => {{
        let options = $a.maybe($options::new().scale_grad_by_freq($a.flag()), |o| o.padding_idx($a.int(-2..=2)));
        $a.maybe(options, |o| o.max_norm($a.fraction()).norm_type($a.order()))
    }};
}

fn bag(a: &ArgSampler) -> EmbeddingBagOptions {
    let options = lookup!(a, EmbeddingBagOptions).mode(a.one_of([BagMode::Sum, BagMode::Mean, BagMode::Max]));
    a.maybe(options, |o| o.mode(BagMode::Sum).per_sample_weights(a.of(a.first().shape())))
}

fn bag_at_offsets(a: &ArgSampler) -> EmbeddingBagOptions {
    bag(a).offsets(a.exactly(&[0.0, 2.0, 6.0])).include_last_offset(a.flag())
}

fn creation() -> Vec<Call> {
    calls! { a =>
        zeros | ones (a.shape(), a.dtype());
        full(a.shape(), a.scalar(), a.dtype());
        from_vec(vec![1; a.one_of([0, 1, 4])], a.shape());
        full_like | fill_ (&a.any(), a.scalar());
        to(&a.any(), a.one_of([DType::Bool, DType::U64, DType::I8, DType::F16, DType::F64, DType::ComplexF32]));
        arange(a.scalar()..a.scalar(), a.dtype());
        arange_with(a.scalar()..a.scalar(), a.dtype(), ArangeOptions::new().step(a.scalar()));
        linspace(a.scalar(), a.scalar(), a.size(0..=5), a.dtype());
        logspace_with(a.scalar(), a.scalar(), a.size(0..=5), a.dtype(), LogspaceOptions::new().base(a.order()));
        hann_window_with | hamming_window_with | blackman_window_with | bartlett_window_with
            (a.size(0..=5), a.dtype(), WindowOptions::new().periodic(a.flag()));
        kaiser_window_with(a.size(0..=5), a.dtype(), KaiserWindowOptions::new().periodic(a.flag()).beta(a.order()));
        tril_indices_with | triu_indices_with
            (a.size(0..=4), a.size(0..=4), Device::Cpu, TrilOptions::new().diagonal(a.int(-3..=3)));
        block_diag | cartesian_prod ([a.of(&[2]), a.of(&[3])]);
        combinations_with(&a.of(&[4]), a.size(0..=5), CombinationsOptions::new().with_replacement(a.flag()));
        eye_with(a.size(0..=4), a.dtype(), a.maybe(EyeOptions::new(), |o| o.columns(a.size(0..=4))));
        meshgrid_with(a.several(), MeshgridOptions::new().indexing(a.one_of([GridIndexing::Ij, GridIndexing::Xy])));
    }
}

fn views() -> Vec<Call> {
    calls! { a =>
        reshape | expand | broadcast_against (&a.any(), a.similar_shape());
        reshape | expand | broadcast_against | repeat | tile (&a.any(), a.shape());
        flatten(&a.any(), a.dim()..a.dim());
        flatten(&a.any(), a.dim()..=a.dim());
        unflatten(&a.of(&[4, 2, 4]), a.dim(), a.ints(2, 1..=2));
        unflatten(&a.any(), a.dim(), [a.int(-1..=-1), a.int(1..=2)]);
        size | unsqueeze | unbind | chunks (&a.any(), a.dim());
        squeeze | flip (&a.any(), a.dims());
        permute(&a.any(), a.dims_of(a.rank()));
        movedim(&a.any(), a.dims_of(2), a.dims_of(2));
        transpose(&a.any(), a.dim(), a.dim());
        broadcast_tensors(a.several());
        select(&a.any(), a.dim(), a.int(-2..=2));
        narrow(&a.any(), a.dim(), a.int(-2..=2), a.size(0..=2));
        unfold(&a.any(), a.dim(), a.size(0..=2), a.size(1..=2));
        as_strided(&a.any(), a.ints(2, 0..=3), a.ints(2, 0..=2));
        as_strided_with
            (&a.any(), a.ints(3, 1..=2), a.ints(3, 0..=2), AsStridedOptions::new().storage_offset(a.size(0..=2)));
        split | chunk (&a.any(), a.size(1..=3), a.dim());
        split_with_sizes(&a.of(SQUARE), a.ints(2, 1..=2), a.dim());
        cat | stack (a.several(), a.dim());
        roll(&a.any(), a.ints(2, -3..=3), a.dims_of(2));
        roll(&a.any(), a.int(-3..=3), ..);
        rot90(&a.any(), a.int(-4..=4), a.dims_of(2));
        repeat(&a.any(), a.ints(a.rank(), 0..=2));
        repeat_interleave(&a.any(), a.scalar(), a.dim());
        repeat_interleave(&a.of(SQUARE), a.indices(&[3], 3), a.dim());
        diagonal_with | diag_embed_with (&a.any(), diagonal(a));
        diag_with(&a.any(), DiagOptions::new().diagonal(a.int(-2..=2)));
        tril_with | tril_with_ | triu_with | triu_with_ (&a.any(), TrilOptions::new().diagonal(a.int(-2..=2)));
        fill_diagonal_with_(&a.any(), a.scalar(), FillDiagonalOptions::new().offset(a.int(-2..=2)).wrap(a.flag()));
        fill_diagonal_with_(&a.of(&[7, 2]), 1, FillDiagonalOptions::new().offset(a.int(-2..=2)).wrap(a.flag()));
    }
}

fn indexing() -> Vec<Call> {
    calls! { a =>
        index(&a.any(), a.subscripts());
        index(&a.of(&[3, 2, 4]), a.subscripts());
        index_put | index_put_ (&a.any(), a.subscripts(), a.scalar());
        index_put_with | index_put_with_
            (&a.of(&[3, 2, 2]), a.subscripts(), a.of(&[2]), IndexPutOptions::new().accumulate(a.flag()));
        index_select(&a.any(), a.dim(), &a.indices(&[3], 2));
        gather(&a.of(SQUARE), a.dim(), &a.indices(&[2, 3], 3));
        take_along_dim(&a.of(SQUARE), &a.indices(&[1, 3], 3), a.dim());
        index_copy | index_copy_ (&a.of(SQUARE), a.dim(), &a.indices(&[3], 3), &a.of(SQUARE));
        index_add_with | index_add_with_
            (&a.of(SQUARE), a.dim(), &a.indices(&[3], 3), &a.of(SQUARE), IndexAddOptions::new().alpha(a.scalar()));
        index_fill | index_fill_ (&a.any(), a.dim(), &a.indices(&[2], 2), a.scalar());
        scatter | scatter_ (&a.of(SQUARE), a.dim(), &a.indices(&[2, 3], 3), a.scalar());
        scatter | scatter_ | scatter_add | scatter_add_ (&a.of(SQUARE), a.dim(), &a.indices(&[2, 3], 3), &a.of(SQUARE));
        scatter_reduce_with | scatter_reduce_with_ (
            &a.of(SQUARE), a.dim(), &a.indices(&[2, 3], 3), &a.of(SQUARE), reduction(a),
            ScatterReduceOptions::new().include_self(a.flag()),
        );
        index_reduce_with | index_reduce_with_ (
            &a.of(SQUARE), a.dim(), &a.indices(&[3], 3), &a.of(SQUARE), reduction(a),
            ScatterReduceOptions::new().include_self(a.flag()),
        );
        put_with | put_with_ (&a.any(), &a.indices(&[2], 2), &a.of(&[2]), IndexPutOptions::new().accumulate(a.flag()));
        select_scatter(&a.of(SQUARE), &a.of(&[3]), a.dim(), a.int(-3..=2));
        diagonal_scatter_with(&a.of(SQUARE), &a.of(&[3]), diagonal(a));
        unravel_index(&a.indices(&[3], 4), a.ints(2, 2..=3));
        tensor_split(&a.any(), a.size(1..=4), a.dim());
        tensor_split_at(&a.any(), a.ints(2, -3..=4), a.dim());
        one_hot(&a.indices(&[2, 3], 3), a.int(-1..=5));
        embedding_with(&a.indices(&[2, 3], 5), &a.of(&[5, 4]), lookup!(a, EmbeddingOptions));
        embedding_bag_with(&a.indices(&[2, 3], 5), &a.of(&[5, 4]), bag(a));
        embedding_bag_with(&a.indices(&[6], 5), &a.of(&[5, 4]), bag_at_offsets(a));
    }
}

fn reading() -> Vec<Call> {
    vec![
        call("item", |a| a.any().item::<i8>().map(drop)),
        call("to_vec", |a| a.any().to_vec::<u64>().map(drop)),
        call("to_ndarray", |a| a.any().to_ndarray::<f32>().map(Tensor::from)),
        call("to_string", |a| Ok(a.any().to_string().len())),
        call("set_rng_state", |a| set_rng_state(&a.tensor(rng_state().shape(), Some(DType::U8), &[7.0]))),
    ]
}

pub fn calls() -> Vec<Call> {
    [creation(), views(), indexing(), reading()].into_iter().flatten().collect()
}
