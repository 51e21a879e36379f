//! Forward mode, `vmap`, `compile`, and the trees that transforms take. The op table checks each op under them.

mod compile;
mod custom;
mod forward;
mod fusion;
mod layers;
mod nesting;
mod trees;
mod vmap;

use wengert::prelude::*;

type Function<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

/// What `vmap` of one tensor means.
fn looped(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    Tensor::stack(x.unbind(0)?.iter().map(|sample| function(&sample.copy()?)).collect::<Result<Vec<_>>>()?, 0)
}

/// Untracked normal numbers, which are the same in every run.
fn normal(shape: impl wengert::args::IntoShape, seed: u64) -> Tensor {
    crate::support::normal_leaf(shape, seed).detach()
}
