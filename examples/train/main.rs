//! Trains a small network to classify images.
//!
//! ```text
//! cargo run --release -p train                               # the UCI handwritten digits, built in
//! cargo run --release -p train -- --data DIR --model cnn     # MNIST, or any set in its format
//! ```

mod arguments;
mod curve;
mod digits;
mod mnist;
mod models;
mod settings;
#[cfg(test)]
mod tests;

use arguments::Arguments;
use clap::Parser;
use std::path::Path;
use wengert::data::DataLoader;
use wengert::prelude::*;
use wengert::watch::Progress;

/// Gives batches of images and their labels.
type Loader = DataLoader<(Tensor, Tensor)>;

fn main() -> Result<()> {
    train(&Arguments::parse())
}

fn train(Arguments { settings, device, curve }: &Arguments) -> Result<()> {
    wengert::manual_seed(settings.seed);
    let (train, test) = match &settings.data {
        Some(folder) => mnist::load(folder)?,
        None => digits::load()?,
    };
    let [_, _, rows, columns] = train.tensors().0.dims()?;
    let train = DataLoader::new(train, settings.batch_size.get())?.shuffle(true);
    let test = DataLoader::new(test, settings.batch_size.get())?;

    let mut model = settings.model.build([rows, columns], settings.width)?;
    model.to(*device)?;
    let optimizer = optim::AdamW::new(model.parameters(), 1e-3)?;
    let mut run = Run { model, optimizer, device: *device, losses: Vec::new() };
    if let Some(path) = &settings.resume {
        run.resume(path)?;
    }
    if let Some(lr) = settings.lr {
        run.optimizer.set_lr(lr);
    }

    for epoch in run.losses.len() + 1..=settings.epochs() {
        let loss = run.train_epoch(&train, Progress::new(format!("epoch {epoch:>2}"), train.len()))?;
        println!("epoch {epoch:>2}  loss {loss:.4}  accuracy {:.4}", run.accuracy(&test)?);
        if let Some(path) = &settings.save {
            run.save(path)?;
        }
    }
    println!("test accuracy: {:.4}", run.accuracy(&test)?);
    curve.as_ref().map_or(Ok(()), |path| curve::draw(&run.losses, path))
}

/// All that training changes, apart from the thread's generator.
struct Run {
    model: nn::Sequential,
    optimizer: optim::AdamW,
    device: Device,
    /// The loss of each step of each epoch so far.
    losses: Vec<Vec<f32>>,
}

impl Run {
    fn placed(&self, (images, labels): (Tensor, Tensor)) -> Result<(Tensor, Tensor)> {
        Ok((images.to(self.device)?, labels.to(self.device)?))
    }

    /// Takes a step for each batch, and gives their mean loss.
    fn train_epoch(&mut self, loader: &Loader, progress: Progress) -> Result<f32> {
        self.model.train();
        let mut losses = Vec::new();
        for batch in loader {
            let (images, labels) = self.placed(batch?)?;
            let loss = self.model.forward(&images)?.cross_entropy(&labels)?;
            self.optimizer.zero_grad();
            loss.backward()?;
            self.optimizer.step()?;

            let loss: f32 = loss.item()?;
            progress.step(loss.into());
            losses.push(loss);
        }
        let mean = mean(&losses);
        self.losses.push(losses);
        Ok(mean)
    }

    /// The share of the images that the model labels correctly.
    fn accuracy(&self, loader: &Loader) -> Result<f64> {
        self.model.eval();
        let (mut correct, mut seen) = (0.0, 0);
        for batch in loader {
            let (images, labels) = self.placed(batch?)?;
            let guesses = no_grad(|| self.model.forward(&images))?.argmax(-1)?;
            correct += guesses.eq(&labels)?.sum(..)?.item::<f64>()?;
            seen += labels.numel();
        }
        Ok(correct / seen as f64)
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut checkpoint = StateDict::new();
        checkpoint.insert_section("model", self.model.state_dict());
        checkpoint.insert_section("optimizer", self.optimizer.state_dict());
        checkpoint.insert("rng", wengert::rng_state());
        for (epoch, losses) in self.losses.iter().enumerate() {
            checkpoint.insert(format!("losses.{epoch}"), Tensor::new(losses));
        }
        checkpoint.save(path)
    }

    fn resume(&mut self, path: &Path) -> Result<()> {
        let checkpoint = StateDict::load(path)?;
        let Some(rng) = checkpoint.get("rng") else {
            return Err(Error::new(wengert::ErrorKind::Io, format!("{} was not written by --save", path.display())));
        };
        wengert::set_rng_state(rng)?;
        self.model.load_state_dict(&checkpoint.section("model"))?;
        self.optimizer.load_state_dict(&checkpoint.section("optimizer"))?;
        let losses = (0..).map_while(|epoch| checkpoint.get(&format!("losses.{epoch}")));
        self.losses = losses.map(Tensor::to_vec).collect::<Result<_>>()?;
        Ok(())
    }
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}
