//! What importers and exporters work with. `wengert` does not show it.

pub use crate::program::{Conditions, Held, Node, Operator, Program};
pub use crate::trace::replay::{Linear, Replay, Shaped};
pub use wengert_nn::__derive::{Fallback, Role};

use crate::{Graph, Port, Size};
use wengert_core::{DType, Result};
use wengert_ops::Tensor;

/// A graph that runs `program`, with one tensor for each that it holds.
pub fn graph(program: Program, tensors: Vec<Tensor>) -> Graph {
    Graph::from_parts(program, tensors)
}

/// The program of `graph` and the tensors that it holds, unless they or the graph's mode no longer fit the program.
pub fn parts(graph: &Graph) -> Result<(&Program, &[Tensor])> {
    graph.check_unchanged().map(|()| graph.parts())
}

/// Whether the last call on `graph` was `train` rather than `eval`, if there has been one.
pub fn training(graph: &Graph) -> Option<bool> {
    graph.training()
}

/// An input or an output.
pub fn port(name: &str, dtype: Option<DType>, shape: Option<Vec<Size>>) -> Port {
    Port::new(name, dtype, shape)
}
