//! Refusals and edge behaviour of losses, norms and attention, and the statistics of random ops.

mod attention;
mod losses;
mod norms;
mod random;

use crate::support::{assert_close, assert_refused};
use wengert::prelude::*;
use wengert::{ErrorKind, manual_seed};

fn ones(shape: &[usize]) -> Tensor {
    Tensor::ones(shape, DType::F64).unwrap()
}

/// The gradient of the sum of `y` by `x`.
fn slope(y: &Tensor, x: &Tensor) -> Result<Tensor> {
    Ok(grad(&y.sum(..)?, [x])?.remove(0))
}
