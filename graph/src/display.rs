//! Printing a graph.

use crate::Graph;
use crate::port::joined;
use std::fmt;
use wengert_nn::__derive::Role;

/// One line for each held tensor and each op. It is for people to read, and its layout may change.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (program, tensors) = self.parts();
        let name = |value: &Option<usize>| value.map_or("_", |value| &program.names[value]);
        let declared = |value: &Option<usize>| match value.and_then(|value| program.shapes.get(value)) {
            Some(shaped) => shaped.port(name(value)).to_string(),
            None => name(value).to_owned(),
        };
        writeln!(f, "{self:?} {{")?;
        program.fixed_because.iter().try_for_each(|why| writeln!(f, "    // The batch has a fixed size: {why}."))?;
        for (held, tensor) in program.held.iter().zip(tensors) {
            let role = if held.role == Role::Parameter { "parameter" } else { "buffer" };
            writeln!(f, "    {role} {}: {}{:?}", program.names[held.value], tensor.dtype(), tensor.shape())?;
        }
        for node in &program.nodes {
            let outputs = joined(node.outputs.iter().map(declared));
            write!(f, "    {outputs}{}{}", if outputs.is_empty() { "" } else { " = " }, node.operator)?;
            if node.inputs.is_empty() {
                writeln!(f)?
            } else {
                writeln!(f, "({})", joined(node.inputs.iter().map(name)))?
            }
        }
        write!(f, "    return {}\n}}", joined(program.outputs.iter().map(|&(_, value)| &program.names[value])))
    }
}

/// The inputs and the outputs.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "graph({}) -> ({})", joined(self.inputs()), joined(self.outputs()))
    }
}
