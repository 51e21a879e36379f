//! What all optimizers share: the checked list of parameters, and the state that is kept for each.

use std::collections::HashSet;
use wengert_core::{Layout, Result, dtype, ensure};
use wengert_ops::Tensor;
use wengert_ops::autograd::no_grad;

/// A parameter and its history of updates.
#[derive(Debug)]
pub(crate) struct Slot {
    pub parameter: Tensor,
    /// How many steps found a gradient for it, the present one included.
    pub steps: u64,
    /// Running sums in its shape, in `f32` if it has 16 bits. They start as zeros at its first step.
    pub moments: Vec<Tensor>,
}

/// Distinct parameters that can all be written in place.
#[derive(Debug)]
pub(crate) struct Parameters(Vec<Slot>);

impl Parameters {
    pub(crate) fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Self> {
        let (mut seen, mut slots) = (HashSet::new(), Vec::new());
        for (position, parameter) in parameters.into_iter().enumerate() {
            let parameter = parameter.as_ref();
            check(position, parameter)?;
            if seen.insert(parameter.id()) {
                slots.push(Slot { parameter: parameter.clone(), steps: 0, moments: Vec::new() });
            }
        }
        ensure!(!slots.is_empty(), Value, "the list of parameters is empty");
        Ok(Self(slots))
    }

    pub(crate) fn zero_grad(&self) {
        self.0.iter().for_each(|slot| slot.parameter.zero_grad());
    }

    /// Calls `update`, under `no_grad`, with each parameter that has a gradient and with that gradient. All moments
    /// are allocated first, so that a lack of memory for them leaves every parameter as it was.
    pub(crate) fn step(&mut self, moments: usize, update: impl Fn(&Slot, Tensor) -> Result<()>) -> Result<()> {
        let mut due = Vec::with_capacity(self.0.len());
        for slot in &mut self.0 {
            let Some(gradient) = slot.parameter.grad() else { continue };
            while slot.moments.len() < moments {
                let placement = (dtype::widened(slot.parameter.dtype()), slot.parameter.device());
                slot.moments.push(Tensor::zeros(slot.parameter.shape(), placement)?);
            }
            due.push((slot, gradient));
        }
        ensure!(
            !due.is_empty(),
            Autograd,
            "no parameter has a gradient; call `backward` after `zero_grad` and before `step`, on a loss that depends \
             on parameters made `with_grad`"
        );
        no_grad(|| {
            due.into_iter().try_for_each(|(slot, gradient)| {
                slot.steps += 1;
                update(slot, gradient)
            })
        })
    }
}

fn check(position: usize, parameter: &Tensor) -> Result<()> {
    let (shape, dtype) = (parameter.shape(), parameter.dtype());
    ensure!(
        dtype::is_inexact(dtype),
        DType,
        "parameter {position} (shape {shape:?}) is {dtype}, not a float; in a module, mark it `#[module(buffer)]`"
    );
    ensure!(
        parameter.is_leaf(),
        Autograd,
        "parameter {position} (shape {shape:?}) is the result of an op, so it gets no gradient; call `with_grad` \
         last, or make a leaf of it with `detach().with_grad()`"
    );
    ensure!(
        !Layout::strided(shape, parameter.strides(), parameter.storage_offset())?.overlaps_itself(),
        Value,
        "several elements of parameter {position} (shape {shape:?}) share one place in memory; `copy` it before \
         `with_grad`"
    );
    Ok(())
}
