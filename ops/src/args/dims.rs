//! Dims and indices.

use super::for_integers;
use smallvec::{SmallVec, smallvec};
use std::ops::RangeFull;
use wengert_core::{DimSet, Result, ensure, shape};

/// Integers as the user wrote them: some may count from the end.
pub(crate) type Signed = SmallVec<[i64; 4]>;

/// Any integer type, as a dim, an index or an offset. A negative dim or index counts from the end.
pub trait Dim: sealed::Dim {}

/// The dims that a reduction covers: `..` for all, one dim, or an array, slice or `Vec` of dims.
///
/// Wrapped in [`keep`], they stay in the result with size one. An empty list reduces nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a dim, a list of dims, `..` or `keep(…)`",
    note = "to compare two tensors element by element, use `maximum` or `minimum`"
)]
pub trait Dims: sealed::Dims {}

/// Dims that a reduction keeps with size one; see [`keep`].
#[derive(Clone, Copy, Debug)]
pub struct Keep<D>(D);

/// Makes a reduction keep `dims` with size one, so that its result broadcasts against its input.
///
/// ```
/// # use wengert::prelude::*;
/// assert_eq!(Tensor::ones([2, 3], DType::F32)?.sum(keep(-1))?.shape(), [2, 1]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "keepdim")]
pub fn keep<D: Dims>(dims: D) -> Keep<D> {
    Keep(dims)
}

pub(crate) mod sealed {
    use super::*;

    pub trait Dim: Copy {
        fn exact(self) -> i128;

        /// A value past `i64::MAX` saturates, and is then out of range wherever it is used.
        #[inline]
        fn get(self) -> i64 {
            i64::try_from(self.exact()).unwrap_or(i64::MAX)
        }

        /// Resolves this dim, which may be negative, for a tensor with `ndim` dims.
        #[inline]
        fn resolve(self, ndim: usize) -> Result<usize> {
            shape::resolve_dim(self.get(), ndim)
        }
    }

    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a dim, a list of dims, `..` or `keep(…)`",
        note = "to compare two tensors element by element, use `maximum` or `minimum`"
    )]
    pub trait Dims {
        /// The dims as written; `None` means all.
        fn list(&self) -> Option<Signed>;

        fn keeps(&self) -> bool {
            false
        }

        /// Refuses `keep(…)`, for an op that is not a reduction.
        fn refuse_keep(&self) -> Result<()> {
            ensure!(!self.keeps(), Value, "`keep` is only for reductions; give the dims alone");
            Ok(())
        }

        /// Resolves these dims for a tensor with `ndim` dims.
        fn set(&self, ndim: usize) -> Result<DimSet> {
            self.list().map_or_else(|| Ok(DimSet::all(ndim)), |dims| DimSet::resolve(&dims, ndim))
        }
    }
}

macro_rules! dims {
    ($($integer:ty),*) => {$(
        impl Dim for $integer {}

        impl sealed::Dim for $integer {
            #[inline]
            fn exact(self) -> i128 {
                self as i128
            }
        }
    )*};
}

for_integers!(dims);

impl<T: sealed::Dims> Dims for T {}

impl<D: Dim> sealed::Dims for D {
    fn list(&self) -> Option<Signed> {
        Some(smallvec![self.get()])
    }
}

impl sealed::Dims for RangeFull {
    fn list(&self) -> Option<Signed> {
        None
    }
}

impl<D: Dims> sealed::Dims for Keep<D> {
    fn list(&self) -> Option<Signed> {
        self.0.list()
    }

    fn keeps(&self) -> bool {
        true
    }
}

macro_rules! lists {
    ($($list:ty $(, $len:ident)?;)*) => {$(
        impl<D: Dim $(, const $len: usize)?> sealed::Dims for $list {
            fn list(&self) -> Option<Signed> {
                Some(self.iter().map(|dim| dim.get()).collect())
            }
        }
    )*};
}

lists!([D; N], N; &[D; N], N; &[D]; Vec<D>; &Vec<D>;);

/// Dims that are already resolved, for one op to pass to another.
impl sealed::Dims for DimSet {
    fn list(&self) -> Option<Signed> {
        Some(self.iter().map(|dim| dim as i64).collect())
    }
}
