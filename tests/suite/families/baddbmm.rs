//! `baddbmm`, and the shapes that `bmm` and `matmul` take.

use crate::support::*;
use wengert::ErrorKind;
use wengert::prelude::*;

/// Two batches whose product is `[[[3, 4], [6, 8]]]`.
fn batches() -> (Tensor, Tensor) {
    (leaf([[[1], [2]]]), leaf([[[3, 4]]]))
}

fn scaled(beta: f64, alpha: f64) -> BaddbmmOptions {
    BaddbmmOptions::new().beta(beta).alpha(alpha)
}

#[test]
fn alpha_and_beta_scale_the_values_and_the_gradients() -> Result<()> {
    let (row, (a, b)) = (leaf([10, 20]), batches());
    let y = row.baddbmm_with(&a, &b, scaled(0.5, 2.0))?;
    assert_values(&y, [[[11, 18], [17, 26]]]);
    y.sum(..)?.backward()?;
    assert_grad(&row, [1, 1]);
    assert_grad(&a, [[[14], [14]]]);
    assert_grad(&b, [[[6, 6]]]);
    Ok(())
}

#[test]
fn a_beta_of_zero_hides_nan_from_values_and_gradients() -> Result<()> {
    let (added, (a, b)) = (leaf(f64::NAN), batches());
    let y = added.baddbmm_with(&a, &b, scaled(0.0, 1.0))?;
    assert_values(&y, [[[3, 4], [6, 8]]]);
    y.mul(f64::INFINITY)?.sum(..)?.backward()?;
    assert_grad(&added, 0);
    Ok(())
}

#[test]
fn an_inner_size_of_zero_leaves_the_added_term() -> Result<()> {
    let (added, a, b) = (leaf([1, 2]), normal_leaf([1, 2, 0], 0), normal_leaf([1, 0, 2], 0));
    let y = added.baddbmm_with(&a, &b, scaled(3.0, 1.0))?;
    assert_values(&y, [[[3, 6], [3, 6]]]);
    let found = grad(&y.sum(..)?, [&added, &a])?;
    assert_values(&found[0], [6, 6]);
    assert_eq!(found[1].shape(), [1, 2, 0]);
    Ok(())
}

#[test]
fn half_precision_accumulates_in_f32_and_may_come_out_in_it() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let (one, row) = (Tensor::ones([1], dtype)?.with_grad(), Tensor::ones([1, 1, 4096], dtype)?.with_grad());
        assert_eq!(one.baddbmm(&row, &row.mt()?)?, Tensor::full([1, 1, 1], 4096, dtype)?);
        let wide = one.baddbmm_with(&row, &row.mt()?, BaddbmmOptions::new().out_dtype(DType::F32))?;
        assert_eq!(wide, Tensor::new([[[4097.0f32]]]));
        assert_eq!(grad(&wide, [&one, &row])?, [one.ones_like()?, row.full_like(2)?]);
    }
    Ok(())
}

#[test]
fn in_place_and_into_forms_write_the_same_even_over_an_operand() -> Result<()> {
    let square = || Tensor::new([[[1.0, 2.0], [3.0, 4.0]]]);
    let (x, out) = (square(), square());
    assert_values(&x.baddbmm_with_(&x, &x, scaled(2.0, -1.0))?, [[[-5, -6], [-9, -14]]]);
    out.baddbmm_with_into(&out, &out, scaled(2.0, -1.0), &mut out.clone())?;
    assert_eq!(out, x);
    Ok(())
}

#[test]
fn bad_shapes_and_dtypes_are_refused() -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32).unwrap();
    let (added, a, b) = (ones(&[2, 3, 5]), ones(&[2, 3, 4]), ones(&[2, 4, 5]));
    let refused = |result, kind, words: &[&str]| assert_refused(result, kind, &[&["baddbmm"], words].concat());
    refused(added.baddbmm(ones(&[3, 4]), &b), ErrorKind::Shape, &["[3, 4]"]);
    refused(added.baddbmm(ones(&[1, 3, 4]), &b), ErrorKind::Shape, &["[1, 3, 4]", "[2, 4, 5]"]);
    refused(added.baddbmm(&a, ones(&[2, 3, 5])), ErrorKind::Shape, &["inner"]);
    refused(ones(&[2, 3, 4]).baddbmm(&a, &b), ErrorKind::Shape, &["[2, 3, 4]"]);
    refused(ones(&[1, 2, 3, 5]).baddbmm(&a, &b), ErrorKind::Shape, &["[1, 2, 3, 5]"]);
    refused(ones(&[5]).baddbmm_(&a, &b), ErrorKind::Shape, &["[5]"]);
    refused(added.baddbmm(&a, &b.to(DType::F64)?), ErrorKind::DType, &["f32", "f64"]);
    refused(added.to(DType::F16)?.baddbmm(&a, &b), ErrorKind::DType, &["f16"]);
    refused(added.to(DType::I32)?.baddbmm(&a.to(DType::I32)?, &b.to(DType::I32)?), ErrorKind::DType, &["i32"]);
    refused(added.baddbmm_with(&a, &b, BaddbmmOptions::new().out_dtype(DType::I64)), ErrorKind::DType, &["i64"]);
    Ok(())
}

#[test]
fn matmul_broadcasts_and_bmm_does_not() -> Result<()> {
    let (a, b) = (Tensor::ones([1, 2, 3], DType::F32)?, Tensor::ones([4, 3, 5], DType::F32)?);
    assert_eq!(a.matmul(&b)?, Tensor::full([4, 2, 5], 3, DType::F32)?);
    assert_refused(a.bmm(&b), ErrorKind::Shape, &["bmm", "[1, 2, 3]", "[4, 3, 5]"]);
    assert_refused(a.matmul(Tensor::new(1.0f32)), ErrorKind::Shape, &["matmul", "`mul`"]);
    Ok(())
}
