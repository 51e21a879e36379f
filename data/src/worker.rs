//! A prefetching thread, which runs a bounded number of jobs ahead of its reader.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use wengert_core::{Result, error};

/// Bounds the channel, whose slots are allocated at once.
const MOST_AHEAD: usize = 1 << 12;

pub(crate) struct Worker<T> {
    results: Option<Receiver<thread::Result<T>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    /// Runs through `results`, at most `ahead` of them before they are received.
    pub(crate) fn spawn(mut results: impl Iterator<Item = T> + Send + 'static, ahead: usize) -> Result<Self> {
        // The thread holds one more result while it waits for room.
        let (sender, receiver) = mpsc::sync_channel((ahead - 1).min(MOST_AHEAD));
        let mut thread = None;
        // Kernels run inline on a rayon thread, which leaves the kernels' own pool to the training loop.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).spawn_handler(|member| {
            thread = Some(thread::Builder::new().name("wengert-loader".into()).spawn(|| member.run())?);
            Ok(())
        });
        pool.build().map_err(|cause| error!(Io, "cannot start a worker: {cause}"))?.spawn(move || {
            let next = || panic::catch_unwind(AssertUnwindSafe(|| results.next())).transpose();
            _ = std::iter::from_fn(next).try_for_each(|outcome| sender.send(outcome));
        });
        Ok(Self { results: Some(receiver), thread })
    }
}

impl<T> Worker<T> {
    /// Waits for the next result. If its job panicked, the panic resumes here.
    pub(crate) fn receive(&self) -> Option<T> {
        Some(self.results.as_ref()?.recv().ok()?.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }

    /// Makes the thread end when its present job does.
    pub(crate) fn stop(&mut self) {
        self.results = None;
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.stop();
        _ = self.thread.take().map(JoinHandle::join);
    }
}
