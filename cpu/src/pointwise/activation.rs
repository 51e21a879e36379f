//! Activation functions and their gradients, on `f32` and `f64`.

use super::{lanewise, one_by_one};
use crate::math::{self, NORMAL_PEAK, Real};
use crate::walk::Loop;
use std::f64::consts::FRAC_1_SQRT_2;
use wengert_core::DType;
use wengert_core::kernel::GELU_TANH;
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Sigmoid => lanewise!(3, |x: T| math::sigmoid(x)),
        SigmoidGrad => lanewise!(|g: T, y: T| g * (T::one() - y) * y),
        LogSigmoid => lanewise!(6, |x: T| -math::softplus(-x)),
        Hardsigmoid => lanewise!(|x: T| math::within(x + T::of(3.0), (0.0, 6.0)) / T::of(6.0)),
        Silu => lanewise!(3, |x: T| x * math::sigmoid(x)),
        SiluGrad => lanewise!(4, |g: T, x: T| g * gate_slope(x, x, T::one())),
        Gelu if T::DTYPE == DType::F32 => lanewise!(4, |x: f32| x * math::normal(x).0),
        Gelu => one_by_one!(|x: f64| x * normal_cdf(x)),
        GeluGrad if T::DTYPE == DType::F32 => lanewise!(4, |g: f32, x: f32| {
            let (cdf, density) = math::normal(x);
            g * x.mul_add(density, cdf)
        }),
        GeluGrad => one_by_one!(|g: f64, x: f64| g * (normal_cdf(x) + x * NORMAL_PEAK * (-0.5 * x * x).exp())),
        GeluTanh => lanewise!(3, |x: T| x * math::sigmoid(gelu_cubic(x))),
        GeluTanhGrad => lanewise!(4, |g: T, x: T| {
            // Beyond this range the gate is flat, and further out the cubic overflows.
            let x = math::within(x, (-30.0, 30.0));
            g * gate_slope(x, gelu_cubic(x), math::polynomial(x * x, &[GELU_TANH[0], 3.0 * GELU_TANH[1]]))
        }),
        Elu => lanewise!(3, |x: T, alpha: T| if x > T::zero() { x } else { alpha * math::expm1(x) }),
        Leak => lanewise!(|a: T, x: T, slope: T| if x > T::zero() { a } else { a * slope }),
        Softplus => lanewise!(6, |x: T, beta: T, threshold: T| {
            let soft = math::softplus(x * beta) / beta;
            if x * beta > threshold { x } else { soft }
        }),
        _ => return None,
    })
}

fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

#[inline(always)]
fn gelu_cubic<T: Real>(x: T) -> T {
    x * math::polynomial(x * x, &GELU_TANH)
}

/// The derivative of `x * sigmoid(v)`, where `v` changes with `x` at `rate`.
#[inline(always)]
fn gate_slope<T: Real>(x: T, v: T, rate: T) -> T {
    let gate = math::sigmoid(v);
    gate * (x * rate).mul_add(T::one() - gate, T::one())
}
