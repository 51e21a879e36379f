//! Attention between the projections.

use crate::internal::*;
use wengert_core::dtype;
use wengert_ops::keep;

/// Projected queries, keys and values as `[batch, heads, positions, features]`, and what is added to their scores.
pub(super) struct Heads {
    pub query: Tensor,
    pub key: Tensor,
    pub value: Tensor,
    pub bias: Option<Tensor>,
}

impl Heads {
    /// Adds one key and its value to each sequence. No mask hides it.
    pub(super) fn append(&mut self, key: &Tensor, value: &Tensor) -> Result<()> {
        let [batch, heads, _, size] = self.key.dims()?;
        self.key = Tensor::cat([&self.key, &key.expand([batch, heads, 1, size])?], 2)?;
        self.value = Tensor::cat([&self.value, &value.expand([batch, heads, 1, size])?], 2)?;
        self.bias = self.bias.as_ref().map(|bias| bias.pad([0, 1])).transpose()?;
        Ok(())
    }

    /// The attention weights.
    pub(super) fn weights(&self) -> Result<Tensor> {
        let (dtype, scale) = (self.query.dtype(), (self.query.size(-1)? as f64).sqrt().recip());
        let wide = dtype::widened(dtype);
        let scores = self.query.to(wide)?.mul(scale)?.matmul(&self.key.to(wide)?.mt()?)?;
        let Some(bias) = &self.bias else { return scores.softmax(-1)?.to(dtype) };
        // The softmax of a fully masked row would be NaN, which would spread to every gradient.
        let blind = bias.eq(f64::NEG_INFINITY)?.all(keep(-1))?;
        scores.add(bias.masked_fill(&blind, 0)?)?.softmax(-1)?.masked_fill(&blind, 0)?.to(dtype)
    }
}
