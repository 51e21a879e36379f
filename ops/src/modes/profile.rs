//! The profiler: a mode that times each call, and adds it to the row of the op that the user wrote.

use crate::dispatch::origin::{self, Origin};
use crate::dispatch::{Call, Mode, Next};
use crate::internal::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Runs `body`, and prints the time, calls and bytes of each op in it, forward and backward. [`Profile::of`] gives the
/// figures instead.
///
/// ```
/// # use wengert::prelude::*;
/// let (layer, x) = (nn::Linear::new(4, 2)?, Tensor::randn([8, 4], DType::F32)?);
/// wengert::profile(|| layer.forward(&x)?.tanh()?.sum(..)?.backward())?;
/// # Ok::<(), Error>(())
/// ```
pub fn profile<T>(body: impl FnOnce() -> T) -> T {
    let (result, profile) = Profile::of(body);
    println!("{profile}");
    result
}

/// What each op cost while some code ran. `Display` shows it as a table.
#[derive(Clone, Debug)]
pub struct Profile(Vec<ProfileRow>);

/// The forward or the backward cost of one op in a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The op that the code called. Adding up and storing gradients counts as `accumulate_grad`.
    pub op: &'static str,
    /// Whether the row is for the op's backward rule.
    pub backward: bool,
    /// How many primitives, views and in-place writes the op ran. One call of a composite op runs several.
    pub calls: usize,
    /// The wall-clock time of those calls, added up over threads.
    pub time: Duration,
    /// The bytes of those calls' results and of the elements that they wrote in place. Views count as 0.
    pub bytes: usize,
}

impl Profile {
    /// Returns the result of `body`, and the cost of its ops on this thread and in the jobs of `par_map`. The profiler
    /// synchronizes a GPU for each op, so that the time is attributed to the right op.
    pub fn of<T>(body: impl FnOnce() -> T) -> (T, Self) {
        let profiler = Arc::new(Profiler::default());
        let result = dispatch::with_mode(profiler.clone(), body);
        let mut rows: Vec<_> = profiler.0.lock().values().cloned().collect();
        rows.sort_by_key(|row| (std::cmp::Reverse(row.time), row.op, row.backward));
        (result, Self(rows))
    }

    /// The rows, from the slowest down.
    pub fn rows(&self) -> &[ProfileRow] {
        &self.0
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.0.iter().map(|row| row.op.len()).fold(2, usize::max);
        let total: Duration = self.0.iter().map(|row| row.time).sum();
        write!(f, "{:width$}  {:8}  {:>10}  {:>6}  {:>8}  {:>14}", "op", "pass", "time", "share", "calls", "bytes")?;
        self.0.iter().try_for_each(|&ProfileRow { op, backward, calls, time, bytes }| {
            let pass = if backward { "backward" } else { "forward" };
            let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
            write!(f, "\n{op:width$}  {pass:8}  {time:>10.2?}  {share:>5.1}%  {calls:>8}  {bytes:>14}")
        })
    }
}

#[derive(Default)]
struct Profiler(Mutex<FxHashMap<(&'static str, bool), ProfileRow>>);

impl Mode for Profiler {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        if matches!(call, Call::Constant(_) | Call::Alias(_)) {
            return next.call(call, inputs);
        }
        ensure!(
            !cfg!(all(target_family = "wasm", target_os = "unknown")),
            Device,
            "WebAssembly has no clock to profile by"
        );
        let wait_for = |tensors: &[Tensor]| tensors.iter().try_for_each(|tensor| tensor.device().synchronize());
        wait_for(inputs)?;
        let (start, writes) = (Instant::now(), inputs.first().map(Tensor::writes));
        let results = next.call(call, inputs)?;
        let target = inputs.first().filter(|target| Some(target.writes()) != writes);
        wait_for(inputs).and_then(|()| wait_for(&results))?;
        let time = start.elapsed();

        let made = results.iter().filter(|result| !inputs.iter().any(|input| input.shares_storage(result)));
        let bytes = made.chain(target).map(|tensor| tensor.numel().saturating_mul(tensor.dtype().size()));
        let (op, backward) = (Origin::current("other").op, origin::is_in_backward());
        let mut rows = self.0.lock();
        let row =
            rows.entry((op, backward)).or_insert(ProfileRow { op, backward, calls: 0, time: Duration::ZERO, bytes: 0 });
        (row.calls, row.time, row.bytes) =
            (row.calls + 1, row.time + time, bytes.fold(row.bytes, usize::saturating_add));
        Ok(results)
    }

    fn sees_nested_calls(&self) -> bool {
        false
    }
}
