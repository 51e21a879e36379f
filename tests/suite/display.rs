//! How tensors print.

use wengert::Complex;
use wengert::prelude::*;

#[track_caller]
fn assert_prints(tensor: Tensor, lines: &[&str]) {
    assert_eq!(tensor.to_string(), lines.join("\n"));
}

#[test]
fn columns_line_up_and_matrices_are_set_apart() -> Result<()> {
    assert_prints(
        Tensor::new([[1.5f32, -20.0], [300.25, 0.0]]),
        &["tensor([[  1.5000, -20.0000],", "        [300.2500,   0.0000]])"],
    );
    let lines = ["tensor([[[0, 1],", "         [2, 3]],", "", "        [[4, 5],", "         [6, 7]]])"];
    assert_prints(Tensor::arange(0..8, DType::I64)?.reshape([2, 2, 2])?, &lines);
    Ok(())
}

#[test]
fn the_notation_suits_the_values() {
    assert_prints(Tensor::new([1.0f32, 20.0]), &["tensor([ 1., 20.])"]);
    assert_prints(Tensor::new([1e-6f32, 1.0]), &["tensor([1.0000e-06, 1.0000e+00])"]);
    assert_prints(Tensor::new([f32::NAN, f32::NEG_INFINITY, 0.5]), &["tensor([   NaN,   -inf, 0.5000])"]);
    assert_prints(Tensor::new([true, false]), &["tensor([ true, false])"]);
    assert_prints(Tensor::new(u64::MAX), &["tensor(18446744073709551615, dtype=u64)"]);
    assert!(Tensor::new(Complex::new(1.5, -2.0)).to_string().starts_with("tensor(1.5000-2.0000i, dtype="));
}

#[test]
fn long_rows_wrap_and_large_tensors_show_their_edges() -> Result<()> {
    let wrapped = Tensor::arange(0..100, DType::I64)?.to_string();
    assert!(wrapped.lines().all(|line| line.len() <= 80) && wrapped.lines().count() == 6, "{wrapped}");
    let reversed = Tensor::arange(0..2000, DType::I64)?.index(s![..;-1])?;
    assert_prints(reversed, &["tensor([1999, 1998, 1997, ...,    2,    1,    0], shape=[2000])"]);
    assert_eq!(Tensor::new(1i64).expand([1 << 20; 2])?.to_string().lines().count(), 7);
    assert!(Tensor::new(1i64).expand([2; 40])?.to_string().starts_with("tensor([...], shape=[2, 2,"));
    Ok(())
}

#[test]
fn empty_tensors_show_their_shape_and_dtype() -> Result<()> {
    assert_prints(Tensor::zeros([0], DType::F32)?, &["tensor([], dtype=f32)"]);
    assert_prints(Tensor::zeros([2, 0], DType::I64)?, &["tensor([], shape=[2, 0], dtype=i64)"]);
    Ok(())
}

#[test]
fn tracked_tensors_say_where_they_came_from() -> Result<()> {
    let x = Tensor::new(0.0f32).with_grad();
    assert_prints(x.exp()?, &["tensor(1., grad_fn=exp)"]);
    assert_prints(x, &["tensor(0., requires_grad=true)"]);
    Ok(())
}

#[test]
fn debug_shows_every_digit_and_a_precision_is_obeyed() {
    let x = Tensor::new([0.1f32, 1.000_000_1]);
    assert_eq!(format!("{x:?}"), "tensor([      0.1, 1.0000001], dtype=f32)");
    assert_eq!(format!("{x:.1}"), "tensor([0.1, 1.0])");
}
