//! Layers that are built with arbitrary sizes and options and then run, and the initialisers.

use super::{ArgSampler, call, survive};
use wengert::nn::{init, *};
use wengert::options::{PadMode, Padding};
use wengert::{Result, Tensor};

/// A size that is usually four.
fn four(a: &ArgSampler) -> usize {
    a.size(4..=4)
}

/// A sequence of three steps for a batch of two.
fn steps(a: &ArgSampler) -> Tensor {
    a.of(&[3, 2, 4])
}

fn conv(a: &ArgSampler, rank: usize) -> Conv2dOptions {
    let mode = a.one_of([PadMode::Constant, PadMode::Reflect, PadMode::Replicate, PadMode::Circular]);
    let options = Conv2dOptions::new().dtype(a.dtype()).groups(a.size(1..=2)).dilation(a.ints(rank, 1..=2));
    let options = options.padding_mode(mode).padding(Padding::Same);
    a.maybe(options, |o| o.stride(a.ints(rank, 1..=2)).padding(a.ints(rank, 0..=2)))
}

fn conv_transpose(a: &ArgSampler) -> Result<ConvTranspose1d> {
    let options = ConvTranspose1dOptions::new().dtype(a.dtype()).groups(a.size(1..=2)).dilation(a.int(1..=2));
    let options = options.stride(a.int(2..=3)).padding(a.int(0..=1)).output_padding(a.int(0..=1));
    ConvTranspose1d::new_with(four(a), four(a), a.int(1..=3), options)
}

fn embedding(a: &ArgSampler) -> EmbeddingOptions {
    let options = a.maybe(EmbeddingOptions::new().dtype(a.dtype()), |o| o.padding_idx(a.int(-2..=2)));
    a.maybe(options, |o| o.max_norm(a.fraction()).norm_type(a.order()))
}

fn attention(a: &ArgSampler) -> Result<MultiheadAttention> {
    let options = MultiheadAttentionOptions::new().dtype(a.dtype()).dropout(a.fraction()).batch_first(a.flag());
    let options = a.maybe(options.add_bias_kv(a.flag()).add_zero_attn(a.flag()), |o| o.kdim(four(a)).vdim(four(a)));
    MultiheadAttention::new_with(four(a), a.size(1..=2), options)
}

fn masks(a: &ArgSampler) -> Masks {
    let masks = a.maybe(Masks::new().is_causal(a.flag()), |o| o.attn_mask(a.mask(&[3, 3])));
    a.maybe(masks, |o| o.key_padding_mask(a.mask(&[2, 3])))
}

fn transformer(a: &ArgSampler) -> TransformerEncoderLayerOptions {
    let options = TransformerEncoderLayerOptions::new().dtype(a.dtype()).dim_feedforward(four(a));
    options.dropout(a.fraction()).layer_norm_eps(a.fraction()).norm_first(a.flag())
}

macro_rules! recurrent {
    ($a:ident, $options:ident) => {{
        let options = $options::new().dtype($a.dtype()).num_layers($a.size(1..=2)).dropout($a.fraction());
        options.bidirectional($a.flag()).batch_first($a.flag())
    }};
}

fn state(a: &ArgSampler) -> Option<Tensor> {
    a.flag().then(|| a.of(&[2, 2, 4]))
}

/// Each line builds a layer and runs it.
macro_rules! layers {
    ($a:ident => $($layer:ident $arguments:tt . $method:ident $inputs:tt;)*) => {
        vec![$(call(stringify!($layer), |$a| $layer::new_with $arguments?.$method $inputs)),*]
    };
}

#[test]
fn layers() {
    let mut calls = layers! { a =>
        Linear(four(a), four(a), LinearOptions::new().dtype(a.dtype())).forward(&steps(a));
        Conv1d(four(a), four(a), a.ints(1, 1..=3), conv(a, 1)).forward(&a.spatial([2, 4], 5, 1));
        Conv2d(four(a), four(a), a.ints(2, 1..=3), conv(a, 2)).forward(&a.spatial([2, 4], 5, 2));
        Embedding(four(a), four(a), embedding(a)).forward(&a.indices(&[2, 3], 4));
        Prelu(a.size(1..=2), PreluOptions::new().dtype(a.dtype()).init(a.order())).forward(&steps(a));
        BatchNorm1d(a.size(2..=2), BatchNorm1dOptions::new().dtype(a.dtype()).momentum(a.fraction()))
            .forward(&steps(a));
        LayerNorm(a.ints(1, 4..=4), LayerNormOptions::new().dtype(a.dtype()).eps(a.fraction())).forward(&steps(a));
        RmsNorm(a.ints(1, 4..=4), RmsNormOptions::new().dtype(a.dtype()).eps(a.fraction())).forward(&steps(a));
        GroupNorm(a.size(1..=2), a.size(2..=2), GroupNormOptions::new().dtype(a.dtype())).forward(&steps(a));
        Rnn(four(a), four(a), recurrent!(a, RnnOptions)).forward(&steps(a), state(a).as_ref());
        Gru(four(a), four(a), recurrent!(a, GruOptions)).forward(&steps(a), state(a).as_ref());
        TransformerEncoderLayer(four(a), a.size(1..=2), transformer(a)).forward_with(&steps(a), &masks(a));
        TransformerDecoderLayer(four(a), a.size(1..=2), transformer(a)).forward(&steps(a), &steps(a));
    };
    calls.extend([
        call("Dropout", |a| Dropout::new(a.fraction())?.forward(&a.any())),
        call("ConvTranspose1d", |a| conv_transpose(a)?.forward(&a.of(&[2, 4, 3]))),
        call("ConvTranspose1d to a size", |a| conv_transpose(a)?.forward_to_size(&a.of(&[2, 4, 3]), a.ints(1, 7..=8))),
        call("MultiheadAttention", |a| attention(a)?.forward_with(&steps(a), &steps(a), &steps(a), &masks(a))),
        call("Lstm", |a| {
            let lstm = Lstm::new_with(four(a), four(a), recurrent!(a, LstmOptions).proj_size(a.size(0..=1)))?;
            let (output, (hidden, cell)) = lstm.forward(&steps(a), state(a).map(|x| (x, a.of(&[2, 2, 4]))).as_ref())?;
            Ok((output, hidden, cell))
        }),
    ]);
    survive(calls, 200);
}

#[test]
fn initialisers() {
    let fan = |a: &ArgSampler| a.one_of([init::Fan::In, init::Fan::Out]);
    let calls = vec![
        call("trunc_normal_", |a| init::trunc_normal_(&a.any(), a.order(), a.fraction(), a.fraction()..a.order())),
        call("xavier_uniform_", |a| init::xavier_uniform_(&a.any(), a.order())),
        call("xavier_normal_", |a| init::xavier_normal_(&a.any(), a.order())),
        call("kaiming_uniform_", move |a| init::kaiming_uniform_(&a.any(), fan(a), a.order())),
        call("kaiming_normal_", move |a| init::kaiming_normal_(&a.any(), fan(a), a.order())),
        #[cfg(feature = "linalg")]
        call("orthogonal_", |a| init::orthogonal_(&a.any(), a.order())),
        call("eye_", |a| init::eye_(&a.of(&[3, 4]))),
        call("dirac_", |a| init::dirac_(&a.of(&[4, 2, 3]), a.size(1..=2))),
        call("sparse_", |a| init::sparse_(&a.of(&[3, 4]), a.fraction(), a.fraction())),
    ];
    survive(calls, 80);
}
