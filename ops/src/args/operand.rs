//! A tensor or a plain number.

use crate::Tensor;
use wengert_core::{Complex, Scalar, bf16, f16};

/// A tensor, or a plain number of any Rust type.
///
/// A number can promote the result to a higher category of dtype, such as from integer to float, but never to a wider
/// dtype of the same category. The op returns an error if the result has an integer dtype that cannot hold the number.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tensor or a number", note = "if it is a `Result`, add `?`")]
pub trait Operand: sealed::Operand {}

impl<T: sealed::Operand> Operand for T {}

/// A type-erased [`Operand`].
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Tensor(&'a Tensor),
    Scalar(Scalar),
}

pub(crate) mod sealed {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a tensor or a number",
        note = "if it is a `Result`, add `?`"
    )]
    pub trait Operand {
        fn arg(&self) -> super::Arg<'_>;
    }
}

impl sealed::Operand for Arg<'_> {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        *self
    }
}

impl sealed::Operand for Tensor {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::Tensor(self)
    }
}

impl<T: sealed::Operand> sealed::Operand for &T {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        sealed::Operand::arg(*self)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl sealed::Operand for $number {
            #[inline]
            fn arg(&self) -> Arg<'_> {
                Arg::Scalar((*self).into())
            }
        }
    )*};
}

super::for_integers!(numbers);
numbers!(bool, f16, bf16, f32, f64, Complex<f32>, Complex<f64>, Scalar);
