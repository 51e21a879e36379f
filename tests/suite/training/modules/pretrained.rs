//! Models that are built without data and filled from a file.

use crate::support::{alone, peak_of};
use wengert::io::LoadOptions;
use wengert::prelude::*;
use wengert::shape_only;

#[derive(Module)]
struct Model {
    tokens: nn::Embedding,
    blocks: Vec<nn::Linear>,
    norm: nn::BatchNorm1d,
    head: nn::Linear,
}

fn model() -> Result<Model> {
    let (tokens, blocks) = (nn::Embedding::new(2000, 256)?, (0..8).map(|_| nn::Linear::new(256, 256)));
    let head = nn::Linear::from_tensors(tokens.weight(), None)?;
    Ok(Model { tokens, blocks: blocks.collect::<Result<_>>()?, norm: nn::BatchNorm1d::new(256)?, head })
}

#[test]
fn loading_takes_the_memory_of_one_model_and_keeps_ties() -> Result<()> {
    alone(|| {
        let (folder, saved) = (tempfile::tempdir()?, model()?);
        let path = folder.path().join("model.safetensors");
        saved.state_dict().into_iter().filter(|(name, _)| name != "head.weight").collect::<StateDict>().save(&path)?;
        let elements: usize = saved.parameters().iter().map(Tensor::numel).sum();
        for (dtype, bytes) in [(DType::F32, 4), (DType::F64, 8)] {
            let mut loaded = shape_only(model)?;
            let peak =
                peak_of(|| loaded.assign_state_dict(&StateDict::load_with(&path, LoadOptions::new().dtype(dtype))?))?;
            assert!(peak < elements * bytes * 12 / 10, "{peak} bytes for {elements} elements of {dtype}");
            assert_eq!(loaded.head.weight(), &saved.tokens.weight().to(dtype)?);
            assert!(
                loaded.head.weight().is(loaded.tokens.weight())
                    && loaded.parameters().iter().all(Tensor::requires_grad)
            );
        }
        Ok(())
    })
}

#[test]
fn a_tensor_that_the_state_does_not_fill_is_an_error() -> Result<()> {
    let mut empty = shape_only(model)?;
    let state = model()?.state_dict().into_iter().filter(|(name, _)| name != "blocks.3.bias").collect();
    assert!(empty.assign_state_dict(&state).unwrap_err().to_string().contains("blocks.3.bias"));
    assert!(empty.parameters().iter().all(|parameter| parameter.device() == Device::Meta));
    Ok(())
}
