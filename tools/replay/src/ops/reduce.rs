//! Reductions and scans.

use super::family;
use crate::call::{Call, Result};
use wengert::prelude::*;

/// The next two arguments, `dim` and `keepdim`. A missing or empty `dim` means all the dims of `x`.
fn dims(call: &mut Call, x: &Tensor) -> Result<(Vec<i64>, bool)> {
    let dims = call.opt::<Vec<i64>>("dim")?.filter(|dims| !dims.is_empty());
    Ok((dims.unwrap_or_else(|| (0..x.ndim() as i64).collect()), call.or("keepdim", false)?))
}

/// Calls a reduction whose arguments are `input`, `dim` and `keepdim`.
macro_rules! reduction {
    ($call:ident, $method:ident) => {{
        let x = $call.tensor("input")?;
        match dims($call, &x)? {
            (dims, true) => x.$method(keep(dims)),
            (dims, false) => x.$method(dims),
        }
    }};
}

family! { |call|
    "sum" => reduction!(call, sum),
    "mean" => reduction!(call, mean),
    "amax" => reduction!(call, max),
    "amin" => reduction!(call, min),
    "argmax" => reduction!(call, argmax),
    "argmin" => reduction!(call, argmin),
    "all" => reduction!(call, all),
    "any" => reduction!(call, any),
    "cumsum" => call.tensor("input")?.cumsum(call.get::<i64>("dim")?),
    "cumsum_" => call.tensor("input")?.cumsum_(call.get::<i64>("dim")?),
    "sum_to_size" => call.tensor("input")?.sum_to_size(call.rest::<i64>("size")?),
}
