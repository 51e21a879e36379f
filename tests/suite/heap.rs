//! An allocator that counts what each thread asks of it, and can refuse large requests.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;
use std::thread::LocalKey;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
    static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `body` with every allocation of more than `bytes` on this thread failing.
pub fn within<T>(bytes: usize, body: impl FnOnce() -> T) -> T {
    let before = LIMIT.replace(bytes);
    let result = body();
    LIMIT.set(before);
    result
}

/// What `body` gives, and how many allocations it makes on this thread.
pub fn calls_by<T>(body: impl FnOnce() -> T) -> (T, usize) {
    growth(&CALLS, body)
}

/// What `body` gives, and the bytes that it asks for on this thread, whether or not it gets or frees them.
pub fn asked_by<T>(body: impl FnOnce() -> T) -> (T, usize) {
    growth(&BYTES, body)
}

fn growth<T>(counter: &'static LocalKey<Cell<usize>>, body: impl FnOnce() -> T) -> (T, usize) {
    let before = counter.get();
    (body(), counter.get().wrapping_sub(before))
}

/// Counts a request, and says whether to grant it.
fn admits(layout: Layout) -> bool {
    CALLS.set(CALLS.get() + 1);
    BYTES.set(BYTES.get().wrapping_add(layout.size()));
    layout.size() <= LIMIT.get()
}

struct Counting;

// SAFETY: every call fails or is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        if admits(layout) { unsafe { System.alloc(layout) } } else { null_mut() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        if admits(layout) { unsafe { System.alloc_zeroed(layout) } } else { null_mut() }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
