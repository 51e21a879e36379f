//! Fine-tunes a pretrained GPT-2 on a text file, saves it for `transformers`, and samples from it.
//!
//! ```text
//! cargo run --release -p finetune-gpt2 -- --text FILE --steps 100
//! ```

mod arguments;
mod model;
mod pretrained;
mod text;

use anyhow::{Context, Result, ensure};
use arguments::Arguments;
use clap::Parser;
use model::Gpt2;
use pretrained::Pretrained;
use wengert::data::DataLoader;
use wengert::prelude::*;
use wengert::watch::Progress;

/// Sampling chooses among this many of the likeliest tokens.
const TOP_K: usize = 40;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let text = text::read(&arguments.text).with_context(|| arguments.text.display().to_string())?;
    let pretrained = Pretrained::open(arguments.model.as_deref())?;
    let (tokens, longest) = (pretrained.encode(&text)?, pretrained.config.n_positions);
    let context = arguments.context.map_or(longest, Into::into);
    ensure!(context <= longest, "--context is {context}, but this model sees at most {longest} tokens");
    let windows = text::windows(&tokens, context).with_context(|| arguments.text.display().to_string())?;
    let loader = DataLoader::new(windows, arguments.batch_size.get())?.shuffle(true);
    let mut model = pretrained.model(arguments.dropout)?;
    model.to(arguments.device)?;
    std::fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;

    wengert::manual_seed(arguments.seed);
    train(&model, &loader, &arguments)?;
    pretrained.save(&model, &arguments.out).with_context(|| arguments.out.display().to_string())?;
    println!("saved to {}", arguments.out.display());

    let mut prompt = pretrained.encode(&arguments.prompt)?;
    if prompt.is_empty() {
        prompt.extend(tokens.iter().take(5));
    }
    let sampled = sample(&model, prompt, &arguments, &pretrained.config)?;
    println!("sample: {}", pretrained.decode(&sampled)?);
    Ok(())
}

fn train(model: &Gpt2, loader: &DataLoader<(Tensor, Tensor)>, arguments: &Arguments) -> Result<()> {
    let mut optimizer = optim::AdamW::new(model.parameters(), arguments.lr)?;
    let progress = Progress::new("training", arguments.steps);
    let epochs = std::iter::repeat(loader);
    for (step, batch) in (1..=arguments.steps).zip(epochs.flatten()) {
        let (tokens, next_tokens) = batch?;
        let (tokens, next_tokens) = (tokens.to(arguments.device)?, next_tokens.to(arguments.device)?);
        let logits = model.logits(&model.states(&tokens)?)?;
        let loss = logits.flatten(0..2)?.cross_entropy(&next_tokens.flatten(..)?)?;
        optimizer.zero_grad();
        loss.backward()?;
        optimizer.step()?;

        let loss: f64 = loss.item()?;
        progress.step(loss);
        progress.suspend(|| println!("step {step} loss {loss:.5}"));
        ensure!(loss.is_finite(), "training diverged, so nothing is saved; try a smaller --lr");
    }
    Ok(())
}

/// Continues `tokens` by `--sample-tokens` more, or until the model ends the text.
fn sample(model: &Gpt2, mut tokens: Vec<u32>, arguments: &Arguments, config: &model::Config) -> Result<Vec<u32>> {
    model.eval();
    for _ in 0..arguments.sample_tokens {
        let recent = Tensor::new(&tokens[tokens.len().saturating_sub(config.n_positions)..]);
        let recent = recent.to(arguments.device)?.unsqueeze(0)?;
        let logits = no_grad(|| model.logits(&model.states(&recent)?.index(s![0, -1])?))?;
        let (logits, likeliest) = logits.topk(TOP_K.min(config.vocab_size), 0)?;
        match likeliest.take(&logits.softmax(0)?.multinomial(1)?)?.item()? {
            end if Some(end) == config.eos_token_id => break,
            token => tokens.push(token),
        }
    }
    Ok(tokens)
}
