//! Per-thread free lists of small blocks. Taking a block costs a tenth of a call to the system allocator.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

/// The alignment of every block.
pub(crate) const ALIGN: usize = 16;
/// Sizes are rounded up to a multiple of this.
const STEP: usize = 64;
/// The size of the largest block.
pub(crate) const LARGEST: usize = super::SMALL + 2 * super::ALIGN;
/// The most bytes that one free list holds.
const LIST_BYTES: usize = 256 << 10;

/// What a block is for. Each purpose has its own free lists, because element memory must stay initialised and a handle
/// leaves uninitialised padding.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Elements,
    Handle,
}

/// A free block starts with the address of the next block in its list.
type Link = Option<NonNull<u8>>;

struct FreeList {
    top: Cell<Link>,
    count: Cell<usize>,
}

const SIZES: usize = LARGEST / STEP + 1;

/// One thread's free lists, indexed by purpose and then by size.
struct FreeLists([[FreeList; SIZES]; 2]);

thread_local! {
    static FREE_LISTS: FreeLists = const {
        FreeLists([const { [const { FreeList { top: Cell::new(None), count: Cell::new(0) } }; SIZES] }; 2])
    };
}

impl FreeList {
    #[inline]
    fn pop(&self) -> Link {
        let block = self.top.get()?;
        // SAFETY: the list owns the block, and `push` wrote the link.
        self.top.set(unsafe { block.cast().read() });
        self.count.set(self.count.get() - 1);
        Some(block)
    }

    /// # Safety
    /// The caller gives up a block of this list's purpose and size.
    #[inline]
    unsafe fn push(&self, block: NonNull<u8>) {
        // SAFETY: every block is large and aligned enough for a link.
        unsafe { block.cast().write(self.top.replace(Some(block))) };
        self.count.set(self.count.get() + 1);
    }
}

impl Drop for FreeLists {
    fn drop(&mut self) {
        for (steps, list) in self.0.iter().flat_map(|lists| lists.iter().enumerate()) {
            while let Some(block) = list.pop() {
                // SAFETY: the blocks in this list were allocated with this layout.
                unsafe { alloc::dealloc(block.as_ptr(), layout(steps)) };
            }
        }
    }
}

#[inline]
fn layout(steps: usize) -> Layout {
    Layout::from_size_align(steps * STEP, ALIGN).expect("a block is small")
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
    let kept = FREE_LISTS.try_with(|lists| lists.0[purpose as usize][steps].pop());
    kept.ok().flatten().unwrap_or_else(|| from_system(layout(steps)))
}

/// Puts a block on its free list, or frees it if the list is full or the thread is exiting.
///
/// # Safety
/// The caller gives up a block that [`take`] returned, on any thread, for this purpose and size.
#[inline(always)]
pub(crate) unsafe fn put(purpose: Purpose, size: usize, block: NonNull<u8>) {
    let steps = size.div_ceil(STEP);
    let kept = FREE_LISTS.try_with(|lists| {
        let list = &lists.0[purpose as usize][steps];
        // SAFETY: the caller's contract.
        (super::CACHING && list.count.get() * steps < LIST_BYTES / STEP).then(|| unsafe { list.push(block) })
    });
    if kept.ok().flatten().is_none() {
        // SAFETY: `take` allocated the block with this layout.
        unsafe { alloc::dealloc(block.as_ptr(), layout(steps)) };
    }
}
