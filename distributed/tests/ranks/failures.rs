//! However one rank fails, the job ends and says why.

use crate::ends_the_job;
use std::time::Duration;
use wengert::ErrorKind;
use wengert::distributed::{DataParallel, ProcessGroup, RunOptions};
use wengert::prelude::*;

/// Rank 1 does something, while the others wait for it.
fn rank_1_ends_the_job(words: &[&str], deed: impl FnOnce() -> Result<()>) -> Result<()> {
    let body = |group: &ProcessGroup| if group.rank() == 1 { deed() } else { group.barrier() };
    ends_the_job(words, RunOptions::new(), |group, _| body(group), |_| Ok(()))
}

fn raise(signal: i32) {
    // SAFETY: the signals that the tests raise run no handler.
    unsafe { libc::raise(signal) };
}

#[test]
fn an_error() -> Result<()> {
    rank_1_ends_the_job(&["rank 1 ends the job: the disk is full"], || {
        Err(Error::new(ErrorKind::Io, "the disk is full"))
    })
}

#[test]
fn a_panic() -> Result<()> {
    rank_1_ends_the_job(&["a bug", "rank 1 ends the job: it panicked"], || panic!("a bug"))
}

#[test]
fn an_early_return() -> Result<()> {
    rank_1_ends_the_job(&["rank 0 calls `barrier`, but rank 1 has finished"], || Ok(()))
}

#[test]
fn running_out_of_memory_in_an_exchange() -> Result<()> {
    let body = |group: &ProcessGroup| group.all_gather(&Tensor::new(0u8).expand([1usize << 58])?).map(drop);
    ends_the_job(&["ends the job: cannot allocate"], RunOptions::new(), |group, _| body(group), |_| Ok(()))
}

#[test]
fn an_exit() -> Result<()> {
    rank_1_ends_the_job(&["process rank 1"], || std::process::exit(0))
}

#[test]
fn a_rank_that_hangs() -> Result<()> {
    let body = |group: &ProcessGroup| {
        if group.rank() == 1 {
            std::thread::sleep(Duration::MAX);
        }
        group.barrier()
    };
    let options = RunOptions::new().timeout(Duration::from_secs(3));
    ends_the_job(&["another rank has not answered for 3s"], options, |group, _| body(group), |_| Ok(()))
}

#[test]
fn models_that_differ() -> Result<()> {
    let body = |group: &ProcessGroup| DataParallel::new(nn::Linear::new(2, 3 + group.rank() / 2)?, group).map(drop);
    let words = ["where rank 0 has `weight`, f32 [3, 2], rank 2 has `weight`, f32 [4, 2]"];
    ends_the_job(&words, RunOptions::new(), |group, _| body(group), |_| Ok(()))
}

/// Rank 0 is killed while it saves over and over, which leaves the last whole checkpoint.
#[test]
fn a_rank_that_is_killed() -> Result<()> {
    let body = |group: &ProcessGroup, folder: &std::path::Path| {
        for step in 1.. {
            let state = StateDict::from_iter([("x", Tensor::full([1 << 22], step, DType::I32)?)]);
            if step == 3 && group.rank() == 0 {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_millis(5));
                    raise(libc::SIGKILL);
                });
            }
            group.save(&state, folder.join("run.npz"))?;
        }
        Ok(())
    };
    ends_the_job(&["rank 0", "signal 9"], RunOptions::new(), body, |folder| {
        let x = StateDict::load(folder.join("run.npz"))?.remove("x").unwrap();
        assert!(x.numel() == 1 << 22 && x.min(..)? == x.max(..)? && x.min(..)?.item::<i32>()? >= 2);
        Ok(())
    })
}
