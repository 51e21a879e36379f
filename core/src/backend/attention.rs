//! Attention that never stores its weights.

use crate::kernel::RandomKey;
use crate::{Array, DType, Layout, Result, Shape};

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

impl WeightDropout {
    /// The multiplier of a weight that is kept.
    #[inline]
    pub fn factor(&self) -> f64 {
        if self.p < 1.0 { 1.0 / (1.0 - self.p) } else { 0.0 }
    }

    /// A weight is dropped if its 32-bit hash is below this.
    #[inline]
    pub fn threshold(&self) -> u32 {
        (self.p * 2f64.powi(32)) as u32
    }

    /// The hash of the key, from which the hash of each row starts.
    #[inline]
    pub fn state(&self) -> u64 {
        split_mix(split_mix(self.key.seed) ^ self.key.draw)
    }
}

/// One step of SplitMix64.
#[inline(always)]
pub fn split_mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The sizes of one head.
#[derive(Clone, Copy, Debug)]
pub struct AttentionSizes {
    /// The number of queries.
    pub queries: usize,
    /// The number of keys.
    pub keys: usize,
    /// The features of a query or of a value, whichever has more.
    pub features: usize,
}

/// The layout of a result with the shape of `like`, except for a contiguous last dim of size `columns`. The other dims
/// keep their stride order, so that heads which were split from features merge again without a copy.
pub fn result_layout(like: &Layout, columns: usize) -> Result<Layout> {
    let (mut shape, mut order, last) = (Shape::from(like.shape()), like.to_dense().outer_to_inner(), like.ndim() - 1);
    shape[last] = columns;
    order.sort_by_key(|&dim| dim == last);
    Layout::nested(&shape, &order)
}

/// Attention that never stores its weights.
///
/// The `inputs` are queries, keys and values that the kernels [take](Self::takes), of one dtype, not empty and with one
/// batch shape; and perhaps a mask of the scores' shape, which is `bool` or has the widened dtype.
pub trait AttentionKernels {
    /// Whether the kernels take floats of this dtype and these sizes, and are faster there than the decomposition.
    fn takes(&self, dtype: DType, sizes: AttentionSizes) -> bool;

    /// Returns the output, and for each query the greatest score and the reciprocal of the softmax's denominator, in
    /// the widened dtype and in the back end's own units. The two are not merged into a logsumexp, because the
    /// denominator's logarithm would vanish beside a huge score.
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
