//! Printing a graph.

use super::{Graph, Member};
use crate::passes::open_dims::LARGEST;
use crate::port::joined;
use crate::program::Range;
use std::fmt;
use wengert_nn::raw::Role;

/// One line for each held tensor and each op. It is for people to read, and its layout may change.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (program, members) = self.parts();
        let name = |value: &Option<usize>| value.map_or("_", |value| &program.names[value]);
        let declared = |value: &Option<usize>| match value.and_then(|value| program.shapes.get(value)) {
            Some(shaped) => shaped.port(name(value), &program.dims).to_string(),
            None => name(value).to_owned(),
        };
        writeln!(f, "{self:?} {{")?;
        program.fixed.iter().try_for_each(|why| writeln!(f, "    // {why}."))?;
        for Range { dim, least, most, at_one, .. } in &program.ranges {
            let (dim, least) = (&program.dims[*dim], if at_one.is_some() && least.size == 2 { 1 } else { least.size });
            if (least, most.size) != (1, LARGEST) {
                writeln!(f, "    // `{dim}` is from {least} to {}.", most.size)?;
            }
            if at_one.is_some() {
                writeln!(f, "    // Other ops run if `{dim}` is 1.")?;
            }
        }
        for (held, Member { tensor, role, .. }) in program.held.iter().zip(members) {
            let role = if *role == Role::Parameter { "parameter" } else { "buffer" };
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
