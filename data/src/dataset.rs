//! The trait of data sets.

use crate::{Collate, Map, Subset};
use std::sync::Arc;
use wengert_core::{DType, Result, ensure};
use wengert_ops::Tensor;

/// Items that can be fetched by index, in any order and from any thread.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// /// Each run of `width` tokens, with the token that follows it.
/// struct Windows {
///     tokens: Tensor,
///     width: usize,
/// }
///
/// impl Dataset for Windows {
///     type Item = (Tensor, Tensor);
///
///     fn len(&self) -> usize {
///         self.tokens.numel().saturating_sub(self.width)
///     }
///
///     fn get(&self, index: usize) -> Result<Self::Item> {
///         Ok((self.tokens.narrow(0, index, self.width)?, self.tokens.select(0, index + self.width)?))
///     }
/// }
///
/// let windows = Windows { tokens: Tensor::new([5, 6, 7, 8]), width: 2 };
/// assert_eq!(windows.get_batch(&[1, 0])?, (Tensor::new([[6, 7], [5, 6]]), Tensor::new([8, 7])));
/// # Ok::<(), Error>(())
/// ```
pub trait Dataset: Send + Sync {
    /// One example, such as an image with its label.
    type Item;

    /// The number of items.
    fn len(&self) -> usize;

    /// The item at `index`. A loader asks only for indices below [`len`](Self::len).
    ///
    /// Take random numbers from Wengert's ops, such as [`Tensor::rand`], so that the loader's seeding covers them.
    fn get(&self, index: usize) -> Result<Self::Item>;

    /// Whether there are no items.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items at `indices`, [collated](Collate). Override this if a whole batch can be fetched faster than item by
    /// item.
    #[doc(alias = "__getitems__")]
    fn get_batch(&self, indices: &[usize]) -> Result<<Self::Item as Collate>::Batch>
    where
        Self::Item: Collate,
    {
        Collate::collate(items(self, indices)?)
    }

    /// Applies `transform` to each item whenever it is fetched, so a random transform gives new values in each epoch.
    ///
    /// ```
    /// # use wengert::{data::*, prelude::*};
    /// let halves = from_fn(4, Ok).map(|index| Ok(index as f32 / 2.0));
    /// assert_eq!(halves.get(3)?, 1.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "transform")]
    fn map<T, F>(self, transform: F) -> Map<Self, F>
    where
        Self: Sized,
        F: Fn(Self::Item) -> Result<T> + Send + Sync,
    {
        Map { dataset: self, transform }
    }

    /// The items at `indices`, in that order.
    ///
    /// ```
    /// # use wengert::{data::*, prelude::*};
    /// let odd = from_fn(10, Ok).subset((1..10).step_by(2))?;
    /// assert_eq!((odd.len(), odd.get(4)?), (5, 9));
    /// # Ok::<(), Error>(())
    /// ```
    fn subset(self, indices: impl IntoIterator<Item = usize>) -> Result<Subset<Self>>
    where
        Self: Sized,
    {
        let checked = indices.into_iter().map(|index| check_index(index, self.len()));
        let indices = checked.collect::<Result<_>>().map_err(|error| error.in_op("subset"))?;
        Ok(Subset { dataset: Arc::new(self), indices })
    }

    /// Splits the items at random into subsets. `shares` are the fractions of the items, and must add up to 1. The
    /// sizes are rounded down, and the leftover items go one each to the first subsets.
    ///
    /// The split draws from the thread's generator. For a split that stays the same whatever the run's seed, call this
    /// in the scope of a [`Generator`](wengert_ops::Generator).
    ///
    /// ```
    /// # use wengert::{data::*, prelude::*};
    /// let [train, test] = wengert::Generator::new(0).scope(|| from_fn(11, Ok).random_split([0.8, 0.2]))?;
    /// assert_eq!((train.len(), test.len()), (9, 2));
    /// # Ok::<(), Error>(())
    /// ```
    fn random_split<const N: usize>(self, shares: [f64; N]) -> Result<[Subset<Self>; N]>
    where
        Self: Sized,
    {
        let parts = deal(self.len(), shares).map_err(|error| error.in_op("random_split"))?;
        let dataset = Arc::new(self);
        Ok(parts.map(|indices| Subset { dataset: dataset.clone(), indices }))
    }
}

fn deal<const N: usize>(len: usize, shares: [f64; N]) -> Result<[Arc<[usize]>; N]> {
    let total: f64 = shares.iter().sum();
    ensure!(
        shares.iter().all(|&share| share >= 0.0) && (total - 1.0).abs() < 1e-9,
        Value,
        "the shares must be from 0 to 1 and add up to 1, as [0.8, 0.2] do, not {shares:?}"
    );
    let mut sizes = shares.map(|share| (len as f64 * share) as usize);
    let left = len.saturating_sub(sizes.iter().sum());
    (0..N).filter(|&part| shares[part] > 0.0).cycle().take(left).for_each(|part| sizes[part] += 1);
    let mut order = permutation(len)?.into_iter();
    Ok(sizes.map(|size| order.by_ref().take(size).collect()))
}

/// `0..len` in a random order.
pub(crate) fn permutation(len: usize) -> Result<Vec<usize>> {
    Ok(Tensor::randperm(len, DType::I64)?.to_vec::<u64>()?.into_iter().map(|index| index as usize).collect())
}

pub(crate) fn items<D: Dataset + ?Sized>(dataset: &D, indices: &[usize]) -> Result<Vec<D::Item>> {
    indices.iter().map(|&index| dataset.get(index)).collect()
}

pub(crate) fn check_index(index: usize, len: usize) -> Result<usize> {
    ensure!(index < len, Index, "index {index} is out of range for a data set of {len} items");
    Ok(index)
}

/// An `Arc` lets several loaders share a data set, and a `Box` lets a program choose one as it runs.
macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<D: Dataset + ?Sized> Dataset for $pointer {
            type Item = D::Item;

            fn len(&self) -> usize {
                D::len(self)
            }

            fn get(&self, index: usize) -> Result<D::Item> {
                D::get(self, index)
            }

            fn get_batch(&self, indices: &[usize]) -> Result<<D::Item as Collate>::Batch>
            where
                D::Item: Collate,
            {
                D::get_batch(self, indices)
            }
        }
    )*};
}

pointers!(Arc<D>, Box<D>, &D);
