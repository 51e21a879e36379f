//! The optimizer step. Steps with the same coefficients are held in the stream and batched into one launch.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::driver::{BLOCK, Driver};
use crate::stream::{grid, kernel};
use wengert_core::backend::optimizer::{Direction, MOST_MOMENTS, OptimizerStep};
use wengert_core::{Array, Backend, Layout, Result};

/// The most parameters in one launch, given that a kernel's arguments are limited to 4 KiB.
const MOST_JOBS: usize = 64;
/// The elements per thread.
const TURNS: usize = 4;
/// The words of the kernel's `Job`.
const JOB: usize = 4 + MOST_MOMENTS;

/// Optimizer steps that have not been launched. Their memory may have been released, but any work that reuses it
/// launches them first.
pub(crate) struct Steps {
    kernel: usize,
    coefficients: Words,
    jobs: Vec<[u64; JOB]>,
    blocks: usize,
    /// The buffers that the jobs write, and those that they read.
    written: Vec<u64>,
    read: Vec<u64>,
}

impl Steps {
    /// Whether the jobs of `other` can join this launch, in which jobs run in any order.
    fn admit(&self, other: &Self) -> bool {
        let spares = |writer: &Self, user: &Self| {
            !writer.written.iter().any(|buffer| user.written.contains(buffer) || user.read.contains(buffer))
        };
        (self.kernel, &self.coefficients) == (other.kernel, &other.coefficients)
            && self.jobs.len() < MOST_JOBS
            && spares(self, other)
            && spares(other, self)
    }

    fn absorb(&mut self, mut other: Self) {
        other.jobs.iter_mut().for_each(|[first_block, ..]| *first_block += self.blocks as u64);
        self.blocks += other.blocks;
        self.jobs.extend(other.jobs);
        self.written.extend(other.written);
        self.read.extend(other.read);
    }

    pub(crate) fn launch(self, driver: &mut dyn Driver) -> Result<()> {
        let mut words = self.coefficients;
        self.jobs.len().push_to(&mut words);
        self.jobs.push_to(&mut words);
        words.resize(words.len() + (MOST_JOBS - self.jobs.len()) * JOB, 0);
        driver.launch(self.kernel, grid(self.blocks)?, &words)
    }
}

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
        let in_order =
            |layout: &Layout| layout.axes().zip(order.strides()).all(|((len, own), &wanted)| len == 1 || own == wanted);
        if order.numel() == 0 {
            return Ok(());
        }
        if !in_order(gradient.layout()) {
            return self.step(step, &self.copy_as(gradient, order, gradient.dtype())?, parameter, moments);
        }
        if !in_order(parameter.layout) {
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
