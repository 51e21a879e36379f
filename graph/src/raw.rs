//! The internals that importers and exporters use. `wengert` does not re-export them.

pub use crate::graph::Member;
pub use crate::passes::functionalize::{Functional, PureNode, functionalize};
pub use crate::program::{Bound, Conditions, Held, Node, Operator, Program, Range};
pub use crate::sym_int::SymInt;
pub use crate::traced::Shaped;
pub use wengert_nn::raw::{Fallback, Role};

use crate::{Graph, Port, Size};
use wengert_core::{DType, Result};

/// A graph that runs `program`, with one member for each tensor that it holds.
pub fn graph(program: Program, members: Vec<Member>) -> Graph {
    Graph::from_parts(program, members)
}

/// The program of `graph` and the tensors that it holds. Fails if those tensors or the graph's training mode no longer
/// fit the program.
pub fn parts(graph: &Graph) -> Result<(&Program, &[Member])> {
    graph.check_unchanged().map(|()| graph.parts())
}

/// The one program of `graph` that holds for its examples, and the open dims for which it is wrong at a size of 1.
pub fn single_program(graph: &Graph) -> (&Program, Vec<usize>) {
    graph.single_program()
}

/// `Some(true)` if `train` was called on `graph` last, `Some(false)` if `eval` was, and `None` if neither has been.
pub fn training(graph: &Graph) -> Option<bool> {
    graph.training()
}

/// An input or an output.
pub fn port(name: &str, dtype: Option<DType>, shape: Option<Vec<Size>>) -> Port {
    Port::new(name, dtype, shape)
}
