//! Graphs: lists of ops with named inputs and outputs, which are traced from a function or imported from a file.
//!
//! A [`Graph`] runs eagerly, so gradients flow through it as through any other code.

pub use wengert_graph::{Graph, Outputs, Port, Size, TraceOptions};
