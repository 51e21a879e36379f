//! One step of Adam in one pass over memory.

use crate::math::Real;
use crate::simd::vectorized;
use crate::{pool, with_real};
use wengert_core::kernel::AdamStep;
use wengert_core::{Array, Target};

pub(crate) fn step(step: AdamStep, gradient: &Array, state: [Target; 3]) {
    with_real!(gradient.dtype(), T => {
        let gradient = gradient.as_slice::<T>();
        let [parameter, first, second] = state.map(Target::into_slice::<T>);
        pool::for_rows(gradient.len(), 4, (parameter, (first, second)), |range, (parameter, (first, second))| {
            vectorized!(update(step, &gradient[range], parameter, first, second));
        });
    })
}

#[inline(always)]
fn update<T: Real>(step: AdamStep, gradient: &[T], parameter: &mut [T], first: &mut [T], second: &mut [T]) {
    let (beta1, beta2) = step.betas;
    let [rate1, beta2, rate2, scale, eps, shrink, step_size] =
        [1.0 - beta1, beta2, 1.0 - beta2, step.second_scale, step.eps, step.shrink, -step.step_size].map(T::of);
    for (((&g, parameter), first), second) in gradient.iter().zip(parameter).zip(first).zip(second) {
        *first = rate1.mul_add(g - *first, *first);
        *second = (rate2 * g).mul_add(g, beta2 * *second);
        *parameter = step_size.mul_add(*first / second.sqrt().mul_add(scale, eps), shrink * *parameter);
    }
}
