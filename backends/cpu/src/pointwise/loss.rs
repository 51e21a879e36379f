//! Elementwise losses and their gradients, on `f32` and `f64`.

use super::lanewise;
use crate::math::{self, Real};
use crate::walk::Loop;
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Huber => lanewise!(|error: T, delta: T| {
            let slope = huber_slope(error, delta);
            slope * (error - slope * T::of(0.5))
        }),
        HuberGrad => lanewise!(|g: T, error: T, delta: T| g * huber_slope(error, delta)),
        BceWithLogits => lanewise!(6, |x: T, target: T| {
            math::log1p(math::exp_nonpositive(-x.abs())) + x * if x > T::zero() { T::one() - target } else { -target }
        }),
        BceWithLogitsGrad => lanewise!(4, |g: T, x: T, target: T| {
            // `sigmoid(x) - target` would cancel for a confident, correct logit.
            let odds = math::exp_nonpositive(-x.abs());
            let (yes, no) = if x > T::zero() { (T::one(), odds) } else { (odds, T::one()) };
            g * ((T::one() - target) * yes - target * no) / (T::one() + odds)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn huber_slope<T: Real>(error: T, delta: T) -> T {
    error.greater(-delta).lesser(delta)
}
