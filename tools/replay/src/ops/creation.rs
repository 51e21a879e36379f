//! New tensors and copies.

use super::family;
use crate::call::{Call, Result};
use crate::value::Operand;
use crate::{wire, with_operand};
use wengert::Scalar;
use wengert::prelude::*;

family! { |call|
    "tensor" => {
        let tensor = wire::tensor(call.get("dtype")?, &call.get::<Vec<usize>>("shape")?, &call.get::<String>("data")?)?;
        call.or("requires_grad", false).map(|tracked| if tracked { tensor.with_grad() } else { tensor })
    },
    "full" => {
        let (shape, value): (Vec<i64>, _) = (call.get("size")?, call.get("fill_value")?);
        Tensor::full(shape, value, call.or("dtype", default_dtype(&[value]))?)
    },
    "arange" => arange(call),
    "clone" => call.tensor("input")?.copy(),
    "contiguous" => call.tensor("input")?.contiguous(),
    "to" => call.tensor("input")?.to(call.get::<DType>("dtype")?),
    "copy_" => call.tensor("input")?.copy_(&call.tensor("src")?),
    "zero_" => call.tensor("input")?.zero_(),
    "fill_" => {
        let (x, value): (Tensor, Operand) = (call.get("input")?, call.get("value")?);
        with_operand!(value => x.fill_(value))
    },
}

/// The dtype that PyTorch gives a tensor made of these numbers.
fn default_dtype(numbers: &[Scalar]) -> DType {
    let any = |test: fn(&Scalar) -> bool| numbers.iter().any(test);
    match () {
        () if any(|number| matches!(number, Scalar::Complex(_))) => DType::ComplexF32,
        () if any(|number| matches!(number, Scalar::Float(_))) => DType::F32,
        () if any(|number| matches!(number, Scalar::Int(_))) => DType::I64,
        () => DType::Bool,
    }
}

fn arange(call: &mut Call) -> Result<Tensor> {
    let (start, end) = match (call.get::<Scalar>("start")?, call.opt("end")?) {
        (start, Some(end)) => (start, end),
        (end, None) => (0.into(), end),
    };
    let step = call.or("step", Scalar::from(1))?;
    let dtype = call.or("dtype", default_dtype(&[start, end, step]))?;
    Ok(Tensor::arange_with(start..end, dtype, ArangeOptions::new().step(step))?)
}
