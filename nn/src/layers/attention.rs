//! Multi-head attention.

mod heads;
mod masks;

pub use masks::Masks;

use super::Dropout;
use super::linear::{Linear, linear};
use crate::init;
use crate::internal::*;
use heads::Heads;
use masks::Scores;
use wengert_ops::fused::products_mix;

layer_options! {
    /// Options of [`MultiheadAttention::new_with`].
    MultiheadAttentionOptions {
        /// In training, the probability of dropping each attention weight; 0 by default.
        dropout: f64 = 0.0;
        /// Whether the projections have biases; they do by default.
        bias: bool = true;
        /// Adds a trained key and value at the end of each sequence. Off by default.
        add_bias_kv: bool = false;
        /// Adds a key and a value of zeros at the end of each sequence. Off by default.
        add_zero_attn: bool = false;
        /// The number of features of a key; by default the same as for a query.
        kdim: Option<usize> = None, from |features: usize| Some(features);
        /// The number of features of a value; by default the same as for a query.
        vdim: Option<usize> = None, from |features: usize| Some(features);
        /// Makes the inputs and the output `[batch, positions, features]`. Off by default.
        batch_first: bool = false;
    }
}

/// Attention with several heads, between trained projections.
///
/// Queries, keys and values are `[positions, batch, features]` unless the layer is `batch_first`. The batch may be
/// left out. The output has the shape of the queries.
///
/// ```
/// # use wengert::prelude::*;
/// let attention = nn::MultiheadAttention::new_with(16, 4, nn::MultiheadAttentionOptions::new().batch_first(true))?;
/// let x = Tensor::randn([2, 10, 16], DType::F32)?;
/// assert_eq!(attention.forward_with(&x, &x, &x, &nn::Masks::new().is_causal(true))?.shape(), [2, 10, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct MultiheadAttention {
    /// The three projections, stacked, if they have one shape. Otherwise the next three fields hold them.
    in_proj_weight: Option<Weight>,
    q_proj_weight: Option<Weight>,
    k_proj_weight: Option<Weight>,
    v_proj_weight: Option<Weight>,
    in_proj_bias: Option<Tensor>,
    bias_k: Option<Tensor>,
    bias_v: Option<Tensor>,
    out_proj: Linear,
    dropout: Dropout,
    /// The features of a query, a key and a value.
    features: [usize; 3],
    heads: usize,
    add_zero_attn: bool,
    batch_first: bool,
}

impl MultiheadAttention {
    /// A layer that splits `features` evenly among `heads`.
    pub fn new(features: usize, heads: usize) -> Result<Self> {
        Self::new_with(features, heads, MultiheadAttentionOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(features: usize, heads: usize, options: MultiheadAttentionOptions) -> Result<Self> {
        named("MultiheadAttention", || {
            ensure!(
                features > 0 && features.is_multiple_of(heads),
                Shape,
                "{features} features do not split among {heads} heads"
            );
            let (maker, dropout) = (options.maker()?, Dropout::new(options.dropout)?);
            let out_proj = Linear::make(maker, features, features, options.bias)?;
            out_proj.bias().map(init::zeros_).transpose()?;
            let [kdim, vdim] = [options.kdim, options.vdim].map(|size| size.unwrap_or(features));
            let stacked = [kdim, vdim] == [features; 2];
            let weight = |wanted, shape: [usize; 2]| {
                when(wanted, || init::xavier_uniform_(&maker.full(&shape, 0.0)?, 1.0).map(Weight::from))
            };
            let extra =
                || when(options.add_bias_kv, || init::xavier_normal_(&maker.full(&[1, 1, features], 0.0)?, 1.0));
            Ok(Self {
                in_proj_weight: weight(stacked, [3 * features, features])?,
                q_proj_weight: weight(!stacked, [features, features])?,
                k_proj_weight: weight(!stacked, [features, kdim])?,
                v_proj_weight: weight(!stacked, [features, vdim])?,
                in_proj_bias: when(options.bias, || maker.full(&[3 * features], 0.0))?,
                bias_k: extra()?,
                bias_v: extra()?,
                out_proj,
                dropout,
                features: [features, kdim, vdim],
                heads,
                add_zero_attn: options.add_zero_attn,
                batch_first: options.batch_first,
            })
        })
    }

    /// Lets each query attend to all keys.
    #[track_caller]
    pub fn forward(&self, query: &Tensor, key: &Tensor, value: &Tensor) -> Result<Tensor> {
        self.forward_with(query, key, value, &Masks::new())
    }

    /// [`forward`](Self::forward) with masks.
    #[track_caller]
    pub fn forward_with(&self, query: &Tensor, key: &Tensor, value: &Tensor, masks: &Masks) -> Result<Tensor> {
        running("MultiheadAttention", || {
            // The op's `is_causal` needs no mask in memory, but would also hide the extra keys that this layer appends.
            let causal = masks.is_causal && self.bias_k.is_none() && !self.add_zero_attn;
            let heads = self.split([query, key, value], &masks.clone().is_causal(masks.is_causal && !causal))?;
            let options = op::AttentionOptions::new().is_causal(causal).dropout_p(self.dropout.rate());
            let options = options.attn_mask(&heads.bias);
            self.merge(&heads.query.scaled_dot_product_attention_with(&heads.key, &heads.value, options)?, query)
        })
    }

    /// As [`forward_with`](Self::forward_with), but also returns the attention weights as
    /// `[batch, heads, queries, keys]`, which takes more time and memory. PyTorch by default returns their average over
    /// the heads, `mean(-3)`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::randn([10, 2, 16], DType::F32)?;
    /// let (_, weights) = nn::MultiheadAttention::new(16, 4)?.forward_with_weights(&x, &x, &x, &nn::Masks::new())?;
    /// assert_eq!(weights.shape(), [2, 4, 10, 10]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "need_weights", alias = "average_attn_weights")]
    #[track_caller]
    pub fn forward_with_weights(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        masks: &Masks,
    ) -> Result<(Tensor, Tensor)> {
        running("MultiheadAttention", || {
            let heads = self.split([query, key, value], masks)?;
            let weights = self.dropout.forward(&heads.weights()?)?;
            let output = self.merge(&weights.matmul(&heads.value)?, query)?;
            Ok((output, if query.ndim() == 3 { weights } else { weights.squeeze(0)? }))
        })
    }

    fn check(&self, inputs: [&Tensor; 3]) -> Result<()> {
        let shapes @ [query, key, value] = inputs.map(Tensor::shape);
        let (batch, leading) = if self.batch_first { (0, "batch, positions") } else { (1, "positions, batch") };
        let fits = |(shape, features): (&&[usize], usize)| shape.len() == query.len() && shape.ends_with(&[features]);
        ensure!(
            (2..=3).contains(&query.len())
                && shapes.iter().zip(self.features).all(fits)
                && key[..key.len() - 1] == value[..key.len() - 1]
                && (query.len() == 2 || query[batch] == key[batch]),
            Shape,
            "query, key and value must be [{leading}, features] with {:?} features, one batch size or none, and a \
             value for each key, not {shapes:?}",
            self.features
        );
        let (dtypes, own) = (inputs.map(Tensor::dtype), self.out_proj.weight().dtype());
        ensure!(
            dtypes.iter().all(|&dtype| products_mix(dtype, own)),
            DType,
            "query, key and value are {dtypes:?} and the layer {own}; cast with `to`"
        );
        Ok(())
    }

    fn project(&self, inputs @ [query, key, value]: [&Tensor; 3]) -> Result<Vec<Tensor>> {
        let weights = match &self.in_proj_weight {
            Some(stacked) if query.is(key) && key.is(value) => {
                return linear(query, &*stacked.get()?, self.in_proj_bias.as_ref())?.chunk(3, -1);
            }
            Some(stacked) => stacked.get()?.chunk(3, 0)?,
            None => {
                let apart = [&self.q_proj_weight, &self.k_proj_weight, &self.v_proj_weight].into_iter().flatten();
                apart.map(|weight| Ok(weight.get()?.into_owned())).collect::<Result<_>>()?
            }
        };
        let biases = self.in_proj_bias.as_ref().map_or(Ok(Vec::new()), |biases| biases.chunk(3, 0))?;
        (0..3).map(|which| linear(inputs[which], &weights[which], biases.get(which))).collect()
    }

    /// `[…, features]`, in the user's layout, as `[batch, heads, positions, features / heads]`.
    fn by_head(&self, x: &Tensor) -> Result<Tensor> {
        let x = x.unflatten(-1, [self.heads, self.features[0] / self.heads])?;
        match x.ndim() {
            3 => x.transpose(0, 1)?.unsqueeze(0),
            _ if self.batch_first => x.transpose(1, 2),
            _ => x.permute([1, 2, 0, 3]),
        }
    }

    fn split(&self, inputs: [&Tensor; 3], masks: &Masks) -> Result<Heads> {
        self.check(inputs)?;
        let projected = self.project(inputs)?;
        let [query, key, value] = [0, 1, 2].map(|which| self.by_head(&projected[which]));
        let (query, key, value) = (query?, key?, value?);
        let [batch, count, queries, size] = query.dims()?;
        let scores =
            Scores { shape: [batch, count, queries, key.shape()[2]], batched: inputs[0].ndim() == 3, query: &query };
        let mut heads = Heads { bias: scores.bias(masks)?, query, key, value };
        if let (Some(key), Some(value)) = (&self.bias_k, &self.bias_v) {
            heads.append(&self.by_head(key)?, &self.by_head(value)?)?;
        }
        if self.add_zero_attn {
            let zeros = Tensor::zeros([size], (heads.key.dtype(), heads.key.device()))?;
            heads.append(&zeros, &zeros)?;
        }
        Ok(heads)
    }

    /// Joins the heads' results in the layout of `query`, and projects them.
    fn merge(&self, attended: &Tensor, query: &Tensor) -> Result<Tensor> {
        let order = if self.batch_first { [0, 2, 1, 3] } else { [2, 0, 1, 3] };
        observed(self, self.out_proj.forward(&attended.permute(order)?.reshape(query.shape())?))
    }
}
