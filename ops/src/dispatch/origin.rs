//! Which call of the user's an op belongs to.

use scopeguard::guard;
use std::cell::Cell;
use std::panic::Location;
use wengert_core::{Result, in_call};

/// A public op, and the line that called it.
#[derive(Clone, Copy)]
pub struct Origin {
    pub op: &'static str,
    pub location: &'static Location<'static>,
}

thread_local! {
    static OUTERMOST: Cell<Option<Origin>> = const { Cell::new(None) };
    static IN_BACKWARD: Cell<bool> = const { Cell::new(false) };
}

impl Origin {
    /// The public op that is running, or else `op` at the caller's line.
    #[track_caller]
    #[inline]
    pub(crate) fn current(op: &'static str) -> Self {
        OUTERMOST.get().unwrap_or(Self { op, location: Location::caller() })
    }
}

/// Runs `body` with every op in it belonging to `origin`. `None` hands control back to the user's code.
#[inline(always)]
pub(crate) fn within<T>(origin: Option<Origin>, body: impl FnOnce() -> T) -> T {
    let _restore = guard(OUTERMOST.replace(origin), |outer| OUTERMOST.set(outer));
    body()
}

/// Runs a backward pass. Each rule's calls belong to the op of its node, and all others to `accumulate_grad`.
#[track_caller]
pub(crate) fn backward_pass<T>(body: impl FnOnce() -> T) -> T {
    let _restore = guard(IN_BACKWARD.replace(true), |outer| IN_BACKWARD.set(outer));
    within(Some(Origin { op: "accumulate_grad", location: Location::caller() }), body)
}

/// Whether this thread is in a [`backward_pass`].
pub(crate) fn is_in_backward() -> bool {
    IN_BACKWARD.get()
}

/// Runs the body of the public op `name`. Its errors, and the nodes of the ops that it is made of, carry the name and
/// the line of the outermost such call: the one that the user wrote.
#[track_caller]
#[inline]
pub fn call<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Leave(bool);

    impl Drop for Leave {
        #[inline]
        fn drop(&mut self) {
            if self.0 {
                OUTERMOST.set(None);
            }
        }
    }

    let leave = Leave(OUTERMOST.get().is_none());
    if leave.0 {
        OUTERMOST.set(Some(Origin { op: name, location: Location::caller() }));
    }
    body().map_err(in_call(name))
}
