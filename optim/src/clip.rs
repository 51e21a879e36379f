//! Clipping the stored gradients.

use crate::checks::distinct;
use crate::flat;
use wengert_core::{DType, Device, Result, dtype, ensure, named};
use wengert_ops::gradients::no_grad;
use wengert_ops::options::VectorNormOptions;
use wengert_ops::raw::{is_batched, stored_grad, unshare};
use wengert_ops::{Tensor, options};

options! {
    /// Options of [`clip_grad_norm_with_`].
    ClipOptions {
        /// The `p` of the norm; 2 by default. Infinity gives the greatest magnitude.
        norm_type: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Returns an error, without changing the gradients, if the norm is NaN or infinite; off by default.
        error_if_nonfinite: bool = false;
    }
}

/// Scales all gradients down by one factor, if need be, so that their Euclidean norm is at most `max_norm`.
///
/// Returns the norm before clipping: 0-d, in `f64` if a gradient has that precision and otherwise in `f32`. Parameters
/// without a gradient are skipped. The norm is computed with scaling, so large gradients do not overflow: it is NaN or
/// infinite only if a gradient is. Clipping cannot repair such a gradient, so check the norm and skip the step.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([3.0, 4.0]).with_grad();
/// x.square()?.sum(..)?.backward()?;
/// assert_eq!(optim::clip_grad_norm_([&x], 1.0)?, Tensor::new(10.0));
/// wengert::approx::assert_abs_diff_eq!(x.grad().unwrap(), Tensor::new([0.6, 0.8]));
/// # Ok::<(), Error>(())
/// ```
pub fn clip_grad_norm_(parameters: impl IntoIterator<Item: AsRef<Tensor>>, max_norm: f64) -> Result<Tensor> {
    named("clip_grad_norm_", || clip_grad_norm_with_(parameters, max_norm, ClipOptions::new()))
}

/// [`clip_grad_norm_`] with options.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([0.0, 4.0]).with_grad();
/// x.sqrt()?.sum(..)?.backward()?;
/// let options = optim::ClipOptions::new().norm_type(1).error_if_nonfinite(true);
/// assert!(optim::clip_grad_norm_with_([&x], 1.0, options).is_err());
/// # Ok::<(), Error>(())
/// ```
pub fn clip_grad_norm_with_(
    parameters: impl IntoIterator<Item: AsRef<Tensor>>,
    max_norm: f64,
    options: ClipOptions,
) -> Result<Tensor> {
    let clip = |gradients: &[Tensor]| {
        let p = options.norm_type;
        ensure!(!p.is_nan(), Value, "norm_type must be a number, not NaN");
        if let Some(first) = gradients.first().filter(|_| p == 2.0 && !options.error_if_nonfinite)
            && (first.device() != Device::Cpu || gradients.iter().any(is_batched))
            && gradients.iter().all(|gradient| gradient.device() == first.device())
        {
            return clip_without_sync(gradients, max_norm);
        }
        let norms = gradients.iter().map(|gradient| norm(gradient, p)).collect::<Result<Vec<f64>>>()?;
        let total = norm(&Tensor::from_vec(norms, [gradients.len()])?, p)?;
        ensure!(
            total.is_finite() || !options.error_if_nonfinite,
            Value,
            "the norm of the gradients is {total}, so they cannot be clipped; `detect_anomaly` finds the source of a NaN"
        );
        if total + EPS > max_norm || total.is_nan() {
            unshare(gradients)?;
            gradients.iter().try_for_each(|gradient| gradient.mul_(max_norm / (total + EPS)).map(drop))?;
        }
        Tensor::new(total).to((flat::precision(gradients), gradients.first().map_or(Device::Cpu, Tensor::device)))
    };
    named("clip_grad_norm_with_", || {
        // A negative order also counts the zeros that a sparse gradient leaves out.
        let read = if options.norm_type < 0.0 { Tensor::grad } else { stored_values };
        no_grad(|| clip(&gradients(parameters, read, max_norm, dtype::is_inexact)?))
    })
}

/// Clips by the Euclidean norm without reading a value back, which would wait for a GPU and fail under `vmap`.
fn clip_without_sync(gradients: &[Tensor], max_norm: f64) -> Result<Tensor> {
    /// Gradients are concatenated in batches of about this many elements, which takes few launches and little memory.
    const AT_ONCE: usize = 1 << 24;
    let (dtype, mut held) = (flat::precision(gradients), 0);
    let batches = gradients.split_inclusive(|gradient| {
        held = if held >= AT_ONCE { 0 } else { held } + gradient.numel();
        held >= AT_ONCE
    });
    let norms = batches.map(|batch| joint_norm(batch, dtype)).collect::<Result<Vec<_>>>()?;
    let total = joint_norm(&norms, DType::F64)?;
    let limit = total.add(EPS)?;
    let factor = limit.le(max_norm)?.where_cond(1.0, limit.reciprocal()?.mul(max_norm)?)?;
    unshare(gradients)?;
    gradients.iter().try_for_each(|gradient| gradient.mul_(&factor).map(drop))?;
    total.to(dtype)
}

/// The Euclidean norm of all of `tensors`, computed in `dtype` and given in `f64`.
fn joint_norm(tensors: &[Tensor], dtype: DType) -> Result<Tensor> {
    let all = Tensor::cat(tensors.iter().map(|x| flat::vector(x, dtype)).collect::<Result<Vec<_>>>()?, 0)?;
    // Divide by the greatest magnitude, so that no square overflows.
    let peak = all.abs_()?.max(..)?;
    let unit = peak.gt(0)?.logical_and(&peak.isfinite()?)?.where_cond(&peak, 1)?;
    all.div_(&unit)?.square_()?.sum(..)?.sqrt()?.to(DType::F64)?.mul(&unit)
}

/// Added to the norm, as PyTorch does.
const EPS: f64 = 1e-6;

/// Clamps each element of each gradient to `-clip_value..=clip_value`. Complex gradients are refused.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([0.25, -4.0]).with_grad();
/// x.square()?.sum(..)?.backward()?;
/// optim::clip_grad_value_([&x], 1.0)?;
/// assert_eq!(x.grad(), Some(Tensor::new([0.5, -1.0])));
/// # Ok::<(), Error>(())
/// ```
pub fn clip_grad_value_(parameters: impl IntoIterator<Item: AsRef<Tensor>>, clip_value: f64) -> Result<()> {
    named("clip_grad_value_", || {
        let gradients =
            gradients(parameters, stored_values, clip_value, |dtype| dtype::Kind::of(dtype) == dtype::Kind::Float)?;
        unshare(&gradients)?;
        no_grad(|| gradients.iter().try_for_each(|gradient| gradient.clamp_(-clip_value, clip_value).map(drop)))
    })
}

/// The stored gradient, or if it is sparse the rows that it has.
fn stored_values(parameter: &Tensor) -> Option<Tensor> {
    stored_grad(parameter).map(|gradient| gradient.values().clone())
}

/// The stored gradients that have elements, if all can be clipped to `limit`.
fn gradients(
    parameters: impl IntoIterator<Item: AsRef<Tensor>>,
    read: fn(&Tensor) -> Option<Tensor>,
    limit: f64,
    takes: fn(DType) -> bool,
) -> Result<Vec<Tensor>> {
    ensure!(limit >= 0.0, Value, "the limit must be at least 0, but is {limit}");
    let mut gradients = Vec::new();
    for (position, parameter) in distinct(parameters) {
        let Some(gradient) = read(&parameter).filter(|gradient| gradient.numel() > 0) else { continue };
        let dtype = gradient.dtype();
        ensure!(takes(dtype), DType, "the gradient of parameter {position} is {dtype}, which this cannot clip");
        gradients.push(gradient);
    }
    Ok(gradients)
}

/// The `p`-norm of all of `x`. Where powers could overflow or underflow, `x` is first scaled by its extreme magnitude.
fn norm(x: &Tensor, p: f64) -> Result<f64> {
    if x.numel() == 0 {
        return Ok(0.0);
    }
    if p == 2.0 {
        let vector = flat::vector(x, dtype::widened(dtype::real(x.dtype())))?;
        let squares = flat::dot(&vector, &vector)?;
        if (1e-24..f64::INFINITY).contains(&squares) {
            return Ok(squares.sqrt());
        }
    }
    let plain = |x: &Tensor, p: f64| x.vector_norm_with(.., VectorNormOptions::new().ord(p))?.item::<f64>();
    let peak = plain(x, f64::INFINITY.copysign(p))?;
    match p {
        0.0 => plain(&x.to(dtype::widened(x.dtype()))?, p),
        _ if p.is_infinite() || peak == 0.0 || !peak.is_finite() => Ok(peak),
        _ => Ok(peak * plain(&x.to(dtype::promote(x.dtype(), DType::F64)?)?.div(peak)?, p)?),
    }
}
