//! Reductions, selection and products as nodes.

use super::builder::{Wire, attributes, compute_dtype, signed};
use super::layout::slice;
use super::traced::Call;
use wengert_core::DType;
use wengert_core::kernel::{Product, Reduction};
use wengert_ops::dispatch::OpKind;

pub(super) fn translate<'a>(call: &Call<'a>) -> Option<Wire<'a>> {
    let (builder, dtype, x, rank) = (call.builder, call.result.dtype, *call.inputs.first()?, call.shapes[0].len());
    let reduce = |x: Wire<'a>, name, dims: &[usize]| {
        x.reduce(name, &signed(dims.iter().copied().filter(|&dim| dim < rank)), call.result.shape.len() == rank)
    };
    let (wide, ordered) = (compute_dtype(dtype), compute_dtype(x.dtype));
    let result = match *call.kind {
        OpKind::Reduce(Reduction::Sum | Reduction::Max, ref dims) if dtype == DType::Bool => {
            reduce(x.to(dtype).to(DType::I64), "ReduceSum", dims)
        }
        OpKind::Reduce(_, ref dims) if dtype == DType::Bool => {
            reduce(x.to(dtype).op("Not", &[]).to(DType::I64), "ReduceSum", dims).to(dtype).op("Not", &[])
        }
        OpKind::Reduce(reduction, ref dims) => reduce(x.to(wide), &format!("Reduce{reduction:?}"), dims),
        OpKind::Mean(ref dims) => reduce(x.to(wide), "ReduceMean", dims),
        OpKind::SumOfSquares { ref dims, mean } => {
            reduce(x.to(wide).mul(x.to(wide)), if mean { "ReduceMean" } else { "ReduceSum" }, dims)
        }
        OpKind::Prod => x.to(wide).reduce("ReduceProd", &[-1], false),
        OpKind::Cumsum { .. } if rank == 0 => x,
        OpKind::Cumsum { dim } => x.to(wide).op("CumSum", &[builder.number(dim, DType::I64)]),
        OpKind::Position { greatest } => x
            .to(ordered)
            .op_with(if greatest { "ArgMax" } else { "ArgMin" }, &[], attributes![axis = -1])
            .with_dtype(dtype),
        OpKind::Ranked { dim, descending } => {
            let (start, end, outputs) =
                (&call.sizes[0], &call.sizes[1], [builder.fresh(ordered), builder.fresh(dtype)]);
            let inputs = [x.to(ordered), builder.sizes(&call.sizes[1..])].map(Some);
            builder.node("TopK", &inputs, &outputs, attributes![axis = dim as i64, largest = descending]);
            if start.known() == Some(0) {
                outputs[1]
            } else {
                slice(outputs[1], end, dim, [start, &call.result.shape[dim]], 1)
            }
        }
        OpKind::MatMul(product) => matmul(call, product),
        _ => return None,
    };
    Some(result.to(dtype))
}

fn matmul<'a>(call: &Call<'a>, Product { alpha, beta }: Product) -> Wire<'a> {
    let x: Vec<_> =
        call.inputs.iter().map(|x| if x.dtype.is_float() { *x } else { x.to(compute_dtype(x.dtype)) }).collect();
    let (a, b, added) = (x[0], x[1], x.get(2).filter(|_| !beta.is(0.0)));
    // The coefficients of `Gemm` are `f32`.
    let is_exact = [alpha, beta].iter().all(|it| a.dtype != DType::F64 || it.is(it.to::<f32>().into()));
    match added {
        Some(&added) if call.result.shape.len() == 2 && a.dtype.is_float() && is_exact => {
            a.op_with("Gemm", &[b, added], attributes![alpha = alpha.to::<f64>(), beta = beta.to::<f64>()])
        }
        _ => {
            added.into_iter().fold(a.op("MatMul", &[b]).scaled(alpha), |product, added| product.add(added.scaled(beta)))
        }
    }
}
