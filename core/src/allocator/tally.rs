//! Counts the bytes that are live.
//!
//! Threads that run small ops would contend for a single counter. So each thread has its own, and adds it to the shared
//! counter only when it is more than [`SLACK`] from zero.

use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// How far a thread's own count may get from zero.
const SLACK: usize = 64 << 10;

static SETTLED: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);
static THREADS: Mutex<Vec<Arc<Tally>>> = Mutex::new(Vec::new());

thread_local! {
    static OWN: Own = {
        let tally = Arc::<Tally>::default();
        THREADS.lock().push(Arc::clone(&tally));
        Own(tally)
    };
}

/// The bytes that one thread has not yet added to the shared counter. Aligned to a cache line against false sharing.
#[derive(Default)]
#[repr(align(64))]
struct Tally {
    bytes: AtomicIsize,
    /// The peak of `bytes`.
    most: AtomicIsize,
}

impl Tally {
    #[inline]
    fn add(&self, change: isize) {
        let bytes = self.bytes.load(Relaxed) + change;
        self.bytes.store(bytes, Relaxed);
        if bytes > self.most.load(Relaxed) {
            self.most.store(bytes, Relaxed);
        }
        if bytes.unsigned_abs() > SLACK {
            self.settle();
        }
    }

    #[cold]
    fn settle(&self) {
        settle(self.bytes.swap(0, Relaxed), self.most.swap(0, Relaxed));
    }
}

#[cold]
fn settle(bytes: isize, most: isize) {
    PEAK.fetch_max(SETTLED.fetch_add(bytes, Relaxed) + most, Relaxed);
}

struct Own(Arc<Tally>);

impl Drop for Own {
    fn drop(&mut self) {
        let mut threads = THREADS.lock();
        threads.retain(|tally| !Arc::ptr_eq(tally, &self.0));
        self.0.settle();
    }
}

/// Notes that `change` more bytes are live.
#[inline]
pub(super) fn add(change: isize) {
    OWN.try_with(|own| own.0.add(change)).unwrap_or_else(|_| settle(change, change));
}

/// The live bytes, and their peak.
pub(crate) fn live_and_peak() -> (usize, usize) {
    let (threads, settled) = (THREADS.lock(), SETTLED.load(Relaxed));
    let live = (settled + threads.iter().map(|tally| tally.bytes.load(Relaxed)).sum::<isize>()).max(0);
    let recent = threads.iter().map(|tally| live - tally.bytes.load(Relaxed) + tally.most.load(Relaxed));
    (live.cast_unsigned(), recent.fold(PEAK.load(Relaxed).max(live), isize::max).cast_unsigned())
}

pub(crate) fn reset_peak() {
    THREADS.lock().iter().for_each(|tally| tally.most.store(tally.bytes.load(Relaxed), Relaxed));
    PEAK.store(live_and_peak().0.cast_signed(), Relaxed);
}
