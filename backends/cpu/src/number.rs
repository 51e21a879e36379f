//! Arithmetic that generic kernels share across integers, floats and complex numbers.

use wengert_core::kernel::Reduction;
use wengert_core::{Complex, DType, Stored};

/// A type that kernels compute in. Integers wrap, and `greater` and `lesser` propagate NaN.
pub(crate) trait Number: Stored {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `self < other`. Always false for NaN and for complex numbers.
    fn is_below(self, other: Self) -> bool;

    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_not_a_number(self) -> bool {
        self != self
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if self.is_below(other) | other.is_not_a_number() { other } else { self }
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if other.is_below(self) | other.is_not_a_number() { other } else { self }
    }
}

macro_rules! numbers {
    ($($type:ty),* => |$a:ident, $b:ident| $plus:expr, $times:expr, $below:expr) => {$(
        #[allow(unused_variables)]
        impl Number for $type {
            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }

            #[inline(always)]
            fn is_below(self, $b: Self) -> bool {
                let $a = self;
                $below
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64 => |a, b| a.wrapping_add(b), a.wrapping_mul(b), a < b);
numbers!(f32, f64 => |a, b| a + b, a * b, a < b);
numbers!(Complex<f32>, Complex<f64> => |a, b| a + b, a * b, false);

/// On bytes that hold `bool`, "any" is the maximum and "all" the minimum.
pub(crate) fn on_stored(reduction: Reduction, dtype: DType) -> Reduction {
    match (reduction, dtype) {
        (Reduction::Sum, DType::Bool) => Reduction::Max,
        (Reduction::Prod, DType::Bool) => Reduction::Min,
        _ => reduction,
    }
}

/// Evaluates `$body` with `$T` naming the [`Number`] that stores an accumulator dtype.
macro_rules! with_accumulator {
    ($dtype:expr, $T:ident => $body:expr) => {
        wengert_core::with_element!($dtype, [Bool, I64, U64, F32, F64, ComplexF32, ComplexF64], Element => {
            type $T = <Element as wengert_core::Element>::Stored;
            $body
        }, else unreachable!("not an accumulator"))
    };
}

/// Evaluates `$body` with `$T` naming the [`Number`] that stores a real dtype other than a 16-bit float. Kernels that
/// only compare use it, since comparing needs no wider type.
macro_rules! with_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        wengert_core::with_element!(
            if $dtype == wengert_core::DType::Bool { wengert_core::DType::U8 } else { $dtype },
            [U8, U16, U32, U64, I8, I16, I32, I64, F32, F64], $T => $body, else unreachable!("not a real number")
        )
    };
}

/// Evaluates `$body` with `$combine` bound to the function of two `$T` that a [`Reduction`] names.
macro_rules! with_reduction {
    ($reduction:expr, $T:ty, $combine:ident => $body:expr) => {{
        use wengert_core::kernel::Reduction;
        match $reduction {
            Reduction::Sum => with_reduction!(@ plus, $T, $combine => $body),
            Reduction::Prod => with_reduction!(@ times, $T, $combine => $body),
            Reduction::Max => with_reduction!(@ greater, $T, $combine => $body),
            Reduction::Min => with_reduction!(@ lesser, $T, $combine => $body),
        }
    }};
    (@ $method:ident, $T:ty, $combine:ident => $body:expr) => {{
        let $combine = <$T as $crate::number::Number>::$method;
        $body
    }};
}

pub(crate) use {with_accumulator, with_ordered, with_reduction};

/// The dtype in which products of `dtype` are summed. Integers wrap, so `i64` serves them all.
pub(crate) fn of_products(dtype: DType) -> DType {
    if dtype.is_integer() { DType::I64 } else { wengert_core::dtype::accumulator(dtype) }
}
