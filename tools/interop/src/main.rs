//! Wengert's side of `check.py`. Tensors pass between the two as `.npz` files.

mod models;

use clap::Parser;
use std::path::{Path, PathBuf};
use std::time::Instant;
use wengert::onnx;
use wengert::prelude::*;

#[derive(Parser)]
enum Command {
    /// Writes each model as NAME.onnx, with its eager results for several sizes as NAME-BATCHxLENGTH.npz.
    Export { folder: PathBuf },
    /// Runs a model, saves its outputs, and prints the median time of a run in seconds.
    Run {
        model: PathBuf,
        feeds: PathBuf,
        outputs: PathBuf,
        #[arg(long, default_value_t = 1)]
        runs: usize,
    },
    /// Loads a model and saves it again.
    Resave { model: PathBuf, saved: PathBuf },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Export { folder } => export(&folder),
        Command::Run { model, feeds, outputs, runs } => {
            no_grad(|| run(&onnx::load(model)?, &StateDict::load(feeds)?, runs))?.save(outputs)
        }
        Command::Resave { model, saved } => onnx::save(&onnx::load(model)?, saved),
    }
}

fn export(folder: &Path) -> Result<()> {
    wengert::manual_seed(0);
    for models::Sample { name, model, input, reads_sequences } in models::all()? {
        // A step in training gives the batch norms statistics of their own.
        model.forward(&input(8, 12)?)?;
        model.eval();
        let options = TraceOptions::new().module(&*model).batch_dim("input", 0);
        let options = if reads_sequences { options.open_dim("input", 1, "length") } else { options };
        let graph = Graph::trace_with(|x| model.forward(&x[0]), [("input", input(4, 12)?)], options)?;
        onnx::save(&graph, folder.join(format!("{name}.onnx")))?;
        for (batch, length) in [(1, 1), (1, models::CONTEXT), (4, 12), (7, 1), (64, 23)] {
            let x = input(batch, length)?;
            let case = StateDict::from_iter([("output", model.forward(&x)?), ("input", x)]);
            case.save(folder.join(format!("{name}-{batch}x{length}.npz")))?;
        }
    }
    Ok(())
}

fn run(graph: &Graph, feeds: &StateDict, runs: usize) -> Result<StateDict> {
    let outputs = graph.run(feeds.iter())?;
    let time = |_| {
        let start = Instant::now();
        graph.run(feeds.iter()).map(|_| start.elapsed())
    };
    let mut times = (0..runs.max(1)).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{}", times[times.len() / 2].as_secs_f64());
    Ok(graph.outputs().iter().map(|port| port.name()).zip(outputs).collect())
}
