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

/// Dropout of attention weights. Whether a weight is dropped can be recomputed from its position.
#[derive(Clone, Copy, Debug)]
pub struct WeightDropout {
    /// The probability of dropping a weight.
    pub p: f64,
    /// The key of the random draw.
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
    /// Returns the output, and for each query the greatest score and the reciprocal of the softmax's denominator. The
    /// two are not merged into a logsumexp, because the denominator's logarithm would vanish beside a huge score.
    fn attention(&self, attention: Attention, inputs: &[Array]) -> Result<[Array; 2]>;

    /// The gradients of the queries, keys and values, given both `results` of the forward kernel and the cotangent `g`
    /// of the first.
    fn attention_backward(
        &self,
        attention: Attention,
        inputs: &[Array],
        results: &[Array; 2],
        g: &Array,
    ) -> Result<[Array; 3]>;

    /// The scaled mask by which `dropout` multiplies weights of this shape.
    fn attention_dropout(&self, dropout: WeightDropout, shape: &[usize], dtype: DType) -> Result<Array>;
}
