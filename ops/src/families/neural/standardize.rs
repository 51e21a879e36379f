//! What every norm computes: the fused primitive, and its composite decomposition.

use super::{parameter, weighted};
use crate::internal::*;
use crate::tape::apply::apply_many;
use crate::tape::op::{MultiOp, Outputs};
use wengert_autograd::{Slots, is_grad_enabled};
use wengert_core::backend::norm::{Norm, NormKernels, Statistics};
use wengert_core::error;

/// The weight and the bias of a norm.
pub(super) struct Affine([Option<Tensor>; 2]);

impl Affine {
    /// Checks that `x` is a real float, and that both have `shape`.
    pub(super) fn new([weight, bias]: [&Option<Tensor>; 2], shape: &[usize], x: &Tensor) -> Result<Self> {
        check_float("the input", x.dtype())?;
        let prepare =
            |name, tensor: &Option<Tensor>| parameter(name, tensor.as_ref(), shape, dtype::widened(x.dtype()));
        Ok(Self([prepare("the weight", weight)?, prepare("the bias", bias)?]))
    }
}

/// The result of `norm`, and its means and variances. `given` holds those for [`Statistics::Given`].
pub(super) fn standardize(norm: Norm, x: &Tensor, Affine(affine): Affine, given: &[Tensor]) -> Result<[Tensor; 3]> {
    if x.numel() > 0 && backend(x.device()).norm_kernels().is_some() && !given.iter().any(Tensor::requires_grad) {
        let input = |which: usize, default: f64| {
            affine[which].as_ref().map_or(Input::Scalar(default.into(), dtype::widened(x.dtype())), Input::Tensor)
        };
        let inputs = [x.into(), input(0, 1.0), input(1, 0.0)].into_iter().chain(given.iter().map(Input::Tensor));
        return Ok(apply_many(norm, inputs)?.try_into().expect("a norm has three results"));
    }
    let [weight, bias] = affine.map(|parameter| parameter.map(|parameter| by_channel(&norm, &parameter)).transpose());
    let (standard, [mean, var]) = standard_scores(&norm, x, given)?;
    let y = weighted(standard, weight?.as_ref())?;
    let y = if let Some(bias) = bias? { y.add(bias)? } else { y };
    Ok([y.reshape(x.shape())?.to(x.dtype())?, mean, var])
}

/// A weight or a bias in a shape that broadcasts to the norm's sizes.
fn by_channel(norm: &Norm, parameter: &Tensor) -> Result<Tensor> {
    if parameter.ndim() == 0 { Ok(parameter.clone()) } else { parameter.reshape([norm.sizes[1], norm.sizes[2], 1]) }
}

/// The dims of the norm's sizes over which statistics are taken.
fn dims(norm: &Norm) -> DimSet {
    match norm.statistics {
        // The statistics of nothing are NaN, which must not reach a gradient.
        _ if norm.sizes.contains(&0) => DimSet::default(),
        Statistics::Batch => DimSet::from_iter([0, 2, 3]),
        _ => DimSet::from_iter([2, 3]),
    }
}

/// `(x - mean) / sqrt(variance + eps)` in the norm's sizes, with the means and the variances.
fn standard_scores(norm: &Norm, x: &Tensor, given: &[Tensor]) -> Result<(Tensor, [Tensor; 2])> {
    let (x, shape) = (x.widened()?.reshape(norm.sizes)?, norm.statistics_shape());
    let mean = match norm.statistics {
        Statistics::Given => given[0].reshape(shape)?,
        Statistics::AboutZero => Tensor::zeros(shape, (x.dtype(), x.device()))?,
        Statistics::Sample | Statistics::Batch => x.mean(keep(dims(norm)))?,
    };
    // The variance is taken of the centered values, so that a large common offset does not swallow it.
    let centered = x.sub(&mean)?;
    let var = given.get(1).map_or_else(|| centered.square()?.mean(keep(dims(norm))), |var| var.reshape(shape))?;
    Ok((centered.mul(var.add(norm.eps)?.rsqrt()?)?, [mean, var]))
}

/// The gradients of `x`, the weight and the bias, in ops that can be differentiated again.
fn gradients_by_ops(norm: &Norm, g: &Tensor, [x, weight, mean, var]: [Tensor; 4]) -> Result<[Tensor; 3]> {
    let given = if norm.statistics == Statistics::Given { vec![mean.detach(), var.detach()] } else { Vec::new() };
    let (standard, [_, var]) = standard_scores(norm, &x, &given)?;
    let g = g.widened()?.reshape(norm.sizes)?;
    let of_standard = g.mul(by_channel(norm, &weight)?)?;
    let less_slope = || of_standard.sub(standard.mul(of_standard.mul(&standard)?.mean(keep(dims(norm)))?)?);
    let unscaled = match norm.statistics {
        Statistics::Given => of_standard.clone(),
        Statistics::AboutZero => less_slope()?,
        Statistics::Sample | Statistics::Batch => less_slope()?.sub(of_standard.mean(keep(dims(norm)))?)?,
    };
    Ok([unscaled.mul(var.add(norm.eps)?.rsqrt()?)?, g.mul(standard)?.sum([0, 3])?, g.sum([0, 3])?])
}

fn kernels(device: Device) -> Result<&'static dyn NormKernels> {
    backend(device).norm_kernels().ok_or_else(|| error!(Value, "{device} has no fused norms"))
}

/// Inputs and results are those of [`NormKernels::normalize`]. Only the first result is ever differentiated.
impl MultiOp for Norm {
    fn evaluate(&self, inputs: &[Array]) -> Result<Outputs> {
        // A graph may come here with a smaller batch than it was traced with.
        ensure!(
            self.statistics != Statistics::Batch || self.count() > 1,
            Shape,
            "there is only one value to take each variance of"
        );
        Ok(kernels(inputs[0].device())?.normalize(self, inputs)?.into_iter().collect())
    }

    /// A layer norm has one group and one position; the other norms take images.
    fn result_order(&self) -> ResultOrder {
        if matches!(self.sizes, [_, 1, _, 1]) { ResultOrder::RowMajor } else { ResultOrder::AsImages }
    }

    fn flow(&self, input: usize) -> Flow {
        if input < 3 { Flow::Passes } else { Flow::Refused }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::input(0).and(Saves::input(1)).and(Saves::output(1)).and(Saves::output(2))
    }

    fn backward(&self, context: &Context, mut gradients: Slots<Tensor>) -> Result<Gradients> {
        let Some(g) = gradients[0].take() else { return Ok(Gradients::new()) };
        let saved = [context.input(0)?, context.input(1)?, context.output(1)?, context.output(2)?];
        let gradients = if is_grad_enabled() {
            gradients_by_ops(self, &g, saved)?
        } else {
            let saved = saved.map(|saved| saved.array());
            kernels(g.device())?.normalize_backward(self, &g.array(), saved.each_ref())?.map(Tensor::from_array)
        };
        context.each(|input| gradients[input].reshape(&context.input_spec(input).shape))
    }

    fn form(&self) -> Form {
        Form::Norm { statistics: self.statistics, eps: self.eps }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.sizes.iter_mut().collect()
    }

    fn precision(&self) -> Precision {
        // The norms of channels stand between convolutions, and their kernels take statistics in `f32` anyway.
        if matches!(self.statistics, Statistics::Batch | Statistics::Given) {
            Precision::AsGiven
        } else {
            Precision::Full
        }
    }
}
