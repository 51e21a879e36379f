//! Arithmetic loops whose last operand is one number. They spare a chain a register full of that number.

use crate::math::Real;
use crate::simd::{conjure, vectorized};
use crate::walk::Run;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use wengert_core::kernel::Pointwise;

/// The loop of `kernel` whose operand at `position` is a number. It takes the other operands first, and that one last.
pub(super) fn find<T: Real>(kernel: Pointwise, position: usize) -> Option<Run> {
    macro_rules! with_number {
        (|$a:ident, $b:tt, $number:ident| $body:expr) => {
            of_three(
                #[inline(always)]
                |$a: T, $b: T, $number: T| $body,
            )
        };
    }
    Some(match (kernel, position) {
        (Pointwise::Add, _) => with_number!(|x, _, number| x + number),
        (Pointwise::Mul, _) => with_number!(|x, _, number| x * number),
        (Pointwise::Sub, 0) => with_number!(|x, _, number| number - x),
        (Pointwise::Sub, 1) => with_number!(|x, _, number| x - number),
        (Pointwise::Div, 1) => with_number!(|x, _, number| x / number),
        (Pointwise::AddProduct, 1 | 2) => with_number!(|a, b, number| a + b * number),
        (Pointwise::AddProduct, 0) => with_number!(|a, b, number| number + a * b),
        (Pointwise::MulScaled, 0) => with_number!(|a, b, number| number * (a * b)),
        (Pointwise::MulScaled, 1 | 2) => with_number!(|a, b, number| a * (b * number)),
        _ => return None,
    })
}

/// A loop whose last pointer is to one element. Its second input must be valid even if the function ignores it.
fn of_three<T: Real, F: Fn(T, T, T) -> T + Copy>(_: F) -> Run {
    #[inline(always)]
    fn each<T: Real>(out: &mut [T], a: &[T], b: &[T], number: T, function: impl Fn(T, T, T) -> T) {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            *out = function(a, b, number);
        }
    }
    |len, &[out, a, b, number]| {
        // SAFETY: the contract of `Run`, and this function was given a value of `F`.
        vectorized!(unsafe {
            let (out, a, b) =
                (from_raw_parts_mut(out.cast(), len), from_raw_parts(a.cast(), len), from_raw_parts(b.cast(), len));
            each::<T>(out, a, b, *number.cast(), conjure::<F>());
        })
    }
}
