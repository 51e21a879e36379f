//! An allocator that counts what each thread asks of it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread::LocalKey;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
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

fn count(layout: Layout) -> Layout {
    CALLS.set(CALLS.get() + 1);
    BYTES.set(BYTES.get().wrapping_add(layout.size()));
    layout
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { System.alloc(count(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { System.alloc_zeroed(count(layout)) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
