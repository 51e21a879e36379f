//! Reductions to truth values.

use super::{Reduced, reduce};
use crate::internal::*;
use crate::options::IscloseOptions;
use wengert_core::kernel::Reduction;

/// Whether any or all elements are not zero.
#[derive(Clone)]
struct AnyAll(Reduction, Reduced);

impl Primitive for AnyAll {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(self.1.shape(inputs[0].shape()), DType::Bool))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(reduce(self.0, &inputs[0], self.1.dims, &specs[0])?)
    }

    no_gradient!();

    fn kind(&self) -> OpKind {
        OpKind::Reduce(self.0, self.1.dims.iter().collect())
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self(self.0, self.1.batched()))
    }
}

impl Tensor {
    /// Whether every element over `dims` is not zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 0], [3, 4]]).all(1)?, Tensor::new([false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn all(&self, dims: impl Dims) -> Result<Self> {
        call("all", || apply(AnyAll(Reduction::Prod, Reduced::new(&dims, self)?), [self]))
    }

    /// Whether some element over `dims` is not zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0, 0], [0, 4]]).any(1)?, Tensor::new([false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn any(&self, dims: impl Dims) -> Result<Self> {
        call("any", || apply(AnyAll(Reduction::Sum, Reduced::new(&dims, self)?), [self]))
    }

    /// Whether the shapes and all the elements are equal. Unlike `==`, it compares across dtypes.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(Tensor::new([1, 2]).equal(&Tensor::new([1.0, 2.0]))?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn equal(&self, other: impl AsRef<Self>) -> Result<bool> {
        let other = other.as_ref();
        call("equal", || Ok(self.shape() == other.shape() && self.eq(other)?.all(..)?.item()?))
    }

    /// Whether [`isclose`](Self::isclose) holds for every pair of elements.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(Tensor::new([1.0, 2.0]).allclose(&Tensor::new([1.000001, 2.0]))?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn allclose(&self, other: impl AsRef<Self>) -> Result<bool> {
        call("allclose", || self.allclose_with(other, IscloseOptions::new()))
    }

    /// [`allclose`](Self::allclose) with a choice of the tolerances.
    #[track_caller]
    pub fn allclose_with(&self, other: impl AsRef<Self>, options: IscloseOptions) -> Result<bool> {
        call("allclose_with", || self.isclose_with(other.as_ref(), options)?.all(..)?.item())
    }
}
