//! Validation of parameters and options.

use std::collections::HashSet;
use wengert_core::{Layout, Result, bail, dtype, ensure};
use wengert_ops::Tensor;

/// The first appearance of each tensor, with its position.
pub(crate) fn distinct(tensors: impl IntoIterator<Item: AsRef<Tensor>>) -> Vec<(usize, Tensor)> {
    let mut seen = HashSet::new();
    tensors
        .into_iter()
        .map(|item| item.as_ref().clone())
        .enumerate()
        .filter(|(_, item)| seen.insert(item.id()))
        .collect()
}

/// The distinct `parameters`, if all can be trained in place.
pub(crate) fn trainable(parameters: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Vec<Tensor>> {
    let checked = |(position, parameter)| check_trainable(position, &parameter).map(|()| parameter);
    distinct(parameters).into_iter().map(checked).collect()
}

/// Refuses distinct `parameters` that share elements: a step on either would move both.
pub(crate) fn check_disjoint(parameters: &[Tensor]) -> Result<()> {
    let Some([first, second]) = wengert_ops::raw::find_overlap(parameters)? else { return Ok(()) };
    bail!(
        Value,
        "parameters {first} (shape {:?}) and {second} (shape {:?}) are different leaves over the same memory, so a step \
         on either would move both; `copy` one before `with_grad`, or use one handle for both to tie them",
        parameters[first].shape(),
        parameters[second].shape()
    )
}

pub(crate) fn not_empty(parameters: Vec<Tensor>) -> Result<Vec<Tensor>> {
    ensure!(!parameters.is_empty(), Value, "the list of parameters is empty");
    Ok(parameters)
}

pub(crate) fn check_trainable(position: usize, parameter: &Tensor) -> Result<()> {
    let (shape, dtype) = (parameter.shape(), parameter.dtype());
    ensure!(
        dtype::is_inexact(dtype),
        DType,
        "parameter {position} (shape {shape:?}) is {dtype}, not a float; in a module, mark it `#[module(buffer)]`"
    );
    ensure!(
        parameter.is_leaf(),
        Autograd,
        "parameter {position} (shape {shape:?}) is the result of an op, so it gets no gradient; call `with_grad` \
         last, or, if it is derived from another parameter, compute it in `forward`"
    );
    ensure!(
        !Layout::strided(shape, parameter.strides(), parameter.storage_offset())?.overlaps_itself(),
        Value,
        "several elements of parameter {position} (shape {shape:?}) share one place in memory; `copy` it before \
         `with_grad`"
    );
    Ok(())
}

pub(crate) fn check_lr(lr: f64) -> Result<()> {
    check_non_negative([("the learning rate", lr)])
}

pub(crate) fn check_non_negative<const N: usize>(values: [(&str, f64); N]) -> Result<()> {
    for (name, value) in values {
        ensure!(value >= 0.0 && value.is_finite(), Value, "{name} must be finite and not negative, but is {value}");
    }
    Ok(())
}

pub(crate) fn check_share(name: &str, value: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&value), Value, "{name} must be from 0 to 1, but is {value}");
    Ok(())
}

pub(crate) fn check_betas((first, second): (f64, f64)) -> Result<()> {
    check_below_one("the first of the betas", first)?;
    check_below_one("the second of the betas", second)
}

pub(crate) fn check_below_one(name: &str, value: f64) -> Result<()> {
    ensure!((0.0..1.0).contains(&value), Value, "{name} must be at least 0 and below 1, but is {value}");
    Ok(())
}
