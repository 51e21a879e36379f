//! ONNX's operators in terms of tensor ops, one file for each family.

mod attention;
mod control;
mod convolution;
mod creation;
mod detection;
mod elementwise;
mod index;
mod losses;
mod neural;
mod pool;
mod quantized;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod selection;
mod sequences;
mod shape;
#[cfg(feature = "fft")]
mod spectral;
mod windows;

pub(crate) use {creation::constant, recurrent::gate_order};

use crate::import::attributes::Attributes;
use crate::import::node::{Inputs, Run};
use crate::proto;
use std::collections::HashMap;
use std::sync::LazyLock;
use wengert_core::{DType, Result, Scalar, dtype, ensure, error};
use wengert_ops::Tensor;

/// What every family uses.
mod prelude {
    pub(super) use super::{Definition, axis, lowest, many, one, op};
    pub(super) use crate::import::attributes::Attributes;
    pub(super) use crate::import::node::{Inputs, Run};
    pub(super) use wengert_core::{DType, Result, Scalar, bail, dtype, ensure, error};
    pub(super) use wengert_ops::options::*;
    pub(super) use wengert_ops::{Subscript, Tensor, keep};
}

/// An operator in all its versions.
pub(crate) struct Definition {
    name: &'static str,
    /// The names of its inputs. `?` after one makes it optional, and `*` repeats it. `#` before one marks a
    /// [`Use::Setting`], and `~` a [`Use::Statistic`].
    inputs: &'static str,
    /// Reads the attributes of a node, once.
    pub build: fn(&mut Attributes) -> Result<Run>,
}

/// What an input is to its operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// The input configures the operator, and must not be trained.
    Setting,
    Operand,
    /// A running mean or variance.
    Statistic,
}

const fn op(name: &'static str, inputs: &'static str, build: fn(&mut Attributes) -> Result<Run>) -> Definition {
    Definition { name, inputs, build }
}

fn many(run: impl Fn(&Inputs) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Result<Run> {
    Ok(Box::new(run))
}

fn one(run: impl Fn(&Inputs) -> Result<Tensor> + Send + Sync + 'static) -> Result<Run> {
    many(move |inputs| Ok(vec![run(inputs)?]))
}

const FAMILIES: &[&[Definition]] = &[
    attention::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    creation::OPERATORS,
    detection::OPERATORS,
    elementwise::OPERATORS,
    index::OPERATORS,
    losses::OPERATORS,
    neural::OPERATORS,
    pool::OPERATORS,
    quantized::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    selection::OPERATORS,
    sequences::OPERATORS,
    shape::OPERATORS,
    #[cfg(feature = "fft")]
    spectral::OPERATORS,
];

pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub(crate) fn find(node: &proto::Node) -> Option<&'static Definition> {
    static BY_NAME: LazyLock<HashMap<&str, &Definition>> =
        LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|definition| (definition.name, definition)).collect());
    let in_domain = match node.op_type.as_str() {
        "TorchEmbedding" => node.domain == "com.microsoft",
        "Trilu" => node.domain == "com.microsoft" || is_standard(&node.domain),
        _ => is_standard(&node.domain),
    };
    BY_NAME.get(node.op_type.as_str()).copied().filter(|_| in_domain)
}

impl Definition {
    /// The use of each input in order. Inputs past the listed ones are operands.
    pub(crate) fn uses(&self) -> impl Iterator<Item = Use> {
        let of = |input: &str| match input.as_bytes()[0] {
            b'#' => Use::Setting,
            b'~' => Use::Statistic,
            _ => Use::Operand,
        };
        self.inputs.split_whitespace().map(of).chain(std::iter::repeat(Use::Operand))
    }

    /// Refuses a node with too few inputs or too many.
    pub(crate) fn check(&self, node: &proto::Node) -> Result<()> {
        let (given, most) = (node.input.len(), self.inputs.split_whitespace().count());
        ensure!(given <= most || self.inputs.ends_with('*'), Value, "it has {given} inputs, but takes at most {most}");
        for (position, input) in self.inputs.split_whitespace().enumerate().filter(|(_, input)| !input.contains('?')) {
            let there = node.input.get(position).is_some_and(|name| !name.is_empty());
            ensure!(there, Value, "it lacks its input `{}`", input.trim_matches(['#', '~', '*']));
        }
        Ok(())
    }
}

/// The dim that `axis` names among `rank` dims.
fn axis(axis: i64, rank: usize) -> Result<usize> {
    let out_of_range = || error!(Shape, "axis {axis} is out of range for {rank} dims");
    wengert_core::shape::wrap(axis, rank).ok_or_else(out_of_range)
}

/// The lowest value of `dtype`.
fn lowest(dtype: DType) -> Scalar {
    match dtype {
        DType::Bool => false.into(),
        dtype if dtype.is_integer() => Scalar::Int(*dtype::integer_range(dtype).start()),
        _ => f64::NEG_INFINITY.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_operator() {
        let page = include_str!("../../../docs/graphs.md");
        let table = page.split_once("### Operators").expect("the page has the table").1;
        let words: Vec<_> = table.split(|letter: char| !letter.is_alphanumeric()).collect();
        let names = super::FAMILIES.iter().copied().flatten().map(|definition| definition.name);
        assert_eq!(names.filter(|name| !words.contains(name)).collect::<Vec<_>>(), [""; 0]);
    }
}
