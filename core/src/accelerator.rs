//! Back ends with memory of their own, and which of them are open.

use crate::{Backend, DType, Device, Memory, Result, error};
use once_cell::sync::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A back end with memory of its own, which is referred to by address. Calls take effect in order, but may do so after
/// they have returned.
pub trait Accelerator: Backend + Send {
    /// Allocates `len` uninitialised bytes, and returns their address.
    fn allocate(&self, len: usize) -> Result<u64>;

    /// Frees a block that [`allocate`](Self::allocate) returned for the same `len`.
    fn release(&self, address: u64, len: usize);

    /// Copies `len` bytes from device to device.
    fn duplicate(&self, from: u64, to: u64, len: usize) -> Result<()>;

    /// Copies `bytes` from the host to the device.
    fn upload(&self, bytes: &[u8], to: u64) -> Result<()>;

    /// Copies from the device to the host, once all earlier work is done. An error of that work stays pending.
    fn download(&self, from: u64, bytes: &mut [u8]) -> Result<()>;

    /// See [`Device::synchronize`].
    fn synchronize(&self) -> Result<()>;

    /// The hardware's name, and the versions of the libraries that it uses.
    fn describe(&self) -> Result<String>;

    /// Loads the library that connects the devices of several processes. If `is_first`, it gives a new id for
    /// [`connect`](Self::connect), and otherwise zeros.
    fn prepare_to_connect(&self, is_first: bool) -> Result<GroupId>;

    /// Connects this device, as `rank`, with those of the other processes that pass this `id`. It waits for them all.
    fn connect(&self, id: &GroupId, rank: usize, size: usize) -> Result<()>;

    /// Queues a collective on the `len` bytes at `from`, with its result at `to`. The device is connected.
    fn collective(&self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()>;

    /// See [`Device::memory`].
    fn memory(&self) -> Memory;

    /// See [`Device::reset_peak_memory`].
    fn reset_peak_memory(&self);

    /// See [`Device::empty_cache`].
    fn empty_cache(&self);
}

/// The token by which the processes of one job find each other.
pub type GroupId = [u8; 128];

/// What connected devices do together.
#[derive(Clone, Copy, Debug)]
pub enum Collective {
    /// Each gets the bytes of this rank.
    Broadcast(usize),
    /// Each gets the bytes of all, in the order of their ranks.
    AllGather,
    /// Each gets the sum of all, as elements of this dtype, which is `f32` or `f64`.
    Sum(DType),
}

/// The back end of each GPU that has been used.
static GPUS: [OnceCell<Box<dyn Accelerator>>; 256] = [const { OnceCell::new() }; _];

fn slot(device: Device) -> Option<&'static OnceCell<Box<dyn Accelerator>>> {
    if let Device::Cuda(ordinal) = device { GPUS.get(ordinal) } else { None }
}

/// The back end of a GPU that is open.
pub fn of(device: Device) -> Option<&'static dyn Accelerator> {
    slot(device)?.get().map(Box::as_ref)
}

/// The back end of a GPU. `start` creates it if the GPU is not open yet.
pub fn open(device: Device, start: impl FnOnce() -> Result<Box<dyn Accelerator>>) -> Result<&'static dyn Accelerator> {
    let missing = || error!(Device, "there is no {device}; at most {} GPUs are used", GPUS.len());
    slot(device).ok_or_else(missing)?.get_or_try_init(start).map(Box::as_ref)
}

/// Builds the result of [`Accelerator::memory`].
pub fn memory(live: usize, peak: usize, cached: usize) -> Memory {
    Memory { live, peak, cached }
}

/// A setting that is on or off for every GPU and every thread.
pub struct Switch(AtomicBool);

impl Switch {
    /// Whether it is on.
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Turns it on or off.
    pub fn set(&self, on: bool) {
        self.0.store(on, Relaxed);
    }
}

/// Whether products and convolutions may round `f32` factors to TF32.
pub static TF32: Switch = Switch(AtomicBool::new(false));

/// Whether convolutions may use cuDNN.
pub static CUDNN: Switch = Switch(AtomicBool::new(true));
