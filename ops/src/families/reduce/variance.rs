//! Variance and standard deviation.

use super::{Reduced, sum_of_squares};
use crate::internal::*;

options! {
    /// Options of [`Tensor::var_with`], [`Tensor::std_with`] and their `_mean` forms.
    VarOptions {
        /// Subtracted from the number of elements in the divisor. It is 1 by default; 0 gives the population's
        /// variance.
        #[doc(alias = "unbiased", alias = "ddof")]
        correction: f64 = 1.0, from |correction: impl Into<f64>| correction.into();
    }
}

/// The variance and the mean, in the dtype that they accumulate in.
struct Moments {
    variance: Tensor,
    mean: Tensor,
    dtype: DType,
}

impl Moments {
    fn new(x: &Tensor, dims: impl Dims, options: VarOptions) -> Result<Self> {
        check_inexact("the tensor", x.dtype())?;
        let (reduced, wide) = (Reduced::new(&dims, x)?, x.widened()?);
        let mean = wide.mean(keep(reduced.dims))?;
        // Centring twice removes the rounding error of the mean, so that equal elements have a variance of exactly
        // zero.
        let rough = wide.sub(mean.detach())?;
        let deviations = rough.sub(rough.mean(keep(reduced.dims))?)?;
        let divisor = (reduced.dims.count(x.shape()) as f64 - options.correction).clamp(0.0, f64::INFINITY);
        let variance = sum_of_squares(&deviations, reduced.dims, false)?.div(divisor)?;
        Ok(Self {
            variance: reduced.finish(variance, x.shape())?,
            mean: reduced.finish(mean, x.shape())?,
            dtype: x.dtype(),
        })
    }

    fn var(&self) -> Result<Tensor> {
        self.variance.to(dtype::real(self.dtype))
    }

    fn std(&self) -> Result<Tensor> {
        self.variance.sqrt_above(0)?.to(dtype::real(self.dtype))
    }

    fn mean(&self) -> Result<Tensor> {
        self.mean.to(self.dtype)
    }
}

impl Tensor {
    /// The sample variance of float elements over `dims`. It is real for complex ones.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 5.0]);
    /// assert_eq!(x.var(..)?, Tensor::new(8.0));
    /// assert_eq!(x.var_with(.., VarOptions::new().correction(0))?, Tensor::new(4.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn var(&self, dims: impl Dims) -> Result<Self> {
        call("var", || self.var_with(dims, VarOptions::new()))
    }

    /// [`var`](Self::var) with options.
    #[track_caller]
    pub fn var_with(&self, dims: impl Dims, options: VarOptions) -> Result<Self> {
        call("var_with", || Moments::new(self, dims, options)?.var())
    }

    /// The square root of [`var`](Self::var). Where it is zero, so is its gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 3.0, 5.0]).std(0)?, Tensor::new(2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn std(&self, dims: impl Dims) -> Result<Self> {
        call("std", || self.std_with(dims, VarOptions::new()))
    }

    /// [`std`](Self::std) with options.
    #[track_caller]
    pub fn std_with(&self, dims: impl Dims, options: VarOptions) -> Result<Self> {
        call("std_with", || Moments::new(self, dims, options)?.std())
    }

    /// Both [`var`](Self::var) and [`mean`](Self::mean).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 3.0, 5.0]).var_mean(0)?, (Tensor::new(4.0), Tensor::new(3.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn var_mean(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("var_mean", || self.var_mean_with(dims, VarOptions::new()))
    }

    /// [`var_mean`](Self::var_mean) with options.
    #[track_caller]
    pub fn var_mean_with(&self, dims: impl Dims, options: VarOptions) -> Result<(Self, Self)> {
        call("var_mean_with", || {
            let moments = Moments::new(self, dims, options)?;
            Ok((moments.var()?, moments.mean()?))
        })
    }

    /// Both [`std`](Self::std) and [`mean`](Self::mean).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 3.0, 5.0]).std_mean(0)?, (Tensor::new(2.0), Tensor::new(3.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn std_mean(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("std_mean", || self.std_mean_with(dims, VarOptions::new()))
    }

    /// [`std_mean`](Self::std_mean) with options.
    #[track_caller]
    pub fn std_mean_with(&self, dims: impl Dims, options: VarOptions) -> Result<(Self, Self)> {
        call("std_mean_with", || {
            let moments = Moments::new(self, dims, options)?;
            Ok((moments.std()?, moments.mean()?))
        })
    }
}
