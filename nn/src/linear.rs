//! The fully connected layer.

use crate::{Layer, Module};
use wengert_core::{DType, Device, Result, dtype, ensure};
use wengert_ops::{Tensor, options};

options! {
    /// Options of [`Linear::new_with`].
    LinearOptions {
        /// Whether the layer adds a bias; it does by default.
        bias: bool = true;
        /// The dtype of the parameters; `F32` by default.
        dtype: DType = DType::F32;
        /// Where the parameters live; on the CPU by default.
        device: Device = Device::Cpu;
    }
}

/// A fully connected layer: `x · weightᵀ + bias` over the last dim of `x`. Its `clone` shares the parameters.
///
/// ```
/// # use wengert::prelude::*;
/// let layer = nn::Linear::new(3, 2)?;
/// assert_eq!(layer.weight().shape(), [2, 3]);
/// assert_eq!(layer.forward(&Tensor::ones([5, 3], DType::F32)?)?.shape(), [5, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// A layer whose parameters are drawn uniformly from `±1 / √inputs`, as in PyTorch.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize) -> Result<Self> {
        Self::new_with(inputs, outputs, LinearOptions::new())
    }

    /// [`new`](Self::new) with options.
    #[track_caller]
    pub fn new_with(inputs: usize, outputs: usize, options: LinearOptions) -> Result<Self> {
        let draw = |shape: &[usize]| initial_values(shape, inputs, &options).map_err(|error| error.in_op("Linear"));
        let weight = draw(&[outputs, inputs])?.with_grad();
        let bias = if options.bias { Some(draw(&[outputs])?.with_grad()) } else { None };
        Ok(Self { weight, bias })
    }

    /// The weight, of shape `[outputs, inputs]`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, of shape `[outputs]`, if there is one.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }
}

fn initial_values(shape: &[usize], inputs: usize, options: &LinearOptions) -> Result<Tensor> {
    ensure!(dtype::is_inexact(options.dtype), DType, "parameters must be floats or complex, not {}", options.dtype);
    let bound = if inputs == 0 { 0.0 } else { (inputs as f64).sqrt().recip() };
    Tensor::zeros(shape, (options.dtype, options.device))?.uniform_(-bound..bound)
}

impl Layer for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        match &self.bias {
            Some(bias) => x.linear_with(&self.weight, options::LinearOptions::new().bias(bias)),
            None => x.linear(&self.weight),
        }
    }
}
