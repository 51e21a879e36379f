//! The command line.

use clap::Parser;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Trains a small network to classify images, and prints its loss and its accuracy on held-out images.
#[derive(Parser)]
#[command(name = "train")]
pub struct Arguments {
    /// A folder with the four IDX files of MNIST or a set like it, gzipped or not [default: the built-in UCI digits]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// Passes over the training images [default: 30, or 5 with --data]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,

    /// Images in each step
    #[arg(long, value_name = "N", default_value = "128")]
    pub batch_size: NonZeroUsize,

    /// Units in each of the two hidden layers
    #[arg(long, value_name = "N", default_value = "512")]
    pub width: NonZeroUsize,

    /// The learning rate of AdamW
    #[arg(long, value_name = "X", default_value_t = 1e-3)]
    pub lr: f64,

    /// Decides the first weights and the order of the images
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

impl Arguments {
    /// The built-in digits are few, so they get more passes.
    pub fn epochs(&self) -> usize {
        self.epochs.unwrap_or(if self.data.is_some() { 5 } else { 30 })
    }
}
