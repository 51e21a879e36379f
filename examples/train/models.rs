//! The networks.

use std::num::NonZeroUsize;
use wengert::prelude::*;

/// Labels are `0..CLASSES`.
pub const CLASSES: usize = 10;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Architecture {
    /// Two hidden layers
    Mlp,
    /// Two convolutions with pooling, and a hidden layer
    Cnn,
}

impl Architecture {
    /// A new network for images of shape `[batch, 1, rows, columns]`.
    pub fn build(self, [rows, columns]: [usize; 2], width: Option<NonZeroUsize>) -> Result<nn::Sequential> {
        match self {
            Self::Mlp => mlp(rows * columns, width.map_or(512, NonZeroUsize::get)),
            Self::Cnn => cnn((rows / 4) * (columns / 4), width.map_or(32, NonZeroUsize::get)),
        }
    }
}

fn mlp(pixels: usize, width: usize) -> Result<nn::Sequential> {
    Ok(nn::Sequential::new()
        .then_fn(|x| x.flatten(1..))
        .then(nn::Linear::new(pixels, width)?)
        .then_fn(Tensor::relu)
        .then(nn::Linear::new(width, width)?)
        .then_fn(Tensor::relu)
        .then(nn::Linear::new(width, CLASSES)?))
}

fn cnn(pooled_pixels: usize, width: usize) -> Result<nn::Sequential> {
    let conv = |inputs, outputs| nn::Conv2d::new_with(inputs, outputs, 3, nn::Conv2dOptions::new().padding(1));
    Ok(nn::Sequential::new()
        .then(conv(1, width)?)
        .then_fn(|x| x.relu()?.max_pool2d(2))
        .then(conv(width, 2 * width)?)
        .then_fn(|x| x.relu()?.max_pool2d(2)?.flatten(1..))
        .then(nn::Linear::new(2 * width * pooled_pixels, 128)?)
        .then_fn(Tensor::relu)
        .then(nn::Linear::new(128, CLASSES)?))
}
