//! What every norm computes: the fused primitive, and its composite decomposition.

mod batch;

use super::{parameter, weighted};
use crate::eager::apply::apply_many;
use crate::internal::*;
use smallvec::smallvec;
use wengert_core::backend::norm::{Norm, NormKernels, Statistics};
use wengert_core::error;

/// The weight and the bias of a norm.
pub(super) struct Affine([Option<Tensor>; 2]);

impl Affine {
    /// Checks that `x` is a real float, and that the weight and the bias have `shape`.
    pub(super) fn new([weight, bias]: [&Option<Tensor>; 2], shape: &[usize], x: &Tensor) -> Result<Self> {
        check_float("the input", x.dtype())?;
        let prepare =
            |name, tensor: &Option<Tensor>| parameter(name, tensor.as_ref(), shape, dtype::widened(x.dtype()));
        Ok(Self([prepare("the weight", weight)?, prepare("the bias", bias)?]))
    }
}

/// The output of `norm`, its means and its variances. For [`Statistics::Given`], `given` holds the last two.
pub(super) fn standardize(norm: Norm, x: &Tensor, Affine(affine): Affine, given: &[Tensor]) -> Result<[Tensor; 3]> {
    if x.numel() > 0
        && backend(x.device()).norm_kernels().is_some()
        && !given.iter().any(|it| it.requires_grad() || it.is_differentiated())
    {
        let input = |which: usize, default: f64| {
            affine[which].as_ref().map_or(Input::Scalar(default.into(), dtype::widened(x.dtype())), Input::Tensor)
        };
        let inputs = [x.into(), input(0, 1.0), input(1, 0.0)].into_iter().chain(given.iter().map(Input::Tensor));
        return Ok(apply_many(norm, inputs)?.try_into().expect("a norm has three results"));
    }
    decomposed(&norm, x, affine, given)
}

/// [`standardize`] in plain ops.
fn decomposed(norm: &Norm, x: &Tensor, affine: [Option<Tensor>; 2], given: &[Tensor]) -> Result<[Tensor; 3]> {
    let [weight, bias] = affine.map(|parameter| parameter.map(|parameter| by_channel(norm, &parameter)).transpose());
    let (standard, [mean, var]) = standard_scores(norm, x, given)?;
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
        // The statistics of an empty input are NaN, which must not reach a gradient.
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

fn kernels(device: Device) -> Result<&'static dyn NormKernels> {
    backend(device).norm_kernels().ok_or_else(|| error!(Value, "{device} has no fused norms"))
}

/// Inputs and results are those of [`NormKernels::normalize`]. Only the first result is ever differentiated.
impl Primitive for Norm {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (x, sizes, wide) = (&inputs[0], self.sizes, dtype::widened(inputs[0].dtype));
        check_float("the input", x.dtype)?;
        ensure!(
            x.numel() > 0 && shape::checked_numel(&sizes)? == x.numel(),
            Shape,
            "shape {:?} is empty, or not of the sizes {sizes:?}",
            x.shape()
        );
        let (channels, is_batch) = (self.channels(), self.statistics == Statistics::Batch);
        let fits = |parameter: &Spec| parameter.ndim() == 0 || parameter.numel() == channels;
        ensure!(
            inputs[1..].iter().all(fits),
            Shape,
            "a parameter does not have one element for each of {channels} channels"
        );
        ensure!(!is_batch || self.count() > 1, Shape, "there is only one value to take each variance of");
        let statistic = Spec::new(self.statistics_shape().as_slice(), wide);
        Ok(smallvec![x.clone(), statistic.clone(), statistic])
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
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

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let Some(g) = g.take(0)? else { return Ok(Gradients::new()) };
        let inputs = [g, context.input(0)?, context.input(1)?, context.output(1)?, context.output(2)?];
        let gradients = apply_many(NormBackward(*self), &inputs)?;
        context.each(|input| gradients[input].reshape(&context.input_spec(input).shape))
    }

    fn kind(&self) -> OpKind {
        OpKind::Norm { statistics: self.statistics, eps: self.eps }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.sizes.iter_mut().collect()
    }

    fn precision(&self) -> Precision {
        // Batch norms sit between convolutions, and their kernels compute statistics in `f32` anyway.
        if matches!(self.statistics, Statistics::Batch | Statistics::Given) {
            Precision::AsGiven
        } else {
            Precision::Full
        }
    }

    /// The Jacobian of the standard scores is symmetric, and the result is linear in the weight and the bias. So the
    /// fused kernels give both parts.
    fn jvp(&self, duals: &Duals) -> Pushed {
        let ([x, weight, _, given @ ..], [_, mean, var]) = (duals.inputs, duals.outputs) else {
            unreachable!("`infer` has passed")
        };
        let number = |number: usize| Tensor::full((), number, mean.dtype());
        let of_standard =
            |tangent| apply_many(NormBackward(*self), [tangent, x, &number(1)?, mean, var])?[0].reshape(self.sizes);
        let by_input = duals.tangents[0]
            .as_ref()
            .map(|tangent| of_standard(tangent)?.mul(by_channel(self, weight)?)?.reshape(x.shape()));
        let by_parameters = duals.tangents[1..3].iter().any(Option::is_some).then(|| {
            let [weight, bias] = [1, 2].map(|input| duals.tangents[input].clone().map_or_else(|| number(0), Ok));
            Ok(apply_many(*self, [x, &weight?, &bias?].into_iter().chain(given))?.swap_remove(0))
        });
        Ok(Some(vec![Some(Tensor::sum_of(by_input.into_iter().chain(by_parameters).collect::<Result<Vec<_>>>()?)?)]))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch::forward(self, batch)
    }

    fn decomposition(&self) -> Option<Decomposition<'_>> {
        Some(Box::new(|x| decomposed(self, &x[0], [1, 2].map(|input| Some(x[input].clone())), &x[3..]).map(Vec::from)))
    }
}

/// The fused gradients of the input, the weight and the bias of a [`Norm`]. Inputs: the cotangent, and then the norm's
/// input, weight, means and variances.
#[derive(Clone)]
struct NormBackward(Norm);

impl NormBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let norm = &self.0;
        let [g, x, weight, mean, var] = inputs else { unreachable!("a norm's backward has five inputs") };
        let given = if norm.statistics == Statistics::Given { vec![mean.detach(), var.detach()] } else { Vec::new() };
        let (standard, [_, var]) = standard_scores(norm, x, &given)?;
        let g = g.widened()?.reshape(norm.sizes)?;
        let of_standard = g.mul(by_channel(norm, weight)?)?;
        let less_slope = || of_standard.sub(standard.mul(of_standard.mul(&standard)?.mean(keep(dims(norm)))?)?);
        let unscaled = match norm.statistics {
            Statistics::Given => of_standard.clone(),
            Statistics::AboutZero => less_slope()?,
            Statistics::Sample | Statistics::Batch => less_slope()?.sub(of_standard.mean(keep(dims(norm)))?)?,
        };
        let of_x = unscaled.mul(var.add(norm.eps)?.rsqrt()?)?.reshape(x.shape())?;
        Ok(vec![of_x, g.mul(standard)?.sum([0, 3])?.flatten(..)?, g.sum([0, 3])?.flatten(..)?])
    }
}

impl Primitive for NormBackward {
    fn kind(&self) -> OpKind {
        OpKind::NormBackward { statistics: self.0.statistics, eps: self.0.eps }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (results, wide) = (self.0.infer(&inputs[1..3])?, dtype::widened(inputs[1].dtype));
        check_cotangent(&inputs[0], results[0].shape())?;
        let fits = |statistic: &Spec| (statistic.shape(), statistic.dtype) == (results[1].shape(), wide);
        ensure!(inputs[3..].iter().all(fits), Shape, "the statistics must be {wide} {:?}", results[1].shape());
        let of_parameter = Spec::new([self.0.channels()].as_slice(), wide);
        Ok(smallvec![Spec::new(inputs[1].shape(), wide), of_parameter.clone(), of_parameter])
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let saved = [1, 2, 3, 4].map(|input| &inputs[input]);
        let gradients = kernels(specs[0].device)?.normalize_backward(&self.0, &inputs[0], saved)?;
        let shaped = |(gradient, spec): (Array, &Spec)| {
            let layout = gradient.layout().reshape(spec.shape()).expect("a parameter's gradient is row-major");
            gradient.into_view(layout)
        };
        Ok(gradients.into_iter().zip(specs).map(shaped).collect())
    }

    /// The means and the variances get no gradient: the decomposition recomputes them from the input.
    fn flow(&self, input: usize) -> Flow {
        if input < 3 { Flow::Passes } else { Flow::Stops }
    }

    by_decomposition!();

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.0.sizes()
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch::backward(&self.0, batch)
    }
}
