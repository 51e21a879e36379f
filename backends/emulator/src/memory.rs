//! The emulated GPU's memory.

use std::collections::BTreeMap;
use wengert_core::{Element, Scalar};

/// The size of the inaccessible guard region on each side of a block's pages. A multiple of any page size.
const GUARD: usize = 1 << 16;
/// The bytes at the start of a new block that are filled with NaN. The rest takes no real memory until it is touched.
const POISONED: usize = 1 << 26;

pub(crate) struct Memory {
    /// The length at each address.
    blocks: BTreeMap<u64, usize>,
    room: usize,
}

/// The length of the mapping around a block, and the block's offset in it. The block ends as near the guard as its
/// alignment allows.
fn mapping(len: usize) -> (usize, usize) {
    let pages = len.next_multiple_of(GUARD);
    (pages + 2 * GUARD, GUARD + pages - len.next_multiple_of(256))
}

impl Memory {
    pub(crate) fn new(room: usize) -> Self {
        Self { blocks: BTreeMap::new(), room }
    }

    pub(crate) fn allocate(&mut self, len: usize) -> Option<u64> {
        self.room = self.room.checked_sub(len)?;
        let ((total, start), flags) = (mapping(len), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: all that is touched lies in the new mapping.
        let address = unsafe {
            let base = libc::mmap(std::ptr::null_mut(), total, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(base, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(base.add(GUARD), total - 2 * GUARD, libc::PROT_READ | libc::PROT_WRITE), 0);
            base.add(start).write_bytes(0xff, len.min(POISONED));
            base.add(start) as u64
        };
        self.blocks.insert(address, len);
        Some(address)
    }

    pub(crate) fn free(&mut self, address: u64) {
        let len = self.blocks.remove(&address).expect("only a block is freed");
        let (total, start) = mapping(len);
        self.room += len;
        // SAFETY: `allocate` made this mapping.
        unsafe { libc::munmap((address - start as u64) as *mut _, total) };
    }

    /// # Panics
    /// If `len` is zero, or the bytes do not lie in one block.
    pub(crate) fn bytes(&mut self, address: u64, len: usize) -> &mut [u8] {
        let block = self.blocks.range(..=address).next_back();
        assert!(len > 0 && block.is_some_and(|(&start, &own)| address + len as u64 <= start + own as u64));
        // SAFETY: the bytes lie in a block, and no kernel runs while this memory is borrowed.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u8, len) }
    }

    /// The element `offset` elements after `address`.
    pub(crate) fn read<T: Element>(&mut self, address: u64, offset: usize) -> Scalar {
        let bytes = self.bytes(address + (offset * size_of::<T>()) as u64, size_of::<T>());
        T::from_stored(*bytemuck::from_bytes(bytes)).to_scalar()
    }

    pub(crate) fn write<T: Element>(&mut self, address: u64, offset: usize, value: Scalar) {
        let bytes = self.bytes(address + (offset * size_of::<T>()) as u64, size_of::<T>());
        bytes.copy_from_slice(bytemuck::bytes_of(&value.to::<T>()));
    }
}
