//! Exponentials and logarithms. Integers become `f32`.

use super::{div_conj, minus, mul_conj, mul_conj_owned, pointwise};
use crate::internal::*;
use std::f64::consts::{LN_2, LN_10};

pointwise! {
    /// `e` to the power of each element.
    pub exp(), exp_: Exp in AS_FLOAT, [move |g, y: Out| mul_conj_owned(g, y)]
    where [0.0, 2.0] => [1.0, 7.3891];

    /// The natural logarithm of each element.
    #[doc(alias = "ln")]
    pub log(), log_: Log in AS_FLOAT, [|g, x: In0| div_conj(g, x)]
    where [1.0, 5.0] => [0.0, 1.6094];

    /// Two to the power of each element.
    pub exp2(), exp2_: Exp2 in AS_FLOAT, [|g, y: Out| mul_conj(g, y.mul(LN_2)?)]
    where [3.0, -1.0] => [8.0, 0.5];

    /// `exp(x) - 1` of each element, which stays accurate near zero.
    pub expm1(), expm1_: Expm1 in AS_FLOAT, [|g, x: In0| mul_conj(g, x.exp()?)]
    where [0.0, 1.0] => [0.0, 1.7183];

    /// The logarithm to base 2 of each element.
    pub log2(), log2_: Log2 in AS_FLOAT, [|g, x: In0| div_conj(g, x.mul(LN_2)?)]
    where [8.0, 0.5] => [3.0, -1.0];

    /// The logarithm to base 10 of each element.
    pub log10(), log10_: Log10 in AS_FLOAT, [|g, x: In0| div_conj(g, x.widened()?.mul(LN_10)?)]
    where [1000.0, 0.1] => [3.0, -1.0];

    /// `log(1 + x)` of each element, which stays accurate near zero.
    pub log1p(), log1p_: Log1p in AS_FLOAT, [|g, x: In0| div_conj(g, x.add(1)?)]
    where [0.0, 4.0] => [0.0, 1.6094];

    /// `log(exp(a) + exp(b))` of each pair of elements, without overflow. Equal infinities share the gradient evenly.
    pub logaddexp(other), logaddexp_: LogAddExp in INEXACT, [
        |g, a: In0, b: In1| mul_conj(g, lead(&a, &b)?.sigmoid()?),
        |g, a: In0, b: In1| mul_conj(g, lead(&b, &a)?.sigmoid()?),
    ]
    where [0.0, 1000.0], 1 => [1.3133, 1000.0];

    /// `log2(2^a + 2^b)` of each pair of elements, without overflow.
    pub logaddexp2(other), logaddexp2_: LogAddExp2 in FLOATS, [
        |g, a: In0, b: In1| g.mul(lead(&a, &b)?.mul(LN_2)?.sigmoid()?),
        |g, a: In0, b: In1| g.mul(lead(&b, &a)?.mul(LN_2)?.sigmoid()?),
    ]
    where [1.0, 2000.0], 1 => [2.0, 2000.0];

    /// Each element times the logarithm of the other. Zero gives zero, unless the other is NaN.
    pub xlogy(other), xlogy_: Xlogy in AS_REAL_FLOAT, [
        |g, a: In0, b: In1| g.xlogy(away_from_pole(&a, &b, 0.0)?),
        |g, a: In0, b: In1| g.mul(a.div(away_from_pole(&a, &b, 0.0)?)?),
    ]
    where [0.0, 2.0], &x => [0.0, 1.3863];

    /// Each element times the [`log1p`](Self::log1p) of the other. Zero gives zero, unless the other is NaN.
    pub xlog1py(other), xlog1py_: Xlog1py in AS_REAL_FLOAT, [
        |g, a: In0, b: In1| g.xlog1py(away_from_pole(&a, &b, -1.0)?),
        |g, a: In0, b: In1| g.mul(a.div(away_from_pole(&a, &b, -1.0)?.add(1)?)?),
    ]
    where [0.0, 2.0], 1 => [0.0, 1.3863];

    /// `-x * log(x)` of each element: its term of an entropy. It is zero at zero, and minus infinity below.
    pub entr(), entr_: Entr in AS_REAL_FLOAT, [|g, x: In0| g.mul(minus(-1.0, &x.widened()?.log()?)?)]
    where [0.0, 0.5] => [0.0, 0.3466];
}

/// `a - b`, which is zero for equal infinities too.
fn lead(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.widened()?.sub(b.widened()?)?.masked_fill(&a.eq(b)?.logical_and(a.isinf()?)?, 0)
}

/// `b`, but `pole + 1` where `a` is zero and `b` is at most `pole`. The logarithm is not finite there, yet the product
/// and both of its gradients are zero.
fn away_from_pole(a: &Tensor, b: &Tensor, pole: f64) -> Result<Tensor> {
    b.masked_fill(&a.eq(0)?.logical_and(b.le(pole)?)?, pole + 1.0)
}
