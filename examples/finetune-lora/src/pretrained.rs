//! A model's files, as `transformers` lays them out, and an adapter's, as `peft` does.

use crate::config::Config;
use crate::model::Llama;
use anyhow::{Context, Error, Result, ensure};
use hf_hub::HFClientSync;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;
use wengert::io::LoadOptions;
use wengert::prelude::{Module, StateDict, nn};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub struct Pretrained {
    pub config: Config,
    tokenizer: Tokenizer,
    source: String,
}

/// The file `name` of `source`, which is a folder or else a repository of the hub. A download is kept.
fn find(source: &str, name: &str) -> Result<PathBuf> {
    if Path::new(source).is_dir() {
        let path = Path::new(source).join(name);
        ensure!(path.is_file(), "there is no file {}", path.display());
        return Ok(path);
    }
    let is_name = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains('/');
    let repository = source.split_once('/').filter(|(owner, model)| is_name(owner) && is_name(model));
    let (owner, model) = repository.with_context(|| format!("there is no folder {source}"))?;
    let download = || HFClientSync::new()?.model(owner, model).download_file().filename(name).send();
    download().with_context(|| format!("{source} is not a folder, and its {name} cannot be downloaded from the hub"))
}

impl Pretrained {
    pub fn open(source: &str) -> Result<Self> {
        let config = Config::parse(&fs::read(find(source, "config.json")?)?).context("config.json")?;
        let tokenizer = Tokenizer::from_file(find(source, "tokenizer.json")?);
        let mut tokenizer = tokenizer.map_err(Error::from_boxed).context("tokenizer.json")?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self { config, tokenizer, source: source.to_owned() })
    }

    /// The one file of weights, or the shards that an index lists.
    fn weight_files(&self) -> Result<Vec<PathBuf>> {
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        find(&self.source, WEIGHTS).map(|file| vec![file]).or_else(|missing| {
            let index = fs::read(find(&self.source, INDEX).or(Err(missing))?)?;
            let shards =
                BTreeSet::from_iter(serde_json::from_slice::<Index>(&index).context(INDEX)?.weight_map.into_values());
            shards.iter().map(|shard| find(&self.source, shard)).collect()
        })
    }

    /// The model is built without data and then takes the files' tensors, so its weights are in memory once.
    pub fn model(&self, options: LoadOptions) -> Result<Llama> {
        let mut state = StateDict::new();
        let is_spare =
            |name: &str| name.ends_with(".inv_freq") || self.config.tie_word_embeddings && name == "lm_head.weight";
        for file in self.weight_files()? {
            state.extend(StateDict::load_with(file, options.clone())?.into_iter().filter(|(name, _)| !is_spare(name)));
        }
        let rotary = self.config.rotary().context("config.json")?;
        let mut model = wengert::shape_only(|| Llama::new(&self.config, rotary)).context("config.json")?;
        model.assign_state_dict(&state).with_context(|| self.source.clone())?;
        Ok(model)
    }

    pub fn save_adapter(
        &self,
        model: &Llama,
        rank: usize,
        alpha: f64,
        targets: &[String],
        folder: &Path,
    ) -> Result<()> {
        let mut state = StateDict::new();
        state.insert_section("base_model.model", nn::lora_state_dict(model));
        state.save(folder.join("adapter_model.safetensors"))?;
        let config = serde_json::json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": self.source,
            "r": rank,
            "lora_alpha": alpha,
            "target_modules": targets,
        });
        Ok(fs::write(folder.join("adapter_config.json"), format!("{config:#}\n"))?)
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    /// The tokens of a prompt, after the start token if the model has one.
    pub fn encode_prompt(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, true).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(Error::from_boxed)
    }
}
