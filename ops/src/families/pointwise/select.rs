//! Ops that pick one of their operands for each element.

use super::arithmetic::coefficient;
use super::{Elementwise, pointwise};
use crate::internal::*;

pointwise! {
    /// The greater of each pair of elements, or NaN if either is. A tie shares the gradient evenly.
    pub maximum(other), maximum_: Maximum in ORDERED, [|g, a, b| share(g, &a.lt(&b)?, &a.eq(&b)?), |g, a, b| share(g, &a.gt(&b)?, &a.eq(&b)?)]
    where [1, 5], 3 => [3, 5];

    /// The lesser of each pair of elements, or NaN if either is. A tie shares the gradient evenly.
    pub minimum(other), minimum_: Minimum in ORDERED, [|g, a, b| share(g, &a.gt(&b)?, &a.eq(&b)?), |g, a, b| share(g, &a.lt(&b)?, &a.eq(&b)?)]
    where [1, 5], 3 => [1, 3];

    /// The greater of each pair of elements, passing over NaN. In a tie this tensor gets the gradient.
    pub fmax(other), fmax_: Fmax in ORDERED, [|g, a, b| only_where(g, &keeps(&a.ge(&b)?, &b)?), |g, a, b| g.replace(keeps(&a.ge(&b)?, &b)?, false)]
    where [1.0, 5.0, f64::NAN], 3 => [3.0, 5.0, 3.0];

    /// The lesser of each pair of elements, passing over NaN. In a tie this tensor gets the gradient.
    pub fmin(other), fmin_: Fmin in ORDERED, [|g, a, b| only_where(g, &keeps(&a.le(&b)?, &b)?), |g, a, b| g.replace(keeps(&a.le(&b)?, &b)?, false)]
    where [1.0, 5.0, f64::NAN], 3 => [1.0, 3.0, 3.0];

    /// Each element brought within `min..=max`. NaN stays NaN, and `max` wins if it is below `min`.
    #[doc(alias = "clip")]
    pub clamp(min, max), clamp_: Clamp in REALS, [
        |g, a, b, c| only_where(g, &a.ge(b)?.logical_and(a.le(c)?)?),
        |g, a, b, c| only_where(g, &a.lt(&b)?.logical_and(b.lt(c)?)?),
        |g, a, b, c| only_where(g, &a.gt(&c)?.logical_or(c.lt(b)?)?),
    ]
    where [1, 3, 5], 2, 4 => [2, 3, 4];

    /// Each element raised to at least `min`. An element that equals it keeps its gradient.
    pub clamp_min(min), clamp_min_: Maximum in ORDERED, [|g, a, b| only_where(g, &a.ge(b)?), |g, a, b| only_where(g, &a.lt(b)?)]
    where [1, 5], 3 => [3, 5];

    /// Each element lowered to at most `max`. An element that equals it keeps its gradient.
    pub clamp_max(max), clamp_max_: Minimum in ORDERED, [|g, a, b| only_where(g, &a.le(b)?), |g, a, b| only_where(g, &a.gt(b)?)]
    where [1, 5], 3 => [1, 3];

    /// `value` where the `bool` tensor `mask` is true, else `self`.
    pub(crate) replace(mask, value), replace_: Replace in ANY, [|g, b| g.replace(b, false), |g| g.zeros_like(), |g, b| only_where(g, &b)];
}

/// `g` where `mask` is true and zero elsewhere, whatever `g` holds there.
pub(crate) fn only_where(g: &Tensor, mask: &Tensor) -> Result<Tensor> {
    mask.where_cond(g, false)
}

fn share(g: &Tensor, loses: &Tensor, ties: &Tensor) -> Result<Tensor> {
    let half = if g.dtype().is_integer() { g.trunc_divide(2)? } else { g.mul(0.5)? };
    g.replace(ties, half)?.replace(loses, false)
}

/// Where `fmax` or `fmin` takes its first operand.
fn keeps(wins: &Tensor, other: &Tensor) -> Result<Tensor> {
    wins.logical_or(other.isnan()?)
}

fn check_mask(mask: &Tensor) -> Result<()> {
    ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}; compare it with `ne(0)`", mask.dtype());
    Ok(())
}

impl Tensor {
    /// `if_true` where this `bool` tensor is true, else `if_false`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([-1, 2]);
    /// assert_eq!(x.gt(0)?.where_cond(&x, 7)?, Tensor::new([7, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "where")]
    #[track_caller]
    pub fn where_cond(&self, if_true: impl Operand, if_false: impl Operand) -> Result<Self> {
        call("where_cond", || {
            check_mask(self)?;
            Elementwise::replace.apply(&[if_false.arg(), self.arg(), if_true.arg()])
        })
    }

    /// `value`, in this tensor's dtype, where the `bool` tensor `mask` is true.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).masked_fill(&Tensor::new([true, false]), 9)?, Tensor::new([9, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_fill(&self, mask: &Self, value: impl Operand) -> Result<Self> {
        call("masked_fill", || self.fill_where(mask, value.arg(), |value| self.replace(mask, value)))
    }

    /// [`masked_fill`](Self::masked_fill) in place.
    #[track_caller]
    pub fn masked_fill_(&self, mask: &Self, value: impl Operand) -> Result<Self> {
        call("masked_fill_", || self.fill_where(mask, value.arg(), |value| self.replace_(mask, value)))
    }

    fn fill_where(&self, mask: &Self, value: Arg, fill: impl FnOnce(Arg) -> Result<Self>) -> Result<Self> {
        check_mask(mask)?;
        match value {
            Arg::Scalar(value) => fill(coefficient(value, &[self.arg()])?.arg()),
            Arg::Tensor(value) => fill(value.to(self.dtype())?.arg()),
        }
    }
}
