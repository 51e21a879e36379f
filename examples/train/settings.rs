//! The flags that `train` and `train-distributed` share.

use crate::models::Architecture;
use clap::Args;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Args)]
pub struct Settings {
    /// A folder with the four IDX files of MNIST or a set like it, gzipped or not [default: the built-in UCI digits]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// The network
    #[arg(long, value_enum, default_value = "mlp")]
    pub model: Architecture,

    /// Passes over the training images, counting those before --resume [default: 30, or 5 with --data]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,

    /// Images in each step
    #[arg(long, value_name = "N", default_value = "128")]
    pub batch_size: NonZeroUsize,

    /// Units in the MLP's hidden layers, or channels of the CNN's first convolution [default: 512, or 32]
    #[arg(long, value_name = "N")]
    pub width: Option<NonZeroUsize>,

    /// The learning rate of AdamW [default: 0.001, or that of the resumed run]
    #[arg(long, value_name = "X")]
    pub lr: Option<f64>,

    /// Decides the first weights and the order of the images
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Writes a checkpoint here after each epoch
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,

    /// Goes on from a checkpoint. Give the same --data, --model, --width and --batch-size as before
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
}

impl Settings {
    /// The built-in digits are few, so they get more passes.
    pub fn epochs(&self) -> usize {
        self.epochs.unwrap_or(if self.data.is_some() { 5 } else { 30 })
    }
}
