//! Each rank's share of a data set.

use crate::ProcessGroup;
use wengert_core::{DType, Result};
use wengert_data::Sampler;
use wengert_ops::{Generator, Tensor};

/// Gives each rank an equal share of a data set, dealt anew in each epoch. Pass it to
/// [`DataLoader::sampler`](wengert_data::DataLoader::sampler).
///
/// The order comes from the generator of rank 0, so the ranks may have different seeds, and all must start each epoch.
/// The items are dealt round-robin. With a batch size of `b / size`, the ranks' batches together are therefore the same
/// `b` items for any number of ranks, except for the items that pad the last batch. Leave the loader's own `shuffle`
/// off.
#[derive(Clone, Debug)]
#[must_use]
pub struct DistributedSampler {
    group: ProcessGroup,
    shuffle: bool,
    drop_last: bool,
}

impl DistributedSampler {
    /// A sampler for this rank of `group`.
    pub fn new(group: &ProcessGroup) -> Self {
        Self { group: group.clone(), shuffle: true, drop_last: false }
    }

    /// Whether each epoch has a new random order; `true` by default.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether the items that do not divide evenly are dropped. By default the first items are repeated to pad the
    /// shares.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}

impl Sampler for DistributedSampler {
    fn indices(&self, len: usize) -> Result<Vec<usize>> {
        let (Self { group, shuffle, drop_last }, seed) = (self, Tensor::randint(0..i64::MAX, (), DType::I64)?);
        let doing = format!("starts an epoch over {len} items (shuffle {shuffle}, drop_last {drop_last})");
        let seed = group.submit(doing, move |ranks| ranks.broadcast(&seed, 0)).wait()?.item()?;
        let shuffled = || Generator::new(seed).scope(|| Tensor::randperm(len, DType::I64))?.to_vec::<u64>();
        let order = shuffle.then(shuffled).transpose()?;
        let places = (0..self.count(len)).map(|turn| (turn * group.size() + group.rank()) % len);
        Ok(places.map(|place| order.as_ref().map_or(place, |order| order[place] as usize)).collect())
    }

    fn count(&self, len: usize) -> usize {
        if self.drop_last { len / self.group.size() } else { len.div_ceil(self.group.size()) }
    }
}
