//! The distribution of an invertible function of a sample.

use crate::Distribution;
use crate::checks::{check, check_finite};
use crate::family::{Frame, Precision, frame, limits};
use crate::independent::sum_last;
use std::f64::consts::LN_2;
use std::fmt::Debug;
use std::sync::Arc;
use wengert_core::{Result, dtype, ensure, shape};
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::call;
use wengert_ops::{Operand, Tensor};

/// An invertible elementwise function.
#[doc(alias = "Bijector")]
pub trait Transform: Debug + Send + Sync + 'static {
    /// The function.
    fn forward(&self, x: &Tensor) -> Result<Tensor>;

    /// The `x` that [`forward`](Self::forward) takes to `y`.
    fn inverse(&self, y: &Tensor) -> Result<Tensor>;

    /// `log |dy/dx|` at `x`, in a shape that broadcasts to the shape of `x`.
    fn log_abs_det_jacobian(&self, x: &Tensor) -> Result<Tensor>;

    /// The shape of the function's parameters; no dims by default.
    fn shape(&self) -> &[usize] {
        &[]
    }
}

/// `loc + scale * x`.
#[derive(Clone, Debug)]
pub struct AffineTransform {
    loc: Tensor,
    scale: Tensor,
    frame: Frame,
}

impl AffineTransform {
    /// Takes tensors or numbers. `scale` may be negative, but not 0.
    #[track_caller]
    pub fn new(loc: impl Operand, scale: impl Operand) -> Result<Self> {
        call("AffineTransform", || {
            frame!(let frame = Double(loc, scale));
            check_finite(&loc, "`loc` must be finite")?;
            check(scale.ne(0)?.logical_and(scale.isfinite()?)?, "`scale` must be finite and not 0")?;
            Ok(Self { loc, scale, frame })
        })
    }

    /// `x`, the location and the scale in the dtype of the results.
    fn with_parameters(&self, x: &Tensor) -> Result<[Tensor; 3]> {
        ensure!(x.dtype().is_float(), DType, "a transform takes floats, not {}", x.dtype());
        let dtype = self.frame.dtype_with(x.dtype());
        Ok([x.to(dtype)?, self.loc.to(dtype)?, self.scale.to(dtype)?])
    }
}

impl Transform for AffineTransform {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.with_parameters(x).and_then(|[x, loc, scale]| x.mul(scale)?.add(loc))
    }

    fn inverse(&self, y: &Tensor) -> Result<Tensor> {
        self.with_parameters(y).and_then(|[y, loc, scale]| y.sub(loc)?.div(scale))
    }

    fn log_abs_det_jacobian(&self, x: &Tensor) -> Result<Tensor> {
        self.with_parameters(x).and_then(|[.., scale]| scale.abs()?.log())
    }

    fn shape(&self) -> &[usize] {
        &self.frame.batch
    }
}

/// `exp(x)`.
#[derive(Clone, Copy, Debug)]
pub struct ExpTransform;

impl Transform for ExpTransform {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.exp()
    }

    fn inverse(&self, y: &Tensor) -> Result<Tensor> {
        call("ExpTransform", || check(y.gt(0)?, "the value must be above 0"))?;
        y.log()
    }

    fn log_abs_det_jacobian(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.clone())
    }
}

/// `tanh(x)`. The inverse first clamps a value that has rounded to ±1 to the nearest number inside `(-1, 1)`.
#[derive(Clone, Copy, Debug)]
pub struct TanhTransform;

impl Transform for TanhTransform {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.tanh()
    }

    fn inverse(&self, y: &Tensor) -> Result<Tensor> {
        let y = y.to(dtype::widened(y.dtype()))?;
        let most = 1.0 - limits(y.dtype()).1;
        // An affine transform after this one may round a value to just past ±1.
        call("TanhTransform", || check(y.abs()?.le(1.0 + 1e-5)?, "the value must be from -1 to 1"))?;
        y.clamp(-most, most)?.atanh()
    }

    fn log_abs_det_jacobian(&self, x: &Tensor) -> Result<Tensor> {
        x.mul(2)?.logsigmoid()?.sub(x)?.add(LN_2)?.mul(2)
    }
}

/// The distribution of a [`Transform`] of the samples of a continuous distribution. Nest them for several transforms.
///
/// ```
/// # use wengert::{distributions::*, prelude::*};
/// let mean = Tensor::new([[0.0f32, 30.0]]).with_grad();
/// let policy = Independent::new(TransformedDistribution::new(Normal::new(&mean, 1)?, TanhTransform)?, 1)?;
/// let (action, log_prob) = policy.rsample_with_log_prob()?;
/// assert_eq!((action.shape(), log_prob.isfinite()?), (&[1, 2][..], Tensor::new([true])));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TransformedDistribution {
    base: Arc<dyn Distribution>,
    transform: Arc<dyn Transform>,
}

impl TransformedDistribution {
    /// The parameters of `transform` must broadcast to the shape of a sample of `base`.
    #[track_caller]
    pub fn new(base: impl Distribution, transform: impl Transform) -> Result<Self> {
        call("TransformedDistribution", || {
            let (own, sample) = (transform.shape(), [base.batch_shape(), base.event_shape()].concat());
            ensure!(
                shape::broadcasts_to(own, &sample),
                Shape,
                "the transform is {own:?} and a sample {sample:?}; expand the parameters of the base distribution"
            );
            Ok(Self { base: Arc::new(base), transform: Arc::new(transform) })
        })
    }

    /// The logarithm of the density at the image of `x`, from that of the base at `x`.
    fn transformed_log_prob(&self, x: &Tensor, log_prob: Tensor) -> Result<Tensor> {
        let slopes = self.transform.log_abs_det_jacobian(x)?.expand_as(x)?;
        log_prob.sub(sum_last(&slopes, self.event_shape().len())?)
    }
}

impl Distribution for TransformedDistribution {
    fn batch_shape(&self) -> &[usize] {
        self.base.batch_shape()
    }

    fn event_shape(&self) -> &[usize] {
        self.base.event_shape()
    }

    fn log_prob(&self, value: &Tensor) -> Result<Tensor> {
        let x = self.transform.inverse(value)?;
        self.transformed_log_prob(&x, self.base.log_prob(&x)?)
    }

    fn sample_n(&self, shape: &[usize]) -> Result<Tensor> {
        no_grad(|| self.transform.forward(&self.base.sample_n(shape)?))
    }

    fn rsample_n(&self, shape: &[usize]) -> Result<Tensor> {
        self.transform.forward(&self.base.rsample_n(shape)?)
    }

    fn rsample_with_log_prob(&self) -> Result<(Tensor, Tensor)> {
        let (x, log_prob) = self.base.rsample_with_log_prob()?;
        Ok((self.transform.forward(&x)?, self.transformed_log_prob(&x, log_prob)?))
    }
}
