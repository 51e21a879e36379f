//! The method form of `matmul`.
//!
//! `Tensor::matmul` is passed around as a `fn(&Tensor, &Tensor)`, which a generic function cannot be, and `x.matmul(y)`
//! takes an owned `y`, which needs a generic function. One type cannot have both under one name, so the method is found
//! through `Deref`.

use crate::internal::*;

/// Holds the method form of [`Tensor::matmul`].
#[derive(Debug)]
#[repr(transparent)]
pub struct MatmulMethod(Tensor);

impl MatmulMethod {
    /// The matrix product of this tensor and `other`: see [`Tensor::matmul`].
    #[inline]
    #[track_caller]
    pub fn matmul(&self, other: impl AsRef<Tensor>) -> Result<Tensor> {
        Tensor::matmul(&self.0, other.as_ref())
    }
}

impl std::ops::Deref for Tensor {
    type Target = MatmulMethod;

    #[inline]
    fn deref(&self) -> &MatmulMethod {
        // SAFETY: `MatmulMethod` is a transparent wrapper of a tensor.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }
}
