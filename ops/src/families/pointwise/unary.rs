//! Functions of one number. Those with float results turn integers into `f32`.

use super::{minus, over, pointwise, times};
use crate::internal::*;
use std::f64::consts::FRAC_2_SQRT_PI;

pointwise! {
    /// The negative of each element. Unsigned integers wrap.
    pub neg(), neg_: Neg in NUMBERS, [|g| g.neg()]
    where [1.0, -2.0] => [-1.0, 2.0];

    /// The magnitude of each element, which is real for a complex one. Its gradient at zero is zero.
    pub abs(), abs_: Abs in NUMBERS, [|g, x| g.mul(x.sgn()?)]
    where [1.0, -2.0] => [1.0, 2.0];

    /// Each element over its magnitude, or zero: the sign, for complex numbers too.
    pub sgn(), sgn_: Sgn in ANY, [|g, x, y| sgn_gradient(g, &x, &y)]
    where [3.0, 0.0, -2.0] => [1.0, 0.0, -1.0];

    /// Each element rounded down.
    pub floor(), floor_: Floor in REALS, [|g| g.zeros_like()]
    where [1.5, -1.5] => [1.0, -2.0];

    /// Each element rounded up.
    pub ceil(), ceil_: Ceil in REALS, [|g| g.zeros_like()]
    where [1.5, -1.5] => [2.0, -1.0];

    /// Each element times itself.
    pub square(), square_: Square in NUMBERS, [|g, x| times(g, x.mul(2)?)]
    where [3, -2] => [9, 4];

    /// One over each element.
    pub reciprocal(), reciprocal_: Reciprocal in AS_FLOAT, [|g, y| times(g, y.square()?.neg()?)]
    where [4.0, -0.5] => [0.25, -2.0];

    /// The square root of each element.
    pub sqrt(), sqrt_: Sqrt in AS_FLOAT, [|g, y| over(g, y.mul(2)?)]
    where [4.0, 2.0] => [2.0, 1.4142];

    /// One over the square root of each element.
    pub rsqrt(), rsqrt_: Rsqrt in AS_FLOAT, [|g, y| times(g, y.square()?.mul(y.mul(-0.5)?)?)]
    where [4.0, 0.25] => [0.5, 2.0];

    /// `e` to the power of each element.
    pub exp(), exp_: Exp in AS_FLOAT, [|g, y| times(g, y)]
    where [0.0, 2.0] => [1.0, 7.3891];

    /// The natural logarithm of each element.
    #[doc(alias = "ln")]
    pub log(), log_: Log in AS_FLOAT, [|g, x| over(g, x)]
    where [1.0, 5.0] => [0.0, 1.6094];

    /// The sine of each element.
    pub sin(), sin_: Sin in AS_FLOAT, [|g, x| times(g, x.cos()?)]
    where [0.0, 1.0] => [0.0, 0.8415];

    /// The cosine of each element.
    pub cos(), cos_: Cos in AS_FLOAT, [|g, x| times(g, x.sin()?.neg()?)]
    where [0.0, 1.0] => [1.0, 0.5403];

    /// The tangent of each element.
    pub tan(), tan_: Tan in AS_FLOAT, [|g, y| times(g, y.square()?.add(1)?)]
    where [0.0, 1.0] => [0.0, 1.5574];

    /// The inverse sine of each element.
    pub asin(), asin_: Asin in AS_FLOAT, [|g, x| times(g, minus(1.0, &x.square()?)?.rsqrt()?)]
    where [0.0, 0.5] => [0.0, 0.5236];

    /// The inverse cosine of each element.
    pub acos(), acos_: Acos in AS_FLOAT, [|g, x| times(g, minus(1.0, &x.square()?)?.rsqrt()?.neg()?)]
    where [1.0, 0.5] => [0.0, 1.0472];

    /// The inverse tangent of each element.
    pub atan(), atan_: Atan in AS_FLOAT, [|g, x| over(g, x.square()?.add(1)?)]
    where [0.0, 2.0] => [0.0, 1.1071];

    /// The hyperbolic sine of each element.
    pub sinh(), sinh_: Sinh in AS_FLOAT, [|g, x| times(g, x.cosh()?)]
    where [0.0, 1.0] => [0.0, 1.1752];

    /// The hyperbolic cosine of each element.
    pub cosh(), cosh_: Cosh in AS_FLOAT, [|g, x| times(g, x.sinh()?)]
    where [0.0, 1.0] => [1.0, 1.5431];

    /// The hyperbolic tangent of each element.
    pub tanh(), tanh_: Tanh in AS_FLOAT, [|g, y| g.tanh_grad(y.conj()?)]
    where [0.0, 1.0] => [0.0, 0.7616];

    /// The gradient of `tanh`, from that of its result `y`, in one pass.
    pub(crate) tanh_grad(y): TanhGrad in AS_FLOAT, [|g, b| g.tanh_grad(b.conj()?), |g, a, b| times(g, a.mul(b)?.mul(-2)?)];

    /// The inverse hyperbolic sine of each element.
    pub asinh(), asinh_: Asinh in AS_FLOAT, [|g, x| times(g, x.square()?.add(1)?.rsqrt()?)]
    where [0.0, 1.0] => [0.0, 0.8814];

    /// The inverse hyperbolic cosine of each element.
    pub acosh(), acosh_: Acosh in AS_FLOAT, [|g, x| times(g, x.add(1)?.rsqrt()?.mul(x.sub(1)?.rsqrt()?)?)]
    where [1.0, 2.0] => [0.0, 1.3170];

    /// The inverse hyperbolic tangent of each element.
    pub atanh(), atanh_: Atanh in AS_FLOAT, [|g, x| over(g, minus(1.0, &x.square()?)?)]
    where [0.0, 0.5] => [0.0, 0.5493];

    /// The error function of each element.
    pub erf(), erf_: Erf in AS_REAL_FLOAT, [|g, x| times(g, x.square()?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)?)]
    where [0.0, 1.0] => [0.0, 0.8427];
}

/// Only the part of `g` that turns a complex number changes its sign.
fn sgn_gradient(g: &Tensor, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if !x.dtype().is_complex() {
        return g.zeros_like();
    }
    let (size, at_zero) = (x.abs()?, x.eq(0)?);
    g.sub(y.square()?.mul(g.conj()?)?)?.div(size.masked_fill(&at_zero, 1)?.mul(2)?)?.masked_fill(&at_zero, 0)
}
