//! Chunks: the physical work of the first samples, made again for the others without the user's function.

use super::mode::Action;
use crate::dispatch::origin::{self, Origin};
use crate::generator;
use crate::internal::*;
use crate::tensor::Inner;
use rustc_hash::FxHashMap;
use wengert_autograd::{GradMode, grad_mode, with_grad_mode};
use wengert_core::kernel::RandomKey;
use wengert_core::{Counted, Weak};

/// Actions on numbered physical tensors, of which the arguments are the first.
#[derive(Default)]
pub(super) struct Recording {
    /// The number of each physical tensor, by its address, which the weak handle keeps from being used again.
    numbers: FxHashMap<usize, (Weak<Inner>, usize)>,
    /// For each number, the last step that makes or reads it.
    last_steps: Vec<Option<usize>>,
    steps: Vec<Step>,
}

struct Step {
    action: Box<dyn Action>,
    operands: Vec<Operand>,
    results: Vec<usize>,
    grad_mode: GradMode,
    origin: Origin,
    /// The state of the generator before the first chunk's action. Later chunks draw from streams that branch off here.
    key: RandomKey,
}

enum Operand {
    Batched(usize),
    /// A tensor that all samples share, as it was at the call.
    Shared(Tensor),
}

impl Recording {
    fn add(&mut self, physical: &Tensor) -> usize {
        self.numbers.insert(physical.id(), (Counted::downgrade(&physical.0), self.last_steps.len()));
        self.last_steps.push(Some(self.steps.len()));
        self.last_steps.len() - 1
    }

    fn number(&self, physical: &Tensor) -> usize {
        self.numbers[&physical.id()].1
    }

    pub(super) fn begin(&mut self, arguments: &[Tensor]) {
        arguments.iter().for_each(|argument| _ = self.add(argument));
    }

    /// Lists an `action` that has given `results` for `batch`, starting with the generator in the state `key`.
    pub(super) fn push(&mut self, action: Box<dyn Action>, key: RandomKey, batch: &Batch, results: &[Tensor]) {
        let mut operand = |(x, &is_batched): (&Tensor, &bool)| {
            if !is_batched {
                return Operand::Shared(x.snapshot());
            }
            let number = self.number(x);
            self.last_steps[number] = Some(self.steps.len());
            Operand::Batched(number)
        };
        let operands = batch.inputs.iter().zip(batch.is_batched).map(&mut operand).collect();
        let results = results.iter().map(|result| self.add(result)).collect();
        let (grad_mode, origin) = (grad_mode(), Origin::current("vmap"));
        self.steps.push(Step { action, operands, results, grad_mode, origin, key });
    }

    /// Replaces the `wanted` physical tensors, which hold the first `chunk_size` samples, with those of all `size`.
    /// `arguments` gives the arguments for a first sample and a number of samples.
    pub(super) fn complete(
        mut self,
        wanted: &mut [Option<Tensor>],
        chunk_size: usize,
        size: usize,
        arguments: impl Fn(usize, usize) -> Result<Vec<Tensor>>,
    ) -> Result<()> {
        let numbers = Vec::from_iter(wanted.iter().flatten().map(|physical| self.number(physical)));
        numbers.iter().for_each(|&number| self.last_steps[number] = None);
        for physical in wanted.iter_mut().flatten() {
            let whole = Tensor::zeros([&[size], &physical.shape()[1..]].concat(), physical.placement())?;
            whole.narrow(0, 0, chunk_size)?.copy_(&*physical)?;
            *physical = whole;
        }
        for start in (chunk_size..size).step_by(chunk_size) {
            let len = chunk_size.min(size - start);
            let values = without_casts(|| self.run(arguments(start, len)?, start, len))?;
            for (whole, &number) in wanted.iter().flatten().zip(&numbers) {
                whole.narrow(0, start, len)?.copy_(values[number].as_ref().expect("it has no last step"))?;
            }
        }
        Ok(())
    }

    /// Runs the steps for `size` samples from `start` on, dropping each value after its last one.
    fn run(&self, arguments: Vec<Tensor>, start: usize, size: usize) -> Result<Vec<Option<Tensor>>> {
        let mut values = Vec::from_iter(arguments.into_iter().map(Some));
        for (position, Step { action, operands, results, grad_mode, origin, key }) in self.steps.iter().enumerate() {
            let read = |operand: &Operand| match operand {
                Operand::Batched(number) => (values[*number].clone().expect("it lives until its last step"), true),
                Operand::Shared(tensor) => (tensor.clone(), false),
            };
            let (inputs, is_batched): (Vec<_>, Vec<_>) = operands.iter().map(read).unzip();
            let run = || action(&Batch { size, inputs: &inputs, is_batched: &is_batched, writes: false });
            let run = || generator::drawing_from(generator::branch(*key, start as u64), run);
            let made = origin::within(Some(*origin), || with_grad_mode(*grad_mode, run)).map_err(in_call(origin.op))?;
            ensure!(made.len() == results.len(), Value, "{}: the number of results differs among samples", origin.op);
            values.extend(made.into_iter().map(Some));
            let read =
                operands.iter().filter_map(|it| if let Operand::Batched(number) = it { Some(number) } else { None });
            for &number in read.chain(results).filter(|&&number| self.last_steps[number] == Some(position)) {
                values[number] = None;
            }
        }
        Ok(values)
    }
}
