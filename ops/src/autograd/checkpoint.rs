//! Trading time for memory.

use crate::Tensor;
use crate::tape::replay;
use wengert_autograd::is_grad_enabled;
use wengert_core::Result;

/// Gives `function(inputs)`, but keeps none of the intermediate values for backward: they are computed again when
/// backward gets there.
///
/// `function` itself runs only once, so it may borrow what it likes. What runs again are the ops that it called, on its
/// inputs and on the tensors that it captured as they were at the time, with the same random numbers. So gradients, of
/// any order and for captured parameters too, are those without the checkpoint, and side effects such as updating
/// running statistics happen once.
///
/// Ops that `function` hands to other threads, and values that it writes in place more than four times, are kept as
/// usual. A checkpoint inside another becomes part of the outer one.
///
/// ```
/// # use wengert::prelude::*;
/// let (layer, x) = (nn::Linear::new(4, 4)?, Tensor::randn([8, 4], DType::F32)?);
/// let y = wengert::autograd::checkpoint(|t| layer.forward(&t[0])?.tanh()?.dropout(0.1)?.exp(), &[&x])?;
/// y.sum(..)?.backward()?;
/// assert!(layer.weight().grad().is_some());
/// # Ok::<(), Error>(())
/// ```
pub fn checkpoint<T>(
    function: impl FnOnce(&[Tensor]) -> Result<T>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
) -> Result<T> {
    let inputs = Tensor::handles(inputs);
    if is_grad_enabled() { replay::in_segment(|| function(&inputs)) } else { function(&inputs) }
}
