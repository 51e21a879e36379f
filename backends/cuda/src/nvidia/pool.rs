//! The driver's stream-ordered memory pool.

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUmemPool_attribute, CUmemPool_attribute::*, CUresult};

/// Memory that tensors leave free, because the libraries need some whenever they load a kernel.
const RESERVE: usize = 512 << 20;

pub(super) struct Pool {
    handle: sys::CUmemoryPool,
    stream: sys::CUstream,
    /// The GPU's memory in bytes.
    capacity: usize,
}

impl Pool {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn new(ordinal: i32, stream: sys::CUstream) -> Result<Self, DriverError> {
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: ordinal },
            win32SecurityAttributes: std::ptr::null_mut(),
            maxSize: 0,
            usage: 0,
            reserved: [0; _],
        };
        // By default, a pool gives up its free memory at every wait.
        let mut kept = u64::MAX;
        // SAFETY: the threshold is a `u64`. The pool is never destroyed.
        unsafe {
            let handle = cu::mem_pool::create(&properties)?;
            cu::mem_pool::set_attribute(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut kept).cast())?;
            Ok(Self { handle, stream, capacity: cu::mem_get_info()?.1 })
        }
    }

    fn bytes(&self, attribute: CUmemPool_attribute) -> Result<usize, DriverError> {
        let mut bytes = 0u64;
        // SAFETY: the attributes that count bytes are `u64`s.
        unsafe { cu::mem_pool::get_attribute(self.handle, attribute, (&raw mut bytes).cast()) }.map(|()| bytes as usize)
    }

    pub(super) fn allocate(&self, len: usize) -> Result<Option<u64>, DriverError> {
        if len > self.capacity {
            return Ok(None);
        }
        let before = self.bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        // SAFETY: the pool and the stream are never destroyed.
        let address = match unsafe { cu::mem_pool::alloc_async(self.handle, len, self.stream) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => return Ok(None),
            other => other?,
        };
        // Asking for the free memory is slow, so that waits until the pool has grown.
        if self.bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)? > before && cu::mem_get_info()?.0 < RESERVE {
            return self.free(address).and_then(|()| self.trim()).map(|()| None);
        }
        Ok(Some(address))
    }

    pub(super) fn free(&self, address: u64) -> Result<(), DriverError> {
        // SAFETY: all work that uses the block is earlier in the stream.
        unsafe { cu::free_async(address, self.stream) }
    }

    pub(super) fn idle(&self) -> Result<usize, DriverError> {
        Ok(self.bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)? - self.bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?)
    }

    pub(super) fn trim(&self) -> Result<(), DriverError> {
        // SAFETY: the pool and the stream are never destroyed.
        unsafe { cu::stream::synchronize(self.stream).and_then(|()| cu::mem_pool::trim_to(self.handle, 0)) }
    }
}
