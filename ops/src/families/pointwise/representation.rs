//! The exponents and the spacing of floats.

use super::{Elementwise, composite, pointwise, promote};
use crate::internal::*;
use std::f64::consts::LN_2;

pointwise! {
    /// `ldexp` of real numbers.
    pub(crate) ldexp(..): Ldexp in AS_REAL_FLOAT,
    [|g, b: In1| g.ldexp(b), |g, a: In0, b: In1| g.widened()?.mul(a)?.mul(LN_2)?.ldexp(b)];

    /// The exponents of `frexp`, as floats.
    pub(crate) binary_exponent(): Exponent in FLOATS, [];

    /// The mantissas of `frexp`.
    pub(crate) mantissa(): Mantissa in FLOATS, [|g, x: In0| g.ldexp(x.detach().binary_exponent()?.neg()?)];

    /// `nextafter`, with the count of significant bits as a third operand.
    pub(crate) nextafter(..): Nextafter in FLOATS, [|g| Ok(g.clone()), |g| g.zeros_like()];
}

composite! {
    /// Each element times two to the power of `exponent`. For real numbers that power does not overflow on the way.
    /// Integers become `f32`.
    #[doc(alias = "scalbn")]
    pub ldexp(exponent: impl Operand), ldexp_ in ANY: |x| {
        let operands = [x.arg(), exponent.arg()];
        let dtype = promote(&operands)?;
        if dtype.is_complex() {
            return x.mul(Tensor::full((), 2, (dtype, x.device()))?.pow(exponent)?)?.to(dtype);
        }
        Elementwise::ldexp.apply(&operands)
    }
    where [1.0, 3.0], 4 => [16.0, 48.0];

    /// The float that comes next after each element, in the direction of `toward`.
    pub nextafter(toward: impl Operand), nextafter_ in ORDERED: |x| {
        let digits = FloatFormat::of(promote(&[x.arg(), toward.arg()])?).digits;
        Elementwise::nextafter.apply(&[x.arg(), toward.arg(), digits.arg()])
    }
    where [9007199254740992.0], f64::INFINITY => [9007199254740994.0];
}

impl Tensor {
    /// A mantissa with a magnitude in `0.5..1` and an `i32` exponent for each float: the inverse of
    /// [`ldexp`](Self::ldexp). Zeros, infinities and NaN stay as they are, with the exponent zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([12.0, 0.0]).frexp()?, (Tensor::new([0.75, 0.0]), Tensor::new([4, 0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn frexp(&self) -> Result<(Self, Self)> {
        call("frexp", || Ok((self.mantissa()?, self.detach().binary_exponent()?.to(DType::I32)?)))
    }
}
