//! The command line.

use crate::settings::Settings;
use clap::Parser;

/// Trains a small network to classify images, in as many processes as `mpirun` or `srun` starts.
#[derive(Parser)]
#[command(name = "train-distributed")]
pub struct Arguments {
    #[command(flatten)]
    pub settings: Settings,

    /// Trains on the GPU whose number is this rank's on its machine. It needs `--features cuda`
    #[arg(long)]
    pub cuda: bool,
}
