//! Teaches a pretrained ResNet-18 the classes of a folder of images, by training its last stage and a new head.
//!
//! ```text
//! cargo run --release -p finetune-resnet -- --data DIR
//! ```

mod model;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hf_hub::HFClientSync;
use model::ResNet;
use std::path::{Path, PathBuf};
use wengert::data::transforms::{Compose, ResizeOptions, ResizedCropOptions};
use wengert::data::{DataLoader, Dataset, ImageFolder};
use wengert::prelude::*;

/// The statistics of each channel in ImageNet, on which the network was trained.
const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
const STD: [f64; 3] = [0.229, 0.224, 0.225];
use wengert::watch::Progress;

const OWNER: &str = "timm";
const MODEL: &str = "resnet18.a1_in1k";
const WEIGHTS: &str = "model.safetensors";

/// Gives batches of images and their labels.
type Loader = DataLoader<(Tensor, Tensor)>;

/// Trains the last stage of a pretrained ResNet-18, and a new head, on a folder of images. A fifth is held out.
#[derive(Parser)]
#[command(name = "finetune-resnet")]
struct Arguments {
    /// A folder with a subfolder of images for each class
    #[arg(long, value_name = "DIR")]
    data: PathBuf,

    /// A folder with the model.safetensors of a ResNet-18 [default: timm/resnet18.a1_in1k from the hub]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,

    /// Where to save model.safetensors, and classes.txt with the name of each output on a line
    #[arg(long, value_name = "DIR", default_value = "finetuned-resnet")]
    out: PathBuf,

    /// Passes over the training images
    #[arg(long, value_name = "N", default_value_t = 3)]
    epochs: usize,

    /// Images in each step
    #[arg(long, value_name = "N", default_value_t = 32)]
    batch_size: usize,

    /// The learning rate of AdamW at the start, from where it falls along a cosine
    #[arg(long, value_name = "X", default_value_t = 1e-3)]
    lr: f64,

    /// The side of the square that images are resized to
    #[arg(long, value_name = "N", default_value_t = 224, value_parser = clap::value_parser!(u16).range(64..=1024))]
    size: u16,

    /// Threads that read images ahead of the training
    #[arg(long, value_name = "N", default_value_t = 2)]
    workers: usize,

    /// Decides the held-out images, the new head, the order and the crops
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    wengert::manual_seed(arguments.seed);
    let folder = ImageFolder::new(&arguments.data)?;
    let (classes, size) = (folder.classes().to_vec(), arguments.size.into());
    ensure!(classes.len() > 1, "{} has only the class {classes:?}; it needs two or more", arguments.data.display());
    let [train, test] = folder.random_split([0.8, 0.2])?;
    ensure!(!test.is_empty(), "{} has too few images to hold out a fifth", arguments.data.display());
    println!("{} images to train on and {} held out, of the classes {classes:?}", train.len(), test.len());

    let most_of_it = ResizedCropOptions::new().scale(0.6..=1.0).interpolation(Interpolation::Cubic);
    let random = Compose::new().random_resized_crop_with([size; 2], most_of_it).random_horizontal_flip(0.5);
    let central = Compose::new().resize_with(size * 100 / 95, ResizeOptions::new().interpolation(Interpolation::Cubic));
    let [random, central] = [random, central.center_crop([size; 2])].map(|view| view.normalize(MEAN, STD));
    let train = train.map(move |(image, label)| Ok((random.apply(image)?, label)));
    let test = test.map(move |(image, label)| Ok((central.apply(image)?, label)));
    let train = DataLoader::new(train, arguments.batch_size)?.num_workers(arguments.workers).shuffle(true);
    let test = DataLoader::new(test, arguments.batch_size)?.num_workers(arguments.workers);

    let mut model = pretrained(arguments.model.as_deref())?;
    model.requires_grad_(false)?;
    model.layer4.requires_grad_(true)?;
    model.fc = nn::Linear::new(model::FEATURES, classes.len())?;
    std::fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;

    fit(&model, &train, &test, &arguments)?;
    model.state_dict().save(arguments.out.join(WEIGHTS))?;
    std::fs::write(
        arguments.out.join("classes.txt"),
        classes.iter().map(|name| name.replace('\n', " ") + "\n").collect::<String>(),
    )?;
    println!("saved to {}", arguments.out.display());
    println!("test accuracy: {:.4}", accuracy(&model, &test)?);
    Ok(())
}

/// The model in `folder`, or else the hub's [`MODEL`], which is downloaded once.
fn pretrained(folder: Option<&Path>) -> Result<ResNet> {
    let download = || HFClientSync::new()?.model(OWNER, MODEL).download_file().filename(WEIGHTS).send();
    let path = match folder {
        Some(folder) => folder.join(WEIGHTS),
        None => download().with_context(|| format!("cannot download {OWNER}/{MODEL}; --model takes a local copy"))?,
    };
    let state = StateDict::load(&path)?;
    let model = ResNet::new(state.get("fc.bias").map_or(1000, Tensor::numel))?;
    model.load_state_dict(&state).with_context(|| path.display().to_string())?;
    Ok(model)
}

fn fit(model: &ResNet, train: &Loader, test: &Loader, arguments: &Arguments) -> Result<()> {
    let mut optimizer = optim::AdamW::new([model.layer4.parameters(), model.fc.parameters()].concat(), arguments.lr)?;
    let schedule = optim::Cosine::new(arguments.lr, arguments.epochs.saturating_mul(train.len()));
    for epoch in 1..=arguments.epochs {
        // The frozen stages keep their batch statistics too.
        model.eval();
        model.layer4.train();
        let (progress, mut total) = (Progress::new(format!("epoch {epoch}"), train.len()), 0.0);
        for (step, batch) in ((epoch - 1) * train.len()..).zip(train) {
            let (images, labels) = batch?;
            let loss = model.forward(&images)?.cross_entropy(&labels)?;
            optimizer.set_lr(schedule.lr(step));
            optimizer.zero_grad();
            loss.backward()?;
            optimizer.step()?;

            let loss: f64 = loss.item()?;
            progress.step(loss);
            total += loss;
        }
        drop(progress);
        println!("epoch {epoch}  loss {:.4}  accuracy {:.4}", total / train.len() as f64, accuracy(model, test)?);
    }
    Ok(())
}

/// The share of the images that `model` labels correctly.
fn accuracy(model: &ResNet, loader: &Loader) -> Result<f64> {
    model.eval();
    let hits = loader.iter().map(|batch| {
        let (images, labels) = batch?;
        no_grad(|| model.forward(&images))?.argmax(-1)?.eq(&labels)
    });
    Ok(Tensor::cat(hits.collect::<wengert::Result<Vec<_>>>()?, 0)?.to(DType::F64)?.mean(..)?.item()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "downloads the model"]
    fn the_logits_are_those_of_timm() -> Result<()> {
        let model = pretrained(None)?;
        model.eval();
        let image = Tensor::arange(0..3 * 224 * 224, DType::F64)?.mul(0.01)?.sin()?.reshape([1, 3, 224, 224])?;
        let logits = model.forward(&image.to(DType::F32)?)?.flatten(..)?;
        let every_hundredth =
            Tensor::new([-7.8673f32, -7.0982, -8.1626, -7.6466, -8.1609, -9.2079, -6.4163, -6.7111, -9.5574, -6.8529]);
        wengert::approx::assert_abs_diff_eq!(logits.reshape([10, 100])?.select(1, 0)?, every_hundredth, epsilon = 1e-3);
        Ok(())
    }
}
