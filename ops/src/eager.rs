//! Eager execution: what happens to a call below all modes.
//!
//! A primitive runs through [`apply`], which records its node. A [`view`] shares its base's storage, and a
//! [`write`](mod@write) replaces part of it, copy-on-write. [`order`] gives results their logical layout, and [`undo`]
//! rolls writes back.

pub(crate) mod apply;
pub(crate) mod order;
pub(crate) mod undo;
pub(crate) mod view;
pub(crate) mod write;
