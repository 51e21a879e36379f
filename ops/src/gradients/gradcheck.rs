//! Checking gradients against finite differences.

mod captured;
mod diagnosis;
mod probe;
mod search;

use super::options::GradOptions;
use super::{enable_grad, grad_with};
use crate::Generator;
use crate::IntoOutputs;
use crate::internal::*;
use probe::{Probe, Variable, evaluate};
use wengert_core::{Error, ErrorKind};

options! {
    /// Options of [`gradcheck_with`] and the other gradient checks. A derivative passes if it is within
    /// `atol + rtol * |numerical|`.
    GradcheckOptions {
        /// The step of the central differences; `1e-6` by default. Setting it also admits dtypes other than `f64`.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
        /// The absolute tolerance; `1e-5` by default.
        atol: f64 = 1e-5;
        /// The relative tolerance; `1e-3` by default.
        rtol: f64 = 1e-3;
        /// Checks one random projection of each input's Jacobian instead of the whole Jacobian, and searches for the
        /// wrong element only if that check fails. This takes a few calls of the function, however large the inputs
        /// are.
        fast_mode: bool = false;
        /// Checks the tangents of forward mode too, which takes one more call of the function for each element. Off by
        /// default.
        #[doc(alias = "check_forward_ad")]
        check_forward: bool = false;
    }
}

/// Checks the gradients of `function` against central differences, for each input that requires grad. The error names
/// the first derivative that differs, with both values.
///
/// The tracked inputs should be `f64` or `Complex<f64>`. The function is called twice for each input element;
/// [`GradcheckOptions::fast_mode`] suits large inputs. Each call draws the same random numbers, and its writes to other
/// tensors, such as running statistics, are undone. The inputs and their gradients stay as they are.
///
/// `function` receives copies of the inputs. If it captures an input instead, as in
/// `gradcheck(|_| loss(), parameters)`, that use is checked too. The input itself is then perturbed in place and
/// restored, so no other thread should use it during the check.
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
    let inputs = Tensor::handles(inputs);
    let copies = leaves(&inputs)?;
    let function = &mut || function(&arguments(&copies)).map(O::into_tensors);
    let outputs = evaluate(function)?;
    let captured = captured::positions(&inputs, &copies, &outputs, function).map_err(attribute_to("gradcheck"))?;
    check("gradcheck", function, outputs, variables(&inputs, &copies, &captured), "output", &options)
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
    let inputs = Tensor::handles(inputs);
    let copies = leaves(&inputs)?;
    let mut float_outputs = || -> Result<Vec<Tensor>> {
        let outputs = function(&arguments(&copies))?.into_tensors();
        Ok(outputs.into_iter().filter(|output| dtype::is_inexact(output.dtype())).collect())
    };
    let outputs = evaluate(&mut float_outputs)?;
    let captured =
        captured::positions(&inputs, &copies, &outputs, &mut float_outputs).map_err(attribute_to("gradgradcheck"))?;
    let (generator, tracked) = (Generator::new(0), inputs.iter().any(Tensor::requires_grad));
    let seed = |output: &Tensor| generator.scope(|| Tensor::randn(output.shape(), output.placement()));
    let seeds: Vec<_> = outputs.iter().map(seed).collect::<Result<_>>()?;
    let seeds: Vec<_> = seeds.into_iter().map(|seed| if tracked { seed.with_grad() } else { seed }).collect();

    let gradients = &mut || {
        let options = GradOptions::new().gradients(&seeds).create_graph(true).allow_unused(true);
        let targets = copies.iter().filter(|copy| copy.requires_grad()).chain(captured.iter().map(|&it| &inputs[it]));
        let mut found = grad_with(float_outputs()?, targets, options)?.into_iter();
        // Each untracked input gets an empty placeholder, so that messages number the gradients as the inputs.
        let gradient = |copy: &Tensor| {
            copy.requires_grad().then(|| found.next()).flatten().unwrap_or_else(|| Tensor::new([0.0; 0]))
        };
        let mut gradients: Vec<_> = copies.iter().map(gradient).collect();
        for (&position, of_capture) in captured.iter().zip(found) {
            gradients[position] = gradients[position].add(of_capture)?;
        }
        Ok(gradients)
    };
    let mut named = variables(&inputs, &copies, &captured);
    named.extend(seeds.iter().enumerate().map(|(it, seed)| (format!("the gradient of output {it}"), seed.clone())));
    let first = evaluate(gradients)?;
    check("gradgradcheck", gradients, first, named, "the gradient of input", &options)
}

/// [`gradcheck`] with respect to tensors that `function` captures, such as a module's `named_parameters()`.
///
/// Errors name the parameter. Each parameter that requires grad is perturbed in place and then restored, so no other
/// thread should use it during the check.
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
    let function = &mut || function().map(O::into_tensors);
    let outputs = evaluate(function)?;
    check("gradcheck", function, outputs, named.collect(), "output", &options)
}

/// Copies of `inputs` that can be perturbed. A copy is tracked if its input is.
fn leaves(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let leaf =
        |input: &Tensor| input.detach().copy().map(|copy| if input.requires_grad() { copy.with_grad() } else { copy });
    inputs.iter().map(leaf).collect()
}

/// Snapshots, so that the function may write to its inputs.
fn arguments(inputs: &[Tensor]) -> Vec<Tensor> {
    inputs.iter().map(Tensor::snapshot).collect()
}

/// The tensors to perturb, with their names in messages: the copy of each input, and then the `captured` inputs.
fn variables(inputs: &[Tensor], copies: &[Tensor], captured: &[usize]) -> Vec<(String, Tensor)> {
    let of_copies = copies.iter().enumerate().map(|(position, copy)| (format!("input {position}"), copy.clone()));
    of_copies.chain(captured.iter().map(|&it| (format!("the captured input {it}"), inputs[it].clone()))).collect()
}

/// The checked function, with its inputs bound.
type Bound<'a> = &'a mut dyn FnMut() -> Result<Vec<Tensor>>;

/// Attributes gradcheck's own errors to `op`. An error of the checked function keeps the name of the op that raised it.
fn attribute_to(op: &'static str) -> impl Fn(Error) -> Error {
    move |error| if error.kind() == ErrorKind::Gradcheck { error.in_op(op) } else { error }
}

/// Checks the derivatives by each tracked tensor in `named`. `outputs` are the results of `function` at the point.
fn check(
    op: &'static str,
    function: Bound,
    outputs: Vec<Tensor>,
    named: Vec<(String, Tensor)>,
    output_name: &str,
    options: &GradcheckOptions,
) -> Result<()> {
    enable_grad(|| {
        let tracked = named.into_iter().filter(|(_, tensor)| tensor.requires_grad());
        let variables: Vec<_> = tracked.map(|(name, tensor)| Variable::new(name, tensor)).collect::<Result<_>>()?;
        let mut probe = Probe::new(function, outputs, &variables, output_name, options)?;
        variables.iter().try_for_each(|variable| match options.fast_mode {
            true => search::one_projection(&mut probe, variable),
            false => search::every_element(&mut probe, variable),
        })
    })
    .map_err(attribute_to(op))
}
