//! How a rank tells its communication thread, and the user, that it is waiting or has failed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::Thread;

/// Flags that the communication thread checks even in the middle of a call.
#[derive(Default)]
pub(crate) struct Signals {
    pub thread: OnceLock<Thread>,
    pub failed: AtomicBool,
    pub waiting: AtomicUsize,
}

impl Signals {
    pub(crate) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Whether some thread is blocked waiting for a result.
    pub(crate) fn is_awaited(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

/// Says why this rank aborts the job, in one write, so that the lines of several ranks do not mix.
pub(crate) fn announce_end(rank: usize, reason: std::fmt::Arguments) {
    let line = format!("rank {rank} ends the job: {reason}\n");
    eprint!("{line}");
}
