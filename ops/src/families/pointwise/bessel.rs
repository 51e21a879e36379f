//! Modified Bessel functions of the first kind. Integers become `f32`.

use super::pointwise;
use crate::internal::*;

pointwise! {
    /// The modified Bessel function of the first kind and order zero, of each element.
    #[doc(alias = "modified_bessel_i0")]
    pub i0(), i0_: I0 in AS_REAL_FLOAT, [|g, x: In0| g.mul(x.i1()?)]
    where [0.0, 1.0] => [1.0, 1.2661];

    /// `exp(-|x|) * i0(x)` of each element, which does not overflow.
    pub i0e(), i0e_: I0e in AS_REAL_FLOAT, [|g, x: In0| g.mul(i0e_slope(&x.widened()?)?)]
    where [0.0, 1000.0] => [1.0, 0.0126];

    /// The modified Bessel function of the first kind and order one, of each element.
    #[doc(alias = "modified_bessel_i1")]
    pub i1(), i1_: I1 in AS_REAL_FLOAT, [|g, x: In0| g.mul(i1_slope(&x.widened()?, Tensor::i0, Tensor::i1)?)]
    where [0.0, 1.0] => [0.0, 0.5652];

    /// `exp(-|x|) * i1(x)` of each element, which does not overflow.
    pub i1e(), i1e_: I1e in AS_REAL_FLOAT, [|g, x: In0| g.mul(i1e_slope(&x.widened()?)?)]
    where [0.0, 1000.0] => [0.0, 0.0126];
}

type Bessel = fn(&Tensor) -> Result<Tensor>;

fn i0e_slope(x: &Tensor) -> Result<Tensor> {
    x.i1e()?.sub(x.sign()?.mul(x.i0e()?)?)
}

fn i1e_slope(x: &Tensor) -> Result<Tensor> {
    i1_slope(x, Tensor::i0e, Tensor::i1e)?.sub(x.sign()?.mul(x.i1e()?)?)
}

/// `i0(x) - i1(x) / x`, whose limit at zero is a half.
fn i1_slope(x: &Tensor, i0: Bessel, i1: Bessel) -> Result<Tensor> {
    let at_zero = x.abs()?.le(FloatFormat::of(x.dtype()).epsilon)?;
    let x = x.masked_fill(&at_zero, 1)?;
    i0(&x)?.sub(i1(&x)?.div(&x)?)?.masked_fill(&at_zero, 0.5)
}
