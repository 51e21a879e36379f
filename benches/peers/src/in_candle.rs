//! The workloads in candle. Its fused softmax and layer norm have no gradient, so training takes the composite ones.

use crate::{CLASSES, Job, LEARNING_RATE};
use candle_core::{D, DType, Device, Module, ModuleT, Result, Shape, Tensor};
use candle_nn::ops::{dropout, layer_norm_slow, softmax, softmax_last_dim};
use candle_nn::{AdamW, Conv2dConfig, Init, Optimizer, Sequential, VarBuilder, VarMap};
use candle_nn::{batch_norm, conv2d_no_bias, linear, seq};
use std::hint::black_box;

const HEADS: usize = 4;
const DROPOUT: f32 = 0.1;

pub fn job(name: &str) -> Result<Option<Job>> {
    Ok(Some(match name {
        "mlp-tiny" => step(|vars| mlp(20, 50, vars), normal((25, 20))?)?,
        "mlp" => step(|vars| mlp(1000, 600, vars), normal((100, 1000))?)?,
        "vgg" => step(vgg, normal((20, 3, 40, 40))?)?,
        "transformer" => step(|vars| encoder(192, vars), normal((6, 200, 192))?)?,
        "softmax" => {
            let x = normal((1000, 1000))?;
            timed(move || softmax_last_dim(&x))
        }
        "matmul" => {
            let (x, y) = (normal((1000, 1000))?, normal((1000, 1000))?);
            timed(move || x.matmul(&y))
        }
        _ => return Ok(None),
    }))
}

fn normal(shape: impl Into<Shape>) -> Result<Tensor> {
    Tensor::randn(0f32, 1.0, shape, &Device::Cpu)
}

fn timed<T>(mut call: impl FnMut() -> Result<T> + 'static) -> Job {
    Box::new(move || drop(black_box(call().expect("the workload is valid"))))
}

fn step(build: impl Fn(&VarBuilder) -> Result<Sequential>, x: Tensor) -> Result<Job> {
    let variables = VarMap::new();
    let model = build(&VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu))?;
    let labels = Tensor::from_iter((0..x.dim(0)?).map(|row| (row % CLASSES) as u32), &Device::Cpu)?;
    let mut optimizer = AdamW::new_lr(variables.all_vars(), LEARNING_RATE)?;
    Ok(timed(move || optimizer.backward_step(&candle_nn::loss::cross_entropy(&model.forward(&x)?, &labels)?)))
}

fn mlp(features: usize, width: usize, vars: &VarBuilder) -> Result<Sequential> {
    let first = seq().add(linear(features, width, vars.pp(0))?).add_fn(Tensor::gelu_erf);
    let second = first.add(linear(width, width, vars.pp(1))?).add_fn(Tensor::gelu_erf);
    Ok(second.add(linear(width, CLASSES, vars.pp("head"))?))
}

fn vgg(vars: &VarBuilder) -> Result<Sequential> {
    let (mut model, padded) = (seq(), Conv2dConfig { padding: 1, ..Default::default() });
    for (index, (inputs, outputs)) in [(3, 24), (24, 48), (48, 48), (48, 96), (96, 96)].into_iter().enumerate() {
        let conv = conv2d_no_bias(inputs, outputs, 3, padded, vars.pp(index).pp("conv"))?;
        let norm = batch_norm(outputs, 1e-5, vars.pp(index).pp("norm"))?;
        model = model.add(conv).add_fn(move |x| norm.forward_t(x, true)?.relu());
        if matches!(index, 2 | 4) {
            model = model.add_fn(|x| x.max_pool2d(2));
        }
    }
    Ok(model.add_fn(|x| x.mean((2, 3))).add(linear(96, CLASSES, vars.pp("head"))?))
}

fn encoder(width: usize, vars: &VarBuilder) -> Result<Sequential> {
    let mut model = seq();
    for layer in (0..3).map(|index| vars.pp(index)) {
        let up = seq().add(linear(width, 4 * width, layer.pp("up"))?).add_fn(|x| dropout(&x.relu()?, DROPOUT));
        let feed_forward = up.add(linear(4 * width, width, layer.pp("down"))?);
        model = model.add(residual(attention(width, &layer)?, width, &layer.pp("norm1"))?);
        model = model.add(residual(feed_forward, width, &layer.pp("norm2"))?);
    }
    Ok(model.add_fn(|x| x.mean(1)).add(linear(width, CLASSES, vars.pp("head"))?))
}

/// `layer_norm(x + dropout(block(x)))`
fn residual(block: Sequential, width: usize, vars: &VarBuilder) -> Result<impl Module + use<>> {
    let weight = vars.get_with_hints(width, "weight", Init::Const(1.0))?;
    let bias = vars.get_with_hints(width, "bias", Init::Const(0.0))?;
    Ok(move |x: &Tensor| layer_norm_slow(&(x + dropout(&block.forward(x)?, DROPOUT)?)?, &weight, &bias, 1e-5))
}

fn attention(width: usize, vars: &VarBuilder) -> Result<Sequential> {
    let mix = move |projected: &Tensor| {
        let (batch, tokens, _) = projected.dims3()?;
        let part = |index| {
            let heads = projected.narrow(2, index * width, width)?.reshape((batch, tokens, HEADS, width / HEADS))?;
            heads.transpose(1, 2)?.contiguous()
        };
        let scores = (part(0)? / ((width / HEADS) as f64).sqrt())?.matmul(&part(1)?.t()?)?;
        let mixed = dropout(&softmax(&scores, D::Minus1)?, DROPOUT)?.matmul(&part(2)?)?;
        mixed.transpose(1, 2)?.reshape((batch, tokens, width))
    };
    Ok(seq().add(linear(width, 3 * width, vars.pp("in"))?).add_fn(mix).add(linear(width, width, vars.pp("out"))?))
}
