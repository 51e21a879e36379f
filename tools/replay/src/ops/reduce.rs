//! Reductions, scans and sorting.

use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use crate::value::{FromValue, Operand, Value};
use crate::with_operand;
use wengert::prelude::*;

/// The dims of a reduction, and whether they stay.
struct Over(Vec<i64>, bool);

/// Evaluates `$body` with `$dims` bound to what an [`Over`] stands for.
macro_rules! over {
    ($over:expr, $dims:ident => $body:expr) => {
        match $over {
            Over(dims, true) => {
                let $dims = keep(dims);
                $body
            }
            Over($dims, false) => $body,
        }
    };
}

fn all_dims(x: &Tensor) -> Vec<i64> {
    (0..x.ndim() as i64).collect()
}

/// The next argument, `dim`. If it is missing or empty it means all the dims of `x`.
fn dims(call: &mut Call, x: &Tensor) -> Result<Vec<i64>> {
    Ok(call.opt::<Vec<i64>>("dim")?.filter(|dims| !dims.is_empty()).unwrap_or_else(|| all_dims(x)))
}

/// The next two arguments, `dim` and `keepdim`.
fn reduced(call: &mut Call, x: &Tensor) -> Result<Over> {
    Ok(Over(dims(call, x)?, call.or("keepdim", false)?))
}

/// Runs `op` on `x` in the dtype that the call asks for, which the result then has too.
fn in_dtype(call: &mut Call, x: &Tensor, op: impl FnOnce(Tensor) -> wengert::Result<Tensor>) -> Result<Tensor> {
    Ok(match call.opt::<DType>("dtype")? {
        Some(dtype) => op(x.to(dtype)?)?.to(dtype)?,
        None => op(x.clone())?,
    })
}

/// Calls a reduction whose arguments are `input`, `dim`, `keepdim` and `dtype`.
macro_rules! reduction {
    ($call:ident, $method:ident) => {{
        let x = $call.tensor("input")?;
        let over = reduced($call, &x)?;
        in_dtype($call, &x, |x| over!(over, dims => x.$method(dims)))
    }};
}

/// Calls a scan whose arguments are `input`, `dim` and `dtype`.
macro_rules! scan {
    ($call:ident, $method:ident) => {{
        let (x, dim) = ($call.tensor("input")?, $call.get::<i64>("dim")?);
        in_dtype($call, &x, |x| x.$method(dim))
    }};
}

/// Calls `$whole` on all the elements, `$along` if there is a `dim`, or `$pairwise` if there is another tensor.
macro_rules! statistic {
    ($call:ident, $whole:ident, $along:ident $(, $pairwise:ident)?) => {{
        let x = $call.tensor("input")?;
        match $call.opt::<Value>(if $call.has("dim") { "dim" } else { "other" })? {
            None => x.$whole(..).map(Value::from),
            $(Some(Value::Tensor(other)) => x.$pairwise(other).map(Value::from),)?
            Some(dim) => {
                let Some(dim) = i64::from_value(dim) else {
                    return Err($call.refuse("`dim` must be an integer"));
                };
                over!(Over(vec![dim], $call.or("keepdim", false)?), dims => x.$along(dims)).map(Value::from)
            }
        }
    }};
}

/// Calls `var_with` or one of its kin. `unbiased` is the old name for a `correction` of 1 or 0.
macro_rules! moment {
    ($call:ident, $method:ident) => {{
        let x = $call.tensor("input")?;
        let dims = dims($call, &x)?;
        let options = $call.set(VarOptions::new(), "unbiased", |options, unbiased: bool| options.correction(unbiased))?;
        let over = Over(dims, $call.or("keepdim", false)?);
        let options = $call.set(options, "correction", |options, correction: f64| options.correction(correction))?;
        over!(over, dims => x.$method(dims, options))
    }};
}

/// For `all` and `any`, an empty `dim` reduces nothing, and a `uint8` tensor keeps its dtype.
fn truth(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("input")?;
    let over = Over(call.or("dim", all_dims(&x))?, call.or("keepdim", false)?);
    let truth = over!(over, dims => if call.op == "all" { x.all(dims) } else { x.any(dims) })?;
    Ok(if x.dtype() == DType::U8 { truth.to(DType::U8)? } else { truth })
}

fn allclose(call: &mut Call) -> Result<bool> {
    let (x, other) = (call.tensor("input")?, call.tensor("other")?);
    let options = call.set(IscloseOptions::new(), "rtol", IscloseOptions::rtol)?;
    let options = call.set(options, "atol", IscloseOptions::atol)?;
    Ok(x.allclose_with(&other, call.set(options, "equal_nan", IscloseOptions::equal_nan)?)?)
}

fn vector_norm(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("x")?;
    let options = call.set(VectorNormOptions::new(), "ord", |options, ord: f64| options.ord(ord))?;
    let over = reduced(call, &x)?;
    let x = x.to(call.or("dtype", x.dtype())?)?;
    Ok(over!(over, dims => x.vector_norm_with(dims, options))?)
}

fn quantile(call: &mut Call) -> Result<Tensor> {
    use QuantileInterpolation::*;
    let (x, q) = (call.tensor("input")?, call.get::<Operand>("q")?);
    let over = reduced(call, &x)?;
    let choices =
        [("linear", Linear), ("lower", Lower), ("higher", Higher), ("midpoint", Midpoint), ("nearest", Nearest)];
    let options = QuantileOptions::new().interpolation(call.choice("interpolation", &choices)?.unwrap_or(Linear));
    Ok(with_operand!(q => over!(over, dims => match call.op {
        "quantile" => x.quantile_with(q, dims, options),
        _ => x.nanquantile_with(q, dims, options),
    }))?)
}

fn kthvalue(call: &mut Call) -> Result<(Tensor, Tensor)> {
    let (x, k) = (call.tensor("input")?, call.get("k")?);
    let over = Over(vec![call.or("dim", -1)?], call.or("keepdim", false)?);
    Ok(over!(over, dims => x.kthvalue(k, dims))?)
}

/// Every sort is stable, which is also a right answer where that is not asked for.
fn sort(call: &mut Call) -> Result {
    let (x, dim) = (call.tensor("input")?, call.or("dim", -1i64)?);
    let options = call.set(SortOptions::new(), "descending", SortOptions::descending)?;
    call.opt::<bool>("stable")?;
    Ok(if call.op == "sort" { x.sort_with(dim, options)?.into() } else { x.argsort_with(dim, options)?.into() })
}

/// The result is always sorted, which is also a right answer where that is not asked for.
fn topk(call: &mut Call) -> Result<(Tensor, Tensor)> {
    let (x, k, dim) = (call.tensor("input")?, call.get("k")?, call.or("dim", -1i64)?);
    let options = call.set(TopkOptions::new(), "largest", TopkOptions::largest)?;
    call.opt::<bool>("sorted")?;
    Ok(x.topk_with(k, dim, options)?)
}

/// As for [`topk`], the result is always sorted.
fn unique(call: &mut Call) -> Result {
    let x = call.tensor("input")?;
    let sorts = call.op == "unique";
    if sorts {
        call.opt::<bool>("sorted")?;
    }
    let (inverse, counts) = (call.or("return_inverse", false)?, call.or("return_counts", false)?);
    let options = options!(call, UniqueOptions: dim: i64);
    if !inverse && !counts {
        return Ok((if sorts { x.unique_with(options) } else { x.unique_consecutive_with(options) })?.into());
    }
    let unique = if sorts { x.unique_all_with(options) } else { x.unique_consecutive_all_with(options) }?;
    let results = [Some(unique.values), inverse.then_some(unique.inverse), counts.then_some(unique.counts)];
    Ok(Vec::from_iter(results.into_iter().flatten()).into())
}

fn searchsorted(call: &mut Call) -> Result<Tensor> {
    let (sorted, values) = match call.op {
        "searchsorted" => (call.tensor("sorted_sequence")?, call.get::<Operand>("input")?),
        _ => call.get("input").and_then(|values| Ok((call.tensor("boundaries")?, values)))?,
    };
    let dtype = if call.or("out_int32", false)? { DType::I32 } else { DType::I64 };
    let right = match (call.or("right", false)?, call.choice("side", &[("left", false), ("right", true)])?) {
        (true, Some(false)) => return Err(call.refuse("`side` and `right` disagree")),
        (right, side) => side.unwrap_or(right),
    };
    let options = SearchsortedOptions::new().right(right);
    let options = call.set(options, "sorter", |options, sorter: Tensor| options.sorter(sorter))?;
    Ok(with_operand!(values => sorted.searchsorted_with(values, options))?.to(dtype)?)
}

fn bincount(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("input")?;
    let options = call.set(BincountOptions::new(), "weights", |options, weights: Tensor| options.weights(weights))?;
    Ok(x.bincount_with(call.set(options, "minlength", BincountOptions::minlength)?)?)
}

/// A `min` and a `max` of zero mean the range of the elements.
fn histc(call: &mut Call) -> Result<Tensor> {
    let (x, bins, range) = (call.tensor("input")?, call.or("bins", 100)?, call.or("min", 0.0)?..=call.or("max", 0.0)?);
    Ok(if range == (0.0..=0.0) { x.histc(bins) } else { x.histc_with(bins, HistcOptions::new().range(range)) }?)
}

fn trapezoid(call: &mut Call) -> Result<Tensor> {
    let (y, options, dim) = (call.tensor("y")?, options!(call, TrapezoidOptions: &x, dx), call.or("dim", -1i64)?);
    Ok(if call.op == "trapezoid" { y.trapezoid_with(dim, options) } else { y.cumulative_trapezoid_with(dim, options) }?)
}

fn diff(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("input")?;
    let (options, dim) = (call.set(DiffOptions::new(), "n", DiffOptions::n)?, call.or("dim", -1i64)?);
    let options = call.set(options, "prepend", |options, prepend: Tensor| options.prepend(prepend))?;
    Ok(x.diff_with(dim, call.set(options, "append", |options, append: Tensor| options.append(append))?)?)
}

family! { |call|
    "sum" => reduction!(call, sum),
    "nansum" => reduction!(call, nansum),
    "mean" => reduction!(call, mean),
    "nanmean" => reduction!(call, nanmean),
    "prod" => reduction!(call, prod),
    "logsumexp" => reduction!(call, logsumexp),
    "count_nonzero" => reduction!(call, count_nonzero),
    "amax" => reduction!(call, max),
    "amin" => reduction!(call, min),
    "argmax" => reduction!(call, argmax),
    "argmin" => reduction!(call, argmin),
    "all" | "any" => truth(call),
    "max" => statistic!(call, max, max_dim, maximum),
    "min" => statistic!(call, min, min_dim, minimum),
    "median" => statistic!(call, median, median_dim),
    "nanmedian" => statistic!(call, nanmedian, nanmedian_dim),
    "aminmax" => {
        let x = call.tensor("input")?;
        over!(reduced(call, &x)?, dims => x.aminmax(dims))
    },
    "mode" => {
        let x = call.tensor("input")?;
        over!(Over(vec![call.or("dim", -1)?], call.or("keepdim", false)?), dims => x.mode(dims))
    },
    "cov" => call.tensor("input")?.cov_with(options!(call, CovOptions: correction: f64, &fweights, &aweights)),
    "corrcoef" => call.tensor("input")?.corrcoef(),
    "trapezoid" | "cumulative_trapezoid" => trapezoid(call),
    "histc" => histc(call),
    "var" => moment!(call, var_with),
    "std" => moment!(call, std_with),
    "var_mean" => moment!(call, var_mean_with),
    "std_mean" => moment!(call, std_mean_with),
    "linalg.vector_norm" => vector_norm(call),
    "trace" => call.tensor("input")?.trace(),
    "sum_to_size" => call.tensor("input")?.sum_to_size(call.rest::<i64>("size")?),
    "equal" => call.tensor("input")?.equal(&call.tensor("other")?),
    "allclose" => allclose(call),
    "cumsum" => scan!(call, cumsum),
    "cumprod" => scan!(call, cumprod),
    "logcumsumexp" => scan!(call, logcumsumexp),
    "cumsum_" | "cumprod_" => {
        let (x, dim) = (call.tensor("input")?, call.get::<i64>("dim")?);
        if call.or("dtype", x.dtype())? != x.dtype() {
            return Err(call.refuse("the dtype must be that of the target"));
        }
        if call.op == "cumsum_" { x.cumsum_(dim) } else { x.cumprod_(dim) }
    },
    "cummax" => call.tensor("input")?.cummax(call.get::<i64>("dim")?),
    "cummin" => call.tensor("input")?.cummin(call.get::<i64>("dim")?),
    "diff" => diff(call),
    "sort" | "argsort" => sort(call),
    "topk" => topk(call),
    "kthvalue" => kthvalue(call),
    "quantile" | "nanquantile" => quantile(call),
    "unique" | "unique_consecutive" => unique(call),
    "searchsorted" | "bucketize" => searchsorted(call),
    "bincount" => bincount(call),
}
