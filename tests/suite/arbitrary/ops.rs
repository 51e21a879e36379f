//! A line for each op that takes more than tensors. Functions of `Tensor` that take the same arguments share one.

use super::{ArgSampler, Call, call, survive};
use crate::table::coverage;
use wengert::prelude::*;

macro_rules! calls {
    ($a:ident => $($($op:ident)|+ ($($argument:tt)*);)*) => {
        calls!(@grouped $a $([$($op)+] ($($argument)*))*)
    };
    (@grouped $a:ident $([$($op:ident)+] $arguments:tt)*) => {
        vec![$($(call(stringify!($op), |$a| Tensor::$op $arguments)),+),*]
    };
}

macro_rules! tests {
    ($($(#[$gate:meta])? $family:ident),*) => {
        $($(#[$gate])? mod $family;

        $(#[$gate])?
        #[test]
        fn $family() {
            survive($family::calls(), 80);
        })*

        #[test]
        fn every_op_that_takes_more_than_tensors_has_a_line() {
            let calls = [$($(#[$gate])? $family::calls()),*];
            let missing = coverage::ops_with_arguments_but(calls.iter().flatten().map(|call| &call.name[..]));
            assert!(missing.is_empty(), "these ops have no line in `arbitrary/ops`:\n{}", missing.join("\n"));
        }
    };
}

tests! {
    elementwise, #[cfg(feature = "fft")] fft, #[cfg(feature = "linalg")] matrices,
    neural, products, reduce, shape, spatial
}
