//! Circular and hyperbolic functions. Integers become `f32`.

use super::{composite, div_conj, minus, mul_conj, pointwise, rounded_once};
use crate::internal::*;
use std::f64::consts::PI;

pointwise! {
    /// The sine of each element.
    pub sin(), sin_: Sin in AS_FLOAT, [|g, x: In0| mul_conj(g, x.cos()?)]
    where [0.0, 1.0] => [0.0, 0.8415];

    /// The cosine of each element.
    pub cos(), cos_: Cos in AS_FLOAT, [|g, x: In0| mul_conj(g, x.sin()?.neg()?)]
    where [0.0, 1.0] => [1.0, 0.5403];

    /// The tangent of each element.
    pub tan(), tan_: Tan in AS_FLOAT, [|g, y: Out| mul_conj(g, y.square()?.add(1)?)]
    where [0.0, 1.0] => [0.0, 1.5574];

    /// The inverse sine of each element.
    pub asin(), asin_: Asin in AS_FLOAT, [|g, x: In0| mul_conj(g, minus(1.0, &x.square()?)?.rsqrt()?)]
    where [0.0, 0.5] => [0.0, 0.5236];

    /// The inverse cosine of each element.
    pub acos(), acos_: Acos in AS_FLOAT, [|g, x: In0| mul_conj(g, minus(1.0, &x.square()?)?.rsqrt()?.neg()?)]
    where [1.0, 0.5] => [0.0, 1.0472];

    /// The inverse tangent of each element.
    pub atan(), atan_: Atan in AS_FLOAT, [|g, x: In0| div_conj(g, x.square()?.add(1)?)]
    where [0.0, 2.0] => [0.0, 1.1071];

    /// The hyperbolic sine of each element.
    pub sinh(), sinh_: Sinh in AS_FLOAT, [|g, x: In0| mul_conj(g, x.cosh()?)]
    where [0.0, 1.0] => [0.0, 1.1752];

    /// The hyperbolic cosine of each element.
    pub cosh(), cosh_: Cosh in AS_FLOAT, [|g, x: In0| mul_conj(g, x.sinh()?)]
    where [0.0, 1.0] => [1.0, 1.5431];

    /// The hyperbolic tangent of each element.
    pub tanh(), tanh_: Tanh in AS_FLOAT, [|g, y: Out| g.tanh_grad(y.conj()?)]
    where [0.0, 1.0] => [0.0, 0.7616];

    /// The fused backward of `tanh`, from the cotangent and the result `y`.
    pub(crate) tanh_grad(y): TanhGrad in AS_FLOAT,
    [|g, b: In1| g.tanh_grad(b.conj()?), |g, a: In0, b: In1| mul_conj(g, a.mul(b)?.mul(-2)?)];

    /// The inverse hyperbolic sine of each element.
    pub asinh(), asinh_: Asinh in AS_FLOAT, [|g, x: In0| mul_conj(g, x.square()?.add(1)?.rsqrt()?)]
    where [0.0, 1.0] => [0.0, 0.8814];

    /// The inverse hyperbolic cosine of each element.
    pub acosh(), acosh_: Acosh in AS_FLOAT, [|g, x: In0| mul_conj(g, x.add(1)?.rsqrt()?.mul(x.sub(1)?.rsqrt()?)?)]
    where [1.0, 2.0] => [0.0, 1.3170];

    /// The inverse hyperbolic tangent of each element.
    pub atanh(), atanh_: Atanh in AS_FLOAT, [|g, x: In0| div_conj(g, minus(1.0, &x.square()?)?)]
    where [0.0, 0.5] => [0.0, 0.5493];

    /// The angle in `-π..=π` of each point `(x, y)`, where `y` is `self` and `x` is `other`. The gradient at the origin
    /// is zero.
    pub atan2(other), atan2_: Atan2 in AS_REAL_FLOAT,
    [|g, a: In0, b: In1| g.mul(atan2_partial(&b, &a)?), |g, a: In0, b: In1| g.mul(atan2_partial(&a, &b)?.neg()?)]
    where [0.0, -2.0], 1 => [0.0, -1.1071];

    /// `sqrt(a² + b²)` of each pair of elements, without overflow. The gradient at the origin is zero.
    pub hypot(other), hypot_: Hypot in FLOATS,
    [|g, a: In0, y: Out| g.mul(a.div(nonzero(&y)?)?), |g, b: In1, y: Out| g.mul(b.div(nonzero(&y)?)?)]
    where [3.0, 0.0], 4 => [5.0, 4.0];
}

composite! {
    /// Each angle in degrees as radians.
    pub deg2rad(), deg2rad_ in ORDERED: |x| { x.mul(PI / 180.0) }
    where [0.0, 100.0] => [0.0, 1.7453];

    /// Each angle in radians as degrees.
    pub rad2deg(), rad2deg_ in ORDERED: |x| { x.mul(180.0 / PI) }
    where [0.0, 1.0] => [0.0, 57.2958];

    /// `sin(πx) / (πx)` of each element, which is one at zero.
    pub sinc(), sinc_ in ANY: |x| { rounded_once(x, |x| sine_ratio(&x.mul(PI)?)) }
    where [0.0, 1.5] => [1.0, -0.2122];
}

/// `radius` with ones for its zeros, to divide by.
fn nonzero(radius: &Tensor) -> Result<Tensor> {
    radius.masked_fill(&radius.eq(0)?, 1)
}

/// `a / (a² + b²)`
fn atan2_partial(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let radius = nonzero(&a.widened()?.hypot(b.widened()?)?)?;
    a.div(&radius)?.div(&radius)
}

/// `sin(t) / t`. Near zero it uses the Taylor series, since the derivatives of the quotient suffer cancellation there.
fn sine_ratio(t: &Tensor) -> Result<Tensor> {
    let is_near = t.detach().abs()?.lt(0.1)?;
    let (square, far) = (is_near.where_cond(t, 0)?.square()?, t.masked_fill(&is_near, 1)?);
    let step = |sum: Tensor, divisor: i32| minus(1.0, &sum.mul(&square)?.div(divisor)?);
    is_near.where_cond([8 * 9, 6 * 7, 4 * 5, 2 * 3].into_iter().try_fold(t.ones_like()?, step)?, far.sin()?.div(&far)?)
}
