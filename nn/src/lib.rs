//! Modules, which own parameters, and the layers that models are built from.

// The derive names this crate as its users do.
extern crate self as wengert;

mod linear;
mod module;
mod visit;

pub use linear::{Linear, LinearOptions};
pub use module::{Layer, Module};
pub use wengert_derive::Module;

/// What `#[derive(Module)]` expands to. It is no part of the public API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::module::Module;
    pub use crate::visit::{Visit, Visitor};
}
