//! Passes over traces and traced programs.

pub(crate) mod functionalize;
pub(crate) mod open_dims;
pub(crate) mod prune;
