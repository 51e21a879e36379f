//! Working memory that grows with a tensor's size. Rust's collections abort the process when memory runs out, so
//! kernels and file formats take such memory from here, and get an error instead.

use crate::{Result, allocator, error};

/// Less than this fits in the headroom that large allocations leave.
const SMALL: usize = 64 << 10;

/// An empty vector with room for `len` items.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let attempt = || {
        let mut items = Vec::new();
        (items.try_reserve_exact(len).is_ok() && (bytes <= SMALL || allocator::has_headroom())).then_some(items)
    };
    let after_freeing = || {
        allocator::empty_cache();
        attempt()
    };
    attempt().or_else(after_freeing).ok_or_else(|| error!(Memory, "cannot allocate {bytes} bytes of working memory"))
}

/// `len` copies of `value`.
pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut items = with_capacity(len)?;
    items.resize(len, value);
    Ok(items)
}

/// `items` as a vector.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = with_capacity(items.len())?;
    collected.extend(items);
    Ok(collected)
}

/// Fails unless `bytes` can be allocated now. Call it before code that allocates at most that much and cannot report a
/// failure, such as another library's.
pub fn check_room(bytes: usize) -> Result<()> {
    if bytes > SMALL {
        // An allocation that is never used could be optimised away.
        std::hint::black_box(with_capacity::<u8>(bytes)?);
    }
    Ok(())
}
