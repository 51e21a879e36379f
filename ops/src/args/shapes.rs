//! Shapes, and other lists of integers.

use super::Dim;
use super::dims::Signed;
use smallvec::smallvec;
use wengert_core::{Result, Shape, error};

/// A shape, or another list of integers: an array, slice or `Vec`, a tuple of mixed integer types, one integer, or `()`
/// for none. Ops that can infer a size take `-1` for it.
pub trait IntoShape: sealed::IntoShape {}

impl<T: sealed::IntoShape> IntoShape for T {}

pub(crate) mod sealed {
    use super::*;

    pub trait IntoShape {
        /// The integers as written.
        fn signed(&self) -> Signed;

        /// The integers as sizes, refusing a negative one.
        fn sizes(&self) -> Result<Shape> {
            let signed = self.signed();
            let size = |&size| usize::try_from(size).map_err(|_| error!(Shape, "{signed:?} has a negative size"));
            signed.iter().map(size).collect()
        }
    }
}

impl<D: Dim> sealed::IntoShape for D {
    fn signed(&self) -> Signed {
        smallvec![self.get()]
    }
}

macro_rules! lists {
    ($($list:ty $(, $len:ident)?;)*) => {$(
        impl<D: Dim $(, const $len: usize)?> sealed::IntoShape for $list {
            fn signed(&self) -> Signed {
                self.iter().map(|size| size.get()).collect()
            }
        }
    )*};
}

lists!([D; N], N; &[D; N], N; &[D]; Vec<D>; &Vec<D>;);

impl sealed::IntoShape for &Shape {
    fn signed(&self) -> Signed {
        self.as_slice().signed()
    }
}

macro_rules! tuples {
    ($(($($type:ident $field:tt),*))*) => {$(
        impl<$($type: Dim),*> sealed::IntoShape for ($($type,)*) {
            fn signed(&self) -> Signed {
                smallvec![$(self.$field.get()),*]
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
