//! Running a program on arrays.

use super::evaluate::{copy_around, evaluate, view_of};
use super::ir::{Fused, Node, Op, Program, Ref, Value};
use super::passes::reuse;
use smallvec::SmallVec;
use std::borrow::Cow;
use wengert_core::backend::fused::{FusedKernel, Sink};
use wengert_core::{Array, Backend, Device, Result};
use wengert_ops::raw::backend;

/// A program that is ready to run.
pub struct Executable {
    pub program: Program,
    tasks: Vec<Task>,
}

/// What is settled about one node before the program runs.
struct Task {
    backend: &'static dyn Backend,
    prepared: Prepared,
    /// For each result, the position of the input whose memory it takes over.
    reused: Vec<Option<usize>>,
    /// The values that nothing reads afterwards.
    dying: Vec<usize>,
}

enum Prepared {
    Nothing,
    /// On its device.
    Constant(Array),
    Kernel(Box<dyn FusedKernel>),
}

impl Executable {
    pub fn new(program: Program) -> Result<Self> {
        let task = |(node, dying): (&Node, Vec<usize>)| {
            let result = node.outputs.first().map(|&output| &program.values[output]);
            let (backend, reused) =
                (backend(result.map_or(Device::Cpu, |it| it.device)), reuse::buffers(&program, node, &dying));
            let prepared = match (&node.op, result) {
                (Op::Constant(array), Some(result)) => Prepared::Constant(array.moved_to(result.device)?),
                (Op::Zero, Some(result)) => {
                    Prepared::Constant(Array::scalar(0.into(), result.dtype).moved_to(result.device)?)
                }
                (Op::Fused(fused), _) => Prepared::Kernel(backend.fuse(reuse::in_place(fused, node, &reused))?),
                _ => Prepared::Nothing,
            };
            Ok(Task { backend, prepared, reused, dying })
        };
        let tasks = program.nodes.iter().zip(reuse::last_reads(&program)).map(task).collect::<Result<_>>()?;
        Ok(Self { program, tasks })
    }

    /// The outputs for these inputs, each of which has been made [`flat`](super::evaluate::flat).
    pub fn run(&self, mut inputs: Vec<Option<Array>>) -> Result<Vec<Array>> {
        let mut slots = Vec::from_iter(self.program.values.iter().map(|_| None));
        for (node, task) in self.program.nodes.iter().zip(&self.tasks) {
            // Values are numbered in the order in which they are made.
            let (earlier, results) =
                slots.split_at_mut(node.outputs.first().copied().unwrap_or(self.program.values.len()));
            match (&node.op, &task.prepared) {
                (&Op::Input(position), _) => results[0] = inputs[position].take(),
                (_, Prepared::Constant(array)) => results[0] = Some(array.clone()),
                (Op::Fused(fused), Prepared::Kernel(kernel)) => {
                    self.run_kernel(&**kernel, fused, (node, task), earlier, results)?
                }
                _ => {
                    let target = match task.reused[..] {
                        [Some(input)] => {
                            Some(take(earlier, &node.inputs[input], &self.program.values[node.outputs[0]])?)
                        }
                        _ => None,
                    };
                    let operand = |position: usize| view(earlier, &node.inputs[position]);
                    evaluate(task.backend, &self.program, node, operand, target, |position, array| {
                        results[position] = Some(array)
                    })?;
                }
            }
            task.dying.iter().for_each(|&value| slots[value] = None);
        }
        Ok(self.program.outputs.iter().map(|output| view(&slots, output).into_owned()).collect())
    }

    fn run_kernel(
        &self,
        kernel: &dyn FusedKernel,
        fused: &Fused,
        (node, task): (&Node, &Task),
        earlier: &mut Slots,
        results: &mut Slots,
    ) -> Result<()> {
        let mut outputs = SmallVec::<[Array; 2]>::new();
        for (position, &output) in node.outputs.iter().enumerate() {
            let value = &self.program.values[output];
            outputs.push(match (task.reused[position], fused.updated[position], &fused.chain.outputs[position].0) {
                (Some(input), ..) => take(earlier, &node.inputs[input], value)?,
                (_, Some(input), Sink::Store(window)) => {
                    copy_around(task.backend, &view(earlier, &node.inputs[input]), window)?
                }
                _ => Array::empty_on(value.device, value.layout.clone(), value.dtype)?,
            });
        }
        // The kernel reads an input that an output has taken over from that output.
        let unread = Array::PLACEHOLDER;
        let inputs: SmallVec<[_; 8]> =
            node.inputs.iter().map(|it| earlier[it.value].as_ref().unwrap_or(&unread)).collect();
        kernel.run(&inputs, &mut outputs)?;
        results.iter_mut().zip(outputs.drain(..)).for_each(|(slot, output)| *slot = Some(output));
        Ok(())
    }
}

/// The array of each value that is alive. It is contiguous, in any shape.
type Slots = [Option<Array>];

#[inline]
fn view<'a>(slots: &'a Slots, view: &Ref) -> Cow<'a, Array> {
    view_of(slots[view.value].as_ref().expect("a value lives until its last read"), &view.layout)
}

/// Removes the array of `input`, to be overwritten with `result`.
#[inline]
fn take(slots: &mut Slots, input: &Ref, result: &Value) -> Result<Array> {
    let array = slots[input.value].take().expect("a value lives until its last read");
    match array.buffer().is_unique() && array.layout().offset() == 0 {
        true => Ok(array.into_view(result.layout.clone())),
        false => backend(result.device).copy_as(&view_of(&array, &result.layout), result.layout.clone(), result.dtype),
    }
}
