//! Wengert's `Tensor` and its operations.
//!
//! - `tensor`: the handle, and how its values get in and out.
//! - `args`: the traits through which arguments convert.
//! - `tree`: the collections of tensors that transforms take and give.
//! - `devices`: where ops run.
//! - `families`: the ops, one file for each family, made of `primitive`s.
//! - `dispatch`: the seam at which `modes`, such as autocast, tracing and `vmap`, intercept calls.
//! - `eager`: running primitives, views and writes below all modes, and recording their nodes.
//! - `backward`: what a node holds, and what flows between nodes.
//! - `gradients`: what users call to get, check and extend gradients.

mod args;
mod backward;
pub mod cuda;
mod devices;
#[doc(hidden)]
pub mod dispatch;
mod eager;
mod families;
#[doc(hidden)]
pub mod fused;
mod generator;
pub mod gradients;
#[doc(hidden)]
pub mod modes;
mod parallel;
mod primitive;
#[doc(hidden)]
pub mod raw;
mod tensor;
mod tree;

pub use args::{Dim, Dims, IntoOutputs, IntoShape, Keep, Operand, OptionalTensor, Placement, keep};
pub use families::index::subscript::{Ellipsis, NewAxis, SliceRange, Subscript, Subscripts};
pub use families::reduce::Unique;
pub use families::spatial::Factors;
pub use generator::{Generator, manual_seed, rng_state, set_rng_state};
pub use modes::autocast::{autocast, autocast_dtype};
pub use modes::profile::{Profile, ProfileRow, profile};
pub use modes::shape_only::shape_only;
pub use modes::vmap::{vmap, vmap_with};
pub use parallel::par_map;
pub use tensor::close::{check_close, check_close_with};
pub use tensor::{Tensor, TensorData};
pub use tree::Tree;
pub use wengert_cpu::{num_threads, set_num_threads};

/// The options of the `_with` forms of ops, and the choices that they take.
pub mod options {
    pub use crate::families::options::*;
    pub use crate::gradients::options::*;
    pub use crate::modes::vmap::VmapOptions;
    pub use crate::tensor::close::CloseOptions;
}

/// What nearly every file of this crate uses.
mod internal {
    pub(crate) use crate::args::methods::*;
    pub(crate) use crate::args::{Arg, Dim, Dims, IntoShape, Operand, OptionalTensor, Placement, keep};
    pub(crate) use crate::backward::context::{Context, Cotangents, Saves};
    pub(crate) use crate::backward::gradient::Gradients;
    pub(crate) use crate::devices::{self, backend};
    pub(crate) use crate::dispatch::origin::call;
    pub(crate) use crate::dispatch::{
        self, Event, OpKind, Precision, check, opaque, opaque_many, placeholder, without_casts,
    };
    pub(crate) use crate::eager::apply::{Input, apply};
    pub(crate) use crate::eager::order::ResultOrder;
    pub(crate) use crate::families::checks::*;
    pub(crate) use crate::primitive::{Batch, Batched, Decomposition, Duals, Flow, Outputs, Primitive, Pushed, Specs};
    pub(crate) use crate::primitive::{by_decomposition, gives_input, no_gradient, one};
    pub(crate) use crate::{Tensor, options};
    pub(crate) use wengert_core::dtype::FloatFormat;
    pub(crate) use wengert_core::{Array, DType, Device, DimSet, ErrorKind, Layout, Result, Scalar, Shape, Spec};
    pub(crate) use wengert_core::{bail, dtype, ensure, in_call, shape};
}
