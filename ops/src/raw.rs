//! What the other inner crates need of tensors and backward passes. This is no part of the public API.

pub use crate::args::outputs::sealed::Outputs;
pub use crate::devices::backend;
pub use crate::dispatch::origin::call;
pub use crate::dispatch::without_modes;
pub use crate::eager::undo::{discarding_writes, transaction};
pub use crate::gradients::replaced::{
    OptimizerMark, Successor, inherit_grad, last_arrival, note_replacements, successors,
};
pub use crate::gradients::rows::{RowGradient, StoredGradient};
pub use crate::gradients::untrained::untrained_capture;
pub use crate::gradients::watchers::{Follower, Watcher, watch};
pub use crate::tensor::MasterCopy;
pub use crate::tree::{Flat, LeafKind, Place, UNDESCRIBED};

use crate::internal::*;
use wengert_core::{Counted, Weak};

pub use wengert_autograd::{GradMode, grad_mode};

/// An untracked tensor over `array`.
pub fn tensor(array: Array) -> Tensor {
    Tensor::from_array(array)
}

/// An untracked, contiguous tensor over the dense `array`.
pub fn contiguous_tensor(array: Array) -> Result<Tensor> {
    Tensor::from_array(array).row_major_if_dense()
}

/// The number of the storage of `tensor`, which its views share.
pub fn storage_id(tensor: &Tensor) -> usize {
    Counted::id(&tensor.0.storage)
}

/// The layout by which users see `tensor`.
pub fn layout(tensor: &Tensor) -> &Layout {
    tensor.layout()
}

/// The elements of `tensor` as they lie in memory.
pub fn array(tensor: &Tensor) -> Array {
    tensor.array()
}

/// Whether `tensor` is contiguous and is all of its storage, as a new tensor is.
pub fn is_fresh(tensor: &Tensor) -> bool {
    tensor.layout().is_fresh() && tensor.storage().size() == tensor.numel() * tensor.dtype().size()
}

/// The gradient of `tensor` as it is kept, which may be sparse.
pub fn stored_grad(tensor: &Tensor) -> Option<StoredGradient> {
    tensor.stored_grad()
}

/// Whether `tensor` has values, and not only a shape.
pub fn has_data(tensor: &Tensor) -> bool {
    tensor.has_data()
}

/// Whether a hook sees the gradient of `tensor`.
pub fn has_hooks(tensor: &Tensor) -> bool {
    tensor.edge().is_some_and(|edge| edge.node.has_hooks())
}

/// Keeps other threads from writing to `tensors` until the result is dropped.
pub fn reserve(mut tensors: Vec<&Tensor>) -> impl Sized {
    // Threads take them in one order, so that no two wait for each other.
    tensors.sort_by_key(|tensor| storage_id(tensor));
    tensors.dedup_by_key(|tensor| storage_id(tensor));
    Vec::from_iter(tensors.into_iter().map(|tensor| tensor.storage().reserve(&tensor.storage().lock_for_writing())))
}

/// A handle on a tensor that does not keep it alive.
pub struct WeakTensor(Weak<crate::tensor::Inner>);

impl WeakTensor {
    /// A handle on `tensor`.
    pub fn new(tensor: &Tensor) -> Self {
        Self(Counted::downgrade(&tensor.0))
    }

    /// The tensor, if something else still holds it.
    pub fn upgrade(&self) -> Option<Tensor> {
        self.0.upgrade().map(Tensor)
    }
}

/// The shape, dtype and device of `tensor`.
pub fn spec(tensor: &Tensor) -> Spec {
    tensor.spec()
}

/// A copy-on-write copy of `tensor`, with its present history. A write to either does not reach the other.
pub fn snapshot(tensor: &Tensor) -> Tensor {
    tensor.snapshot()
}

/// Gives each of `tensors` memory that no snapshot shares, so that writes to them allocate nothing. Code that is about
/// to write several tensors calls this first, and so changes all of them or, out of memory, none.
pub fn unshare<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
    tensors.into_iter().try_for_each(Tensor::unshare)
}

/// The `f32` values of a 16-bit running statistic, if it has a master copy.
pub fn unrounded(tensor: &Tensor) -> Option<Tensor> {
    tensor.master_copy().and_then(|_| tensor.unrounded().ok())
}

/// Rounds `values` into the 16-bit running statistic `tensor`, and keeps them as its `f32` master copy.
pub fn store_unrounded(tensor: &Tensor, values: &Tensor) -> Result<()> {
    tensor.store_unrounded(values.detach().to((DType::F32, tensor.device()))?.snapshot())
}

/// The positions of two of `tensors` that share an element in memory, in ascending order.
pub fn find_overlap(tensors: &[Tensor]) -> Result<Option<[usize; 2]>> {
    crate::tensor::overlap::find(tensors)
}

/// Refuses with `message` unless all of `holds` is true. It works inside a trace, and does not wait for a GPU.
pub fn check(holds: &Tensor, message: &'static str) -> Result<()> {
    dispatch::check(holds, wengert_core::ErrorKind::Value, message)
}

/// Whether `tensor` stands for a value of each sample under `vmap`, and so cannot be read.
pub fn is_batched(tensor: &Tensor) -> bool {
    tensor.is_batched()
}

/// Refuses a tensor whose values are not known, because it is being traced.
pub fn check_values_are_known(tensor: &Tensor) -> Result<()> {
    dispatch::notify(Event::Read(tensor))
}

/// The present elements in main memory and in row-major order. They are copied only if they are not so already.
pub fn row_major(tensor: &Tensor) -> Result<Array> {
    tensor.read(tensor.dtype())
}

/// The bytes of an array that [`row_major`] gave.
pub fn bytes(array: &Array) -> &[u8] {
    let (span, size) = (array.layout().span(), array.dtype().size());
    &array.buffer().bytes()[span.start * size..span.end * size]
}
