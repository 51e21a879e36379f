//! The command line.

use crate::settings::Settings;
use clap::Parser;
use std::path::PathBuf;
use wengert::Device;

/// Trains a small network to classify images, and prints its loss and its accuracy on held-out images.
#[derive(Parser)]
#[command(name = "train")]
pub struct Arguments {
    #[command(flatten)]
    pub settings: Settings,

    /// Where to train: cpu, cuda or cuda:N. A GPU needs `--features cuda`
    #[arg(long, value_name = "NAME", default_value = "cpu")]
    pub device: Device,

    /// Draws the training loss as an SVG here
    #[arg(long, value_name = "FILE")]
    pub curve: Option<PathBuf>,
}
