//! Graphs, and the passes over traced programs. Users see this crate as `wengert::graph`.
//!
//! A `program` is nodes over numbered values, and knows nothing of modules. Its nodes are `traced` calls or imported
//! operators, and `passes` prune a trace, find its open dims and make its writes functional. A `graph` is a program
//! together with the tensors that it holds, as a module. `compile` turns a trace of fixed shapes into fused kernels.

mod compile;
mod graph;
mod outputs;
mod passes;
mod port;
mod program;
pub mod raw;
mod sym_int;
mod traced;

pub use compile::{Compiled, compile};
pub use graph::{Graph, TraceOptions};
pub use outputs::Outputs;
pub use port::{Port, Size};
