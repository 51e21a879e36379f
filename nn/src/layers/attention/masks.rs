//! Which keys a query may see.

use crate::internal::*;
use wengert_core::{DType, dtype};

wengert_ops::options! {
    /// The masks of an attention layer. By default nothing is masked.
    ///
    /// As in PyTorch's layers, a `bool` mask is **true where attention is forbidden**: the opposite of the mask of
    /// [`Tensor::scaled_dot_product_attention_with`]. A float mask is added to the scores. A query that sees no key
    /// has weights of zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let ids = Tensor::new([[5, 9, 0], [7, 0, 0]]);
    /// let masks = nn::Masks::new().key_padding_mask(&ids.eq(0)?).is_causal(true);
    /// # Ok::<(), Error>(())
    /// ```
    Masks {
        /// A mask of shape `[queries, keys]`, or `[batch * heads, queries, keys]`.
        attn_mask: Option<Tensor> = None, from |mask: impl OptionalTensor| mask.handle();
        /// A mask of shape `[batch, keys]`, or `[keys]` for inputs with no batch.
        key_padding_mask: Option<Tensor> = None, from |mask: impl OptionalTensor| mask.handle();
        /// Lets query `i` see only the keys up to `i`. It needs no `attn_mask`, and can be combined with one.
        is_causal: bool = false;
    }
}

/// The scores that masks apply to.
pub(super) struct Scores<'a> {
    /// `[batch, heads, queries, keys]`
    pub shape: [usize; 4],
    /// Whether the user's tensors have a batch dim.
    pub batched: bool,
    pub query: &'a Tensor,
}

impl Scores<'_> {
    /// `mask` as an additive bias on the scores.
    fn additive(&self, name: &str, mask: &Tensor) -> Result<Tensor> {
        let placement = (dtype::widened(self.query.dtype()), self.query.device());
        match mask.dtype() {
            DType::Bool => mask.where_cond(f64::NEG_INFINITY, Tensor::zeros((), placement)?),
            dtype if dtype.is_float() => mask.to(placement),
            dtype => bail!(DType, "{name} must be bool, and true for what is hidden, or a float; not {dtype}"),
        }
    }

    fn of_pairs(&self, mask: &Tensor) -> Result<Tensor> {
        let [batch, heads, queries, keys] = self.shape;
        let (shared, each) = ([queries, keys], [batch * heads, queries, keys]);
        let shape = mask.shape();
        ensure!(
            shape == shared || shape == each,
            Shape,
            "attn_mask must have shape {shared:?} or {each:?}, not {shape:?}"
        );
        let mask = self.additive("attn_mask", mask)?;
        if shape == shared { Ok(mask) } else { mask.reshape(self.shape) }
    }

    fn of_padding(&self, mask: &Tensor) -> Result<Tensor> {
        let [batch, _, _, keys] = self.shape;
        let expected = if self.batched { &[batch, keys][..] } else { &[keys] };
        ensure!(
            mask.shape() == expected,
            Shape,
            "key_padding_mask must have shape {expected:?}, not {:?}",
            mask.shape()
        );
        self.additive("key_padding_mask", mask)?.reshape([batch, 1, 1, keys])
    }

    fn of_future(&self) -> Result<Tensor> {
        let positions = |dim: usize| Tensor::arange(0..self.shape[dim], (DType::I64, self.query.device()));
        self.additive("is_causal", &positions(3)?.gt(positions(2)?.unsqueeze(1)?)?)
    }

    /// The bias that `masks` add to the scores, if any. It has a column for each key, and broadcasts in the other dims.
    pub(super) fn bias(&self, masks: &Masks) -> Result<Option<Tensor>> {
        let parts = [
            masks.attn_mask.as_ref().map(|mask| self.of_pairs(mask)),
            masks.key_padding_mask.as_ref().map(|mask| self.of_padding(mask)),
            masks.is_causal.then(|| self.of_future()),
        ];
        parts.into_iter().flatten().reduce(|sum, part| sum?.add(part?)).transpose()
    }
}
