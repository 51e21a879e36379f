//! Times one workload of `benches/speed` in candle or in burn, by the same method, and prints its microseconds.
//!
//! ```text
//! peers candle mlp
//! ```

mod in_burn;
mod in_candle;

use std::error::Error;
use std::time::{Duration, Instant};

/// One call of what is timed.
type Job = Box<dyn FnMut()>;

const CLASSES: usize = 10;
const LEARNING_RATE: f64 = 1e-5;
const LAP: Duration = Duration::from_millis(40);
const LAPS: usize = 15;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let job = match &arguments[..] {
        [peer, name] if peer == "candle" => in_candle::job(name)?,
        [peer, name] if peer == "burn" => in_burn::job(name),
        _ => return Err("usage: peers candle|burn WORKLOAD".into()),
    };
    println!("{}", median_time(job.ok_or("there is no such workload")?) * 1e6);
    Ok(())
}

fn median_time(mut job: Job) -> f64 {
    job();
    let start = Instant::now();
    let calls = std::iter::repeat_with(&mut job).take_while(|()| start.elapsed() < LAP).count() + 1;
    let mut laps = [(); LAPS].map(|()| {
        let start = Instant::now();
        (0..calls).for_each(|_| job());
        start.elapsed()
    });
    laps.select_nth_unstable(LAPS / 2).1.as_secs_f64() / calls as f64
}
