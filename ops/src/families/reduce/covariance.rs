//! Covariance and correlation matrices.

use crate::internal::*;

options! {
    /// Options of [`Tensor::cov_with`].
    CovOptions {
        /// What is subtracted from the number of observations in the divisor; 1 by default.
        correction: f64 = 1.0, from |correction: impl Into<f64>| correction.into();
        /// How often each observation occurred, as a vector of integers.
        fweights: Option<Tensor> = None, from |weights: impl OptionalTensor| weights.handle();
        /// How reliable each observation is, as a vector of floats.
        aweights: Option<Tensor> = None, from |weights: impl OptionalTensor| weights.handle();
    }
}

impl CovOptions {
    fn result_dtype(&self, x: &Tensor) -> Result<DType> {
        dtype::promote(x.dtype(), self.aweights.as_ref().unwrap_or(x).dtype()).map(dtype::floating)
    }
}

/// Optional weights for the columns of `x`, checked and in its real dtype.
fn weights(name: &str, weights: Option<&Tensor>, x: &Tensor) -> Result<Option<Tensor>> {
    let Some(weights) = weights else { return Ok(None) };
    let count = x.size(1)?;
    let fits = weights.ndim() <= 1 && weights.numel() == count;
    ensure!(fits, Shape, "{name} must be a vector of {count} weights, not of shape {:?}", weights.shape());
    check(&weights.ge(0)?, ErrorKind::Value, "every weight must be zero or more")?;
    weights.to(dtype::real(x.dtype())).map(Some)
}

/// The covariance matrix of the rows of `x`, in at least `f32`.
fn covariance(x: &Tensor, options: &CovOptions) -> Result<Tensor> {
    ensure!(x.ndim() <= 2, Shape, "the input must be [variables, observations] or a vector, not {:?}", x.shape());
    ensure!(x.dtype() != DType::Bool, DType, "the input must hold numbers, not bool; cast with `to`");
    let x = if x.ndim() == 2 { x.clone() } else { x.atleast_1d()?.unsqueeze(0)? };
    let x = x.to(dtype::widened(options.result_dtype(&x)?))?;
    let CovOptions { correction, fweights, aweights } = options;
    ensure!(fweights.iter().all(|weights| weights.dtype().is_integer()), DType, "fweights must hold integers");
    aweights.iter().try_for_each(|weights| check_float("aweights", weights.dtype()))?;
    let (frequency, reliability) =
        (weights("fweights", fweights.as_ref(), &x)?, weights("aweights", aweights.as_ref(), &x)?);
    let weights = match (frequency, reliability.clone()) {
        (Some(frequency), Some(reliability)) => frequency.mul(reliability)?,
        (Some(weights), None) | (None, Some(weights)) => weights,
        (None, None) => {
            let centred = x.sub(x.mean(keep(1))?)?;
            return without_casts(|| centred.matmul(centred.mh()?))?.div((x.size(1)? as f64 - correction).max(0.0));
        }
    };
    let total = weights.sum(..)?;
    check(&total.ne(0)?, ErrorKind::Value, "the weights add up to zero")?;
    let divisor = match reliability {
        Some(reliability) => total.sub(weights.mul(reliability)?.sum(..)?.mul(*correction)?.div(&total)?)?,
        None => total.sub(*correction)?,
    };
    let centred = x.sub(x.mul(&weights)?.sum(keep(1))?.div(&total)?)?;
    without_casts(|| centred.matmul(centred.mul(weights)?.mh()?))?.div(divisor.clamp_min(0)?)
}

/// `matrix` in `dtype`. A single variable gives a 0-d tensor.
fn finish(matrix: Tensor, dtype: DType) -> Result<Tensor> {
    (if matrix.numel() == 1 { matrix.squeeze(..)? } else { matrix }).to(dtype)
}

impl Tensor {
    /// The covariance of each pair of rows of `[variables, observations]`. One variable gives a 0-d tensor, and integers
    /// become `f32`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]]).cov()?, Tensor::new([[1.0, -2.0], [-2.0, 4.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cov(&self) -> Result<Self> {
        call("cov", || self.cov_with(CovOptions::new()))
    }

    /// [`cov`](Self::cov) with options.
    #[track_caller]
    pub fn cov_with(&self, options: CovOptions) -> Result<Self> {
        call("cov_with", || finish(covariance(self, &options)?, options.result_dtype(self)?))
    }

    /// Pearson's correlation of each pair of rows: their [`cov`](Self::cov) over both standard deviations.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]]);
    /// assert_eq!(x.corrcoef()?, Tensor::new([[1.0, -1.0], [-1.0, 1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn corrcoef(&self) -> Result<Self> {
        call("corrcoef", || {
            let covariances = covariance(self, &CovOptions::new())?;
            let deviations = covariances.diagonal()?.real()?.sqrt()?;
            let ratios = covariances.div(deviations.unsqueeze(1)?)?.div(deviations)?;
            // Rounding can take a ratio just past 1. Clamping the value alone keeps its derivatives.
            let parts = if ratios.dtype().is_complex() { ratios.detach().view_as_real()? } else { ratios.detach() };
            let excess = parts.sub(parts.clamp(-1, 1)?)?;
            finish(
                ratios.sub(if ratios.dtype().is_complex() { excess.view_as_complex()? } else { excess })?,
                dtype::floating(self.dtype()),
            )
        })
    }
}
