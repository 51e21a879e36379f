//! Ops that pick one of their operands for each element.

use super::arithmetic::coefficient;
use super::{Definition, Elementwise, pointwise};
use crate::internal::*;

pointwise! {
    /// The greater of each pair of elements, or NaN if either is. A tie shares the gradient evenly.
    pub maximum(other), maximum_: Maximum in ORDERED,
    [|g, a: In0, b: In1| share(g, &a.lt(&b)?, &a.eq(&b)?), |g, a: In0, b: In1| share(g, &a.gt(&b)?, &a.eq(&b)?)]
    where [1, 5], 3 => [3, 5];

    /// The lesser of each pair of elements, or NaN if either is. A tie shares the gradient evenly.
    pub minimum(other), minimum_: Minimum in ORDERED,
    [|g, a: In0, b: In1| share(g, &a.gt(&b)?, &a.eq(&b)?), |g, a: In0, b: In1| share(g, &a.lt(&b)?, &a.eq(&b)?)]
    where [1, 5], 3 => [1, 3];

    /// The greater of each pair of elements, passing over NaN. A tie shares the gradient evenly.
    pub fmax(other), fmax_: Fmax in ORDERED,
    [|g, a: In0, b: In1, y: Out| first_share(g, &a, &b, &y), |g, a: In0, b: In1, y: Out| share(g, &b.ne(y)?, &a.eq(b)?)]
    where [1.0, 5.0, f64::NAN], 3 => [3.0, 5.0, 3.0];

    /// The lesser of each pair of elements, passing over NaN. A tie shares the gradient evenly.
    pub fmin(other), fmin_: Fmin in ORDERED,
    [|g, a: In0, b: In1, y: Out| first_share(g, &a, &b, &y), |g, a: In0, b: In1, y: Out| share(g, &b.ne(y)?, &a.eq(b)?)]
    where [1.0, 5.0, f64::NAN], 3 => [1.0, 3.0, 3.0];

    /// `clamp` between tensors.
    clamp_between(..): Clamp in ORDERED, [
        |g, a: In0, b: In1, c: In2| share(g, &a.lt(&b)?.logical_or(a.gt(&c)?)?, &a.eq(&b)?.logical_xor(a.eq(&c)?)?),
        |g, a: In0, b: In1, c: In2| bound_share(g, &a.lt(&b)?.logical_and(b.le(&c)?)?, &a.eq(&b)?.logical_and(b.lt(&c)?)?),
        |g, a: In0, b: In1, c: In2| bound_share(g, &a.gt(&c)?.logical_or(c.lt(&b)?)?, &a.eq(&c)?.logical_and(b.lt(&c)?)?),
    ];

    /// `clamp` between numbers.
    saturate(..): Clamp in ORDERED, [|g, a: In0, b: In1, c: In2| only_where(g, &a.gt(b)?.logical_and(a.lt(c)?)?)];

    /// `clamp_min` at a number.
    saturate_min(..): Maximum in ORDERED, [|g, a: In0, b: In1| only_where(g, &a.gt(b)?)];

    /// `clamp_max` at a number.
    saturate_max(..): Minimum in ORDERED, [|g, a: In0, b: In1| only_where(g, &a.lt(b)?)];

    /// `value` where the `bool` tensor `mask` is true, else `self`.
    pub(crate) replace(mask, value), replace_: Replace in ANY,
    [|g, b: In1| g.replace(b, false), |g| g.zeros_like(), |g, b: In1| only_where(g, &b)];
}

/// `g` where `mask` is true and zero elsewhere, whatever `g` holds there.
pub(crate) fn only_where(g: &Tensor, mask: &Tensor) -> Result<Tensor> {
    mask.where_cond(g, false)
}

fn share(g: &Tensor, loses: &Tensor, ties: &Tensor) -> Result<Tensor> {
    let half = if g.dtype().is_integer() { g.trunc_divide(2)? } else { g.mul(0.5)? };
    g.replace(ties, half)?.replace(loses, false)
}

/// The gradient of the first operand of `fmax` or `fmin`, which also wins when both are NaN.
fn first_share(g: &Tensor, a: &Tensor, b: &Tensor, y: &Tensor) -> Result<Tensor> {
    share(g, &a.ne(y)?.logical_and(b.eq(y)?)?, &a.eq(b)?)
}

fn bound_share(g: &Tensor, wins: &Tensor, ties: &Tensor) -> Result<Tensor> {
    share(g, &wins.logical_or(ties)?.logical_not()?, ties)
}

/// Chooses the definition of a clamp. The gradient at a bound depends on whether the `bounds` are numbers or tensors.
fn clamping(bounds: &[Arg], to_numbers: &'static Definition, to_tensors: &'static Definition) -> &'static Definition {
    if bounds.iter().all(|bound| matches!(bound, Arg::Scalar(_))) { to_numbers } else { to_tensors }
}

impl Tensor {
    /// Each element brought within `min..=max`. NaN stays NaN, and `max` wins if it is below `min`.
    ///
    /// An element that equals a bound gets no gradient if the bounds are numbers, and shares it evenly with a bound
    /// that is a tensor.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 3, 5]).clamp(2, 4)?, Tensor::new([2, 3, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "clip")]
    #[track_caller]
    pub fn clamp(&self, min: impl Operand, max: impl Operand) -> Result<Self> {
        let operands = [self.arg(), min.arg(), max.arg()];
        call("clamp", || clamping(&operands[1..], Elementwise::saturate, Elementwise::clamp_between).apply(&operands))
    }

    /// [`clamp`](Self::clamp) in place.
    #[track_caller]
    pub fn clamp_(&self, min: impl Operand, max: impl Operand) -> Result<Self> {
        let operands = [self.arg(), min.arg(), max.arg()];
        call("clamp_", || {
            clamping(&operands[1..], Elementwise::saturate, Elementwise::clamp_between).apply_in_place(self, &operands)
        })
    }

    /// [`clamp`](Self::clamp) with no upper bound.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 5]).clamp_min(3)?, Tensor::new([3, 5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn clamp_min(&self, min: impl Operand) -> Result<Self> {
        let operands = [self.arg(), min.arg()];
        call("clamp_min", || clamping(&operands[1..], Elementwise::saturate_min, Elementwise::maximum).apply(&operands))
    }

    /// [`clamp_min`](Self::clamp_min) in place.
    #[track_caller]
    pub fn clamp_min_(&self, min: impl Operand) -> Result<Self> {
        let operands = [self.arg(), min.arg()];
        call("clamp_min_", || {
            clamping(&operands[1..], Elementwise::saturate_min, Elementwise::maximum).apply_in_place(self, &operands)
        })
    }

    /// [`clamp`](Self::clamp) with no lower bound.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 5]).clamp_max(3)?, Tensor::new([1, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn clamp_max(&self, max: impl Operand) -> Result<Self> {
        let operands = [self.arg(), max.arg()];
        call("clamp_max", || clamping(&operands[1..], Elementwise::saturate_max, Elementwise::minimum).apply(&operands))
    }

    /// [`clamp_max`](Self::clamp_max) in place.
    #[track_caller]
    pub fn clamp_max_(&self, max: impl Operand) -> Result<Self> {
        let operands = [self.arg(), max.arg()];
        call("clamp_max_", || {
            clamping(&operands[1..], Elementwise::saturate_max, Elementwise::minimum).apply_in_place(self, &operands)
        })
    }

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
    pub fn masked_fill(&self, mask: impl AsRef<Self>, value: impl Operand) -> Result<Self> {
        let mask = mask.as_ref();
        call("masked_fill", || self.fill_where(mask, value.arg(), |value| self.replace(mask, value)))
    }

    /// [`masked_fill`](Self::masked_fill) in place.
    #[track_caller]
    pub fn masked_fill_(&self, mask: impl AsRef<Self>, value: impl Operand) -> Result<Self> {
        let mask = mask.as_ref();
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
