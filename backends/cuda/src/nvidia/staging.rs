//! Uploads that do not wait for the GPU.
//!
//! The driver may wait for the stream before it copies from pageable memory. So bytes go through one of two pinned
//! buffers, and the host waits only if it fills both before the GPU has read the first.

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys;

const CAPACITY: usize = 32 << 20;

pub(super) struct Staging {
    stream: sys::CUstream,
    /// The pinned buffers, each with an event that is recorded after the copies out of it. The first is being filled.
    buffers: [(*mut u8, sys::CUevent); 2],
    filled: usize,
}

impl Staging {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn new(stream: sys::CUstream) -> Result<Self, DriverError> {
        let buffer = || {
            // SAFETY: the memory is never freed, and is written before it is read.
            let start = unsafe { cu::malloc_host(CAPACITY, 0) }?;
            Ok((start.cast(), cu::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?))
        };
        Ok(Self { stream, buffers: [buffer()?, buffer()?], filled: 0 })
    }

    pub(super) fn upload(&mut self, bytes: &[u8], to: u64) -> Result<(), DriverError> {
        for (chunk, to) in bytes.chunks(CAPACITY).zip((to..).step_by(CAPACITY)) {
            // SAFETY: the chunk goes to a part of the buffer that has room for it, and that no queued copy reads.
            unsafe {
                if self.filled + chunk.len() > CAPACITY {
                    cu::event::record(self.buffers[0].1, self.stream)?;
                    cu::event::synchronize(self.buffers[1].1)?;
                    self.buffers.swap(0, 1);
                    self.filled = 0;
                }
                let staged = self.buffers[0].0.add(self.filled);
                staged.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
                self.filled = (self.filled + chunk.len()).next_multiple_of(256);
                cu::memcpy_htod_async(to, std::slice::from_raw_parts(staged, chunk.len()), self.stream)?;
            }
        }
        Ok(())
    }
}
