//! Lowering: turning the steps of a joint trace into a program.

use super::ir::{Call, Op, Phase, Program, Ref, is_plain_float, row_major};
use super::storages::Storages;
use std::sync::Arc;
use wengert_core::kernel::{Pointwise, Reduction};
use wengert_core::{Array, Backend, Device, Layout, Result, Shape, Spec, bail, ensure};
use wengert_cpu::{Cpu, fused};
use wengert_ops::dispatch::OpKind;
use wengert_ops::modes::trace::{Joint, Step, Trace};

pub const NO_DATA: &str = "it has tensors on the meta device";

/// A source with more elements than this is not copied for the sake of a write to a small part of it.
const LARGE_SOURCE: usize = 1 << 14;

/// A program whose outputs are the function's results, the new values of the sources that it wrote, and the gradients.
/// Its forward phases read the sources as inputs, and its backward phase the cotangents.
pub struct Lowered {
    pub program: Program,
    /// The positions of the sources that the function wrote.
    pub written: Vec<usize>,
    /// How each cotangent lies in its input.
    pub cotangents: Vec<Layout>,
}

/// Lowers `joint`, whose `sources` are these values and lie in these dense layouts, or says why it cannot be compiled.
pub fn lower(joint: &Joint, sources: &[usize], layouts: &[Layout]) -> Result<Lowered> {
    let trace = &joint.trace;
    ensure!(trace.values.iter().all(|value| value.spec.device != Device::Meta), Value, "{NO_DATA}");
    let (forward, backward) = trace.steps.split_at(joint.forward_steps);
    let mut lowering =
        Lowering { trace, program: Program::default(), storages: Storages::new(trace), cotangents: Vec::new() };
    for (position, (&source, layout)) in sources.iter().zip(layouts).enumerate() {
        let input = lowering.input(position, layout, &trace.values[source].spec);
        lowering.storages.add_base(source, input);
    }
    for step in forward {
        lowering.program.phase = if step.in_backward { Phase::InnerBackward } else { Phase::Forward };
        lowering.step(step)?;
    }
    let written = written_sources(trace, forward, sources)?;
    ensure!(
        written_sources(trace, backward, sources)?.is_empty(),
        Value,
        "its backward pass writes to a tensor from outside"
    );
    let results = trace.outputs[..joint.is_tracked.len()].iter().copied();
    lowering.add_outputs(results.chain(written.iter().map(|&position| sources[position])));

    lowering.program.phase = Phase::Backward;
    backward.iter().try_for_each(|step| lowering.step(step))?;
    lowering.add_outputs(trace.outputs[trace.outputs.len() - joint.differentiated.len()..].iter().copied());
    Ok(Lowered { program: lowering.program, written, cotangents: lowering.cotangents })
}

/// The positions of the `sources` that `steps` write to.
fn written_sources(trace: &Trace, steps: &[Step], sources: &[usize]) -> Result<Vec<usize>> {
    let mut written = Vec::new();
    for step in steps {
        // A program writes to its sources at its end, and a custom function may hold one.
        let is_stale = matches!(step.kind, OpKind::Custom) && !written.is_empty();
        ensure!(!is_stale, Value, "the custom function `{}` follows a write to a tensor from outside", step.op());
        if !step.writes {
            continue;
        }
        let target = &trace.values[step.inputs[0]];
        let Some(position) = sources.iter().position(|&source| trace.values[source].storage == target.storage) else {
            continue;
        };
        ensure!(!step.records_write, Value, "`{}` makes a tracked write to a tensor from outside", step.op());
        let is_cheap = trace.values[sources[position]].spec.numel() <= LARGE_SOURCE.max(2 * target.spec.numel());
        ensure!(is_cheap, Value, "`{}` writes to a small part of a large tensor from outside", step.op());
        if !written.contains(&position) {
            written.push(position);
        }
    }
    Ok(written)
}

struct Lowering<'a> {
    trace: &'a Trace,
    program: Program,
    storages: Storages<'a>,
    cotangents: Vec<Layout>,
}

impl<'a> Lowering<'a> {
    fn spec(&self, value: usize) -> &'a Spec {
        &self.trace.values[value].spec
    }

    /// The dense layout that is nearest to how `value` lay in memory.
    fn physical(&self, value: usize) -> Layout {
        self.trace.layouts.get(&value).map_or_else(|| row_major(self.spec(value).shape()), |[_, it]| it.to_dense())
    }

    fn read(&mut self, value: usize) -> Ref {
        self.storages.read(&mut self.program, value)
    }

    fn input(&mut self, position: usize, layout: &Layout, spec: &Spec) -> Ref {
        self.program.device = spec.device;
        self.program.push_one(Op::Input(position), Vec::new(), &[layout.numel()], spec.dtype).with(layout.clone())
    }

    fn add_outputs(&mut self, values: impl Iterator<Item = usize>) {
        let outputs = Vec::from_iter(values.map(|value| self.read(value)));
        self.program.outputs.extend(outputs);
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let storage = |value: usize| self.trace.values[value].storage;
        let is_view = |&output: &usize| step.inputs.first().is_some_and(|&input| storage(input) == storage(output));
        if step.writes {
            let is_known =
                !matches!(step.kind, OpKind::RunningAverage { .. } | OpKind::OptimizerStep(_) | OpKind::Custom);
            ensure!(is_known && step.outputs.is_empty(), Value, "the write of `{}` cannot be compiled", step.op());
            let values = self.compute(step, &step.inputs[..1])?.swap_remove(0);
            return match values.numel() {
                0 => Ok(()),
                _ => self.storages.write(&mut self.program, step.inputs[0], values),
            };
        }
        if let [output] = step.outputs[..]
            && is_view(&output)
            && let Some(layout) = self.view(step)?
        {
            self.storages.add_view(output, step.inputs[0], layout);
            return Ok(());
        }
        let results = self.compute(step, &step.outputs)?;
        step.outputs.iter().zip(results).for_each(|(&output, result)| self.storages.add_base(output, result));
        Ok(())
    }

    /// The layout of the result of `step`, which shares the storage of its input, if it is a plain view.
    fn view(&self, step: &Step) -> Result<Option<Layout>> {
        let parent = self.storages.layout(step.inputs[0]);
        Ok(match (step.view(), &step.kind) {
            (Some(view), _) => view.of(parent),
            (_, OpKind::Same(_) | OpKind::Relayout(_)) => Some(parent.clone()),
            (_, OpKind::AsStrided { shape, strides, offset }) => {
                let layout = Layout::strided(shape, strides, offset.unwrap_or(parent.offset()))?;
                let is_known = self.storages.has_strides_for(step.inputs[0], &layout);
                ensure!(is_known, Value, "`{}` reads memory whose strides may differ in another call", step.op());
                Some(layout)
            }
            _ => None,
        })
    }

    /// The values that `step` gives to `results`.
    fn compute(&mut self, step: &Step, results: &[usize]) -> Result<Vec<Ref>> {
        if let OpKind::Cotangent = step.kind {
            let layout = self.physical(step.inputs[0]);
            self.cotangents.push(layout.clone());
            return Ok(vec![self.input(self.cotangents.len() - 1, &layout, self.spec(results[0]))]);
        }
        let inputs = Vec::from_iter(step.inputs.iter().map(|&input| self.read(input)));
        if let [result] = *results
            && let Some(lowered) = self.known(step, &inputs, self.spec(result))?
        {
            return Ok(vec![lowered]);
        }
        let dense =
            |input: &usize| self.trace.layouts.get(input).filter(|[_, it]| it.is_dense()).map(|[_, it]| it.to_dense());
        // The target of a write may have any layout, and is copied in any case.
        let operands = step
            .inputs
            .iter()
            .enumerate()
            .map(|(position, input)| dense(input).filter(|_| position > 0 || !step.writes))
            .collect();
        let layouts = Vec::from_iter(results.iter().map(|&result| self.physical(result)));
        let specs =
            Vec::from_iter(results.iter().map(|&it| (row_major(&[self.spec(it).numel()]), self.spec(it).dtype)));
        let values = self.program.push(
            Op::Call(Arc::new(Call { step: step.clone(), operands, layouts: layouts.clone() })),
            inputs,
            specs,
        );
        values
            .iter()
            .zip(results)
            .for_each(|(value, &it)| self.program.values[value.value].device = self.trace.values[it].spec.device);
        Ok(values.iter().zip(layouts).map(|(value, layout)| value.with(layout)).collect())
    }

    /// The one result of `step` in terms of the ops that passes understand, if it can be.
    fn known(&mut self, step: &Step, inputs: &[Ref], result: &Spec) -> Result<Option<Ref>> {
        let (program, shape, dtype) = (&mut self.program, result.shape(), result.dtype);
        program.device = result.device;
        if result.numel() == 0 && !step.draws && !matches!(step.kind, OpKind::Custom) {
            return Ok(Some(program.constant(Array::empty(shape, dtype)?)));
        }
        if let Some(array) = step.constant().filter(|array| array.device() == Device::Cpu) {
            return Ok(Some(program.constant(Cpu.contiguous(array, dtype)?)));
        }
        // A number in main memory may be an operand on any device. Other moves between devices stay calls.
        let local = |input: &Ref| match program.number(input) {
            _ if program.values[input.value].device == result.device => Some(input.clone()),
            number => Some(program.full(number?, input.shape(), program.dtype(input))),
        };
        let Some(inputs) = &inputs.iter().map(local).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let is_plain = is_plain_float(dtype) && inputs.iter().all(|input| program.dtype(input) == dtype);
        Ok(Some(match step.kind {
            OpKind::AsStrided { .. } => bail!(Value, "`{}` reads memory by its strides", step.op()),
            _ if inputs.iter().any(|input| input.numel() == 0) => return Ok(None),
            OpKind::Fill(number) if number.is(0.0) && is_derivative(step) => program.zeros(shape, dtype),
            OpKind::Fill(number) => program.full(number, shape, dtype),
            OpKind::Same(_) | OpKind::Relayout(_) => inputs[0].clone(),
            OpKind::Reshape => program.reshape(&inputs[0], shape),
            // A copy of a small part lets the rest be freed.
            OpKind::Cast if program.numel(inputs[0].value) > 2 * result.numel() => {
                program.map(Pointwise::Copy, [dtype; 2], inputs)
            }
            OpKind::Cast => program.cast(&inputs[0], dtype),
            OpKind::Assign => program.cast(&inputs[1], dtype).expand(shape),
            OpKind::Map { kernel, dtype: computed, .. } if fused::cost(kernel, computed).is_some() => {
                let operand = |(input, &traced): (&Ref, &usize)| match fused::needs_cast(
                    kernel,
                    computed,
                    &self.trace.values[traced].spec,
                ) {
                    true => program.cast(input, computed).expand(shape),
                    false => input.expand(shape),
                };
                let operands = Vec::from_iter(inputs.iter().zip(&step.inputs).map(operand));
                program.map(kernel, [computed, dtype], &operands)
            }
            OpKind::Reduce(Reduction::Sum, ref dims) if is_plain => total(program, &inputs[0], dims, false, shape),
            OpKind::Mean(ref dims) if is_plain => total(program, &inputs[0], dims, true, shape),
            OpKind::SumOfSquares { ref dims, mean } => {
                let squares = program.apply(Pointwise::Square, inputs);
                total(program, &squares, dims, mean, shape)
            }
            OpKind::MatMul(product) if is_plain && !step.writes => {
                let batched = |input: &Ref| {
                    let matrix = &input.shape()[input.layout.ndim() - 2..];
                    input.expand(&shape[..shape.len() - 2].iter().chain(matrix).copied().collect::<Shape>())
                };
                program.matmul(&batched(&inputs[0]), &batched(&inputs[1]), inputs.get(2), product)
            }
            _ => return Ok(None),
        }))
    }
}

/// Whether a step that makes zeros makes a tangent or a gradient. Adding the user's own zeros is no identity: it turns
/// `-0.0` into `0.0`.
fn is_derivative(step: &Step) -> bool {
    step.in_backward || !["zeros", "full"].iter().any(|factory| step.op().contains(factory))
}

/// The sum or the `mean` of `input` over `dims`, in `shape`.
fn total(program: &mut Program, input: &Ref, dims: &[usize], mean: bool, shape: &[usize]) -> Ref {
    let sum = program.sum(input, dims);
    let sum = program.reshape(&sum, shape);
    if !mean {
        return sum;
    }
    let count = program.full((input.numel() / sum.numel()).into(), shape, program.dtype(input));
    program.apply(Pointwise::Div, &[sum, count])
}
