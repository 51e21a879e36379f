//! Translating a functionalized traced program, node by node.

use super::builder::{Builder, Wire};
use super::{elementwise, layout, neural, reduce, spatial};
use crate::import::order::arrange;
use crate::proto;
use std::collections::BTreeSet;
use wengert_core::{DType, Result, bail, ensure};
use wengert_graph::raw::{Functional, Program, PureNode, Shaped, SymInt, functionalize};
use wengert_ops::dispatch::OpKind;

/// The first opset whose pools drop a window that starts in the padding, and the IR version that goes with it.
const OPSET: i64 = 22;
const IR_VERSION: i64 = 10;

/// A node as its translation sees it.
pub(super) struct Call<'a> {
    pub builder: &'a Builder,
    pub kind: &'a OpKind,
    pub sizes: &'a [SymInt],
    pub inputs: Vec<Wire<'a>>,
    pub shapes: Vec<&'a [SymInt]>,
    /// The shape and dtype of the node's first result.
    pub result: &'a Shaped,
}

impl<'a> Call<'a> {
    /// The node's results, or `None` if ONNX cannot express its op.
    fn translate(&self) -> Option<Vec<Wire<'a>>> {
        if self.inputs.iter().any(|input| input.dtype.is_complex()) || self.result.dtype.is_complex() {
            return None;
        }
        let one = [elementwise::translate, layout::translate, reduce::translate].iter().find_map(|family| family(self));
        one.map(|result| vec![result]).or_else(|| neural::translate(self)).or_else(|| spatial::translate(self))
    }
}

/// `output`, in a form that a runtime cannot compute if the open `dim` has a size of 1: an index is then out of range.
fn refusing_one<'a>(builder: &'a Builder, output: Wire<'a>, dim: usize) -> Wire<'a> {
    let is_one = builder.size(&SymInt::dim(dim)).compare("Equal", builder.number(1, DType::I64));
    let zero = builder.ints(&[0]).gather(0, is_one.to(DType::I64));
    output.op("Reshape", &[output.op("Shape", &[]).with_dtype(DType::I64).add(zero)])
}

/// The model of `program`. It fails where one of the dims `wrong_at_one` has a size of 1.
pub(super) fn model(program: &Program, wrong_at_one: &[usize]) -> Result<proto::Model> {
    let (Functional { shapes, nodes, outputs, mutations }, builder) = (functionalize(program), &Builder::default());
    if let Some((held, step)) = mutations.iter().find(|&&(storage, _)| storage >= program.inputs.len()) {
        bail!(
            Value,
            "`{}` writes to `{}`, and an ONNX model keeps no state; trace a module after calling its `eval`",
            step.op(),
            program.names[*held]
        );
    }
    let (mut wires, mut unsupported) = (vec![None; shapes.len()], BTreeSet::new());
    for value in program.inputs.iter().map(|&(_, value)| value).chain(program.held.iter().map(|held| held.value)) {
        let wire = *wires[value].insert(builder.named(&program.names[value], shapes[value].dtype));
        for (position, size) in shapes[value].shape.iter().enumerate() {
            size.as_dim().into_iter().for_each(|dim| builder.find_dim(dim, wire, position));
        }
    }
    for PureNode { kind, sizes, inputs, outputs, step } in
        nodes.iter().filter(|node| !matches!(node.kind, OpKind::Check))
    {
        let (inputs, of_inputs) = inputs
            .iter()
            .map(|&input| (wires[input].expect("a value is made before it is read"), &shapes[input].shape[..]))
            .unzip();
        let call = Call { builder, kind, sizes, inputs, shapes: of_inputs, result: &shapes[outputs[0]] };
        // An unsupported op gets placeholder wires, so that translation goes on and the error names all such ops.
        let results = call.translate().filter(|results| results.len() == outputs.len()).unwrap_or_else(|| {
            unsupported.insert(format!("`{}` at {}", step.op(), step.location()));
            outputs.iter().map(|&output| builder.fresh(shapes[output].dtype)).collect()
        });
        outputs.iter().zip(results).for_each(|(&output, wire)| wires[output] = Some(wire));
    }
    ensure!(unsupported.is_empty(), Value, "these ops have no ONNX form: {}", Vec::from_iter(unsupported).join(", "));
    let mut graph = proto::Graph { name: "main".into(), ..Default::default() };
    let info = |name: &str| proto::ValueInfo::new(name, None);
    for ((port, _), value) in program.outputs.iter().zip(outputs) {
        let guarded = |output| wrong_at_one.iter().fold(output, |output, &dim| refusing_one(builder, output, dim));
        builder.node(
            "Identity",
            &[wires[value].map(guarded)],
            &[builder.named(port.name(), shapes[value].dtype)],
            Vec::new(),
        );
        graph.output.push(info(port.name()));
    }
    graph.node = builder.finish()?;
    graph.input = program.names.iter().filter(|name| !name.starts_with('%')).map(|name| info(name)).collect();
    arrange(&mut graph)?;
    let opset_import = vec![proto::Opset { domain: String::new(), version: OPSET }];
    Ok(proto::Model { ir_version: IR_VERSION, opset_import, graph: Some(graph), ..Default::default() })
}
