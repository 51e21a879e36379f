//! Modules, which own parameters, and the layers that models are built from.
//!
//! Layers have PyTorch's parameter names, defaults and initialisation, so weights and recipes carry over. A layer `X`
//! is made by `X::new(sizes…)`, or by `X::new_with(sizes…, XOptions)`. Its `clone` shares its parameters.

// The derive names this crate as its users do.
extern crate self as wengert;

mod capture;
mod construct;
pub mod init;
mod layer;
mod layers;
mod mode;
mod module;
mod parametrize;
mod replace;
mod state;
mod summary;
mod tree;
mod visit;
mod weight;

pub use capture::capture_outputs;
pub use layer::{AnyLayer, Layer};
pub use layers::*;
pub use mode::Mode;
pub use module::Module;
pub use parametrize::*;
pub use tree::{stack, unstack};
pub use wengert_derive::Module;

/// What `#[derive(Module)]` expands to. It is no part of the public API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::module::Module;
    pub use crate::tree::{describe_tree, tree_places};
    pub use crate::visit::{Lent, Visit, Visitor, lend_tensors};
    pub use wengert_ops::Tree;
    pub use wengert_ops::raw::Place;
}

/// What another inner crate needs to implement [`Module`] by hand. It is no part of the public API.
#[doc(hidden)]
pub mod raw {
    pub use crate::mode::chosen_mode;
    pub use crate::tree::{describe_tree, tree_places};
    pub use crate::visit::{Fallback, Lent, Role, Visit, Visitor};
    pub use crate::weight::sparse_tables;
}

/// What nearly every layer uses.
mod internal {
    pub(crate) use crate::capture::observed;
    pub(crate) use crate::construct::{Maker, checked_eps, layer_options, running, weight_and_bias, when};
    pub(crate) use crate::weight::{Usage, Weight};
    pub(crate) use crate::{Layer, Mode, Module};
    pub(crate) use wengert_core::{Result, bail, ensure, in_call, named};
    pub(crate) use wengert_ops::{IntoShape, OptionalTensor, Tensor, options as op};
}
