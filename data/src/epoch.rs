//! One pass over a loader.

use crate::DataLoader;
use crate::loader::Fetch;
use crate::worker::Worker;
use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Arc;
use wengert_core::{DType, Error, Result, error};
use wengert_ops::gradients::{enable_grad, is_grad_enabled, no_grad};
use wengert_ops::{Generator, Tensor, autocast};

/// The indices of the items of an epoch.
pub(crate) enum Order {
    /// The indices `0..len`. They take no memory, so a data set may be practically endless.
    Natural(usize),
    Listed(Vec<usize>),
}

impl Order {
    fn len(&self) -> usize {
        match self {
            Self::Natural(len) => *len,
            Self::Listed(indices) => indices.len(),
        }
    }

    /// Up to `most` indices, from the one at `start` on.
    fn part(&self, start: usize, most: usize) -> Result<Vec<usize>> {
        match self {
            Self::Listed(indices) => Ok(indices[start..].iter().copied().take(most).collect()),
            Self::Natural(len) => {
                let (mut indices, count) = (Vec::new(), most.min(len - start));
                indices.try_reserve_exact(count).map_err(|_| error!(Value, "a batch of {count} items is too large"))?;
                indices.extend(start..start + count);
                Ok(indices)
            }
        }
    }
}

/// Everything that determines the batches of an epoch, so that any thread can make any batch.
struct EpochPlan<B> {
    fetch: Fetch<B>,
    order: Order,
    batch_size: usize,
    seed: u64,
    grad_enabled: bool,
}

pub(crate) fn draw_seed() -> Result<u64> {
    Tensor::randint(0..i64::MAX, (), DType::I64)?.item()
}

impl<B> EpochPlan<B> {
    fn draw(loader: &DataLoader<B>) -> Result<Self> {
        Generator::new(draw_seed()?).scope(|| {
            let (seed, order) = (draw_seed()?, loader.order()?);
            let (fetch, batch_size) = (loader.fetch.clone(), loader.batch_size);
            Ok(Self { fetch, order, batch_size, seed, grad_enabled: is_grad_enabled() })
        })
    }

    fn make(&self, batch: usize) -> Result<B> {
        let indices = self.order.part(batch * self.batch_size, self.batch_size)?;
        let seed = Generator::new(self.seed ^ batch as u64).scope(draw_seed)?;
        // Processes that share a seed but hold different items should not augment them alike.
        let generator = Generator::new(seed ^ indices[0] as u64);
        in_batch_scope(&generator, self.grad_enabled, || (self.fetch)(&indices))
    }
}

/// Runs `make` with the generator and grad mode of a batch, and without autocast, whichever thread this is.
pub(crate) fn in_batch_scope<T>(
    generator: &Generator,
    grad_enabled: bool,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let make = || generator.scope(|| autocast(DType::F32, make));
    if grad_enabled { enable_grad(make) } else { no_grad(make) }
}

/// The batches of one epoch, from [`DataLoader::iter`].
///
/// A batch that fails is yielded as an `Err`, and iteration continues with the next batch. Dropping this iterator stops
/// the workers, and waits only for the batches in progress.
#[must_use]
pub struct Batches<B> {
    source: BatchSource<B>,
    left: Range<usize>,
}

enum BatchSource<B> {
    /// No batch has been asked for, so no thread has started.
    Waiting {
        plan: Arc<EpochPlan<B>>,
        workers: usize,
        ahead: usize,
    },
    Caller(Arc<EpochPlan<B>>),
    /// The workers make the batches round-robin; the front one has the next batch.
    Workers(VecDeque<Worker<Result<B>>>),
    /// The epoch could not start, and yields only this error.
    Failed(Option<Error>),
}

impl<B: Send + 'static> Batches<B> {
    pub(crate) fn start(loader: &DataLoader<B>) -> Self {
        let plan = match EpochPlan::draw(loader) {
            Ok(plan) => Arc::new(plan),
            Err(error) => return Self::failed(error),
        };
        let (workers, ahead, left) =
            (loader.num_workers, loader.prefetch_factor, 0..loader.batches_of(plan.order.len()));
        Self {
            source: if workers == 0 {
                BatchSource::Caller(plan)
            } else {
                BatchSource::Waiting { plan, workers, ahead }
            },
            left,
        }
    }

    fn failed(error: Error) -> Self {
        Self { source: BatchSource::Failed(Some(error.in_op("DataLoader"))), left: 0..1 }
    }

    fn start_workers(&mut self) {
        let BatchSource::Waiting { ref plan, workers, ahead } = self.source else { return };
        let spawn = |first| {
            let plan = plan.clone();
            Worker::spawn((first..self.left.end).step_by(workers).map(move |batch| plan.make(batch)), ahead)
        };
        match self.left.clone().take(workers).map(spawn).collect() {
            Ok(workers) => self.source = BatchSource::Workers(workers),
            Err(error) => *self = Self::failed(error),
        }
    }
}

impl<B: Send + 'static> Iterator for Batches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        self.start_workers();
        let batch = self.left.next()?;
        match &mut self.source {
            BatchSource::Waiting { plan, .. } | BatchSource::Caller(plan) => Some(plan.make(batch)),
            BatchSource::Workers(workers) => {
                workers.rotate_left(1);
                workers.back()?.receive()
            }
            BatchSource::Failed(error) => error.take().map(Err),
        }
    }

    /// Skips batches without making them, unless workers have already started. An epoch that failed still yields its
    /// error.
    fn nth(&mut self, skipped: usize) -> Option<Result<B>> {
        match self.source {
            BatchSource::Waiting { .. } | BatchSource::Caller(_) => self.left.start += skipped.min(self.left.len()),
            BatchSource::Workers(_) => self.take(skipped).for_each(drop),
            BatchSource::Failed(_) => {}
        }
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl<B: Send + 'static> ExactSizeIterator for Batches<B> {}

impl<B: Send + 'static> FusedIterator for Batches<B> {}

impl<B> Drop for Batches<B> {
    fn drop(&mut self) {
        // Stop all workers before joining any, so that none begins another batch meanwhile.
        if let BatchSource::Workers(workers) = &mut self.source {
            workers.iter_mut().for_each(Worker::stop);
        }
    }
}

impl<B> fmt::Debug for Batches<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Batches").field("left", &self.left.len()).finish_non_exhaustive()
    }
}
