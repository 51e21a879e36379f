//! How ops are run and recorded.
//!
//! An op is a value ([`op`]). It runs through [`apply`], which makes its [`node`]. A [`view`] shares its base's
//! storage, a [`write`](mod@write) replaces part of it, and a [`window`] tells the history of both. [`gradient`] is
//! what flows backward, whole or in [`parts`], and [`replay`] recomputes saved values for checkpoints. [`autocast`]
//! chooses dtypes, and [`undo`] rolls writes back.

pub(crate) mod apply;
pub(crate) mod autocast;
pub(crate) mod gradient;
pub(crate) mod node;
pub(crate) mod op;
pub(crate) mod order;
pub(crate) mod origin;
pub(crate) mod parts;
pub(crate) mod replay;
pub(crate) mod undo;
pub(crate) mod view;
pub(crate) mod window;
pub(crate) mod write;
