//! The `config.json` of a model in the shape of Llama.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use wengert::nn::{RotaryEmbedding, RotaryEmbeddingOptions};

#[derive(Deserialize)]
pub struct Config {
    pub model_type: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: u16,
    pub num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<NonZeroUsize>,
    head_dim: Option<usize>,
    hidden_act: Option<String>,
    rms_norm_eps: Option<f64>,
    max_position_embeddings: usize,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    rope_theta: Option<f64>,
    #[serde(alias = "rope_scaling")]
    rope_parameters: Option<Rope>,
    #[serde(default)]
    pub attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    /// One id or a list of them.
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Config {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let config: Self = serde_json::from_slice(file)?;
        let (kind, activation) = (config.model_type.as_str(), config.hidden_act.as_deref().unwrap_or("silu"));
        ensure!(["llama", "mistral", "qwen2"].contains(&kind), "the model_type is {kind}, not llama, mistral or qwen2");
        ensure!(activation == "silu", "the hidden_act is {activation}, not silu");
        Ok(config)
    }

    pub fn key_value_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads).get()
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub fn eps(&self) -> f64 {
        self.rms_norm_eps.unwrap_or(1e-6)
    }

    /// The most tokens that the model takes. Within a sliding window, attention is the ordinary causal one.
    pub fn context(&self) -> usize {
        let window = self.sliding_window.filter(|_| self.use_sliding_window != Some(false));
        self.max_position_embeddings.min(window.unwrap_or(usize::MAX))
    }

    pub fn ends_text(&self, token: u32) -> bool {
        self.eos_token_id == token || self.eos_token_id.as_array().is_some_and(|ids| ids.contains(&token.into()))
    }

    pub fn rotary(&self) -> Result<RotaryEmbedding> {
        let plain = Rope::default();
        let rope = self.rope_parameters.as_ref().unwrap_or(&plain);
        let base = rope.rope_theta.or(self.rope_theta).unwrap_or(10_000.0);
        let rotary = RotaryEmbedding::new_with(self.head_size(), RotaryEmbeddingOptions::new().base(base))?;
        Ok(match rope.rope_type.as_deref().or(rope.r#type.as_deref()).unwrap_or("default") {
            "default" => rotary,
            "linear" if rope.factor > 0.0 => rotary.map_frequencies(|frequency| frequency / rope.factor),
            // Pairs that turn often within the original context keep their frequency, and slow ones are stretched.
            "llama3" if rope.factor > 0.0 => rotary.map_frequencies(|frequency| {
                let turns = rope.original_max_position_embeddings * frequency / TAU;
                let kept =
                    ((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / rope.factor)
            }),
            other => bail!("the rope_type is {other}; this program knows default, and linear and llama3 with a factor"),
        })
    }
}
