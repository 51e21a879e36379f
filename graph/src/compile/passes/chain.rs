//! Writing a group of nodes as a chain for a back end.

use super::fuse::{Group, Role};
use crate::compile::ir::{Fused, Node, Op, Program, Ref, row_major};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wengert_core::DType;
use wengert_core::backend::fused::{Chain, Instruction, Place, Sink, Value};

/// The node that stands for `group`. Its results are the members' values that something else reads, by these `uses`.
pub fn node(program: &Program, group: &Group, uses: &[usize]) -> Node {
    let chain = Chain { shape: group.shape.clone(), ..Chain::default() };
    let mut writer = Writer { program, group, chain, inputs: Vec::new(), known: FxHashMap::default() };
    let members = group.members.iter().map(|&(position, role)| (&program.nodes[position], role));
    let read_inside = Vec::from_iter(members.clone().flat_map(|(node, _)| &node.inputs).map(|input| input.value));
    let (mut outputs, mut updated) = (Vec::new(), Vec::new());
    for (node, role) in members {
        let (output, (sink, value)) = (node.outputs[0], writer.member(node, role));
        if uses[output] > read_inside.iter().filter(|&&read| read == output).count() {
            writer.chain.outputs.push((sink, value));
            outputs.push(output);
            updated.push((role == Role::Update).then(|| writer.input(node.inputs[0].clone())));
        }
    }
    let phase = program.nodes[group.members[0].0].phase;
    Node { op: Op::Fused(Arc::new(Fused { chain: writer.chain, updated })), inputs: writer.inputs, outputs, phase }
}

struct Writer<'a> {
    program: &'a Program,
    group: &'a Group,
    chain: Chain,
    inputs: Vec<Ref>,
    /// The chain's value for each member's result and for each number, and whether it is per row.
    known: FxHashMap<(usize, bool), usize>,
}

impl Writer<'_> {
    /// The position of `input` among the node's inputs.
    fn input(&mut self, input: Ref) -> usize {
        self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        })
    }

    /// Adds a value, unless the chain has it already. Equal numbers may differ in the sign of zero.
    fn value(&mut self, instruction: Instruction, dtype: DType, per_row: bool) -> usize {
        let (is_number, value) = (matches!(instruction, Instruction::Number(_)), Value { instruction, dtype, per_row });
        self.chain.values.iter().position(|known| !is_number && *known == value).unwrap_or_else(|| {
            self.chain.values.push(value);
            self.chain.values.len() - 1
        })
    }

    fn operand(&mut self, view: &Ref, role: Role) -> usize {
        let (dtype, per_row) = (self.program.dtype(view), role == Role::PerRow);
        if let Some(&known) = self.known.get(&(view.value, per_row)) {
            return known;
        }
        if let Some(number) = self.program.number(view) {
            let value = self.value(Instruction::Number(number), dtype, per_row);
            return *self.known.entry((view.value, per_row)).or_insert(value);
        }
        let instruction = match self.known.get(&(view.value, true)) {
            Some(&of_rows) => Instruction::Spread(of_rows),
            None => {
                let layout = view.layout.reshape(self.group.shape_for(role)).expect("the group is valid");
                Instruction::Load(Place::Input(self.input(self.program.whole(view.value))), layout)
            }
        };
        self.value(instruction, dtype, per_row)
    }

    /// Adds `node`, and gives the way in which its result would be stored.
    fn member(&mut self, node: &Node, role: Role) -> (Sink, usize) {
        let operands: smallvec::SmallVec<_> =
            role.operands(node).iter().map(|operand| self.operand(operand, role)).collect();
        let instruction = match (&node.op, role) {
            (&Op::Map(kernel, dtype), _) => Instruction::Map(kernel, dtype, operands),
            (Op::Update(window), _) => {
                return (Sink::Store(window.reshape(&self.group.shape).expect("the group is valid")), operands[0]);
            }
            (_, Role::SumRows) => Instruction::SumRows(operands[0]),
            (_, Role::Columns) => return (Sink::Columns, operands[0]),
            _ => return (Sink::Total, operands[0]),
        };
        let (output, per_row) = (node.outputs[0], role != Role::Elements);
        let value = self.value(instruction, self.program.values[output].dtype, per_row);
        self.known.insert((output, per_row), value);
        (Sink::Store(row_major(self.group.shape_for(if per_row { Role::PerRow } else { role }))), value)
    }
}
