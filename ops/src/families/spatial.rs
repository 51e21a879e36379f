//! Ops over the spatial dims of signals, images and volumes.

pub(crate) mod options {}
