//! The gamma function and its kin. Integers become `f32`.

use super::{Elementwise, composite, pointwise, rounded_once};
use crate::internal::*;
use std::f64::consts::PI;

pointwise! {
    /// The logarithm of the magnitude of the gamma function of each element.
    #[doc(alias = "gammaln")]
    pub lgamma(), lgamma_: Lgamma in AS_REAL_FLOAT, [|g, x: In0| g.mul(x.digamma()?)]
    where [1.0, 4.0] => [0.0, 1.7918];

    /// `polygamma` with its order as an operand.
    pub(crate) polygamma_of(order): Polygamma in AS_REAL_FLOAT, [|g, a: In0, b: In1| g.mul(a.polygamma_of(b.add(1)?)?)];

    /// `igamma` with its operands swapped, since the order has no gradient.
    pub(crate) igamma(..): Igamma in AS_REAL_FLOAT, [|g, x: In0, a: In1| g.mul(gamma_density(&a, &x)?)];

    /// `igammac` with its operands swapped.
    pub(crate) igammac(..): Igammac in AS_REAL_FLOAT, [|g, x: In0, a: In1| g.mul(gamma_density(&a, &x)?.neg()?)];

    /// `zeta` with its operands swapped, since the exponent has no gradient.
    pub(crate) zeta(..): Zeta in AS_REAL_FLOAT, [|g, q: In0, s: In1| g.mul(s.add(1)?.zeta(q)?.mul(s.neg()?)?)];
}

/// The terms of the exponent cancel for a large order `a`, so it is computed in `f64`.
fn gamma_density(a: &Tensor, x: &Tensor) -> Result<Tensor> {
    // At infinity the density is zero, as it is at the greatest finite number.
    let (order, point) = (a.to(DType::F64)?, x.to(DType::F64)?.clamp_max(f64::MAX)?);
    order.sub(1)?.xlogy(&point)?.sub(point)?.sub(order.lgamma()?)?.exp()
}

/// The last number whose factorial is finite in `f64`.
const HIGHEST_ORDER: usize = 170;

composite! {
    /// The derivative of [`lgamma`](Self::lgamma) at each element.
    #[doc(alias = "psi")]
    pub digamma(), digamma_ in ORDERED: |x| { x.polygamma(0) }
    where [1.0, 2.0] => [-0.5772, 0.4228];

    /// The derivative of [`digamma`](Self::digamma) of the given order, at most 170, at each element.
    pub polygamma(order: usize), polygamma_ in ORDERED: |x| {
        ensure!(order <= HIGHEST_ORDER, Value, "the order {order} is above the highest, {HIGHEST_ORDER}");
        x.polygamma_of(order)
    }
    where [1.0, 2.0], 1 => [1.6449, 0.6449];

    /// The logarithm of the multivariate gamma function of dimension `p`, at elements above `(p - 1) / 2`.
    #[doc(alias = "multigammaln")]
    pub mvlgamma(p: usize), mvlgamma_ in REALS: |x| {
        ensure!(p > 0, Value, "the dimension must be at least 1");
        rounded_once(x, |x| {
            let steps = Tensor::arange(0..p, x)?.mul(0.5)?.reshape([&[p][..], &vec![1; x.ndim()]].concat())?;
            x.sub(steps)?.lgamma()?.sum(0)?.add(p as f64 * (p - 1) as f64 / 4.0 * PI.ln())
        })
    }
    where [1.0, 3.0], 2 => [1.1447, 1.5502];

    /// The regularised lower incomplete gamma function of these orders at `x`: the distribution function of a gamma
    /// distribution. Only `x` has a gradient.
    #[doc(alias = "gammainc")]
    pub igamma(x: impl Operand), igamma_ in ORDERED: |order| { Elementwise::igamma.apply(&[x.arg(), order.arg()]) }
    where [1.0, 2.0], 1 => [0.6321, 0.2642];

    /// `1 - igamma(x)`, which stays accurate in the upper tail.
    #[doc(alias = "gammaincc")]
    pub igammac(x: impl Operand), igammac_ in ORDERED: |order| { Elementwise::igammac.apply(&[x.arg(), order.arg()]) }
    where [1.0, 2.0], 1 => [0.3679, 0.7358];

    /// Hurwitz's zeta function of these exponents `s`: the sum of `(q + k)^-s` over `k >= 0`. It is NaN for `s < 1`.
    /// Only `q` has a gradient.
    pub zeta(q: impl Operand), zeta_ in ORDERED: |s| { Elementwise::zeta.apply(&[q.arg(), s.arg()]) }
    where [2.0, 4.0], 1 => [1.6449, 1.0823];
}
