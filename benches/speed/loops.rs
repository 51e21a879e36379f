//! Loops over the rows of a tensor, with their backward pass. Ten times the scale should take ten times as long.

use crate::{Job, Workload, normal};
use wengert::autograd::detect_anomaly;
use wengert::prelude::*;

pub const ALL: &[Workload] = &[
    ("loop-writes", |scale| over_rows(scale, writes)),
    ("loop-anomaly", |scale| {
        let mut job = over_rows(scale, writes)?;
        Ok(Box::new(move || detect_anomaly(&mut job)))
    }),
    ("loop-indexed-writes", |scale| over_rows(scale, indexed_writes)),
    ("loop-peeling", |scale| over_rows(scale, peeling)),
    ("loop-real", |scale| over_rows(scale, real_parts)),
    ("loop-inner-steps", |scale| over_rows(scale, inner_steps)),
];

fn over_rows(scale: usize, run: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Job> {
    let rows = 500 * scale;
    let x = normal([rows, 100])?.with_grad();
    Ok(Box::new(move || Ok(grad(&run(&x, rows)?.sum(..)?, [&x])?.remove(0))))
}

fn writes(x: &Tensor, rows: usize) -> Result<Tensor> {
    let states = x.copy()?;
    (1..rows).try_for_each(|t| states.select(0, t)?.add_(states.select(0, t - 1)?)?.tanh_().map(drop))?;
    Ok(states)
}

fn indexed_writes(x: &Tensor, rows: usize) -> Result<Tensor> {
    let states = Tensor::stack([x, x], 0)?.select(0, 1)?;
    for t in 1..rows {
        let next = states.select(0, t - 1)?.add(x.select(0, t)?)?.tanh()?;
        states.index_put_(s![Tensor::new([t as i64]).to(x.device())?], next)?;
    }
    Ok(states)
}

fn peeling(x: &Tensor, rows: usize) -> Result<Tensor> {
    let step = |(sum, rest): (Tensor, Tensor), _| Ok((sum.add(rest.select(0, 0)?.sin()?)?, rest.index(s![1..])?));
    (0..rows).try_fold((x.select(0, 0)?, x.clone()), step).map(|(sum, _)| sum)
}

fn real_parts(x: &Tensor, rows: usize) -> Result<Tensor> {
    let z = Tensor::complex(x, x)?;
    (0..rows).try_fold(x.select(0, 0)?, |sum, t| sum.add(z.real()?.select(0, t)?.sin()?))
}

fn inner_steps(x: &Tensor, rows: usize) -> Result<Tensor> {
    (1..rows).try_fold(x.select(0, 0)?, |state, t| {
        let loss = state.mul(x.select(0, t)?)?.sin()?.sum(..)?;
        state.sub(grad_with([loss], [&state], GradOptions::new().create_graph(true))?[0].mul(0.01)?)
    })
}
