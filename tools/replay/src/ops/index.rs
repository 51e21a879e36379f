//! Indexing.

use super::elementwise::either;
use super::family;
use crate::call::{Call, Result};
use crate::value::{Operand, Subscripts, Value};
use crate::with_operand;
use wengert::prelude::*;
use wengert::{Scalar, Subscript};

family! { |call|
    "getitem" => call.tensor("input")?.index(call.get::<Subscripts>("index")?.0),
    "setitem" => {
        let (x, Subscripts(index), values): (Tensor, _, Operand) = (call.get("input")?, call.get("index")?, call.get("value")?);
        with_operand!(values => x.index_put_(&index, values))
    },
    "index_select" => call.tensor("input")?.index_select(call.get::<i64>("dim")?, &call.tensor("index")?),
    "gather" => call.tensor("input")?.gather(call.get::<i64>("dim")?, &call.tensor("index")?),
    "index_add" | "index_add_" => {
        let ((x, dim, index), source) = (along_dim(call)?, call.tensor("source")?);
        match (call.opt::<Scalar>("alpha")?.map(|alpha| IndexAddOptions::new().alpha(alpha)), call.in_place()) {
            (None, false) => x.index_add(dim, &index, &source),
            (None, true) => x.index_add_(dim, &index, &source),
            (Some(options), false) => x.index_add_with(dim, &index, &source, options),
            (Some(options), true) => x.index_add_with_(dim, &index, &source, options),
        }
    },
    "index_put" | "index_put_" => {
        let (x, indices, values) = (call.tensor("input")?, call.get::<Vec<Tensor>>("indices")?, call.tensor("values")?);
        let indices: Vec<_> = indices.into_iter().map(Subscript::from).collect();
        let options = call.set(IndexPutOptions::new(), "accumulate", IndexPutOptions::accumulate)?;
        if call.in_place() { x.index_put_with_(indices, values, options) } else { x.index_put_with(indices, values, options) }
    },
    "index_copy" | "index_copy_" => {
        let ((x, dim, index), source) = (along_dim(call)?, call.tensor("source")?);
        if call.in_place() { x.index_copy_(dim, &index, &source) } else { x.index_copy(dim, &index, &source) }
    },
    "index_fill" | "index_fill_" => {
        let ((x, dim, index), value) = (along_dim(call)?, call.get::<Operand>("value")?);
        with_operand!(value => if call.in_place() { x.index_fill_(dim, &index, value) } else { x.index_fill(dim, &index, value) })
    },
    "scatter" | "scatter_" => scatter(call),
    "scatter_add" | "scatter_add_" => {
        let ((x, dim, index), source) = (along_dim(call)?, call.tensor("src")?);
        if call.in_place() { x.scatter_add_(dim, &index, &source) } else { x.scatter_add(dim, &index, &source) }
    },
    "scatter_reduce" | "scatter_reduce_" | "index_reduce" | "index_reduce_" => scatter_reduce(call),
    "put" | "put_" => {
        let (x, index, source) = (call.tensor("input")?, call.tensor("index")?, call.tensor("source")?);
        let options = call.set(IndexPutOptions::new(), "accumulate", IndexPutOptions::accumulate)?;
        either!(call, x.put_with / put_with_(index, source, options))
    },
    "take" => call.tensor("input")?.take(&call.tensor("index")?),
    "take_along_dim" => match (call.tensor("input")?, call.tensor("indices")?, call.opt::<i64>("dim")?) {
        (x, index, Some(dim)) => x.take_along_dim(&index, dim),
        (x, index, None) => x.take(&index.flatten(..)?),
    },
    "masked_select" => call.tensor("input")?.masked_select(&call.tensor("mask")?),
    "masked_scatter" => call.tensor("input")?.masked_scatter(&call.tensor("mask")?, &call.tensor("source")?),
    "masked_scatter_" => call.tensor("input")?.masked_scatter_(&call.tensor("mask")?, &call.tensor("source")?),
    "nonzero" => match (call.tensor("input")?, call.or("as_tuple", false)?) {
        (x, false) => x.nonzero().map(Value::from),
        (x, true) => (if x.ndim() == 0 { x.unsqueeze(0)? } else { x }).nonzero()?.unbind(1).map(Value::from),
    },
    "isin" => {
        let found = call.tensor("elements")?.isin(&call.tensor("test_elements")?)?;
        if call.or("invert", false)? { found.logical_not() } else { Ok(found) }
    },
    "one_hot" => call.tensor("input")?.one_hot(call.or("num_classes", -1i64)?),
    "embedding_bag" => embedding_bag(call),
    "embedding" => {
        let (index, weight) = (call.tensor("input")?, call.tensor("weight")?);
        let options = call.set(EmbeddingOptions::new(), "padding_idx", |options, row: i64| options.padding_idx(row))?;
        let options = call.set(options, "max_norm", EmbeddingOptions::max_norm)?;
        let options = call.set(options, "norm_type", |options, p: f64| options.norm_type(p))?;
        index.embedding_with(&weight, call.set(options, "scale_grad_by_freq", EmbeddingOptions::scale_grad_by_freq)?)
    },
}

fn along_dim(call: &mut Call) -> Result<(Tensor, i64, Tensor)> {
    Ok((call.get("input")?, call.get("dim")?, call.get("index")?))
}

fn scatter(call: &mut Call) -> Result<Tensor> {
    let (x, dim, index) = along_dim(call)?;
    let source: Operand = call.get(if call.has("src") { "src" } else { "value" })?;
    let reductions = [("add", ScatterReduction::Sum), ("multiply", ScatterReduction::Prod)];
    let Some(reduction) = call.choice("reduce", &reductions)? else {
        return Ok(with_operand!(source => either!(call, x.scatter / scatter_(dim, &index, source)))?);
    };
    let source = match source {
        Operand::Tensor(source) => source,
        Operand::Number(value) => Tensor::full(index.shape(), value, (x.dtype(), x.device()))?,
    };
    Ok(either!(call, x.scatter_reduce / scatter_reduce_(dim, &index, &source, reduction))?)
}

fn scatter_reduce(call: &mut Call) -> Result<Tensor> {
    use ScatterReduction::*;
    let by_items = call.op.starts_with("index");
    let ((x, dim, index), source) = (along_dim(call)?, call.tensor(if by_items { "source" } else { "src" })?);
    let reduction =
        call.choice("reduce", &[("sum", Sum), ("prod", Prod), ("mean", Mean), ("amax", Max), ("amin", Min)])?;
    let reduction = reduction.ok_or_else(|| call.refuse("`reduce` is missing"))?;
    let options = call.set(ScatterReduceOptions::new(), "include_self", ScatterReduceOptions::include_self)?;
    Ok(match by_items {
        true => either!(call, x.index_reduce_with / index_reduce_with_(dim, index, source, reduction, options)),
        false => either!(call, x.scatter_reduce_with / scatter_reduce_with_(dim, index, source, reduction, options)),
    }?)
}

fn embedding_bag(call: &mut Call) -> Result<Tensor> {
    let (first, second) = (call.tensor("input")?, call.tensor("weight")?);
    // PyTorch still takes the two in their old order, with the weight first.
    let (index, weight) =
        if first.dtype().is_float() && second.dtype() == DType::I64 { (second, first) } else { (first, second) };
    let mut options =
        call.set(EmbeddingBagOptions::new(), "offsets", |options, offsets: Tensor| options.offsets(&offsets))?;
    options = call.set(options, "max_norm", EmbeddingBagOptions::max_norm)?;
    options = call.set(options, "norm_type", |options, p: f64| options.norm_type(p))?;
    options = call.set(options, "scale_grad_by_freq", EmbeddingBagOptions::scale_grad_by_freq)?;
    if let Some(mode) = call.choice("mode", &[("sum", BagMode::Sum), ("mean", BagMode::Mean), ("max", BagMode::Max)])? {
        options = options.mode(mode);
    }
    options =
        call.set(options, "per_sample_weights", |options, weights: Tensor| options.per_sample_weights(&weights))?;
    options = call.set(options, "include_last_offset", EmbeddingBagOptions::include_last_offset)?;
    options = call.set(options, "padding_idx", |options, row: i64| options.padding_idx(row))?;
    Ok(index.embedding_bag_with(&weight, options)?)
}
