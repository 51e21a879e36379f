//! Back ends with memory of their own, and which of them are open.

use crate::{Backend, Device, Memory, Result, error};
use once_cell::sync::OnceCell;

/// A back end with memory of its own, which addresses name. It works through its calls in order, but may do so after
/// they have returned.
pub trait Accelerator: Backend + Send {
    /// The address of `len` bytes that hold arbitrary values.
    fn allocate(&self, len: usize) -> Result<u64>;

    /// Takes back what [`allocate`](Self::allocate) gave for `len`.
    fn release(&self, address: u64, len: usize);

    /// Copies some bytes within its memory.
    fn duplicate(&self, from: u64, to: u64, len: usize) -> Result<()>;

    /// Copies some bytes into its memory.
    fn upload(&self, bytes: &[u8], to: u64) -> Result<()>;

    /// Copies out of its memory, once all earlier work is done. An error of that work stays to be reported.
    fn download(&self, from: u64, bytes: &mut [u8]) -> Result<()>;

    /// See [`Device::synchronize`].
    fn synchronize(&self) -> Result<()>;

    /// See [`Device::memory`].
    fn memory(&self) -> Memory;

    /// See [`Device::reset_peak_memory`].
    fn reset_peak_memory(&self);

    /// See [`Device::empty_cache`].
    fn empty_cache(&self);
}

/// The back end of each GPU that has been used.
static GPUS: [OnceCell<Box<dyn Accelerator>>; 64] = [const { OnceCell::new() }; _];

fn slot(device: Device) -> Option<&'static OnceCell<Box<dyn Accelerator>>> {
    if let Device::Cuda(ordinal) = device { GPUS.get(ordinal) } else { None }
}

/// The back end of a GPU that is open.
pub fn of(device: Device) -> Option<&'static dyn Accelerator> {
    slot(device)?.get().map(Box::as_ref)
}

/// The back end of a GPU, which `start` makes if it is not open yet.
pub fn open(device: Device, start: impl FnOnce() -> Result<Box<dyn Accelerator>>) -> Result<&'static dyn Accelerator> {
    let missing = || error!(Device, "there is no {device}; at most {} GPUs are used", GPUS.len());
    slot(device).ok_or_else(missing)?.get_or_try_init(start).map(Box::as_ref)
}

/// Makes the answer of [`Accelerator::memory`].
pub fn memory(live: usize, peak: usize, cached: usize) -> Memory {
    Memory { live, peak, cached }
}
