//! A caching allocator for main memory.
//!
//! Fresh pages cost several times more than the arithmetic of an elementwise op, so freed blocks are kept. A block is
//! zeroed once, when it comes from the system: its bytes are always initialised, but a reused block holds whatever was
//! last written to it.
//!
//! Rounded sizes and kept blocks hide overruns and uses after free from memory checkers, so the feature `uncached`
//! turns both off, and so does `cargo fuzz`.

mod cache;
pub(crate) mod free_list;
mod tally;

pub use cache::size_class;
pub(crate) use tally::reset_peak;

use crate::Memory;
use cache::Cache;
use free_list::Purpose;
use parking_lot::Mutex;
use std::alloc::Layout;
use std::ptr::NonNull;

/// The alignment of a block's data, which is also the size of the header in front of the data.
pub(crate) const ALIGN: usize = 64;

/// Whether freed memory is kept for reuse.
pub const CACHING: bool = !cfg!(any(feature = "uncached", fuzzing));

/// Blocks up to this size come from per-thread free lists, which need no lock.
const SMALL: usize = 4096;

static LARGE: Mutex<Cache> = Mutex::new(Cache::new());

/// Memory for a header and `capacity` aligned bytes. Free it with [`release`].
pub(crate) struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its memory.
unsafe impl Send for Block {}

impl Block {
    /// [`ALIGN`] bytes for a header, which the data follows.
    #[inline]
    pub(crate) fn header(&self) -> NonNull<u8> {
        // SAFETY: the block has as many spare bytes as its alignment.
        unsafe { self.start.add(self.start.addr().get().wrapping_neg() & (cache::alignment(self.capacity) - 1)) }
    }
}

/// A block of at least `bytes`, or `None` if the system has none.
#[inline]
pub(crate) fn allocate(bytes: usize) -> Option<Block> {
    let block = if !CACHING {
        // SAFETY: the layout's size is not zero.
        Block { start: NonNull::new(unsafe { std::alloc::alloc_zeroed(exact_layout(bytes)?) })?, capacity: bytes }
    } else if bytes <= SMALL {
        let capacity = if bytes <= ALIGN { ALIGN } else { bytes.next_power_of_two() };
        Block { start: free_list::take(Purpose::Elements, capacity + 2 * ALIGN), capacity }
    } else {
        allocate_large(bytes)?
    };
    tally::add(bytes.cast_signed());
    Some(block)
}

/// The layout of a header and exactly `bytes`.
fn exact_layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(ALIGN)?, ALIGN).ok()
}

#[inline(never)]
fn allocate_large(bytes: usize) -> Option<Block> {
    LARGE.lock().take(bytes)
}

/// Takes back a block that was allocated for `bytes`.
#[inline(always)]
pub(crate) fn release(block: Block, bytes: usize) {
    tally::add(-bytes.cast_signed());
    if !CACHING {
        // SAFETY: `allocate` allocated the block with this layout.
        unsafe { std::alloc::dealloc(block.start.as_ptr(), exact_layout(block.capacity).expect("it was allocated")) }
    } else if block.capacity <= SMALL {
        // SAFETY: `allocate` took the block from the free list of this size.
        unsafe { free_list::put(Purpose::Elements, block.capacity + 2 * ALIGN, block.start) }
    } else {
        release_large(block);
    }
}

#[inline(never)]
fn release_large(block: Block) {
    LARGE.lock().put(block);
}

/// Whether the process can still map 32 MiB. A large allocation that leaves less is freed and refused, so that under a
/// limit such as `ulimit -v` the allocation that fails is one that can return an error, not a small one that aborts.
pub(crate) fn has_headroom() -> bool {
    #[cfg(target_os = "linux")]
    {
        use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};
        const HEADROOM: usize = 32 << 20;
        // SAFETY: the mapping is new, and is removed without being used.
        unsafe {
            let trial =
                libc::mmap(std::ptr::null_mut(), HEADROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            trial != MAP_FAILED && libc::munmap(trial, HEADROOM) == 0
        }
    }
    #[cfg(not(target_os = "linux"))]
    true
}

pub(crate) fn memory() -> Memory {
    let (live, peak) = tally::live_and_peak();
    Memory { live, peak, cached: LARGE.lock().free }
}

pub(crate) fn empty_cache() {
    LARGE.lock().shrink_to(0);
}
