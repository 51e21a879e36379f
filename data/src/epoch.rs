//! One pass over a loader.

use crate::DataLoader;
use crate::loader::Fetch;
use crate::worker::Worker;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Arc;
use wengert_core::{DType, Error, Result};
use wengert_ops::autograd::{enable_grad, is_grad_enabled, no_grad};
use wengert_ops::{Generator, Tensor};

/// All that decides the batches of an epoch, so that any thread can make any of them.
struct Plan<B> {
    fetch: Fetch<B>,
    order: Vec<usize>,
    batch_size: usize,
    /// One for each batch.
    seeds: Vec<u64>,
    grad_enabled: bool,
}

fn draw_seeds(count: usize) -> Result<Tensor> {
    Tensor::randint(0..i64::MAX, count, DType::I64)
}

impl<B> Plan<B> {
    fn draw(loader: &DataLoader<B>) -> Result<Self> {
        Generator::new(draw_seeds(1)?.item()?).scope(|| {
            let (seeds, order) = (draw_seeds(loader.len())?.to_vec()?, loader.order()?);
            let (fetch, batch_size) = (loader.fetch.clone(), loader.batch_size);
            Ok(Self { fetch, order, batch_size, seeds, grad_enabled: is_grad_enabled() })
        })
    }

    fn make(&self, batch: usize) -> Result<B> {
        let rest = &self.order[batch * self.batch_size..];
        let indices = &rest[..self.batch_size.min(rest.len())];
        // Processes that share a seed but hold different items should not augment them alike.
        let generator = Generator::new(self.seeds[batch] ^ indices[0] as u64);
        let fetch = || generator.scope(|| (self.fetch)(indices));
        if self.grad_enabled { enable_grad(fetch) } else { no_grad(fetch) }
    }
}

/// The batches of one epoch, from [`DataLoader::iter`].
///
/// A batch that fails is an `Err` in its place, and the others still follow. Dropping this stops the workers, and waits
/// only for the batches that they are making.
#[must_use]
pub struct Batches<B> {
    source: Source<B>,
    left: Range<usize>,
}

enum Source<B> {
    Caller(Arc<Plan<B>>),
    /// They take the batches in turn.
    Workers(Vec<Worker<Result<B>>>),
    /// The epoch could not start, and has only that to tell.
    Failed(Option<Error>),
}

impl<B: Send + 'static> Batches<B> {
    pub(crate) fn start(loader: &DataLoader<B>) -> Self {
        Self::try_start(loader)
            .unwrap_or_else(|error| Self { source: Source::Failed(Some(error.in_op("DataLoader"))), left: 0..1 })
    }

    fn try_start(loader: &DataLoader<B>) -> Result<Self> {
        let plan = Arc::new(Plan::draw(loader)?);
        let batches = plan.seeds.len();
        let spawn = |first, workers| {
            let plan = plan.clone();
            let share = (first..batches).step_by(workers);
            Worker::spawn(share, loader.prefetch_factor, move |batch| plan.make(batch))
        };
        let source = match loader.num_workers.min(batches) {
            0 => Source::Caller(plan),
            workers => Source::Workers((0..workers).map(|first| spawn(first, workers)).collect::<Result<_>>()?),
        };
        Ok(Self { source, left: 0..batches })
    }
}

impl<B> Iterator for Batches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        let batch = self.left.next()?;
        match &mut self.source {
            Source::Caller(plan) => Some(plan.make(batch)),
            Source::Workers(workers) => workers[batch % workers.len()].receive(),
            Source::Failed(error) => error.take().map(Err),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl<B> ExactSizeIterator for Batches<B> {}

impl<B> FusedIterator for Batches<B> {}

impl<B> Drop for Batches<B> {
    fn drop(&mut self) {
        // All are told before any is waited for, so that none begins another batch meanwhile.
        if let Source::Workers(workers) = &mut self.source {
            workers.iter_mut().for_each(Worker::dismiss);
        }
    }
}

impl<B> fmt::Debug for Batches<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Batches").field("left", &self.left.len()).finish_non_exhaustive()
    }
}
