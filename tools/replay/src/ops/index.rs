//! Indexing.

use super::family;
use crate::value::{Operand, Subscripts};
use crate::with_operand;
use wengert::Scalar;
use wengert::prelude::*;

family! { |call|
    "getitem" => call.tensor("input")?.index(call.get::<Subscripts>("index")?.0),
    "setitem" => {
        let (x, Subscripts(index), values): (Tensor, _, Operand) = (call.get("input")?, call.get("index")?, call.get("value")?);
        with_operand!(values => x.index_put_(&index, values))
    },
    "index_select" => call.tensor("input")?.index_select(call.get::<i64>("dim")?, &call.tensor("index")?),
    "gather" => call.tensor("input")?.gather(call.get::<i64>("dim")?, &call.tensor("index")?),
    "index_add" | "index_add_" => {
        let (x, dim, index, source) = (call.tensor("input")?, call.get::<i64>("dim")?, call.tensor("index")?, call.tensor("source")?);
        match (call.opt::<Scalar>("alpha")?.map(|alpha| IndexAddOptions::new().alpha(alpha)), call.in_place()) {
            (None, false) => x.index_add(dim, &index, &source),
            (None, true) => x.index_add_(dim, &index, &source),
            (Some(options), false) => x.index_add_with(dim, &index, &source, options),
            (Some(options), true) => x.index_add_with_(dim, &index, &source, options),
        }
    },
    "embedding" => {
        let (index, weight) = (call.tensor("input")?, call.tensor("weight")?);
        let options = call.set(EmbeddingOptions::new(), "padding_idx", |options, row: i64| options.padding_idx(row))?;
        index.embedding_with(&weight, call.set(options, "scale_grad_by_freq", EmbeddingOptions::scale_grad_by_freq)?)
    },
}
