//! Times every row of the op table at a large size, forward and backward, and lists those furthest from their bound:
//! the time that their bytes or their FLOPs need on this machine.
//!
//! ```text
//! cargo bench --bench table
//! cargo bench --bench table -- conv softmax
//! ```

mod bound;
mod enlarge;

#[allow(dead_code, unused_imports, reason = "the benchmark uses the rows of the table, and none of its checks")]
#[path = "../../tests/suite"]
mod suite {
    pub mod support;
    pub mod table;
}

use bound::{Cost, Machine};
use clap::Parser;
use enlarge::Large;
use std::hint::black_box;
use std::time::{Duration, Instant};
use suite::{support, table};
use wengert::prelude::*;

#[derive(Parser)]
struct Arguments {
    /// The rows whose names start so [default: all]
    names: Vec<String>,

    /// The elements of the inputs and the results together
    #[arg(long, default_value_t = 1 << 21)]
    size: usize,

    /// How many lines to print
    #[arg(long, default_value_t = 40)]
    worst: usize,

    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// One pass of one row.
struct Timing {
    name: String,
    seconds: f64,
    bound: f64,
    inputs: String,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let machine = Machine::measure(arguments.size)?;
    println!("{machine}");
    let families = [table::elementwise::rows, table::linalg::rows, table::neural::rows];
    let families = families.into_iter().chain([table::reduce::rows, table::shape::rows, table::spatial::rows]);
    let is_named = |name: &str| arguments.names.is_empty() || arguments.names.iter().any(|it| name.starts_with(it));
    let (mut timings, mut small) = (Vec::new(), Vec::new());
    for row in families.flat_map(|rows| rows()).filter(|row| is_named(&row.name)) {
        match Large::of(&row, arguments.size)? {
            Some(large) => timings.extend(time_passes(&large, &machine)?),
            None => small.push(row.name),
        }
    }
    timings.sort_by(|a, b| (b.seconds / b.bound).total_cmp(&(a.seconds / a.bound)));
    println!("{:56} {:>9} {:>9} {:>7}  inputs", "row", "us", "bound", "ratio");
    for Timing { name, seconds, bound, inputs } in timings.iter().take(arguments.worst) {
        println!("{name:56.56} {:9.0} {:9.0} {:7.1}  {inputs}", seconds * 1e6, bound * 1e6, seconds / bound);
    }
    if let Some(median) = timings.get(timings.len() / 2) {
        println!("{} passes; the median takes {:.1} times its bound", timings.len(), median.seconds / median.bound);
    }
    if !small.is_empty() {
        println!("these rows run at no other size: {}", small.join("; "));
    }
    Ok(())
}

/// Times forward, and backward if the row has one.
fn time_passes(large: &Large, machine: &Machine) -> Result<Vec<Timing>> {
    let results = large.call()?;
    let timing = |pass, seconds, cost: Cost| Timing {
        name: format!("{pass} {}", large.name()),
        seconds,
        bound: machine.seconds(cost),
        inputs: large.to_string(),
    };
    let cost = Cost::forward(large, &results);
    let mut timings = vec![timing("forward ", least_time(|| large.call())?, cost)];
    let [leaves, tracked] =
        [&large.inputs, &results].map(|all| Vec::from_iter(all.iter().filter(|x| x.requires_grad())));
    let cotangents = tracked.iter().map(|y| y.detach().ones_like()).collect::<Result<Vec<_>>>()?;
    let backward = || {
        let options = GradOptions::new().gradients(&cotangents).retain_graph(true).allow_unused(true);
        grad_with(tracked.iter().copied(), leaves.iter().copied(), options)
    };
    // A row may refuse a cotangent of ones, as a full basis does.
    if !tracked.is_empty() && !leaves.is_empty() && backward().is_ok() {
        timings.push(timing("backward", least_time(backward)?, cost.backward(&leaves)));
    }
    Ok(timings)
}

/// The seconds of the fastest of several calls.
fn least_time<T>(call: impl Fn() -> Result<T>) -> Result<f64> {
    let (first, mut least, mut calls) = (Instant::now(), Duration::MAX, 0);
    while calls < 3 || first.elapsed() < Duration::from_millis(20) {
        let start = Instant::now();
        black_box(call()?);
        (least, calls) = (least.min(start.elapsed()), calls + 1);
    }
    Ok(least.as_secs_f64())
}
