//! Checking gradients against finite differences.

mod probe;
mod search;

use super::options::GradOptions;
use super::{enable_grad, grad_with};
use crate::Generator;
use crate::IntoOutputs;
use crate::internal::*;
use probe::{Probe, Variable};

options! {
    /// Options of [`gradcheck_with`] and its kin. A derivative passes if it is within `atol + rtol * |numerical|`.
    GradcheckOptions {
        /// The step of the central differences; `1e-6` by default. Setting it also admits dtypes other than `f64`.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
        /// The absolute tolerance; `1e-5` by default.
        atol: f64 = 1e-5;
        /// The relative tolerance; `1e-3` by default.
        rtol: f64 = 1e-3;
        /// Checks one random projection of the Jacobian for each input instead of all of it, and searches for the
        /// element only if that differs. It takes a few calls of the function however large the inputs are.
        fast_mode: bool = false;
    }
}

/// Checks the gradients of `function` with respect to each tracked input against central differences. The error names
/// the first derivative that differs, with both values.
///
/// The tracked inputs should be `f64` or `Complex<f64>`. The function sees copies, so the inputs and their gradients
/// stay as they are, and it draws the same random numbers in each call. It is called twice for each input element;
/// [`GradcheckOptions::fast_mode`] suits large inputs.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([0.5, 2.0]).with_grad();
/// gradcheck(|t| t[0].sin()?.mul(&t[0]), [&x])?;
/// assert!(gradcheck(|t| t[0].sin()?.mul(t[0].detach()), [&x]).is_err());
/// # Ok::<(), Error>(())
/// ```
pub fn gradcheck<O: IntoOutputs>(
    function: impl FnMut(&[Tensor]) -> Result<O>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
) -> Result<()> {
    gradcheck_with(function, inputs, GradcheckOptions::new())
}

/// [`gradcheck`] with options.
pub fn gradcheck_with<O: IntoOutputs>(
    mut function: impl FnMut(&[Tensor]) -> Result<O>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
    options: GradcheckOptions,
) -> Result<()> {
    let inputs = &Tensor::handles(inputs);
    let name = |position| format!("input {position}");
    check_inputs("gradcheck", &mut |inputs| function(inputs).map(O::into_tensors), inputs, name, "output", &options)
}

/// Checks second derivatives: it is [`gradcheck`] of the gradients of `function`, for random gradients of its outputs.
///
/// ```
/// # use wengert::prelude::*;
/// gradgradcheck(|t| t[0].tanh(), &[Tensor::new([0.5, 2.0]).with_grad()])?;
/// # Ok::<(), Error>(())
/// ```
pub fn gradgradcheck<O: IntoOutputs>(
    function: impl FnMut(&[Tensor]) -> Result<O>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
) -> Result<()> {
    gradgradcheck_with(function, inputs, GradcheckOptions::new())
}

/// [`gradgradcheck`] with options.
pub fn gradgradcheck_with<O: IntoOutputs>(
    mut function: impl FnMut(&[Tensor]) -> Result<O>,
    inputs: impl IntoIterator<Item: AsRef<Tensor>>,
    options: GradcheckOptions,
) -> Result<()> {
    let inputs = &Tensor::handles(inputs);
    let mut float_outputs = |inputs: &[Tensor]| -> Result<Vec<Tensor>> {
        Ok(function(inputs)?.into_tensors().into_iter().filter(|output| dtype::is_inexact(output.dtype())).collect())
    };
    let outputs = Generator::rewinding(|| enable_grad(|| float_outputs(&arguments(&leaves(inputs)?))))?;
    let mut all = inputs.to_vec();
    if inputs.iter().any(Tensor::requires_grad) {
        let generator = Generator::new(0);
        for output in outputs {
            all.push(generator.scope(|| Tensor::randn(output.shape(), output.placement()))?.with_grad());
        }
    }
    let mut gradients = |all: &[Tensor]| {
        let (inputs, seeds) = all.split_at(inputs.len());
        let tracked = inputs.iter().filter(|input| input.requires_grad());
        let options = GradOptions::new().gradients(seeds).create_graph(true).allow_unused(true);
        let mut found = grad_with(float_outputs(&arguments(inputs))?, tracked, options)?.into_iter();
        // An empty stand-in for each untracked input keeps the numbers in messages those of the inputs.
        let gradient = |input: &Tensor| {
            input.requires_grad().then(|| found.next()).flatten().unwrap_or_else(|| Tensor::new([0.0; 0]))
        };
        Ok(inputs.iter().map(gradient).collect())
    };
    let name = |position: usize| match position.checked_sub(inputs.len()) {
        None => format!("input {position}"),
        Some(output) => format!("the gradient of output {output}"),
    };
    check_inputs("gradgradcheck", &mut gradients, &all, name, "the gradient of input", &options)
}

/// [`gradcheck`] with respect to tensors that `function` captures, such as a module's `named_parameters()`.
///
/// Each tracked one is changed in place for a moment and then restored, so no other thread should use it meanwhile.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = Tensor::new([[0.5, -1.0]]).with_grad();
/// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]]);
/// wengert::autograd::gradcheck_parameters(|| x.linear(&weight)?.tanh(), [("weight", &weight)])?;
/// # Ok::<(), Error>(())
/// ```
pub fn gradcheck_parameters<O: IntoOutputs>(
    function: impl FnMut() -> Result<O>,
    parameters: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
) -> Result<()> {
    gradcheck_parameters_with(function, parameters, GradcheckOptions::new())
}

/// [`gradcheck_parameters`] with options.
pub fn gradcheck_parameters_with<O: IntoOutputs>(
    mut function: impl FnMut() -> Result<O>,
    parameters: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    options: GradcheckOptions,
) -> Result<()> {
    let named = parameters
        .into_iter()
        .map(|(name, tensor)| (format!("parameter `{}`", name.as_ref()), tensor.as_ref().clone()));
    check("gradcheck", &mut || function().map(O::into_tensors), named.collect(), "output", &options)
}

/// Copies that can be nudged, tracked where the inputs are.
fn leaves(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let leaf =
        |input: &Tensor| input.detach().copy().map(|copy| if input.requires_grad() { copy.with_grad() } else { copy });
    inputs.iter().map(leaf).collect()
}

/// Snapshots, so that the function may write to its inputs.
fn arguments(inputs: &[Tensor]) -> Vec<Tensor> {
    inputs.iter().map(Tensor::snapshot).collect()
}

type OfInputs<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>;

fn check_inputs(
    op: &'static str,
    function: OfInputs,
    inputs: &[Tensor],
    name: impl Fn(usize) -> String,
    output_name: &str,
    options: &GradcheckOptions,
) -> Result<()> {
    let leaves = leaves(inputs)?;
    let named = leaves.iter().enumerate().map(|(position, leaf)| (name(position), leaf.clone())).collect();
    check(op, &mut || function(&arguments(&leaves)), named, output_name, options)
}

fn check(
    op: &'static str,
    function: &mut dyn FnMut() -> Result<Vec<Tensor>>,
    named: Vec<(String, Tensor)>,
    output_name: &str,
    options: &GradcheckOptions,
) -> Result<()> {
    // An error of the function keeps the name of its own op.
    let named_if_ours = |error: wengert_core::Error| {
        if error.kind() == wengert_core::ErrorKind::Gradcheck { error.in_op(op) } else { error }
    };
    enable_grad(|| {
        let tracked = named.into_iter().filter(|(_, tensor)| tensor.requires_grad());
        let variables: Vec<_> = tracked.map(|(name, tensor)| Variable::new(name, tensor)).collect::<Result<_>>()?;
        let mut probe = Probe::new(function, &variables, output_name, options)?;
        variables.iter().try_for_each(|variable| match options.fast_mode {
            true => search::one_projection(&mut probe, variable),
            false => search::every_element(&mut probe, variable),
        })
    })
    .map_err(named_if_ours)
}
