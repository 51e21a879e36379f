//! Vector norms and `logsumexp`: sums taken through a function and back.

use super::{Reduced, sum_of_squares};
use crate::families::pointwise::pointwise;
use crate::internal::*;

options! {
    /// Options of [`Tensor::vector_norm_with`].
    VectorNormOptions {
        /// The `p` in `sum(|x|^p)^(1/p)`; 2 by default. Infinity gives the greatest magnitude, its negative the least,
        /// and 0 the number of elements that are not zero.
        #[doc(alias = "p")]
        ord: f64 = 2.0, from |ord: impl Into<f64>| ord.into();
    }
}

/// `function(x)`, but the constant `limit` where `x` equals `pole`, a point where the derivative is not finite.
fn except_at(x: &Tensor, pole: f64, limit: f64, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let at_pole = x.eq(pole)?;
    function(&x.masked_fill(&at_pole, 1)?)?.masked_fill(&at_pole, limit)
}

pointwise! {
    /// The square root of each element, but zero, with a gradient of zero, at and below `floor`.
    pub(crate) sqrt_above(floor): SqrtAbove in FLOATS, [|g, y: Out| g.sqrt_above_grad(y)];

    /// The fused backward of `sqrt_above`, from the cotangent and the result `y`.
    sqrt_above_grad(y): SqrtAboveGrad in FLOATS,
    [|g, y: In1| g.sqrt_above_grad(y), |g, y: In1, out: Out| g.mul(out)?.mul(-2)?.sqrt_above_grad(y)];
}

fn norm(x: &Tensor, dims: DimSet, ord: f64) -> Result<Tensor> {
    match ord {
        0.0 => x.abs()?.masked_fill(&x.isnan()?, 1)?.sgn()?.sum(dims),
        _ if ord == 1.0 || dims.count(x.shape()) == 1 => x.abs()?.sum(dims),
        2.0 => sum_of_squares(x, dims, false)?.sqrt_above(0),
        f64::INFINITY => x.abs()?.max(dims),
        f64::NEG_INFINITY => x.abs()?.min(dims),
        _ => {
            let power_of_zero = 0f64.powf(ord);
            let powers = except_at(&x.abs()?, 0.0, power_of_zero, |size| size.pow(ord))?;
            except_at(&powers.sum(dims)?, power_of_zero, 0.0, |total| total.pow(ord.recip()))
        }
    }
}

impl Tensor {
    /// The Euclidean norm of float elements over `dims`. The gradient is zero for an element or a norm that is zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([3.0, -4.0]);
    /// assert_eq!(x.vector_norm(..)?, Tensor::new(5.0));
    /// assert_eq!(x.vector_norm_with(.., VectorNormOptions::new().ord(1))?, Tensor::new(7.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vector_norm(&self, dims: impl Dims) -> Result<Self> {
        call("vector_norm", || self.vector_norm_with(dims, VectorNormOptions::new()))
    }

    /// [`vector_norm`](Self::vector_norm) of any order.
    #[track_caller]
    pub fn vector_norm_with(&self, dims: impl Dims, options: VectorNormOptions) -> Result<Self> {
        call("vector_norm_with", || {
            check_inexact("the tensor", self.dtype())?;
            ensure!(!options.ord.is_nan(), Value, "the order must be a number, not NaN");
            let reduced = Reduced::new(&dims, self)?;
            if options.ord < 0.0 {
                reduced.check_not_empty(self.shape())?;
            }
            let norm = norm(&self.widened()?, reduced.dims, options.ord)?;
            reduced.finish(norm.to(dtype::real(self.dtype()))?, self.shape())
        })
    }

    /// The logarithm of the sum of the exponentials over `dims`, without overflow. Integers give `f32`. Where every
    /// element is minus infinity so is the result, and the gradient is zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1000.0, 1000.0]).logsumexp(0)?, Tensor::new(1000.0 + 2f64.ln()));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logsumexp(&self, dims: impl Dims) -> Result<Self> {
        call("logsumexp", || {
            let (reduced, dtype) = (Reduced::new(&dims, self)?, dtype::floating(self.dtype()));
            let (x, dims) = (self.to(dtype::widened(dtype))?, keep(reduced.dims));
            let real = x.detach().real()?;
            let peak = if x.numel() == 0 { real.sum(dims)? } else { real.max(dims)? };
            let shift = peak.masked_fill(&peak.isinf()?, 0)?;
            let total = x.sub(&shift)?.exp()?.sum(dims)?;
            let logarithm = except_at(&total, 0.0, f64::NEG_INFINITY, Self::log)?;
            reduced.finish(logarithm.add(shift)?.to(dtype)?, self.shape())
        })
    }
}
