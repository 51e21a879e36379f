//! The command line.

use crate::settings::Settings;
use clap::Parser;

/// Trains a small network to classify images, in as many processes as `mpirun` or `srun` starts.
///
/// --batch-size counts the images of all ranks, and is rounded up to a multiple of their number. Any number of ranks
/// can resume a checkpoint.
#[derive(Parser)]
#[command(name = "train-distributed")]
pub struct Arguments {
    #[command(flatten)]
    pub settings: Settings,

    /// Trains on the GPU whose number is this rank's on its machine. It needs `--features cuda`
    #[arg(long)]
    pub cuda: bool,
}
