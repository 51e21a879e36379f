//! Noticing that a tensor has escaped from the mode that made it: it is used on another thread, or by a custom function
//! that holds it. The mode does not see those calls, so their results would pass for constants.

use crate::Tensor;
use parking_lot::Mutex;
use scopeguard::guard;
use std::cell::Cell;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The id of each live level, and whether one of its tensors has escaped.
static LIVE: Mutex<Vec<(u32, bool)>> = Mutex::new(Vec::new());

thread_local! {
    /// The id of the level whose tensors this thread may use; 0 if there is none.
    static CURRENT: Cell<u32> = const { Cell::new(0) };
}

/// One run of a mode that must see every use of the tensors that it makes. A level inside another shares its id.
pub(crate) struct Level {
    id: NonZeroU32,
    is_outermost: bool,
}

/// A number that no other call gives.
pub(crate) fn unique_id() -> NonZeroU32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    NonZeroU32::MIN.saturating_add(LAST.fetch_add(1, Relaxed))
}

impl Level {
    pub(crate) fn new() -> Self {
        if let Some(id) = scope() {
            return Self { id, is_outermost: false };
        }
        let id = unique_id();
        LIVE.lock().push((id.get(), false));
        Self { id, is_outermost: true }
    }

    pub(crate) fn id(&self) -> NonZeroU32 {
        self.id
    }

    /// Marks `tensor` as made at this level.
    pub(crate) fn claim(&self, tensor: &Tensor) {
        tensor.0.level.store(self.id.get(), Relaxed);
    }

    pub(crate) fn has_escaped(&self) -> bool {
        LIVE.lock().contains(&(self.id.get(), true))
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        if self.is_outermost {
            LIVE.lock().retain(|&(id, _)| id != self.id.get());
        }
    }
}

/// The id of the level whose tensors this thread may use.
pub(crate) fn scope() -> Option<NonZeroU32> {
    NonZeroU32::new(CURRENT.get())
}

/// Runs `body`, in which using a tensor of any level but this one counts as an escape.
pub(crate) fn within<T>(level: Option<NonZeroU32>, body: impl FnOnce() -> T) -> T {
    let _restore = guard(CURRENT.replace(level.map_or(0, NonZeroU32::get)), |outer| CURRENT.set(outer));
    body()
}

/// Notes that the elements of a tensor of this `level` are being used. The id of a level that has ended is cleared.
#[cold]
pub(crate) fn note_use(level: &AtomicU32) {
    let found = level.load(Relaxed);
    if found != CURRENT.get() {
        match LIVE.lock().iter_mut().find(|(id, _)| *id == found) {
            Some((_, escaped)) => *escaped = true,
            None => level.store(0, Relaxed),
        }
    }
}
