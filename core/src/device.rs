//! Where tensors live.

use crate::allocator;
use std::fmt;

/// Where a tensor's memory lives and its ops run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    #[default]
    Cpu,
}

/// The bytes of tensor memory on one device, over all threads.
///
/// A tensor of at most 16 bytes lies inside its handle and is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Held now by tensors and by values saved for backward.
    pub live: usize,
    /// The most that `live` has been since the start, or since [`Device::reset_peak_memory`]. Where several
    /// threads make tensors, it may be off by 64 KiB for each.
    pub peak: usize,
    /// Freed, and kept for reuse.
    pub cached: usize,
}

impl Device {
    /// How much memory tensors use on this device.
    pub fn memory(self) -> Memory {
        allocator::memory()
    }

    /// Makes [`Memory::peak`] start again from what is live now.
    pub fn reset_peak_memory(self) {
        allocator::reset_peak();
    }

    /// Gives the memory that is kept for reuse back to the system.
    pub fn empty_cache(self) {
        allocator::empty_cache();
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
        }
    }
}
