//! The optimizer step. Steps with the same coefficients are held in the stream and batched into one launch.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::driver::BLOCK;
use crate::stream::kernel;
use crate::stream::steps::{JOB, MOST_JOBS, Steps};
use wengert_core::backend::optimizer::{Direction, OptimizerStep};
use wengert_core::{Array, Backend, Result};

/// The elements per thread.
const TURNS: usize = 4;

/// Pushes the fields of `direction` to `words`, and returns the name of its type in the kernels.
fn direction(direction: Direction, words: &mut Words) -> String {
    match direction {
        Direction::Gradient => {
            words.push(0);
            "Gradient".into()
        }
        Direction::Velocity { momentum, share, nesterov } => {
            words.extend([momentum.to_bits(), share.to_bits(), nesterov.into()]);
            "Velocity".into()
        }
        Direction::Adam { betas: (first, second), scale, eps, amsgrad } => {
            [first, 1.0 - first, second, 1.0 - second, scale, eps].push_to(words);
            format!("Adam<{amsgrad}>")
        }
        Direction::Normalized { keep, share, eps, centered, momentum } => {
            [keep, share, eps, momentum.unwrap_or(0.0)].push_to(words);
            format!("Normalized<{centered}, {}>", momentum.is_some())
        }
    }
}

impl Cuda {
    pub(super) fn step(
        &self,
        step: &OptimizerStep,
        gradient: &Array,
        parameter: Place,
        moments: &[Place],
    ) -> Result<()> {
        let order = moments.first().unwrap_or(&parameter).layout.to_dense();

        if order.numel() == 0 {
            return Ok(());
        }
        if !Place::from(gradient).has_order(&order) {
            return self.step(step, &self.copy_as(gradient, order, gradient.dtype())?, parameter, moments);
        }
        if !parameter.has_order(&order) {
            let copy = Array::empty_on(self.device(), order, parameter.dtype)?;
            self.assign(parameter, (&copy).into())?;
            self.step(step, gradient, (&copy).into(), moments)?;
            return self.assign((&copy).into(), parameter);
        }
        self.queue(step, gradient.into(), parameter, moments)
    }

    fn queue(&self, step: &OptimizerStep, gradient: Place, parameter: Place, moments: &[Place]) -> Result<()> {
        let mut coefficients = Words::from_slice(&[self.faults.address]);
        [if step.maximize { -1.0 } else { 1.0 }, step.weight_decay, step.shrink, step.lr].push_to(&mut coefficients);
        let direction = direction(step.direction, &mut coefficients);
        let (len, kept, dtypes) = (parameter.layout.numel(), moments.len(), [parameter.dtype, gradient.dtype]);
        let mut job = [0; JOB];
        job[1..4].copy_from_slice(&[len as u64, parameter.first(), gradient.first()]);
        job[4..].iter_mut().zip(moments).for_each(|(word, moment)| *word = moment.first());

        let mut stream = self.stream.lock();
        let kernel = kernel!(
            OPTIMIZER,
            "OptimizerStep<{direction}, {kept}, {}, {}, {MOST_JOBS}, {TURNS}>",
            dtypes[0],
            dtypes[1]
        );
        let steps = Steps {
            kernel: stream.compile(kernel, coefficients.len() + 1 + MOST_JOBS * JOB)?,
            coefficients,
            jobs: vec![job],
            blocks: len.div_ceil(TURNS * BLOCK),
            written: moments.iter().chain([&parameter]).map(|place| place.address).collect(),
            read: vec![gradient.address],
        };
        match stream.steps.as_mut().filter(|waiting| waiting.admit(&steps)) {
            Some(waiting) => waiting.absorb(steps),
            None => {
                stream.driver()?;
                stream.steps = Some(steps);
            }
        }
        Ok(())
    }
}
