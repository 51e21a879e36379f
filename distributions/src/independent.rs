//! A batch of distributions as one joint distribution.

use crate::distribution::same_family;
use crate::{Distribution, kl_divergence};
use std::sync::Arc;
use wengert_core::{Result, ensure};
use wengert_ops::Tensor;
use wengert_ops::raw::call;

/// Reinterprets the last batch dims of a distribution as event dims, so that `log_prob`, `entropy` and the KL
/// divergence sum over them.
#[derive(Clone, Debug)]
pub struct Independent {
    base: Arc<dyn Distribution>,
    dims: usize,
    event: Vec<usize>,
}

impl Independent {
    /// Makes the last `dims` batch dims of `base` event dims.
    #[doc(alias = "to_event")]
    #[track_caller]
    pub fn new(base: impl Distribution, dims: usize) -> Result<Self> {
        call("Independent", || {
            let batch = base.batch_shape();
            ensure!(dims <= batch.len(), Shape, "cannot join {dims} dims of a batch of {batch:?}");
            Ok(Self { event: [&batch[batch.len() - dims..], base.event_shape()].concat(), base: Arc::new(base), dims })
        })
    }

    fn summed(&self, terms: Tensor) -> Result<Tensor> {
        sum_last(&terms, self.dims)
    }
}

/// The sum over the last `dims` dims.
pub(crate) fn sum_last(terms: &Tensor, dims: usize) -> Result<Tensor> {
    terms.sum(Vec::from_iter(-(dims as i64)..0))
}

impl Distribution for Independent {
    fn batch_shape(&self) -> &[usize] {
        let batch = self.base.batch_shape();
        &batch[..batch.len() - self.dims]
    }

    fn event_shape(&self) -> &[usize] {
        &self.event
    }

    fn log_prob(&self, value: &Tensor) -> Result<Tensor> {
        self.summed(self.base.log_prob(value)?)
    }

    fn sample_n(&self, shape: &[usize]) -> Result<Tensor> {
        self.base.sample_n(shape)
    }

    fn rsample_n(&self, shape: &[usize]) -> Result<Tensor> {
        self.base.rsample_n(shape)
    }

    fn rsample_with_log_prob(&self) -> Result<(Tensor, Tensor)> {
        let (sample, log_prob) = self.base.rsample_with_log_prob()?;
        Ok((sample, self.summed(log_prob)?))
    }

    fn entropy(&self) -> Result<Tensor> {
        self.summed(self.base.entropy()?)
    }

    fn mean(&self) -> Result<Tensor> {
        self.base.mean()
    }

    fn variance(&self) -> Result<Tensor> {
        self.base.variance()
    }

    fn kl_divergence(&self, other: &dyn Distribution) -> Result<Tensor> {
        let q: &Self = same_family(other)?;
        call("kl_divergence", || {
            let (own, other) = (&self.event, &q.event);
            ensure!(
                own == other && self.dims == q.dims,
                Shape,
                "the events must be alike, but are {own:?} and {other:?}"
            );
            self.summed(kl_divergence(&*self.base, &*q.base)?)
        })
    }
}
