//! An undo log for in-place writes.
//!
//! While a log is open on a thread, the first write to each tensor that is older than the log records what the tensor
//! held. Buffers are copy-on-write, so a record is a handle on the old buffer, and rolling back allocates nothing.
//! Tensors that were created after the log was opened are left alone: the code that ran may have kept them.

use crate::Tensor;
use crate::backward::gradient::Edge;
use crate::tensor::MasterCopy;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use scopeguard::{ScopeGuard, guard};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wengert_core::{Buffer, Result};

static EPOCH: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The innermost open log. The cell has no destructor, so the destructors of other thread-locals can write to
    /// tensors.
    static OPEN: RefCell<ManuallyDrop<Option<Arc<Log>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

pub(crate) struct Log {
    /// Storages of this epoch or a later one were created after the log was opened.
    epoch: u64,
    outer: Option<Arc<Log>>,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    list: Vec<Record>,
    /// The id of each base in `list`.
    bases: FxHashSet<usize>,
}

/// What a base held before its first write.
struct Record {
    base: Tensor,
    buffer: Buffer,
    edge: Option<Edge>,
    master: Option<MasterCopy>,
}

/// How many logs the process has opened.
#[inline(always)]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Relaxed)
}

/// The innermost log that is open on this thread.
#[inline]
pub(crate) fn current() -> Option<Arc<Log>> {
    OPEN.with_borrow(|open| (**open).clone())
}

/// Runs `body` with `log` as this thread's innermost log.
pub(crate) fn within<T>(log: Option<Arc<Log>>, body: impl FnOnce() -> T) -> T {
    let swap = |log| OPEN.with_borrow_mut(|open| std::mem::replace(&mut **open, log));
    let _restore = guard(swap(log), |outer| drop(swap(outer)));
    body()
}

/// Records the old contents of `base` in each open log, before a write. `buffer` is the base's locked buffer.
#[inline]
pub(crate) fn record(base: &Tensor, buffer: &mut Buffer) -> Result<()> {
    current().map_or(Ok(()), |log| log.record(base, buffer))
}

impl Log {
    fn record(&self, base: &Tensor, buffer: &mut Buffer) -> Result<()> {
        let storage = &base.0.storage;
        for log in std::iter::successors(Some(self), |log| log.outer.as_deref()) {
            let mut records = log.records.lock();
            if storage.epoch < log.epoch && !records.bases.contains(&base.id()) {
                // Reorder now: if a later view reordered the storage, the recorded buffer would no longer match its
                // layout.
                storage.restore_logical_order(buffer)?;
                records.bases.insert(base.id());
                let (edge, master) = (base.edge(), base.master_copy());
                records.list.push(Record { base: base.clone(), buffer: buffer.clone(), edge, master });
            }
        }
        Ok(())
    }

    fn roll_back(&self) {
        let records = std::mem::take(&mut *self.records.lock());
        for Record { base, buffer, edge, master } in records.list.into_iter().rev() {
            let mut locked = base.0.storage.buffer.lock();
            *locked = buffer;
            let id = |edge: &Option<Edge>| edge.as_ref().map(|edge| (edge.node.id(), edge.output));
            if id(&base.edge()) != id(&edge) {
                base.set_edge(edge);
            }
            base.set_master_copy(master);
        }
    }
}

/// Runs `body` with a new log, and rolls its writes back unless `keeps` accepts its result.
fn logged<T>(body: impl FnOnce() -> T, keeps: impl FnOnce(&T) -> bool) -> T {
    let log = Log { epoch: EPOCH.fetch_add(1, Relaxed) + 1, outer: current(), records: Mutex::default() };
    let log = guard(Arc::new(log), |log| log.roll_back());
    let result = within(Some(Arc::clone(&log)), body);
    if keeps(&result) {
        ScopeGuard::into_inner(log);
    }
    result
}

/// Runs `body`, and then undoes its writes to the tensors that existed before it.
pub fn discarding_writes<T>(body: impl FnOnce() -> T) -> T {
    logged(body, |_| false)
}

/// Runs `body`, and undoes its writes to the tensors that existed before it if it fails or panics. Until it ends, each
/// tensor that it writes takes twice its memory.
pub fn transaction<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    logged(body, Result::is_ok)
}
