//! Dtypes: promotion, plain numbers as operands, casts and wrapping.

use crate::support::*;
use DType::*;
use wengert::ErrorKind;
use wengert::prelude::*;
use wengert::{Complex, bf16, f16};

fn vector(dtype: DType) -> Tensor {
    Tensor::ones([2], dtype).unwrap()
}

#[test]
fn tensors_meet_in_the_least_dtype_that_holds_both() -> Result<()> {
    let meetings = [
        (Bool, U8, U8),
        (U8, I8, I16),
        (U16, I16, I32),
        (U32, I8, I64),
        (U8, U64, U64),
        (I64, F16, F16),
        (F16, BF16, F32),
        (BF16, F64, F64),
        (I64, ComplexF32, ComplexF32),
        (F64, ComplexF32, ComplexF64),
    ];
    for (a, b, both) in meetings {
        assert_eq!([vector(a) + vector(b), vector(b) + vector(a)], [(); 2].map(|()| vector(both) * 2));
        assert_eq!(Tensor::cat([vector(a), vector(b)], 0)?.dtype(), both);
    }
    assert_refused(vector(U64).add(vector(I8)), ErrorKind::DType, &["add", "u64", "i8", "`to`"]);
    Ok(())
}

#[test]
fn numbers_and_0d_tensors_raise_the_kind_and_never_the_width() {
    assert_eq!((vector(U8) + 1i64).dtype(), U8);
    assert_eq!((vector(Bool) + 1).dtype(), I64);
    assert_eq!((vector(F16) * 0.5f64).dtype(), F16);
    assert_eq!((vector(I64) * 0.5f64).dtype(), F32);
    assert_eq!((vector(F64) * Complex::new(0.0f32, 1.0)).dtype(), ComplexF64);
    assert_eq!((vector(F16) + Tensor::new(1.0f64)).dtype(), F16);
    assert_eq!((vector(I8) + Tensor::new(1.0f64)).dtype(), F64);
    assert_eq!((Tensor::new(1.0f32) + Tensor::new(1.0f64)).dtype(), F64);
}

#[test]
fn results_have_the_dtype_that_their_op_needs() -> Result<()> {
    assert_eq!([vector(I64).sqrt()?, vector(Bool).exp()?, vector(ComplexF32).abs()?].map(|x| x.dtype()), [F32; 3]);
    assert_eq!([vector(Bool).sum(..)?, vector(I8).sum(..)?, vector(F16).argmax(0)?].map(|x| x.dtype()), [I64; 3]);
    assert_refused(vector(ComplexF32).lt(0), ErrorKind::DType, &["lt"]);
    assert_refused(vector(Bool).neg(), ErrorKind::DType, &["neg", "bool"]);
    assert_refused(vector(F32).bitwise_not(), ErrorKind::DType, &["bitwise_not", "f32"]);
    Ok(())
}

#[test]
fn a_number_that_the_integer_dtype_cannot_hold_is_refused_but_can_be_compared() -> Result<()> {
    let bytes = vector(U8);
    for result in
        [bytes.add(256), bytes.mul_(-1), bytes.fill_(300), bytes.fill_(f64::NAN), Tensor::full([1], 1e10, I32)]
    {
        assert!(matches!(result.unwrap_err().kind(), ErrorKind::Value | ErrorKind::DType));
    }
    assert_eq!(bytes, vector(U8));
    assert_eq!([bytes.lt(256)?, bytes.gt(-255)?, bytes.ne(257)?], [(); 3].map(|()| vector(Bool)));
    Ok(())
}

#[test]
fn large_integers_never_pass_through_a_float() -> Result<()> {
    let odd = (1i64 << 60) + 1;
    assert_eq!(Tensor::new([odd]).add(odd)?.sum(..)?.item::<i64>()?, 2 * odd);
    assert_eq!(Tensor::new([odd]).eq(odd - 1)?, Tensor::new([false]));
    assert_eq!(Tensor::full([1], u64::MAX - 1, U64)?.to_vec::<u64>()?, [u64::MAX - 1]);
    assert_eq!(Tensor::arange(odd..odd + 2, I64)?, Tensor::new([odd, odd + 1]));
    assert_eq!(Tensor::new([odd]).to(U64)?.to(I64)?, Tensor::new([odd]));
    Ok(())
}

#[test]
fn a_number_is_not_rounded_to_half_precision_before_the_op() -> Result<()> {
    assert_eq!(Tensor::new([f16::from_f32(0.25)]).mul(131_072.0)?, Tensor::new([f16::from_f32(32_768.0)]));
    assert_eq!(Tensor::new([bf16::from_f32(-256.0)]).add(257)?, Tensor::new([bf16::ONE]));
    Ok(())
}

#[test]
fn integers_wrap() -> Result<()> {
    assert_eq!(Tensor::new([u16::MAX]) + 2, Tensor::new([1u16]));
    assert_eq!(Tensor::new([0u32]) - 1, Tensor::new([u32::MAX]));
    assert_eq!(Tensor::new([u64::MAX]).square()?, Tensor::new([1u64]));
    assert_eq!(Tensor::new([i8::MIN]).abs()?.neg()?.floor_divide(-1)?, Tensor::new([i8::MIN]));
    assert_eq!(Tensor::new([3i32]).pow(21)?, Tensor::new([3i32.wrapping_pow(21)]));
    Ok(())
}

#[test]
fn casts_truncate_wrap_and_round_to_even() -> Result<()> {
    assert_eq!(Tensor::new([2.9, -2.9]).to(I32)?, Tensor::new([2, -2]));
    assert_eq!(Tensor::new([257, -1]).to(U8)?, Tensor::new([1u8, 255]));
    assert_eq!(Tensor::new([0.0, -0.0, 0.1, f64::NAN]).to(Bool)?, Tensor::new([false, false, true, true]));
    assert_values(&Tensor::new([2049.0, 2051.0, 1e5]).to(F16)?, [2048.0, 2052.0, f64::INFINITY]);
    assert_values(&Tensor::new([257.0f32, 259.0]).to(BF16)?, [256, 260]);
    let z = Tensor::new([Complex::new(0.0, 2.0), Complex::new(1.5, 2.0)]);
    assert_eq!((z.to(F32)?, z.to(Bool)?), (Tensor::new([0.0f32, 1.5]), vector(Bool)));
    Ok(())
}

#[test]
fn a_write_may_narrow_the_width_but_not_the_kind() -> Result<()> {
    assert_eq!(vector(F16).add_(vector(F64))?, vector(F16) * 2);
    assert_eq!(vector(U8).add_(vector(I64))?, vector(U8) * 2);
    assert_refused(vector(I32).mul_(0.5), ErrorKind::DType, &["mul_", "f32", "i32"]);
    assert_refused(vector(I32).div_(1), ErrorKind::DType, &["div_"]);
    assert_refused(vector(Bool).add_(1), ErrorKind::DType, &["bool"]);
    assert_refused(vector(F64).add_(vector(ComplexF32)), ErrorKind::DType, &["f64"]);
    Ok(())
}
