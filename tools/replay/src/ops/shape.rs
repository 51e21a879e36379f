//! Views, joins, splits, repeats, diagonals and triangles.

use super::creation::placement;
use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use crate::value::{FromValue, Operand, Value};
use crate::with_operand;
use wengert::Scalar;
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
    "broadcast_with" => call.tensor("input")?.broadcast_against(call.get::<Vec<i64>>("shape")?),
    "select" => call.tensor("input")?.select(call.get::<i64>("dim")?, call.get::<i64>("index")?),
    "narrow" => {
        let (x, dim) = (call.tensor("input")?, call.get::<i64>("dim")?);
        let start: i64 = match call.get("start")? {
            Operand::Tensor(start) if start.dtype().is_integer() && start.ndim() == 0 => start.item()?,
            Operand::Number(Scalar::Int(start)) if i64::try_from(start).is_ok() => start as i64,
            _ => return Err(call.refuse("the start must be an integer")),
        };
        x.narrow(dim, start, call.get("length")?)
    },
    "unflatten" => call.tensor("input")?.unflatten(call.get::<i64>("dim")?, call.get::<Vec<i64>>("sizes")?),
    "movedim" => call.tensor("input")?.movedim(call.get::<Vec<i64>>("source")?, call.get::<Vec<i64>>("destination")?),
    "broadcast_tensors" => Tensor::broadcast_tensors(call.rest::<Tensor>("tensors")?),
    "meshgrid" => {
        let vectors = call.rest::<Tensor>("tensors")?;
        let indexing = call.choice("indexing", &[("ij", GridIndexing::Ij), ("xy", GridIndexing::Xy)])?;
        Tensor::meshgrid_with(vectors, MeshgridOptions::new().indexing(indexing.unwrap_or(GridIndexing::Ij)))
    },
    "split" | "split_with_sizes" => split(call),
    "tensor_split" => tensor_split(call),
    "chunk" => call.tensor("input")?.chunk(call.get("chunks")?, call.or("dim", 0i64)?),
    "unbind" => call.tensor("input")?.unbind(call.or("dim", 0i64)?),
    "flip" => call.tensor("input")?.flip(call.rest::<i64>("dims")?),
    "roll" => match (call.tensor("input")?, call.get::<Vec<i64>>("shifts")?, call.or("dims", Vec::<i64>::new())?) {
        (x, shifts, dims) if dims.is_empty() => x.roll(shifts, ..),
        (x, shifts, dims) => x.roll(shifts, dims),
    },
    "rot90" => call.tensor("input")?.rot90(call.or("k", 1i64)?, call.or("dims", vec![0i64, 1])?),
    "repeat" => call.tensor("input")?.repeat(call.rest::<i64>("repeats")?),
    "tile" => call.tensor("input")?.tile(call.rest::<i64>("dims")?),
    "repeat_interleave" => repeat_interleave(call),
    "unfold" => call.tensor("input")?.unfold(call.get::<i64>("dimension")?, call.get("size")?, call.get("step")?),
    "as_strided" => {
        let (x, shape, strides): (Tensor, Vec<i64>, Vec<i64>) = (call.get("input")?, call.get("size")?, call.get("stride")?);
        x.as_strided_with(shape, strides, call.set(AsStridedOptions::new(), "storage_offset", AsStridedOptions::storage_offset)?)
    },
    "cat" => Tensor::cat(call.get::<Vec<Tensor>>("tensors")?, call.or("dim", 0i64)?),
    "stack" => Tensor::stack(call.get::<Vec<Tensor>>("tensors")?, call.or("dim", 0i64)?),
    "diagonal" => call.tensor("input")?.diagonal_with(diagonal_options(call)?),
    "diag_embed" => call.tensor("input")?.diag_embed_with(diagonal_options(call)?),
    "diag" => call.tensor("input")?.diag_with(DiagOptions::new().diagonal(call.or("diagonal", 0i64)?)),
    "fill_diagonal_" => {
        let (x, value): (Tensor, Operand) = (call.get("input")?, call.get("fill_value")?);
        let options = FillDiagonalOptions::new().wrap(call.or("wrap", false)?).offset(call.or("offset", 0i64)?);
        with_operand!(value => x.fill_diagonal_with_(value, options))
    },
    "diagonal_scatter" => call.tensor("input")?.diagonal_scatter_with(call.tensor("src")?, diagonal_options(call)?),
    "select_scatter" => {
        call.tensor("input")?.select_scatter(call.tensor("src")?, call.get::<i64>("dim")?, call.get::<i64>("index")?)
    },
    "block_diag" => Tensor::block_diag(call.rest::<Tensor>("tensors")?),
    "cartesian_prod" => Tensor::cartesian_prod(call.rest::<Tensor>("tensors")?),
    "combinations" => {
        let (x, r) = (call.tensor("input")?, call.or("r", 2)?);
        x.combinations_with(r, options!(call, CombinationsOptions: with_replacement))
    },
    "unravel_index" => call.tensor("indices")?.unravel_index(call.get::<Vec<i64>>("shape")?),
    "tril_indices" | "triu_indices" => {
        let (rows, columns) = (call.get("row")?, call.get("col")?);
        let options = TrilOptions::new().diagonal(call.or("offset", 0i64)?);
        let method = if call.op == "tril_indices" { Tensor::tril_indices_with } else { Tensor::triu_indices_with };
        method(rows, columns, placement(call, DType::I64)?, options)
    },
    "triu" => triangle(call, Tensor::triu_with),
    "triu_" => triangle(call, Tensor::triu_with_),
    "tril" => triangle(call, Tensor::tril_with),
    "tril_" => triangle(call, Tensor::tril_with_),
}

fn triangle(call: &mut Call, method: fn(&Tensor, TrilOptions) -> wengert::Result<Tensor>) -> Result<Tensor> {
    Ok(method(&call.tensor("input")?, TrilOptions::new().diagonal(call.or("diagonal", 0i64)?))?)
}

fn diagonal_options(call: &mut Call) -> Result<DiagonalOptions> {
    let options = DiagonalOptions::new().offset(call.or("offset", 0i64)?);
    let options = call.set(options, "dim1", |options, dim: i64| options.dim1(dim))?;
    call.set(options, "dim2", |options, dim: i64| options.dim2(dim))
}

fn split(call: &mut Call) -> Result<Vec<Tensor>> {
    let name = if call.op == "split" { "split_size_or_sections" } else { "split_sizes" };
    let (x, sizes, dim) = (call.tensor("input")?, call.get::<Value>(name)?, call.or("dim", 0i64)?);
    Ok(match (usize::from_value(sizes.clone()), Vec::<i64>::from_value(sizes)) {
        (Some(size), _) => x.split(size, dim)?,
        (None, Some(sizes)) => x.split_with_sizes(sizes, dim)?,
        (None, None) => return Err(call.refuse("the sizes must be integers")),
    })
}

fn tensor_split(call: &mut Call) -> Result<Vec<Tensor>> {
    let (x, cuts, dim) = (call.tensor("input")?, call.get::<Value>("indices_or_sections")?, call.or("dim", 0i64)?);
    let parts = match cuts {
        Value::Tensor(count) if count.ndim() == 0 => Some(x.tensor_split(count.item()?, dim)),
        Value::Tensor(positions) => Some(x.tensor_split_at(positions.to_vec::<i64>()?, dim)),
        Value::List(_) => Vec::<i64>::from_value(cuts).map(|positions| x.tensor_split_at(positions, dim)),
        count => usize::from_value(count).map(|count| x.tensor_split(count, dim)),
    };
    Ok(parts.ok_or_else(|| call.refuse("it takes a count or positions"))??)
}

fn repeat_interleave(call: &mut Call) -> Result<Tensor> {
    let (x, repeats): (Tensor, Operand) = (call.get("input")?, call.get("repeats")?);
    let (x, dim) = match call.opt::<i64>("dim")? {
        Some(dim) => (x, dim),
        None => (x.flatten(..)?, 0),
    };
    let repeated = with_operand!(repeats => x.repeat_interleave(repeats, dim))?;
    match call.opt::<usize>("output_size")? {
        Some(size) if size != repeated.size(dim)? => Err(call.refuse("the repeats do not add up to `output_size`")),
        _ => Ok(repeated),
    }
}
