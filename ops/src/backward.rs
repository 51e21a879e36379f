//! What the tape holds for tensors, and what flows along it.
//!
//! A [`node`] has a rule and saved values, which the rule reads through a [`context`]. A [`gradient`] is dense or
//! [`sparse`]. A [`window`] is the history of a view or a write.

pub(crate) mod context;
pub(crate) mod gradient;
pub(crate) mod node;
pub(crate) mod sparse;
pub(crate) mod window;
