//! Gamma draws in log space.

use crate::internal::*;

/// The logarithms of gamma draws of rate 1 and this `shape`, which are differentiable in the `f64` concentration.
///
/// Below a concentration of 1 the draws themselves would underflow. There, a draw for `a` is one for `a + 1` times
/// `u^(1/a)` with a uniform `u`.
pub(crate) fn log_gamma(concentration: &Tensor, frame: &Frame, shape: &[usize]) -> Result<Tensor> {
    let is_small = concentration.lt(1)?;
    let draws = concentration.add(&is_small)?.expand(shape)?.standard_gamma()?;
    draws.log()?.add(frame.open_uniform(shape)?.log()?.mul(is_small)?.div(concentration)?)
}
