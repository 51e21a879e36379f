//! Optimizer steps that wait in the stream, so that many share one launch.

use super::grid;
use crate::arguments::{Argument, Words};
use crate::driver::Driver;
use wengert_core::Result;
use wengert_core::backend::optimizer::MOST_MOMENTS;

/// The most parameters in one launch, given that a kernel's arguments are limited to 4 KiB.
pub(crate) const MOST_JOBS: usize = 64;
/// The words of the kernel's `Job`.
pub(crate) const JOB: usize = 4 + MOST_MOMENTS;

/// Optimizer steps that have not been launched. Their memory may have been released, but any work that reuses it
/// launches them first.
pub(crate) struct Steps {
    pub kernel: usize,
    pub coefficients: Words,
    pub jobs: Vec<[u64; JOB]>,
    pub blocks: usize,
    /// The buffers that the jobs write, and those that they read.
    pub written: Vec<u64>,
    pub read: Vec<u64>,
}

impl Steps {
    /// Whether the jobs of `other` can join this launch, in which jobs run in any order.
    pub(crate) fn admit(&self, other: &Self) -> bool {
        let spares = |writer: &Self, user: &Self| {
            !writer.written.iter().any(|buffer| user.written.contains(buffer) || user.read.contains(buffer))
        };
        (self.kernel, &self.coefficients) == (other.kernel, &other.coefficients)
            && self.jobs.len() < MOST_JOBS
            && spares(self, other)
            && spares(other, self)
    }

    pub(crate) fn absorb(&mut self, mut other: Self) {
        other.jobs.iter_mut().for_each(|[first_block, ..]| *first_block += self.blocks as u64);
        self.blocks += other.blocks;
        self.jobs.extend(other.jobs);
        self.written.extend(other.written);
        self.read.extend(other.read);
    }

    pub(super) fn launch(self, driver: &mut dyn Driver) -> Result<()> {
        let mut words = self.coefficients;
        self.jobs.len().push_to(&mut words);
        self.jobs.push_to(&mut words);
        words.resize(words.len() + (MOST_JOBS - self.jobs.len()) * JOB, 0);
        driver.launch(self.kernel, grid(self.blocks)?, &words)
    }
}
