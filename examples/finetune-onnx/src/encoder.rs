//! From texts to unit vectors, through an imported graph.

use anyhow::{Context, Error, Result};
use hf_hub::HFClientSync;
use std::path::Path;
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};
use wengert::prelude::{Graph, Tensor};

const OWNER: &str = "Xenova";
const MODEL: &str = "all-MiniLM-L6-v2";
const MOST_TOKENS: usize = 128;

pub struct Encoder {
    pub graph: Graph,
    tokenizer: Tokenizer,
}

impl Encoder {
    /// The model in `folder`, or else the hub's [`MODEL`], which is downloaded once.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let download = |name| HFClientSync::new()?.model(OWNER, MODEL).download_file().filename(name).send();
        let find = |name| {
            let failed = || format!("cannot download {OWNER}/{MODEL}; --model takes a local copy");
            folder.map_or_else(|| download(name).with_context(failed), |folder| Ok(folder.join(name)))
        };
        let path = find("tokenizer.json")?;
        let mut tokenizer =
            Tokenizer::from_file(&path).map_err(Error::from_boxed).with_context(|| path.display().to_string())?;
        let truncation = TruncationParams { max_length: MOST_TOKENS, ..Default::default() };
        tokenizer
            .with_padding(Some(PaddingParams::default()))
            .with_truncation(Some(truncation))
            .map_err(Error::from_boxed)?;
        Ok(Self { graph: wengert::onnx::load(find("onnx/model.onnx")?)?, tokenizer })
    }

    /// The mean of each text's token states, scaled to length one.
    pub fn embed(&self, texts: Vec<&str>) -> Result<Tensor> {
        let encodings = self.tokenizer.encode_batch(texts, true).map_err(Error::from_boxed)?;
        let matrix = |row: fn(&Encoding) -> &[u32]| {
            Tensor::from_vec(encodings.iter().flat_map(row).map(|&it| i64::from(it)).collect(), (encodings.len(), -1))
        };
        let mask = matrix(Encoding::get_attention_mask)?;
        let states = self.states(&matrix(Encoding::get_ids)?, &mask)?;
        let sums = states.mul(mask.unsqueeze(-1)?)?.sum(1)?;
        Ok(sums.normalize(-1)?)
    }

    /// Some encoders take no token types.
    fn states(&self, ids: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let feeds = [("input_ids", ids), ("attention_mask", mask), ("token_type_ids", &ids.zeros_like()?)];
        let wanted =
            feeds.into_iter().filter(|(name, _)| self.graph.inputs().iter().any(|input| input.name() == *name));
        Ok(self.graph.run(wanted)?[0].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wengert::prelude::{DType, s};

    #[test]
    #[ignore = "downloads the model"]
    fn the_states_are_those_of_onnx_runtime() -> Result<()> {
        let ids = Tensor::new([[101i64, 1037, 6823, 2636, 2296, 3357, 102], [101, 7592, 2088, 102, 0, 0, 0]]);
        let states = Encoder::open(None)?.states(&ids, &ids.gt(0)?.to(DType::I64)?)?;
        let expected = Tensor::new([
            [-0.46696f32, -0.12599, -0.29643, -0.41626, -0.13881, 0.23558],
            [0.17644, 0.03937, 0.0779, 0.25854, -0.15843, -0.37371],
        ]);
        assert_eq!(states.shape(), [2, 7, 384]);
        wengert::approx::assert_abs_diff_eq!(states.index(s![.., 0, ..6])?, expected, epsilon = 1e-3);
        Ok(())
    }
}
