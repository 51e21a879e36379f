//! Trains a small network to classify images.
//!
//! ```text
//! cargo run --release --example train                            # the UCI handwritten digits, built in
//! cargo run --release --example train -- --data DIR --epochs 5   # MNIST, or any set in its format
//! ```

mod arguments;
mod data;
mod digits;
mod idx;

use arguments::Arguments;
use clap::Parser;
use data::{CLASSES, Examples};
use indicatif::ProgressIterator;
use wengert::prelude::*;

#[derive(Module)]
struct Mlp {
    first: nn::Linear,
    second: nn::Linear,
    out: nn::Linear,
}

impl Mlp {
    fn new(inputs: usize, width: usize) -> Result<Self> {
        Ok(Self {
            first: nn::Linear::new(inputs, width)?,
            second: nn::Linear::new(width, width)?,
            out: nn::Linear::new(width, CLASSES)?,
        })
    }
}

impl Layer for Mlp {
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        let x = self.first.forward(images)?.relu()?;
        let x = self.second.forward(&x)?.relu()?;
        self.out.forward(&x)
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    wengert::manual_seed(arguments.seed);
    let (train, test) = match &arguments.data {
        Some(folder) => idx::load(folder)?,
        None => digits::load()?,
    };

    let model = Mlp::new(train.images.size(1)?, arguments.width.get())?;
    let mut optimizer = optim::AdamW::new(model.parameters(), arguments.lr)?;

    for epoch in 1..=arguments.epochs() {
        let mut total_loss = 0.0;
        for batch in train.shuffled_batches(arguments.batch_size)?.progress() {
            let batch = batch?;
            let loss = model.forward(&batch.images)?.cross_entropy(&batch.labels)?;
            optimizer.zero_grad();
            loss.backward()?;
            optimizer.step()?;
            total_loss += loss.item::<f64>()? * batch.len() as f64;
        }
        let loss = total_loss / train.len() as f64;
        println!("epoch {epoch:>2}  loss {loss:.4}  accuracy {:.4}", accuracy(&model, &test)?);
    }
    println!("test accuracy: {:.4}", accuracy(&model, &test)?);
    Ok(())
}

/// The share of `examples` that `model` labels correctly.
fn accuracy(model: &Mlp, examples: &Examples) -> Result<f64> {
    let guesses = no_grad(|| model.forward(&examples.images))?.argmax(-1)?;
    guesses.eq(&examples.labels)?.to(DType::F64)?.mean(..)?.item()
}
