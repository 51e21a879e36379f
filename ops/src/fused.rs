//! Fused ops that the layers and the optimizers use. They are no part of the public API.

pub mod recurrent;

use crate::eager::write::WriteGuard;
use crate::internal::*;
use smallvec::SmallVec;
use wengert_autograd::no_grad;
use wengert_core::backend::optimizer::MOST_MOMENTS;
pub use wengert_core::backend::optimizer::{Direction, OptimizerStep};

/// Whether a product accepts operands of these two dtypes: they are equal, or `autocast` makes them so.
pub fn products_mix(a: DType, b: DType) -> bool {
    Precision::Low.of(a) == Precision::Low.of(b)
}

/// `embedding_with` for the `Embedding` layer, where a negative id is refused: it is a mistake, such as an ignored
/// label.
#[track_caller]
pub fn embedding(ids: &Tensor, weight: &Tensor, options: &options::EmbeddingOptions) -> Result<Tensor> {
    call("embedding", || ids.look_up(weight, options, false))
}

/// One optimizer step on `parameter`, given its stored gradient. Each moment needs its own memory, as `copy` gives.
pub fn optimizer_step(step: &OptimizerStep, parameter: &Tensor, gradient: &Tensor, moments: &[Tensor]) -> Result<()> {
    dispatch::notify(Event::StoredGradient)?;
    let (wanted, dtype) = (step.direction.moments(), dtype::widened(parameter.dtype()));
    let fits = |moment: &Tensor| {
        moment.placement() == (dtype, parameter.device())
            && shape::same(moment.shape(), parameter.shape())
            && moment.strides().iter().eq(moments[0].strides())
    };
    ensure!(
        moments.len() == wanted && moments.iter().all(fits),
        Value,
        "this update needs {wanted} moments of {dtype} {:?} on its device, with equal strides; \
         take `moments` and `start` from its rule",
        parameter.shape()
    );
    let (step, mut inputs) = (*step, [parameter; 2 + MOST_MOMENTS]);
    inputs[1] = gradient;
    inputs[2..].iter_mut().zip(moments).for_each(|(input, moment)| *input = moment);
    let write = move |inputs: &[&Tensor]| write_step(&step, inputs).map(|()| []);
    let kind = || OpKind::OptimizerStep(step);
    no_grad(|| call("optimizer_step", || opaque_many(kind, &inputs[..2 + wanted], write))).map(drop)
}

/// The `inputs` are the parameter, its gradient and its moments.
fn write_step(step: &OptimizerStep, inputs: &[&Tensor]) -> Result<()> {
    if inputs[0].dtype().is_complex() {
        let pairs: Vec<Tensor> = inputs.iter().map(|input| input.view_as_real()).collect::<Result<_>>()?;
        return write_step(step, &Vec::from_iter(&pairs));
    }
    let (backend, gradient) = (backend(inputs[0].device()), inputs[1].array());
    // Whoever else locks a moment holds no other lock, so holding these beside the parameter's cannot deadlock.
    let (mut parameter, mut locks) = (WriteGuard::lock(inputs[0])?, SmallVec::<[_; MOST_MOMENTS]>::new());
    for moment in &inputs[2..] {
        locks.push(WriteGuard::lock(moment)?);
    }
    let Some(parameter) = parameter.elements()? else { return Ok(()) };
    gradient.buffer().check_has_data()?;
    let mut moments = SmallVec::<[_; MOST_MOMENTS]>::new();
    for lock in &mut locks {
        moments.push(lock.elements()?.ok_or_else(|| wengert_core::error!(Device, "a moment has no data"))?);
    }
    backend.optimizer_step(step, &gradient, parameter, &mut moments)
}
