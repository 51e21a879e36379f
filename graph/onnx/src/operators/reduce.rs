//! Reductions, running sums and selection.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("ReduceL1", "x #axes?", |node| reduce(node, 18, |x, dims| x.abs()?.sum(keep(dims)))),
    op("ReduceL2", "x #axes?", |node| reduce(node, 18, |x, dims| as_floats(x)?.vector_norm(keep(dims)))),
    op("ReduceLogSum", "x #axes?", |node| reduce(node, 18, |x, dims| as_floats(x)?.sum(keep(dims))?.log())),
    op("ReduceLogSumExp", "x #axes?", |node| reduce(node, 18, |x, dims| as_floats(x)?.logsumexp(keep(dims)))),
    op("ReduceMax", "x #axes?", |node| reduce(node, 18, |x, dims| extremum(x, dims, true))),
    op("ReduceMean", "x #axes?", |node| reduce(node, 18, |x, dims| as_floats(x)?.mean(keep(dims)))),
    op("ReduceMin", "x #axes?", |node| reduce(node, 18, |x, dims| extremum(x, dims, false))),
    op("ReduceProd", "x #axes?", |node| reduce(node, 18, |x, dims| x.prod(keep(dims)))),
    op("ReduceSum", "x #axes?", |node| reduce(node, 13, |x, dims| x.sum(keep(dims)))),
    op("ReduceSumSquare", "x #axes?", |node| reduce(node, 18, |x, dims| x.square()?.sum(keep(dims)))),
    op("ArgMax", "x", |node| position(node, |x, dim| x.argmax(keep(dim)))),
    op("ArgMin", "x", |node| position(node, |x, dim| x.argmin(keep(dim)))),
    op("CumSum", "x #axis", running_sum),
    op("TopK", "x #k?", top),
];

fn as_floats(x: &Tensor) -> Result<Tensor> {
    x.to(if x.dtype().is_float() { dtype::widened(x.dtype()) } else { DType::F64 })
}

/// The axes have been an input from opset `since` on. `function` keeps the dims, and may give any dtype.
fn reduce(node: &mut Attributes, since: i64, function: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Run> {
    let (axes, keeps) = (node.moved("axes", since, 1)?, node.or("keepdims", true)?);
    let none_means_all = !node.or("noop_with_empty_axes", false)?;
    one(move |x| {
        let (axes, rank) = (axes.get(x)?.unwrap_or_default(), x[0].ndim());
        let mut dims = axes.iter().map(|&dim| axis(dim, rank)).collect::<Result<Vec<_>>>()?;
        if dims.is_empty() && none_means_all {
            dims.extend(0..rank);
        }
        dims.sort_unstable();
        dims.dedup();
        let result = function(&x[0], &dims)?.to(x[0].dtype())?;
        if keeps { Ok(result) } else { result.squeeze(dims) }
    })
}

/// The maximum of no elements is the dtype's lowest value, and the minimum its highest.
fn extremum(x: &Tensor, dims: &[usize], greatest: bool) -> Result<Tensor> {
    if dims.iter().all(|&dim| x.shape()[dim] > 0) {
        return if greatest { x.max(keep(dims)) } else { x.min(keep(dims)) };
    }
    let least = x.sum(keep(dims))?.to(x.dtype())?.full_like(lowest(x.dtype()))?;
    match x.dtype().is_float() {
        _ if greatest => Ok(least),
        true => least.neg(),
        false => least.bitwise_not(),
    }
}

fn position(node: &mut Attributes, find: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Run> {
    let (dim, keeps, last) = (node.or("axis", 0)?, node.or("keepdims", true)?, node.or("select_last_index", false)?);
    one(move |x| {
        let (x, dim) = (&x[0], axis(dim, x[0].ndim())?);
        let found = if last { find(&x.flip(dim)?, dim)?.neg()?.add(x.shape()[dim] - 1)? } else { find(x, dim)? };
        if keeps { Ok(found) } else { found.squeeze(dim) }
    })
}

fn running_sum(node: &mut Attributes) -> Result<Run> {
    let (exclusive, reverse) = (node.or("exclusive", false)?, node.or("reverse", false)?);
    one(move |x| {
        let (x, dim) = (&x[0], axis(x[1].item()?, x[0].ndim())?);
        let turned = |x: &Tensor| if reverse { x.flip(dim) } else { Ok(x.clone()) };
        let (mut sums, len) = (turned(x)?.cumsum(dim)?.to(x.dtype())?, x.shape()[dim]);
        if exclusive && len > 0 {
            sums = Tensor::cat([sums.narrow(dim, 0, 1)?.zeros_like()?, sums.narrow(dim, 0, len - 1)?], dim)?;
        }
        turned(&sums)
    })
}

fn top(node: &mut Attributes) -> Result<Run> {
    node.ignore(&["sorted"]);
    let (dim, largest) = (node.or("axis", -1)?, node.or("largest", true)?);
    let fixed = (node.version < 10).then(|| node.required("k")).transpose()?;
    ensure!(fixed.is_some() != node.has_input(1), Value, "`k` is an attribute before opset 10, and then an input");
    many(move |x| {
        let count: i64 = x.item(1)?.or(fixed).unwrap_or_default();
        ensure!(count >= 0, Value, "k is {count}");
        let (values, positions) =
            x[0].topk_with(count as usize, axis(dim, x[0].ndim())?, TopkOptions::new().largest(largest))?;
        Ok(vec![values, positions])
    })
}
