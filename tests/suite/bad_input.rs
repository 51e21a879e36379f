//! Bad input gives an error that names the op and the cause, and changes nothing.

use crate::support::*;
use wengert::ErrorKind::{self, Index, Memory, Shape, Value};
use wengert::prelude::*;

/// A call on a `[2, 3]` tensor of `i32`, the kind of its error, and words of the message.
type Refusal = (fn(&Tensor) -> Result<Tensor>, ErrorKind, &'static [&'static str]);

fn assert_all_refused(refusals: &[Refusal]) {
    for (call, kind, words) in refusals {
        let x = Tensor::new([[1, 2, 3], [4, 5, 6]]);
        assert_refused(call(&x), *kind, words);
        assert_eq!(x, Tensor::new([[1, 2, 3], [4, 5, 6]]), "after {words:?}");
    }
}

#[test]
fn shapes_that_do_not_fit() {
    assert_all_refused(&[
        (|x| x.add(x.t()?), Shape, &["add:", "[2, 3]", "[3, 2]"]),
        (|x| x.select(0, 0)?.add_(x), Shape, &["add_:", "[2, 3]", "[3]"]),
        (|x| x.copy_(&x.t()?), Shape, &["copy_:", "[3, 2]"]),
        (|x| x.matmul(x), Shape, &["matmul:", "[2, 3]", "inner"]),
        (|x| x.reshape([4, -1]), Shape, &["reshape:", "[2, 3]"]),
        (|x| x.reshape([-1, -1]), Shape, &["reshape:"]),
        (|x| x.narrow(0, 0, 0)?.reshape([0, -1]), Shape, &["reshape:"]),
        (|x| x.expand([2, 6]), Shape, &["expand:", "[2, 6]"]),
        (|x| Tensor::cat([x, &x.t()?], 0), Shape, &["cat:", "[3, 2]"]),
        (|x| x.index_put_(s![x.gt(2)?], Tensor::new([1, 2])), Shape, &["index_put_:", "[2]"]),
        (|_| Tensor::zeros([2, -3], DType::F32), Shape, &["zeros:", "negative"]),
    ]);
}

#[test]
fn dims_that_do_not_exist_or_come_twice() {
    assert_all_refused(&[
        (|x| x.sum(2), Shape, &["sum:", "2"]),
        (|x| x.sum([1, -1]), Shape, &["sum:"]),
        (|x| x.flip(keep(0)), Value, &["flip:", "only for reductions"]),
        (|x| x.cumsum_(-3), Shape, &["cumsum_:", "-3"]),
        (|x| x.transpose(0, usize::MAX), Shape, &["transpose:"]),
        (|x| x.unsqueeze(i64::MIN), Shape, &["unsqueeze:"]),
        (|x| x.permute([0, 0]), Shape, &["permute:"]),
        (|x| x.narrow(0, 0, 0)?.max(0), Shape, &["max:"]),
    ]);
}

#[test]
fn indices_out_of_range_even_after_good_ones() {
    assert_all_refused(&[
        (|x| x.select(1, 3), Index, &["select:", "3"]),
        (|x| x.select(1, u64::MAX), Index, &["select:", "18446744073709551615"]),
        (|x| x.narrow(1, 1, usize::MAX), Index, &["narrow:"]),
        (|x| x.index(s![0, 0, 0]), Index, &["index:"]),
        (|x| x.index(s![Tensor::new([u64::MAX])]), Index, &["index:"]),
        (|x| x.index_put_(s![Tensor::new([0, 1, 2])], 0), Index, &["index_put_:", "2"]),
        (|x| x.index_add_(0, Tensor::new([0, i64::MIN]), x), Index, &["index_add_:"]),
        (|x| x.as_strided([2, 3], [4, 1]), Shape, &["as_strided:", "storage"]),
        (|x| x.as_strided([2], [-1]), Shape, &["as_strided:"]),
    ]);
}

#[test]
fn values_that_an_op_cannot_take() {
    assert_all_refused(&[
        (|x| x.floor_divide_(x.sub(6)?), Value, &["floor_divide_:", "zero"]),
        (|x| x.pow_(-1), Value, &["pow_:", "-1", "float"]),
        (|x| x.index(s![..;0]), Value, &["index:", "step"]),
        (|x| x.unfold(0, 1, 0), Value, &["unfold:", "step"]),
    ]);
}

#[test]
fn sizes_that_overflow_or_cannot_be_had() {
    const HUGE: usize = 1 << 58;
    assert_all_refused(&[
        (|_| Tensor::zeros([HUGE, HUGE], DType::U8), Memory, &["zeros:"]),
        (|_| Tensor::zeros([HUGE * 8], DType::F64), Memory, &["zeros:"]),
        (|_| Tensor::randn([HUGE], DType::F32), Memory, &["randn:"]),
        (|_| Tensor::arange(0..i64::MAX, DType::I64), Memory, &["arange:"]),
        (|x| x.expand([HUGE, HUGE, 2, 3]), Memory, &["expand:"]),
        (|x| x.expand([HUGE, 2, 3])?.neg(), Memory, &["neg:"]),
        (|x| x.expand([HUGE, 2, 3])?.to_vec::<u8>().map(Tensor::new), Memory, &["to_vec:"]),
        (|x| Tensor::cat(vec![x.expand([HUGE, 2, 3])?; 100], 0), Memory, &["cat:"]),
        (|_| Tensor::zeros([1 << 29, 0], DType::F32).and_then(|x| x.matmul(&x.t()?)), Memory, &["matmul:"]),
        (|x| x.as_strided([3, 3], [i64::MAX, i64::MAX]), Shape, &["as_strided:"]),
        (|_| Tensor::zeros([1; 65], DType::F32), Shape, &["zeros:", "64"]),
    ]);
}

#[test]
fn views_and_layers_that_are_too_long_to_work_on() -> Result<()> {
    const HUGE: usize = 1 << 58;
    for dtype in [DType::F32, DType::BF16, DType::U8] {
        let long = Tensor::ones((), dtype)?.expand(HUGE)?;
        assert_refused(long.dot(&long), Memory, &["dot:", "working memory"]);
    }
    let (long, value) = (Tensor::new(1f32).expand([1, 2, HUGE])?, Tensor::ones([1, 2, 1], DType::F32)?);
    assert_refused(long.scaled_dot_product_attention(&long, &value), Memory, &["cannot allocate"]);
    let smooth = InterpolateOptions::new().mode(Interpolation::Linear).antialias(true);
    assert_refused(long.interpolate_with(2, smooth), Memory, &["interpolate_with:", "working memory"]);
    assert_refused(nn::Gru::new_with(1, 1, nn::GruOptions::new().num_layers(HUGE)), Memory, &["layers"]);
    Ok(())
}

#[test]
fn an_empty_tensor_may_have_a_huge_dim() -> Result<()> {
    let x = Tensor::zeros([0, 1usize << 62], DType::F32)?;
    assert_eq!(x.softmax(1)?.shape(), x.shape());
    assert!(x.cross_entropy(&Tensor::zeros(0, DType::I64)?)?.item::<f32>()?.is_nan());
    assert_eq!(x.repeat_interleave(Tensor::new([1]), 1)?.shape(), x.shape());
    Ok(())
}

#[test]
fn a_refused_lookup_does_not_rescale_its_weight() -> Result<()> {
    let (indices, weight) = (Tensor::zeros([1; 64], DType::I64)?, Tensor::new([[3.0, 4.0]]));
    assert_refused(indices.embedding_with(&weight, EmbeddingOptions::new().max_norm(1.0)), Shape, &["64 dims"]);
    assert_values(&weight, [[3, 4]]);
    Ok(())
}

#[test]
fn extreme_steps_and_bounds_are_cut_to_fit() -> Result<()> {
    let x = Tensor::new([[1, 2, 3], [4, 5, 6]]);
    assert_values(&x.index(s![..;i64::MAX, ..;i64::MIN])?, [[3]]);
    assert_values(&x.index(s![i64::MIN..=i64::MAX, 2..usize::MAX])?, [[3], [6]]);
    assert_values(&x.unfold(0, 1, usize::MAX)?, [[[1], [2], [3]]]);
    assert_eq!(x.diagonal_with(DiagonalOptions::new().offset(i64::MIN))?.shape(), [0]);
    Ok(())
}

#[test]
fn an_error_tells_the_line_that_called_the_op_or_the_layer() -> Result<()> {
    let x = Tensor::ones([2, 3], DType::F32)?;
    let errors = [
        (x.softmax(2).unwrap_err(), line!()),
        (x.size(2).unwrap_err(), line!()),
        (x.backward().unwrap_err(), line!()),
        (nn::Linear::new(2, 2)?.forward(&x).unwrap_err(), line!()),
        (nn::Sequential::new().then(nn::Linear::new(2, 2)?).forward(&x).unwrap_err(), line!()),
        (nn::Lstm::new(2, 2)?.forward(&x, None).unwrap_err(), line!()),
        (nn::TransformerEncoderLayer::new(4, 2)?.forward(&x).unwrap_err(), line!()),
    ];
    for (error, line) in errors {
        assert!(format!("{error:?}").starts_with(&format!("{error}\n  at {}:{line}:", file!())), "{error:?}");
    }
    Ok(())
}
