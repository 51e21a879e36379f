//! Fused kernels of networks.

mod softmax;

use crate::Cpu;
use wengert_core::backend::neural::NeuralKernels;
use wengert_core::{Array, Result};

impl NeuralKernels for Cpu {
    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array> {
        softmax::forward(x, dim, log)
    }

    fn softmax_grad(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array> {
        softmax::backward(g, y, dim, log)
    }
}
