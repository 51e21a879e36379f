//! Creation, views, joins and indexing as nodes.

use super::builder::{Wire, attributes, signed};
use super::traced::Call;
use wengert_core::kernel::{Distribution, Reduction};
use wengert_core::{DType, Device};
use wengert_graph::raw::SymInt;
use wengert_ops::dispatch::{Indexing, OpKind};

pub(super) fn translate<'a>(call: &Call<'a>) -> Option<Wire<'a>> {
    let (builder, dtype, shape, x) = (call.builder, call.result.dtype, &call.result.shape[..], &call.inputs);
    Some(match call.kind {
        OpKind::Constant(array) => builder.constant(array.moved_to(Device::Cpu).ok()?),
        OpKind::Number(number) => {
            call.sizes.first().map_or_else(|| builder.number(*number, dtype), |count| builder.size(count).to(dtype))
        }
        OpKind::Fill(number) => builder.number(*number, dtype).expand(shape),
        OpKind::Iota => builder.range(&shape[0], 0),
        OpKind::Draw(distribution) => draw(call, *distribution)?,
        OpKind::Same(_) | OpKind::Relayout(_) => x[0],
        OpKind::Cast => x[0].to(dtype),
        OpKind::Reshape | OpKind::Expand if call.shapes[0] == shape => x[0],
        OpKind::Reshape => x[0].reshape(shape),
        OpKind::Expand => x[0].expand(shape),
        OpKind::Permute(order) => x[0].permute(order),
        &OpKind::Slice { dim, step } => {
            slice(x[0], &call.shapes[0][dim], dim, [&call.sizes[0], &shape[dim]], step as i64)
        }
        &OpKind::Select { dim } => x[0].gather(dim, builder.size(&call.sizes[0])),
        &OpKind::Diagonal { dims: (rows, columns), above } => {
            let (mut others, places) = (0.., counting(call, shape, shape.len() - 1));
            let coordinate = |dim| match dim {
                _ if dim == rows => places.add(places.number(above.saturating_neg().max(0))),
                _ if dim == columns => places.add(places.number(above.max(0))),
                _ => counting(call, shape, others.next().unwrap_or(0)),
            };
            gather_nd(x[0], (0..call.shapes[0].len()).map(coordinate), shape)
        }
        &OpKind::Unfold { dim, step } => {
            let starts = builder.range(&shape[dim], 1).scaled(step.min(i64::MAX as usize));
            let order: Vec<_> = (0..shape.len()).filter(|&other| other != dim + 1).chain([dim + 1]).collect();
            x[0].gather(dim, starts.add(builder.range(&shape[shape.len() - 1], 0))).permute(&order)
        }
        &OpKind::Cat { dim } => Wire::concat(&x.iter().map(|part| part.to(dtype)).collect::<Vec<_>>(), dim as i64),
        OpKind::Pad { amounts, .. } if amounts.is_empty() => x[0],
        OpKind::Pad { amounts, value } => {
            let side = |side| (0..shape.len()).rev().map(move |dim| amounts.get(2 * dim + side).copied().unwrap_or(0));
            x[0].op("Pad", &[builder.ints(&side(0).chain(side(1)).collect::<Vec<_>>()), x[0].number(*value)])
        }
        OpKind::Gather(indexing) | OpKind::Embedding { indexing, .. } => gather(call, x[0], indexing, 1),
        OpKind::Scatter(indexing, reduction) => {
            let is_flat = shape.len() == 1 && call.shapes[2] == call.sizes && indexing.indexed == [0];
            let picked = if is_flat { x[2].to(DType::I64) } else { gather(call, positions(x[0], shape), indexing, 2) };
            scatter_flat(x[0], shape, picked, x[1].to(dtype).expand(call.sizes), *reduction)
        }
        _ => return None,
    })
}

fn draw<'a>(call: &Call<'a>, distribution: Distribution) -> Option<Wire<'a>> {
    let (dtype, model) = (call.result.dtype, call.builder.number(0, DType::F32).expand(&call.result.shape));
    Some(match distribution {
        Distribution::Uniform { low, high } => {
            model.op_with("RandomUniformLike", &[], attributes![low = low, high = high]).to(dtype)
        }
        Distribution::Normal { mean, std } => {
            model.op_with("RandomNormalLike", &[], attributes![mean = mean, scale = std]).to(dtype)
        }
        Distribution::Bernoulli { p, value } => {
            model.op("RandomUniformLike", &[]).compare("Less", model.number(p)).to(dtype).scaled(value)
        }
        Distribution::Exponential { .. } | Distribution::Integers { .. } => return None,
    })
}

/// `len` items of a dim of `size`, from `start` on.
pub(super) fn slice<'a>(x: Wire<'a>, size: &SymInt, dim: usize, [start, len]: [&SymInt; 2], step: i64) -> Wire<'a> {
    let step = if len.known().is_some_and(|len| len <= 1) { 1 } else { step };
    // With a negative step, `end` counts from the end of the dim, since it may lie before the first item.
    let end = &(start + &(len * &SymInt::constant(step))) + &(size * &SymInt::constant(-i64::from(step < 0)));
    let builder = x.builder;
    x.op(
        "Slice",
        &[
            builder.sizes(std::slice::from_ref(start)),
            builder.sizes(&[end]),
            builder.ints(&signed([dim])),
            builder.ints(&[step]),
        ],
    )
}

/// The position along `dim` of each element of `shape`, to be broadcast.
fn counting<'a>(call: &Call<'a>, shape: &[SymInt], dim: usize) -> Wire<'a> {
    call.builder.range(&shape[dim], shape.len() - dim - 1)
}

/// The elements of `x` at one coordinate for each of its dims, all of which broadcast to `shape`.
fn gather_nd<'a>(x: Wire<'a>, coordinates: impl Iterator<Item = Wire<'a>>, shape: &[SymInt]) -> Wire<'a> {
    let coordinates: Vec<_> = coordinates.map(|coordinate| coordinate.expand(shape).unsqueeze(-1)).collect();
    x.op("GatherND", &[Wire::concat(&coordinates, -1)])
}

/// Gathers from `source`, which has the shape of the first input. The indices are the inputs from `first` on.
fn gather<'a>(call: &Call<'a>, source: Wire<'a>, Indexing { walked, indexed }: &Indexing, first: usize) -> Wire<'a> {
    let (own, picked, index) = (call.shapes[0], call.sizes, |which: usize| call.inputs[first + which].to(DType::I64));
    // A single index whose dims replace the indexed dim maps to ONNX's `Gather`.
    if let [dim] = indexed[..]
        && let Some(count) = (picked.len() + 1).checked_sub(own.len())
    {
        let (chosen, after) = (&picked[dim..dim + count], &own[dim + 1..]);
        let walks = (0..dim).map(Some).chain(vec![None; count]).chain((dim + 1..own.len()).map(Some));
        if walks.eq(walked.iter().copied())
            && picked == [&own[..dim], chosen, after].concat()
            && call.shapes[first] == [chosen, &vec![SymInt::constant(1); after.len()]].concat()
        {
            return source.gather(dim, index(0).reshape(chosen));
        }
    }
    let coordinate =
        |dim| match (indexed.iter().position(|&it| it == dim), walked.iter().position(|&it| it == Some(dim))) {
            (Some(which), _) => index(which),
            (None, Some(walker)) => counting(call, picked, walker),
            (None, None) => call.builder.number(0, DType::I64),
        };
    gather_nd(source, (0..own.len()).map(coordinate), picked)
}

/// The row-major position of each element of `x`.
fn positions<'a>(x: Wire<'a>, shape: &[SymInt]) -> Wire<'a> {
    x.op("Size", &[]).with_dtype(DType::I64).iota().reshape(shape)
}

/// `x` with `values` written or reduced into it, at the row-major `positions`, which have the shape of `values`.
fn scatter_flat<'a>(
    x: Wire<'a>,
    shape: &[SymInt],
    positions: Wire<'a>,
    values: Wire<'a>,
    reduction: Option<Reduction>,
) -> Wire<'a> {
    let reduction = match reduction {
        None => "none",
        Some(Reduction::Sum) => "add",
        Some(Reduction::Prod) => "mul",
        Some(Reduction::Max) => "max",
        Some(Reduction::Min) => "min",
    };
    let flat = |x: Wire<'a>| x.op("Reshape", &[x.builder.ints(&[-1])]);
    let attributes = attributes![reduction = reduction.to_owned()];
    flat(x).op_with("ScatterElements", &[flat(positions), flat(values)], attributes).reshape(shape)
}
