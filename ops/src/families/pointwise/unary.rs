//! Signs, magnitudes and simple powers. Those with float results turn integers into `f32`.

use super::{Elementwise, composite, div_conj, mul_conj, only_where, pointwise};
use crate::internal::*;

pointwise! {
    /// The negative of each element. Unsigned integers wrap.
    pub neg(), neg_: Neg in NUMBERS, [|g| g.neg()]
    where [1.0, -2.0] => [-1.0, 2.0];

    /// The magnitude of each element, which is real for a complex one. Its gradient at zero is zero.
    pub abs(), abs_: Abs in NUMBERS, [|g, x: In0| if x.dtype().is_float() { g.abs_grad(x) } else { g.mul(x.sgn()?) }]
    where [1.0, -2.0] => [1.0, 2.0];

    /// The fused backward of `abs`, from the cotangent and the input `x`.
    pub(crate) abs_grad(x): AbsGrad in FLOATS, [|g, b: In1| g.abs_grad(b), |g| g.zeros_like()];

    /// Each element over its magnitude, or zero: the sign, for complex numbers too.
    pub sgn(), sgn_: Sgn in ANY, [|g, x: In0, y: Out| sgn_gradient(g, &x, &y)]
    where [3.0, 0.0, -2.0] => [1.0, 0.0, -1.0];

    /// -1, 0 or 1 for each real element; 0 for NaN.
    pub sign(), sign_: Sgn in ORDERED, [|g| g.zeros_like()]
    where [3, 0, -2] => [1, 0, -1];

    /// The step function: 0 below zero and for NaN, `at_zero` at zero, and 1 above.
    pub heaviside(at_zero), heaviside_: Heaviside in ORDERED,
    [|g| g.zeros_like(), |g, a: In0| only_where(g, &a.eq(0)?)]
    where [-3.0, 0.0, 2.0], 0.5 => [0.0, 0.5, 1.0];

    /// The magnitude of each element with the sign of the other. Zeros and NaN have signs too.
    pub copysign(other), copysign_: Copysign in AS_REAL_FLOAT,
    [|g, a: In0, y: Out| g.mul(a.sign()?.mul(y.sign()?)?), |g| g.zeros_like()]
    where [1.0, -2.0], -5 => [-1.0, -2.0];

    /// Each element times itself.
    pub square(), square_: Square in AS_NUMBER, [|g, x: In0| mul_conj(g, x.mul(2)?)]
    where [3, -2] => [9, 4];

    /// One over each element.
    pub reciprocal(), reciprocal_: Reciprocal in AS_FLOAT, [|g, y: Out| mul_conj(g, y.square()?.neg()?)]
    where [4.0, -0.5] => [0.25, -2.0];

    /// The square root of each element.
    pub sqrt(), sqrt_: Sqrt in AS_FLOAT, [|g, y: Out| div_conj(g, y.mul(2)?)]
    where [4.0, 2.0] => [2.0, 1.4142];

    /// One over the square root of each element.
    pub rsqrt(), rsqrt_: Rsqrt in AS_FLOAT, [|g, y: Out| mul_conj(g, y.square()?.mul(y.mul(-0.5)?)?)]
    where [4.0, 0.25] => [0.5, 2.0];
}

composite! {
    /// Whether the sign bit of each element is set, as it is for `-0.0`.
    pub signbit() in ORDERED: |x| { Elementwise::copysign.apply(&[1.arg(), x.detach().arg()])?.lt(0) }
    where [-1.0, -0.0, 0.0] => [true, true, false];
}

/// The gradient of `sgn`. Only the part of `g` that changes the phase of a complex number counts.
fn sgn_gradient(g: &Tensor, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if !x.dtype().is_complex() {
        return g.zeros_like();
    }
    let (size, at_zero) = (x.abs()?, x.eq(0)?);
    g.sub(y.square()?.mul(g.conj()?)?)?.div(size.masked_fill(&at_zero, 1)?.mul(2)?)?.masked_fill(&at_zero, 0)
}
