//! Noticing that a traced tensor is used where its recorder cannot hear: on another thread, or by a custom function
//! that holds it. What came of that use would pass for a constant.

use crate::Tensor;
use parking_lot::Mutex;
use scopeguard::guard;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The traces that are being taken, each with whether one of its tensors has strayed.
static OPEN: Mutex<Vec<(u32, bool)>> = Mutex::new(Vec::new());

thread_local! {
    /// The mark of the trace that this thread may use tensors of, or zero.
    static OWN: Cell<u32> = const { Cell::new(0) };
}

/// What a recorder puts on its tensors. It belongs to its thread while it lives.
pub(super) struct Mark(u32);

impl Mark {
    pub(super) fn new() -> Self {
        static LAST: AtomicU32 = AtomicU32::new(0);
        let mark = LAST.fetch_add(1, Relaxed) % u32::MAX + 1;
        OPEN.lock().push((mark, false));
        OWN.set(mark);
        Self(mark)
    }

    pub(super) fn put_on(&self, tensor: &Tensor) {
        tensor.0.mark.store(self.0, Relaxed);
    }

    pub(super) fn has_strayed(&self) -> bool {
        OPEN.lock().contains(&(self.0, true))
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        OWN.set(0);
        OPEN.lock().retain(|&(mark, _)| mark != self.0);
    }
}

/// Notes that the elements of a tensor with a mark are being used. A mark that has outlived its trace is taken off.
#[cold]
pub(crate) fn note_use(mark: &AtomicU32) {
    let found = mark.load(Relaxed);
    if found != OWN.get() {
        match OPEN.lock().iter_mut().find(|(open, _)| *open == found) {
            Some((_, strayed)) => *strayed = true,
            None => mark.store(0, Relaxed),
        }
    }
}

/// Runs a user's `body`, which must use no traced tensor but those that it is given.
pub(crate) fn unheard<T>(body: impl FnOnce() -> T) -> T {
    let _restore = guard(OWN.replace(0), |outer| OWN.set(outer));
    body()
}
