//! Where tensors live.

use crate::accelerator::{self, Accelerator};
use crate::{Error, Result, allocator, error};
use std::fmt;
use std::str::FromStr;

/// Where a tensor's memory lives and its ops run. It prints and parses as `cpu`, `cuda:0` or `meta`; `cuda` parses too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this number, counted from 0. It needs the `cuda` feature.
    Cuda(usize),
    /// No device: tensors have shapes and dtypes but no data, so ops cost no memory and next to no time. Reading a
    /// value is an error. `wengert::shape_only` builds a whole model here.
    Meta,
}

/// The bytes of tensor memory on one device, over all threads.
///
/// On the CPU, a tensor of at most 16 bytes is stored inline and is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Held now by tensors and by values saved for backward.
    pub live: usize,
    /// The maximum of `live` since the process started, or since [`Device::reset_peak_memory`]. If several threads
    /// create CPU tensors, it may be off by 64 KiB per thread.
    pub peak: usize,
    /// Freed, and kept for reuse. On the CPU each thread also keeps a few megabytes, which are not counted.
    pub cached: usize,
}

impl Device {
    /// How much memory tensors use on this device.
    pub fn memory(self) -> Memory {
        match self {
            Self::Cpu => allocator::memory(),
            _ => accelerator::of(self).map_or(accelerator::memory(0, 0, 0), Accelerator::memory),
        }
    }

    /// Resets [`Memory::peak`] to the current value of [`Memory::live`].
    pub fn reset_peak_memory(self) {
        match self {
            Self::Cpu => allocator::reset_peak(),
            _ => accelerator::of(self).map_or((), Accelerator::reset_peak_memory),
        }
    }

    /// Gives the [`cached`](Memory::cached) memory back to the system.
    pub fn empty_cache(self) {
        match self {
            Self::Cpu => allocator::empty_cache(),
            _ => accelerator::of(self).map_or((), Accelerator::empty_cache),
        }
    }

    /// Waits until this device has finished all queued work, and returns an error if any of that work failed.
    ///
    /// Reading a tensor's values also synchronizes. On the CPU this does nothing.
    pub fn synchronize(self) -> Result<()> {
        accelerator::of(self).map_or(Ok(()), Accelerator::synchronize)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
            Self::Meta => f.pad("meta"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let device = match name {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            "meta" => Some(Self::Meta),
            _ => name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda),
        };
        device.ok_or_else(|| error!(Value, "{name:?} is not a device; write `cpu`, `cuda` or, say, `cuda:1`"))
    }
}
