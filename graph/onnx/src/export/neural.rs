//! The fused ops of networks as nodes.

use super::builder::{Wire, attributes, signed};
use super::traced::Call;
use crate::operators::gate_order;
use wengert_core::backend::neural::CrossEntropy;
use wengert_core::backend::norm::Statistics;
use wengert_core::backend::recurrent::Cell;
use wengert_core::{DType, dtype};
use wengert_graph::raw::SymInt;
use wengert_ops::dispatch::OpKind;

pub(super) fn translate<'a>(call: &Call<'a>) -> Option<Vec<Wire<'a>>> {
    let x = *call.inputs.first()?;
    Some(match *call.kind {
        OpKind::Softmax { log, .. } if call.shapes[0].is_empty() => vec![softmax(x.unsqueeze(0), 0, log).reshape(&[])],
        OpKind::Softmax { dim, log } => vec![softmax(x, dim as i64, log)],
        OpKind::CrossEntropy(loss) => vec![cross_entropy(x, call.inputs[1], loss)],
        OpKind::Norm { statistics, eps } => norm(call, statistics, eps),
        OpKind::Attention { scale, causal, dropout } => vec![attention(call, scale, causal, dropout)],
        OpKind::Rnn { cell, reverse } => rnn_forward(call, cell, reverse)?,
        _ => return None,
    })
}

fn softmax(x: Wire, dim: i64, log: bool) -> Wire {
    x.op_with(if log { "LogSoftmax" } else { "Softmax" }, &[], attributes![axis = dim])
}

fn cross_entropy<'a>(
    logits: Wire<'a>,
    classes: Wire<'a>,
    CrossEntropy { dim, ignored, mean }: CrossEntropy,
) -> Wire<'a> {
    let (dim, total) = (dim as i64, |x: Wire<'a>| x.op_with("ReduceSum", &[], attributes![keepdims = false]));
    let (logs, classes) =
        (softmax(logits.to(dtype::widened(logits.dtype)), dim, true), classes.to(DType::I64).unsqueeze(dim));
    let left_out = classes.compare("Equal", classes.number(ignored));
    let picked =
        logs.op_with("GatherElements", &[left_out.where_cond(classes.number(0), classes)], attributes![axis = dim]);
    let sum = total(left_out.where_cond(logs.number(0), picked.op("Neg", &[])));
    if mean { sum.div(total(left_out.op("Not", &[]).to(sum.dtype))) } else { sum }.to(logits.dtype)
}

/// The output, the means and the variances. Nodes whose results nothing reads are pruned later.
fn norm<'a>(call: &Call<'a>, statistics: Statistics, eps: f64) -> Vec<Wire<'a>> {
    let [samples, groups, channels, positions] = call.sizes.first_chunk().expect("a norm has four sizes");
    let (one, shaped) = (&SymInt::constant(1), |sizes: &[&SymInt]| sizes.iter().copied().cloned().collect::<Vec<_>>());
    let (shape, x) = (call.shapes[0], call.inputs[0].to(dtype::widened(call.result.dtype)));
    let (blocks, given) =
        (x.reshape(call.sizes), |input: usize| call.inputs[input].reshape(&shaped(&[one, groups, one, one])));
    let mean_of =
        |x: Wire<'a>| x.reduce("ReduceMean", if statistics == Statistics::Batch { &[0, 2, 3] } else { &[2, 3] }, true);
    let mean = match statistics {
        Statistics::Given => given(3),
        Statistics::AboutZero => x.number(0).expand(&shaped(&[samples, one, one, one])),
        Statistics::Sample | Statistics::Batch => mean_of(blocks),
    };
    let centered = if statistics == Statistics::AboutZero { blocks } else { blocks.sub(mean) };
    let var = if statistics == Statistics::Given { given(4) } else { mean_of(centered.mul(centered)) };

    // A 0-d weight or bias serves every channel.
    let affine = |shape: &[SymInt]| {
        [1, 2].map(|input| match call.shapes[input] {
            [] => call.inputs[input].expand(shape),
            own if own == shape => call.inputs[input],
            _ => call.inputs[input].reshape(shape),
        })
    };
    let y = match statistics {
        Statistics::Given => {
            let [weight, bias] = affine(&shaped(&[groups]));
            x.op_with("BatchNormalization", &[weight, bias, call.inputs[3], call.inputs[4]], attributes![epsilon = eps])
        }
        Statistics::Sample if [groups, positions] == [one; 2] && shape.last() == Some(channels) => {
            x.op_with("LayerNormalization", &affine(&shaped(&[channels])), attributes![epsilon = eps])
        }
        _ => {
            let [weight, bias] = affine(&shaped(&[groups, channels, one]));
            centered.div(var.add(var.number(eps)).op("Sqrt", &[])).mul(weight).add(bias).reshape(shape)
        }
    };
    vec![y.to(call.result.dtype), mean, var]
}

fn attention<'a>(call: &Call<'a>, scale: f64, causal: bool, dropout: f64) -> Wire<'a> {
    let (builder, [query, key, value]) = (call.builder, [0, 1, 2].map(|input| call.inputs[input]));
    let rank = call.shapes[1].len();
    let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    let (mut scores, hidden) =
        (query.op("MatMul", &[key.permute(&order)]).scaled(scale), query.number(f64::NEG_INFINITY));
    let mask = call.inputs.get(3).copied();
    if let Some(mask) = mask {
        scores = if mask.dtype == DType::Bool { mask.where_cond(scores, hidden) } else { scores.add(mask) };
    }
    if causal {
        let [queries, keys] = [0, 1].map(|input| &call.shapes[input][call.shapes[input].len() - 2]);
        scores = builder.range(keys, 0).compare("Greater", builder.range(queries, 1)).where_cond(hidden, scores);
    }
    let mut weights = softmax(scores, -1, false);
    if mask.is_some() {
        let blind = scores.reduce("ReduceMax", &[-1], true).compare("Equal", hidden);
        weights = blind.where_cond(weights.number(0), weights);
    }
    if dropout > 0.0 {
        weights = weights.op("Dropout", &[builder.number(dropout, DType::F32), builder.number(true, DType::Bool)]);
    }
    weights.op("MatMul", &[value])
}

fn rnn_forward<'a>(call: &Call<'a>, cell: Cell, reverse: bool) -> Option<Vec<Wire<'a>>> {
    let (builder, x, size) = (call.builder, &call.inputs, call.shapes[1][2].known()?);
    let mut gates: Vec<_> = (0..cell.gates()).collect();
    gates.sort_by_key(|&gate| gate_order(Some(cell))[gate]);
    let rows = builder.ints(&signed(gates.into_iter().flat_map(|gate| gate * size..(gate + 1) * size)));
    let theirs = |input: usize| x[input].gather(0, rows).unsqueeze(0);
    let state = |which: usize| Some(x[1].gather(1, builder.number(which, DType::I64)).unsqueeze(0));
    let mut inputs =
        vec![Some(x[0]), Some(theirs(2)), Some(theirs(4)), Some(Wire::concat(&[theirs(3), theirs(5)], 1)), None];
    inputs.extend((0..cell.states()).map(state));

    let direction = if reverse { "reverse" } else { "forward" }.to_owned();
    let mut attributes = attributes![hidden_size = size as i64, direction = direction];
    if cell == Cell::Gru {
        attributes.extend(attributes![linear_before_reset = true]);
    }
    let outputs: Vec<_> = (0..=cell.states()).map(|_| builder.fresh(x[0].dtype)).collect();
    builder.node(&cell.name().to_uppercase(), &inputs, &outputs, attributes);
    Some(vec![outputs[0].op("Squeeze", &[builder.ints(&[1])]), Wire::concat(&outputs[1..], 0).permute(&[1, 0, 2])])
}
