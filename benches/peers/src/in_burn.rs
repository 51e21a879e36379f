//! The workloads in burn, on its CPU back end Flex.

use crate::{CLASSES, Job, LEARNING_RATE};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::MaxPool2dConfig;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::optim::{AdamWConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{gelu, relu, softmax};
use std::hint::black_box;

pub fn job(name: &str) -> Option<Job> {
    let (plain, tracked) = (&Device::flex(), &Device::flex().autodiff());
    Some(match name {
        "mlp-tiny" => step(Mlp::new(20, 50, tracked), Mlp::forward, normal([25, 20], tracked)),
        "mlp" => step(Mlp::new(1000, 600, tracked), Mlp::forward, normal([100, 1000], tracked)),
        "vgg" => step(Vgg::new(tracked), Vgg::forward, normal([20, 3, 40, 40], tracked)),
        "transformer" => step(Encoder::new(192, tracked), Encoder::forward, normal([6, 200, 192], tracked)),
        "softmax" => single(normal([1000, 1000], plain), |x| softmax(x, 1)),
        "matmul" => {
            let y = normal([1000, 1000], plain);
            single(normal([1000, 1000], plain), move |x| x.matmul(y.clone()))
        }
        _ => return None,
    })
}

fn normal<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::random(shape, Distribution::Normal(0.0, 1.0), device)
}

fn single(x: Tensor<2>, op: impl Fn(Tensor<2>) -> Tensor<2> + 'static) -> Job {
    Box::new(move || drop(black_box(op(x.clone()))))
}

fn step<M: Module + 'static, const D: usize>(model: M, forward: fn(&M, Tensor<D>) -> Tensor<2>, x: Tensor<D>) -> Job {
    let labels = Tensor::<1, Int>::random([x.dims()[0]], Distribution::Uniform(0.0, CLASSES as f64), &x.device());
    let (loss, mut optimizer) = (CrossEntropyLossConfig::new().init(&x.device()), AdamWConfig::new().init());
    let mut model = Some(model);
    Box::new(move || {
        model = model.take().map(|model| {
            let gradients = loss.forward(forward(&model, x.clone()), labels.clone()).backward();
            let gradients = GradientsParams::from_grads(gradients, &model);
            optimizer.step(LEARNING_RATE, model, gradients)
        });
    })
}

#[derive(Module, Debug)]
struct Mlp {
    hidden: Vec<Linear>,
    head: Linear,
}

impl Mlp {
    fn new(features: usize, width: usize, device: &Device) -> Self {
        let hidden = [features, width].map(|inputs| LinearConfig::new(inputs, width).init(device));
        Self { hidden: hidden.into(), head: LinearConfig::new(width, CLASSES).init(device) }
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.head.forward(self.hidden.iter().fold(x, |x, layer| gelu(layer.forward(x))))
    }
}

#[derive(Module, Debug)]
struct Vgg {
    convs: Vec<Conv2d>,
    norms: Vec<BatchNorm>,
    head: Linear,
}

impl Vgg {
    fn new(device: &Device) -> Self {
        let channels = [[3, 24], [24, 48], [48, 48], [48, 96], [96, 96]];
        let conv = |pair| Conv2dConfig::new(pair, [3, 3]).with_padding(PaddingConfig2d::Same).with_bias(false);
        Self {
            convs: channels.map(|pair| conv(pair).init(device)).into(),
            norms: channels.map(|[_, outputs]| BatchNormConfig::new(outputs).init(device)).into(),
            head: LinearConfig::new(96, CLASSES).init(device),
        }
    }

    fn forward(&self, mut x: Tensor<4>) -> Tensor<2> {
        for (index, (conv, norm)) in self.convs.iter().zip(&self.norms).enumerate() {
            x = relu(norm.forward(conv.forward(x)));
            if matches!(index, 2 | 4) {
                x = MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init().forward(x);
            }
        }
        self.head.forward(x.flatten::<3>(2, 3).mean_dim(2).flatten::<2>(1, 2))
    }
}

#[derive(Module, Debug)]
struct Encoder {
    layers: TransformerEncoder,
    head: Linear,
}

impl Encoder {
    fn new(width: usize, device: &Device) -> Self {
        let layers = TransformerEncoderConfig::new(width, 4 * width, 4, 3).init(device);
        Self { layers, head: LinearConfig::new(width, CLASSES).init(device) }
    }

    fn forward(&self, x: Tensor<3>) -> Tensor<2> {
        self.head.forward(self.layers.forward(TransformerEncoderInput::new(x)).mean_dim(1).flatten::<2>(1, 2))
    }
}
