//! The generic checks. Each takes one row.

mod autocast;
mod compiled;
#[allow(dead_code, reason = "the tests of `backends/emulator` use it")]
mod devices;
mod graphs;
mod meta;
mod transforms;

pub use autocast::*;
pub use compiled::*;
#[allow(unused_imports, reason = "likewise")]
pub use devices::*;
pub use graphs::*;
pub use meta::*;
pub use transforms::*;

use super::row::{Derivatives, Function, Reference};
use super::{Input, Row};
use crate::support::{Layout, difference};
use wengert::ndarray::{ArrayD, IxDyn};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

/// How far two computations in `f64` may differ.
const ROUNDING: f64 = 1e-9;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(Error::new(ErrorKind::Other, format!($($message)+))),
        }
    };
}

use require;

/// Says in which setting a check failed.
fn during<T>(setting: impl std::fmt::Display, check: impl FnOnce() -> Result<T>) -> Result<T> {
    check().map_err(|error| Error::new(error.kind(), format!("{setting}: {error}")))
}

fn is_inexact(tensor: &Tensor) -> bool {
    tensor.dtype().is_float() || tensor.dtype().is_complex()
}

fn each(tensors: &[Tensor], change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    tensors.iter().map(change).collect()
}

fn compare(what: &str, actual: &[Tensor], expected: &[Tensor], tolerance: f64) -> Result<()> {
    require!(actual.len() == expected.len(), "{} {what}s, expected {}", actual.len(), expected.len());
    for (position, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let difference = difference(actual, expected, tolerance);
        require!(difference.is_none(), "{what} {position}: {}", difference.unwrap_or_default());
    }
    Ok(())
}

/// The outputs of a call, and the gradients of its tracked inputs.
struct Outcome {
    outputs: Vec<Tensor>,
    gradients: Vec<Tensor>,
}

impl Outcome {
    fn of(call: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>, inputs: &[Tensor]) -> Result<Self> {
        Self::of_outputs(call(inputs)?, inputs, false, |seed| Ok(seed.clone()))
    }

    /// Runs backward from output gradients that every dtype holds exactly, after `arrange` has seen them.
    fn of_outputs(
        outputs: Vec<Tensor>,
        inputs: &[Tensor],
        create_graph: bool,
        arrange: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let roots: Vec<_> = outputs.iter().filter(|output| output.requires_grad()).cloned().collect();
        let seeds = each(&roots, |root| {
            let weight = |position: usize| (position * 7 % 11) as f64 / 8.0 - 0.5625;
            let weights = (0..root.numel()).map(|at| Complex::new(weight(at), weight(at + 4))).collect();
            let weights = Tensor::from_vec(weights, root.shape())?;
            arrange(
                &if root.dtype().is_complex() { weights } else { weights.real()? }
                    .to((root.dtype(), root.device()))?
                    .contiguous()?,
            )
        })?;
        let options = GradOptions::new().gradients(seeds).allow_unused(true).create_graph(create_graph);
        let tracked = inputs.iter().filter(|input| input.requires_grad());
        Ok(Self { gradients: during("backward", || grad_with(roots, tracked, options))?, outputs })
    }

    fn matches(&self, expected: &Self, tolerance: f64) -> Result<()> {
        compare("output", &self.outputs, &expected.outputs, tolerance)?;
        compare("gradient", &self.gradients, &expected.gradients, tolerance)
    }
}

impl Row {
    pub fn constants(&self, dtype: DType) -> Result<Vec<Tensor>> {
        self.inputs.iter().enumerate().map(|(position, input)| input.make(dtype, position)).collect()
    }

    /// Makes leaves of the inputs that get a gradient.
    fn track(&self, tensors: Vec<Tensor>) -> Vec<Tensor> {
        let track = |(tensor, input): (Tensor, &Input)| {
            let tracked = self.derivatives != Derivatives::None && input.is_tracked() && is_inexact(&tensor);
            if tracked { tensor.with_grad() } else { tensor }
        };
        tensors.into_iter().zip(&self.inputs).map(track).collect()
    }

    pub fn leaves(&self, dtype: DType) -> Result<Vec<Tensor>> {
        Ok(self.track(self.constants(dtype)?))
    }

    /// Runs `check` in `f64`, and in `Complex<f64>` if the row takes it.
    fn in_double_precision(&self, check: impl Fn(DType) -> Result<()>) -> Result<()> {
        let mut wide = self.dtypes.iter().filter(|dtype| matches!(dtype, DType::F64 | DType::ComplexF64));
        wide.try_for_each(|&dtype| during(dtype, || check(dtype)))
    }

    fn rounding(&self) -> f64 {
        ROUNDING * self.tolerance
    }

    /// Every derivative of a small row, and a random projection of a large one.
    fn gradcheck_options(&self, most_elements: usize) -> GradcheckOptions {
        let elements: usize = self.inputs.iter().map(|input| input.shape().iter().product::<usize>()).sum();
        GradcheckOptions::new()
            .fast_mode(elements > most_elements)
            .atol(1e-6 * self.tolerance)
            .rtol(1e-5 * self.tolerance)
    }
}

fn broadcast(inputs: &[Tensor], function: &dyn Fn(&[Complex<f64>]) -> Complex<f64>) -> Result<Tensor> {
    let mut shape = vec![1; inputs.iter().map(Tensor::ndim).max().unwrap_or(0)];
    for input in inputs {
        shape.iter_mut().rev().zip(input.shape().iter().rev()).for_each(|(size, &own)| *size = own.max(*size));
    }
    let arrays = inputs.iter().map(Tensor::to_ndarray::<Complex<f64>>).collect::<Result<Vec<_>>>()?;
    let views: Vec<_> = arrays.iter().map(|array| array.broadcast(IxDyn(&shape)).unwrap()).collect();
    let element = |at: IxDyn| function(&views.iter().map(|view| view[&at]).collect::<Vec<_>>());
    Ok(ArrayD::from_shape_fn(IxDyn(&shape), element).into())
}

pub fn match_their_references(row: &Row) -> Result<()> {
    require!(!row.references.is_empty(), "the row has no reference");
    let output_is = |dtype, position: usize, expected: &dyn Fn(&[Tensor]) -> Result<Tensor>, tolerance| {
        let inputs = row.constants(dtype)?;
        compare("output", &(row.call)(&inputs)?[position..=position], &[expected(&inputs)?], tolerance)
    };
    row.references.iter().try_for_each(|reference| match reference {
        Reference::Elementwise(dtype, function) => {
            during(dtype, || output_is(*dtype, 0, &|inputs| broadcast(inputs, function), row.rounding()))
        }
        Reference::Ndarray(function) => {
            let arrays = |inputs: &[Tensor]| inputs.iter().map(Tensor::to_ndarray).collect::<Result<Vec<_>>>();
            output_is(DType::F64, 0, &|inputs| Ok(function(&arrays(inputs)?).into()), row.rounding())
        }
        // Literals need no more than four decimals.
        Reference::Literal(position, values) => during(format!("literal {position}"), || {
            output_is(DType::F64, *position, &|_| Ok(values.clone()), 1e-4 * row.tolerance)
        }),
        Reference::Twin(twin) => row.in_double_precision(|dtype| {
            let expected = during("the twin", || Outcome::of(twin, &row.leaves(dtype)?))?;
            Outcome::of(&row.call, &row.leaves(dtype)?)?.matches(&expected, row.rounding())
        }),
        Reference::Identity(sides) => row.in_double_precision(|dtype| {
            let inputs = row.constants(dtype)?;
            let (left, right) = sides(&inputs, &(row.call)(&inputs)?)?;
            compare("identity", &[left], &[right], row.rounding())
        }),
    })
}

/// A row that is declared not differentiable must not pretend to be.
pub fn pass_gradcheck(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| match row.derivatives {
        Derivatives::None => {
            let track = |(x, input): (Tensor, &Input)| if input.is_tracked() { x.with_grad() } else { x };
            match (row.call)(&row.constants(dtype)?.into_iter().zip(&row.inputs).map(track).collect::<Vec<_>>()) {
                Ok(outputs) => require!(!outputs.iter().any(Tensor::requires_grad), "an output is tracked"),
                Err(error) => require!(error.kind() == ErrorKind::Autograd, "{error}"),
            }
            Ok(())
        }
        Derivatives::Unconfirmed => Ok(()),
        _ => gradcheck_with(&row.call, &row.leaves(dtype)?, row.gradcheck_options(40).check_forward(true)),
    })
}

pub fn pass_gradgradcheck(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| match row.derivatives {
        Derivatives::Second => gradgradcheck_with(&row.call, &row.leaves(dtype)?, row.gradcheck_options(6)),
        _ => Ok(()),
    })
}

/// Inputs and output gradients in each layout, and then only the first input.
pub fn take_strided_inputs(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        let expected = Outcome::of(&row.call, &row.leaves(dtype)?)?;
        let all = Layout::ALL.map(|layout| (layout, row.inputs.len()));
        let first_only = (row.inputs.len() > 1).then_some((Layout::Transposed, 1));
        all.into_iter().chain(first_only).try_for_each(|(layout, count)| {
            during(format!("{count} {layout:?} inputs"), || {
                let mut inputs = row.constants(dtype)?;
                for input in &mut inputs[..count] {
                    *input = layout.of(input)?;
                }
                let inputs = row.track(inputs);
                Outcome::of_outputs((row.call)(&inputs)?, &inputs, false, |seed| layout.of(seed))?
                    .matches(&expected, row.rounding())
            })
        })
    })
}

/// Where forward gives a result, backward must too.
pub fn survive_empty_and_0d_inputs(row: &Row) -> Result<()> {
    let full = row.constants(DType::F64)?;
    let attempt = |inputs: Vec<Tensor>, must_succeed: bool| {
        let inputs = row.track(inputs);
        during(format!("shapes {:?}", inputs.iter().map(Tensor::shape).collect::<Vec<_>>()), || {
            match (row.call)(&inputs) {
                Ok(outputs) => Outcome::of_outputs(outputs, &inputs, false, |seed| Ok(seed.clone())).map(drop),
                Err(error) if must_succeed => Err(error),
                Err(_) => Ok(()),
            }
        })
    };
    let zero_d = |x: &Tensor| if x.numel() == 0 { Ok(x.clone()) } else { x.reshape(-1)?.select(0, 0) };
    attempt(each(&full, zero_d)?, row.any_shape)?;
    attempt(each(&full, |x| x.reshape(-1)?.narrow(0, 0, 0))?, row.any_shape)?;
    for (position, input) in full.iter().enumerate() {
        let replaced = |by: Tensor| [&full[..position], &[by], &full[position + 1..]].concat();
        attempt(replaced(zero_d(input)?), false)?;
        for (dim, size) in input.shape().iter().enumerate() {
            attempt(replaced(input.narrow(dim, 0, 0)?), false)?;
            // Dims of one size tend to be one dim of the op, so empty them together: at this position, then at all.
            let emptied =
                |x: &Tensor, dim| if x.shape().get(dim) == Some(size) { x.narrow(dim, 0, 0) } else { Ok(x.clone()) };
            attempt(each(&full, |x| emptied(x, dim))?, row.empty_batch && position == 0 && dim == 0)?;
            attempt(each(&full, |x| (0..x.ndim()).try_fold(x.clone(), |x, dim| emptied(&x, dim)))?, false)?;
        }
    }
    Ok(())
}

/// Each narrower dtype against double precision, on the same rounded inputs.
pub fn agree_across_dtypes(row: &Row) -> Result<()> {
    row.dtypes.iter().try_for_each(|&dtype| {
        let (wide, tolerance) = match dtype {
            DType::F64 | DType::ComplexF64 => return Ok(()),
            DType::ComplexF32 => (DType::ComplexF64, 1e-4),
            DType::F16 => (DType::F64, 1e-2),
            DType::BF16 => (DType::F64, 6e-2),
            _ => (DType::F64, 1e-4),
        };
        during(dtype, || {
            let narrow = row.constants(dtype)?;
            let widen = |(tensor, input): (&Tensor, &Input)| tensor.to(input.dtype_for(wide));
            let widened = narrow.iter().zip(&row.inputs).map(widen).collect::<Result<_>>()?;
            let expected = Outcome::of(&row.call, &row.track(widened))?;
            let actual = Outcome::of(&row.call, &row.track(narrow))?;
            let follows_inputs = dtype.is_float() && row.inputs.iter().any(|input| input.dtype_for(dtype) == dtype);
            for (actual, expected) in actual.outputs.iter().zip(&expected.outputs) {
                let kept = !follows_inputs || expected.dtype() != DType::F64 || actual.dtype() == dtype;
                require!(kept || row.depends_on_dtype, "an output is {}", actual.dtype());
            }
            match row.depends_on_dtype {
                true => Ok(()),
                false if dtype.is_integer() => compare("output", &actual.outputs, &expected.outputs, tolerance),
                false => actual.matches(&expected, tolerance * row.tolerance),
            }
        })
    })
}

/// Untracked and tracked, into a tensor of its own and into a view.
pub fn write_in_place(row: &Row) -> Result<()> {
    let Some(in_place) = &row.in_place else { return Ok(()) };
    let written = |in_place: &Function, inputs: &[Tensor], layout: Option<Layout>| {
        let target = layout.map_or_else(|| inputs[0].copy(), |layout| layout.of(&inputs[0]))?;
        let returned = in_place(&[std::slice::from_ref(&target), &inputs[1..]].concat())?;
        require!(returned[0].is(&target), "the result is not a handle on the target");
        Ok(vec![target])
    };
    row.in_double_precision(|dtype| {
        let expected = Outcome::of(&row.call, &row.leaves(dtype)?)?;
        // The gradient of a real result in a complex target is another function's.
        let same_dtype = expected.outputs[0].dtype() == row.inputs[0].dtype_for(dtype);
        let layouts = [None, Some(Layout::Stepped), Some(Layout::Transposed)];
        layouts.iter().try_for_each(|&layout| {
            during(format!("layout {layout:?}"), || {
                let untracked = written(in_place, &row.constants(dtype)?, layout)?;
                compare("untracked output", &untracked, &expected.outputs, row.rounding())?;
                let tracked = Outcome::of(|inputs| written(in_place, inputs, layout), &row.leaves(dtype)?)?;
                if same_dtype { tracked.matches(&expected, row.rounding()) } else { Ok(()) }
            })
        })
    })
}

/// Backward gives the same with and without `create_graph`, whichever inputs are tracked. So does an untracked call.
pub fn record_the_same_backward(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        let plain = Outcome::of(&row.call, &row.leaves(dtype)?)?;
        compare("untracked output", &(row.call)(&row.constants(dtype)?)?, &plain.outputs, row.rounding())?;
        let inputs = row.leaves(dtype)?;
        match Outcome::of_outputs((row.call)(&inputs)?, &inputs, true, |seed| Ok(seed.clone())) {
            Err(error) if row.derivatives < Derivatives::Second && error.kind() == ErrorKind::Autograd => {}
            recorded => recorded?.matches(&plain, row.rounding())?,
        }
        // A rule must not rely on values that are saved only when another input needs its gradient.
        let tracked = (0..inputs.len()).filter(|&position| inputs[position].requires_grad());
        tracked.zip(&plain.gradients).try_for_each(|(position, expected)| {
            during(format!("only input {position} tracked"), || {
                let mut inputs = row.constants(dtype)?;
                inputs[position] = inputs[position].clone().with_grad();
                let alone = Outcome::of(&row.call, &inputs)?;
                compare("gradient", &alone.gradients, std::slice::from_ref(expected), row.rounding())
            })
        })
    })
}

/// Neither forward nor backward writes to an input, and backward uses what forward saw even if the caller does.
pub fn leave_their_inputs_alone(row: &Row) -> Result<()> {
    row.in_double_precision(|dtype| {
        let inputs = row.leaves(dtype)?;
        let expected = Outcome::of(&row.call, &inputs)?;
        compare("input", &inputs, &row.constants(dtype)?, 0.0)?;

        let inputs = row.leaves(dtype)?;
        let outputs = (row.call)(&inputs)?;
        for input in &inputs {
            input.detach().zero_()?;
        }
        let spoiled = Outcome::of_outputs(outputs, &inputs, false, |seed| Ok(seed.clone()))?;
        during("after a write to the inputs", || compare("gradient", &spoiled.gradients, &expected.gradients, 0.0))
    })
}

/// A result of contiguous inputs that is no view of one is contiguous, so a write through its `reshape` reaches it.
pub fn give_contiguous_results(row: &Row) -> Result<()> {
    const STRIDED_IN_PYTORCH_TOO: &str = "as_strided cholesky* einsum inv lu* qr rot90 solve_triangular stft";
    let inputs = row.constants(DType::F64)?;
    let outputs = (row.call)(&inputs)?;
    let before = each(&outputs, Tensor::copy)?;
    inputs.iter().try_for_each(|input| input.fill_(1).map(drop))?;
    for (output, before) in outputs.iter().zip(&before).filter(|_| !row.is_among(STRIDED_IN_PYTORCH_TOO)) {
        require!(output.is_contiguous() || output != before, "an output has the strides {:?}", output.strides());
    }
    Ok(())
}
