//! Working memory of a bounded size, which each thread keeps so that it stays in that core's cache.

use crate::simd::Line;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use wengert_core::{CACHING, Stored};

thread_local! {
    static IDLE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer of arbitrary values, aligned to a cache line. The thread keeps the memory, so a length must not grow with a
/// tensor's size.
pub(crate) struct Scratch<T> {
    lines: Vec<Line>,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Stored> Scratch<T> {
    pub(crate) fn new(len: usize) -> Self {
        let mut lines = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        let wanted = (len * size_of::<T>()).div_ceil(size_of::<Line>());
        if lines.len() < wanted {
            lines = vec![Line::ZERO; wanted];
        }
        Self { lines, len, elements: PhantomData }
    }
}

impl<T: Stored> Deref for Scratch<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the lines hold `len` aligned elements, for which any bytes are valid.
        unsafe { std::slice::from_raw_parts(self.lines.as_ptr().cast(), self.len) }
    }
}

impl<T: Stored> DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), self.len) }
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if CACHING {
            _ = IDLE.try_with(|idle| idle.borrow_mut().push(std::mem::take(&mut self.lines)));
        }
    }
}
