//! Fused kernels of networks. Each has a composite twin, which tests hold it to.

use crate::{Array, Result};

/// Fused kernels of networks. Each has a composite twin, which tests hold it to.
pub trait NeuralKernels {
    /// Fused: the softmax of float `x` along `dim`, or its logarithm.
    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array>;

    /// Fused: the gradient of [`softmax`](Self::softmax), given that of its result `y`.
    fn softmax_grad(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array>;
}
