//! A caching allocator for main memory.
//!
//! Fresh pages cost several times more than the arithmetic of an elementwise op, so freed blocks are kept by size
//! class. A block is zeroed once, when it comes from the system: its bytes are always initialised, but a reused block
//! holds whatever was last written to it.

use crate::Memory;
use parking_lot::Mutex;
use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The alignment of a block's data, and the room before it for its owner's header.
pub(crate) const ALIGN: usize = 64;

/// Blocks up to this size are cached by each thread, with no lock.
const SMALL: usize = 4096;
const SMALL_CLASSES: usize = (SMALL / ALIGN).ilog2() as usize + 1;
/// The most that one thread keeps of one small class.
const SMALL_CLASS_BYTES: usize = 128 << 10;
/// The shared cache holds as much as was ever live at once, within these bounds.
const CACHE_BYTES: std::ops::Range<usize> = 32 << 20..2 << 30;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static SHARED: Mutex<Cache> =
    Mutex::new(Cache { classes: BTreeMap::new(), bytes: 0, limit: CACHE_BYTES.start, clock: 0 });

thread_local! {
    static LOCAL: RefCell<[Vec<Block>; SMALL_CLASSES]> = const { RefCell::new([const { Vec::new() }; SMALL_CLASSES]) };
}

/// Memory from the system, with room for a header and `capacity` aligned bytes.
pub(crate) struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its memory.
unsafe impl Send for Block {}

impl Block {
    /// Aligned by hand, because the system zeroes large blocks lazily only at its own small alignment.
    fn layout(capacity: usize) -> Option<Layout> {
        Layout::from_size_align(capacity.checked_add(2 * ALIGN)?, 8).ok()
    }

    #[cold]
    fn from_system(capacity: usize) -> Option<Self> {
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(Self::layout(capacity)?) })?;
        let block = Self { start, capacity };
        #[cfg(target_os = "linux")]
        block.ask_for_huge_pages();
        Some(block)
    }

    /// Huge pages take far fewer faults to fill, and far fewer TLB entries to walk with a stride.
    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = self.start.align_offset(HUGE_PAGE);
        let len = self.capacity.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the range lies in this block, and the advice does not change its contents.
            unsafe { libc::madvise(self.start.add(skipped).as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }

    /// [`ALIGN`] bytes for a header, which the data follows.
    #[inline]
    pub(crate) fn header(&self) -> NonNull<u8> {
        // SAFETY: the block has `ALIGN` spare bytes for this.
        unsafe { self.start.add(self.start.align_offset(ALIGN)) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let layout = Self::layout(self.capacity).expect("it was allocated with this layout");
        // SAFETY: `from_system` allocated `start` with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
    }
}

/// Large blocks by capacity, each with the time at which it was freed.
struct Cache {
    classes: BTreeMap<usize, VecDeque<(u64, Block)>>,
    bytes: usize,
    limit: usize,
    clock: u64,
}

impl Cache {
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let (_, block) = self.classes.get_mut(&capacity)?.pop_back()?;
        self.bytes -= capacity;
        Some(block)
    }

    fn put(&mut self, block: Block) {
        self.clock += 1;
        self.bytes += block.capacity;
        self.classes.entry(block.capacity).or_default().push_back((self.clock, block));
        // Classes round up by as much as a quarter.
        self.limit = self.limit.max(PEAK.load(Relaxed) / 4 * 5).min(CACHE_BYTES.end);
        self.shrink_to(self.limit);
    }

    /// Frees the blocks that have waited longest.
    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let waiting = self.classes.values_mut().filter(|blocks| !blocks.is_empty());
            let oldest = waiting.min_by_key(|blocks| blocks[0].0).and_then(VecDeque::pop_front);
            self.bytes -= oldest.expect("`bytes` counts the blocks").1.capacity;
        }
    }
}

/// Powers of two for small blocks, and four classes in each doubling for large ones.
#[inline]
fn capacity_for(bytes: usize) -> Option<usize> {
    if bytes <= SMALL {
        return Some(bytes.max(ALIGN).next_power_of_two());
    }
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 2))
}

#[inline]
fn small_class(capacity: usize) -> usize {
    (capacity / ALIGN).trailing_zeros() as usize
}

/// A block of at least `bytes`, or `None` if the system has none.
#[inline]
pub(crate) fn allocate(bytes: usize) -> Option<Block> {
    let capacity = capacity_for(bytes)?;
    let cached = match capacity {
        ..=SMALL => LOCAL.try_with(|local| local.borrow_mut()[small_class(capacity)].pop()).ok().flatten(),
        _ => SHARED.lock().take(capacity),
    };
    let block = cached.or_else(|| Block::from_system(capacity)).or_else(|| {
        empty_cache();
        Block::from_system(capacity)
    })?;
    let live = LIVE.fetch_add(bytes, Relaxed) + bytes;
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
    Some(block)
}

/// Takes back a block that was allocated for `bytes`.
#[inline]
pub(crate) fn release(block: Block, bytes: usize) {
    LIVE.fetch_sub(bytes, Relaxed);
    if block.capacity > SMALL {
        return SHARED.lock().put(block);
    }
    // While the thread is ending its cache is gone, and the block goes back to the system.
    let _ = LOCAL.try_with(|local| {
        let class = &mut local.borrow_mut()[small_class(block.capacity)];
        if class.len() * block.capacity < SMALL_CLASS_BYTES {
            class.push(block);
        }
    });
}

pub(crate) fn memory() -> Memory {
    Memory { live: LIVE.load(Relaxed), peak: PEAK.load(Relaxed), cached: SHARED.lock().bytes }
}

pub(crate) fn reset_peak() {
    PEAK.store(LIVE.load(Relaxed), Relaxed);
}

pub(crate) fn empty_cache() {
    SHARED.lock().shrink_to(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_request_and_wastes_at_most_a_quarter() {
        for bytes in (SMALL + 1..1 << 22).step_by(997) {
            assert!((bytes..=bytes + bytes / 4).contains(&capacity_for(bytes).unwrap()));
        }
        assert_eq!(capacity_for(usize::MAX), None);
    }

    #[test]
    fn the_cache_gives_back_the_newest_block_and_evicts_the_oldest() {
        let mut cache = Cache { classes: BTreeMap::new(), bytes: 0, limit: CACHE_BYTES.start, clock: 0 };
        let blocks = [8192, 16384, 8192].map(|capacity| Block::from_system(capacity).unwrap());
        let newest = blocks[2].start;
        blocks.into_iter().for_each(|block| cache.put(block));
        cache.shrink_to(8192);
        assert!(cache.take(16384).is_none());
        assert_eq!(cache.take(8192).unwrap().start, newest);
        assert_eq!(cache.bytes, 0);
    }
}
