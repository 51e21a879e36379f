//! Reference-counted bytes that can be written only through their last handle.

use crate::accelerator::{self, Accelerator};
use crate::allocator::{self, ALIGN, Block};
use crate::{Device, Result, ensure, error};
use std::num::NonZeroU64;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{self, AtomicU64, AtomicUsize, Ordering};

/// One element of any dtype fits in the handle, so scalars cost no allocation.
const INLINE: usize = 16;

/// Marks the length of a buffer on an accelerator, so that finding a buffer's device seldom follows a pointer.
const REMOTE: usize = 1 << (usize::BITS - 1);

/// Untyped memory. A clone is a snapshot: nobody can write to a buffer while it is shared.
pub struct Buffer {
    len: usize,
    place: Place,
}

/// `inline` if the buffer's `len` field is at most [`INLINE`], and `shared` otherwise.
#[derive(Clone, Copy)]
union Place {
    inline: [u64; INLINE / 8],
    shared: NonNull<Header>,
}

/// Lies just before the data, in the same block, unless an accelerator has the data.
struct Header {
    handles: AtomicUsize,
    stamp: AtomicU64,
    contested: bool,
    block: Block,
    remote: Option<Remote>,
    /// The device that a buffer without data reports.
    dataless: Option<Nominal>,
}

impl Header {
    /// The device of a buffer whose data does not follow this header.
    fn remote_device(&self) -> Device {
        match (self.remote, self.dataless) {
            (Some((accelerator, _)), _) => accelerator.device(),
            (_, Some(Nominal::Cuda(ordinal))) => Device::Cuda(ordinal.into()),
            (_, Some(Nominal::Meta)) => Device::Meta,
            _ => Device::Cpu,
        }
    }
}

/// A [`Device`] that is small enough for a [`Header`].
#[derive(Clone, Copy)]
enum Nominal {
    Cpu,
    Cuda(u8),
    Meta,
}

/// An accelerator, and an address there.
type Remote = (&'static dyn Accelerator, u64);

const _: () = assert!(size_of::<Header>() <= ALIGN);

// SAFETY: the counts are atomic, and the data is written only through a unique handle.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) const ZERO_BYTE: Self = Self { len: 1, place: Place { inline: [0; _] } };

    /// `len` bytes that hold arbitrary values.
    #[inline(always)]
    pub fn new(len: usize) -> Result<Self> {
        if len <= INLINE {
            return Ok(Self { len, place: Place { inline: [0; _] } });
        }
        Ok(Self { len, place: Place { shared: allocate(len, None, None)? } })
    }

    /// As [`new`](Self::new), on a device that is open.
    #[inline(always)]
    pub fn on(device: Device, len: usize) -> Result<Self> {
        if device == Device::Cpu { Self::new(len) } else { Self::on_accelerator(device, len) }
    }

    /// A buffer that has a size and reports `device`, but holds no data.
    pub fn dataless(device: Device, len: usize) -> Result<Self> {
        ensure!(len < REMOTE, Memory, "cannot allocate {len} bytes");
        let nominal = match device {
            Device::Cpu => Nominal::Cpu,
            Device::Cuda(ordinal) => Nominal::Cuda(ordinal.try_into().expect("a device is opened before it is used")),
            Device::Meta => Nominal::Meta,
        };
        Ok(Self { len: len | REMOTE, place: Place { shared: allocate(0, None, Some(nominal))? } })
    }

    /// Whether the data lies in main memory, where [`bytes`](Self::bytes) can reach it.
    #[inline(always)]
    pub fn is_local(&self) -> bool {
        self.len & REMOTE == 0
    }

    /// False for a [`dataless`](Self::dataless) buffer, which no kernel may be given.
    #[inline]
    pub fn has_data(&self) -> bool {
        self.is_local() || self.remote().is_some()
    }

    fn on_accelerator(device: Device, len: usize) -> Result<Self> {
        if device == Device::Meta {
            return Self::dataless(device, len);
        }
        let accelerator = accelerator::of(device).expect("a device is opened before it is used");
        let remote = (accelerator, accelerator.allocate(len)?);
        Ok(Self { len: len | REMOTE, place: Place { shared: allocate(0, Some(remote), None)? } })
    }

    #[inline]
    fn remote(&self) -> Option<Remote> {
        if self.len & REMOTE == 0 { None } else { self.header()?.remote }
    }

    /// Where the memory lives.
    #[inline]
    pub fn device(&self) -> Device {
        self.header().filter(|_| !self.is_local()).map_or(Device::Cpu, Header::remote_device)
    }

    /// Where the memory starts on its accelerator.
    ///
    /// # Panics
    /// If it is main memory.
    pub fn address(&self) -> u64 {
        self.remote().expect("the buffer is on an accelerator").1
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.len & !REMOTE
    }

    /// Some of the bytes, in new memory on another `device` that is open.
    pub fn moved_to(&self, device: Device, bytes: Range<usize>) -> Result<Self> {
        if device == Device::Meta {
            return Self::dataless(device, bytes.len());
        }
        self.check_has_data()?;
        let mut copy = Self::on(device, bytes.len())?;
        match (self.remote(), copy.remote()) {
            _ if bytes.is_empty() => {}
            (Some((source, from)), None) => source.download(from + bytes.start as u64, copy.bytes_mut())?,
            (None, Some((target, to))) => target.upload(&self.bytes()[bytes], to)?,
            (Some(_), Some((target, to))) => target.upload(self.moved_to(Device::Cpu, bytes)?.bytes(), to)?,
            (None, None) => copy.bytes_mut().copy_from_slice(&self.bytes()[bytes]),
        }
        Ok(copy)
    }

    /// Refuses a buffer without data.
    #[inline]
    pub fn check_has_data(&self) -> Result<()> {
        ensure!(
            self.has_data(),
            Device,
            "the tensor has a shape but no data: it comes from the meta device, from a shape-only run, or from inside a `vmap`"
        );
        Ok(())
    }

    #[inline]
    fn shared(&self) -> Option<NonNull<Header>> {
        // SAFETY: `new` chose the field by the length.
        if self.len > INLINE { Some(unsafe { self.place.shared }) } else { None }
    }

    #[inline]
    fn header(&self) -> Option<&Header> {
        // SAFETY: this handle keeps the header alive.
        self.shared().map(|header| unsafe { header.as_ref() })
    }

    /// Whether no other handle shares the memory.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.header().is_none_or(|header| header.handles.load(Ordering::Acquire) == 1)
    }

    /// Whether both are handles on the same memory.
    #[inline]
    pub fn shares_memory(&self, other: &Self) -> bool {
        self.shared().is_some_and(|header| other.shared() == Some(header))
    }

    /// The contents, aligned for any dtype.
    ///
    /// # Panics
    /// If they are not in main memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        assert!(self.len & REMOTE == 0, "the buffer is in main memory");
        // SAFETY: `len` initialised bytes lie in the handle or follow the header, and none is written while this handle
        // is borrowed.
        unsafe {
            let start = self.shared().map_or(NonNull::from(&self.place).cast(), |header| header.cast().add(ALIGN));
            std::slice::from_raw_parts(start.as_ptr(), self.len)
        }
    }

    /// Readies the contents for a write: they lose their [stamp](Self::stamp).
    ///
    /// # Panics
    /// If the buffer is shared.
    #[inline(always)]
    pub(crate) fn claim(&mut self) {
        assert!(self.is_unique(), "a shared buffer is never written");
        if let Some(header) = self.header() {
            header.stamp.store(0, Ordering::Relaxed);
        }
    }

    /// The contents, to write. They lose their [stamp](Self::stamp).
    ///
    /// # Panics
    /// If the buffer is shared, or not in main memory.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.len & REMOTE == 0, "the buffer is in main memory");
        self.claim();
        // SAFETY: as in `bytes`, and this is the only handle.
        unsafe {
            let Some(header) = self.shared() else {
                return &mut bytemuck::bytes_of_mut(&mut self.place.inline)[..self.len];
            };
            std::slice::from_raw_parts_mut(header.cast().add(ALIGN).as_ptr(), self.len)
        }
    }

    /// Moves this handle to a copy of its own if the memory is shared.
    #[inline]
    pub fn make_unique(&mut self) -> Result<()> {
        if self.is_unique() { Ok(()) } else { self.move_to_copy() }
    }

    fn move_to_copy(&mut self) -> Result<()> {
        if !self.has_data() {
            return Self::dataless(self.device(), self.size()).map(|own| *self = own);
        }
        let mut copy = Self::on(self.device(), self.size())?;
        match self.remote() {
            None => copy.bytes_mut().copy_from_slice(self.bytes()),
            Some(_) if self.size() == 0 => {}
            Some((accelerator, from)) => accelerator.duplicate(from, copy.address(), self.size())?,
        }
        if let Some(mut header) = copy.shared() {
            // SAFETY: `copy` is the only handle.
            unsafe { header.as_mut().contested = true };
        }
        *self = copy;
        Ok(())
    }

    /// Whether this buffer was made because a write found its predecessor shared. Such a buffer is likely to be
    /// written again, so whoever keeps a small part of it should copy that part.
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.header().is_some_and(|header| header.contested)
    }

    /// A number that identifies the present contents, if [`new_stamp`](Self::new_stamp) gave them one.
    pub fn stamp(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.header()?.stamp.load(Ordering::Relaxed))
    }

    /// Gives the contents a stamp that no others have, unless they have one or lie in the handle.
    pub fn new_stamp(&self) -> Option<NonZeroU64> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let stamp = NEXT.fetch_add(1, Ordering::Relaxed);
        self.header()?.stamp.compare_exchange(0, stamp, Ordering::Relaxed, Ordering::Relaxed).ok()?;
        NonZeroU64::new(stamp)
    }
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Self {
        if let Some(header) = self.header() {
            header.handles.fetch_add(1, Ordering::Relaxed);
        }
        Self { len: self.len, place: self.place }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let (Some(pointer), Some(header)) = (self.shared(), self.header()) else { return };
        if self.is_unique() || header.handles.fetch_sub(1, Ordering::Release) == 1 {
            atomic::fence(Ordering::Acquire);
            // SAFETY: this was the last handle.
            unsafe { release(pointer, self.size()) };
        }
    }
}

#[inline]
fn allocate(len: usize, remote: Option<Remote>, dataless: Option<Nominal>) -> Result<NonNull<Header>> {
    let block = allocator::allocate(len).ok_or_else(move || error!(Memory, "cannot allocate {len} bytes"))?;
    let header = block.header().cast::<Header>();
    // SAFETY: the block has aligned room for a header, and nothing else refers to it.
    unsafe { header.write(Header { handles: 1.into(), stamp: 0.into(), contested: false, block, remote, dataless }) };
    Ok(header)
}

/// Out of line, so that dropping a handle is little code.
///
/// # Safety
/// No handle is left.
#[inline(never)]
unsafe fn release(header: NonNull<Header>, len: usize) {
    // SAFETY: nothing else refers to the header, so it can be moved out.
    let Header { block, remote, dataless, .. } = unsafe { header.read() };
    allocator::release(block, if remote.is_some() || dataless.is_some() { 0 } else { len });
    if let Some((accelerator, address)) = remote {
        accelerator.release(address, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_its_contents_when_the_original_is_written() {
        for len in [1, INLINE, INLINE + 1, 100_000] {
            let mut buffer = Buffer::new(len).unwrap();
            buffer.bytes_mut().fill(7);
            let snapshot = buffer.clone();
            buffer.make_unique().unwrap();
            buffer.bytes_mut()[0] = 8;
            assert_eq!((snapshot.bytes()[0], buffer.bytes()[0]), (7, 8));
            assert_eq!(snapshot.bytes()[1..], buffer.bytes()[1..]);
            assert_eq!(buffer.is_contested(), len > INLINE);
        }
    }

    #[test]
    fn a_write_takes_the_stamp_away() {
        let mut buffer = Buffer::new(100).unwrap();
        let stamp = buffer.new_stamp();
        assert!(stamp.is_some() && buffer.clone().stamp() == stamp && buffer.new_stamp().is_none());
        buffer.bytes_mut();
        assert_eq!(buffer.stamp(), None);
    }
}
