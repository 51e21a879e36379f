//! Batches of items that come one after another, from a source too large to index.

use crate::Collate;
use crate::epoch::{draw_seed, in_batch_scope};
use crate::worker::Worker;
use std::sync::Arc;
use std::{fmt, iter, mem};
use wengert_core::{DType, Result, error};
use wengert_ops::gradients::is_grad_enabled;
use wengert_ops::{Generator, Tensor};

type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

#[derive(Clone, Copy, Debug)]
struct Batching {
    batch_size: usize,
    shuffle_buffer: usize,
    drop_last: bool,
}

/// Cuts a stream of items, which may be endless, into batches of type `B`. Each loop over `&loader` reopens the stream.
///
/// As with a [`DataLoader`](crate::DataLoader), each pass draws one seed from the caller's generator. That seed decides
/// the shuffling and any random numbers that the stream draws.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let squares = StreamLoader::new(|| Ok((0..10i64).map(|n| Ok((n, n * n)))), 4)?.shuffle(100).prefetch(2);
/// for batch in &squares {
///     let (n, square) = batch?;
///     assert_eq!(n.square()?, square);
/// }
/// assert_eq!(squares.iter().count(), 3);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "IterableDataset")]
#[must_use]
pub struct StreamLoader<B> {
    open: Box<dyn Fn(Batching) -> Result<Stream<B>> + Send + Sync>,
    batching: Batching,
    prefetch: usize,
}

impl<B: Send + 'static> StreamLoader<B> {
    /// A loader that calls `open` for the items of each pass, and joins them as [`Collate`] says.
    pub fn new<T, I>(open: impl Fn() -> Result<I> + Send + Sync + 'static, batch_size: usize) -> Result<Self>
    where
        T: Collate<Batch = B> + Send + 'static,
        I: IntoIterator<Item = Result<T>, IntoIter: Send + 'static>,
    {
        Self::new_with_collate(open, batch_size, T::collate)
    }

    /// A loader that joins the items of each batch with `collate`.
    pub fn new_with_collate<T, I>(
        open: impl Fn() -> Result<I> + Send + Sync + 'static,
        batch_size: usize,
        collate: impl Fn(Vec<T>) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self>
    where
        T: Send + 'static,
        I: IntoIterator<Item = Result<T>, IntoIter: Send + 'static>,
    {
        if batch_size == 0 {
            return Err(error!(Value, "the batch size must be at least 1, not 0").in_op("StreamLoader"));
        }
        let collate = Arc::new(collate);
        let open = move |batching: Batching| {
            let (items, collate) = (shuffled(open()?.into_iter(), batching.shuffle_buffer), collate.clone());
            Ok(Box::new(grouped(items, batching).map(move |group| collate(group?))) as Stream<B>)
        };
        let batching = Batching { batch_size, shuffle_buffer: 1, drop_last: false };
        Ok(Self { open: Box::new(open), batching, prefetch: 0 })
    }

    /// Starts a pass, as a loop over `&loader` does.
    pub fn iter(&self) -> StreamBatches<B> {
        StreamBatches(self.start().unwrap_or_else(|error| Box::new(iter::once(Err(error)))))
    }

    fn start(&self) -> Result<Stream<B>> {
        let (generator, grad_enabled) = (Generator::new(draw_seed()?), is_grad_enabled());
        let mut batches = in_batch_scope(&generator, grad_enabled, || (self.open)(self.batching))?;
        let batches =
            iter::from_fn(move || in_batch_scope(&generator, grad_enabled, || batches.next().transpose()).transpose());
        if self.prefetch == 0 {
            return Ok(Box::new(batches));
        }
        let worker = Worker::spawn(batches, self.prefetch)?;
        Ok(Box::new(iter::from_fn(move || worker.receive())))
    }
}

impl<B> StreamLoader<B> {
    /// Shuffles through a buffer of `buffer` items, from which each next item is taken at random. By default there is
    /// no shuffling.
    pub fn shuffle(mut self, buffer: usize) -> Self {
        self.batching.shuffle_buffer = buffer.max(1);
        self
    }

    /// Whether to leave out a last batch that is smaller than the others; `false` by default.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.batching.drop_last = drop_last;
        self
    }

    /// Lets a background thread make up to this many batches ahead of the loop; 0 by default. Prefetching does not
    /// change the batches.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: batches, ..self }
    }
}

/// `items`, each drawn from a buffer of the next `size`. An error passes at once.
fn shuffled<T>(items: impl Iterator<Item = Result<T>>, size: usize) -> impl Iterator<Item = Result<T>> {
    let (mut items, mut buffer) = (items.fuse(), Vec::new());
    iter::from_fn(move || {
        while buffer.len() < size {
            match items.next() {
                Some(Ok(item)) => buffer.push(item),
                Some(error) => return Some(error),
                None => break,
            }
        }
        if buffer.len() <= 1 {
            return buffer.pop().map(Ok);
        }
        let position = Tensor::randint(0..buffer.len(), (), DType::I64).and_then(|drawn| drawn.item());
        Some(position.map(|position| buffer.swap_remove(position)))
    })
}

/// The items of each batch. An error passes at once, and the items before it stay for the next batch.
fn grouped<T>(mut items: impl Iterator<Item = Result<T>>, batching: Batching) -> impl Iterator<Item = Result<Vec<T>>> {
    let mut group = Vec::new();
    iter::from_fn(move || {
        while group.len() < batching.batch_size {
            match items.next() {
                Some(Ok(item)) => group.push(item),
                Some(Err(error)) => return Some(Err(error)),
                None if group.is_empty() || batching.drop_last => return None,
                None => break,
            }
        }
        Some(Ok(mem::take(&mut group)))
    })
}

impl<B: Send + 'static> IntoIterator for &StreamLoader<B> {
    type Item = Result<B>;
    type IntoIter = StreamBatches<B>;

    fn into_iter(self) -> StreamBatches<B> {
        self.iter()
    }
}

impl<B> fmt::Debug for StreamLoader<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StreamLoader").field("batching", &self.batching).finish_non_exhaustive()
    }
}

/// The batches of one pass, from [`StreamLoader::iter`].
///
/// An item that fails is yielded as an `Err` between two batches, and no other item is lost. Dropping this iterator
/// waits for the batch that is being prefetched.
#[must_use]
pub struct StreamBatches<B>(Stream<B>);

impl<B> Iterator for StreamBatches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        self.0.next()
    }
}

impl<B> fmt::Debug for StreamBatches<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StreamBatches").finish_non_exhaustive()
    }
}
