//! Joining a job, and making sure that it ends.

use crate::ProcessGroup;
use crate::link::Link;
use crate::signals::announce_end;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;
use wengert_core::Error;
use wengert_ops::options;

options! {
    /// Options of [`run_with`].
    RunOptions {
        /// How long a rank waits for the others in one call before it ends the job; 30 minutes by default.
        timeout: Duration = Duration::from_secs(30 * 60);
    }
}

/// Runs `body` as one rank of the job that `mpirun` or `srun` started, or as the only rank if neither did.
///
/// If `body` fails or panics on any of several ranks, that rank prints why, and all processes end with a failure. So an
/// error of `body` is returned only if there is a single rank. A process can call `run` only once.
#[doc(alias = "init_process_group")]
pub fn run<T, E: From<Error> + Debug>(body: impl FnOnce(&ProcessGroup) -> Result<T, E>) -> Result<T, E> {
    run_with(body, RunOptions::new())
}

/// [`run`] with options.
pub fn run_with<T, E: From<Error> + Debug>(
    body: impl FnOnce(&ProcessGroup) -> Result<T, E>,
    options: RunOptions,
) -> Result<T, E> {
    let named = |error: Error| error.in_op("distributed::run");
    let link = Link::start(options.timeout).map_err(named)?;
    let group = ProcessGroup::over(link.clone()).map_err(named)?;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let result = body(&group)?;
        group.submit("has finished".into(), |_| Ok(())).wait()?;
        Ok(result)
    }));
    let (rank, failed) = (group.rank(), group.size() > 1 && !matches!(outcome, Ok(Ok(_))));
    match &outcome {
        Ok(Err(error)) if failed => announce_end(rank, format_args!("{error:?}")),
        Err(_) if failed => announce_end(rank, format_args!("it panicked")),
        _ => {}
    }
    link.end(failed);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}
