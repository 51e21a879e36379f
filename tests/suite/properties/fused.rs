//! Fused kernels against composites in `f64`, at sizes that reach the ends of vectors, several blocks and threads.

mod embedding;
mod norms;
mod pools;
mod recurrent;

use crate::support::difference;
use wengert::prelude::*;
use wengert::{Generator, autograd::grad_with};

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;

fn normal(shape: &[usize], seed: u64) -> Tensor {
    Generator::new(seed).scope(|| Tensor::randn(shape, DType::F32)).unwrap()
}

/// `x` in channels-last memory.
fn channels_last(x: &Tensor) -> Result<Tensor> {
    x.movedim(1, -1)?.contiguous()?.movedim(-1, 1)
}

/// The result of `function` in `dtype`, and the gradients of `inputs` given that of the result.
fn evaluate(function: Function, inputs: &[Tensor], g: &Tensor, dtype: DType, recorded: bool) -> Result<Vec<Tensor>> {
    let inputs = inputs.iter().map(|input| Ok(input.to(dtype)?.with_grad())).collect::<Result<Vec<_>>>()?;
    let y = function(&inputs)?;
    assert_eq!(y.dtype(), dtype);
    let gradients = grad_with([&y], &inputs, GradOptions::new().gradients([g]).create_graph(recorded))?;
    Ok([vec![y], gradients].concat())
}

/// Holds the result of `fused`, and its gradients in a plain and in a recorded pass, to those of `twin`.
#[track_caller]
fn assert_twins(fused: Function, twin: Function, inputs: &[Tensor], g: &Tensor) -> Result<()> {
    let expected = evaluate(twin, inputs, g, DType::F64, false)?;
    for (dtype, recorded, tolerance) in
        [(DType::F32, false, 1e-5), (DType::F64, false, 1e-12), (DType::F64, true, 1e-12)]
    {
        for (at, (actual, expected)) in evaluate(fused, inputs, g, dtype, recorded)?.iter().zip(&expected).enumerate() {
            let context = format!("result {at} in {dtype} of {:?}, recorded: {recorded}", inputs[0].shape());
            assert_eq!(difference(actual, expected, tolerance), None, "{context}");
        }
    }
    Ok(())
}
