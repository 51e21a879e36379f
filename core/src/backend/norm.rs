//! The fused kernel behind layer, RMS, group, instance and batch norm.

use crate::{Array, Result};

/// `(x - mean) / sqrt(variance + eps) * weight + bias`, with a weight and a bias for each channel.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    /// The input seen as `[samples, groups, channels of each group, positions]`. A group shares its statistics.
    ///
    /// A layer norm has one group and one position. Batch and instance norm have one channel in each group.
    pub sizes: [usize; 4],
    /// Where the mean and the variance come from.
    pub statistics: Statistics,
    /// Added to the variance.
    pub eps: f64,
}

/// Where the mean and the variance of a [`Norm`] come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistics {
    /// Each group of each sample.
    Sample,
    /// Each sample of a layer norm, with the mean taken to be zero.
    AboutZero,
    /// Each group over all the samples.
    Batch,
    /// Two more inputs, with an element for each group. They get no gradient.
    Given,
}

impl Norm {
    /// The shape of the means and of the variances. It broadcasts to [`sizes`](Self::sizes).
    pub fn statistics_shape(&self) -> [usize; 4] {
        let by_sample = matches!(self.statistics, Statistics::Sample | Statistics::AboutZero);
        [if by_sample { self.sizes[0] } else { 1 }, self.sizes[1], 1, 1]
    }

    /// How many elements share one mean.
    pub fn count(&self) -> usize {
        let [samples, _, channels, positions] = self.sizes;
        channels * positions * if self.statistics == Statistics::Batch { samples } else { 1 }
    }

    /// The number of channels in all groups together.
    pub fn channels(&self) -> usize {
        self.sizes[1] * self.sizes[2]
    }
}

/// Fused norms of float arrays that are not empty. A 0-d weight or bias serves every channel.
pub trait NormKernels {
    /// Returns the output, the means and the variances. The last two are in the widened dtype.
    ///
    /// `inputs` are `x`, the weight and the bias, and then for [`Statistics::Given`] the means and the variances.
    fn normalize(&self, norm: &Norm, inputs: &[Array]) -> Result<[Array; 3]>;

    /// The gradients of `x`, the weight and the bias, in the widened dtype. The last two are in row-major order.
    ///
    /// `saved` are `x`, the weight, the means and the variances.
    fn normalize_backward(&self, norm: &Norm, g: &Array, saved: [&Array; 4]) -> Result<[Array; 3]>;
}
