//! The models that are exported.

use wengert::prelude::*;

pub struct Sample {
    pub name: &'static str,
    pub model: Box<dyn Layer>,
    /// Draws an input with a given batch and length. Only a model that `reads_sequences` heeds the length.
    pub input: fn(usize, usize) -> Result<Tensor>,
    pub reads_sequences: bool,
}

const TOKENS: usize = 50;
pub const CONTEXT: usize = 40;
const WIDTH: usize = 32;
const HEADS: usize = 4;

pub fn all() -> Result<[Sample; 4]> {
    let mlp = nn::Sequential::new()
        .then(nn::Linear::new(20, 64)?)
        .then_fn(Tensor::relu)
        .then(nn::Dropout::new(0.2)?)
        .then(nn::Linear::new(64, 10)?)
        .then_fn(|x| x.log_softmax(-1));
    let cnn = convolution(3, 16, 1)?
        .then_fn(|x| x.relu_()?.max_pool2d_with(3, MaxPoolOptions::new().stride(2).padding(1)))
        .then(Residual::new(16, 16, 1)?)
        .then(Residual::new(16, 32, 2)?)
        .then_fn(|x| x.adaptive_avg_pool2d(1)?.flatten(1..))
        .then(nn::Linear::new(32, 10)?);
    let lstm =
        Reader(nn::Lstm::new_with(6, 8, nn::LstmOptions::new().num_layers(2).bidirectional(true).batch_first(true))?);
    let sample = |name, model: Box<dyn Layer>, reads_sequences, input| Sample { name, model, input, reads_sequences };
    Ok([
        sample("mlp", Box::new(mlp), false, |batch, _| Tensor::randn([batch, 20], DType::F32)),
        sample("cnn", Box::new(cnn), false, |batch, _| Tensor::randn([batch, 3, 24, 24], DType::F32)),
        sample("gpt", Box::new(Gpt::new()?), true, |batch, len| Tensor::randint(0..TOKENS, [batch, len], DType::I64)),
        sample("lstm", Box::new(lstm), true, |batch, len| Tensor::randn([batch, len, 6], DType::F32)),
    ])
}

fn convolution(inputs: usize, outputs: usize, stride: usize) -> Result<nn::Sequential> {
    let options = nn::Conv2dOptions::new().stride(stride).padding(1).bias(false);
    Ok(nn::Sequential::new()
        .then(nn::Conv2d::new_with(inputs, outputs, 3, options)?)
        .then(nn::BatchNorm2d::new(outputs)?))
}

#[derive(Clone, Module)]
struct Residual {
    path: nn::Sequential,
    shortcut: nn::Sequential,
}

impl Residual {
    fn new(inputs: usize, outputs: usize, stride: usize) -> Result<Self> {
        let path = convolution(inputs, outputs, stride)?.then_fn(Tensor::relu_).then(convolution(outputs, outputs, 1)?);
        let shortcut = if stride == 1 { nn::Sequential::new() } else { convolution(inputs, outputs, stride)? };
        Ok(Self { path, shortcut })
    }
}

impl Layer for Residual {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.path.forward(x)?.add_(self.shortcut.forward(x)?)?.relu_()
    }
}

#[derive(Clone, Module)]
struct Block {
    projections: nn::Sequential,
    merge: nn::Linear,
    mlp: nn::Sequential,
}

impl Block {
    fn new() -> Result<Self> {
        let normed = |outputs| {
            Ok::<_, Error>(
                nn::Sequential::new().then(nn::LayerNorm::new(WIDTH)?).then(nn::Linear::new(WIDTH, outputs)?),
            )
        };
        let mlp = normed(4 * WIDTH)?.then_fn(Tensor::gelu).then(nn::Linear::new(4 * WIDTH, WIDTH)?);
        Ok(Self { projections: normed(3 * WIDTH)?, merge: nn::Linear::new(WIDTH, WIDTH)?, mlp })
    }
}

impl Layer for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [batch, len, _] = x.dims()?;
        let heads =
            self.projections.forward(x)?.reshape((batch, len, 3, HEADS, -1))?.permute([2, 0, 3, 1, 4])?.unbind(0)?;
        let seen = heads[0].scaled_dot_product_attention_with(
            &heads[1],
            &heads[2],
            AttentionOptions::new().is_causal(true),
        )?;
        let x = x.add(self.merge.forward(&seen.transpose(1, 2)?.reshape(x.shape())?)?)?;
        x.add(self.mlp.forward(&x)?)
    }
}

/// Its head is tied to its embedding.
#[derive(Module)]
struct Gpt {
    tokens: nn::Embedding,
    positions: nn::Embedding,
    blocks: nn::Sequential,
}

impl Gpt {
    fn new() -> Result<Self> {
        let blocks = nn::Sequential::new().then(Block::new()?).then(Block::new()?).then(nn::LayerNorm::new(WIDTH)?);
        Ok(Self { tokens: nn::Embedding::new(TOKENS, WIDTH)?, positions: nn::Embedding::new(CONTEXT, WIDTH)?, blocks })
    }
}

impl Layer for Gpt {
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let positions = self.positions.forward(&Tensor::arange(0..ids.size(1)?, DType::I64)?)?;
        self.blocks.forward(&self.tokens.forward(ids)?.add(positions)?)?.linear(self.tokens.weight())
    }
}

#[derive(Module)]
struct Reader(nn::Lstm);

impl Layer for Reader {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (outputs, (_, cells)) = self.0.forward(x, None)?;
        Tensor::cat([outputs.select(1, -1)?, cells.select(0, -1)?], 1)
    }
}
