//! Llama: RMS norm, rotary positions, grouped-query attention and SwiGLU. The fields have the names of `transformers`.

use crate::config::Config;
use wengert::nn::{Linear, RmsNorm, Rotation};
use wengert::prelude::*;

fn linear(inputs: usize, outputs: usize, bias: bool) -> Result<Linear> {
    Linear::new_with(inputs, outputs, nn::LinearOptions::new().bias(bias))
}

fn norm(config: &Config) -> Result<RmsNorm> {
    RmsNorm::new_with(config.hidden_size, nn::RmsNormOptions::new().eps(config.eps()))
}

/// The keys and values of the tokens so far, for each layer: `[batch, heads, capacity, head size]`, written in place.
pub struct Cache {
    layers: Vec<[Tensor; 2]>,
    len: usize,
}

#[derive(Module)]
struct Attention {
    q_proj: Linear,
    k_proj: Linear,
    v_proj: Linear,
    o_proj: Linear,
    head_size: usize,
}

impl Attention {
    fn new(config: &Config) -> Result<Self> {
        let (width, head_size) = (config.hidden_size, config.head_size());
        let [queries, keys] =
            [config.num_attention_heads.get(), config.key_value_heads()].map(|it| it.saturating_mul(head_size));
        let bias = config.attention_bias || config.model_type == "qwen2";
        Ok(Self {
            q_proj: linear(width, queries, bias)?,
            k_proj: linear(width, keys, bias)?,
            v_proj: linear(width, keys, bias)?,
            o_proj: linear(queries, width, config.attention_bias)?,
            head_size,
        })
    }

    fn forward(&self, x: &Tensor, rotation: &Rotation, cache: Option<&[Tensor; 2]>, start: usize) -> Result<Tensor> {
        let [batch, len, _] = x.dims()?;
        let heads = |layer: &Linear| layer.forward(x)?.reshape((batch, len, -1, self.head_size))?.transpose(1, 2);
        let queries = rotation.apply(&heads(&self.q_proj)?)?;
        let [mut keys, mut values] = [rotation.apply(&heads(&self.k_proj)?)?, heads(&self.v_proj)?];
        for (new, stored) in [&mut keys, &mut values].into_iter().zip(cache.into_iter().flatten()) {
            stored.narrow(2, start, len)?.copy_(&*new)?;
            *new = stored.narrow(2, 0, start + len)?;
        }
        let options = AttentionOptions::new().enable_gqa(true).is_causal(true).causal_offset(start);
        let mixed = queries.scaled_dot_product_attention_with(keys, values, options)?;
        self.o_proj.forward(&mixed.transpose(1, 2)?.flatten(2..)?)
    }
}

#[derive(Module)]
struct SwiGlu {
    gate_proj: Linear,
    up_proj: Linear,
    down_proj: Linear,
}

impl SwiGlu {
    fn new(&Config { hidden_size, intermediate_size, mlp_bias, .. }: &Config) -> Result<Self> {
        Ok(Self {
            gate_proj: linear(hidden_size, intermediate_size, mlp_bias)?,
            up_proj: linear(hidden_size, intermediate_size, mlp_bias)?,
            down_proj: linear(intermediate_size, hidden_size, mlp_bias)?,
        })
    }
}

impl Layer for SwiGlu {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.down_proj.forward(&self.gate_proj.forward(x)?.silu()?.mul(self.up_proj.forward(x)?)?)
    }
}

#[derive(Module)]
struct Block {
    input_layernorm: RmsNorm,
    self_attn: Attention,
    post_attention_layernorm: RmsNorm,
    mlp: SwiGlu,
}

impl Block {
    fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            input_layernorm: norm(config)?,
            self_attn: Attention::new(config)?,
            post_attention_layernorm: norm(config)?,
            mlp: SwiGlu::new(config)?,
        })
    }

    fn forward(&self, x: &Tensor, rotation: &Rotation, cache: Option<&[Tensor; 2]>, start: usize) -> Result<Tensor> {
        let x = x.add(self.self_attn.forward(&self.input_layernorm.forward(x)?, rotation, cache, start)?)?;
        x.add(self.mlp.forward(&self.post_attention_layernorm.forward(&x)?)?)
    }
}

#[derive(Module)]
struct Decoder {
    embed_tokens: nn::Embedding,
    rotary: nn::RotaryEmbedding,
    layers: Vec<Block>,
    norm: RmsNorm,
}

#[derive(Module)]
pub struct Llama {
    model: Decoder,
    /// `None` if the table of tokens is also the head.
    lm_head: Option<Linear>,
}

impl Llama {
    pub fn new(config: &Config, rotary: nn::RotaryEmbedding) -> Result<Self> {
        let (tokens, width) = (config.vocab_size, config.hidden_size);
        let layers = (0..config.num_hidden_layers).map(|_| Block::new(config)).collect::<Result<_>>()?;
        Ok(Self {
            model: Decoder { embed_tokens: nn::Embedding::new(tokens, width)?, rotary, layers, norm: norm(config)? },
            lm_head: (!config.tie_word_embeddings).then(|| linear(width, tokens, false)).transpose()?,
        })
    }

    /// The weight that turns states into logits.
    fn head(&self) -> &Tensor {
        self.lm_head.as_ref().map_or(self.model.embed_tokens.weight(), Linear::weight)
    }

    /// The last layer's output for `ids`, which are `[batch, len]` and follow the tokens in `cache`.
    fn states(&self, ids: &Tensor, cache: Option<&Cache>) -> Result<Tensor> {
        let (start, device) = (cache.map_or(0, |cache| cache.len), self.head().device());
        let rotation = self.model.rotary.at(start..start + ids.size(1)?, device)?;
        let mut x = self.model.embed_tokens.forward(&ids.to(device)?)?;
        for (layer, block) in self.model.layers.iter().enumerate() {
            x = block.forward(&x, &rotation, cache.map(|cache| &cache.layers[layer]), start)?;
        }
        self.model.norm.forward(&x)
    }

    /// The mean cross-entropy of predicting each of `ids` from those before it.
    pub fn loss(&self, ids: &Tensor) -> Result<Tensor> {
        let next = ids.index(s![.., 1..])?.to(self.head().device())?;
        self.states(&ids.index(s![.., ..-1])?, None)?.linear_cross_entropy(self.head(), next)
    }

    /// An empty cache for one sequence of up to `capacity` tokens.
    pub fn cache(&self, config: &Config, capacity: usize) -> Result<Cache> {
        let shape = [1, config.key_value_heads(), capacity, config.head_size()];
        let zeros = || Tensor::zeros(shape, (self.head().dtype(), self.head().device()));
        Ok(Cache { layers: self.model.layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?, len: 0 })
    }

    /// Adds `tokens` to `cache`, and gives the logits of the token that follows them.
    pub fn next_logits(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        let ids = Tensor::new(tokens).unsqueeze(0)?;
        let logits = no_grad(|| self.states(&ids, Some(cache))?.index(s![0, -1])?.linear(self.head()))?;
        cache.len += tokens.len();
        Ok(logits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_through_the_cache_gives_the_logits_of_a_whole_pass() -> anyhow::Result<()> {
        let config = Config::parse(
            br#"{"model_type": "llama", "vocab_size": 11, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2,
                 "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 8}"#,
        )?;
        let (model, tokens) = (Llama::new(&config, config.rotary()?)?, [3, 1, 4, 1, 5, 9]);
        let whole = model.states(&Tensor::new([tokens]), None)?.linear(model.head())?;
        let mut cache = model.cache(&config, tokens.len())?;
        for part in [0..3, 3..4, 4..6] {
            assert_close!(model.next_logits(&tokens[part.clone()], &mut cache)?, whole.index(s![0, part.end - 1])?);
        }
        Ok(())
    }
}
