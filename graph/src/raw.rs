//! What importers and exporters work with. `wengert` does not show it.

pub use crate::program::{Held, Node, Operator, Program};
pub use crate::trace::replay::{Linear, Replay, Shaped};
pub use wengert_nn::__derive::Role;

use crate::{Graph, Port, Size};
use wengert_core::{DType, Result};
use wengert_ops::Tensor;

/// A graph that runs `program`, with one tensor for each that it holds.
pub fn graph(program: Program, tensors: Vec<Tensor>) -> Graph {
    Graph::from_parts(program, tensors)
}

/// The program of `graph` and the tensors that it holds, unless one of them has been cast.
pub fn parts(graph: &Graph) -> Result<(&Program, &[Tensor])> {
    graph.check_dtypes().map(|()| graph.parts())
}

/// An input or an output.
pub fn port(name: &str, dtype: Option<DType>, shape: Option<Vec<Size>>) -> Port {
    Port::new(name, dtype, shape)
}
