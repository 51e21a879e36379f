//! Activation functions that curve.

use super::{composite, minus, mul_conj, pointwise, rounded_once};
use crate::internal::*;
use std::f64::consts::TAU;
use wengert_core::kernel::GELU_TANH;

pointwise! {
    /// The logistic function `1 / (1 + exp(-x))` of each element.
    pub sigmoid(), sigmoid_: Sigmoid in AS_FLOAT, [|g, y: Out| g.sigmoid_grad(y.conj()?)]
    where [0.0, 1.0] => [0.5, 0.7311];

    /// The fused backward of `sigmoid`, from the cotangent and the result `y`.
    pub(crate) sigmoid_grad(y): SigmoidGrad in AS_FLOAT,
    [|g, b: In1| g.sigmoid_grad(b.conj()?), |g, a: In0, b: In1| mul_conj(g, minus(1.0, &b.mul(2)?)?.mul(a)?)];

    /// The logarithm of [`sigmoid`](Self::sigmoid), which stays accurate where that underflows.
    #[doc(alias = "log_sigmoid")]
    pub logsigmoid(), logsigmoid_: LogSigmoid in FLOATS, [|g, x: In0| g.logsigmoid_grad(x)]
    where [1.0, -1000.0] => [-0.3133, -1000.0];

    /// The fused backward of `logsigmoid`, from the cotangent and the input `x`.
    pub(crate) logsigmoid_grad(x): LogSigmoidGrad in FLOATS,
    [|g, b: In1| g.logsigmoid_grad(b), |g, a: In0, b: In1| g.widened()?.mul(a)?.neg()?.sigmoid_grad(b.widened()?.sigmoid()?)];

    /// Each element times its [`sigmoid`](Self::sigmoid).
    #[doc(alias = "swish")]
    pub silu(), silu_: Silu in FLOATS, [|g, x: In0| g.silu_grad(x)]
    where [-1.0, 1.0] => [-0.2689, 0.7311];

    /// The fused backward of `silu`, from the cotangent and the input `x`.
    pub(crate) silu_grad(x): SiluGrad in FLOATS,
    [|g, b: In1| g.silu_grad(b), |g, a: In0, b: In1| g.mul(gate_curvature(&b.widened()?, [1.0, 0.0])?.mul(a)?)];

    /// Each element times the probability that a standard normal variable is below it.
    pub gelu(), gelu_: Gelu in FLOATS, [|g, x: In0| g.gelu_grad(x)]
    where [-1.0, 1.0] => [-0.1587, 0.8413];

    /// The fused backward of `gelu`, from the cotangent and the input `x`.
    pub(crate) gelu_grad(x): GeluGrad in FLOATS,
    [|g, b: In1| g.gelu_grad(b), |g, a: In0, b: In1| g.mul(gelu_curvature(&b.widened()?)?.mul(a)?)];

    /// `gelu` in its approximation by `tanh`.
    pub(crate) gelu_tanh(): GeluTanh in FLOATS, [|g, x: In0| g.gelu_tanh_grad(x)];

    /// The fused backward of `gelu_tanh`, from the cotangent and the input `x`.
    pub(crate) gelu_tanh_grad(x): GeluTanhGrad in FLOATS,
    [|g, b: In1| g.gelu_tanh_grad(b), |g, a: In0, b: In1| g.mul(gate_curvature(&b.widened()?, GELU_TANH)?.mul(a)?)];

    /// `x * tanh(softplus(x))` of each element.
    pub mish(), mish_: Mish in FLOATS, [|g, x: In0| g.mish_grad(x)]
    where [-1.0, 1.0] => [-0.3034, 0.8651];

    /// The fused backward of `mish`, from the cotangent and the input `x`.
    pub(crate) mish_grad(x): MishGrad in FLOATS,
    [|g, b: In1| g.mish_grad(b), |g, a: In0, b: In1| g.mul(mish_curvature(&b.widened()?)?.mul(a)?)];

    /// `elu` with its option as an operand.
    pub(crate) elu_of(alpha): Elu in FLOATS, [|g, a: In0, b: In1| g.elu_grad(a, b)];

    /// The fused backward of `elu`, from the cotangent and the input `x`.
    pub(crate) elu_grad(x, alpha): EluGrad in FLOATS,
    [|g, b: In1, c: In2| g.elu_grad(b, c), |g, a: In0, b: In1, c: In2| up_to_zero(g, &a, &b)?.elu_grad(b, c)];

    /// `celu` with its option as an operand.
    pub(crate) celu_of(alpha): Celu in FLOATS, [|g, a: In0, b: In1| g.celu_grad(a, b)];

    /// The fused backward of `celu`, from the cotangent and the input `x`.
    pub(crate) celu_grad(x, alpha): CeluGrad in FLOATS,
    [|g, b: In1, c: In2| g.celu_grad(b, c), |g, a: In0, b: In1, c: In2| up_to_zero(g, &a, &b)?.div(&c)?.celu_grad(b, c)];

    /// [`elu`](Self::elu) scaled so that it keeps a mean of zero and a variance of one.
    pub selu(), selu_: Selu in FLOATS, [|g, x: In0| g.selu_grad(x)]
    where [-1.0, 1.0] => [-1.1113, 1.0507];

    /// The fused backward of `selu`, from the cotangent and the input `x`.
    pub(crate) selu_grad(x): SeluGrad in FLOATS, [|g, b: In1| g.selu_grad(b), |g, a: In0, b: In1| up_to_zero(g, &a, &b)?.selu_grad(b)];

    /// `softplus` with its options as operands.
    pub(crate) softplus_of(beta, threshold): Softplus in FLOATS,
    [|g, a: In0, b: In1, c: In2| g.softplus_grad(a.widened()?.mul(b)?, c)];

    /// `softplus_of` for a `beta` of 1, whose rule saves a pass.
    pub(crate) unit_softplus(beta, threshold): Softplus in FLOATS, [|g, a: In0, c: In2| g.softplus_grad(a, c)];

    /// The fused backward of `softplus`, from the cotangent and the `scaled` input `beta * x`.
    pub(crate) softplus_grad(scaled, threshold): SoftplusGrad in FLOATS, [
        |g, b: In1, c: In2| g.softplus_grad(b, c),
        |g, a: In0, b: In1, c: In2| g.widened()?.mul(a)?.sigmoid_grad(b.widened()?.sigmoid()?)?.masked_fill(&b.gt(c)?, 0),
    ];
}

/// `g * a`, or zero where `x` is positive: there the exponential units are linear.
fn up_to_zero(g: &Tensor, a: &Tensor, x: &Tensor) -> Result<Tensor> {
    g.widened()?.mul(a)?.masked_fill(&x.gt(0)?, 0)
}

/// The second derivative of `mish`.
fn mish_curvature(x: &Tensor) -> Result<Tensor> {
    let (gate, rate) = (x.softplus()?.tanh()?, x.sigmoid()?);
    let bend = minus(1.0, &gate.mul(2)?.add(1)?.mul(&rate)?)?.mul(x)?.add(2)?;
    minus(1.0, &gate.square()?)?.mul(rate)?.mul(bend)
}

/// The second derivative of `gelu`.
fn gelu_curvature(x: &Tensor) -> Result<Tensor> {
    let square = x.square()?;
    square.mul(-0.5)?.exp()?.mul(minus(2.0, &square)?)?.div(TAU.sqrt())
}

/// The second derivative of `x * sigmoid(p * x + q * x³)`.
fn gate_curvature(x: &Tensor, [p, q]: [f64; 2]) -> Result<Tensor> {
    let bend = x.mul(q)?.mul(x)?;
    let (gate, rate) = (bend.add(p)?.mul(x)?.sigmoid()?, bend.mul(3)?.add(p)?);
    let through_gate = minus(1.0, &gate.mul(2)?)?.mul(x)?.mul(rate.square()?)?;
    bend.mul(12)?.add(2.0 * p)?.add(through_gate)?.sigmoid_grad(gate)
}

/// How [`Tensor::gelu_with`] finds the normal distribution function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GeluApproximation {
    /// Exactly, with no approximation.
    None,
    /// As `(1 + tanh(√(2 / π) * (x + 0.044715 * x³))) / 2`.
    Tanh,
}

options! {
    /// Options of [`Tensor::gelu_with`].
    GeluOptions {
        /// The approximation; none by default.
        approximate: GeluApproximation = GeluApproximation::None;
    }
}

options! {
    /// Options of [`Tensor::elu_with`] and [`Tensor::celu_with`].
    EluOptions {
        /// Very negative elements give `-alpha`; 1 by default.
        alpha: f64 = 1.0;
    }
}

options! {
    /// Options of [`Tensor::softplus_with`].
    SoftplusOptions {
        /// The sharpness of the bend; 1 by default.
        beta: f64 = 1.0;
        /// Where `beta * x` is above this, the result is `x` itself; 20 by default.
        threshold: f64 = 20.0;
    }
}

composite! {
    /// `x - tanh(x)` of each element.
    pub tanhshrink(), tanhshrink_ in ANY: |x| { rounded_once(x, |x| x.sub(x.tanh()?)) }
    where [0.0, 2.0] => [0.0, 1.036];

    /// [`gelu`](Self::gelu) that can be approximated, as some models were trained with.
    pub gelu_with(options: GeluOptions), gelu_with_ in FLOATS: |x| {
        match options.approximate {
            GeluApproximation::None => x.gelu(),
            GeluApproximation::Tanh => x.gelu_tanh(),
        }
    }
    where [-1.0, 1.0], GeluOptions::new().approximate(GeluApproximation::Tanh) => [-0.1588, 0.8412];

    /// Each element if it is positive, and else `exp(x) - 1`.
    pub elu(), elu_ in FLOATS: |x| { x.elu_with(EluOptions::new()) }
    where [-1.0, 2.0] => [-0.6321, 2.0];

    /// Each element if it is positive, and else `alpha * (exp(x) - 1)`.
    pub elu_with(options: EluOptions), elu_with_ in FLOATS: |x| { x.elu_of(options.alpha) }
    where [-1.0, 2.0], EluOptions::new().alpha(2.0) => [-1.2642, 2.0];

    /// [`celu_with`](Self::celu_with) at an `alpha` of one, where it is [`elu`](Self::elu).
    pub celu(), celu_ in FLOATS: |x| { x.elu() }
    where [-1.0, 2.0] => [-0.6321, 2.0];

    /// Each element if it is positive, and else `alpha * (exp(x / alpha) - 1)`, which has no kink at zero.
    pub celu_with(options: EluOptions), celu_with_ in FLOATS: |x| {
        ensure!(options.alpha != 0.0, Value, "alpha must not be zero");
        x.celu_of(options.alpha)
    }
    where [-1.0, 2.0], EluOptions::new().alpha(2.0) => [-0.7869, 2.0];

    /// `log(1 + exp(x))` of each element, or `x` itself above 20.
    pub softplus(), softplus_ in FLOATS: |x| { x.softplus_with(SoftplusOptions::new()) }
    where [1.0, 1000.0] => [1.3133, 1000.0];

    /// `log(1 + exp(beta * x)) / beta` of each element.
    pub softplus_with(options: SoftplusOptions), softplus_with_ in FLOATS: |x| {
        let SoftplusOptions { beta, threshold } = options;
        if beta == 1.0 { x.unit_softplus(beta, threshold) } else { x.softplus_of(beta, threshold) }
    }
    where [0.0, 1.0], SoftplusOptions::new().beta(2.0) => [0.3466, 1.0635];

    /// `x / (1 + |x|)` of each element. Integers give `f32`.
    pub softsign(), softsign_ in NUMBERS: |x| { rounded_once(x, |x| x.div(x.abs()?.add(1)?)) }
    where [-1.0, 3.0] => [-0.5, 0.75];

    /// The gated linear unit: the first half along `dim`, times the [`sigmoid`](Self::sigmoid) of the second.
    pub glu(dim: impl Dim) in FLOATS: |x| {
        let dim = dim.resolve(x.ndim())?;
        let Some(half) = x.shape().get(dim).filter(|&size| size % 2 == 0).map(|size| size / 2) else {
            bail!(Shape, "dim {dim} of shape {:?} must have an even size, to be halved", x.shape())
        };
        rounded_once(x, |x| x.narrow(dim, 0, half)?.mul(x.narrow(dim, half, half)?.sigmoid()?))
    }
    where [4.0, 6.0, 0.0, 100.0], -1 => [2.0, 6.0];
}
