//! The inputs and outputs of a graph.

use std::collections::HashMap;
use std::fmt::{self, Display};
use wengert_core::{DType, Result, ensure};
use wengert_ops::Tensor;

/// An input or an output of a [`Graph`](crate::Graph).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    name: String,
    dtype: Option<DType>,
    shape: Option<Vec<Size>>,
    pub(crate) optional: bool,
}

/// The size of one dim of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// Exactly this size.
    Fixed(usize),
    /// A dynamic size: all input dims with this name must be equal. For an output, the string may be a formula such as
    /// `2*batch+1`, which is only for display.
    Named(String),
    /// Any size.
    Any,
}

/// The size that each name stands for in one run, and the input that first showed it.
pub(crate) type Bindings<'a> = HashMap<&'a str, (usize, &'a str)>;

impl Port {
    pub(crate) fn new(name: &str, dtype: Option<DType>, shape: Option<Vec<Size>>) -> Self {
        Self { name: name.into(), dtype, shape, optional: false }
    }

    /// The port's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The port's dtype, unless the model's file leaves it out.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The port's shape, unless the model's file leaves it out.
    pub fn shape(&self) -> Option<&[Size]> {
        self.shape.as_deref()
    }

    /// Whether this is an input that may be omitted, because the graph has a default value for it.
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// Checks the dtype and shape of `feed`, and binds the named dims to its sizes.
    pub(crate) fn admit<'a>(&'a self, feed: &Tensor, bindings: &mut Bindings<'a>) -> Result<()> {
        let name = self.name.as_str();
        if let Some(dtype) = self.dtype {
            ensure!(feed.dtype() == dtype, DType, "`{name}` must be {dtype}, not {}; cast it with `to`", feed.dtype());
        }
        let Some(sizes) = &self.shape else { return Ok(()) };
        let fits = |(size, given): (&Size, &usize)| !matches!(size, Size::Fixed(fixed) if fixed != given);
        ensure!(
            sizes.len() == feed.ndim() && sizes.iter().zip(feed.shape()).all(fits),
            Shape,
            "`{name}` must have shape {}, not {:?}",
            List(sizes),
            feed.shape()
        );
        for (size, &given) in sizes.iter().zip(feed.shape()) {
            let Size::Named(dim) = size else { continue };
            let &mut (bound, by) = bindings.entry(dim).or_insert((given, name));
            ensure!(bound == given, Shape, "`{dim}` is {given} in `{name}`, but {bound} in `{by}`");
        }
        Ok(())
    }
}

/// As in `x: f32[batch, 4]`.
impl Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.optional { "?" } else { "" })?;
        self.dtype.iter().try_for_each(|dtype| write!(f, ": {dtype}"))?;
        self.shape.iter().try_for_each(|shape| List(shape).fmt(f))
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Any => "?".fmt(f),
        }
    }
}

/// Shows items as `[a, b]`.
pub(crate) struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}]", joined(self.0))
    }
}

pub(crate) fn joined(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// As in `` `x`, `y` ``.
pub(crate) fn names<'a>(ports: impl IntoIterator<Item = &'a Port>) -> String {
    joined(ports.into_iter().map(|port| format!("`{}`", port.name)))
}
