//! Shape-only evaluation: the modes under which results have shapes and dtypes but no data.
//!
//! Eager execution runs no kernel for a call with a dataless input, and gives dataless results. So these modes need
//! only take the data away where it would first come in.

use crate::dispatch::{Call, Mode, Next, Op};
use crate::eager::undo;
use crate::eager::write::WriteGuard;
use crate::internal::*;
use crate::tensor::Value;
use std::sync::Arc;

/// Runs `body` with every new tensor on [`Device::Meta`], whichever device is asked for. So a model of any size can be
/// built without allocating its weights, and run to get its output shapes. Only a 0-d `Tensor::new` stays on the CPU,
/// like a scalar.
///
/// ```
/// # use wengert::prelude::*;
/// let model = wengert::shape_only(|| nn::Linear::new(1 << 20, 1 << 20))?;
/// let y = model.forward(&Tensor::zeros([8, 1 << 20], Device::Meta)?)?;
/// assert_eq!((y.shape(), y.device()), (&[8, 1 << 20][..], Device::Meta));
/// assert!(y.sum(..)?.item::<f32>().is_err());
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "meta", alias = "eval_shape")]
pub fn shape_only<T>(body: impl FnOnce() -> T) -> T {
    dispatch::with_mode(Arc::new(OnMeta), body)
}

struct OnMeta;

impl Mode for OnMeta {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        match (call, inputs) {
            (Call::Op(op), []) => created(op, Some(Device::Meta)),
            (Call::Op(op), [x]) if x.device() == Device::Meta && matches!(call.kind(), OpKind::Cast) => {
                let stays = |spec: &Spec| {
                    if spec.device == Device::Meta { next.call(call, inputs) } else { Ok(vec![x.to(spec.dtype)?]) }
                };
                stays(&op.infer(inputs)?[0])
            }
            // A view of a number is the one tensor with dims that can be left on the CPU.
            (Call::Op(_), _) if inputs.iter().any(|input| input.device() == Device::Meta) => {
                let moved = |x: &Tensor| if x.ndim() > 0 { x.to(Device::Meta) } else { Ok(x.clone()) };
                next.call(call, &inputs.iter().map(moved).collect::<Result<Vec<_>>>()?)
            }
            (Call::Constant(array), _) if array.ndim() > 0 => {
                next.call(&Call::Constant(array.moved_to(Device::Meta)?), &[])
            }
            _ => next.call(call, inputs),
        }
    }
}

/// The results of an op with no inputs, without data, on `device` or else on their own.
fn created(op: &Op, device: Option<Device>) -> Result<Vec<Tensor>> {
    op.infer(&[])?.into_iter().map(|spec| dataless(&Spec { device: device.unwrap_or(spec.device), ..spec })).collect()
}

/// A contiguous tensor of `spec` that has no data.
pub fn dataless(spec: &Spec) -> Result<Tensor> {
    Array::dataless(spec.device, Layout::contiguous(&spec.shape)?, spec.dtype).map(Tensor::execute_constant)
}

/// Runs `body` as PyTorch's fake tensors would: a result has no data if it or an input is large, but reports the device
/// that it would have. Small constants keep their values, which `body` may read. Its writes are taken back.
pub fn skipping_large_ops<T>(body: impl FnOnce() -> T) -> T {
    undo::discarding_writes(|| dispatch::with_mode(Arc::new(SkipLarge), body))
}

struct SkipLarge;

fn is_large(numel: usize) -> bool {
    numel > 1 << 16
}

/// A dataless tensor with the layout and the history of `tensor`.
fn stand_in(tensor: &Tensor) -> Result<Tensor> {
    let array = Array::dataless(tensor.device(), tensor.layout().clone(), tensor.dtype())?;
    Ok(Value { array, edge: tensor.edge() }.into())
}

impl Mode for SkipLarge {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        let is_skipped = |input: &Tensor| is_large(input.numel()) || !input.has_data();
        match call {
            Call::Op(op)
                if inputs.iter().any(is_skipped) || op.infer(inputs)?.iter().any(|spec| is_large(spec.numel())) =>
            {
                if inputs.is_empty() {
                    return created(op, None);
                }
                next.call(call, &inputs.iter().map(stand_in).collect::<Result<Vec<_>>>()?)
            }
            Call::Write(_) if inputs.iter().any(is_skipped) => {
                WriteGuard::lock(&inputs[0])?.drop_data()?;
                next.call(call, inputs)
            }
            // The body must find a large input without data before it reads anything that is computed from it.
            Call::Opaque(_) if call.kind().reads_values() => {
                let skipped =
                    |input: &Tensor| if is_large(input.numel()) { stand_in(input) } else { Ok(input.clone()) };
                next.call(call, &inputs.iter().map(skipped).collect::<Result<Vec<_>>>()?)
            }
            _ => next.call(call, inputs),
        }
    }
}
