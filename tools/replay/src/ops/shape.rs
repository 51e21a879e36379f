//! Views, joins, diagonals and triangles.

use super::family;
use crate::call::{Call, Result};
use crate::value::Operand;
use crate::with_operand;
use wengert::prelude::*;

family! { |call|
    "reshape" | "view" => call.tensor("input")?.reshape(call.rest::<i64>("shape")?),
    "flatten" => call.tensor("input")?.flatten(call.or("start_dim", 0i64)? as isize..=call.or("end_dim", -1i64)? as isize),
    "unsqueeze" => call.tensor("input")?.unsqueeze(call.get::<i64>("dim")?),
    "squeeze" => match (call.tensor("input")?, call.opt::<Vec<i64>>("dim")?) {
        (x, Some(dims)) => x.squeeze(dims),
        (x, None) => x.squeeze(..),
    },
    "permute" => call.tensor("input")?.permute(call.rest::<i64>("dims")?),
    "transpose" => call.tensor("input")?.transpose(call.get::<i64>("dim0")?, call.get::<i64>("dim1")?),
    "t" => call.tensor("input")?.t(),
    "mT" => call.tensor("input")?.mt(),
    "mH" => call.tensor("input")?.mh(),
    "expand" => call.tensor("input")?.expand(call.rest::<i64>("size")?),
    "broadcast_with" => call.tensor("input")?.broadcast_with(call.get::<Vec<i64>>("shape")?),
    "select" => call.tensor("input")?.select(call.get::<i64>("dim")?, call.get::<i64>("index")?),
    "narrow" => call.tensor("input")?.narrow(call.get::<i64>("dim")?, call.get::<i64>("start")?, call.get("length")?),
    "unfold" => call.tensor("input")?.unfold(call.get::<i64>("dimension")?, call.get("size")?, call.get("step")?),
    "as_strided" => {
        let (x, shape, strides): (Tensor, Vec<i64>, Vec<i64>) = (call.get("input")?, call.get("size")?, call.get("stride")?);
        x.as_strided_with(shape, strides, call.set(AsStridedOptions::new(), "storage_offset", AsStridedOptions::storage_offset)?)
    },
    "cat" => Tensor::cat(call.get::<Vec<Tensor>>("tensors")?, call.or("dim", 0i64)?),
    "stack" => Tensor::stack(call.get::<Vec<Tensor>>("tensors")?, call.or("dim", 0i64)?),
    "diagonal" => {
        let x = call.tensor("input")?;
        let options = DiagonalOptions::new().offset(call.or("offset", 0i64)?);
        x.diagonal_with(options.dim1(call.or("dim1", 0i64)?).dim2(call.or("dim2", 1i64)?))
    },
    "fill_diagonal_" => {
        let (x, value): (Tensor, Operand) = (call.get("input")?, call.get("fill_value")?);
        let options = FillDiagonalOptions::new().wrap(call.or("wrap", false)?).offset(call.or("offset", 0i64)?);
        with_operand!(value => x.fill_diagonal_with_(value, options))
    },
    "triu" => triangle(call, Tensor::triu_with),
    "triu_" => triangle(call, Tensor::triu_with_),
    "tril" => triangle(call, Tensor::tril_with),
    "tril_" => triangle(call, Tensor::tril_with_),
}

fn triangle(call: &mut Call, method: fn(&Tensor, TriangleOptions) -> wengert::Result<Tensor>) -> Result<Tensor> {
    Ok(method(&call.tensor("input")?, TriangleOptions::new().diagonal(call.or("diagonal", 0i64)?))?)
}
