//! The tensor handle: a layout over a storage, and a history.
//!
//! A storage is a buffer behind a short lock. A reader takes a reference to the buffer and computes with no lock held.
//! Locks are taken in one order, a storage before a history, and only an optimizer's step holds two of a kind.

pub(crate) mod close;
mod compare;
mod convert;
mod data;
mod display;
mod master;
mod matmul_method;
mod mirror;
mod operators;
pub(crate) mod overlap;
mod storage;

pub use data::TensorData;
pub use master::MasterCopy;
pub(crate) use storage::Storage;

use crate::args::Dim;
use crate::backward::gradient::Edge;
use crate::backward::window;
use crate::devices;
use crate::dispatch::companion::Companions;
use crate::dispatch::{self, Alias, Call, escape};
use crate::gradients::replaced::Lineage;
use crate::gradients::store::GradStore;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use wengert_autograd::is_grad_enabled;
use wengert_core::{Array, Buffer, Counted, DType, Device, Layout, Result, Spec, Weak, error, in_call, shape};

/// An n-dimensional array that records how it was computed.
///
/// A `Tensor` is a handle, as an `Arc` is: `clone` gives another handle on the same tensor, and [`copy`](Self::copy)
/// makes new memory. Views share memory with their base. Methods that end in `_` write in place, through `&self`. No
/// call changes a tensor's shape, strides, dtype or device.
#[derive(Clone)]
pub struct Tensor(pub(crate) Counted<Inner>);

pub(crate) struct Inner {
    /// The logical layout; see [`storage`].
    pub layout: Layout,
    pub dtype: DType,
    /// The device of every buffer that the storage ever holds.
    pub device: Device,
    pub storage: Counted<Storage>,
    pub role: Role,
    /// Whether a base's history has an edge, so that reading an untracked tensor takes no second lock.
    pub tracked: AtomicBool,
    /// How often a base has been locked for writing, also through its views.
    pub writes: AtomicU32,
    /// The id of the [`escape::Level`] that created this tensor; 0 if none did.
    pub level: AtomicU32,
    pub history: Mutex<History>,
}

/// Whose history a tensor follows.
pub(crate) enum Role {
    /// The tensor has a history of its own.
    Base,
    /// The tensor follows the history of its base, which is never itself a view.
    View(Tensor),
    /// The tensor has no history, though it shares the storage of this base: it was taken under `no_grad`, or shows
    /// memory outside the base. A write through it cannot be recorded on the base, so a write that needs recording is
    /// refused.
    Unrecorded(Weak<Inner>),
}

#[derive(Default)]
pub(crate) struct History {
    /// Where the present value came from.
    pub edge: Option<Edge>,
    /// For a base, how often `edge` has been replaced. For a view, the base's version when `edge` was made.
    pub version: u64,
    /// The leaf node, the stored gradient and the like. Most tensors have none of them.
    pub grad_meta: Option<Box<GradMeta>>,
}

#[derive(Default)]
pub(crate) struct GradMeta {
    /// The node that `with_grad` made. It is kept, with its hooks, while the tensor is frozen.
    pub leaf: Option<Edge>,
    pub grad: Option<Arc<GradStore>>,
    /// The views of this base whose present values have a hook or `retain_grad`.
    pub watched: Vec<Weak<Inner>>,
    pub master: Option<MasterCopy>,
    pub lineage: Lineage,
    pub companions: Companions,
}

impl History {
    /// Whether the present value is one that `with_grad` made.
    #[inline]
    pub(crate) fn is_leaf(&self) -> bool {
        self.edge.as_ref().is_some_and(|edge| {
            self.grad_meta
                .as_ref()
                .is_some_and(|grad_meta| grad_meta.leaf.as_ref().is_some_and(|leaf| leaf.node.id() == edge.node.id()))
        })
    }
}

/// What a tensor holds at one moment. Later writes to the tensor do not reach it.
#[derive(Clone)]
pub(crate) struct Value {
    pub array: Array,
    pub edge: Option<Edge>,
}

impl From<Value> for Tensor {
    fn from(Value { array, edge }: Value) -> Self {
        let (buffer, layout, dtype) = array.into_parts();
        Self::base_over(buffer, &layout, dtype, edge)
    }
}

impl Tensor {
    /// A new handle on each of `tensors`.
    pub(crate) fn handles(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Vec<Self> {
        tensors.into_iter().map(|tensor| tensor.as_ref().clone()).collect()
    }

    #[inline(always)]
    pub(crate) fn assemble(
        storage: Counted<Storage>,
        layout: &Layout,
        (dtype, device): (DType, Device),
        role: Role,
        history: History,
    ) -> Self {
        let tracked = history.edge.is_some().into();
        let (writes, history) = (0.into(), Mutex::new(history));
        Self(Counted::new(
            #[inline(always)]
            move || Inner {
                layout: layout.clone(),
                dtype,
                device,
                storage,
                role,
                tracked,
                writes,
                level: 0.into(),
                history,
            },
        ))
    }

    /// A tensor with a storage of its own.
    #[inline(always)]
    pub(crate) fn base_over(buffer: Buffer, layout: &Layout, dtype: DType, edge: Option<Edge>) -> Self {
        let placement = (dtype, buffer.device());
        Self::assemble(
            Storage::new(buffer),
            layout,
            placement,
            Role::Base,
            History { edge, version: 0, grad_meta: None },
        )
    }

    /// An untracked tensor.
    #[inline]
    pub(crate) fn from_array(array: Array) -> Self {
        if dispatch::is_active() {
            return Call::Constant(array).dispatch_infallible(&[]);
        }
        Self::execute_constant(array)
    }

    /// [`from_array`](Self::from_array) below all modes.
    #[inline]
    pub(crate) fn execute_constant(array: Array) -> Self {
        Value { array, edge: None }.into()
    }

    /// The storage, for any code that reads, writes or shares the elements. The use is noted, so that a tensor that
    /// escaped its [`escape::Level`] is detected.
    #[inline(always)]
    pub(crate) fn storage(&self) -> &Counted<Storage> {
        if self.0.level.load(Ordering::Relaxed) != 0 {
            escape::note_use(&self.0.level);
        }
        &self.0.storage
    }

    /// False for a tensor on the meta device, or from a shape-only run.
    pub(crate) fn has_data(&self) -> bool {
        self.0.storage.buffer.lock().has_data()
    }

    /// The present elements.
    #[inline]
    pub(crate) fn array(&self) -> Array {
        self.array_in(&self.storage().buffer.lock())
    }

    /// As [`array`](Self::array), for a caller that holds the storage's lock.
    #[inline]
    pub(crate) fn array_in(&self, buffer: &Buffer) -> Array {
        Array::over(buffer.clone(), &self.physical_layout(), self.0.dtype)
    }

    /// The present elements and, while recording, their history.
    #[inline]
    pub(crate) fn value(&self) -> Value {
        let buffer = self.storage().buffer.lock();
        Value { array: self.array_in(&buffer), edge: if self.is_recorded() { self.edge() } else { None } }
    }

    /// A copy-on-write copy, with this tensor's present history. A small part of a large buffer is copied at once,
    /// since the next write would otherwise copy the whole buffer.
    pub(crate) fn snapshot(&self) -> Self {
        if dispatch::is_active() {
            return Call::Alias(Alias::Snapshot).dispatch_infallible(std::slice::from_ref(self));
        }
        self.execute_snapshot()
    }

    /// [`snapshot`](Self::snapshot) below all modes.
    pub(crate) fn execute_snapshot(&self) -> Self {
        let Value { array, edge } = self.value();
        Self::from(Value { array: devices::compact_if_small(&array).unwrap_or(array), edge }).ordered_as(self)
    }

    /// Whether an op on this tensor would be recorded now.
    #[inline]
    pub(crate) fn is_recorded(&self) -> bool {
        self.requires_grad() && is_grad_enabled()
    }

    /// Where the present value came from, whatever the grad mode.
    pub(crate) fn edge(&self) -> Option<Edge> {
        if let Role::View(_) = self.0.role { self.versioned_edge().0 } else { self.0.history.lock().edge.clone() }
    }

    /// The edge, and the version of the base that it reflects. A view whose base was written gets a new edge here.
    pub(crate) fn versioned_edge(&self) -> (Option<Edge>, u64) {
        let base = self.base();
        let (base_edge, version) = {
            let history = base.0.history.lock();
            (history.edge.clone(), history.version)
        };
        if base.is(self) {
            return (base_edge, version);
        }
        let mut history = self.0.history.lock();
        if history.version < version {
            history.edge = base_edge.map(|edge| window::history_of_view(self, edge));
            history.version = version;
        }
        (history.edge.clone(), history.version)
    }

    /// Replaces the history of a base.
    pub(crate) fn set_edge(&self, edge: Option<Edge>) {
        let mut history = self.0.history.lock();
        self.0.tracked.store(edge.is_some(), Ordering::Release);
        history.version += 1;
        let _dropped_after_the_lock = std::mem::replace(&mut history.edge, edge);
        drop(history);
    }

    /// The tensor whose history this one follows.
    #[inline]
    pub(crate) fn base(&self) -> &Self {
        if let Role::View(base) = &self.0.role { base } else { self }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub(crate) fn spec(&self) -> Spec {
        Spec::new(shape::list(self.shape()), self.dtype()).on(self.device())
    }

    /// The dtype and the device.
    #[inline]
    pub(crate) fn placement(&self) -> (DType, Device) {
        (self.dtype(), self.device())
    }

    #[inline]
    pub(crate) fn shares_storage(&self, other: &Self) -> bool {
        Counted::id(&self.0.storage) == Counted::id(&other.0.storage)
    }

    /// Whether both are handles on one tensor, as after `clone`. Views and equal copies are other tensors.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1, 2]);
    /// assert!(x.is(&x.clone()) && !x.is(&x.copy()?));
    /// # Ok::<(), Error>(())
    /// ```
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.id() == other.id()
    }

    /// A key for maps: two live tensors have the same id exactly when [`is`](Self::is) holds. The id may be reused once
    /// every handle on this tensor is dropped.
    #[inline]
    pub fn id(&self) -> usize {
        Counted::id(&self.0)
    }

    /// Whether gradients flow through this tensor.
    #[inline]
    pub fn requires_grad(&self) -> bool {
        self.base().0.tracked.load(Ordering::Acquire)
    }

    /// The size of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.0.layout.shape()
    }

    /// The shape as a fixed-size array, for destructuring.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let [rows, columns] = Tensor::zeros([2, 3], DType::F32)?.dims()?;
    /// assert_eq!((rows, columns), (2, 3));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let mismatch = |_| error!(Shape, "expected {N} dims, but the shape is {:?}", self.shape());
        self.shape().try_into().map_err(mismatch).map_err(in_call("dims"))
    }

    /// The size of one dim.
    #[track_caller]
    pub fn size(&self, dim: impl Dim) -> Result<usize> {
        let size = |dim: usize| self.shape().get(dim).copied().ok_or_else(|| error!(Shape, "a 0-d tensor has no dims"));
        dim.resolve(self.ndim()).and_then(size).map_err(in_call("size"))
    }

    /// The number of dims.
    #[doc(alias = "dim")]
    #[inline]
    pub fn ndim(&self) -> usize {
        self.0.layout.ndim()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.0.layout.numel()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The step along each dim, in elements. It is zero in an expanded dim and negative in a reversed one.
    ///
    /// Strides decide whether `reshape` and `contiguous` return a view, and which elements `as_strided` sees. A kernel
    /// may store its result in another memory order, as a convolution does, but no call exposes that order.
    #[doc(alias = "stride")]
    pub fn strides(&self) -> &[isize] {
        self.0.layout.strides()
    }

    /// Where the first element lies in the memory that this tensor shares with its views, in elements.
    pub fn storage_offset(&self) -> usize {
        self.0.layout.offset()
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.0.layout.is_contiguous()
    }
}

impl AsRef<Tensor> for Tensor {
    #[inline]
    fn as_ref(&self) -> &Self {
        self
    }
}

// A panic cannot leave a tensor half-written: writes are checked first, and its locks do not poison.
impl std::panic::UnwindSafe for Tensor {}
impl std::panic::RefUnwindSafe for Tensor {}
