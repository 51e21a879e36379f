//! The constructors of layers.

use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use crate::value::{FromValue, Value};
use wengert::Tensor;
use wengert::nn::*;
use wengert::options::{BagMode, PadMode, Padding};

type Sizes = Vec<i64>;

/// Makes a layer from the named required arguments, and then from options as [`options!`] takes them.
macro_rules! layer {
    ($call:ident, $layer:ident($($name:ident: $type:ty),+), $($options:tt)*) => {
        $layer::new_with($($call.get::<$type>(stringify!($name))?,)+ options!($call, $($options)*, dtype))
    };
}

impl FromValue for Nonlinearity {
    fn from_value(value: Value) -> Option<Self> {
        match String::from_value(value)?.as_str() {
            "tanh" => Some(Self::Tanh),
            "relu" => Some(Self::Relu),
            _ => None,
        }
    }
}

fn conv<L>(call: &mut Call, new: fn(usize, usize, Sizes, ConvOptions) -> wengert::Result<L>) -> Result<L> {
    let (inputs, outputs, kernel) = (call.get("in_channels")?, call.get("out_channels")?, call.get("kernel_size")?);
    let options = options!(call, ConvOptions: stride: Sizes, padding: Padding, dilation: Sizes, groups, bias);
    let modes = [
        ("zeros", PadMode::Constant),
        ("reflect", PadMode::Reflect),
        ("replicate", PadMode::Replicate),
        ("circular", PadMode::Circular),
    ];
    let options = options.padding_mode(call.choice("padding_mode", &modes)?.unwrap_or(PadMode::Constant));
    Ok(new(inputs, outputs, kernel, call.set(options, "dtype", ConvOptions::dtype)?)?)
}

fn transposed<L>(
    call: &mut Call,
    new: fn(usize, usize, Sizes, ConvTransposeOptions) -> wengert::Result<L>,
) -> Result<L> {
    let (inputs, outputs, kernel) = (call.get("in_channels")?, call.get("out_channels")?, call.get("kernel_size")?);
    let options = options!(call, ConvTransposeOptions:
        stride: Sizes, padding: Sizes, output_padding: Sizes, groups, bias, dilation: Sizes);
    call.choice("padding_mode", &[("zeros", ())])?;
    Ok(new(inputs, outputs, kernel, call.set(options, "dtype", ConvTransposeOptions::dtype)?)?)
}

fn batch_norm<L>(call: &mut Call, new: fn(usize, BatchNormOptions) -> wengert::Result<L>) -> Result<L> {
    let (channels, eps) = (call.get("num_features")?, call.or("eps", 1e-5)?);
    let (cumulative, momentum) = (call.is_null("momentum"), call.opt::<f64>("momentum")?);
    let options = options!(call, BatchNormOptions: affine, track_running_stats, dtype, bias).eps(eps);
    Ok(new(channels, if cumulative || momentum.is_some() { options.momentum(momentum) } else { options })?)
}

fn transformer<L>(call: &mut Call, new: fn(usize, usize, TransformerLayerOptions) -> wengert::Result<L>) -> Result<L> {
    let (features, heads) = (call.get("d_model")?, call.get("nhead")?);
    Ok(new(features, heads, transformer_options(call)?)?)
}

fn whole_transformer(call: &mut Call) -> Result<Transformer> {
    let (features, heads) = (call.or("d_model", 512)?, call.or("nhead", 8)?);
    let (encoders, decoders) = (call.or("num_encoder_layers", 6)?, call.or("num_decoder_layers", 6)?);
    Ok(Transformer::new_with(features, heads, encoders, decoders, transformer_options(call)?)?)
}

fn transformer_options(call: &mut Call) -> Result<TransformerLayerOptions> {
    Ok(options!(call, TransformerLayerOptions:
        dim_feedforward, dropout, activation: Activation, layer_norm_eps, batch_first, norm_first, bias, dtype))
}

fn instance_norm<L>(call: &mut Call, new: fn(usize, InstanceNormOptions) -> wengert::Result<L>) -> Result<L> {
    let channels = call.get("num_features")?;
    Ok(new(channels, options!(call, InstanceNormOptions: eps, momentum, affine, track_running_stats, dtype, bias))?)
}

fn embedding_bag(call: &mut Call) -> Result<EmbeddingBag> {
    let (rows, size) = (call.get("num_embeddings")?, call.get("embedding_dim")?);
    let options = options!(call, EmbeddingBagOptions: max_norm, norm_type: f64, scale_grad_by_freq);
    let mode = call.choice("mode", &[("sum", BagMode::Sum), ("mean", BagMode::Mean), ("max", BagMode::Max)])?;
    let options = call.set(options.mode(mode.unwrap_or(BagMode::Mean)), "sparse", EmbeddingBagOptions::sparse)?;
    let options = call.set(options, "include_last_offset", EmbeddingBagOptions::include_last_offset)?;
    let options = call.set(options, "padding_idx", |options, row: i64| options.padding_idx(row))?;
    Ok(EmbeddingBag::new_with(rows, size, call.set(options, "dtype", EmbeddingBagOptions::dtype)?)?)
}

type Activation = fn(&Tensor) -> wengert::Result<Tensor>;

impl FromValue for Activation {
    fn from_value(value: Value) -> Option<Self> {
        match String::from_value(value)?.as_str() {
            "relu" => Some(Tensor::relu),
            "gelu" => Some(Tensor::gelu),
            _ => None,
        }
    }
}

family! { |call|
    "nn.Linear" => layer!(call, Linear(in_features: usize, out_features: usize), LinearOptions: bias),
    "nn.Embedding" => layer!(call, Embedding(num_embeddings: usize, embedding_dim: usize),
        EmbeddingOptions: padding_idx: i64, max_norm, norm_type: f64, scale_grad_by_freq, sparse),
    "nn.EmbeddingBag" => embedding_bag(call),
    "nn.Bilinear" => layer!(call, Bilinear(in1_features: usize, in2_features: usize, out_features: usize),
        BilinearOptions: bias),
    "nn.PReLU" => Prelu::new_with(call.or("num_parameters", 1)?, options!(call, PreluOptions: init, dtype)),

    "nn.Conv1d" => conv(call, Conv1d::new_with),
    "nn.Conv2d" => conv(call, Conv2d::new_with),
    "nn.Conv3d" => conv(call, Conv3d::new_with),
    "nn.ConvTranspose1d" => transposed(call, ConvTranspose1d::new_with),
    "nn.ConvTranspose2d" => transposed(call, ConvTranspose2d::new_with),
    "nn.ConvTranspose3d" => transposed(call, ConvTranspose3d::new_with),

    "nn.BatchNorm1d" => batch_norm(call, BatchNorm1d::new_with),
    "nn.BatchNorm2d" => batch_norm(call, BatchNorm2d::new_with),
    "nn.BatchNorm3d" => batch_norm(call, BatchNorm3d::new_with),
    "nn.InstanceNorm1d" => instance_norm(call, InstanceNorm1d::new_with),
    "nn.InstanceNorm2d" => instance_norm(call, InstanceNorm2d::new_with),
    "nn.InstanceNorm3d" => instance_norm(call, InstanceNorm3d::new_with),
    "nn.LayerNorm" => layer!(call, LayerNorm(normalized_shape: Sizes), LayerNormOptions: eps, elementwise_affine, bias),
    "nn.RMSNorm" => layer!(call, RmsNorm(normalized_shape: Sizes), RmsNormOptions: eps, elementwise_affine),
    "nn.GroupNorm" => layer!(call, GroupNorm(num_groups: usize, num_channels: usize), GroupNormOptions: eps, affine, bias),

    "nn.Dropout" => Dropout::new(call.or("p", 0.5)?),
    "nn.Dropout1d" => Dropout1d::new(call.or("p", 0.5)?),
    "nn.Dropout2d" => Dropout2d::new(call.or("p", 0.5)?),
    "nn.Dropout3d" => Dropout3d::new(call.or("p", 0.5)?),

    "nn.RNN" => layer!(call, Rnn(input_size: usize, hidden_size: usize),
        RnnOptions: num_layers, nonlinearity, bias, batch_first, dropout, bidirectional),
    "nn.GRU" => layer!(call, Gru(input_size: usize, hidden_size: usize),
        GruOptions: num_layers, bias, batch_first, dropout, bidirectional),
    "nn.LSTM" => layer!(call, Lstm(input_size: usize, hidden_size: usize),
        LstmOptions: num_layers, bias, batch_first, dropout, bidirectional, proj_size),
    "nn.RNNCell" => layer!(call, RnnCell(input_size: usize, hidden_size: usize), RnnCellOptions: bias, nonlinearity),
    "nn.GRUCell" => layer!(call, GruCell(input_size: usize, hidden_size: usize), GruCellOptions: bias),
    "nn.LSTMCell" => layer!(call, LstmCell(input_size: usize, hidden_size: usize), LstmCellOptions: bias),

    "nn.MultiheadAttention" => layer!(call, MultiheadAttention(embed_dim: usize, num_heads: usize),
        MultiheadAttentionOptions: dropout, bias, add_bias_kv, add_zero_attn, kdim, vdim, batch_first),
    "nn.TransformerEncoderLayer" => transformer(call, TransformerEncoderLayer::new_with),
    "nn.TransformerDecoderLayer" => transformer(call, TransformerDecoderLayer::new_with),
    "nn.Transformer" => whole_transformer(call),
}
