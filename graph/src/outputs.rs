//! The results of running a graph.

use crate::port::{Port, names};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use wengert_core::{Result, error};
use wengert_ops::Tensor;

/// The results of a [`Graph`](crate::Graph): a slice in the order of its outputs, which can also be looked up by name.
#[derive(Clone)]
pub struct Outputs {
    pub(crate) ports: Arc<[Port]>,
    pub(crate) tensors: Vec<Tensor>,
}

impl Outputs {
    /// The output of this name.
    pub fn named(&self, name: &str) -> Result<&Tensor> {
        let position = self.ports.iter().position(|port| port.name() == name);
        let unknown = || error!(Value, "the graph has no output `{name}`, only {}", names(&*self.ports));
        position.map(|position| &self.tensors[position]).ok_or_else(unknown)
    }
}

impl Deref for Outputs {
    type Target = [Tensor];

    fn deref(&self) -> &[Tensor] {
        &self.tensors
    }
}

impl IntoIterator for Outputs {
    type Item = Tensor;
    type IntoIter = std::vec::IntoIter<Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.tensors.into_iter()
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.ports.iter().map(Port::name).zip(&self.tensors)).finish()
    }
}
