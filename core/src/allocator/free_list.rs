//! Per-thread free lists of small blocks. Taking a block costs a tenth of a call to the system allocator.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

/// The alignment of every piece.
pub(crate) const ALIGN: usize = 16;
/// Sizes are rounded up to a multiple of this.
const STEP: usize = 64;
/// The size of the largest piece.
pub(crate) const LARGEST: usize = super::SMALL + 2 * super::ALIGN;
/// The most bytes that one free list holds.
const SHELF_BYTES: usize = 256 << 10;

/// What a block is for. Each purpose has its own free lists, because element memory must stay initialised and a handle
/// leaves uninitialised padding.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Elements,
    Handle,
}

/// A free block starts with the address of the next block in its list.
type Link = Option<NonNull<u8>>;

struct Shelf {
    top: Cell<Link>,
    count: Cell<usize>,
}

const SIZES: usize = LARGEST / STEP + 1;

/// One thread's free lists, indexed by purpose and then by size.
struct Shelves([[Shelf; SIZES]; 2]);

thread_local! {
    static SHELVES: Shelves = const {
        Shelves([const { [const { Shelf { top: Cell::new(None), count: Cell::new(0) } }; SIZES] }; 2])
    };
}

impl Shelf {
    #[inline]
    fn pop(&self) -> Link {
        let piece = self.top.get()?;
        // SAFETY: the list owns the block, and `push` wrote the link.
        self.top.set(unsafe { piece.cast().read() });
        self.count.set(self.count.get() - 1);
        Some(piece)
    }

    /// # Safety
    /// The caller gives up a block of this list's purpose and size.
    #[inline]
    unsafe fn push(&self, piece: NonNull<u8>) {
        // SAFETY: every piece is large and aligned enough for a link.
        unsafe { piece.cast().write(self.top.replace(Some(piece))) };
        self.count.set(self.count.get() + 1);
    }
}

impl Drop for Shelves {
    fn drop(&mut self) {
        for (steps, shelf) in self.0.iter().flat_map(|shelves| shelves.iter().enumerate()) {
            while let Some(piece) = shelf.pop() {
                // SAFETY: the blocks in this list were allocated with this layout.
                unsafe { alloc::dealloc(piece.as_ptr(), layout(steps)) };
            }
        }
    }
}

#[inline]
fn layout(steps: usize) -> Layout {
    Layout::from_size_align(steps * STEP, ALIGN).expect("a piece is small")
}

/// A block of `size` bytes, where `size` is in `1..=LARGEST`.
#[inline(always)]
pub(crate) fn take(purpose: Purpose, size: usize) -> NonNull<u8> {
    #[cold]
    fn from_system(layout: Layout) -> NonNull<u8> {
        assert!(layout.size() > 0);
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout))
    }

    let steps = size.div_ceil(STEP);
    let kept = SHELVES.try_with(|shelves| shelves.0[purpose as usize][steps].pop());
    kept.ok().flatten().unwrap_or_else(|| from_system(layout(steps)))
}

/// Puts a block on its free list, or frees it if the list is full or the thread is exiting.
///
/// # Safety
/// The caller gives up a block that [`take`] returned, on any thread, for this purpose and size.
#[inline(always)]
pub(crate) unsafe fn put(purpose: Purpose, size: usize, piece: NonNull<u8>) {
    let steps = size.div_ceil(STEP);
    let kept = SHELVES.try_with(|shelves| {
        let shelf = &shelves.0[purpose as usize][steps];
        // SAFETY: the caller's contract.
        (super::CACHING && shelf.count.get() * steps < SHELF_BYTES / STEP).then(|| unsafe { shelf.push(piece) })
    });
    if kept.ok().flatten().is_none() {
        // SAFETY: `take` allocated the block with this layout.
        unsafe { alloc::dealloc(piece.as_ptr(), layout(steps)) };
    }
}
