//! The layers of a transformer.

mod stacks;

pub use stacks::*;

use super::function::{Activation, Function};
use super::{Dropout, LayerNorm, LayerNormOptions, Linear, Masks, MultiheadAttention, MultiheadAttentionOptions};
use crate::internal::*;

layer_options! {
    /// Options of [`TransformerEncoderLayer::new_with`] and [`TransformerDecoderLayer::new_with`].
    TransformerLayerOptions {
        /// The width of the feed-forward network; 2048 by default.
        dim_feedforward: usize = 2048;
        /// The dropout probability, used in attention, in the feed-forward network and after each of them; 0.1 by
        /// default.
        dropout: f64 = 0.1;
        /// The activation of the feed-forward network, such as [`Tensor::gelu`]; [`Tensor::relu`] by default.
        activation: Function = Function::new(Tensor::relu),
            from |activation: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static| Function::new(activation);
        /// The `eps` of the layer norms; 1e-5 by default.
        layer_norm_eps: f64 = 1e-5;
        /// Makes the inputs and the output `[batch, positions, features]`. Off by default.
        batch_first: bool = false;
        /// Pre-norm: normalises the input of each block instead of the residual sum after it. Off by default.
        norm_first: bool = false;
        /// Whether the projections and the norms have biases; they do by default.
        bias: bool = true;
    }
}

/// Options of [`TransformerEncoderLayer::new_with`].
pub type TransformerEncoderLayerOptions = TransformerLayerOptions;

/// Options of [`TransformerDecoderLayer::new_with`].
pub type TransformerDecoderLayerOptions = TransformerLayerOptions;

impl TransformerLayerOptions {
    fn norm(&self, features: usize) -> Result<LayerNorm> {
        let own = LayerNormOptions::new().eps(self.layer_norm_eps);
        LayerNorm::new_with(features, own.bias(self.bias).dtype(self.dtype).device(self.device))
    }
}

/// Either layer. A decoder's also has `multihead_attn` and `norm3`.
#[derive(Clone, Debug, Module)]
struct Block {
    self_attn: MultiheadAttention,
    multihead_attn: Option<MultiheadAttention>,
    linear1: Linear,
    linear2: Linear,
    norm1: LayerNorm,
    norm2: LayerNorm,
    norm3: Option<LayerNorm>,
    dropout: Dropout,
    activation: Activation,
    norm_first: bool,
}

impl Block {
    fn new(features: usize, heads: usize, decodes: bool, options: TransformerLayerOptions) -> Result<Self> {
        let TransformerLayerOptions { dim_feedforward, dropout, bias, dtype, device, .. } = options;
        let attention = || {
            let own = MultiheadAttentionOptions::new().dropout(dropout).batch_first(options.batch_first);
            MultiheadAttention::new_with(features, heads, own.bias(bias).dtype(dtype).device(device))
        };
        let norm = || options.norm(features);
        Ok(Self {
            self_attn: attention()?,
            multihead_attn: when(decodes, attention)?,
            linear1: Linear::make(options.maker()?, features, dim_feedforward, bias)?,
            linear2: Linear::make(options.maker()?, dim_feedforward, features, bias)?,
            norm1: norm()?,
            norm2: norm()?,
            norm3: when(decodes, norm)?,
            dropout: Dropout::new(dropout)?,
            activation: Activation(options.activation.clone()),
            norm_first: options.norm_first,
        })
    }

    fn forward(&self, x: &Tensor, masks: &Masks, memory: Option<(&Tensor, &Masks)>) -> Result<Tensor> {
        let mut x = self.residual(x, &self.norm1, |x| self.self_attn.forward_with(x, x, x, masks))?;
        if let Some((attention, (memory, masks))) = self.multihead_attn.as_ref().zip(memory) {
            x = self.residual(&x, &self.norm2, |x| attention.forward_with(x, memory, memory, masks))?;
        }
        self.residual(&x, self.norm3.as_ref().unwrap_or(&self.norm2), |x| {
            self.linear2.forward(&self.dropout.forward(&self.activation.0.forward(&self.linear1.forward(x)?)?)?)
        })
    }

    fn residual(&self, x: &Tensor, norm: &LayerNorm, branch: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let sum = |input: &Tensor| x.add(self.dropout.forward(&branch(input)?)?);
        if self.norm_first { sum(&norm.forward(x)?) } else { norm.forward(&sum(x)?) }
    }
}

/// Self-attention and a feed-forward network, each with a residual connection and a layer norm.
///
/// The input and the output are `[positions, batch, features]` unless the layer is `batch_first`. The batch may be left
/// out. With a causal mask, it is the block of a decoder-only model.
///
/// ```
/// # use wengert::prelude::*;
/// let options = nn::TransformerEncoderLayerOptions::new().dim_feedforward(64).activation(Tensor::gelu);
/// let layer = nn::TransformerEncoderLayer::new_with(16, 4, options.norm_first(true))?;
/// let x = Tensor::randn([10, 2, 16], DType::F32)?;
/// assert_eq!(layer.forward_with(&x, &nn::Masks::new().is_causal(true))?.shape(), [10, 2, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct TransformerEncoderLayer(Block);

impl TransformerEncoderLayer {
    /// A layer whose attention splits `features` evenly among `heads`.
    pub fn new(features: usize, heads: usize) -> Result<Self> {
        Self::new_with(features, heads, TransformerLayerOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(features: usize, heads: usize, options: TransformerEncoderLayerOptions) -> Result<Self> {
        named("TransformerEncoderLayer", || Block::new(features, heads, false, options).map(Self))
    }

    /// [`forward`](Layer::forward) with masks.
    #[doc(alias = "src_mask", alias = "src_key_padding_mask")]
    #[track_caller]
    pub fn forward_with(&self, x: &Tensor, masks: &Masks) -> Result<Tensor> {
        observed(self, running("TransformerEncoderLayer", || self.0.forward(x, masks, None)))
    }
}

impl Layer for TransformerEncoderLayer {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.forward_with(x, &Masks::new())
    }
}

/// A [`TransformerEncoderLayer`] that, after its self-attention, also attends to an encoder's output: the memory.
///
/// ```
/// # use wengert::prelude::*;
/// let layer = nn::TransformerDecoderLayer::new(16, 4)?;
/// let (target, memory) = (Tensor::randn([7, 2, 16], DType::F32)?, Tensor::randn([10, 2, 16], DType::F32)?);
/// let causal = nn::Masks::new().is_causal(true);
/// assert_eq!(layer.forward_with(&target, &memory, &causal, &nn::Masks::new())?.shape(), [7, 2, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct TransformerDecoderLayer(Block);

impl TransformerDecoderLayer {
    /// A layer whose attention splits `features` evenly among `heads`.
    pub fn new(features: usize, heads: usize) -> Result<Self> {
        Self::new_with(features, heads, TransformerLayerOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(features: usize, heads: usize, options: TransformerDecoderLayerOptions) -> Result<Self> {
        named("TransformerDecoderLayer", || Block::new(features, heads, true, options).map(Self))
    }

    /// Applies the layer with no mask, so that each position of `target` also sees the later ones.
    #[track_caller]
    pub fn forward(&self, target: &Tensor, memory: &Tensor) -> Result<Tensor> {
        self.forward_with(target, memory, &Masks::new(), &Masks::new())
    }

    /// [`forward`](Self::forward) with masks for the self-attention and for the attention to the memory.
    #[doc(alias = "tgt_mask", alias = "tgt_key_padding_mask", alias = "memory_mask")]
    #[track_caller]
    pub fn forward_with(
        &self,
        target: &Tensor,
        memory: &Tensor,
        target_masks: &Masks,
        memory_masks: &Masks,
    ) -> Result<Tensor> {
        observed(
            self,
            running("TransformerDecoderLayer", || self.0.forward(target, target_masks, Some((memory, memory_masks)))),
        )
    }
}
