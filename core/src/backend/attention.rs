//! Attention that never stores its weights.

use crate::kernel::RandomKey;
use crate::{Array, DType, Result};

/// How attention weighs its keys.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// Multiplies the scores.
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub causal: bool,
    /// Which weights are dropped, if any.
    pub dropout: Option<WeightDropout>,
}

/// Dropout whose choice for any weight can be made again from its position.
#[derive(Clone, Copy, Debug)]
pub struct WeightDropout {
    /// The probability of dropping a weight.
    pub p: f64,
    /// Names the draw.
    pub key: RandomKey,
}

impl Attention {
    /// The most features of a query or a value that the kernels take.
    pub const MOST_FEATURES: usize = 1024;
}

/// Attention that never stores its weights.
///
/// The `inputs` are queries, keys and values, all `f32` or all `f64`, not empty and with one batch shape; and perhaps a
/// mask of the scores' shape, which is `bool` or has their dtype.
pub trait AttentionKernels {
    /// Fused: the result, and for each query the greatest score and the reciprocal of the softmax's denominator. They
    /// stay apart, because the logarithm of the denominator would vanish beside a huge score.
    fn attention(&self, attention: Attention, inputs: &[Array]) -> Result<[Array; 2]>;

    /// Fused: the gradients of the queries, keys and values, given both `results` and the gradient of the first.
    fn attention_backward(
        &self,
        attention: Attention,
        inputs: &[Array],
        results: &[Array; 2],
        g: &Array,
    ) -> Result<[Array; 3]>;

    /// What `dropout` multiplies weights of this shape by.
    fn attention_dropout(&self, dropout: WeightDropout, shape: &[usize], dtype: DType) -> Result<Array>;
}
