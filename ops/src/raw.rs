//! The elements of a tensor as memory, and a view of backward passes, for the other inner crates. This is no part of
//! the public API.

pub use crate::args::outputs::sealed::Outputs;
pub use crate::autograd::watchers::{Follower, Watcher, watch};

use crate::internal::*;

/// An untracked tensor over `array`.
pub fn tensor(array: Array) -> Tensor {
    Tensor::from_array(array)
}

/// A tensor with the present elements and history of `tensor`, such that the writes of neither reach the other.
pub fn snapshot(tensor: &Tensor) -> Tensor {
    tensor.snapshot()
}

/// Refuses with `message` unless all of `holds` is true. It works inside a trace, and does not wait for a GPU.
pub fn check(holds: &Tensor, message: &'static str) -> Result<()> {
    trace::check(holds, message)
}

/// Refuses a tensor whose values a trace would have to keep.
pub fn check_values_are_known(tensor: &Tensor) -> Result<()> {
    trace::check_values_are_known(tensor)
}

/// The present elements in main memory and in row-major order. They are copied only if they lie otherwise.
pub fn row_major(tensor: &Tensor) -> Result<Array> {
    tensor.read(tensor.dtype())
}

/// The bytes of an array that [`row_major`] gave.
pub fn bytes(array: &Array) -> &[u8] {
    let (span, size) = (array.layout().span(), array.dtype().size());
    &array.buffer().bytes()[span.start * size..span.end * size]
}
