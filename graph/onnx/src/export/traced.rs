//! Turning the steps of a trace, which view and write, into nodes that do neither.
//!
//! Each storage has one wire for all its present elements. A write replaces that wire, and a view that is read
//! afterwards is taken anew.

use super::builder::{Builder, Wire};
use super::{elementwise, layout, neural, reduce, spatial};
use crate::import::order::arrange;
use crate::proto;
use std::any::Any;
use std::collections::BTreeSet;
use wengert_core::{Result, ensure};
use wengert_graph::raw::{Linear, Program, Replay, Shaped};
use wengert_ops::trace::Form;

/// The first whose pools drop a window that starts in the padding, and the version of the format that goes with it.
const OPSET: i64 = 22;
const IR_VERSION: i64 = 10;

/// A step as its translation sees it.
pub(super) struct Call<'a> {
    pub builder: &'a Builder,
    pub form: &'a Form,
    pub sizes: &'a [Linear],
    pub inputs: Vec<Wire<'a>>,
    pub shapes: Vec<&'a [Linear]>,
    /// Its first result, or the target of its write.
    pub result: &'a Shaped,
}

impl<'a> Call<'a> {
    /// The results, or `None` if there is no ONNX form.
    fn translate(&self) -> Option<Vec<Wire<'a>>> {
        if self.inputs.iter().any(|input| input.dtype.is_complex()) || self.result.dtype.is_complex() {
            return None;
        }
        let one = [elementwise::translate, layout::translate, reduce::translate].iter().find_map(|family| family(self));
        one.map(|result| vec![result]).or_else(|| neural::translate(self)).or_else(|| spatial::translate(self))
    }
}

struct Exporter<'a> {
    builder: &'a Builder,
    program: &'a Program,
    /// That of each value, and how often its storage had been written when it was made.
    wires: Vec<Option<(Wire<'a>, usize)>>,
    /// How often each storage has been written.
    writes: Vec<usize>,
    /// The step that took each view.
    views: Vec<Option<&'a Replay>>,
    formless: BTreeSet<String>,
}

pub(super) fn model(program: &Program) -> Result<proto::Model> {
    let (builder, count) = (&Builder::default(), program.names.len());
    let (wires, writes, views, formless) = (vec![None; count], vec![0; count], vec![None; count], BTreeSet::new());
    let mut exporter = Exporter { builder, program, wires, writes, views, formless };
    for value in program.inputs.iter().map(|&(_, value)| value).chain(program.held.iter().map(|held| held.value)) {
        let Shaped { dtype, shape, .. } = &program.shapes[value];
        let wire = builder.named(&program.names[value], *dtype);
        shape.iter().position(|size| size.slope != 0).into_iter().for_each(|dim| builder.find_batch(wire, dim));
        exporter.set(value, wire);
    }
    for node in &program.nodes {
        exporter.step((&*node.operator as &dyn Any).downcast_ref().expect("a traced graph replays steps"))?;
    }
    let formless = Vec::from_iter(std::mem::take(&mut exporter.formless));
    ensure!(formless.is_empty(), Value, "these ops have no ONNX form: {}", formless.join(", "));
    let mut graph = proto::Graph { name: "main".into(), ..Default::default() };
    let info = |name: &str| proto::ValueInfo::new(name, None);
    for (port, value) in &program.outputs {
        let wire = exporter.read(*value);
        builder.node("Identity", &[Some(wire)], &[builder.named(port.name(), wire.dtype)], Vec::new());
        graph.output.push(info(port.name()));
    }
    graph.node = builder.finish()?;
    graph.input = program.names.iter().filter(|name| !name.starts_with('%')).map(|name| info(name)).collect();
    arrange(&mut graph)?;
    let opset_import = vec![proto::Opset { domain: String::new(), version: OPSET }];
    Ok(proto::Model { ir_version: IR_VERSION, opset_import, graph: Some(graph), ..Default::default() })
}

impl<'a> Exporter<'a> {
    fn storage(&self, value: usize) -> usize {
        self.program.shapes[value].storage
    }

    fn set(&mut self, value: usize, wire: Wire<'a>) {
        self.wires[value] = Some((wire, self.writes[self.storage(value)]));
    }

    /// The results of `replay` on these inputs. One with no form is noted, and gives wires that lead nowhere.
    fn translate(&mut self, replay: &'a Replay, inputs: Vec<Wire<'a>>) -> Vec<Wire<'a>> {
        let (step, shapes, builder) = (&replay.step, &self.program.shapes, self.builder);
        let results = if step.writes { &step.inputs[..1] } else { &step.outputs };
        let of_inputs = step.inputs.iter().map(|&input| &shapes[input].shape[..]).collect();
        let (form, sizes) = (&step.action.form, &replay.sizes);
        let call = Call { builder, form, sizes, inputs, shapes: of_inputs, result: &shapes[results[0]] };
        call.translate().filter(|wires| wires.len() == results.len()).unwrap_or_else(|| {
            self.formless.insert(format!("`{}` at {}", step.op(), step.location()));
            results.iter().map(|&result| builder.fresh(shapes[result].dtype)).collect()
        })
    }

    fn step(&mut self, replay: &'a Replay) -> Result<()> {
        let step = &replay.step;
        if matches!(step.action.form, Form::Check) {
            return Ok(());
        }
        let inputs = step.inputs.iter().map(|&input| self.read(input)).collect();
        let results = self.translate(replay, inputs);
        if step.writes {
            let storage = self.storage(step.inputs[0]);
            ensure!(
                !self.program.held.iter().any(|held| self.storage(held.value) == storage),
                Value,
                "`{}` writes to `{}`, and an ONNX model keeps no state; trace a module after calling its `eval`",
                step.op(),
                self.program.names[storage]
            );
            self.write(step.inputs[0], results[0]);
            return Ok(());
        }
        for (&output, wire) in step.outputs.iter().zip(results) {
            let is_view = step.inputs.first().is_some_and(|&input| self.storage(input) == self.storage(output));
            self.views[output] = is_view.then_some(replay);
            self.set(output, wire);
        }
        Ok(())
    }

    /// The views that lead to `value` from the nearest one that is `known`, and that one.
    fn chain(&self, mut value: usize, known: impl Fn(usize) -> bool) -> (usize, Vec<&'a Replay>) {
        let mut chain = Vec::new();
        while let Some(view) = self.views[value].filter(|_| !known(value)) {
            chain.push(view);
            value = view.step.inputs[0];
        }
        chain.reverse();
        (value, chain)
    }

    fn read(&mut self, value: usize) -> Wire<'a> {
        let is_fresh =
            |value: usize| self.wires[value].is_some_and(|(_, writes)| writes == self.writes[self.storage(value)]);
        let (first, chain) = self.chain(value, is_fresh);
        let mut wire = self.wires[first].expect("a value is made before it is read").0;
        for view in chain {
            wire = self.translate(view, vec![wire])[0];
            self.set(view.step.outputs[0], wire);
        }
        wire
    }

    /// Views that only rearrange are undone. Any others show where to write, when they are taken of the positions.
    fn write(&mut self, target: usize, values: Wire<'a>) {
        let ((base, chain), shapes) = (self.chain(target, |_| false), &self.program.shapes);
        let values = values.to(shapes[base].dtype);
        let undo = |values, view: &&Replay| {
            let [input, output] = [view.step.inputs[0], view.step.outputs[0]].map(|value| &shapes[value].shape[..]);
            layout::undo(&view.step.action.form, values, input, output)
        };
        let whole = chain.iter().rev().try_fold(values, undo).unwrap_or_else(|| {
            let old = self.read(base);
            let positions = layout::positions(old, &shapes[base].shape);
            let positions = chain.iter().fold(positions, |positions, view| self.translate(view, vec![positions])[0]);
            layout::put(old, &shapes[base].shape, positions, values, None)
        });
        self.writes[shapes[base].storage] += 1;
        self.set(base, whole);
    }
}
