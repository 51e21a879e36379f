//! Fused ops that the layers and the optimizers use. They are no part of the public API.

pub mod recurrent;

use crate::internal::*;
use crate::tape::write::Write;
use wengert_autograd::no_grad;
pub use wengert_core::kernel::AdamStep;

/// One step of Adam on `parameter`. The moments are contiguous, in the parameter's shape and widened dtype.
pub fn adam(step: AdamStep, parameter: &Tensor, gradient: &Tensor, [first, second]: [&Tensor; 2]) -> Result<()> {
    no_grad(|| {
        if parameter.dtype().is_complex() {
            let [parameter, gradient, first, second] = [parameter, gradient, first, second].map(Tensor::view_as_real);
            return adam(step, &parameter?, &gradient?, [&first?, &second?]);
        }
        if parameter.dtype() != first.dtype() || !parameter.is_contiguous() {
            let plain = parameter.to(first.dtype())?.copy_contiguous()?;
            adam(step, &plain, gradient, [first, second])?;
            return parameter.copy_(&plain).map(drop);
        }
        let backend = backend(parameter.device());
        let gradient = backend.contiguous(&gradient.array(), first.dtype())?;
        // No other thread can reach an optimizer's moments, so holding their locks too cannot deadlock.
        let (mut parameter, mut first, mut second) =
            (Write::lock(parameter)?, Write::lock(first)?, Write::lock(second)?);
        backend.adam(step, &gradient, [parameter.elements()?, first.elements()?, second.elements()?])
    })
}
