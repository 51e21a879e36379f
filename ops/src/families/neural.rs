//! The functions that networks are made of, besides activations and convolutions.

mod attention;
mod channel_norm;
mod distance;
mod loss;
mod norm;
mod response_norm;
mod softmax;
mod standardize;

use super::pointwise::promote;
use crate::internal::*;

pub(crate) mod options {
    pub use super::attention::AttentionOptions;
    pub use super::channel_norm::{BatchNormOptions, InstanceNormOptions};
    pub use super::distance::{CosineSimilarityOptions, NormalizeOptions, PairwiseDistanceOptions};
    pub use super::loss::options::*;
    pub use super::norm::{GroupNormOptions, LayerNormOptions, RmsNormOptions};
    pub use super::response_norm::LocalResponseNormOptions;
}

/// Runs `body` on `inputs`, promoted to one real float dtype. 16-bit floats are computed in `f32` and rounded once at
/// the end, or under `autocast` left in `f32`.
fn in_floats<const N: usize>(inputs: [&Tensor; N], body: impl FnOnce([Tensor; N]) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = promote(&inputs.map(Arg::Tensor))?;
    check_float("the input", dtype)?;
    let mut wide = inputs.map(Tensor::clone);
    for input in &mut wide {
        *input = input.to(dtype::widened(dtype))?;
    }
    without_casts(|| body(wide))?.to(Precision::Full.of(dtype))
}

/// An optional float tensor that must have exactly `shape`, cast to `dtype`.
fn parameter(name: &str, tensor: Option<&Tensor>, shape: &[usize], dtype: DType) -> Result<Option<Tensor>> {
    let Some(tensor) = tensor else { return Ok(None) };
    check_float(name, tensor.dtype())?;
    ensure!(tensor.shape() == shape, Shape, "{name} must have shape {shape:?}, not {:?}", tensor.shape());
    tensor.to(dtype).map(Some)
}

/// `x * weight`, if there is a weight.
fn weighted(x: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    weight.map_or_else(|| Ok(x.clone()), |weight| x.mul(weight))
}

/// `x.clamp_min(floor)` with a straight-through gradient, which passes as if nothing were clamped.
fn clamp_min_straight_through(x: &Tensor, floor: f64) -> Result<Tensor> {
    x.lt(floor)?.where_cond(x.sub(x.detach())?.add(floor)?, x)
}
