//! Work that fills a GPU.

use crate::ops::{attention, pair, product, single};
use crate::steps::{CLASSES, plain, step_in};
use crate::{DEVICE, Job, Workload, normal};
use wengert::prelude::*;

const SIDE: usize = 8192;

pub const ALL: &[Workload] = &[
    ("large-copy", |scale| single([scale * SIDE, SIDE], Tensor::copy)),
    ("large-add", |scale| pair([scale * SIDE, SIDE], [scale * SIDE, SIDE], |x, y| x.add(y))),
    ("large-sum", |scale| single([scale * SIDE, SIDE], |x| x.sum(..))),
    ("large-column-sums", |scale| single([scale * SIDE, SIDE], |x| x.sum(0))),
    ("large-transpose", |scale| single([scale * SIDE, SIDE], |x| x.t()?.contiguous())),
    ("large-softmax", |scale| single([scale * 8 * SIDE, SIDE / 8], |x| x.softmax(1))),
    ("large-layer-norm", |scale| single([scale * 8 * SIDE, SIDE / 8], |x| x.layer_norm([SIDE / 8]))),
    ("large-cumsum", |scale| single([scale * SIDE, SIDE], |x| x.cumsum(1))),
    ("large-sort", |scale| single([scale * 1024, 1024], |x| x.argsort(1))),
    ("large-attention", |scale| attention(Tensor::randn([scale * 4, 16, 4096, 64], (DType::BF16, *DEVICE))?)),
    ("large-convnet", convnet),
    ("large-matmul", |scale| product(scale, SIDE, DType::BF16)),
    ("large-gpt", gpt),
];

/// A step in `bf16` of four stages of convolutions and batch norms, which each double the channels and halve the image.
fn convnet(scale: usize) -> Result<Job> {
    let mut model = plain(3, 32)?;
    for width in [64, 128, 256, 512] {
        model = model.then(plain(width / 2, width)?).then(plain(width, width)?).then_fn(|x| x.max_pool2d(2));
    }
    let model = model.then_fn(|x| x.mean([2, 3])).then(nn::Linear::new(512, CLASSES)?);
    step_in(DType::BF16, model, normal([scale * 128, 3, 96, 96])?)
}

#[derive(Module)]
struct Gpt {
    embedding: nn::Embedding,
    blocks: Vec<nn::TransformerEncoderLayer>,
    norm: nn::LayerNorm,
}

/// A step in `bf16` of a model with the sizes of GPT-2 small.
fn gpt(scale: usize) -> Result<Job> {
    let (words, width) = (50_257, 768);
    let options = nn::TransformerEncoderLayerOptions::new().dim_feedforward(4 * width).dropout(0.0);
    let options = options.activation(Tensor::gelu).batch_first(true).norm_first(true);
    let blocks = (0..12).map(|_| nn::TransformerEncoderLayer::new_with(width, 12, options.clone()));
    let (embedding, norm) = (nn::Embedding::new(words, width)?, nn::LayerNorm::new([width])?);
    let mut model = Gpt { embedding, blocks: blocks.collect::<Result<_>>()?, norm };
    model.to(*DEVICE)?;
    let tokens = Tensor::randint(0..words, [scale * 8, 1024], (DType::I64, *DEVICE))?;
    let (mut optimizer, causal) = (optim::AdamW::new(model.parameters(), 1e-5)?, nn::Masks::new().is_causal(true));
    Ok(Box::new(move || {
        let Gpt { embedding, blocks, norm } = &model;
        optimizer.zero_grad();
        let loss = autocast(DType::BF16, || {
            let x = blocks.iter().try_fold(embedding.forward(&tokens)?, |x, block| block.forward_with(&x, &causal))?;
            norm.forward(&x)?.linear(embedding.weight())?.flatten(0..2)?.cross_entropy(&tokens.flatten(..)?)
        })?;
        loss.backward()?;
        optimizer.step().map(|()| loss)
    }))
}
