//! The numerical and the analytical derivatives of the checked function, on flat vectors of real numbers.
//!
//! A complex element counts as two real ones. The gradient of a complex tensor is made of the derivatives by those
//! two, so one check serves both kinds.

use super::{Bound, GradcheckOptions};
use crate::Generator;
use crate::eager::undo;
use crate::gradients::jacobian::Passes;
use crate::gradients::options::GradOptions;
use crate::gradients::{enable_grad, grad_with, no_grad};
use crate::internal::*;
use crate::modes::forward;

/// The outputs of `function`, with their graph. The call leaves the generator and all other tensors as they were.
pub(super) fn evaluate(function: Bound) -> Result<Vec<Tensor>> {
    let outputs = || Ok(function()?.iter().map(Tensor::snapshot).collect());
    enable_grad(|| Generator::rewinding(|| undo::discarding_writes(outputs)))
}

/// The float elements of `outputs` as one vector.
pub(super) fn flatten_floats(outputs: &[Tensor]) -> Result<Vec<f64>> {
    let floats = outputs.iter().filter(|output| dtype::is_inexact(output.dtype()));
    Ok(floats.map(flatten).collect::<Result<Vec<_>>>()?.concat())
}

fn as_reals(tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype().is_complex() { tensor.detach().view_as_real()? } else { tensor.detach() }.flatten(..)
}

fn flatten(tensor: &Tensor) -> Result<Vec<f64>> {
    as_reals(tensor)?.to_vec()
}

/// A tensor like `like`, from the contiguous vector of its reals.
fn unflatten(flat: &Tensor, like: &Tensor) -> Result<Tensor> {
    let flat =
        if like.dtype().is_complex() { flat.reshape((like.numel(), 2))?.view_as_complex()? } else { flat.clone() };
    flat.reshape(like.shape())?.to(like.placement())
}

/// The vector of `len` numbers that has these nonzero `entries`.
fn dense(entries: &[(usize, f64)], len: usize) -> Tensor {
    let mut values = vec![0.0; len];
    entries.iter().for_each(|&(position, weight)| values[position] = weight);
    Tensor::new(values)
}

pub(super) fn real_len(tensor: &Tensor) -> usize {
    tensor.numel() * (1 + usize::from(tensor.dtype().is_complex()))
}

/// A tensor by which the function is differentiated. Its values are restored when this is dropped.
pub(super) struct Variable {
    pub name: String,
    pub tensor: Tensor,
    original: Tensor,
    pub point: Vec<f64>,
}

impl Variable {
    pub(super) fn new(name: String, tensor: Tensor) -> Result<Self> {
        Ok(Self { name, point: flatten(&tensor)?, original: tensor.detach().snapshot(), tensor })
    }

    fn set(&self, values: &Tensor) -> Result<()> {
        no_grad(|| self.tensor.copy_(values).map(drop))
    }

    /// The float outputs of `function` after a step along `direction`, which is given as its nonzero entries.
    pub(super) fn values_after(&self, function: Bound, direction: &[(usize, f64)], step: f64) -> Result<Vec<f64>> {
        let mut point = self.point.clone();
        direction.iter().for_each(|&(position, weight)| point[position] += step * weight);
        self.set(&unflatten(&Tensor::new(point), &self.tensor)?)?;
        let values = flatten_floats(&evaluate(function)?)?;
        self.set(&self.original).map(|()| values)
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        // This write can fail only if every earlier write failed too, and then there is nothing to restore.
        let _ = self.set(&self.original);
    }
}

/// The float outputs, with their graph, and their positions among all the outputs.
type FloatOutputs = Vec<(usize, Tensor)>;

pub(super) struct Probe<'a> {
    function: Bound<'a>,
    pub output_name: &'a str,
    pub options: &'a GradcheckOptions,
    pub eps: f64,
    /// The outputs at the point.
    pub outputs: FloatOutputs,
    /// The elements of `outputs` as one vector.
    pub values: Vec<f64>,
}

impl<'a> Probe<'a> {
    pub(super) fn new(
        function: Bound<'a>,
        outputs: Vec<Tensor>,
        variables: &[Variable],
        output_name: &'a str,
        options: &'a GradcheckOptions,
    ) -> Result<Self> {
        let eps = options.eps.unwrap_or(1e-6);
        ensure!(eps > 0.0 && eps.is_finite(), Gradcheck, "`eps` must be positive, not {eps}");
        ensure!(options.atol >= 0.0 && options.rtol >= 0.0, Gradcheck, "`atol` and `rtol` must not be negative");
        ensure!(!variables.is_empty(), Gradcheck, "no input requires a gradient; mark those to check with `with_grad`");
        let check_precision = |name: &str, dtype: DType| {
            ensure!(dtype::is_inexact(dtype), Gradcheck, "{name} is {dtype}, which cannot be nudged; use f64");
            ensure!(
                options.eps.is_some() || dtype::real(dtype) == DType::F64,
                Gradcheck,
                "{name} is {dtype}, whose rounding would swamp a finite difference; use f64, or set `eps` and the tolerances"
            );
            Ok(())
        };
        variables.iter().try_for_each(|variable| check_precision(&variable.name, variable.tensor.dtype()))?;

        let values = flatten_floats(&outputs)?;
        let outputs: FloatOutputs =
            outputs.into_iter().enumerate().filter(|(_, it)| dtype::is_inexact(it.dtype())).collect();
        ensure!(!outputs.is_empty(), Gradcheck, "the function has no float output to differentiate");
        for (position, output) in &outputs {
            check_precision(&format!("{output_name} {position}"), output.dtype())?;
        }
        Ok(Self { function, output_name, options, eps, outputs, values })
    }

    /// As [`Variable::values_after`], refusing outputs of another size than those at the point.
    pub(super) fn values_after(
        &mut self,
        variable: &Variable,
        direction: &[(usize, f64)],
        step: f64,
    ) -> Result<Vec<f64>> {
        let values = variable.values_after(self.function, direction, step)?;
        ensure!(
            values.len() == self.values.len(),
            Gradcheck,
            "the size of the output changes when {} is nudged",
            variable.name
        );
        Ok(values)
    }

    /// The Jacobian times `direction`, by a central difference. An output that does not move counts as flat, even if
    /// it is infinite.
    pub(super) fn numerical(&mut self, variable: &Variable, direction: &[(usize, f64)]) -> Result<Vec<f64>> {
        let (after, before) =
            (self.values_after(variable, direction, self.eps)?, self.values_after(variable, direction, -self.eps)?);
        let slope =
            |(after, before): (f64, f64)| if after == before { 0.0 } else { (after - before) / (2.0 * self.eps) };
        Ok(after.into_iter().zip(before).map(slope).collect())
    }

    /// The gradient of `variable` as a vector of reals, given the vector of the `weights` of [`values`](Self::values).
    fn pull(&self, variable: &Variable, weights: &Tensor) -> Result<Tensor> {
        let parts = weights.split_with_sizes(Vec::from_iter(self.outputs.iter().map(|(_, it)| real_len(it))), 0)?;
        let seeds = parts.iter().zip(&self.outputs).map(|(part, (_, output))| unflatten(&part.copy()?, output));
        let options =
            GradOptions::new().gradients(seeds.collect::<Result<Vec<_>>>()?).retain_graph(true).allow_unused(true);
        as_reals(&grad_with(self.outputs.iter().map(|(_, output)| output), [&variable.tensor], options)?[0])
    }

    /// `weights`, given as their nonzero entries, times the Jacobian, by the backward rules.
    pub(super) fn analytical(&self, variable: &Variable, weights: &[(usize, f64)]) -> Result<Vec<f64>> {
        self.pull(variable, &dense(weights, self.values.len()))?.to_vec()
    }

    /// The whole Jacobian by the backward rules, row by row.
    pub(super) fn jacobian(&self, variable: &Variable) -> Result<Vec<f64>> {
        if self.values.is_empty() {
            return Ok(Vec::new());
        }
        let passes = Passes::through(&Vec::from_iter(self.outputs.iter().map(|(_, output)| output.clone())), 0);
        passes.for_each_unit(self.values.len(), (DType::F64, Device::Cpu), |unit| self.pull(variable, unit))?.to_vec()
    }

    /// Refuses unless forward mode gives the `numerical` derivatives along `direction`, if it is to be checked.
    pub(super) fn check_forward(
        &mut self,
        variable: &Variable,
        direction: &[(usize, f64)],
        numerical: &[f64],
    ) -> Result<()> {
        if !self.options.check_forward {
            return Ok(());
        }
        let tangent = unflatten(&dense(direction, variable.point.len()), &variable.tensor)?;
        let (outputs, tangents) = forward::jvp_of_capture(|| evaluate(self.function), &variable.tensor, &tangent)?;
        let tangents =
            tangents.into_iter().zip(&outputs).map(|(it, output)| it.map_or_else(|| output.zeros_like(), Ok));
        let pushed = flatten_floats(&tangents.collect::<Result<Vec<_>>>()?)?;
        match pushed.iter().zip(numerical).position(|(&pushed, &numerical)| !self.agree(pushed, numerical)) {
            Some(row) => Err(self.forward_mismatch(variable, row, direction, pushed[row], numerical[row])),
            None => Ok(()),
        }
    }

    pub(super) fn agree(&self, analytical: f64, numerical: f64) -> bool {
        numerical.is_finite()
            && (analytical - numerical).abs() <= self.options.atol + self.options.rtol * numerical.abs()
    }
}
