//! Tracing a function together with the backward pass of its results, for a compiler.

use super::{Guide, Trace, Tracer, record_noting};
use crate::gradients::backward::reached_gradients;
use crate::internal::*;
use rustc_hash::FxHashSet;
use wengert_autograd::{grad_mode, is_grad_enabled, with_grad_mode};
use wengert_core::{Error, error};

/// A trace of fixed shapes whose outputs are the function's results, then their cotangents, then the gradients.
///
/// Its *sources* are its inputs and then its captured tensors.
pub struct Joint {
    /// The trace.
    pub trace: Trace,
    /// How many of its steps are the function's own.
    pub forward_steps: usize,
    /// For each result, whether it has a cotangent.
    pub is_tracked: Vec<bool>,
    /// The source that each gradient belongs to.
    pub differentiated: Vec<usize>,
    /// For each cotangent, whether the history of its result leads to the source of each gradient.
    pub leads_to: Vec<Vec<bool>>,
}

/// Why a function has no [`Joint`] trace.
pub enum Refusal {
    /// It kept a tensor that it computed, so to run it only once would change what it does.
    KeepsTensor,
    /// It kept a tensor that it made from Rust data, as a cache does. A second trace would capture that tensor.
    KeepsConstant,
    /// A trace cannot follow it, or it failed.
    Untraceable(Error),
}

/// Asks the innermost trace about its progress.
fn progress<T>(question: impl Fn(&Trace) -> T) -> T {
    dispatch::ask(|mode| mode.downcast::<Tracer>().map(|tracer| question(&tracer.0.lock().trace)))
        .expect("it is being traced")
}

/// Traces `function` in the present grad mode, and the gradients of its results by all that it tracks.
pub fn record_joint(
    function: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    examples: &[Tensor],
) -> Result<Joint, Refusal> {
    let (mode, mut made, mut parts) = (grad_mode(), Default::default(), None);
    let mut joint = |inputs: &[Tensor]| {
        let results = with_grad_mode(mode, || function(inputs))?;
        let (forward_steps, captured) = progress(|trace| (trace.steps.len(), trace.captured.clone()));
        let sources = [inputs, &Vec::from_iter(captured.into_iter().map(|(_, tensor)| tensor))].concat();
        let histories = Vec::from_iter(results.iter().map(|result| sources_behind(result, &sources)));
        let (is_tracked, differentiated, more) =
            with_grad_mode(mode, || differentiate(&results, &sources, inputs.len()))?;
        let tracked = histories.iter().zip(&is_tracked).filter(|(_, is_tracked)| **is_tracked);
        let leads_to =
            tracked.map(|(behind, _)| differentiated.iter().map(|&source| behind[source]).collect()).collect();
        parts = Some((forward_steps, is_tracked, differentiated, leads_to));
        Ok([results, more].concat())
    };
    let trace = record_noting(&mut joint, examples, Guide { fixes_shapes: true, ..Guide::default() }, &mut made);
    let [keeps_tensor, keeps_constant] = made.map(|storages| storages.iter().any(|storage| storage.is_live()));
    let trace = match trace {
        Err(cause) if !keeps_tensor => return Err(Refusal::Untraceable(cause)),
        Ok(_) if keeps_constant && !keeps_tensor => return Err(Refusal::KeepsConstant),
        Ok(trace) if !keeps_tensor => trace,
        _ => return Err(Refusal::KeepsTensor),
    };
    let (forward_steps, is_tracked, differentiated, leads_to) = parts.expect("the function has returned");
    Ok(Joint { trace, forward_steps, is_tracked, differentiated, leads_to })
}

/// Whether each of `sources` is in the history of `result`.
fn sources_behind(result: &Tensor, sources: &[Tensor]) -> Vec<bool> {
    let edge = result.edge();
    let nodes = FxHashSet::from_iter(edge.iter().flat_map(|edge| edge.node.ancestry()).map(|node| node.id()));
    sources.iter().map(|source| source.edge().is_some_and(|edge| nodes.contains(&edge.node.id()))).collect()
}

/// Which results have a cotangent, which sources have a gradient, and those cotangents and gradients.
fn differentiate(
    results: &[Tensor],
    sources: &[Tensor],
    inputs: usize,
) -> Result<(Vec<bool>, Vec<usize>, Vec<Tensor>)> {
    // A result that is a source or an earlier result has its history already.
    let is_new =
        |(position, result): (usize, &Tensor)| !sources.iter().chain(&results[..position]).any(|it| it.is(result));
    let is_tracked = Vec::from_iter(results.iter().enumerate().map(|it| it.1.requires_grad() && is_new(it)));
    let tracked = Vec::from_iter(results.iter().zip(&is_tracked).filter(|it| *it.1).map(|it| it.0.clone()));
    ensure!(
        tracked.iter().all(|result| !result.is_leaf()),
        Autograd,
        "it returns a new leaf, or a tensor that it captures"
    );
    ensure!(is_grad_enabled() || tracked.is_empty(), Autograd, "it records under `no_grad`");
    let (numbers, variables): (Vec<_>, Vec<_>) =
        sources.iter().cloned().enumerate().filter(|(_, it)| it.requires_grad()).unzip();
    if tracked.is_empty() {
        return Ok((is_tracked, Vec::new(), Vec::new()));
    }
    ensure!(!variables.is_empty(), Autograd, "it returns a result that is tracked by a leaf of its own");
    ensure!(tracked.iter().chain(&variables).all(|it| dtype::is_inexact(it.dtype())), Autograd, "it tracks integers");
    // The pass below must stop at each captured tensor, and must not run the user's hooks.
    for captured in sources[inputs..].iter().filter(|it| it.requires_grad()) {
        if !captured.is_leaf() || crate::raw::has_hooks(captured) {
            return Err(error!(Autograd, "it captures a tracked tensor that has a hook or is no leaf"));
        }
    }
    let cotangent = |result| opaque(|| OpKind::Cotangent, &[result], |result| result[0].detach().zeros_like());
    let cotangents = tracked.iter().map(cotangent).collect::<Result<Vec<_>>>()?;
    let gradients = numbers.into_iter().zip(reached_gradients(&tracked, &cotangents, &variables)?);
    let (differentiated, gradients): (Vec<_>, Vec<_>) =
        gradients.filter_map(|(number, it)| Some((number, it?))).unzip();
    Ok((is_tracked, differentiated, [cotangents, gradients].concat()))
}
