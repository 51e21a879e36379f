//! The normal distribution of vectors.

use crate::internal::*;
use std::f64::consts::TAU;
use wengert_core::shape;
use wengert_ops::options::{DiagonalOptions, SolveTriangularOptions, Triangle};

/// How far two mirrored elements of a covariance may differ, as a share of the product of their deviations.
const SYMMETRY_TOLERANCE: f64 = 1e-4;

family! {
    /// The normal distribution of vectors. It needs the feature `linalg`.
    MultivariateNormal { loc: Tensor, scale_tril: Tensor }
}

impl MultivariateNormal {
    /// The distribution with the mean `loc`, `[…, n]`, and a symmetric, positive definite `covariance`, `[…, n, n]`.
    #[track_caller]
    pub fn new(loc: impl AsRef<Tensor>, covariance: impl AsRef<Tensor>) -> Result<Self> {
        call("MultivariateNormal", || {
            let frame = Self::frame_of(loc.as_ref(), covariance.as_ref())?;
            let covariance = covariance.as_ref().to(frame.working)?;
            let (scale_tril, fixed) = (covariance.cholesky()?, covariance.detach());
            let deviations = diagonal(&fixed)?.sqrt()?;
            let tolerance = deviations.unsqueeze(-1)?.mul(deviations.unsqueeze(-2)?)?.mul(SYMMETRY_TOLERANCE)?;
            check(fixed.sub(fixed.mt()?)?.abs()?.le(tolerance)?, "the covariance must be symmetric")?;
            Self::from_scale_tril(loc, scale_tril)
        })
    }

    /// The distribution with the covariance `scale_tril @ scale_trilᵀ`, for a lower triangle with a positive diagonal.
    #[track_caller]
    pub fn from_scale_tril(loc: impl AsRef<Tensor>, scale_tril: impl AsRef<Tensor>) -> Result<Self> {
        call("MultivariateNormal", || {
            let (loc, matrix) = (loc.as_ref(), scale_tril.as_ref());
            let frame = Self::frame_of(loc, matrix)?;
            let (loc, scale_tril) = (loc.to(frame.working)?.copy()?, matrix.to(frame.working)?.tril()?);
            check_finite(&loc, "`loc` must be finite")?;
            check(
                scale_tril.eq(matrix)?.logical_and(matrix.isfinite()?)?,
                "`scale_tril` must be finite and lower triangular",
            )?;
            check_positive(&diagonal(&scale_tril)?, "the diagonal of `scale_tril` must be above 0")?;
            Ok(Self { frame, loc, scale_tril })
        })
    }

    fn frame_of(loc: &Tensor, matrix: &Tensor) -> Result<Frame> {
        let shapes = [loc.shape(), matrix.shape()];
        let fits = matches!(shapes, [[.., size], [.., rows, columns]] if size == rows && size == columns && *size > 0);
        ensure!(fits, Shape, "`loc` and the matrix must be […, n] and […, n, n], not {shapes:?}");
        Frame::new(&[loc, &matrix.select(-1, 0)?], Precision::Plain)?.of_vectors()
    }

    /// Half the logarithm of the covariance's determinant.
    fn log_volume(&self) -> Result<Tensor> {
        diagonal(&self.scale_tril)?.log()?.sum(-1)
    }

    /// The squared Mahalanobis length of each vector.
    fn squared_length(&self, vectors: &Tensor) -> Result<Tensor> {
        let dtype = self.frame.dtype_with(vectors.dtype());
        let (upper, vectors) = (self.scale_tril.to(dtype)?.mt()?, vectors.to(dtype)?);
        // With one matrix, all vectors are rows of one system.
        let rows =
            if upper.ndim() == 2 { vectors.reshape((-1, self.frame.event[0]))? } else { vectors.unsqueeze(-2)? };
        let whitened = upper.solve_triangular_with(rows, Triangle::Upper, SolveTriangularOptions::new().left(false))?;
        let batch = shape::broadcast(&vectors.shape()[..vectors.ndim() - 1], &upper.shape()[..upper.ndim() - 2])?;
        whitened.square()?.sum(-1)?.reshape(batch.to_vec())
    }
}

fn diagonal(matrices: &Tensor) -> Result<Tensor> {
    matrices.diagonal_with(DiagonalOptions::new().dim1(-2).dim2(-1))
}

impl Family for MultivariateNormal {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let constant = self.frame.event[0] as f64 * TAU.ln();
        self.squared_length(&x.sub(&self.loc)?)?.add(constant)?.mul(-0.5)?.sub(self.log_volume()?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        let noise = Tensor::randn(shape, self.frame.working)?.unsqueeze(-2)?;
        noise.matmul(self.scale_tril.mt()?)?.squeeze(-2)?.add(&self.loc)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.log_volume()?.add(self.frame.event[0] as f64 * (1.0 + TAU.ln()) / 2.0)
    }

    fn mean(&self) -> Result<Tensor> {
        Ok(self.loc.clone())
    }

    fn variance(&self) -> Result<Tensor> {
        self.scale_tril.square()?.sum(-1)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let dtype = self.frame.dtype_with(q.frame.dtype);
        let ratio = q.scale_tril.to(dtype)?.solve_triangular(self.scale_tril.to(dtype)?, Triangle::Lower)?;
        let spread = ratio.square()?.sum([-2, -1])?.add(q.squared_length(&self.loc.sub(&q.loc)?)?)?;
        spread.sub(self.frame.event[0])?.mul(0.5)?.add(q.log_volume()?.sub(self.log_volume()?)?)
    }
}
