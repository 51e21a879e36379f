//! Builds ONNX models for the tests.

use prost::Message;
use wengert::prelude::*;
use wengert_onnx::proto::{self, Attribute};

/// Lists attributes, as in `attributes![axis = 1]`.
macro_rules! attributes {
    ($($name:ident = $value:expr),*) => {
        vec![$(wengert_onnx::proto::Attribute::new(stringify!($name), $value)),*]
    };
}

pub(super) use attributes;

#[derive(Clone)]
pub struct Model(pub proto::Model);

/// `_` leaves a name out.
fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "_" { "" } else { name }.to_owned()).collect()
}

/// An `f32` or `i64` tensor, stored as numbers.
pub fn stored(name: &str, tensor: &Tensor) -> proto::Tensor {
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    let empty = proto::Tensor { name: name.into(), dims, ..Default::default() };
    match tensor.dtype().is_float() {
        true => proto::Tensor { data_type: 1, float_data: tensor.to_vec().unwrap(), ..empty },
        false => proto::Tensor { data_type: 7, int64_data: tensor.to_vec().unwrap(), ..empty },
    }
}

impl Model {
    /// Its inputs and outputs have no types.
    pub fn new(version: i64, inputs: &str, outputs: &str) -> Self {
        let infos = |list| names(list).into_iter().map(|name| proto::ValueInfo::new(&name, None)).collect();
        let graph = Some(proto::Graph { input: infos(inputs), output: infos(outputs), ..Default::default() });
        let opset_import = vec![proto::Opset { domain: String::new(), version }];
        Self(proto::Model { ir_version: 8, graph, opset_import, ..Default::default() })
    }

    pub fn graph(&mut self) -> &mut proto::Graph {
        self.0.graph.as_mut().unwrap()
    }

    /// `line` is as `y z = Op a b`.
    pub fn node(mut self, line: &str, attribute: Vec<Attribute>) -> Self {
        let (outputs, call) = line.split_once('=').unwrap();
        let (mut input, output) = (names(call), names(outputs));
        let name = input.remove(0);
        let (domain, op_type) = name.rsplit_once('.').unwrap_or(("", &name));
        let (domain, op_type) = (domain.into(), op_type.into());
        self.graph().node.push(proto::Node { input, output, op_type, domain, attribute, ..Default::default() });
        self
    }

    /// Nodes with no attributes.
    pub fn nodes(self, lines: &[&str]) -> Self {
        lines.iter().fold(self, |model, line| model.node(line, Vec::new()))
    }

    pub fn initializer(mut self, tensor: proto::Tensor) -> Self {
        self.graph().initializer.push(tensor);
        self
    }

    pub fn with(self, name: &str, data: impl wengert::args::TensorData) -> Self {
        self.initializer(stored(name, &Tensor::new(data)))
    }

    /// Gives the inputs and outputs a type, without which a loaded model cannot be saved.
    pub fn in_f32(mut self) -> Self {
        let (graph, tensor_type) = (self.graph(), Some(proto::TensorType { elem_type: 1, shape: None }));
        for info in graph.input.iter_mut().chain(&mut graph.output) {
            info.kind = Some(proto::Type { tensor_type: tensor_type.clone() });
        }
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    pub fn load(&self) -> Result<Graph> {
        wengert::onnx::from_bytes(&self.bytes())
    }
}
