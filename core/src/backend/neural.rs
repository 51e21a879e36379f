//! The kernels of networks.

use super::attention::AttentionKernels;
use super::norm::NormKernels;
use super::recurrent::RecurrentKernels;
use crate::{Array, Result};

/// How a cross-entropy reads its logits and its classes.
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropy {
    /// The dim of the logits that runs over the classes.
    pub dim: usize,
    /// A sample of this class is left out.
    pub ignored: i64,
    /// Whether the sum is divided by the number of samples that are not left out.
    pub mean: bool,
}

/// The settings of connectionist temporal classification.
#[derive(Clone, Copy, Debug)]
pub struct Ctc {
    /// The class that stands for no label.
    pub blank: usize,
    /// Whether a sample that cannot be aligned has a loss and a gradient of zero, rather than infinity and NaN.
    pub zero_infinity: bool,
}

/// The kernels of networks. A fused one has a composite decomposition, which tests hold it to.
pub trait NeuralKernels {
    /// Fused attention. Without it, a composite serves.
    fn attention_kernels(&self) -> Option<&dyn AttentionKernels> {
        None
    }

    /// The fused norms. Without them, composites serve.
    fn norm_kernels(&self) -> Option<&dyn NormKernels> {
        None
    }

    /// The fused recurrent layers. Without them, composites serve.
    fn rnn_kernels(&self) -> Option<&dyn RecurrentKernels> {
        None
    }

    /// Fused: the softmax of float `x` along `dim`, or its logarithm.
    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array>;

    /// Fused: the gradient of [`softmax`](Self::softmax), given that of its result `y`.
    fn softmax_backward(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array>;

    /// Fused: the total cross-entropy of float `logits` against integer `classes`. A class out of range is refused.
    fn cross_entropy(&self, loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array>;

    /// Fused: the gradient of [`cross_entropy`](Self::cross_entropy), given that of its result.
    fn cross_entropy_backward(&self, loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array>;

    /// The CTC loss of each sample. Lengths and labels out of range are refused.
    ///
    /// `inputs` are float log-probabilities of `[batch, time, classes]`; integer labels, padded to `[batch, longest]`
    /// or joined into a vector; and the integer lengths of those two, each `[batch]`.
    fn ctc(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array>;

    /// The derivative of each loss of [`ctc`](Self::ctc) by the log-probabilities of its sample.
    fn ctc_derivative(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array>;
}
