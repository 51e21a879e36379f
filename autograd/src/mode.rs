//! Whether this thread differentiates ops.

use scopeguard::guard;
use std::cell::Cell;

/// Which derivatives follow the ops of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GradMode {
    /// Ops are recorded on the tape, and carry tangents in forward mode.
    On,
    /// Ops carry tangents, but are not recorded. A backward pass without `create_graph` runs so.
    ForwardOnly,
    /// Results are constants.
    Off,
}

thread_local! {
    static MODE: Cell<GradMode> = const { Cell::new(GradMode::On) };
}

/// This thread's mode.
#[inline]
pub fn grad_mode() -> GradMode {
    MODE.get()
}

/// Whether ops on this thread record their history.
#[inline]
pub fn is_grad_enabled() -> bool {
    MODE.get() == GradMode::On
}

/// Runs `body` in `mode`. The outer mode is restored afterwards, also after a panic.
#[inline]
pub fn with_grad_mode<R>(mode: GradMode, body: impl FnOnce() -> R) -> R {
    let _restore = guard(MODE.replace(mode), |outer| MODE.set(outer));
    body()
}

/// Runs `body` with the tape on or off. Turning it off does not stop tangents.
#[inline]
pub fn with_tape<R>(records: bool, body: impl FnOnce() -> R) -> R {
    let mode = match grad_mode() {
        _ if records => GradMode::On,
        GradMode::Off => GradMode::Off,
        GradMode::On | GradMode::ForwardOnly => GradMode::ForwardOnly,
    };
    with_grad_mode(mode, body)
}

/// Runs `body` without recording on this thread: results are untracked and have no tangents, and leaves may be written
/// in place.
///
/// To start parallel jobs in `body`, use `wengert::par_map`. Rayon's own jobs run in the mode of whichever thread takes
/// them.
#[inline]
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad_mode(GradMode::Off, body)
}

/// Runs `body` with recording on, even inside [`no_grad`].
#[inline]
pub fn enable_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad_mode(GradMode::On, body)
}
