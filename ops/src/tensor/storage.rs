//! The memory that a tensor shares with its views.
//!
//! A kernel lays out its result in the order that is fastest for it: a convolution's is channels-last. That choice must
//! not decide which calls alias, so a tensor has a *logical* layout, which is what it would have in PyTorch. `strides`,
//! views and history all use the logical layout. A [`Reordering`] maps it to the *physical* layout, which only kernels
//! see. When a view is taken that strides cannot express in the physical layout, the storage is copied into the logical
//! order, once and for all of its tensors.

use super::{History, Role, Tensor, Value};
use crate::dispatch::companion::Companions;
use crate::dispatch::{self, Event, OpKind, opaque};
use crate::{devices, eager::undo};
use parking_lot::{Mutex, MutexGuard};
use scopeguard::guard;
use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use wengert_core::{Array, Buffer, Counted, DType, Layout, Result};

pub(crate) struct Storage {
    pub buffer: Mutex<Buffer>,
    /// The [`undo::epoch`] in which this storage was created.
    pub epoch: u64,
    reordering: Option<Box<Reordering>>,
    /// The companions of the storage as a whole. Those of a tensor lie in its history.
    pub companions: Mutex<Option<Box<Companions>>>,
    /// The [`thread_id`] of the only thread that may write now; 0 if any may.
    reserved_by: AtomicUsize,
}

/// An id that is unique among live threads, and never 0.
fn thread_id() -> usize {
    thread_local!(static ANCHOR: u8 = const { 0 });
    ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr())
}

/// The two layouts of the tensor that a storage was created for. Neither overlaps itself.
struct Reordering {
    /// Dense, and at offset 0.
    logical: Layout,
    physical: Layout,
    dtype: DType,
    /// False once the buffer is in the logical order. It is read and written under the buffer's lock.
    active: AtomicBool,
}

impl Reordering {
    /// The physical layout of a view, if strides can express it.
    fn locate(&self, view: &Layout, dtype: DType) -> Option<Layout> {
        let Self { logical, physical, .. } = self;
        match (self.dtype.is_complex(), dtype.is_complex()) {
            (true, false) => view.relocate(&logical.split_complex(), &physical.split_complex()),
            (false, true) => view.split_complex().relocate(logical, physical)?.join_complex(),
            _ if view == logical => Some(physical.clone()),
            _ => view.relocate(logical, physical),
        }
    }
}

impl Storage {
    #[inline(always)]
    pub(super) fn new(buffer: Buffer) -> Counted<Self> {
        Self::with(buffer, None)
    }

    #[inline(always)]
    fn with(buffer: Buffer, reordering: Option<Box<Reordering>>) -> Counted<Self> {
        Counted::new(
            #[inline(always)]
            move || Self {
                buffer: Mutex::new(buffer),
                epoch: undo::epoch(),
                reordering,
                companions: Mutex::new(None),
                reserved_by: 0.into(),
            },
        )
    }

    /// Locks the buffer, once no other thread has it [reserved](Self::reserve).
    #[inline]
    pub(crate) fn lock_for_writing(&self) -> MutexGuard<'_, Buffer> {
        let mut buffer = self.buffer.lock();
        while !matches!(self.reserved_by.load(Relaxed), owner if owner == 0 || owner == thread_id()) {
            MutexGuard::unlocked(&mut buffer, std::thread::yield_now);
        }
        buffer
    }

    /// Keeps other threads from writing until the result is dropped, even while the lock is released.
    pub(crate) fn reserve(&self, _locked: &MutexGuard<Buffer>) -> impl Sized + use<'_> {
        guard(self.reserved_by.swap(thread_id(), Relaxed), |outer| self.reserved_by.store(outer, Relaxed))
    }

    /// Whether the buffer is in another order than the logical one.
    pub(crate) fn is_reordered(&self) -> bool {
        self.active_reordering().is_some()
    }

    /// Whether the storage was created with a physical layout that differs from the logical one.
    #[inline(always)]
    pub(crate) fn was_reordered(&self) -> bool {
        self.reordering.is_some()
    }

    #[inline(always)]
    fn active_reordering(&self) -> Option<&Reordering> {
        self.reordering.as_deref().filter(|reordering| reordering.active.load(Relaxed))
    }

    /// Takes the data of `model`, whose storage has this one's size and is in its logical order.
    pub(crate) fn adopt(&self, model: &Tensor) {
        let data = model.0.storage.buffer.lock().clone();
        if data.size() == self.size() {
            let mut buffer = self.buffer.lock();
            self.reordering.iter().for_each(|reordering| reordering.active.store(false, Relaxed));
            *buffer = data;
        }
    }

    /// The size in bytes that logical layouts can address.
    pub(crate) fn size(&self) -> usize {
        match &self.reordering {
            Some(reordering) => reordering.logical.numel() * reordering.dtype.size(),
            None => self.buffer.lock().size(),
        }
    }

    /// Makes sure that a new view has a physical layout, by restoring the logical order if strides cannot express one.
    #[inline]
    pub(crate) fn admit_view(&self, view: &Layout, dtype: DType) -> Result<()> {
        if self.was_reordered() {
            let mut buffer = self.buffer.lock();
            if self.active_reordering().is_some_and(|reordering| reordering.locate(view, dtype).is_none()) {
                self.restore_logical_order(&mut buffer)?;
            }
        }
        Ok(())
    }

    /// Copies the locked `buffer` of this storage into the logical order, unless it is in that order already.
    pub(crate) fn restore_logical_order(&self, buffer: &mut Buffer) -> Result<()> {
        if let Some(Reordering { logical, physical, dtype, active }) = self.active_reordering() {
            let elements = Array::over(buffer.clone(), physical, *dtype);
            let copy = devices::copy_as(&elements, logical.clone(), (*dtype, buffer.device()))?;
            dispatch::notify(Event::Reordered { from: &elements, to: &copy })?;
            *buffer = copy.into_parts().0;
            active.store(false, Relaxed);
        }
        Ok(())
    }
}

impl Tensor {
    /// Where the elements lie in the buffer. The caller holds the storage's lock.
    #[inline(always)]
    pub(crate) fn physical_layout(&self) -> Cow<'_, Layout> {
        #[cold]
        fn locate(reordering: &Reordering, tensor: &Tensor) -> Layout {
            reordering.locate(tensor.layout(), tensor.dtype()).expect("each view is admitted before it is made")
        }

        match self.0.storage.active_reordering() {
            None => Cow::Borrowed(self.layout()),
            Some(reordering) => Cow::Owned(locate(reordering, self)),
        }
    }

    /// Gives this new tensor, which was made from the array of `model`, the logical stride order of `model`.
    pub(crate) fn ordered_as(self, model: &Self) -> Self {
        if model.0.storage.was_reordered() { self.relabelled(model.layout().to_dense()) } else { self }
    }

    /// Gives this new tensor a row-major logical layout, unless it has gaps or overlaps itself.
    pub(crate) fn row_major_if_dense(&self) -> Result<Self> {
        let body = |x: &[&Self]| match x[0].layout() {
            layout if layout.is_contiguous() || !layout.is_dense() => Ok(x[0].clone()),
            layout => Ok(x[0].relabelled(layout.to_contiguous())),
        };
        opaque(|| OpKind::Same("row_major"), &[self], body)
    }

    /// A tensor with these elements and this history, a storage of its own, and the dense layout `logical`. It is meant
    /// for a new tensor, since it shares no later writes with this one. A tensor that overlaps itself keeps its layout.
    pub(crate) fn relabelled(&self, logical: Layout) -> Self {
        let Value { array, edge } = self.value();
        if *array.layout() == logical || array.layout().overlaps_itself() {
            return Value { array, edge }.into();
        }
        let (buffer, physical, dtype) = array.into_parts();
        let reordering = Some(Box::new(Reordering { logical: logical.clone(), physical, dtype, active: true.into() }));
        let storage = Storage::with(buffer, reordering);
        Self::assemble(storage, &logical, self.placement(), Role::Base, History { edge, ..History::default() })
    }
}
