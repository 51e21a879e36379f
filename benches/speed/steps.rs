//! Training steps of classifiers on one batch: forward, cross-entropy, backward and AdamW.

use crate::{DEVICE, Job, Workload, normal};
use nn::Sequential;
use wengert::prelude::*;

pub const CLASSES: usize = 10;

pub const ALL: &[Workload] = &[
    ("mlp-tiny", |scale| step(mlp(20, 50)?, normal([scale * 25, 20])?)),
    ("mlp", |scale| step(mlp(1000, 600)?, normal([scale * 100, 1000])?)),
    ("vgg", |scale| step(convolutional(plain)?, normal([scale * 20, 3, 40, 40])?)),
    ("mobilenet", |scale| step(convolutional(separable)?, normal([scale * 20, 3, 40, 40])?)),
    ("transformer", |scale| step(transformer(192)?, normal([scale * 6, 200, 192])?)),
    ("lstm", |scale| step(Recurrent::Lstm(nn::Lstm::new(100, 200)?).classifier()?, normal([scale * 20, 60, 100])?)),
    ("gru", |scale| step(Recurrent::Gru(nn::Gru::new(100, 200)?).classifier()?, normal([scale * 20, 60, 100])?)),
];

fn step(model: Sequential, inputs: Tensor) -> Result<Job> {
    step_in(DType::F32, model, inputs)
}

/// A step under `autocast`.
pub fn step_in(dtype: DType, mut model: Sequential, inputs: Tensor) -> Result<Job> {
    model.to(*DEVICE)?;
    let labels = Tensor::randint(0..CLASSES, [inputs.size(0)?], (DType::I64, *DEVICE))?;
    let mut optimizer = optim::AdamW::new(model.parameters(), 1e-5)?;
    Ok(Box::new(move || {
        optimizer.zero_grad();
        let loss = autocast(dtype, || model.forward(&inputs)?.cross_entropy(&labels))?;
        loss.backward()?;
        optimizer.step().map(|()| loss)
    }))
}

fn mlp(features: usize, width: usize) -> Result<Sequential> {
    let hidden = |inputs| Ok::<_, Error>(Sequential::new().then(nn::Linear::new(inputs, width)?).then_fn(Tensor::gelu));
    Ok(hidden(features)?.then(hidden(width)?).then(nn::Linear::new(width, CLASSES)?))
}

/// A convolution with its norm and activation.
fn unit(inputs: usize, outputs: usize, size: usize, groups: usize) -> Result<Sequential> {
    let options = nn::Conv2dOptions::new().padding(size / 2).groups(groups).bias(false);
    let conv = nn::Conv2d::new_with(inputs, outputs, size, options)?;
    Ok(Sequential::new().then(conv).then(nn::BatchNorm2d::new(outputs)?).then_fn(Tensor::relu))
}

pub fn plain(inputs: usize, outputs: usize) -> Result<Sequential> {
    unit(inputs, outputs, 3, 1)
}

fn separable(inputs: usize, outputs: usize) -> Result<Sequential> {
    Ok(unit(inputs, inputs, 3, inputs)?.then(unit(inputs, outputs, 1, 1)?))
}

/// A stem, and two stages that each double the channels and halve the image.
fn convolutional(block: fn(usize, usize) -> Result<Sequential>) -> Result<Sequential> {
    let mut model = plain(3, 24)?;
    for width in [48, 96] {
        model = model.then(block(width / 2, width)?).then(block(width, width)?).then_fn(|x| x.max_pool2d(2));
    }
    Ok(model.then_fn(|x| x.mean([2, 3])).then(nn::Linear::new(96, CLASSES)?))
}

/// Three encoder layers, with their default dropout.
fn transformer(width: usize) -> Result<Sequential> {
    let mut model = Sequential::new();
    for _ in 0..3 {
        let options = nn::TransformerEncoderLayerOptions::new().dim_feedforward(4 * width).batch_first(true);
        model = model.then(nn::TransformerEncoderLayer::new_with(width, 4, options)?);
    }
    Ok(model.then_fn(|x| x.mean(1)).then(nn::Linear::new(width, CLASSES)?))
}

#[derive(Clone, Module)]
enum Recurrent {
    Lstm(nn::Lstm),
    Gru(nn::Gru),
}

impl Recurrent {
    fn classifier(self) -> Result<Sequential> {
        Ok(Sequential::new().then(self).then(nn::Linear::new(200, CLASSES)?))
    }
}

impl Layer for Recurrent {
    /// From `[batch, time, features]` to the mean of the states.
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = x.transpose(0, 1)?;
        match self {
            Self::Lstm(layer) => layer.forward(&x, None)?.0.mean(0),
            Self::Gru(layer) => layer.forward(&x, None)?.0.mean(0),
        }
    }
}
