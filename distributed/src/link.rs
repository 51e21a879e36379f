//! The communication thread, which lets exchanges with other ranks overlap with computation.

use crate::collectives::Collectives;
use crate::mpi::Mpi;
use crate::nccl::Nccl;
use crate::signals::Signals;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;
use wengert_core::{Error, Result, error};

type Exchange = Box<dyn FnOnce(&dyn Collectives) + Send>;

enum Task {
    Run(Exchange),
    /// The sender is dropped once the thread has left the job.
    End(Sender<()>),
}

/// A handle on the communication thread, which runs its tasks in order.
#[derive(Clone)]
pub(crate) struct Link {
    tasks: Sender<Task>,
    signals: Arc<Signals>,
}

/// The future result of a task.
pub(crate) struct Pending<T> {
    result: Receiver<Result<T>>,
    signals: Arc<Signals>,
}

fn ended() -> Error {
    error!(Distributed, "the group has ended; use it only inside `distributed::run`")
}

impl Link {
    pub(crate) fn start(timeout: Duration) -> Result<Self> {
        let ((tasks, queue), (started, outcome)) = (mpsc::channel(), mpsc::channel());
        let link = Self { tasks, signals: Arc::default() };
        let signals = Arc::clone(&link.signals);
        // Kernels run inline on a rayon thread, which leaves the kernels' own pool to the training loop.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "wengert-mpi".into()).build();
        pool.map_err(|cause| error!(Distributed, "cannot start a thread: {cause}"))?.spawn(move || {
            signals.thread.get_or_init(thread::current);
            match Mpi::start(Arc::clone(&signals), timeout) {
                Ok(mpi) => started.send(Ok(())).map_or((), |()| serve(mpi, &queue, &signals)),
                Err(error) => drop(started.send(Err(error))),
            }
        });
        outcome.recv().map_err(|_| ended())?.map(|()| link)
    }

    /// Queues `task`, and returns at once.
    pub(crate) fn submit<T: Send + 'static>(
        &self,
        task: impl FnOnce(&dyn Collectives) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (reply, result) = mpsc::channel();
        // If the thread has ended, `reply` is dropped, and `Pending::wait` returns an error.
        drop(self.tasks.send(Task::Run(Box::new(move |ranks| drop(reply.send(task(ranks)))))));
        Pending { result, signals: Arc::clone(&self.signals) }
    }

    /// Leaves the job. If this rank has `failed`, that ends the processes of all ranks, and does not return.
    pub(crate) fn end(&self, failed: bool) {
        let (done, ended) = mpsc::channel();
        self.signals.failed.store(failed, Relaxed);
        drop(self.tasks.send(Task::End(done)));
        ended.recv().ok();
    }
}

fn serve(mpi: Mpi, queue: &Receiver<Task>, signals: &Signals) {
    let ranks = Nccl::over(&mpi);
    for task in queue {
        match task {
            _ if signals.has_failed() => mpi.abort(),
            Task::Run(task) => catch_unwind(AssertUnwindSafe(|| task(&ranks))).unwrap_or_else(|_| mpi.abort()),
            Task::End(_done) => return mpi.finish(),
        }
    }
}

impl<T> Pending<T> {
    pub(crate) fn wait(self) -> Result<T> {
        self.signals.waiting.fetch_add(1, Relaxed);
        self.signals.thread.get().inspect(|thread| thread.unpark());
        let result = self.result.recv();
        self.signals.waiting.fetch_sub(1, Relaxed);
        result.map_err(|_| ended())?
    }
}
