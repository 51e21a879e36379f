//! What an operator sees of its node when a model is loaded.

use super::body::Body;
use super::node::Inputs;
use crate::proto::{self, Value};
use crate::tensors::{Reader, dtype_of};
use std::collections::HashMap;
use wengert_core::{Array, DType, Result, Scalar, bail, ensure, error};

/// The values that no feed and no training can change, by name.
pub(crate) type Constants = HashMap<String, Array>;

/// A node's attributes. An attribute that the operator does not read is refused, since it might change the meaning.
pub(crate) struct Attributes<'a> {
    /// The opset version.
    pub version: i64,
    /// Set by an operator whose node says that it is in training.
    pub is_in_training: bool,
    node: &'a proto::Node,
    unread: Vec<&'a proto::Attribute>,
    constants: &'a Constants,
}

/// Integers that were an attribute in early versions, and are an input in later ones.
pub(crate) enum Moved {
    Attribute(Option<Vec<i64>>),
    Input(usize),
}

impl Moved {
    pub(crate) fn get(&self, inputs: &Inputs) -> Result<Option<Vec<i64>>> {
        match self {
            Self::Attribute(values) => Ok(values.clone()),
            Self::Input(input) => inputs.list(*input),
        }
    }
}

impl<'a> Attributes<'a> {
    pub(super) fn new(node: &'a proto::Node, version: i64, constants: &'a Constants) -> Self {
        Self { version, is_in_training: false, node, unread: node.attribute.iter().collect(), constants }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.unread.first().map_or(Ok(()), |attribute| {
            bail!(Value, "its attribute `{}` is not supported in opset {}", attribute.name, self.version)
        })
    }

    pub(crate) fn get<V: Value>(&mut self, name: &str) -> Result<Option<V>> {
        let Some(position) = self.unread.iter().position(|attribute| attribute.name == name) else { return Ok(None) };
        let (attribute, (code, kind)) = (self.unread.remove(position), V::KIND);
        ensure!(attribute.kind == code, Value, "its attribute `{name}` must be {kind}");
        Ok(Some(V::read(attribute)))
    }

    pub(crate) fn or<V: Value>(&mut self, name: &str, default: V) -> Result<V> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub(crate) fn required<V: Value>(&mut self, name: &str) -> Result<V> {
        self.get(name)?.ok_or_else(|| error!(Value, "it lacks the attribute `{name}`"))
    }

    /// A required integer that is at least 1.
    pub(crate) fn count(&mut self, name: &str) -> Result<usize> {
        let count: i64 = self.required(name)?;
        ensure!(count > 0, Value, "its attribute `{name}` must be positive, not {count}");
        Ok(count as usize)
    }

    /// The value that `choices` maps a string attribute to. The default is the first choice.
    pub(crate) fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.or(name, choices[0].0.to_owned())?;
        let found = choices.iter().find(|(text, _)| *text == given);
        found.map(|&(_, meaning)| meaning).ok_or_else(|| error!(Value, "its {name} `{given}` is not supported"))
    }

    pub(crate) fn dtype(&mut self, name: &str) -> Result<Option<DType>> {
        self.get(name)?.map(dtype_of).transpose()
    }

    /// A tensor attribute. Any external data has been inlined into the node by now.
    pub(crate) fn tensor(&mut self, name: &str) -> Result<Option<Array>> {
        self.get(name)?.map(|tensor| Reader { path: None }.read(&tensor)).transpose()
    }

    /// A required subgraph.
    pub(crate) fn body(&mut self, name: &str) -> Result<Body> {
        Body::new(&self.required::<Vec<u8>>(name)?, self.node, self.version)
    }

    /// Ignores attributes that cannot change a result here.
    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.unread.retain(|attribute| !names.contains(&attribute.name.as_str()));
    }

    /// The attribute `name`, which became the input at position `input` in opset `since`.
    pub(crate) fn moved(&mut self, name: &str, since: i64, input: usize) -> Result<Moved> {
        if self.version >= since {
            return Ok(Moved::Input(input));
        }
        ensure!(!self.has_input(input), Value, "`{name}` is an attribute before opset {since}, not an input");
        self.get(name).map(Moved::Attribute)
    }

    pub(crate) fn has_input(&self, input: usize) -> bool {
        self.node.input.get(input).is_some_and(|name| !name.is_empty())
    }

    /// The value of an input, if it is a 0-d constant.
    pub(crate) fn number(&self, input: usize) -> Option<Scalar> {
        self.constants.get(self.node.input.get(input)?).filter(|array| array.ndim() == 0).map(Array::first)
    }

    /// The node's number of outputs, not counting omitted ones at the end.
    pub(crate) fn outputs(&self) -> usize {
        self.node.output.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    /// The node's number of outputs, including omitted ones.
    pub(crate) fn listed_outputs(&self) -> usize {
        self.node.output.len()
    }
}
