//! Whether this thread records ops.

use scopeguard::guard;
use std::cell::Cell;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Whether ops on this thread record their history.
#[inline]
pub fn is_grad_enabled() -> bool {
    RECORDING.get()
}

/// Runs `body` with recording on or off. The mode is restored afterwards, also after a panic.
#[inline]
pub fn with_grad_mode<R>(enabled: bool, body: impl FnOnce() -> R) -> R {
    let _restore = guard(RECORDING.replace(enabled), |outer| RECORDING.set(outer));
    body()
}

/// Runs `body` without recording on this thread: results are untracked, and leaves may be written in place.
///
/// To start parallel jobs in `body`, use `wengert::par_map`. Rayon's own jobs run in the mode of whichever thread takes
/// them.
#[inline]
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad_mode(false, body)
}

/// Runs `body` with recording on, even inside [`no_grad`].
#[inline]
pub fn enable_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad_mode(true, body)
}
