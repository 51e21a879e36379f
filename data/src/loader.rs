//! The loader and its settings.

use crate::dataset::{check_index, items, permutation};
use crate::epoch::Order;
use crate::{Batches, Collate, Dataset};
use std::fmt;
use std::sync::Arc;
use wengert_core::{Result, ensure, error};

/// Makes the batch of the items at some indices.
pub(crate) type Fetch<B> = Arc<dyn Fn(&[usize]) -> Result<B> + Send + Sync>;

/// Cuts a [`Dataset`] into batches of type `B`. Each loop over `&loader` is one epoch.
///
/// At the start of each epoch, the loader draws one seed from the caller's generator. That seed decides the order of
/// the items and the random numbers used to make each batch. So the batches, with their random augmentations, are the
/// same for any number of workers, and restoring an [`rng_state`](wengert_ops::rng_state) from before an epoch repeats
/// that epoch. `iter().skip(n)` then resumes in the middle of the epoch, and loads at most one of the skipped batches.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let dataset = TensorDataset::new(Tensor::randn([10, 3], DType::F32)?, Tensor::arange(0..10, DType::I64)?)?;
/// let loader = DataLoader::new(dataset, 4)?.shuffle(true).drop_last(true);
/// assert_eq!(loader.len(), 2);
/// for batch in &loader {
///     let (inputs, _targets) = batch?;
///     assert_eq!(inputs.shape(), [4, 3]);
/// }
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct DataLoader<B> {
    pub(crate) fetch: Fetch<B>,
    /// The present length of the data set.
    items: Box<dyn Fn() -> usize + Send + Sync>,
    sampler: Option<Box<dyn Sampler>>,
    pub(crate) batch_size: usize,
    shuffle: bool,
    drop_last: bool,
    pub(crate) num_workers: usize,
    pub(crate) prefetch_factor: usize,
}

impl<B: Send + 'static> DataLoader<B> {
    /// A loader that takes the items in order, on the caller's thread, and joins them as [`Collate`] says.
    ///
    /// The loader owns the data set, since workers may need it. To keep using a data set, pass a clone or an `Arc`. Its
    /// length is read as each epoch starts, so it may grow.
    pub fn new(dataset: impl Dataset<Item: Collate<Batch = B>> + 'static, batch_size: usize) -> Result<Self> {
        Self::fetching(dataset, batch_size, |dataset, indices| dataset.get_batch(indices))
    }

    /// A loader that joins the items of each batch with `collate`.
    ///
    /// ```
    /// # use wengert::{data::*, prelude::*};
    /// let graphs = from_fn(3, |index| Tensor::ones([index + 1, 4], DType::F32));
    /// let joined = DataLoader::new_with_collate(graphs, 2, |nodes| Tensor::cat(nodes, 0))?;
    /// assert_eq!(joined.iter().next().unwrap()?.shape(), [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "collate_fn")]
    pub fn new_with_collate<D: Dataset + 'static>(
        dataset: D,
        batch_size: usize,
        collate: impl Fn(Vec<D::Item>) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::fetching(dataset, batch_size, move |dataset, indices| collate(items(dataset, indices)?))
    }

    fn fetching<D: Dataset + 'static>(
        dataset: D,
        batch_size: usize,
        fetch: impl Fn(&D, &[usize]) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        if batch_size == 0 {
            return Err(error!(Value, "the batch size must be at least 1, not 0").in_op("DataLoader"));
        }
        let dataset = Arc::new(dataset);
        let counted = dataset.clone();
        let (items, fetch) =
            (Box::new(move || counted.len()), Arc::new(move |indices: &[usize]| fetch(&dataset, indices)));
        let (shuffle, drop_last) = (false, false);
        Ok(Self { fetch, items, sampler: None, batch_size, shuffle, drop_last, num_workers: 0, prefetch_factor: 2 })
    }

    /// Starts an epoch, as a loop over `&loader` does.
    pub fn iter(&self) -> Batches<B> {
        Batches::start(self)
    }
}

impl<B> DataLoader<B> {
    /// Whether each epoch takes its items in a new random order; `false` by default.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether to leave out a last batch that is smaller than the others; `false` by default.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Lets `sampler` choose the items of each epoch. [`shuffle`](Self::shuffle) then mixes those that it chose.
    pub fn sampler(self, sampler: impl Sampler + 'static) -> Self {
        Self { sampler: Some(Box::new(sampler)), ..self }
    }

    /// How many threads make batches ahead of the loop. With 0, the default, each is made when the loop asks for it.
    ///
    /// Batches keep their order, and an error or a panic reaches the loop at the position of its batch. Each worker
    /// runs its ops single-threaded, in the grad mode that the caller had when the epoch began. `autocast` is always
    /// off while a batch is made.
    pub fn num_workers(self, num_workers: usize) -> Self {
        Self { num_workers, ..self }
    }

    /// How many batches each worker may be ahead of the loop; 2 by default, and never less than 1.
    pub fn prefetch_factor(self, batches: usize) -> Self {
        Self { prefetch_factor: batches.max(1), ..self }
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        let items = (self.items)();
        self.batches_of(self.sampler.as_ref().map_or(items, |sampler| sampler.count(items)))
    }

    pub(crate) fn batches_of(&self, items: usize) -> usize {
        if self.drop_last { items / self.batch_size } else { items.div_ceil(self.batch_size) }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items of an epoch.
    pub(crate) fn order(&self) -> Result<Order> {
        let items = (self.items)();
        let Some(sampler) = &self.sampler else {
            return Ok(if self.shuffle { Order::Listed(permutation(items)?) } else { Order::Natural(items) });
        };
        let (chosen, count) = (sampler.indices(items)?, sampler.count(items));
        ensure!(chosen.len() == count, Value, "the sampler gave {} indices, but its `count` is {count}", chosen.len());
        chosen.iter().try_for_each(|&index| check_index(index, items).map(drop))?;
        let mixed = || permutation(count).map(|places| places.into_iter().map(|place| chosen[place]).collect());
        Ok(Order::Listed(if self.shuffle { mixed()? } else { chosen }))
    }
}

impl<B: Send + 'static> IntoIterator for &DataLoader<B> {
    type Item = Result<B>;
    type IntoIter = Batches<B>;

    fn into_iter(self) -> Batches<B> {
        self.iter()
    }
}

impl<B> fmt::Debug for DataLoader<B> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("DataLoader")
            .field("items", &(self.items)())
            .field("batch_size", &self.batch_size)
            .field("shuffle", &self.shuffle)
            .field("drop_last", &self.drop_last)
            .field("num_workers", &self.num_workers)
            .finish_non_exhaustive()
    }
}

/// Chooses the items of each epoch: to balance classes, say, or to give each of several processes its share.
///
/// A sampler draws from the epoch's generator, so processes with the same generator state draw the same numbers.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// /// Draws items with replacement, in proportion to their weights.
/// struct Weighted(Tensor);
///
/// impl Sampler for Weighted {
///     fn indices(&self, len: usize) -> Result<Vec<usize>> {
///         let drawn = self.0.multinomial_with(len, MultinomialOptions::new().replacement(true))?;
///         Ok(drawn.to_vec::<u64>()?.into_iter().map(|index| index as usize).collect())
///     }
/// }
///
/// let loader = DataLoader::new(from_fn(3, Ok), 3)?.sampler(Weighted(Tensor::new([0.0, 0.0, 1.0])));
/// assert_eq!(loader.iter().next().unwrap()?, Tensor::new([2i64, 2, 2]));
/// # Ok::<(), Error>(())
/// ```
pub trait Sampler: Send + Sync {
    /// The indices for one epoch over a data set of `len` items. They may repeat.
    fn indices(&self, len: usize) -> Result<Vec<usize>>;

    /// How many [`indices`](Self::indices) there are; `len` by default.
    fn count(&self, len: usize) -> usize {
        len
    }
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<S: Sampler + ?Sized> Sampler for $pointer<S> {
            fn indices(&self, len: usize) -> Result<Vec<usize>> {
                S::indices(self, len)
            }

            fn count(&self, len: usize) -> usize {
                S::count(self, len)
            }
        }
    )*};
}

pointers!(Arc, Box);
