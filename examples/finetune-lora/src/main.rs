//! Trains a LoRA adapter for a pretrained Llama on a text file, saves it for `peft`, and continues a prompt.
//!
//! ```text
//! cargo run --release -p finetune-lora -- --text FILE --steps 20 --prompt "The capital of France is"
//! ```

mod arguments;
mod config;
mod model;
mod pretrained;

use anyhow::{Context, Result, ensure};
use arguments::Arguments;
use clap::Parser;
use model::Llama;
use pretrained::Pretrained;
use std::path::Path;
use std::time::Instant;
use wengert::data::{DataLoader, from_fn};
use wengert::io::LoadOptions;
use wengert::prelude::*;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let pretrained = Pretrained::open(&arguments.model)?;
    let context = arguments.context.get().min(pretrained.config.context());
    let read = |path: &Path| windows(path, &pretrained, context).with_context(|| path.display().to_string());
    let windows = arguments.text.as_deref().map(read).transpose()?;
    let mut model = pretrained.model(LoadOptions::new().dtype(arguments.dtype).device(arguments.device))?;
    generate(&model, &pretrained, &arguments, "before training")?;
    let Some(windows) = windows.filter(|_| arguments.steps > 0) else { return Ok(()) };

    let Arguments { rank, alpha, ref targets, ref save, .. } = arguments;
    std::fs::create_dir_all(save).with_context(|| save.display().to_string())?;
    wengert::manual_seed(arguments.seed);
    nn::add_lora(&mut model, targets, nn::LoraOptions::new(rank.get()).alpha(alpha))?;
    train(&model, &windows, &arguments)?;
    pretrained.save_adapter(&model, rank.get(), alpha, targets, save).with_context(|| save.display().to_string())?;
    println!("saved to {}", save.display());
    generate(&model, &pretrained, &arguments, "after training")
}

/// The tokens of a text file, as rows of up to `context` tokens and the one that follows. The last overlaps its
/// neighbour.
fn windows(path: &Path, pretrained: &Pretrained, context: usize) -> Result<Vec<Tensor>> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "this is not UTF-8 text; save it as UTF-8");
    let tokens = pretrained.encode(&text.trim().replace("\r\n", "\n").replace('\r', "\n"))?;
    ensure!(tokens.len() > 1, "the text is too short: it takes two tokens to predict one");
    let (predicted, tokens) = (tokens.len() - 1, Tensor::new(tokens).to(DType::I64)?);
    let width = context.clamp(1, predicted);
    (0..predicted).step_by(width).map(|start| Ok(tokens.narrow(0, start.min(predicted - width), width + 1)?)).collect()
}

fn train(model: &Llama, windows: &[Tensor], arguments: &Arguments) -> Result<()> {
    let all = windows.to_vec();
    let loader = DataLoader::new(from_fn(all.len(), move |index| Ok(all[index].clone())), 1)?.shuffle(true);
    let mut optimizer = optim::AdamW::new(model.parameters(), arguments.lr)?;
    let start = Instant::now();
    for (step, window) in (1..=arguments.steps).zip(std::iter::repeat(&loader).flatten()) {
        let loss = model.loss(&window?)?;
        println!("step {step} loss {:.5}", finite(&loss)?);
        optimizer.zero_grad();
        loss.backward()?;
        optimizer.step()?;
    }
    eprintln!("{:.0} ms a step", start.elapsed().as_secs_f64() * 1e3 / arguments.steps as f64);
    let last = no_grad(|| model.loss(&windows[0].unsqueeze(0)?))?;
    println!("final loss {:.5} on the first window", finite(&last)?);
    Ok(())
}

fn finite(loss: &Tensor) -> Result<f64> {
    let loss: f64 = loss.item()?;
    ensure!(loss.is_finite(), "training diverged, so nothing is saved; try a smaller --lr");
    Ok(loss)
}

/// Prints the greedy continuation of the prompt, if there is one.
fn generate(model: &Llama, pretrained: &Pretrained, arguments: &Arguments, when: &str) -> Result<()> {
    let Some(prompt) = &arguments.prompt else { return Ok(()) };
    let (mut tokens, config) = (pretrained.encode_prompt(prompt)?, &pretrained.config);
    let (given, longest) = (tokens.len(), config.context());
    ensure!(
        (1..longest).contains(&given),
        "the prompt has {given} tokens; it needs at least 1, and fewer than {longest}"
    );
    let most = longest.min(given.saturating_add(arguments.max_tokens));
    let (mut cache, mut cached, start) = (model.cache(config, most)?, 0, Instant::now());
    while tokens.len() < most && !(cached > 0 && config.ends_text(tokens[cached])) {
        let next = model.next_logits(&tokens[cached..], &mut cache)?.argmax(0)?.item()?;
        cached = tokens.len();
        tokens.push(next);
    }
    eprintln!("{:.1} tokens a second", (tokens.len() - given) as f64 / start.elapsed().as_secs_f64());
    println!("{when}: {}\ntokens: {:?}", pretrained.decode(&tokens)?, &tokens[given..]);
    Ok(())
}
