//! The private thread pool.
//!
//! The pool never runs user code and its tasks take no locks, so a caller may hold a tensor's lock while it waits. The
//! caller runs tasks too. Helpers are jobs on a rayon pool that spin for a moment after each kernel, because waking a
//! sleeping thread takes longer than most kernels do.

use smallvec::SmallVec;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use wengert_core::{Error, Result, workspace};

/// The grain size: the least work worth a second thread, in units of one `f32` addition from cache.
pub(crate) const GRAIN: usize = 16_384;
/// How long a helper waits for the next kernel before it goes to sleep.
const SPIN: Duration = Duration::from_micros(500);

static POOL: LazyLock<Pool> = LazyLock::new(Pool::new);

/// How many threads kernels use.
pub fn num_threads() -> usize {
    POOL.limit.load(Relaxed)
}

/// Limits how many threads kernels use, for the whole process. Results do not depend on it.
///
/// The maximum, which is also the default, is the environment variable `WENGERT_NUM_THREADS`, or else the number of
/// cores. The variable is read once, so set it before the program starts.
pub fn set_num_threads(threads: usize) {
    let most = POOL.helpers.as_ref().map_or(0, |helpers| helpers.current_num_threads()) + 1;
    POOL.limit.store(threads.clamp(1, most), Relaxed);
}

/// Keeps a value that threads contend for on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Default)]
struct Pool {
    helpers: Option<rayon::ThreadPool>,
    limit: AtomicUsize,
    /// Helpers that are spinning or working.
    awake: AtomicUsize,
    /// Whether a caller is using the helpers.
    taken: Padded<AtomicBool>,
    /// The current job, and the number of jobs published so far.
    offer: Padded<(AtomicPtr<Job<'static>>, AtomicUsize)>,
    /// The number of helpers that may hold a reference to the current job.
    inside: Padded<AtomicUsize>,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// The next task and the end of each thread's share. A thread that finishes its share steals from the others.
    shares: SmallVec<[Padded<(AtomicUsize, usize)>; 4]>,
    panicked: AtomicBool,
}

impl Job<'_> {
    fn work(&self, thread: usize) {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            for turn in 0..self.shares.len() {
                let Padded((next, end)) = &self.shares[(thread + turn) % self.shares.len()];
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|task| task < end).for_each(self.task);
            }
        }));
        if outcome.is_err() {
            self.panicked.store(true, Relaxed);
        }
    }
}

impl Pool {
    fn new() -> Self {
        let asked = std::env::var("WENGERT_NUM_THREADS").ok().and_then(|text| text.parse().ok());
        let threads: usize = asked.or_else(|| std::thread::available_parallelism().ok().map(Into::into)).unwrap_or(1);
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("wengert-{index}"));
        let helpers = (threads > 1).then(|| builder.num_threads(threads - 1).build().ok()).flatten();
        let limit = helpers.as_ref().map_or(1, |helpers| helpers.current_num_threads() + 1).into();
        Self { helpers, limit, ..Self::default() }
    }

    fn share(&'static self, helpers: &rayon::ThreadPool, threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let bound = |thread| thread * tasks / threads;
        let shares = (0..threads).map(|thread| Padded((bound(thread).into(), bound(thread + 1)))).collect();
        let job = Job { task, shares, panicked: false.into() };
        let Padded((offer, offers)) = &self.offer;
        offer.store((&raw const job).cast_mut().cast(), SeqCst);
        offers.fetch_add(1, SeqCst);
        for _ in self.awake.load(Relaxed)..threads - 1 {
            self.awake.fetch_add(1, Relaxed);
            helpers.spawn(|| self.help());
        }
        job.work(0);
        offer.store(std::ptr::null_mut(), SeqCst);
        while !spin_until(|| self.inside.0.load(SeqCst) == 0) {}
        self.taken.0.store(false, Release);
        assert!(!job.panicked.load(Relaxed), "a kernel panicked");
    }

    fn help(&self) {
        let Padded((offer, offers)) = &self.offer;
        let thread = rayon::current_thread_index().map_or(0, |index| index + 1);
        let (mut seen, mut idle_since) = (0, Instant::now());
        while idle_since.elapsed() < SPIN && self.awake.load(Relaxed) < self.limit.load(Relaxed) {
            if spin_until(|| offers.load(Acquire) != seen) {
                seen = offers.load(Acquire);
                self.inside.0.fetch_add(1, SeqCst);
                // SAFETY: `share` withdraws its job and then waits for `inside` to be zero before it drops the job.
                if let Some(job) = unsafe { offer.load(SeqCst).as_ref() } {
                    job.work(thread);
                }
                self.inside.0.fetch_sub(1, SeqCst);
                idle_since = Instant::now();
            }
        }
        self.awake.fetch_sub(1, Relaxed);
    }
}

/// Spins for some microseconds until `ready`. On timeout, yields the thread and returns `false`.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    for _ in 0..1000 {
        if ready() {
            return true;
        }
        std::hint::spin_loop();
    }
    std::thread::yield_now();
    false
}

/// Runs `task(0)` to `task(tasks - 1)`, in parallel if the helpers are free.
///
/// A call from any rayon worker runs inline: that program is parallel already.
pub(crate) fn run(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    if tasks > 1 && rayon::current_thread_index().is_none() {
        let threads = num_threads().min(tasks);
        if let Some(helpers) = POOL.helpers.as_ref().filter(|_| threads > 1 && !POOL.taken.0.swap(true, Acquire)) {
            return POOL.share(helpers, threads, tasks, task);
        }
    }
    (0..tasks).for_each(task);
}

/// The number of tasks for `items` that each cost `work`: a few per thread, none much smaller than [`GRAIN`].
#[inline]
fn task_count(items: usize, work: usize) -> usize {
    match items.saturating_mul(work) / GRAIN {
        0 | 1 => 1,
        grains => grains.min(items).min(4 * num_threads()),
    }
}

fn part(items: usize, tasks: usize, task: usize) -> Range<usize> {
    let bound = |task| items / tasks * task + (items % tasks).min(task);
    bound(task)..bound(task + 1)
}

/// Runs `body` on ranges that cover `0..items`, each item costing `work`.
///
/// The ranges depend on the thread count, so an item's result must not depend on its range.
#[inline]
pub(crate) fn for_ranges(items: usize, work: usize, body: impl Fn(Range<usize>) + Sync) {
    match task_count(items, work) {
        1 => body(0..items),
        tasks => run(tasks, &|task| body(part(items, tasks, task))),
    }
}

/// One or more outputs that can be split by rows. All have the same number of rows.
pub trait Rows: Send + Sized {
    /// Cuts after `first` of `rows` rows.
    fn split(self, first: usize, rows: usize) -> (Self, Self);
}

impl<T: Send> Rows for &mut [T] {
    fn split(self, first: usize, rows: usize) -> (Self, Self) {
        self.split_at_mut(self.len() / rows * first)
    }
}

impl<A: Rows, B: Rows> Rows for (A, B) {
    fn split(self, first: usize, rows: usize) -> (Self, Self) {
        let ((a, rest_of_a), (b, rest_of_b)) = (self.0.split(first, rows), self.1.split(first, rows));
        ((a, b), (rest_of_a, rest_of_b))
    }
}

/// Runs `body` in parallel on ranges that cover `0..rows`, each with its part of `out`. A row costs `work` additions.
/// The ranges depend on the thread count. With no rows, `body` is not called.
#[inline]
pub fn for_rows<R: Rows>(rows: usize, work: usize, out: R, body: impl Fn(Range<usize>, R) + Sync) {
    share_rows(rows, work, out, &body);
}

/// [`for_rows`], compiled once for each type of output instead of once for each kernel.
#[inline(never)]
fn share_rows<R: Rows>(rows: usize, work: usize, mut out: R, body: &(dyn Fn(Range<usize>, R) + Sync)) {
    let tasks = task_count(rows, work);
    if tasks == 1 {
        return if rows > 0 {
            body(0..rows, out)
        };
    }
    let mut parts = Vec::with_capacity(tasks);
    for range in (0..tasks).map(|task| part(rows, tasks, task)) {
        let (first, rest) = out.split(range.len(), rows - range.start);
        parts.push(Mutex::new(Some((range, first))));
        out = rest;
    }
    run(tasks, &|task| {
        let (range, part) = parts[task].lock().ok().and_then(|mut part| part.take()).expect("each task runs once");
        body(range, part);
    });
}

/// As [`for_rows`], for a `body` that can fail. The error is that of the first range that failed.
pub fn try_for_rows<R: Rows>(
    rows: usize,
    work: usize,
    out: R,
    body: impl Fn(Range<usize>, R) -> Result<()> + Sync,
) -> Result<()> {
    let failure = FirstFailure::default();
    for_rows(rows, work, out, |range, out| failure.note(range.start, body(range, out)));
    failure.into_result()
}

/// The error of the earliest range that has failed, with the start of that range.
#[derive(Default)]
struct FirstFailure(Mutex<Option<(usize, Error)>>);

impl FirstFailure {
    fn note(&self, start: usize, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let mut first = self.0.lock().expect("no task panics under the lock");
        if first.as_ref().is_none_or(|(earliest, _)| start < *earliest) {
            *first = Some((start, error));
        }
    }

    fn into_result(self) -> Result<()> {
        self.0.into_inner().expect("no task panics under the lock").map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Checks that every thread can allocate `items * size` bytes, for kernels whose tasks cannot report a failed
/// allocation.
#[inline]
pub(crate) fn check_room_for_tasks(items: usize, size: usize) -> Result<()> {
    /// This many bytes per thread fit in the headroom that the allocator leaves.
    const MODEST: usize = 256 << 10;
    let bytes = items.saturating_mul(size);
    if bytes <= MODEST { Ok(()) } else { workspace::check_room(bytes.saturating_mul(num_threads())) }
}

/// A pointer that tasks share. Whoever writes through it says why no two tasks touch the same place.
pub(crate) struct Shared<T>(*mut T);

// SAFETY: `Shared` is only an address; each use of it is `unsafe` and gives its own reason.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub(crate) fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub(crate) fn get(&self) -> *mut T {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_visited_once_while_other_threads_compete() {
        std::thread::scope(|scope| {
            for rows in [1, 2, 7, 1000] {
                scope.spawn(move || {
                    let mut out = vec![0; 3 * rows];
                    for _ in 0..500 {
                        for_rows(rows, GRAIN, out.as_mut_slice(), |range, out| {
                            range.zip(out.chunks_mut(3)).for_each(|(row, out)| out[2] += row);
                        });
                    }
                    assert!(out.chunks(3).enumerate().all(|(row, out)| out == [0, 0, 500 * row]));
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        assert!(panic::catch_unwind(|| run(8, &|task| assert_ne!(task, 7))).is_err());
        let total = AtomicUsize::new(0);
        run(8, &|task| _ = total.fetch_add(task, Relaxed));
        assert_eq!(total.into_inner(), 28);
    }
}
