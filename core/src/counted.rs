//! A reference-counted pointer for what every op makes and drops: tensors, storages and nodes.
//!
//! It is `Arc` with two differences, which together halve the cost of a small op. Its memory comes from the thread's
//! own free lists, and both counts share one word, so that the only handle drops its value with no atomic write.

use crate::allocator::free_list::{self, Purpose};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const STRONG: u64 = 1;
const WEAK: u64 = 1 << 32;
/// The strong handles together count as one weak handle.
const ALONE: u64 = STRONG + WEAK;
/// The top bit of each count, which leaves room for racing threads before a count could wrap.
const TOO_MANY: u64 = (STRONG | WEAK) << 31;

/// A value with its counts.
#[repr(C)]
pub struct Slot<T: ?Sized> {
    counts: AtomicU64,
    value: ManuallyDrop<T>,
}

/// A shared handle on a value.
pub struct Counted<T: ?Sized>(NonNull<Slot<T>>, PhantomData<T>);

/// A handle that does not keep the value alive.
pub struct Weak<T>(NonNull<Slot<T>>);

// SAFETY: as for `Arc`: any thread may read the value, and any may drop it.
unsafe impl<T: ?Sized + Send + Sync> Send for Counted<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for Counted<T> {}
// SAFETY: as for `Counted`, which it can become.
unsafe impl<T: Send + Sync> Send for Weak<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync> Sync for Weak<T> {}

impl<T: ?Sized> Unpin for Counted<T> {}

#[inline]
fn count_up(counts: &AtomicU64, unit: u64) {
    if counts.fetch_add(unit, Relaxed) & TOO_MANY != 0 {
        std::process::abort();
    }
}

/// Gives up a weak handle on a slot of `size` bytes, and frees the slot if that was the last handle of any kind.
///
/// # Safety
/// The caller has such a handle.
unsafe fn release_weak(counts: NonNull<AtomicU64>, size: usize) {
    // SAFETY: the handle keeps the slot allocated, and the counts are its first field.
    unsafe {
        if counts.as_ref().fetch_sub(WEAK, Release) == WEAK {
            fence(Acquire);
            free_list::put(Purpose::Handle, size, counts.cast());
        }
    }
}

impl<T> Counted<T> {
    /// The first handle on the result of `make`. Taking a closure lets a large value be constructed in place.
    #[inline(always)]
    pub fn new(make: impl FnOnce() -> T) -> Self {
        const { assert!(size_of::<Slot<T>>() <= free_list::LARGEST && align_of::<T>() <= free_list::ALIGN) };
        let slot = free_list::take(Purpose::Handle, size_of::<Slot<T>>()).cast::<Slot<T>>();
        // SAFETY: the block is large and aligned enough, and nothing else refers to it.
        unsafe { slot.write(Slot { counts: ALONE.into(), value: ManuallyDrop::new(make()) }) };
        Self(slot, PhantomData)
    }

    /// A weak handle on the same value.
    pub fn downgrade(this: &Self) -> Weak<T> {
        count_up(this.counts(), WEAK);
        Weak(this.0)
    }
}

impl<T: ?Sized> Counted<T> {
    #[inline]
    fn counts(&self) -> &AtomicU64 {
        // SAFETY: this handle keeps the slot allocated.
        unsafe { &(*self.0.as_ptr()).counts }
    }

    /// An id that no other live value has.
    #[inline]
    pub fn id(this: &Self) -> usize {
        this.0.addr().get()
    }

    /// Whether there is no other handle, strong or weak.
    #[inline]
    pub fn is_unique(this: &Self) -> bool {
        this.counts().load(Acquire) == ALONE
    }

    /// The value to change, if there is no other handle.
    #[inline]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        // SAFETY: nothing else can reach the value.
        Self::is_unique(this).then(|| unsafe { &mut *this.0.as_mut().value })
    }

    /// For [`unsize!`](crate::unsize).
    #[doc(hidden)]
    #[inline]
    pub fn into_raw(this: Self) -> NonNull<Slot<T>> {
        ManuallyDrop::new(this).0
    }

    /// For [`unsize!`](crate::unsize).
    ///
    /// # Safety
    /// `slot` comes from [`into_raw`](Self::into_raw), and is not used again.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_raw(slot: NonNull<Slot<T>>) -> Self {
        Self(slot, PhantomData)
    }

    /// # Safety
    /// This was the last strong handle; with `alone`, the last of any kind.
    #[inline]
    unsafe fn destroy(&mut self, alone: bool) {
        // SAFETY: the caller's contract. Weak handles read only the counts, and the slot stays allocated because the
        // strong handles still count as one weak handle.
        unsafe {
            let size = size_of_val(self.0.as_ref());
            ManuallyDrop::drop(&mut (*self.0.as_ptr()).value);
            if alone { free_list::put(Purpose::Handle, size, self.0.cast()) } else { release_weak(self.0.cast(), size) }
        }
    }
}

/// Turns a [`Counted`] value into a counted trait object.
#[macro_export]
macro_rules! unsize {
    ($counted:expr) => {{
        let slot = $crate::Counted::into_raw($counted);
        // SAFETY: `slot` has just come from `into_raw`.
        unsafe { $crate::Counted::from_raw(slot) }
    }};
}

impl<T: ?Sized> std::ops::Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this handle keeps the value alive.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T: ?Sized> Clone for Counted<T> {
    #[inline]
    fn clone(&self) -> Self {
        count_up(self.counts(), STRONG);
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Drop for Counted<T> {
    // Every `?` in an op drops tensors, so inlining this would multiply the code to compile.
    #[inline(never)]
    fn drop(&mut self) {
        let mut counts = self.counts().load(Acquire);
        if counts != ALONE {
            counts = self.counts().fetch_sub(STRONG, Release);
            if counts % WEAK != STRONG {
                return;
            }
            fence(Acquire);
        }
        // SAFETY: `counts` held one strong handle, which is this one.
        unsafe { self.destroy(counts == ALONE) };
    }
}

impl<T> Weak<T> {
    fn counts(&self) -> &AtomicU64 {
        // SAFETY: this handle keeps the slot allocated.
        unsafe { &(*self.0.as_ptr()).counts }
    }

    /// Whether the value is still alive.
    pub fn is_live(&self) -> bool {
        !self.counts().load(Relaxed).is_multiple_of(WEAK)
    }

    /// A strong handle, if the value is still alive.
    pub fn upgrade(&self) -> Option<Counted<T>> {
        let one_more = |counts| (counts % WEAK != 0 && counts & TOO_MANY == 0).then_some(counts + STRONG);
        self.counts().fetch_update(Acquire, Relaxed, one_more).ok().map(|_| Counted(self.0, PhantomData))
    }
}

impl<T> Clone for Weak<T> {
    fn clone(&self) -> Self {
        count_up(self.counts(), WEAK);
        Self(self.0)
    }
}

impl<T> Drop for Weak<T> {
    fn drop(&mut self) {
        // SAFETY: this is a weak handle.
        unsafe { release_weak(self.0.cast(), size_of::<Slot<T>>()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn the_value_lives_exactly_as_long_as_its_strong_handles() {
        let token = Arc::new(());
        let mut first = Counted::new(|| Arc::clone(&token));
        assert!(Counted::get_mut(&mut first).is_some());
        let weak = Counted::downgrade(&first);
        assert!(Counted::get_mut(&mut first).is_none());
        let second: Counted<dyn Send + Sync> = unsize!(weak.upgrade().unwrap());
        drop(first);
        assert_eq!(Arc::strong_count(&token), 2);
        drop(second);
        assert!(Arc::strong_count(&token) == 1 && weak.clone().upgrade().is_none());
    }

    #[test]
    fn threads_that_race_drop_the_value_once() {
        let token = Arc::new(());
        let handles: Vec<_> = (0..20_000).map(|_| Counted::new(|| Arc::clone(&token))).collect();
        let (clones, weak) = (handles.clone(), handles.iter().map(Counted::downgrade).collect::<Vec<_>>());
        std::thread::scope(|scope| {
            scope.spawn(|| drop(handles));
            scope.spawn(|| drop(clones));
            scope.spawn(|| weak.into_iter().for_each(|weak| drop(weak.upgrade())));
        });
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
