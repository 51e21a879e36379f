//! Activation functions and their gradients, on `f32` and `f64`.

use super::special::normal_cdf;
use super::{lanewise, one_by_one};
use crate::math::{self, NORMAL_PEAK, Real};
use crate::walk::Loop;
use wengert_core::DType;
use wengert_core::kernel::GELU_TANH;
use wengert_core::kernel::Pointwise::{self, *};

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

pub(super) fn find<T: Real>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Sigmoid => lanewise!(3, |x: T| math::sigmoid(x)),
        SigmoidGrad => lanewise!(|g: T, y: T| g * (T::one() - y) * y),
        LogSigmoid => lanewise!(6, |x: T| -math::softplus(-x)),
        LogSigmoidGrad => lanewise!(3, |g: T, x: T| g * math::sigmoid(-x)),
        Hardsigmoid => lanewise!(|x: T| hardsigmoid(x)),
        HardsigmoidGrad => lanewise!(|g: T, x: T| if x.abs() < T::of(3.0) { g / T::of(6.0) } else { T::zero() }),
        Hardswish => lanewise!(|x: T| x * hardsigmoid(x)),
        HardswishGrad => lanewise!(|g: T, x: T| {
            let rising = if x >= T::of(3.0) { g } else { g * (x / T::of(3.0) + T::of(0.5)) };
            if x <= T::of(-3.0) { T::zero() } else { rising }
        }),
        Relu6Grad => lanewise!(|g: T, y: T| if (y > T::zero()) & (y < T::of(6.0)) { g } else { T::zero() }),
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
        Mish => lanewise!(3, |x: T| x * mish_gate(x).0),
        MishGrad => lanewise!(4, |g: T, x: T| g * mish_gate(x).1),
        Elu => lanewise!(3, |x: T, alpha: T| by_sign(x, x, alpha * math::expm1(x))),
        EluGrad => lanewise!(3, |g: T, x: T, alpha: T| g * by_sign(x, T::one(), alpha * math::exp_nonpositive(x))),
        Celu => lanewise!(3, |x: T, alpha: T| by_sign(x, x, alpha * math::expm1(x / alpha))),
        CeluGrad => lanewise!(3, |g: T, x: T, alpha: T| g * by_sign(x, T::one(), math::exp(x / alpha))),
        Selu => lanewise!(3, |x: T| T::of(SELU_SCALE) * by_sign(x, x, T::of(SELU_ALPHA) * math::expm1(x))),
        SeluGrad => {
            lanewise!(3, |g: T, x: T| g
                * T::of(SELU_SCALE)
                * by_sign(x, T::one(), T::of(SELU_ALPHA) * math::exp_nonpositive(x)))
        }
        Hardshrink => lanewise!(|a: T, x: T, limit: T| if x.abs() <= limit { T::zero() } else { a }),
        MulScaled => lanewise!(|a: T, b: T, c: T| a * (b * c)),
        Leak => lanewise!(|a: T, x: T, slope: T| by_sign(x, a, a * slope)),
        Softplus => lanewise!(6, |x: T, beta: T, threshold: T| {
            let soft = math::softplus(x * beta) / beta;
            if x * beta > threshold { x } else { soft }
        }),
        SoftplusGrad => lanewise!(3, |g: T, x: T, threshold: T| {
            let soft = g * math::sigmoid(x);
            if x > threshold { g } else { soft }
        }),
        _ => return None,
    })
}

/// Both values are computed before the choice, so that the loop has no branch.
#[inline(always)]
fn by_sign<T: Real>(x: T, if_positive: T, otherwise: T) -> T {
    if x > T::zero() { if_positive } else { otherwise }
}

#[inline(always)]
fn hardsigmoid<T: Real>(x: T) -> T {
    math::within(x + T::of(3.0), (0.0, 6.0)) / T::of(6.0)
}

/// `tanh(softplus(x))`, and the derivative of `x` times that, as fractions in one exponential.
#[inline(always)]
fn mish_gate<T: Real>(x: T) -> (T, T) {
    // From here on the gate is one, and further out the fractions overflow.
    let x = math::within(x, (f64::NEG_INFINITY, 21.0));
    let e = math::exp(x);
    let numerator = e * (e + T::of(2.0));
    let inverse = (numerator + T::of(2.0)).recip();
    let gate = numerator * inverse;
    (gate, (T::of(4.0) * inverse * e * (e + T::one()) * inverse).mul_add(x, gate))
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
