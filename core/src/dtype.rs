//! Element types and the rules that combine them.

use crate::{Result, Scalar, bail};
use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `u8`
    U8,
    /// `u16`
    U16,
    /// `u32`
    U32,
    /// `u64`
    U64,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `i32`
    I32,
    /// `i64`, the dtype of indices.
    I64,
    /// IEEE half precision.
    F16,
    /// Brain floating point: the range of `f32` in 16 bits.
    BF16,
    /// `f32`, the default float.
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    #[doc(alias = "complex64")]
    ComplexF32,
    /// `Complex<f64>`
    #[doc(alias = "complex128")]
    ComplexF64,
}

use DType::*;

/// Every dtype, at the position that `as usize` gives.
pub const ALL: &[DType] = &[Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, ComplexF32, ComplexF64];

impl DType {
    /// The bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 | ComplexF32 => 8,
            ComplexF64 => 16,
        }
    }

    /// Whether this is a signed or unsigned integer. `Bool` is not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(Kind::of(self), Kind::Integer)
    }

    /// Whether this is a real floating-point type.
    #[doc(alias = "is_floating_point")]
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(Kind::of(self), Kind::Float)
    }

    /// Whether this is a complex type.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(Kind::of(self), Kind::Complex)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            ComplexF32 => "Complex<f32>",
            ComplexF64 => "Complex<f64>",
            _ => return f.pad(&format!("{self:?}").to_lowercase()),
        })
    }
}

/// A category of dtypes, in promotion order. A value can be cast to its own kind or a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `bool`
    Bool,
    /// Signed and unsigned integers.
    Integer,
    /// Real floats.
    Float,
    /// Complex floats.
    Complex,
}

impl Kind {
    /// The family of `dtype`.
    #[inline]
    pub const fn of(dtype: DType) -> Self {
        match dtype {
            Bool => Self::Bool,
            U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => Self::Integer,
            F16 | BF16 | F32 | F64 => Self::Float,
            ComplexF32 | ComplexF64 => Self::Complex,
        }
    }
}

/// Whether `dtype` is a real or complex float.
#[inline]
pub fn is_inexact(dtype: DType) -> bool {
    Kind::of(dtype) >= Kind::Float
}

/// Whether `dtype` is an unsigned integer.
#[inline]
pub fn is_unsigned(dtype: DType) -> bool {
    matches!(dtype, U8 | U16 | U32 | U64)
}

/// The dtype in which arithmetic on `dtype` accumulates: `f32` for 16-bit floats.
#[inline]
pub fn widened(dtype: DType) -> DType {
    if matches!(dtype, F16 | BF16) { F32 } else { dtype }
}

/// The dtype in which kernels accumulate `dtype`.
#[inline]
pub fn accumulator(dtype: DType) -> DType {
    match dtype {
        Bool | U64 => dtype,
        _ if dtype.is_integer() => I64,
        _ => widened(dtype),
    }
}

/// The dtype of a function such as `exp` of `dtype`: `f32` for integers and `bool`.
#[inline]
pub fn floating(dtype: DType) -> DType {
    if is_inexact(dtype) { dtype } else { F32 }
}

/// The dtype of the real and imaginary parts of a complex dtype. Any other dtype maps to itself.
#[inline]
pub fn real(dtype: DType) -> DType {
    match dtype {
        ComplexF32 => F32,
        ComplexF64 => F64,
        other => other,
    }
}

/// The complex dtype with the precision of `dtype`.
#[inline]
pub fn complex(dtype: DType) -> DType {
    if real(dtype) == F64 { ComplexF64 } else { ComplexF32 }
}

/// The precision and the range of a float dtype.
#[doc(alias = "finfo")]
pub struct FloatFormat {
    /// The bits of the significand, the implicit one included.
    pub digits: u32,
    /// The gap between 1 and the next number.
    pub epsilon: f64,
    /// The least positive normal number.
    pub tiny: f64,
    /// The greatest finite number.
    pub max: f64,
}

impl FloatFormat {
    /// The format of `dtype`, or of its parts. Integers and `bool` have that of `f32`.
    pub fn of(dtype: DType) -> Self {
        macro_rules! of {
            ($float:ty) => {
                Self {
                    digits: <$float>::MANTISSA_DIGITS,
                    epsilon: <$float>::EPSILON.into(),
                    tiny: <$float>::MIN_POSITIVE.into(),
                    max: <$float>::MAX.into(),
                }
            };
        }
        match real(dtype) {
            DType::F16 => of!(crate::f16),
            DType::BF16 => of!(crate::bf16),
            DType::F64 => of!(f64),
            _ => of!(f32),
        }
    }

    /// The least positive number, which is subnormal.
    pub fn least(&self) -> f64 {
        self.tiny * self.epsilon
    }
}

/// The least and greatest value of an integer dtype.
pub fn integer_range(dtype: DType) -> std::ops::RangeInclusive<i128> {
    let bits = 8 * dtype.size();
    if is_unsigned(dtype) { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 }
}

/// The common dtype of two operands of equal priority, as PyTorch's `promote_types`.
#[inline]
pub fn promote(a: DType, b: DType) -> Result<DType> {
    if a == b { Ok(a) } else { promote_unequal(a, b) }
}

fn promote_unequal(a: DType, b: DType) -> Result<DType> {
    let rank = |dtype| (Kind::of(dtype), dtype.size(), is_unsigned(dtype));
    let (low, high) = if rank(a) < rank(b) { (a, b) } else { (b, a) };
    Ok(match (low, high) {
        (F64, ComplexF32) => ComplexF64,
        (F16 | BF16, F16 | BF16) => F32,
        (I8, U8) => I16,
        (I8 | I16, U16) => I32,
        (I8 | I16 | I32, U32) => I64,
        (I8 | I16 | I32 | I64, U64) => bail!(DType, "no dtype holds both {a} and {b}; cast one of them with `to`"),
        _ => high,
    })
}

/// Finds the common dtype of an op's operands, as PyTorch's `result_type`. Tensors with dims decide it; 0-d tensors,
/// and after them scalars, can only raise its kind.
#[derive(Default)]
pub struct Promotion {
    by_priority: [Option<DType>; 3],
}

impl Promotion {
    /// Adds an operand that is a tensor with `ndim` dims.
    #[inline]
    pub fn tensor(&mut self, dtype: DType, ndim: usize) -> Result<()> {
        self.add(usize::from(ndim == 0), dtype)
    }

    /// Adds an operand that is a scalar.
    #[inline]
    pub fn scalar(&mut self, scalar: Scalar) -> Result<()> {
        self.add(2, scalar.default_dtype())
    }

    #[inline]
    fn add(&mut self, priority: usize, dtype: DType) -> Result<()> {
        let slot = &mut self.by_priority[priority];
        *slot = Some(promote(slot.unwrap_or(dtype), dtype)?);
        Ok(())
    }

    /// The common dtype of the operands added so far.
    #[inline]
    pub fn result(&self) -> DType {
        let raise = |strong: DType, weak: DType| match (Kind::of(strong), Kind::of(weak)) {
            (Kind::Float, Kind::Complex) => complex(strong),
            (strong_kind, weak_kind) if weak_kind > strong_kind => weak,
            _ => strong,
        };
        self.by_priority.into_iter().flatten().rev().reduce(|weak, strong| raise(strong, weak)).unwrap_or(F32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_symmetric_and_holds_both_integers() {
        let integers = [U8, U16, U32, U64, I8, I16, I32, I64];
        for (a, b) in integers.into_iter().flat_map(|a| integers.map(|b| (a, b))) {
            assert_eq!(promote(a, b).ok(), promote(b, a).ok());
            match promote(a, b) {
                Ok(both) => assert!([a, b].map(integer_range).iter().all(|range| {
                    integer_range(both).contains(range.start()) && integer_range(both).contains(range.end())
                })),
                Err(_) => assert!([a, b].contains(&U64) && is_unsigned(a) != is_unsigned(b)),
            }
        }
    }

    #[test]
    fn weaker_operands_raise_the_kind_and_never_the_width() {
        let meet = |strong, weak| {
            let mut promotion = Promotion::default();
            promotion.tensor(strong, 1).unwrap();
            promotion.tensor(weak, 0).unwrap();
            promotion.result()
        };
        assert_eq!(meet(F16, F64), F16);
        assert_eq!(meet(U8, I64), U8);
        assert_eq!(meet(I64, F16), F16);
        assert_eq!(meet(F64, ComplexF32), ComplexF64);
        assert_eq!(meet(F32, ComplexF64), ComplexF32);
    }
}
