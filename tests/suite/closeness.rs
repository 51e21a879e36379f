//! `assert_close!` and `check_close`.

use crate::support::{Layout, assert_refused, panic_of};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind, check_close, check_close_with};

#[test]
fn a_failure_gives_the_count_and_the_largest_differences_with_their_places() -> Result<()> {
    let expected = Tensor::full([300, 200], 100, DType::F32)?;
    expected.index_put_(s![7, 150], 0.5)?;
    let actual = Layout::Transposed.of(&expected)?;
    for (row, column, value) in [(7, 150, 1.0), (250, 3, 104.0), (0, 0, 100.5)] {
        actual.index_put_(s![row, column], value)?;
    }
    assert_eq!(
        panic_of(|| assert_close!(actual, expected)),
        "`actual` is not close to `expected`
assert_close!: 3 of 60000 elements (0.0%) differ by more than atol 1e-5 + rtol 1.3e-6 * |expected|
  largest absolute difference: 4e0 at [250, 3], where 104 should be 100
  largest relative difference: 1e0 at [7, 150], where 1 should be 0.5"
    );
    assert_close!(actual, expected, atol = 0.5, rtol = 0.04);
    Ok(())
}

#[test]
fn the_tolerances_follow_the_dtype() -> Result<()> {
    let cases = [
        (DType::F16, 1e-3, 4e-3),
        (DType::BF16, 1e-2, 4e-2),
        (DType::F32, 5e-6, 5e-5),
        (DType::F64, 1e-7, 1e-6),
        (DType::ComplexF32, 5e-6, 5e-5),
        (DType::I32, 0.0, 1.0),
    ];
    for (dtype, near, far) in cases {
        let of = |value: f64| Tensor::new([value]).to(dtype);
        assert_close!(of(1.0 + near)?, of(1.0)?);
        assert_refused(check_close(&of(1.0 + far)?, &of(1.0)?), ErrorKind::Value, &["1 of 1"]);
    }
    assert!(check_close(&Tensor::new(i64::MAX), &Tensor::new(i64::MAX - 1)).is_err());
    assert!(check_close(&Tensor::new(true), &Tensor::new(false)).is_err());
    assert!(check_close(&Tensor::new(Complex::new(1.0, 1.0)), &Tensor::new(Complex::new(1.0, -1.0))).is_err());
    Ok(())
}

#[test]
fn infinities_match_only_themselves_and_nan_only_on_request() {
    let (infinity, nan) = (Tensor::new([f64::INFINITY]), Tensor::new([f64::NAN]));
    assert_close!(infinity, infinity);
    assert_close!(nan, nan, equal_nan = true);
    for (actual, expected) in [(&nan, &nan), (&-&infinity, &infinity), (&Tensor::new([1.0]), &infinity)] {
        assert_refused(check_close(actual, expected), ErrorKind::Value, &["1 of 1"]);
    }
}

#[test]
fn shapes_and_dtypes_must_agree() -> Result<()> {
    let x = Tensor::ones([2], DType::F32)?.with_grad();
    assert_refused(check_close(&x, &x.unsqueeze(0)?), ErrorKind::Shape, &["[2]", "[1, 2]"]);
    assert_refused(check_close(&x, &x.to(DType::F64)?), ErrorKind::DType, &["f32", "f64", "check_dtype"]);
    assert_close!(x, Tensor::new([1.0, 1.000001]), check_dtype = false);
    assert_close!(x.narrow(0, 0, 0)?, x.narrow(0, 1, 0)?);
    assert_refused(check_close_with(&x, &x, CloseOptions::new().atol(f64::NAN)), ErrorKind::Value, &["tolerances"]);
    Ok(())
}
