//! A model's files, as `transformers` lays them out.

use crate::model::{Config, Gpt2};
use anyhow::{Context, Error, Result};
use hf_hub::HFClientSync;
use std::fs;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;
use wengert::prelude::{Module, StateDict};

const OWNER: &str = "distilbert";
const MODEL: &str = "distilgpt2";
const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";

pub struct Pretrained {
    pub config: Config,
    tokenizer: Tokenizer,
    weights: PathBuf,
    /// The files that are saved as they came.
    unchanged: [(&'static str, Vec<u8>); 2],
}

impl Pretrained {
    /// The files in `folder`, or else those of the hub's [`MODEL`], which are downloaded once.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let download = |name| HFClientSync::new()?.model(OWNER, MODEL).download_file().filename(name).send();
        let find = |name| match folder {
            Some(folder) => Ok(folder.join(name)),
            None => {
                download(name).with_context(|| format!("cannot download {OWNER}/{MODEL}; --model takes a local copy"))
            }
        };
        let read = |name| find(name).and_then(|path| fs::read(&path).with_context(|| path.display().to_string()));

        let (config_file, tokenizer_file) = (read(CONFIG)?, read(TOKENIZER)?);
        let config = Config::parse(&config_file).context(CONFIG)?;
        let mut tokenizer = Tokenizer::from_bytes(&tokenizer_file).map_err(Error::from_boxed).context(TOKENIZER)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self {
            config,
            tokenizer,
            weights: find(WEIGHTS)?,
            unchanged: [(CONFIG, config_file), (TOKENIZER, tokenizer_file)],
        })
    }

    pub fn model(&self, dropout: f64) -> Result<Gpt2> {
        // Some files also hold the causal masks, and the token embedding a second time as the head.
        let is_spare =
            |name: &str| [".attn.bias", ".attn.masked_bias", "lm_head.weight"].iter().any(|end| name.ends_with(end));
        let entries = StateDict::load(&self.weights)?.into_iter().filter(|(name, _)| !is_spare(name));
        let state =
            entries.map(|(name, tensor)| (name.trim_start_matches("transformer.").to_owned(), tensor)).collect();
        let model = Gpt2::new(&self.config, dropout)?;
        model.load_state_dict(&state).with_context(|| self.weights.display().to_string())?;
        Ok(model)
    }

    pub fn save(&self, model: &Gpt2, folder: &Path) -> Result<()> {
        let mut state = StateDict::new();
        state.insert_section("transformer", model.state_dict());
        state.save(folder.join(WEIGHTS))?;
        Ok(self.unchanged.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?)
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(Error::from_boxed)
    }
}
