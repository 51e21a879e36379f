//! Wengert's `Tensor` and its operations.
//!
//! - `tensor`: the handle, and how its values get in and out.
//! - `args`: the traits through which arguments convert.
//! - `devices`: where ops run.
//! - `tape`: how ops, views and writes are run and recorded.
//! - `trace`: how a graph is made of what a function does.
//! - `families`: the ops, one file for each family.
//! - `autograd`: what users call to get, check and extend gradients.

mod args;
pub mod autograd;
mod devices;
mod families;
#[doc(hidden)]
pub mod fused;
mod parallel;
#[doc(hidden)]
pub mod raw;
mod tape;
mod tensor;
#[doc(hidden)]
pub mod trace;

pub use args::{Dim, Dims, IntoOutputs, IntoShape, Keep, Operand, OptionalTensor, Placement, keep};
pub use devices::device_count;
pub use families::index::subscript::{Ellipsis, NewAxis, SliceRange, Subscript, Subscripts};
pub use families::random::{Generator, manual_seed, rng_state, set_rng_state};
pub use families::reduce::Unique;
pub use families::spatial::Factors;
pub use parallel::par_map;
pub use tape::autocast::{autocast, autocast_dtype};
pub use tensor::close::{check_close, check_close_with};
pub use tensor::{Tensor, TensorData};
pub use wengert_cpu::{num_threads, set_num_threads};

/// The options of the `_with` forms of ops, and the choices that they take.
pub mod options {
    pub use crate::autograd::options::*;
    pub use crate::families::options::*;
    pub use crate::tensor::close::CloseOptions;
}

/// What nearly every file of this crate uses.
mod internal {
    pub(crate) use crate::args::methods::*;
    pub(crate) use crate::args::{Arg, Dim, Dims, IntoShape, Operand, OptionalTensor, Placement, keep};
    pub(crate) use crate::devices::{self, backend};
    pub(crate) use crate::families::checks::*;
    pub(crate) use crate::tape::apply::{Input, apply};
    pub(crate) use crate::tape::autocast::{self, Precision};
    pub(crate) use crate::tape::op::{Context, Flow, Gradients, Op, Saves, gives_input, no_gradient};
    pub(crate) use crate::tape::order::ResultOrder;
    pub(crate) use crate::tape::origin::call;
    pub(crate) use crate::trace::{self, Action, Form};
    pub(crate) use crate::{Tensor, options};
    pub(crate) use wengert_core::{Array, DType, Device, DimSet, Layout, Result, Scalar, Shape, Spec};
    pub(crate) use wengert_core::{bail, dtype, ensure, in_call, shape};
}
