//! `remainder`, which has the sign of the divisor, and `fmod`, which has that of the dividend.

use crate::support::*;
use wengert::Complex;
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn signs_follow_the_divisor_or_the_dividend_in_every_signed_dtype() -> Result<()> {
    for &dtype in INTEGERS[4..].iter().chain(&FLOATS) {
        let of = |values: [i32; 5]| Tensor::new(values).to(dtype);
        let (a, b) = (of([7, -7, 7, -7, -6])?, of([3, 3, -3, -3, 3])?);
        assert_eq!(a.remainder(&b)?, of([1, 2, -2, -1, 0])?);
        assert_eq!(a.fmod(&b)?, of([1, -1, 1, -1, 0])?);
        assert_eq!(a.floor_divide(&b)? * &b + &a % &b, a);
    }
    Ok(())
}

#[test]
fn integers_are_exact_at_their_limits() -> Result<()> {
    assert_eq!(Tensor::new([u64::MAX]).remainder(10)?, Tensor::new([5u64]));
    assert_eq!(Tensor::new([u32::MAX]).fmod(Tensor::new([1u32 << 31]))?, Tensor::new([u32::MAX >> 1]));
    assert_eq!(Tensor::new([250u8]).remainder(200)?, Tensor::new([50u8]));
    assert_eq!(Tensor::new([i64::MIN, i64::MAX]).remainder(-1)?, Tensor::new([0i64, 0]));
    assert_eq!(Tensor::new([i8::MIN]).fmod(-1)?, Tensor::new([0i8]));
    assert_eq!(Tensor::new([i64::MIN]).remainder(i64::MAX)?, Tensor::new([i64::MAX - 1]));
    Ok(())
}

#[test]
fn floats_are_exact_for_any_quotient() -> Result<()> {
    // An even power of two is one more than a multiple of three.
    for (dtype, power) in [(DType::F16, 14), (DType::BF16, 100), (DType::F32, 100), (DType::F64, 1000)] {
        let huge = Tensor::new([2f64.powi(power), -(2f64.powi(power))]).to(dtype)?;
        assert_values(&huge.remainder(3)?, [1, 2]);
        assert_values(&huge.fmod(3)?, [1, -1]);
    }
    Ok(())
}

#[test]
fn zeros_and_infinities() -> Result<()> {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let (a, b) = (Tensor::new([1.0, inf, 2.0, -2.0]), Tensor::new([0.0, 2.0, inf, inf]));
    assert_values(&a.remainder(&b)?, [nan, nan, 2.0, inf]);
    assert_values(&a.fmod(&b)?, [nan, nan, 2.0, -2.0]);
    Ok(())
}

#[test]
fn an_integer_divisor_of_zero_is_refused_before_any_write() -> Result<()> {
    for dtype in INTEGERS {
        let (a, b) = (Tensor::new([7, 8]).to(dtype)?, Tensor::new([2, 0]).to(dtype)?);
        assert_refused(a.remainder_(&b), ErrorKind::Value, &["remainder_", "zero"]);
        assert_refused(a.fmod(0), ErrorKind::Value, &["fmod", "zero"]);
        assert_values(&a, [7, 8]);
    }
    Ok(())
}

#[test]
fn the_divisor_gets_minus_the_quotient_summed_over_broadcast_dims() -> Result<()> {
    let (a, b) = (leaf([[7, -7], [8, 1]]), leaf([3, 2]));
    assert_eq!(grad(&a.remainder(&b)?.sum(..)?, [&a, &b])?, [a.ones_like()?, Tensor::new([-4.0, 4.0])]);
    assert_eq!(grad(&a.fmod(&b)?.sum(..)?, [&a, &b])?, [a.ones_like()?, Tensor::new([-4.0, 3.0])]);
    Ok(())
}

#[test]
fn tracked_integers_get_integer_gradients() -> Result<()> {
    let (a, b) = (Tensor::new([7i64, -7]).with_grad(), Tensor::new([3i64, 3]).with_grad());
    assert_eq!(grad(&a.remainder(&b)?.sum(..)?, [&a, &b])?, [Tensor::new([1i64, 1]), Tensor::new([-2i64, 3])]);
    Ok(())
}

#[test]
fn complex_numbers_have_a_remainder_and_no_fmod() -> Result<()> {
    for dtype in COMPLEX {
        // The quotient is 2.2 + 0.4i.
        let (a, b) =
            (Tensor::new([Complex::new(4.0, 3.0)]).to(dtype)?, Tensor::new([Complex::new(2.0, 1.0)]).to(dtype)?);
        assert_values(&a.remainder(&b)?, [Complex::new(0.0, 1.0)]);
        assert_refused(a.fmod(&b), ErrorKind::DType, &["fmod"]);
    }
    Ok(())
}

#[test]
fn operands_may_be_numbers_or_strided() -> Result<()> {
    let x = Tensor::arange(0..6, DType::I32)?.reshape([2, 3])?;
    assert_eq!(x.t()?.remainder(-4)?, Tensor::new([[0, -1], [-3, 0], [-2, -3]]));
    assert_eq!(x.select(0, 1)?.remainder(2.5)?, Tensor::new([0.5f32, 1.5, 0.0]));
    assert_eq!(7 % x.select(0, 1)?, Tensor::new([1, 3, 2]));
    x.select(1, 2)?.remainder_(x.as_strided([2], [3])?.add(2)?)?;
    assert_values(&x, [[0, 1, 0], [3, 4, 0]]);
    Ok(())
}

#[test]
fn into_writes_a_fitting_tensor_and_replaces_any_other() -> Result<()> {
    let (x, buffer) = (leaf([5, 7]), Tensor::zeros([2, 2], DType::F64)?);
    x.remainder_into(3, &mut buffer.select(1, 0)?)?;
    assert_values(&buffer, [[2, 0], [1, 0]]);
    buffer.sum(..)?.backward()?;
    assert_grad(&x, [1, 1]);

    let mut out = buffer.clone();
    x.remainder_into(4, &mut out)?;
    assert_values(&out, [1, 3]);
    assert_values(&buffer, [[2, 0], [1, 0]]);
    assert_refused(x.remainder_into(4, &mut Tensor::new([0, 0])), ErrorKind::DType, &["remainder_into", "i32"]);
    Ok(())
}
