//! Mixtures of distributions of one family.

use crate::{Categorical, Distribution};
use std::sync::Arc;
use wengert_core::{Result, ensure, shape};
use wengert_ops::Tensor;
use wengert_ops::raw::call;

/// Chooses one of several components, and samples from it. The choice is discrete, so there is no `rsample`.
///
/// ```
/// # use wengert::{distributions::*, prelude::*};
/// let weights = Categorical::from_probs(Tensor::new([0.75, 0.25]))?;
/// let mixture = MixtureSameFamily::new(weights, Normal::new(Tensor::new([0.0, 8.0]), 1)?)?;
/// assert_close!(mixture.mean()?, Tensor::new(2.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MixtureSameFamily {
    weights: Categorical,
    components: Arc<dyn Distribution>,
}

impl MixtureSameFamily {
    /// The last batch dim of `components` indexes the components. The batch shape of `weights` must broadcast to the
    /// other batch dims.
    #[track_caller]
    pub fn new(weights: Categorical, components: impl Distribution) -> Result<Self> {
        call("MixtureSameFamily", || {
            let (own, classes, batch) = (weights.batch_shape(), weights.classes(), components.batch_shape());
            ensure!(
                batch.split_last().is_some_and(|(&count, batch)| count == classes && shape::broadcasts_to(own, batch)),
                Shape,
                "weights for {classes} components in a batch of {own:?} do not fit components in a batch of {batch:?}"
            );
            Ok(Self { weights, components: Arc::new(components) })
        })
    }

    /// The dim of the components in their samples.
    fn component_dim(&self) -> i64 {
        -1 - self.event_shape().len() as i64
    }

    /// `values` with a dim of size 1 for each dim of an event.
    fn per_event(&self, values: Tensor) -> Result<Tensor> {
        values.reshape([values.shape(), &vec![1; self.event_shape().len()]].concat())
    }

    fn averaged(&self, values: Tensor) -> Result<Tensor> {
        values.mul(self.per_event(self.weights.probs()?)?)?.sum(self.component_dim())
    }
}

impl Distribution for MixtureSameFamily {
    fn batch_shape(&self) -> &[usize] {
        self.components.batch_shape().split_last().map_or(&[], |(_, batch)| batch)
    }

    fn event_shape(&self) -> &[usize] {
        self.components.event_shape()
    }

    fn log_prob(&self, value: &Tensor) -> Result<Tensor> {
        self.components.log_prob(&value.unsqueeze(self.component_dim())?)?.add(self.weights.logits()?)?.logsumexp(-1)
    }

    fn sample_n(&self, shape: &[usize]) -> Result<Tensor> {
        let leading = [shape, self.batch_shape()].concat();
        let chosen = self.per_event(crate::family::Family::draw(&self.weights, &leading)?.unsqueeze(-1)?)?;
        let chosen = chosen.expand([&leading[..], &[1], self.event_shape()].concat())?;
        self.components.sample_n(shape)?.gather(self.component_dim(), chosen)?.squeeze(self.component_dim())
    }

    fn cdf(&self, value: &Tensor) -> Result<Tensor> {
        self.components.cdf(&value.unsqueeze(self.component_dim())?)?.mul(self.weights.probs()?)?.sum(-1)
    }

    fn mean(&self) -> Result<Tensor> {
        self.averaged(self.components.mean()?)
    }

    fn variance(&self) -> Result<Tensor> {
        let offsets = self.components.mean()?.sub(self.mean()?.unsqueeze(self.component_dim())?)?;
        self.averaged(self.components.variance()?.add(offsets.square()?)?)
    }
}
