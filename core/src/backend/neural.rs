//! Neural-network kernels.

use super::attention::AttentionKernels;
use super::norm::NormKernels;
use super::recurrent::RecurrentKernels;
use crate::{Array, Result};

/// How a cross-entropy reads its logits and its classes.
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropy {
    /// The dim of the logits that runs over the classes.
    pub dim: usize,
    /// The class whose samples are ignored: PyTorch's `ignore_index`.
    pub ignored: i64,
    /// Whether the sum is divided by the number of samples that are not ignored.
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

/// Neural-network kernels. Each fused kernel has a decomposition, and tests compare the two.
pub trait NeuralKernels {
    /// The fused attention kernels. With `None`, ops use the decomposition.
    fn attention_kernels(&self) -> Option<&dyn AttentionKernels> {
        None
    }

    /// The fused norm kernels. With `None`, ops use the decompositions.
    fn norm_kernels(&self) -> Option<&dyn NormKernels> {
        None
    }

    /// The fused RNN kernels. With `None`, ops use the decompositions.
    fn rnn_kernels(&self) -> Option<&dyn RecurrentKernels> {
        None
    }

    /// Fused: the softmax of float `x` along `dim`, or its logarithm.
    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array>;

    /// Fused: the gradient of the input of [`softmax`](Self::softmax), from its result `y` and the cotangent `g`.
    fn softmax_backward(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array>;

    /// Fused: the total cross-entropy of float `logits` against integer `classes`. A class out of range is refused.
    fn cross_entropy(&self, loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array>;

    /// Fused: the gradient of the logits of [`cross_entropy`](Self::cross_entropy), from the cotangent `g`.
    fn cross_entropy_backward(&self, loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array>;

    /// The CTC loss of each sample. Lengths and labels out of range are refused.
    ///
    /// `inputs` are the float log-probabilities, `[batch, time, classes]`; the integer labels, padded to
    /// `[batch, longest]` or concatenated into a vector; and the integer input lengths and label lengths, each
    /// `[batch]`.
    fn ctc(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array>;

    /// The derivative of each loss of [`ctc`](Self::ctc) by the log-probabilities of its sample.
    fn ctc_derivative(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array>;
}
