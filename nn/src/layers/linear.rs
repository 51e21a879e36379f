//! The fully connected layer.

use crate::construct::check_bias;
use crate::internal::*;

layer_options! {
    /// Options of [`Linear::new_with`].
    LinearOptions {
        /// Whether the layer adds a bias; it does by default.
        bias: bool = true;
    }
}

/// A fully connected layer: `x · weightᵀ + bias` over the last dim of `x`.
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
    weight: Weight,
    bias: Option<Tensor>,
}

impl Linear {
    /// A layer whose parameters are drawn uniformly from `±1 / √inputs`.
    pub fn new(inputs: usize, outputs: usize) -> Result<Self> {
        Self::new_with(inputs, outputs, LinearOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, outputs: usize, options: LinearOptions) -> Result<Self> {
        named("Linear", || Self::make(options.maker()?, inputs, outputs, options.bias))
    }

    pub(super) fn make(maker: Maker, inputs: usize, outputs: usize, bias: bool) -> Result<Self> {
        let weight = Weight::new(maker.uniform(&[outputs, inputs], inputs)?, Usage::Linear);
        Ok(Self { weight, bias: when(bias, || maker.uniform(&[outputs], inputs))? })
    }

    /// A layer that shares these tensors. They are trained if they were made [`with_grad`](Tensor::with_grad).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let tokens = nn::Embedding::new(100, 8)?;
    /// let tied_head = nn::Linear::from_tensors(tokens.weight(), None)?;
    /// assert!(tied_head.weight().is(tokens.weight()));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_tensors(weight: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
        named("Linear", || {
            ensure!(weight.ndim() == 2, Shape, "the weight must be [outputs, inputs], not {:?}", weight.shape());
            check_bias(bias, weight.shape()[0])?;
            Ok(Self { weight: Weight::new(weight.clone(), Usage::Linear), bias: bias.cloned() })
        })
    }

    weight_and_bias!(&Tensor, "`[outputs, inputs]`", "`[outputs]`");
}

impl Layer for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        observed(self, self.weight.linear(x, self.bias()).map_err(in_call("Linear")))
    }
}

/// `x · weightᵀ + bias`
#[track_caller]
pub(super) fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    x.linear_with(weight, op::LinearOptions::new().bias(bias))
}
