//! Attention.

mod flash;

use super::in_floats;
use crate::eager::apply::apply_many;
use crate::families::random::check_probability;
use crate::generator::with_next_key;
use crate::internal::*;
use flash::{FlashAttention, apply_dropout, narrowed, weights};
use smallvec::SmallVec;
use wengert_core::backend::attention::{Attention, AttentionSizes, WeightDropout};
use wengert_core::error;

options! {
    /// Options of [`Tensor::scaled_dot_product_attention_with`].
    AttentionOptions {
        /// A mask that broadcasts to `[…, queries, keys]`: `bool`, and true where a query may see a key; or floats that
        /// are added to the scores. A query that sees no key gives zeros, with a gradient of zero.
        attn_mask: Option<Tensor> = None, from |mask: impl OptionalTensor| mask.handle();
        /// The probability with which each attention weight is dropped; 0 by default.
        dropout_p: f64 = 0.0;
        /// Lets query `i` see only the keys up to `i`. It can be combined with a mask.
        is_causal: bool = false;
        /// With `is_causal`, how many keys precede the first query's own key, such as those in a KV cache; 0 by
        /// default.
        #[doc(alias = "causal_lower_right")]
        causal_offset: usize = 0;
        /// Multiplies the scores; by default `1 / sqrt(features)`.
        scale: Option<f64> = None, from |scale: f64| Some(scale);
        /// Lets keys and values have fewer heads, in dim -3, each of which serves a run of the queries' heads.
        enable_gqa: bool = false;
    }
}

impl AttentionOptions {
    /// The mask for scores of this shape and dtype.
    fn mask(&self, scores: &[usize], dtype: DType) -> Result<Option<Tensor>> {
        let Some(mask) = &self.attn_mask else { return Ok(None) };
        ensure!(
            shape::broadcasts_to(mask.shape(), scores),
            Shape,
            "a mask of shape {:?} does not broadcast to the scores' shape {scores:?}",
            mask.shape()
        );
        match mask.dtype() {
            DType::Bool => Ok(Some(mask.clone())),
            float if float.is_float() => mask.to(dtype).map(Some),
            other => bail!(DType, "the mask must be bool or of a real float dtype, not {other}"),
        }
    }

    /// `mask` combined with a causal mask that is shifted by `causal_offset`.
    fn hide_future(&self, mask: Option<Tensor>, scores: &[usize], device: Device) -> Result<Option<Tensor>> {
        let [queries, keys] = [2, 1].map(|back| scores[scores.len() - back]);
        if self.causal_offset >= keys.saturating_sub(1) {
            return Ok(mask);
        }
        let positions = |len: usize| Tensor::arange(0..len, (DType::I64, device));
        let seen = positions(keys)?.le(positions(queries)?.add(self.causal_offset)?.unsqueeze(1)?)?;
        narrowed(mask, seen).map(Some)
    }

    /// For grouped-query attention, repeats the heads of the keys or values `x` to match the heads of `query`.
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

    /// Grouped-query attention that reads each shared head once: the queries of all the heads that share it count as
    /// the queries of one head. Gives `None` where masks or dropout tell those queries apart.
    fn attend_by_groups(&self, [query, key, value]: &[Tensor; 3]) -> Result<Option<Tensor>> {
        let (&[ref batch @ .., heads, queries, features], &[.., shared, keys, _]) = (query.shape(), key.shape()) else {
            return Ok(None);
        };
        let is_causal = self.is_causal && (self.causal_offset == 0 || self.causal_offset < keys.saturating_sub(1));
        let groups =
            (1..heads).contains(&shared) && heads.is_multiple_of(shared) && value.size(-3).ok() == Some(shared);
        let is_alike = |mask: &Tensor| mask.shape().iter().rev().skip(1).take(2).all(|&size| size == 1);
        if !(groups && !is_causal && self.dropout_p == 0.0 && self.attn_mask.iter().all(is_alike)) {
            return Ok(None);
        }
        let folded = query.reshape([batch, &[shared, heads / shared * queries, features]].concat())?;
        let plain = Self { attn_mask: self.attn_mask.clone(), scale: self.scale, ..Self::new() };
        let mixed = plain.attend([folded, key.clone(), value.clone()])?;
        mixed.reshape([&mixed.shape()[..mixed.ndim() - 3], &[heads, queries, value.size(-1)?]].concat()).map(Some)
    }

    fn attend(&self, inputs: [Tensor; 3]) -> Result<Tensor> {
        ensure!(self.is_causal || self.causal_offset == 0, Value, "`causal_offset` needs `is_causal`");
        if self.enable_gqa
            && !dispatch::is_staging_any_size()
            && let Some(mixed) = self.attend_by_groups(&inputs)?
        {
            return Ok(mixed);
        }
        let [query, key, value] = inputs;
        let (key, value) = (self.shared_heads(key, &query)?, self.shared_heads(value, &query)?);
        let scores = scores_shape(&[&query, &key, &value])?;
        let mut mask = self.mask(&scores, dtype::widened(query.dtype()))?;
        if self.causal_offset > 0 {
            mask = self.hide_future(mask, &scores, query.device())?;
        }
        let scale = self.scale.unwrap_or((query.size(-1)?.max(1) as f64).sqrt().recip());
        let (causal, p) = (self.is_causal && self.causal_offset == 0, self.dropout_p);
        let inputs: SmallVec<[_; 4]> = [&query, &key, &value].into_iter().chain(&mask).collect();
        opaque(
            || OpKind::Attention { scale, causal, dropout: p },
            &inputs,
            move |inputs| match p {
                0.0 => attend(Attention { scale, causal, dropout: None }, inputs),
                // A mode that makes the draws cannot see a key in a kernel.
                _ if dispatch::hides_values() => {
                    let (scores, attention) = (scores_shape(inputs)?, Attention { scale, causal, dropout: None });
                    let weights = weights(attention, inputs[0], inputs[1], inputs.get(3).copied())?;
                    mix(&weights.expand(&scores)?.dropout(p)?, inputs[2])
                }
                _ => with_next_key(|key| {
                    attend(Attention { scale, causal, dropout: Some(WeightDropout { p, key }) }, inputs)
                }),
            },
        )
    }
}

/// `[…, queries, keys]`, given queries, keys and values.
fn scores_shape(inputs: &[&Tensor]) -> Result<Shape> {
    let mut shape = shape::broadcast_all(inputs[..3].iter().map(|x| &x.shape()[..x.ndim() - 2])).map_err(|_| {
        let shapes = [0, 1, 2].map(|input| inputs[input].shape());
        error!(Shape, "the leading dims of {shapes:?} do not broadcast; to share heads among queries, set `enable_gqa`")
    })?;
    shape.extend([inputs[0].size(-2)?, inputs[1].size(-2)?]);
    Ok(shape)
}

/// Whether the device has a fused kernel for these queries and values.
fn has_kernel(query: &Tensor, value: &Tensor) -> bool {
    let (&[.., queries, features], &[.., keys, outputs]) = (query.shape(), value.shape()) else { return false };
    let sizes = AttentionSizes { queries, keys, features: features.max(outputs) };
    backend(query.device()).attention_kernels().is_some_and(|kernels| kernels.takes(query.dtype(), sizes))
}

/// `weights @ value`, computed in the dtype of the weights and rounded to that of the values.
fn mix(weights: &Tensor, value: &Tensor) -> Result<Tensor> {
    weights.matmul(&value.widened()?)?.to(value.dtype())
}

/// Attention on checked `inputs`: queries, keys, values and perhaps a mask.
fn attend(attention: Attention, inputs: &[&Tensor]) -> Result<Tensor> {
    let (scores, mask) = (scores_shape(inputs)?, inputs.get(3).copied());
    let (batch, mut inputs) = (&scores[..scores.len() - 2], Tensor::handles(&inputs[..3]));
    for x in inputs.iter_mut().filter(|x| x.shape()[..x.ndim() - 2] != *batch) {
        *x = x.expand([batch, &x.shape()[x.ndim() - 2..]].concat())?;
    }
    let in_tiles = has_kernel(&inputs[0], &inputs[2])
        && inputs.iter().all(|x| x.numel() > 0)
        && !mask.is_some_and(Tensor::is_differentiated);
    if !in_tiles {
        return mix(&apply_dropout(attention, weights(attention, &inputs[0], &inputs[1], mask)?)?, &inputs[2]);
    }
    inputs.extend(mask.map(|mask| mask.expand(&scores)).transpose()?);
    Ok(apply_many(FlashAttention(attention), &inputs)?.swap_remove(0))
}

impl Tensor {
    /// `softmax(self @ keyᵀ / sqrt(features)) @ value`
    ///
    /// These queries are `[…, queries, features]`, `key` is `[…, keys, features]` and `value` is `[…, keys, outputs]`.
    /// The leading dims broadcast.
    ///
    /// The weights are never stored, so memory grows linearly with the sequence, except for second derivatives, for a
    /// mask that requires a gradient, and for heads of more than 1024 features. A GPU has
    /// lower limits, which the manual lists.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (same, value) = (Tensor::new([[1.0], [1.0]]), Tensor::new([[2.0], [4.0]]));
    /// assert_eq!(same.scaled_dot_product_attention(&same, &value)?, Tensor::new([[3.0], [3.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "sdpa")]
    #[track_caller]
    pub fn scaled_dot_product_attention(&self, key: impl AsRef<Self>, value: impl AsRef<Self>) -> Result<Self> {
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
        key: impl AsRef<Self>,
        value: impl AsRef<Self>,
        options: AttentionOptions,
    ) -> Result<Self> {
        let (key, value) = (key.as_ref(), value.as_ref());
        call("scaled_dot_product_attention_with", || {
            let (shapes, dtypes) =
                ([self, key, value].map(Self::shape), [self, key, value].map(|x| Precision::Low.of(x.dtype())));
            ensure!(
                matches!(shapes, [[.., _, f], [.., n, key_f], [.., value_n, _]] if f == key_f && n == value_n),
                Shape,
                "query, key and value must be […, queries, features], […, keys, features] and […, keys, outputs], \
                 not {shapes:?}"
            );
            ensure!(dtypes == [dtypes[0]; 3], DType, "query, key and value must have one dtype, not {dtypes:?}");
            check_probability(options.dropout_p)?;
            let inputs = [self.to(dtypes[0])?, key.to(dtypes[0])?, value.to(dtypes[0])?];
            // A graph may run on any device, so it computes in `f32` at least.
            if dtypes[0].is_float() && has_kernel(&inputs[0], &inputs[2]) && !dispatch::is_staging_any_size() {
                return without_casts(|| options.attend(inputs));
            }
            without_casts(|| in_floats(inputs.each_ref(), |inputs| options.attend(inputs)))
        })
    }
}
