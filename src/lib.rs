//! Wengert is an eager autograd deep-learning framework with PyTorch's semantics.

pub use wengert_core::{Complex, DType, Device, Element, Error, ErrorKind, Memory, Result, Scalar, bf16, f16};
pub use wengert_ops::autograd::{self, enable_grad, grad, grad_with, is_grad_enabled, no_grad};
pub use wengert_ops::autograd::{gradcheck, gradcheck_with, gradgradcheck, gradgradcheck_with};
pub use wengert_ops::{Ellipsis, Generator, NewAxis, Subscript, Tensor, keep, s};
pub use wengert_ops::{manual_seed, num_threads, rng_state, set_num_threads, set_rng_state};
pub use {approx, half, ndarray, num_complex};

#[doc(hidden)]
pub use wengert_nn::__derive;
#[doc(inline)]
pub use {wengert_nn as nn, wengert_optim as optim};

/// The options of the `_with` forms of ops, and the choices that they take. The prelude has them all.
pub mod options {
    pub use wengert_ops::options::*;
}

/// The sealed traits through which arguments convert. They are needed only to write generic functions.
pub mod args {
    pub use wengert_ops::{Dim, Dims, IntoShape, Keep, Operand, Placement, SliceRange, TensorData};
}

/// What most programs need: `use wengert::prelude::*;`
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::nn::{self, Layer, Module};
    #[doc(no_inline)]
    pub use crate::optim::{self, Optimizer};
    #[doc(no_inline)]
    pub use crate::options::*;
    #[doc(no_inline)]
    pub use crate::{DType, Device, Error, NewAxis, Result, Tensor, keep, s};
    #[doc(no_inline)]
    pub use crate::{
        enable_grad, grad, grad_with, gradcheck, gradcheck_with, gradgradcheck, gradgradcheck_with, no_grad,
    };
}
