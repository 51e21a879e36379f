//! An imported node as it runs.

use crate::operators::{Definition, Use};
use crate::proto::{self, Value};
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Index;
use wengert_core::{Array, Device, Element, Result, ensure};
use wengert_graph::raw::{Conditions, Operator};
use wengert_io::raw::about;
use wengert_ops::{Tensor, raw};

/// Computes the outputs of a node.
pub(crate) type Run = Box<dyn Fn(&Inputs) -> Result<Vec<Tensor>> + Send + Sync>;

/// The inputs of a node. Required inputs are always present, and can be accessed by indexing.
pub(crate) struct Inputs<'a> {
    tensors: &'a [Option<Tensor>],
    /// Whether the last call on the graph was `train` rather than `eval`, if there has been one.
    pub chosen_mode: Option<bool>,
}

impl Index<usize> for Inputs<'_> {
    type Output = Tensor;

    fn index(&self, input: usize) -> &Tensor {
        self.get(input).expect("required inputs are checked when a model is loaded")
    }
}

impl Inputs<'_> {
    pub(crate) fn get(&self, input: usize) -> Option<&Tensor> {
        self.tensors.get(input)?.as_ref()
    }

    /// The number of inputs, including omitted ones.
    pub(crate) fn len(&self) -> usize {
        self.tensors.len()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Tensor> {
        self.tensors.iter().flatten()
    }

    /// Whether the node is in training: as set by `train` or `eval`, and otherwise as the file says.
    pub(crate) fn is_training(&self, in_file: bool) -> bool {
        let training = self.chosen_mode.unwrap_or(in_file);
        wengert_ops::dispatch::note_module_mode(training);
        training
    }

    /// The elements of an optional input.
    pub(crate) fn list<T: Element>(&self, input: usize) -> Result<Option<Vec<T>>> {
        self.get(input).map(Tensor::to_vec).transpose()
    }

    /// The one element of an optional input.
    pub(crate) fn item<T: Element>(&self, input: usize) -> Result<Option<T>> {
        self.get(input).map(Tensor::item).transpose()
    }
}

pub(super) struct Imported {
    /// The node's text in a printed graph.
    label: String,
    /// The node's name in errors.
    title: String,
    /// The positions of the inputs that are operands rather than settings.
    operands: Vec<usize>,
    outputs: usize,
    run: Run,
}

impl Imported {
    pub(super) fn new(node: &proto::Node, definition: &Definition, outputs: usize, run: Run) -> Self {
        let attributes: Vec<_> = node.attribute.iter().map(|it| format!("{}: {}", it.name, shown(it))).collect();
        let label = match attributes.join(", ") {
            none if none.is_empty() => node.op_type.clone(),
            attributes => format!("{} {{ {attributes} }}", node.op_type),
        };
        let uses = (0..node.input.len()).zip(definition.uses());
        let operands = uses.filter_map(|(input, used)| (used != Use::Setting).then_some(input)).collect();
        Self { label, title: node.title(), operands, outputs, run }
    }

    /// A constant node. Each run gives a new tensor over `array`, so that a trace sees a constant too.
    pub(super) fn constant(array: Array) -> Self {
        let label = if array.ndim() == 0 { array.first().to_string() } else { format!("Constant {{ {array:?} }}") };
        let run: Run = Box::new(move |_| Ok(vec![raw::tensor(array.clone())]));
        Self { label, title: String::new(), operands: Vec::new(), outputs: 1, run }
    }

    /// Moves CPU operands to the GPU of the other operands, since constants and shapes are made on the CPU.
    fn on_one_device<'a>(&self, inputs: &'a [Option<Tensor>]) -> Result<Cow<'a, [Option<Tensor>]>> {
        let mut devices = self.operands.iter().filter_map(|&input| inputs.get(input)?.as_ref()).map(Tensor::device);
        let Some(device) = devices.find(|&device| device != Device::Cpu) else { return Ok(inputs.into()) };
        let follow = |(input, x): (usize, &Option<Tensor>)| match x {
            Some(x) if x.device() == Device::Cpu && self.operands.contains(&input) => x.to(device).map(Some),
            _ => Ok(x.clone()),
        };
        inputs.iter().enumerate().map(follow).collect()
    }
}

fn shown(attribute: &proto::Attribute) -> String {
    match attribute.kind {
        1 => attribute.f().to_string(),
        2 => attribute.i().to_string(),
        3 => format!("{:?}", String::read(attribute)),
        6 => format!("{:?}", attribute.floats),
        7 => format!("{:?}", attribute.ints),
        8 => format!("{:?}", Vec::<String>::read(attribute)),
        _ => "…".into(),
    }
}

impl Operator for Imported {
    fn run(&self, inputs: &[Option<Tensor>], conditions: Conditions) -> Result<Vec<Tensor>> {
        let enough = |results: Vec<Tensor>| {
            ensure!(results.len() >= self.outputs, Value, "it gives {} outputs, not {}", results.len(), self.outputs);
            Ok(results)
        };
        self.on_one_device(inputs)
            .and_then(|inputs| (self.run)(&Inputs { tensors: &inputs, chosen_mode: conditions.training }))
            .and_then(enough)
            .map_err(about(&self.title))
    }
}

impl Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}
