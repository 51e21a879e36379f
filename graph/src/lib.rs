//! Graphs, and making one from a trace. Users see it as `wengert::graph`.

mod display;
mod graph;
mod outputs;
mod port;
mod program;
pub mod raw;
mod trace;

pub use graph::Graph;
pub use outputs::Outputs;
pub use port::{Port, Size};
pub use trace::TraceOptions;
