//! Data sets that are made of a function or of another data set.

use crate::dataset::check_index;
use crate::{Collate, Dataset};
use std::sync::Arc;
use wengert_core::Result;

/// A data set of `len` items, which `get` makes from their indices.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let rows = vec![([0.5f32, 1.0], true), ([2.0, 3.0], false)];
/// let dataset = from_fn(rows.len(), move |index| Ok(rows[index]));
/// assert_eq!(dataset.get_batch(&[1])?, (Tensor::new([[2.0f32, 3.0]]), Tensor::new([false])));
/// # Ok::<(), Error>(())
/// ```
pub fn from_fn<T, F: Fn(usize) -> Result<T> + Send + Sync>(len: usize, get: F) -> FromFn<F> {
    FromFn { len, get }
}

/// The data set that [`from_fn`] gives.
#[derive(Clone, Debug)]
pub struct FromFn<F> {
    len: usize,
    get: F,
}

impl<T, F: Fn(usize) -> Result<T> + Send + Sync> Dataset for FromFn<F> {
    type Item = T;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<T> {
        (self.get)(check_index(index, self.len)?)
    }
}

/// The data set that [`Dataset::map`] gives.
#[derive(Clone, Debug)]
pub struct Map<D, F> {
    pub(crate) dataset: D,
    pub(crate) transform: F,
}

impl<T, D: Dataset, F: Fn(D::Item) -> Result<T> + Send + Sync> Dataset for Map<D, F> {
    type Item = T;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<T> {
        (self.transform)(self.dataset.get(index)?)
    }
}

/// Some items of a data set, from [`Dataset::subset`] or [`Dataset::random_split`]. Clones share the data set.
#[derive(Debug)]
pub struct Subset<D> {
    pub(crate) dataset: Arc<D>,
    pub(crate) indices: Arc<[usize]>,
}

impl<D> Subset<D> {
    /// The whole data set.
    pub fn dataset(&self) -> &D {
        &self.dataset
    }

    /// Where each item is in the whole data set.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    fn locate(&self, index: usize) -> Result<usize> {
        Ok(self.indices[check_index(index, self.indices.len())?])
    }
}

impl<D> Clone for Subset<D> {
    fn clone(&self) -> Self {
        Self { dataset: self.dataset.clone(), indices: self.indices.clone() }
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        self.indices.len()
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        self.dataset.get(self.locate(index)?)
    }

    fn get_batch(&self, indices: &[usize]) -> Result<<D::Item as Collate>::Batch>
    where
        D::Item: Collate,
    {
        self.dataset.get_batch(&indices.iter().map(|&index| self.locate(index)).collect::<Result<Vec<_>>>()?)
    }
}
