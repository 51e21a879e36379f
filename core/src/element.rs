//! The Rust types behind the dtypes, and the casts between them.

use crate::{Complex, DType, Scalar, bf16, f16};
use std::fmt::Debug;

mod sealed {
    pub trait Sealed: bytemuck::NoUninit {}
}

/// A Rust type that a tensor can hold: `bool`, the integers of 8 to 64 bits, `f16`, `bf16`, `f32`, `f64`,
/// `Complex<f32>` and `Complex<f64>`; and `usize`, which it holds as `i64`. This trait is sealed.
pub trait Element: Copy + Default + PartialEq + Debug + Send + Sync + 'static + sealed::Sealed {
    /// The dtype of a tensor of this type.
    const DTYPE: DType;

    /// Whether this is `usize`, whose values differ from those of its dtype, so that each must be checked.
    #[doc(hidden)]
    const IS_USIZE: bool = false;

    /// The type in memory, for which any bit pattern must be valid: `u8` for `bool`, else the type itself.
    #[doc(hidden)]
    type Stored: Stored;

    #[doc(hidden)]
    fn from_stored(stored: Self::Stored) -> Self;

    #[doc(hidden)]
    fn to_scalar(self) -> Scalar;

    /// Floats round to nearest, or toward zero on their way to an integer; integers wrap; a complex number loses its
    /// imaginary part. Inlined after `to_scalar`, this compiles to the direct conversion.
    #[doc(hidden)]
    fn from_scalar(scalar: Scalar) -> Self;
}

/// An [`Element`] for which any bits are valid, so that a kernel can see memory as a slice of it.
pub trait Stored: Element + bytemuck::Pod {}

impl<T: Element + bytemuck::Pod> Stored for T {}

macro_rules! element {
    ($type:ty, $dtype:ident, |$value:ident| $to_scalar:expr, { $($from_scalar:tt)* }) => {
        element!($type as $type, $dtype, std::convert::identity, |$value| $to_scalar, { $($from_scalar)* });
    };
    ($type:ty as $stored:ty, $dtype:ident, $load:expr, |$value:ident| $to_scalar:expr, { $($from_scalar:tt)* }) => {
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type Stored = $stored;

            #[inline(always)]
            fn from_stored(stored: $stored) -> Self {
                $load(stored)
            }

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                let $value = self;
                $to_scalar
            }

            #[inline(always)]
            fn from_scalar(scalar: Scalar) -> Self {
                match scalar { $($from_scalar)* }
            }
        }
    };
}

element!(bool as u8, Bool, |byte| byte != 0, |value| Scalar::Bool(value), {
    Scalar::Bool(value) => value,
    Scalar::Int(value) => value != 0,
    Scalar::Float(value) => value != 0.0,
    Scalar::Complex(value) => value.re != 0.0 || value.im != 0.0,
});

macro_rules! integers {
    ($($type:ty: $dtype:ident),*) => {$(
        element!($type, $dtype, |value| Scalar::Int(value.into()), {
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value as $type,
            Scalar::Float(value) | Scalar::Complex(Complex { re: value, .. }) => {
                if DType::$dtype == DType::U64 && value > 0.0 { value as $type } else { value as i64 as $type }
            }
        });
    )*};
}

integers!(u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64);

impl sealed::Sealed for usize {}

impl Element for usize {
    const DTYPE: DType = DType::I64;
    const IS_USIZE: bool = true;
    type Stored = i64;

    #[inline]
    fn from_stored(stored: i64) -> Self {
        stored as Self
    }

    #[inline]
    fn to_scalar(self) -> Scalar {
        Scalar::Int(self as i128)
    }

    #[inline]
    fn from_scalar(scalar: Scalar) -> Self {
        i64::from_scalar(scalar) as Self
    }
}

macro_rules! floats {
    ($($type:ty: $dtype:ident, $complex:ident);*) => {$(
        element!($type, $dtype, |value| Scalar::Float(value.into()), {
            Scalar::Bool(value) => u8::from(value).into(),
            Scalar::Int(value) => match (i64::try_from(value), u64::try_from(value)) {
                // 64-bit integers convert in hardware, so a cast of a tensor never reaches the slow `i128` case.
                (Ok(value), _) => value as $type,
                (_, Ok(value)) => value as $type,
                _ => value as $type,
            },
            Scalar::Float(value) | Scalar::Complex(Complex { re: value, .. }) => value as $type,
        });
        element!(Complex<$type>, $complex, |z| Scalar::Complex(Complex::new(z.re.into(), z.im.into())), {
            Scalar::Complex(z) => Complex::new(z.re as $type, z.im as $type),
            real => Complex::new(real.to(), 0.0),
        });
    )*};
}

floats!(f32: F32, ComplexF32; f64: F64, ComplexF64);
element!(f16, F16, |value| Scalar::Float(value.to_f32().into()), { scalar => f16::from_f32(scalar.to()) });
element!(bf16, BF16, |value| Scalar::Float(value.to_f32().into()), { scalar => bf16::from_f32(scalar.to()) });

/// Evaluates `$body` with `$T` naming the Rust type of a dtype.
///
/// The first form covers every dtype. The second covers those listed, and gives `$otherwise` for the rest.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(
            $dtype, [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, ComplexF32, ComplexF64],
            $T => $body, else unreachable!("every dtype is listed")
        )
    };
    ($dtype:expr, [$($name:ident),+], $T:ident => $body:expr, else $otherwise:expr) => {
        match $dtype {
            $($crate::DType::$name => {
                type $T = $crate::with_element!(@type $name);
                $body
            })+
            #[allow(unreachable_patterns)]
            _ => $otherwise,
        }
    };
    (@type Bool) => { bool };
    (@type U8) => { u8 };
    (@type U16) => { u16 };
    (@type U32) => { u32 };
    (@type U64) => { u64 };
    (@type I8) => { i8 };
    (@type I16) => { i16 };
    (@type I32) => { i32 };
    (@type I64) => { i64 };
    (@type F16) => { $crate::f16 };
    (@type BF16) => { $crate::bf16 };
    (@type F32) => { f32 };
    (@type F64) => { f64 };
    (@type ComplexF32) => { $crate::Complex<f32> };
    (@type ComplexF64) => { $crate::Complex<f64> };
}
