//! Stacks of transformer layers.

use super::{TransformerDecoderLayer, TransformerEncoderLayer, TransformerLayerOptions};
use crate::internal::*;
use crate::{LayerNorm, Masks, init};
use wengert_core::in_layer;

wengert_ops::options! {
    /// Options of [`TransformerEncoder::new_with`] and [`TransformerDecoder::new_with`].
    TransformerStackOptions {
        /// A norm after the last layer, which layers with `norm_first` need; none by default.
        norm: Option<LayerNorm> = None, from |norm: LayerNorm| Some(norm);
    }
}

/// Layers of one kind, and perhaps a norm.
#[derive(Clone, Debug, Module)]
struct Stack<L> {
    layers: Vec<L>,
    norm: Option<LayerNorm>,
}

impl<L: Module + Clone> Stack<L> {
    fn new(layer: &L, count: usize, options: TransformerStackOptions) -> Result<Self> {
        let mut layers = Vec::new();
        ensure!(count > 0, Value, "there must be at least one layer");
        ensure!(layers.try_reserve_exact(count).is_ok(), Memory, "there is no memory for {count} layers");
        (0..count).try_for_each(|_| layer.deep_copy().map(|copy| layers.push(copy)))?;
        Ok(Self { layers, norm: options.norm })
    }

    fn forward(&self, x: &Tensor, run: impl Fn(&L, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let step = |x, (depth, layer)| run(layer, &x).map_err(|error| in_layer(error, format_args!("layers.{depth}")));
        let x = self.layers.iter().enumerate().try_fold(x.clone(), step)?;
        self.norm.as_ref().map_or(Ok(x.clone()), |norm| norm.forward(&x).map_err(|error| in_layer(error, "norm")))
    }
}

macro_rules! stack {
    ($(#[$doc:meta])* $name:ident($layer:ident)) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Module)]
        pub struct $name(Stack<$layer>);

        impl $name {
            /// A stack of `count` copies of `layer`. They start with its values, as in PyTorch, and share no parameter.
            pub fn new(layer: &$layer, count: usize) -> Result<Self> {
                Self::new_with(layer, count, TransformerStackOptions::new())
            }

            /// [`new`](Self::new) with a norm at the end.
            pub fn new_with(layer: &$layer, count: usize, options: TransformerStackOptions) -> Result<Self> {
                named(stringify!($name), || Stack::new(layer, count, options).map(Self))
            }

            /// The layers, in order.
            pub fn layers(&self) -> &[$layer] {
                &self.0.layers
            }
        }
    };
}

stack! {
    /// A stack of [`TransformerEncoderLayer`]s.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let encoder = nn::TransformerEncoder::new(&nn::TransformerEncoderLayer::new(16, 4)?, 3)?;
    /// assert_eq!(encoder.forward(&Tensor::randn([10, 2, 16], DType::F32)?)?.shape(), [10, 2, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    TransformerEncoder(TransformerEncoderLayer)
}

impl TransformerEncoder {
    /// [`forward`](Layer::forward) with masks.
    #[track_caller]
    pub fn forward_with(&self, x: &Tensor, masks: &Masks) -> Result<Tensor> {
        observed(self, running("TransformerEncoder", || self.0.forward(x, |layer, x| layer.forward_with(x, masks))))
    }
}

impl Layer for TransformerEncoder {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.forward_with(x, &Masks::new())
    }
}

stack! {
    /// A stack of [`TransformerDecoderLayer`]s, which all attend to one memory.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let decoder = nn::TransformerDecoder::new(&nn::TransformerDecoderLayer::new(16, 4)?, 3)?;
    /// let (target, memory) = (Tensor::randn([7, 2, 16], DType::F32)?, Tensor::randn([10, 2, 16], DType::F32)?);
    /// assert_eq!(decoder.forward(&target, &memory)?.shape(), [7, 2, 16]);
    /// # Ok::<(), Error>(())
    /// ```
    TransformerDecoder(TransformerDecoderLayer)
}

impl TransformerDecoder {
    /// Applies the layers with no mask, so that each position of `target` also sees the later ones.
    #[track_caller]
    pub fn forward(&self, target: &Tensor, memory: &Tensor) -> Result<Tensor> {
        self.forward_with(target, memory, &Masks::new(), &Masks::new())
    }

    /// [`forward`](Self::forward) with masks for the self-attention and for the attention to the memory.
    #[track_caller]
    pub fn forward_with(
        &self,
        target: &Tensor,
        memory: &Tensor,
        target_masks: &Masks,
        memory_masks: &Masks,
    ) -> Result<Tensor> {
        let run =
            |layer: &TransformerDecoderLayer, x: &Tensor| layer.forward_with(x, memory, target_masks, memory_masks);
        observed(self, running("TransformerDecoder", || self.0.forward(target, run)))
    }
}

/// An encoder and a decoder, each with a final layer norm (Vaswani and others, 2017). Token embeddings and positional
/// encodings are not included.
///
/// ```
/// # use wengert::prelude::*;
/// let model = nn::Transformer::new(16, 4, 2, 2)?;
/// let (source, target) = (Tensor::randn([10, 2, 16], DType::F32)?, Tensor::randn([7, 2, 16], DType::F32)?);
/// let (none, causal) = (nn::Masks::new(), nn::Masks::new().is_causal(true));
/// assert_eq!(model.forward_with(&source, &target, &none, &causal, &none)?.shape(), [7, 2, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Transformer {
    encoder: TransformerEncoder,
    decoder: TransformerDecoder,
}

/// Options of [`Transformer::new_with`].
pub type TransformerOptions = TransformerLayerOptions;

impl Transformer {
    /// A model with this many layers in its encoder and in its decoder. Each matrix is drawn by `xavier_uniform_`.
    pub fn new(features: usize, heads: usize, encoder_layers: usize, decoder_layers: usize) -> Result<Self> {
        Self::new_with(features, heads, encoder_layers, decoder_layers, TransformerOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(
        features: usize,
        heads: usize,
        encoder_layers: usize,
        decoder_layers: usize,
        options: TransformerOptions,
    ) -> Result<Self> {
        named("Transformer", || {
            let ending = || options.norm(features).map(|norm| TransformerStackOptions::new().norm(norm));
            let layer = TransformerEncoderLayer::new_with(features, heads, options.clone())?;
            let encoder = TransformerEncoder::new_with(&layer, encoder_layers, ending()?)?;
            let layer = TransformerDecoderLayer::new_with(features, heads, options.clone())?;
            let model = Self { encoder, decoder: TransformerDecoder::new_with(&layer, decoder_layers, ending()?)? };
            for matrix in model.parameters().iter().filter(|parameter| parameter.ndim() > 1) {
                init::xavier_uniform_(matrix, 1.0)?;
            }
            Ok(model)
        })
    }

    /// The encoder, whose output can serve many calls of the decoder.
    pub fn encoder(&self) -> &TransformerEncoder {
        &self.encoder
    }

    /// The decoder.
    pub fn decoder(&self) -> &TransformerDecoder {
        &self.decoder
    }

    /// Applies the model with no mask, so that each position of `target` also sees the later ones.
    #[track_caller]
    pub fn forward(&self, source: &Tensor, target: &Tensor) -> Result<Tensor> {
        self.forward_with(source, target, &Masks::new(), &Masks::new(), &Masks::new())
    }

    /// [`forward`](Self::forward) with masks for the encoder, for the decoder's self-attention, and for its attention
    /// to the encoder's output. Put the source's padding mask in both `source_masks` and `memory_masks`.
    #[track_caller]
    pub fn forward_with(
        &self,
        source: &Tensor,
        target: &Tensor,
        source_masks: &Masks,
        target_masks: &Masks,
        memory_masks: &Masks,
    ) -> Result<Tensor> {
        let run = || {
            let memory = self.encoder.forward_with(source, source_masks).map_err(|error| in_layer(error, "encoder"))?;
            self.decoder
                .forward_with(target, &memory, target_masks, memory_masks)
                .map_err(|error| in_layer(error, "decoder"))
        };
        observed(self, running("Transformer", run))
    }
}
