//! Refusals and edge behaviour of creation, views and indexing.

use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind::{Autograd, DType as BadDType, Index, Memory, Shape, Value};
use wengert::prelude::*;

#[test]
fn bad_shape_arguments_are_refused_by_name() -> Result<()> {
    let x = Tensor::zeros([2, 3], DType::F32)?;
    assert_refused(x.unflatten(1, [2, -1]), Shape, &["unflatten", "[2, -1]"]);
    assert_refused(x.movedim([0, 1], 0), Shape, &["movedim", "[0, 1]"]);
    assert_refused(x.split(0, 1), Value, &["split", "size 0"]);
    assert_refused(x.split_with_sizes([1, 1], 1), Shape, &["[1, 1]", "3"]);
    assert_refused(x.chunk(0, 1), Value, &["chunk"]);
    assert_refused(x.flip([1, -1]), Shape, &["flip", "twice"]);
    assert_refused(x.roll([1, 2], 0), Shape, &["roll", "[1, 2]"]);
    assert_refused(x.repeat(2), Shape, &["repeat", "`tile`"]);
    assert_refused(x.repeat_interleave(-1, 0), Value, &["-1"]);
    assert_refused(x.repeat_interleave(Tensor::new([1, -1]), 0), Value, &["negative"]);
    assert_refused(x.repeat_interleave(Tensor::new([1, 1]), 1), Shape, &["[2]", "3 items"]);
    assert_refused(Tensor::meshgrid([&x]), Shape, &["meshgrid", "[2, 3]"]);
    assert_refused(Tensor::linspace(0, 300, 2, DType::U8), Value, &["linspace", "300"]);
    Ok(())
}

#[test]
fn sizes_past_any_memory_are_refused() -> Result<()> {
    let x = Tensor::new([1, 2]);
    assert_refused(x.repeat(usize::MAX), Memory, &["repeat"]);
    assert_refused(x.repeat_interleave(i64::MAX, 0), Memory, &["repeat_interleave"]);
    assert_refused(x.repeat_interleave(Tensor::new([u64::MAX, 2]), 0), Memory, &["repeat_interleave"]);
    assert_refused(x.diag_embed_with(DiagonalOptions::new().offset(i64::MIN)), Memory, &["diag_embed"]);
    assert_refused(x.one_hot(usize::MAX), Memory, &["one_hot"]);
    assert_refused(Tensor::eye(usize::MAX, DType::F32), Memory, &["eye"]);
    assert_refused(Tensor::linspace(0, 1, usize::MAX, DType::F32), Memory, &["linspace"]);
    assert_refused(Tensor::new(1).expand(1u64 << 60)?.unbind(0), Memory, &["unbind"]);
    assert_refused(x.split_with_sizes([i64::MAX, i64::MAX, 4], 0), Shape, &["add up"]);
    Ok(())
}

#[test]
fn extreme_steps_and_offsets_do_not_overflow() -> Result<()> {
    let x = Tensor::new([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(x.roll(i64::MIN, 1)?, x.roll(1, 1)?);
    assert_eq!(x.rot90(i64::MIN, [0, 1])?, x);
    assert_eq!(x.split(usize::MAX, 1)?, std::slice::from_ref(&x));
    assert_eq!(x.unfold(1, 2, usize::MAX)?, Tensor::new([[[1, 2]], [[4, 5]]]));
    assert_eq!(x.index(s![.., ..;i64::MIN])?, Tensor::new([[3], [6]]));
    assert_eq!(x.triu_with(TrilOptions::new().diagonal(i64::MIN))?, x);
    assert_eq!(x.diag_with(DiagOptions::new().diagonal(i64::MIN))?.shape(), [0]);
    assert_refused(x.narrow(1, 1, usize::MAX), Index, &["narrow"]);
    assert_refused(x.take(Tensor::new([i64::MIN])), Index, &["take", &i64::MIN.to_string()]);
    assert_refused(x.take(Tensor::new([u64::MAX])), Index, &[&u64::MAX.to_string()]);
    assert_eq!(Tensor::arange(u64::MAX - 1..u64::MAX, DType::U64)?, Tensor::new([u64::MAX - 1]));
    assert_refused(
        Tensor::arange_with(1i64 << 60..(1 << 60) + 1, DType::I64, ArangeOptions::new().step(-1)),
        Value,
        &["lead"],
    );
    Ok(())
}

#[test]
fn linspace_meets_both_ends_exactly() -> Result<()> {
    let points = Tensor::linspace(0.1, 0.7, 50, DType::F64)?.to_vec::<f64>()?;
    assert_eq!((points[0], points[49]), (0.1, 0.7));
    assert_eq!(Tensor::linspace(f64::MIN, f64::MAX, 3, DType::F64)?, Tensor::new([f64::MIN, 0.0, f64::MAX]));
    assert_eq!(Tensor::linspace(3, 9, 1, DType::I32)?, Tensor::new([3]));
    Ok(())
}

#[test]
fn rearrangements_that_change_nothing_still_copy() -> Result<()> {
    let x = Tensor::new([[1, 2], [3, 4]]);
    for copy in [
        x.flip([0; 0])?,
        x.roll(0, 0)?,
        x.roll(0, ..)?,
        x.rot90(0, [0, 1])?,
        x.tile(1)?,
        x.repeat_interleave(1, 0)?,
        x.diag()?,
    ] {
        copy.zero_()?;
    }
    assert_eq!(x, Tensor::new([[1, 2], [3, 4]]));
    Ok(())
}

#[test]
fn pieces_are_views() -> Result<()> {
    let x = Tensor::new([[1, 2], [3, 4]]);
    x.unbind(0)?[0].zero_()?;
    x.chunk(2, 1)?[1].fill_(9)?;
    assert_eq!(x, Tensor::new([[0, 9], [3, 9]]));
    Ok(())
}

#[test]
fn a_gather_cut_within_its_rows_picks_the_same_elements() -> Result<()> {
    for shape in [[1, 1, 300_007], [3, 1, 100_003], [20_011, 3, 5]] {
        let x = Tensor::arange(0..shape.iter().product::<usize>(), DType::I32)?.reshape(shape)?;
        let backward = Tensor::arange(0..shape[2], DType::I64)?.flip(0)?;
        let across = x.transpose(0, 1)?;
        assert_eq!(across.index_select(2, &backward)?, across.flip(2)?);
    }
    Ok(())
}

#[test]
fn a_refused_scatter_writes_nothing() -> Result<()> {
    let (x, source) = (Tensor::new([1.0, 2.0]), Tensor::new([7.0, 8.0]));
    let (good, bad) = (Tensor::new([0, 1]), Tensor::new([0, 2]));
    assert_refused(x.scatter_(0, &bad, &source), Index, &["scatter_", "index 2"]);
    assert_refused(x.scatter_(0, &good, Tensor::new([7.0])), Shape, &["[2]", "[1]"]);
    assert_refused(x.scatter_add_(0, &good, &good), BadDType, &["i32"]);
    assert_refused(x.index_copy_(0, &source, &source), BadDType, &["indices"]);
    assert_refused(x.index_fill_(0, &good, &source), Shape, &["0-d"]);
    assert_refused(x.masked_scatter_(Tensor::new(true), Tensor::new([7.0])), Shape, &["2 places"]);
    for reduction in [ScatterReduction::Sum, ScatterReduction::Mean, ScatterReduction::Max] {
        let options = ScatterReduceOptions::new().include_self(false);
        assert_refused(x.scatter_reduce_with_(0, &bad, &source, reduction, options), Index, &["index 2"]);
    }
    assert_eq!(x, Tensor::new([1.0, 2.0]));
    Ok(())
}

#[test]
fn a_scatter_reads_operands_that_overlap_its_target_first() -> Result<()> {
    let x = Tensor::new([1i64, 2, 0]);
    assert_eq!(x.scatter_(0, &x, &x)?, Tensor::new([0i64, 1, 2]));
    let options = ScatterReduceOptions::new().include_self(false);
    x.scatter_reduce_with_(0, Tensor::new([1, 2, 2]), &x, ScatterReduction::Sum, options)?;
    assert_eq!(x, Tensor::new([0i64, 0, 3]));
    Ok(())
}

#[test]
fn tied_extrema_share_among_the_values_that_took_part() -> Result<()> {
    let (x, source) = (Tensor::new([3.0, f64::NAN]).with_grad(), Tensor::new([3.0, 1.0, 3.0]).with_grad());
    for (include_self, own, sent) in [(true, 1.0 / 3.0, 1.0 / 3.0), (false, 0.0, 0.5)] {
        let options = ScatterReduceOptions::new().include_self(include_self);
        let y = x.scatter_reduce_with(0, Tensor::new([0, 0, 0]), &source, ScatterReduction::Max, options)?;
        let gradients = grad(&y.sum(..)?, [&x, &source])?;
        assert_close(&gradients[0], &Tensor::new([own, 1.0]), 1e-12);
        assert_close(&gradients[1], &Tensor::new([sent, 0.0, sent]), 1e-12);
    }
    Ok(())
}

#[test]
fn a_scattered_product_of_three_zeros_refuses_a_third_derivative() -> Result<()> {
    let zeros = Tensor::zeros(3, DType::F64)?.with_grad();
    let product = Tensor::new([1.0]).scatter_reduce(0, Tensor::new([0, 0, 0]), &zeros, ScatterReduction::Prod)?;
    let derive =
        |y: Tensor| Ok::<_, Error>(grad_with([y.sum(..)?], [&zeros], GradOptions::new().create_graph(true))?.remove(0));
    let second = derive(derive(product)?)?;
    assert_close(&second, &zeros, 0.0);
    assert_refused(derive(second), Autograd, &["three or more zeros"]);
    Ok(())
}

#[test]
fn a_scattered_mean_adds_in_a_wider_dtype_and_rounds_integers_down() -> Result<()> {
    let mean = |old: Tensor, sent: Tensor| old.scatter_reduce(0, Tensor::new([0, 0]), &sent, ScatterReduction::Mean);
    assert_eq!(mean(Tensor::new([-100i8]), Tensor::new([-100i8, -101]))?, Tensor::new([-101i8]));
    let large = |len| Tensor::full(len, 60_000, DType::F16);
    assert_eq!(mean(large(1)?, large(2)?)?, large(1)?);
    Ok(())
}

#[test]
fn isin_finds_zeros_of_either_sign_and_never_nan() -> Result<()> {
    let x = Tensor::new([f64::NAN, -0.0, 2.0, f64::INFINITY]);
    assert_eq!(x.isin(Tensor::new([f64::NAN, 2.0, f64::NAN, 0.0]))?, Tensor::new([false, true, true, false]));
    assert_eq!(Tensor::new([44u8]).isin(Tensor::new(300))?, Tensor::new([false]));
    Ok(())
}

#[test]
fn one_hot_refuses_a_class_that_it_has_no_place_for() {
    assert_refused(Tensor::new([3]).one_hot(3), Index, &["one_hot", "index 3"]);
    assert_refused(Tensor::new([-1, 1]).one_hot(-1), Index, &["index -1"]);
    assert_refused(Tensor::new([1.0]).one_hot(3), BadDType, &["f64"]);
}

#[test]
fn the_first_of_tied_rows_in_a_bag_gets_the_gradient() -> Result<()> {
    let table = Tensor::new([[1.0, 2.0], [1.0, 0.0]]).with_grad();
    let pooled = Tensor::new([[1, 0]]).embedding_bag_with(&table, EmbeddingBagOptions::new().mode(BagMode::Max))?;
    assert_eq!(grad(&pooled.sum(..)?, [&table])?, [Tensor::new([[0.0, 1.0], [1.0, 0.0]])]);
    Ok(())
}

#[test]
fn offsets_that_do_not_cut_the_indices_into_bags_are_refused() {
    let (indices, table) = (Tensor::new([0, 1, 0]), Tensor::new([[1.0], [2.0]]));
    let pool = |offsets: &[i64]| {
        indices.embedding_bag_with(&table, EmbeddingBagOptions::new().offsets(Tensor::new(offsets.to_vec())))
    };
    assert_refused(indices.embedding_bag(&table), Shape, &["embedding_bag", "offsets"]);
    assert_refused(pool(&[1, 2]), Index, &["first offset"]);
    assert_refused(pool(&[0, 2, 1]), Index, &["fall"]);
    assert_refused(pool(&[0, 4]), Index, &["3 indices"]);
}

#[test]
fn max_norm_shortens_only_the_long_rows_that_are_looked_up() -> Result<()> {
    let table = Tensor::new([[0.3, 0.4], [6.0, 8.0], [3.0, 4.0]]).with_grad();
    let options = || EmbeddingOptions::new().max_norm(1.0);
    assert_refused(Tensor::new([1, 3]).embedding_with(&table, options()), Index, &["3"]);
    let rows = Tensor::new([0, 2, -1]).embedding_with(&table, options())?;
    assert_close(&rows, &Tensor::new([[0.3, 0.4], [0.6, 0.8], [0.6, 0.8]]), 1e-6);
    assert_close(&table, &Tensor::new([[0.3, 0.4], [6.0, 8.0], [0.6, 0.8]]), 1e-6);
    assert_eq!(grad(&rows.sum(..)?, [&table])?[0], Tensor::new([[1.0, 1.0], [0.0, 0.0], [2.0, 2.0]]));
    let bag = Tensor::new([[1]]).embedding_bag_with(&table, EmbeddingBagOptions::new().max_norm(7.0).norm_type(1.0))?;
    assert_close(&bag, &Tensor::new([[3.0, 4.0]]), 1e-6);
    Ok(())
}

#[test]
fn adding_into_16_bit_floats_rounds_once_however_few_elements_are_picked() -> Result<()> {
    // From 256 on, adding 1 to a `bf16` changes nothing.
    let (index, ones) = (Tensor::new([[2i64, 0]; 512]).flatten(..)?, Tensor::ones([1024], DType::BF16)?);
    for len in [3, 100_000] {
        let sums = Tensor::full([len], 4, DType::BF16)?.index_add_(0, &index, &ones)?;
        assert_eq!(sums.narrow(0, 0, 3)?.to_vec::<f32>()?, [516.0, 4.0, 516.0]);
    }
    Ok(())
}
