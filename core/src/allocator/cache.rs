//! The cache of large blocks, shared by all threads.

use super::{ALIGN, Block, CACHING, has_headroom};
use std::alloc::{self, Layout};
use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;

/// Bounds on the cached bytes: the cache may always keep `start`, and never keeps more than `end`.
const FREE_BYTES: std::ops::Range<usize> = 16 << 20..2 << 30;
/// Huge pages take far fewer faults to fill, and far fewer TLB entries to walk.
const HUGE_PAGE: usize = 2 << 20;

/// The capacity of a block that holds `bytes`, which must be at least 4. There are four size classes per doubling.
pub fn size_class(bytes: usize) -> Option<usize> {
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 2))
}

/// The layout over-allocates so that a block can be aligned by hand: the system zeroes large allocations lazily only at
/// its default alignment.
fn layout(capacity: usize) -> Option<Layout> {
    Layout::from_size_align(capacity.checked_add(ALIGN + alignment(capacity))?, 8).ok()
}

/// The alignment of a block's header.
#[inline]
pub(super) fn alignment(capacity: usize) -> usize {
    if CACHING && cfg!(target_os = "linux") && capacity >= HUGE_PAGE { HUGE_PAGE } else { ALIGN }
}

#[cold]
fn from_system(capacity: usize) -> Option<Block> {
    // SAFETY: the layout's size is not zero.
    let block = Block { start: NonNull::new(unsafe { alloc::alloc_zeroed(layout(capacity)?) })?, capacity };
    if !has_headroom() {
        to_system(block);
        return None;
    }
    #[cfg(target_os = "linux")]
    if capacity >= HUGE_PAGE {
        let len = capacity / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies in this block, and the advice does not change its contents.
        unsafe { libc::madvise(block.header().as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
    Some(block)
}

fn to_system(Block { start, capacity }: Block) {
    // SAFETY: `from_system` allocated `start` with this layout.
    unsafe { alloc::dealloc(start.as_ptr(), layout(capacity).expect("it was allocated")) }
}

/// Free blocks by capacity, each with the time at which it was freed.
pub(super) struct Cache {
    classes: BTreeMap<usize, VecDeque<(u64, Block)>>,
    pub free: usize,
    lent: usize,
    most_lent: usize,
    clock: u64,
}

impl Cache {
    pub(super) const fn new() -> Self {
        Self { classes: BTreeMap::new(), free: 0, lent: 0, most_lent: 0, clock: 0 }
    }

    /// A block of at least `bytes`. If a new block would take the footprint more than a third past the peak usage, a
    /// cached block of up to twice the size is reused, or else the least recently used blocks are freed first.
    pub(super) fn take(&mut self, bytes: usize) -> Option<Block> {
        let capacity = size_class(bytes)?;
        let block = self.reuse(capacity, capacity).or_else(|| {
            let lent = self.lent.checked_add(capacity)?;
            let most = self.most_lent.max(lent);
            let room = (most - lent).saturating_add(most / 3).max(FREE_BYTES.start);
            let larger = if self.free > room { self.reuse(capacity, capacity.saturating_mul(2)) } else { None };
            larger.or_else(|| self.grow(capacity, room)).or_else(|| self.grow(capacity, 0))
        })?;
        self.lent += block.capacity;
        self.most_lent = self.most_lent.max(self.lent);
        Some(block)
    }

    /// The most recently freed block of the smallest size class in `least..=most` that has one.
    fn reuse(&mut self, least: usize, most: usize) -> Option<Block> {
        let (_, block) = self.classes.range_mut(least..=most).find_map(|(_, blocks)| blocks.pop_back())?;
        self.free -= block.capacity;
        Some(block)
    }

    fn grow(&mut self, capacity: usize, keep: usize) -> Option<Block> {
        self.shrink_to(keep);
        from_system(capacity)
    }

    /// Takes back a block that [`take`](Self::take) gave.
    pub(super) fn put(&mut self, block: Block) {
        self.clock += 1;
        (self.free, self.lent) = (self.free + block.capacity, self.lent - block.capacity);
        self.classes.entry(block.capacity).or_default().push_back((self.clock, block));
        self.shrink_to(FREE_BYTES.end);
    }

    /// Frees the least recently used blocks until at most `bytes` are cached.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        while self.free > bytes {
            let waiting = self.classes.values_mut().filter(|blocks| !blocks.is_empty());
            let oldest = waiting.min_by_key(|blocks| blocks[0].0).and_then(VecDeque::pop_front);
            let (_, block) = oldest.expect("`free` counts the blocks");
            self.free -= block.capacity;
            to_system(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn use_at_once(cache: &mut Cache, sizes: &[usize]) -> Vec<NonNull<u8>> {
        let blocks: Vec<_> = sizes.iter().map(|&bytes| cache.take(bytes).unwrap()).collect();
        let starts = blocks.iter().map(|block| block.start).collect();
        blocks.into_iter().for_each(|block| cache.put(block));
        starts
    }

    #[test]
    fn a_class_holds_its_request_and_wastes_at_most_a_quarter() {
        for bytes in (4097..1 << 22).step_by(997) {
            assert!((bytes..=bytes + bytes / 4).contains(&size_class(bytes).unwrap()));
        }
        assert_eq!(size_class(usize::MAX), None);
    }

    #[test]
    fn the_newest_block_is_reused_and_the_oldest_freed() {
        let mut cache = Cache::new();
        let newest = use_at_once(&mut cache, &[8192, 16384, 8192])[2];
        cache.shrink_to(8192);
        assert_eq!((use_at_once(&mut cache, &[8192]), cache.free), (vec![newest], 8192));
        cache.shrink_to(0);
    }

    #[test]
    fn changing_sizes_do_not_pile_up() {
        let mut cache = Cache::new();
        for size in (16..=64).chain((16..=64).rev()) {
            use_at_once(&mut cache, &[size * MIB; 4]);
            assert!(cache.free <= 4 * 64 * MIB / 3 * 4 + 3, "{} MiB are kept", cache.free / MIB);
        }
        cache.shrink_to(0);
    }

    #[test]
    fn a_loop_over_shrinking_sizes_stops_asking_the_system() {
        let mut cache = Cache::new();
        let mut step = || {
            let mut starts = [32, 16, 8, 4].map(|size| use_at_once(&mut cache, &[size * MIB; 3])).concat();
            starts.sort();
            starts.dedup();
            (starts, cache.free)
        };
        let steps: Vec<_> = (0..6).map(|_| step()).collect();
        assert_eq!(steps[4], steps[5]);
        cache.shrink_to(0);
    }
}
