//! Times training steps and single ops. `benches/twin.py` sets the same work in PyTorch beside it.
//!
//! ```text
//! cargo bench
//! cargo bench -- transformer --scale 10
//! ```

mod large;
mod loops;
mod ops;
mod steps;
mod transforms;

use clap::Parser;
use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use wengert::prelude::*;

/// One call of what is timed.
type Job = Box<dyn FnMut() -> Result<Tensor>>;

/// A name, and how to set up its job at a multiple of the usual size.
type Workload = (&'static str, fn(usize) -> Result<Job>);

/// The clock is read this seldom, so that it does not weigh on small ops.
const LAP: Duration = Duration::from_millis(40);
const LAPS: usize = 15;

#[derive(Parser)]
struct Arguments {
    /// The workloads to run [default: all but the large ones and the loops]
    names: Vec<String>,

    /// Multiplies each batch, the length of the sequence in `attention`, or the steps of a loop
    #[arg(long, default_value_t = 1)]
    scale: usize,

    /// Where they run
    #[arg(long, default_value = "cpu")]
    device: Device,

    /// Lets a GPU round `f32` factors to TF32
    #[arg(long)]
    tf32: bool,

    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

static DEVICE: LazyLock<Device> = LazyLock::new(|| Arguments::parse().device);

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    wengert::cuda::set_allow_tf32(arguments.tf32);
    if let Device::Cuda(ordinal) = arguments.device {
        eprintln!("{}", wengert::cuda::describe(ordinal)?);
    }
    let is_named = |(name, _): &&Workload| arguments.names.iter().any(|wanted| wanted == name);
    let usual = steps::ALL
        .iter()
        .chain(ops::ALL)
        .chain(transforms::ALL)
        .filter(|workload| arguments.names.is_empty() || is_named(workload));
    for (name, set_up) in usual.chain(large::ALL.iter().chain(loops::ALL).filter(is_named)) {
        wengert::manual_seed(0);
        DEVICE.reset_peak_memory();
        let microseconds = median_time(&mut set_up(arguments.scale)?)? * 1e6;
        let mebibytes = DEVICE.memory().peak as f64 / f64::from(1 << 20);
        println!("{name:20} {microseconds:12.3} us {mebibytes:8.1} MiB of tensors");
    }
    Ok(())
}

/// The seconds of one call, in the median lap.
fn median_time(job: &mut Job) -> Result<f64> {
    // A GPU compiles its kernels in the first call. A first lap warms the caches, and finds how many calls fill one.
    job().and_then(|_| DEVICE.synchronize())?;
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < LAP {
        job().and_then(|_| DEVICE.synchronize())?;
        calls += 1;
    }
    let mut laps = [Duration::ZERO; LAPS];
    for lap in &mut laps {
        let start = Instant::now();
        (0..calls).try_for_each(|_| black_box(job()).map(drop))?;
        DEVICE.synchronize()?;
        *lap = start.elapsed();
    }
    Ok(laps.select_nth_unstable(LAPS / 2).1.as_secs_f64() / f64::from(calls))
}

fn normal(shape: impl wengert::args::IntoShape) -> Result<Tensor> {
    Tensor::randn(shape, *DEVICE)
}
