//! Rust's operators on tensors. Each is the method of the same meaning, and panics where that returns an error.

use crate::Tensor;
use crate::args::{Arg, Operand};
use crate::families::pointwise::Elementwise;
use wengert_core::Result;

#[track_caller]
pub(super) fn or_panic(result: Result<Tensor>) -> Tensor {
    match result {
        Ok(tensor) => tensor,
        Err(error) => panic!("{error}"),
    }
}

/// A number on the left is an `f64` or an `i64`. With one type of each kind, `(1.0 - &x).exp()` needs no annotation.
macro_rules! binary {
    ($($trait:ident, $operator:ident => $method:ident, [$($number:ty),*];)*) => {$(
        binary!(@on Tensor, $trait, $operator, $method, [$($number),*]);
        binary!(@on &Tensor, $trait, $operator, $method, [$($number),*]);
    )*};
    (@on $tensor:ty, $trait:ident, $operator:ident, $method:ident, [$($number:ty),*]) => {
        impl<T: Operand> std::ops::$trait<T> for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $operator(self, other: T) -> Tensor {
                or_panic(Tensor::$method(&self, other))
            }
        }

        $(impl std::ops::$trait<$tensor> for $number {
            type Output = Tensor;

            #[track_caller]
            fn $operator(self, other: $tensor) -> Tensor {
                or_panic(Elementwise::$method.apply(&[Arg::Scalar(self.into()), Arg::Tensor(&other)]))
            }
        })*
    };
}

binary! {
    Add, add => add, [f64, i64];
    Sub, sub => sub, [f64, i64];
    Mul, mul => mul, [f64, i64];
    Div, div => div, [f64, i64];
    Rem, rem => remainder, [f64, i64];
    BitAnd, bitand => bitwise_and, [];
    BitOr, bitor => bitwise_or, [];
    BitXor, bitxor => bitwise_xor, [];
}

macro_rules! unary {
    ($($trait:ident, $operator:ident => $method:ident for $tensor:ty;)*) => {$(
        impl std::ops::$trait for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $operator(self) -> Tensor {
                or_panic(Tensor::$method(&self))
            }
        }
    )*};
}

unary! {
    Neg, neg => neg for Tensor;
    Neg, neg => neg for &Tensor;
    Not, not => bitwise_not for Tensor;
    Not, not => bitwise_not for &Tensor;
}

macro_rules! folds {
    ($($trait:ident, $fold:ident => $method:ident, $empty:literal;)*) => {$(
        #[doc = concat!("Broadcasts and promotes as the operator does. No tensors at all give a 0-d `f32` ", $empty, ".")]
        impl<T: AsRef<Tensor>> std::iter::$trait<T> for Tensor {
            #[track_caller]
            fn $fold<I: Iterator<Item = T>>(mut tensors: I) -> Self {
                let Some(first) = tensors.next() else { return Self::new($empty as f32) };
                or_panic(match tensors.next() {
                    Some(second) => Self::$method(first.as_ref(), second.as_ref())
                        .and_then(|start| tensors.try_fold(start, |total, next| Self::$method(&total, next.as_ref()))),
                    None => first.as_ref().copy(),
                })
            }
        }
    )*};
}

folds! {
    Sum, sum => add, 0;
    Product, product => mul, 1;
}
