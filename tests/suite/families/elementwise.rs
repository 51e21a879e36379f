//! Refusals and edge behaviour of the elementwise ops.
