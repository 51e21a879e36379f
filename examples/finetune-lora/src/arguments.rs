//! The command line.

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use wengert::{DType, Device};

/// Trains a LoRA adapter for a pretrained Llama on a text file, saves it for peft, and continues a prompt.
#[derive(Parser)]
#[command(name = "finetune-lora")]
pub struct Arguments {
    /// The text to learn, in UTF-8 or UTF-16 [default: none, so nothing is trained]
    #[arg(long, value_name = "FILE", required_unless_present = "prompt")]
    pub text: Option<PathBuf>,

    /// A folder with config.json, tokenizer.json and safetensors files, or else OWNER/NAME on the Hugging Face hub
    #[arg(long, value_name = "DIR", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    pub model: String,

    /// Steps of the optimizer, each on one window of the text
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub steps: usize,

    /// Where to save the adapter
    #[arg(long, value_name = "DIR", default_value = "finetuned-lora")]
    pub save: PathBuf,

    /// A text to continue greedily, before training and after it
    #[arg(long, value_name = "TEXT")]
    pub prompt: Option<String>,

    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = 32)]
    pub max_tokens: usize,

    /// The dtype of the model
    #[arg(long, default_value = "f32")]
    #[arg(value_parser = PossibleValuesParser::new(["f32", "bf16"]).map(|name| if name == "f32" { DType::F32 } else { DType::BF16 }))]
    pub dtype: DType,

    /// The rank of the adapter
    #[arg(long, value_name = "N", default_value = "8")]
    pub rank: NonZeroUsize,

    /// The adapter is multiplied by alpha / rank
    #[arg(long, value_name = "X", default_value_t = 16.0)]
    pub alpha: f64,

    /// The layers of each block that get an adapter
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "q_proj,v_proj")]
    #[arg(value_parser = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"])]
    pub targets: Vec<String>,

    /// The learning rate of AdamW
    #[arg(long, value_name = "X", default_value_t = 5e-4)]
    pub lr: f64,

    /// Tokens in each window that a longer text is cut into
    #[arg(long, value_name = "N", default_value = "256")]
    pub context: NonZeroUsize,

    /// Decides how the adapter starts, and the order of the windows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Where to run: cpu, cuda or cuda:N. A GPU needs `--features cuda`
    #[arg(long, value_name = "NAME", default_value = "cpu")]
    pub device: Device,
}
