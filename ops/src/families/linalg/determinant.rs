//! Determinants.

use super::solve::Solve;
use super::*;
use crate::eager::apply::apply_many;
use crate::gradients::is_grad_enabled;
use std::f64::consts::TAU;
use wengert_core::Complex;
use wengert_linalg::matrices;

/// `a⁻ᴴ` times a number for each matrix.
fn scaled_inverse_adjoint(a: &Tensor, factors: &Tensor) -> Result<Tensor> {
    Solve::General { strict: false }.inverse(a)?.mh()?.mul(factors.unsqueeze(-1)?.unsqueeze(-1)?)
}

/// The gradient of the determinant, which is the conjugate of the matrix of cofactors, at matrices that may be
/// singular.
///
/// Let `shift` span the `k` null directions of `a`. The cofactors of `a + t * shift` are polynomials in `t` of degree
/// `k`, and the matrix is invertible for `t` on a circle. So the cofactors at `t = 0` are their mean over `k + 1`
/// points of that circle. This holds for every `a` with the same `shift`, so derivatives of all orders are right.
fn gradient_near_singular(a: &Tensor) -> Result<Tensor> {
    // A term of degree `POINTS` or more does not cancel, but the circle is small enough to put it below rounding error.
    const POINTS: usize = 16;
    const SHRINK: f64 = 1.0 / 16.0;

    let wide = a.to(DType::ComplexF64)?;
    let (u, s, vh) = wide.detach().svd()?;
    let lost = s.le(s.max(keep(-1))?.mul(f64::EPSILON * s.size(-1)? as f64)?)?;
    let least_kept = s.masked_fill(&lost, f64::INFINITY)?.min(keep(-1))?.masked_fill(&lost.all(keep(-1))?, 1)?;
    let shift = u.mul(least_kept.mul(SHRINK)?.mul(&lost)?.unsqueeze(-2)?)?.matmul(&vh)?;
    let points = (lost.sum(-1)?.max(..)?.item::<i64>()? as usize + 1).min(POINTS);
    let at_point = |point: usize| {
        let regular = wide.add(shift.mul(Complex::cis(TAU * point as f64 / points as f64))?)?;
        scaled_inverse_adjoint(&regular, &regular.det()?.conj()?)
    };
    let mean = (1..points).try_fold(at_point(0)?, |sum, point| sum.add(at_point(point)?))?.div(points)?;
    if a.dtype().is_complex() { Ok(mean) } else { mean.real() }
}

#[derive(Clone)]
struct Det;

impl Primitive for Det {
    fn kind(&self) -> OpKind {
        OpKind::Det
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let a = &inputs[0];
        square_side(a.shape()).and_then(|_| check_dtype(a.dtype))?;
        one(for_each_matrix(a, &[], a.dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(cast_and_move(&decompose(&inputs[0], matrices::det)?, specs[0].placement())?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let inputs = [&context.input(0)?, &context.output(0)?, &g.only()?];
        let smooth = inputs[0].is_differentiated() || (is_grad_enabled() && dispatch::is_staging_any_size());
        context.first(opaque(|| OpKind::DetBackward { smooth }, &inputs, move |inputs| det_backward(inputs, smooth))?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

/// The `inputs` are the matrices, their determinants and the cotangent. The method depends on whether any matrix is
/// singular.
fn det_backward(inputs: &[&Tensor], smooth: bool) -> Result<Tensor> {
    let [a, det, g] = [inputs[0], inputs[1], inputs[2]];
    if let Some(gradient) = placeholder(inputs, a.shape(), a.dtype()) {
        return gradient;
    }
    // `det * a⁻ᴴ` is accurate for any invertible matrix, but its own derivative is not accurate near a singular one.
    if a.numel() > 0 && (smooth || det.eq(0)?.any(..)?.item()?) {
        return gradient_near_singular(a)?.mul(g.unsqueeze(-1)?.unsqueeze(-1)?)?.to(a.dtype());
    }
    scaled_inverse_adjoint(a, &g.mul(det.conj()?)?)
}

#[derive(Clone)]
struct Slogdet;

impl Primitive for Slogdet {
    fn kind(&self) -> OpKind {
        OpKind::Slogdet
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let a = &inputs[0];
        square_side(a.shape()).and_then(|_| check_dtype(a.dtype))?;
        Ok([a.dtype, dtype::real(a.dtype)].into_iter().map(|dtype| for_each_matrix(a, &[], dtype)).collect())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        rounded(decompose(&inputs[0], matrices::slogdet)?, &inputs[0])
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::output(0))
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let (a, sign) = (context.input(0)?, context.output(0)?);
        // The sign of a real determinant is constant. The sign of a complex one changes only in phase.
        let turn = |g: Tensor| g.mul(sign.conj()?)?.imag()?.mul(Complex::<f64>::I);
        let from_sign = g.take(0)?.filter(|_| a.dtype().is_complex()).map(turn).transpose()?;
        let g = match (from_sign, g.take(1)?) {
            (Some(from_sign), Some(from_log)) => from_sign.add(from_log)?,
            (Some(g), None) | (None, Some(g)) => g,
            (None, None) => return context.first(a.zeros_like()?),
        };
        context.first(scaled_inverse_adjoint(&a, &g)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// The determinant of each square matrix. It has derivatives of every order at singular matrices too.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 3.0], [2.0, 4.0]]).det()?, Tensor::new(-2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn det(&self) -> Result<Self> {
        call("det", || apply(Det, [self]))
    }

    /// The sign of each determinant and the logarithm of its magnitude, which does not overflow as [`det`](Self::det)
    /// does. A singular matrix gives zero and minus infinity, and a gradient of NaNs.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (sign, log) = Tensor::new([[0.0, 1.0], [1.0, 0.0]]).slogdet()?;
    /// assert_eq!((sign, log), (Tensor::new(-1.0), Tensor::new(0.0)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn slogdet(&self) -> Result<(Self, Self)> {
        call("slogdet", || apply_many(Slogdet, [self]).map(|results| (results[0].clone(), results[1].clone())))
    }

    /// The logarithm of each determinant. For a real matrix it is NaN if that is negative; [`slogdet`](Self::slogdet)
    /// gives the sign apart.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[2.0, 0.0], [0.0, 0.5]]).logdet()?, Tensor::new(0.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logdet(&self) -> Result<Self> {
        call("logdet", || {
            let (sign, log) = self.slogdet()?;
            // The logarithm of a real sign is 0, minus infinity or NaN, and has no gradient.
            log.add(if sign.dtype().is_complex() { sign.log()? } else { sign.detach().log()? })
        })
    }
}
