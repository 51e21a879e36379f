//! Neural-network kernels.

mod columns;
mod cross_entropy;
mod ctc;
mod norm;
mod recurrent;
mod softmax;

use crate::Cpu;
use wengert_core::backend::attention::AttentionKernels;
use wengert_core::backend::neural::{CrossEntropy, Ctc, NeuralKernels};
use wengert_core::backend::norm::NormKernels;
use wengert_core::backend::recurrent::RecurrentKernels;
use wengert_core::{Array, Result};

impl NeuralKernels for Cpu {
    fn attention_kernels(&self) -> Option<&dyn AttentionKernels> {
        Some(self)
    }

    fn norm_kernels(&self) -> Option<&dyn NormKernels> {
        Some(self)
    }

    fn rnn_kernels(&self) -> Option<&dyn RecurrentKernels> {
        Some(self)
    }

    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array> {
        softmax::forward(x, dim, log)
    }

    fn softmax_backward(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array> {
        softmax::backward(g, y, dim, log)
    }

    fn cross_entropy(&self, loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array> {
        cross_entropy::forward(loss, logits, classes)
    }

    fn cross_entropy_backward(&self, loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array> {
        cross_entropy::backward(loss, g, logits, classes)
    }

    fn ctc(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        ctc::losses(ctc, inputs)
    }

    fn ctc_derivative(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        ctc::derivative(ctc, inputs)
    }
}
