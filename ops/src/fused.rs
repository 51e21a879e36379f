//! Fused ops that the layers and the optimizers use. They are no part of the public API.

pub mod recurrent;

use crate::internal::*;
use crate::tape::write::Write;
use smallvec::SmallVec;
use wengert_autograd::no_grad;
use wengert_core::backend::optimizer::MOST_MOMENTS;
pub use wengert_core::backend::optimizer::{Direction, OptimizerStep};

/// Whether a product takes operands of these two dtypes: they are equal, or `autocast` makes them so.
pub fn products_mix(a: DType, b: DType) -> bool {
    Precision::Low.of(a) == Precision::Low.of(b)
}

/// `embedding_with` for the layer, which refuses a negative id: one there is a mistake, such as an ignored label.
#[track_caller]
pub fn embedding(ids: &Tensor, weight: &Tensor, options: &options::EmbeddingOptions) -> Result<Tensor> {
    call("embedding", || ids.look_up(weight, options, false))
}

/// One step on `parameter`, given its stored gradient. Each moment has memory of its own, as `copy` makes it.
pub fn optimizer_step(step: &OptimizerStep, parameter: &Tensor, gradient: &Tensor, moments: &[Tensor]) -> Result<()> {
    trace::refuse_gradients()?;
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
    no_grad(|| {
        if dtype.is_complex() {
            let moments: Vec<Tensor> = moments.iter().map(Tensor::view_as_real).collect::<Result<_>>()?;
            return optimizer_step(step, &parameter.view_as_real()?, &gradient.view_as_real()?, &moments);
        }
        let (backend, gradient) = (backend(parameter.device()), gradient.array());
        // Whoever else locks a moment holds no other lock, so holding these beside the parameter's cannot deadlock.
        let (mut parameter, mut locks) = (Write::lock(parameter)?, SmallVec::<[_; MOST_MOMENTS]>::new());
        for moment in moments {
            locks.push(Write::lock(moment)?);
        }
        let mut targets = SmallVec::<[_; MOST_MOMENTS]>::new();
        for lock in &mut locks {
            targets.push(lock.elements()?);
        }
        backend.optimizer_step(step, &gradient, parameter.elements()?, &mut targets)
    })
}
