//! Attention.

use super::in_floats;
use crate::internal::*;

options! {
    /// Options of [`Tensor::scaled_dot_product_attention_with`].
    AttentionOptions {
        /// A mask that broadcasts to `[…, queries, keys]`: `bool`, and true where a query may see a key; or floats that
        /// are added to the scores. A query that sees no key gives zeros, with a gradient of zero.
        attn_mask: Option<Tensor> = None, from |mask: &Tensor| Some(mask.clone());
        /// The probability with which each attention weight is dropped; 0 by default.
        dropout_p: f64 = 0.0;
        /// Lets query `i` see only the keys up to `i`. It can be combined with a mask.
        is_causal: bool = false;
        /// Multiplies the scores; by default `1 / sqrt(features)`.
        scale: Option<f64> = None, from |scale: f64| Some(scale);
        /// Lets keys and values have fewer heads, in dim -3, each of which serves a run of the queries' heads.
        enable_gqa: bool = false;
    }
}

impl AttentionOptions {
    /// What the masks add to `scores`.
    fn bias(&self, scores: &Tensor) -> Result<Option<Tensor>> {
        let zero = || Tensor::zeros((), (scores.dtype(), scores.device()));
        let bias = self.attn_mask.as_ref().map(|mask| {
            ensure!(
                shape::broadcasts_to(mask.shape(), scores.shape()),
                Shape,
                "a mask of shape {:?} does not broadcast to the scores' shape {:?}",
                mask.shape(),
                scores.shape()
            );
            match mask.dtype() {
                DType::Bool => mask.where_cond(zero()?, f64::NEG_INFINITY),
                dtype if dtype.is_float() => mask.to(scores.dtype()),
                dtype => bail!(DType, "the mask must be bool or of a real float dtype, not {dtype}"),
            }
        });
        let bias = bias.transpose()?;
        if !self.is_causal {
            return Ok(bias);
        }
        let positions = |dim: i64| Tensor::arange(0..scores.size(dim)?, (DType::I64, scores.device()));
        let seen = positions(-1)?.le(positions(-2)?.unsqueeze(1)?)?;
        seen.where_cond(bias.map_or_else(zero, Ok)?, f64::NEG_INFINITY).map(Some)
    }

    /// Keys or values with a head for each head of `query`.
    fn shared_heads(&self, x: Tensor, query: &Tensor) -> Result<Tensor> {
        if !self.enable_gqa {
            return Ok(x);
        }
        ensure!(
            x.ndim().min(query.ndim()) >= 3,
            Shape,
            "`enable_gqa` needs tensors of […, heads, positions, features]"
        );
        let (heads, wanted) = (x.size(-3)?, query.size(-3)?);
        ensure!(wanted.is_multiple_of(heads), Shape, "{wanted} query heads cannot share {heads} heads evenly");
        if heads == wanted { Ok(x) } else { x.repeat_interleave(wanted / heads, -3) }
    }

    fn attend(&self, [query, key, value]: [Tensor; 3]) -> Result<Tensor> {
        let (key, value) = (self.shared_heads(key, &query)?, self.shared_heads(value, &query)?);
        let scale = self.scale.unwrap_or((query.size(-1)? as f64).sqrt().recip());
        let mut scores = query.mul(scale)?.matmul(&key.mt()?)?;
        let mut blind = None;
        if let Some(mut bias) = self.bias(&scores)? {
            // The softmax of a query that sees nothing would be NaN, so it sees everything and its result is dropped.
            if self.attn_mask.is_some() {
                bias = bias.masked_fill(blind.insert(bias.eq(f64::NEG_INFINITY)?.all(keep(-1))?), 0)?;
            }
            scores = scores.add(bias)?;
        }
        let weights = scores.softmax(-1)?;
        let attended = if self.dropout_p == 0.0 { weights } else { weights.dropout(self.dropout_p)? }.matmul(&value)?;
        blind.map_or_else(|| Ok(attended.clone()), |blind| attended.masked_fill(&blind, 0))
    }
}

impl Tensor {
    /// `softmax(self @ keyᵀ / sqrt(features)) @ value`
    ///
    /// These queries are `[…, queries, features]`, `key` is `[…, keys, features]` and `value` is `[…, keys, outputs]`.
    /// The leading dims broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (same, value) = (Tensor::new([[1.0], [1.0]]), Tensor::new([[2.0], [4.0]]));
    /// assert_eq!(same.scaled_dot_product_attention(&same, &value)?, Tensor::new([[3.0], [3.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "sdpa")]
    #[track_caller]
    pub fn scaled_dot_product_attention(&self, key: &Self, value: &Self) -> Result<Self> {
        call("scaled_dot_product_attention", || {
            self.scaled_dot_product_attention_with(key, value, AttentionOptions::new())
        })
    }

    /// [`scaled_dot_product_attention`](Self::scaled_dot_product_attention) with masks, dropout and more.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (same, value) = (Tensor::new([[1.0], [1.0]]), Tensor::new([[2.0], [4.0]]));
    /// let causal = AttentionOptions::new().is_causal(true);
    /// assert_eq!(same.scaled_dot_product_attention_with(&same, &value, causal)?, Tensor::new([[2.0], [3.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scaled_dot_product_attention_with(
        &self,
        key: &Self,
        value: &Self,
        options: AttentionOptions,
    ) -> Result<Self> {
        call("scaled_dot_product_attention_with", || {
            let (shapes, dtypes) = ([self, key, value].map(Self::shape), [self, key, value].map(Self::dtype));
            ensure!(
                matches!(shapes, [[.., _, f], [.., n, key_f], [.., value_n, _]] if f == key_f && n == value_n),
                Shape,
                "query, key and value must be […, queries, features], […, keys, features] and […, keys, outputs], \
                 not {shapes:?}"
            );
            ensure!(dtypes == [self.dtype(); 3], DType, "query, key and value must have one dtype, not {dtypes:?}");
            in_floats([self, key, value], |inputs| options.attend(inputs))
        })
    }
}
