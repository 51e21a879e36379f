//! A plain number of any dtype.

use crate::{Complex, DType, Element, Result, dtype, ensure};
use std::fmt;

/// A plain number, as ops take for operands, fill values and coefficients. Every Rust number converts into one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// Any signed or unsigned integer.
    Int(i128),
    /// Any real float.
    Float(f64),
    /// Any complex number.
    Complex(Complex<f64>),
}

#[doc(hidden)]
impl Scalar {
    /// The dtype to which this scalar promotes a tensor of a lower kind.
    #[inline]
    pub fn default_dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
            Self::Complex(_) => DType::ComplexF32,
        }
    }

    /// Converts as a cast between tensors does.
    #[inline(always)]
    pub fn to<T: Element>(self) -> T {
        T::from_scalar(self)
    }

    /// Whether this is the number `value`, in whichever kind.
    #[inline]
    pub fn is(self, value: f64) -> bool {
        self.to::<Complex<f64>>() == Complex::new(value, 0.0)
    }

    /// The complex conjugate.
    pub fn conj(self) -> Self {
        if let Self::Complex(z) = self { Self::Complex(z.conj()) } else { self }
    }

    /// Whether `dtype` holds this number, floats being allowed to round.
    #[inline]
    pub fn fits(self, dtype: DType) -> bool {
        match self {
            Self::Bool(_) => true,
            Self::Complex(z) => dtype.is_complex() || (z.im == 0.0 && Self::Float(z.re).fits(dtype)),
            _ if !dtype.is_integer() => true,
            Self::Int(value) => dtype::integer_range(dtype).contains(&value),
            Self::Float(value) => value.fract() == 0.0 && Self::Int(value as i128).fits(dtype),
        }
    }

    /// Refuses a number that `dtype` would truncate or wrap.
    #[inline]
    pub fn check_fits(self, dtype: DType) -> Result<()> {
        ensure!(self.fits(dtype), Value, "{dtype} cannot hold the scalar {self}; cast the tensor with `to` first");
        Ok(())
    }
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(value: T) -> Self {
        value.to_scalar()
    }
}

impl From<isize> for Scalar {
    fn from(value: isize) -> Self {
        Self::Int(value as i128)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
            Self::Complex(value) => value.fmt(f),
        }
    }
}
