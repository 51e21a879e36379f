//! Each test starts itself again under `mpirun`, on shared memory alone.

mod collectives;
mod failures;
mod gpus;
#[allow(dead_code, reason = "the main suite uses the rest")]
#[path = "../../../tests/suite/support.rs"]
mod support;
mod training;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use wengert::distributed::{self, ProcessGroup, RunOptions};
use wengert::prelude::*;

/// The environment variable that gives a rank the folder which all jobs of its test share.
const FOLDER: &str = "WENGERT_TEST_FOLDER";

/// How a job ended.
struct Job {
    succeeded: bool,
    /// The output of all ranks, and of `mpirun`.
    output: String,
}

/// The folder, if this process is a rank.
fn as_rank() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(Into::into)
}

/// Runs the calling test on some `ranks`. A job that hangs is stopped after `limit`, and fails the test.
fn launch(ranks: usize, folder: &Path, limit: Duration) -> Result<Job> {
    let (thread, start) = (std::thread::current(), Instant::now());
    let output = Command::new("mpirun")
        .args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"])
        .args(["--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"])
        .args(["--mca", "btl_vader_single_copy_mechanism", "none"])
        .args(["--timeout", &limit.as_secs().to_string(), "-n", &ranks.to_string()])
        .arg(std::env::current_exe()?)
        .args([thread.name().expect("a test's thread has its name"), "--exact", "--nocapture"])
        .env(FOLDER, folder)
        .env("TMPDIR", folder)
        .env("WENGERT_NUM_THREADS", "1")
        .output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(start.elapsed() < limit, "the job hung:\n{text}");
    Ok(Job { succeeded: output.status.success(), output: text })
}

/// Runs `body` in a job of each of these sizes, one after another.
fn on_ranks(sizes: &[usize], body: impl FnOnce(&ProcessGroup, &Path) -> Result<()>) -> Result<()> {
    if let Some(folder) = as_rank() {
        return distributed::run(|group| body(group, &folder));
    }
    let folder = tempfile::tempdir()?;
    for &ranks in sizes {
        let Job { succeeded, output } = launch(ranks, folder.path(), Duration::from_secs(300))?;
        assert!(succeeded && output.matches("1 passed").count() == ranks, "on {ranks} ranks:\n{output}");
    }
    Ok(())
}

/// Asserts that `body` on three ranks ends the job within 30 seconds with these `words`. It then calls `after`.
fn ends_the_job(
    words: &[&str],
    options: RunOptions,
    body: impl FnOnce(&ProcessGroup, &Path) -> Result<()>,
    after: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    if let Some(folder) = as_rank() {
        return distributed::run_with(|group| body(group, &folder), options);
    }
    let folder = tempfile::tempdir()?;
    let Job { succeeded, output } = launch(3, folder.path(), Duration::from_secs(30))?;
    assert!(!succeeded && words.iter().all(|word| output.contains(word)), "{words:?} are not all in:\n{output}");
    after(folder.path())
}

/// Asserts that all ranks have the same bits in `tensor`.
fn assert_agreed(group: &ProcessGroup, tensor: &Tensor) -> Result<()> {
    let all = group.all_gather(&tensor.detach())?;
    assert_eq!(all, tensor.detach().expand(all.shape())?);
    Ok(())
}
