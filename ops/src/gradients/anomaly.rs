//! Finding the op whose backward rule made a NaN.

use crate::backward::gradient::Gradient;
use crate::dispatch::origin::Origin;
use crate::internal::*;
use scopeguard::guard;
use std::cell::Cell;

thread_local! {
    static DETECTING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` with every backward pass on this thread checking its gradients. The first rule that gives a NaN ends
/// the pass with an error that names the op and the line that called it. The forward pass may have run earlier.
///
/// ```
/// # use wengert::prelude::*;
/// let loss = Tensor::new([0.0]).with_grad().sqrt()?.mul(0)?.sum(..)?;
/// let error = wengert::autograd::detect_anomaly(|| loss.backward()).unwrap_err();
/// assert!(error.to_string().contains("`sqrt`"));
/// # Ok::<(), Error>(())
/// ```
pub fn detect_anomaly<R>(body: impl FnOnce() -> R) -> R {
    within(true, body)
}

#[inline]
pub(crate) fn is_detecting() -> bool {
    DETECTING.get()
}

pub(crate) fn within<R>(detecting: bool, body: impl FnOnce() -> R) -> R {
    let _restore = guard(DETECTING.replace(detecting), |outer| DETECTING.set(outer));
    body()
}

/// Refuses a NaN among the gradients that the node from `origin` has just given.
pub(crate) fn check(Origin { op, location }: Origin, needs: &[bool], gradients: &Gradients) -> Result<()> {
    let wanted = gradients.iter().zip(needs).filter_map(|(gradient, &needed)| gradient.as_ref().filter(|_| needed));
    ensure!(!finds_nan(wanted)?, Autograd, "the rule of `{op}`, called at {location}, gave a NaN gradient");
    Ok(())
}

/// Refuses a NaN among the gradients that have reached the node from `origin`. No rule gave such a NaN, so it was in
/// the gradient that the pass started from, or came from adding infinities.
pub(crate) fn check_arrivals(Origin { op, location }: Origin, gradients: &Gradients) -> Result<()> {
    ensure!(
        !finds_nan(gradients.iter().flatten())?,
        Autograd,
        "the gradients that reach `{op}`, called at {location}, add up to NaN"
    );
    Ok(())
}

/// Refuses a NaN in a finished gradient. Every rule has been checked by then, so it arose after the last of them.
pub(super) fn check_result(gradient: Tensor) -> Result<Tensor> {
    ensure!(
        !is_detecting() || !finds_nan([&gradient.clone().into()])?,
        Autograd,
        "a gradient of shape {:?} is NaN though no rule gave one: infinities of both signs were added up, or a hook \
         made it",
        gradient.shape()
    );
    Ok(gradient)
}

const NAN_IN_A_SAMPLE: &str = "a sample's gradient is NaN; to find the op and its line, run that sample without `vmap`";

/// Whether one of `gradients` has a NaN. Under `vmap`, which cannot read a sample's values, a NaN is an error at once.
fn finds_nan<'a>(gradients: impl IntoIterator<Item = &'a Gradient>) -> Result<bool> {
    for term in gradients.into_iter().flat_map(Gradient::terms) {
        if term.is_batched() {
            dispatch::check(&term.isnan()?.logical_not()?, wengert_core::ErrorKind::Autograd, NAN_IN_A_SAMPLE)?;
        } else if !dispatch::is_abstract(term) && term.isnan()?.any(..)?.item()? {
            return Ok(true);
        }
    }
    Ok(false)
}
