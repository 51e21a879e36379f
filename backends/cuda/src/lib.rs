//! The CUDA back end.
//!
//! - `primitives` turns each call of [`Backend`](wengert_core::Backend) into launches of the kernels in `kernels/`.
//! - `stream` compiles kernels on first use and queues them, `heap` caches memory, and `fault` reports their errors.
//! - [`driver`] is the interface under all of that, and [`nvidia`] implements it.

mod arguments;
pub mod driver;
mod fault;
mod heap;
pub mod nvidia;
mod primitives;
mod source;
mod stream;
mod tables;
mod walk;

use driver::Driver;
use fault::Faults;
use heap::Heap;
use parking_lot::Mutex;
use stream::Stream;
use tables::Tables;
use wengert_core::accelerator::{self, Accelerator, Collective, GroupId};
use wengert_core::{Device, Memory, Result, error};

/// One GPU. Lock order: `tables`, `heap`, then `stream`.
struct Cuda {
    ordinal: usize,
    /// The compute capability, such as 90.
    capability: i32,
    tables: Tables,
    heap: Mutex<Heap>,
    stream: Mutex<Stream>,
    faults: Faults,
    /// The address of [`COUNTERS`] `u32`s, which are zero between kernels.
    counters: u64,
}

const COUNTERS: usize = 4096;

/// How many GPUs can be used. Without the driver, NVRTC or cuBLAS there are none.
pub fn device_count() -> usize {
    let open = (0..).take_while(|&ordinal| accelerator::of(Device::Cuda(ordinal)).is_some()).count();
    open.max(nvidia::device_count().unwrap_or(0))
}

/// The back end of a GPU, which is started on first use and runs until the process ends.
pub fn open(ordinal: usize) -> Result<&'static dyn Accelerator> {
    open_with(ordinal, || Ok(Box::new(nvidia::Gpu::open(ordinal)?)))
}

/// As [`open`], on the driver that `start` gives.
pub fn open_with(ordinal: usize, start: impl FnOnce() -> Result<Box<dyn Driver>>) -> Result<&'static dyn Accelerator> {
    accelerator::open(Device::Cuda(ordinal), || {
        let mut driver = start()?;
        let (faults, counters) = (Faults::new(&mut *driver)?, permanent_zeros(&mut *driver, 4 * COUNTERS)?);
        let (capability, stream) = (driver.capability(), Mutex::new(Stream::new(driver)));
        Ok(Box::new(Cuda {
            ordinal,
            capability,
            tables: Tables::default(),
            heap: Mutex::default(),
            stream,
            faults,
            counters,
        }))
    })
}

/// The address of `len` zero bytes that are never freed.
fn permanent_zeros(driver: &mut dyn Driver, len: usize) -> Result<u64> {
    let address = driver.allocate(len)?.ok_or_else(|| error!(Memory, "the GPU's memory is full"))?;
    driver.upload(&vec![0; len], address).map(|()| address)
}

impl Cuda {
    /// Calls the driver, after launching any pending optimizer steps.
    fn drive<T>(&self, call: impl FnOnce(&mut dyn Driver) -> Result<T>) -> Result<T> {
        call(self.stream.lock().driver()?)
    }
}

impl Accelerator for Cuda {
    fn allocate(&self, len: usize) -> Result<u64> {
        let mut heap = self.heap.lock();
        heap.reuse(len).map_or_else(|| self.drive(|driver| heap.grow(len, driver, Device::Cuda(self.ordinal))), Ok)
    }

    fn release(&self, address: u64, len: usize) {
        self.heap.lock().release(address, len);
    }

    fn duplicate(&self, from: u64, to: u64, len: usize) -> Result<()> {
        self.drive(|driver| driver.duplicate(from, to, len))
    }

    fn upload(&self, bytes: &[u8], to: u64) -> Result<()> {
        self.drive(|driver| driver.upload(bytes, to))
    }

    fn download(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.drive(|driver| driver.download(from, bytes))
    }

    fn synchronize(&self) -> Result<()> {
        self.drive(|driver| self.faults.report(driver))
    }

    fn describe(&self) -> Result<String> {
        self.drive(|driver| driver.describe())
    }

    fn prepare_to_connect(&self, is_first: bool) -> Result<GroupId> {
        self.drive(|driver| driver.prepare_to_connect(is_first))
    }

    fn connect(&self, id: &GroupId, rank: usize, size: usize) -> Result<()> {
        self.drive(|driver| driver.connect(id, rank, size))
    }

    fn collective(&self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()> {
        self.drive(|driver| driver.collective(collective, from, to, len))
    }

    fn memory(&self) -> Memory {
        self.heap.lock().memory(self.stream.lock().idle_memory())
    }

    fn reset_peak_memory(&self) {
        self.heap.lock().reset_peak();
    }

    fn empty_cache(&self) {
        self.tables.clear();
        let mut heap = self.heap.lock();
        // A driver that cannot free memory has failed for good, and says so again at the next call.
        self.drive(|driver| heap.empty(driver)).ok();
    }
}
