//! The caching allocator.
//!
//! Even a call to the driver's pool costs about as much as a launch. So a freed block is first kept in a free list, for
//! the next tensor of its size class. When sizes vary and the lists grow, they go back to the pool, which can split and
//! join blocks. There is one stream, so a block's next user runs after its last, and the block can be reused at once.

use crate::driver::Driver;
use rustc_hash::FxHashMap;
use wengert_core::{Device, Memory, Result, accelerator, error, size_class};

/// The smallest block, which is what the driver rounds to anyway.
const LEAST: usize = 512;

#[derive(Default)]
pub(crate) struct Heap {
    /// The free lists, by capacity.
    free: FxHashMap<usize, Vec<u64>>,
    /// The bytes in the free lists.
    cached: usize,
    live: usize,
    peak: usize,
    /// As `peak`, but never reset.
    record: usize,
}

/// The heap may hold one and a half times the most that was ever live, and this much more.
const SLACK: usize = 64 << 20;

/// From this size on there are 32 size classes per doubling, because a quarter of such a block is too much to waste.
const LARGE: usize = 64 << 20;

/// The size class of `len`. On overflow it is `usize::MAX`, which no GPU can allocate.
fn capacity(len: usize) -> usize {
    let class =
        if len < LARGE { size_class(len.max(LEAST)) } else { len.checked_next_multiple_of(1 << (len.ilog2() - 5)) };
    class.unwrap_or(usize::MAX)
}

impl Heap {
    /// A cached block, if there is one of the right size class.
    pub(crate) fn reuse(&mut self, len: usize) -> Option<u64> {
        let address = self.free.get_mut(&capacity(len))?.pop()?;
        self.cached -= capacity(len);
        Some(self.lend(address, len))
    }

    /// A new block.
    pub(crate) fn grow(&mut self, len: usize, driver: &mut dyn Driver, device: Device) -> Result<u64> {
        if (self.live + self.cached).saturating_add(len) > self.record + self.record / 2 + SLACK {
            self.flush(driver)?;
        }
        let mut address = driver.allocate(capacity(len))?;
        if address.is_none() {
            self.empty(driver)?;
            address = driver.allocate(capacity(len))?;
        }
        let live = self.live;
        address.map(|address| self.lend(address, len)).ok_or_else(|| {
            error!(
                Memory,
                "{device} has no room for {len} bytes beside the {live} that tensors hold; try a smaller batch, \
                 `autocast` or `checkpoint`"
            )
        })
    }

    fn lend(&mut self, address: u64, len: usize) -> u64 {
        self.live += len;
        self.peak = self.peak.max(self.live);
        self.record = self.record.max(self.live);
        address
    }

    pub(crate) fn release(&mut self, address: u64, len: usize) {
        self.live -= len;
        self.cached += capacity(len);
        self.free.entry(capacity(len)).or_default().push(address);
    }

    /// Returns the free lists to the pool.
    fn flush(&mut self, driver: &mut dyn Driver) -> Result<()> {
        self.cached = 0;
        self.free.drain().flat_map(|(_, blocks)| blocks).try_for_each(|address| driver.free(address))
    }

    /// Returns all free memory to the system.
    pub(crate) fn empty(&mut self, driver: &mut dyn Driver) -> Result<()> {
        self.flush(driver).and_then(|()| driver.trim())
    }

    /// `idle` bytes are in the pool.
    pub(crate) fn memory(&self, idle: usize) -> Memory {
        accelerator::memory(self.live, self.peak, self.cached + idle)
    }

    pub(crate) fn reset_peak(&mut self) {
        self.peak = self.live;
    }
}
