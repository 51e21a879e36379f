//! Integrals of samples by the trapezoidal rule.

use crate::families::pointwise::promote;
use crate::internal::*;

options! {
    /// Options of [`Tensor::trapezoid_with`] and [`Tensor::cumulative_trapezoid_with`].
    TrapezoidOptions {
        /// Where the samples were taken: a vector along the dim, or a tensor that broadcasts with the samples.
        x: Option<Tensor> = None, from |x: impl OptionalTensor| x.handle();
        /// The distance between samples, if there is no `x`; 1 by default.
        dx: Option<f64> = None, from |dx: f64| Some(dx);
    }
}

/// The `total`, along the dim that it is given, of the trapezoids between neighbouring samples `y`.
fn integrate(
    y: &Tensor,
    dim: impl Dim,
    options: TrapezoidOptions,
    total: fn(&Tensor, i64) -> Result<Tensor>,
) -> Result<Tensor> {
    let (dim, dtype) = (y.existing_dim(dim)?, promote(&[y.arg(), options.x.as_ref().unwrap_or(y).arg()])?);
    // Counted from the end, it is the same dim after broadcasting.
    let (len, dim, dtype) = (y.shape()[dim], dim as i64 - y.ndim() as i64, dtype::floating(dtype));
    let ends = |x: &Tensor| -> Result<_> {
        let count = len.saturating_sub(1);
        Ok((x.narrow(dim, 0, count)?, x.narrow(dim, len - count, count)?))
    };
    let heights = ends(&y.to(dtype::widened(dtype))?).and_then(|(left, right)| left.add(right))?;
    let Some(x) = options.x else { return total(&heights, dim)?.mul(options.dx.unwrap_or(1.0) / 2.0)?.to(dtype) };
    ensure!(options.dx.is_none(), Value, "give either `x` or `dx`, not both");
    let x = if x.ndim() == 1 { (dim..-1).try_fold(x, |x, _| x.unsqueeze(-1))? } else { x };
    ensure!(x.size(dim).is_ok_and(|size| size == len), Shape, "x must have a point for each of the {len} samples");
    // Integers, such as timestamps, are subtracted before they are rounded.
    let x = x.to(if dtype::is_inexact(x.dtype()) {
        dtype::widened(dtype::promote(dtype, x.dtype())?)
    } else {
        DType::I64
    })?;
    let widths = ends(&x).and_then(|(left, right)| right.sub(left))?;
    total(&heights.mul(widths)?, dim)?.mul(0.5)?.to(dtype)
}

impl Tensor {
    /// The integral of these samples along `dim`, by the trapezoidal rule. Integers become `f32`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let y = Tensor::new([0.0, 2.0, 2.0]);
    /// assert_eq!(y.trapezoid(0)?, Tensor::new(3.0));
    /// assert_eq!(y.trapezoid_with(0, TrapezoidOptions::new().x(Tensor::new([0.0, 1.0, 5.0])))?, Tensor::new(9.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "trapz")]
    #[track_caller]
    pub fn trapezoid(&self, dim: impl Dim) -> Result<Self> {
        call("trapezoid", || self.trapezoid_with(dim, TrapezoidOptions::new()))
    }

    /// [`trapezoid`](Self::trapezoid) with another spacing.
    #[track_caller]
    pub fn trapezoid_with(&self, dim: impl Dim, options: TrapezoidOptions) -> Result<Self> {
        call("trapezoid_with", || {
            let len = self.shape()[self.existing_dim(dim)?];
            if options.x.is_some() || len < 2 {
                return integrate(self, dim, options, Self::sum);
            }
            // With even spacing, the inner samples count in full and the ends by half, which takes one pass.
            let (dtype, y) = (dtype::floating(self.dtype()), self.to(dtype::widened(dtype::floating(self.dtype())))?);
            let ends = y.select(dim, 0)?.add(y.select(dim, -1)?)?.mul(0.5)?;
            y.narrow(dim, 1, len - 2)?.sum(dim)?.add(ends)?.mul(options.dx.unwrap_or(1.0))?.to(dtype)
        })
    }

    /// The [`trapezoid`](Self::trapezoid) up to each sample after the first.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.0, 2.0, 2.0]).cumulative_trapezoid(0)?, Tensor::new([1.0, 3.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumulative_trapezoid(&self, dim: impl Dim) -> Result<Self> {
        call("cumulative_trapezoid", || self.cumulative_trapezoid_with(dim, TrapezoidOptions::new()))
    }

    /// [`cumulative_trapezoid`](Self::cumulative_trapezoid) with another spacing.
    #[track_caller]
    pub fn cumulative_trapezoid_with(&self, dim: impl Dim, options: TrapezoidOptions) -> Result<Self> {
        call("cumulative_trapezoid_with", || integrate(self, dim, options, Self::cumsum))
    }
}
