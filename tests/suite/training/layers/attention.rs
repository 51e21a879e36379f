//! Multi-head attention and the transformer layers.

use super::{assert_as_pytorch, assert_normal, assert_uniform, names, wave, waved};
use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::autograd::gradcheck_parameters;
use wengert::nn::{Masks, MultiheadAttention, MultiheadAttentionOptions as Options};
use wengert::prelude::*;

/// Three queries, and a memory of four positions with a mask for its padding, in a batch of two.
fn inputs() -> (Tensor, Tensor, Masks) {
    let padding = Tensor::new([[false, false, true, true], [false, true, false, false]]);
    (wave([3, 2, 6], 50), wave([4, 2, 6], 60), Masks::new().key_padding_mask(&padding))
}

/// The output and the weights, after checking that the output is the same when the weights are not asked for.
fn attend(layer: &MultiheadAttention, [query, key, value]: [&Tensor; 3], masks: &Masks) -> Result<(Tensor, Tensor)> {
    let (output, weights) = layer.forward_with_weights(query, key, value, masks)?;
    assert_close(&layer.forward_with(query, key, value, masks)?, &output, 1e-12);
    Ok((output, weights))
}

#[test]
fn attention_agrees_with_pytorch() -> Result<()> {
    let ((query, memory, padded), layer) = (inputs(), waved(MultiheadAttention::new(6, 2)));
    assert_as_pytorch(attend(&layer, [&query; 3], &Masks::new())?, [-0.124907881, -0.538922089]);
    let masks = padded.clone().attn_mask(wave([4, 3, 4], 70));
    assert_as_pytorch(attend(&layer, [&query, &memory, &memory], &masks)?, [0.008434476, -1.716593824]);

    let options = Options::new().kdim(5).vdim(2).add_bias_kv(true).add_zero_attn(true);
    let (layer, key, value) =
        (waved(MultiheadAttention::new_with(6, 3, options)), wave([4, 2, 5], 60), wave([4, 2, 2], 70));
    assert_as_pytorch(attend(&layer, [&query, &key, &value], &padded.is_causal(true))?, [-0.643119524, -0.548190425]);
    let expected = "q_proj_weight k_proj_weight v_proj_weight in_proj_bias bias_k bias_v out_proj.weight out_proj.bias";
    assert_eq!(names(&layer), expected);
    Ok(())
}

#[test]
fn transformer_layers_agree_with_pytorch() -> Result<()> {
    let ((target, memory, padded), causal) = (inputs(), Masks::new().is_causal(true));
    let plain = nn::TransformerLayerOptions::new().dim_feedforward(5).dropout(0.0);
    let other = plain.clone().norm_first(true).activation(Tensor::gelu).bias(false).layer_norm_eps(0.1);
    for (options, expected) in [(plain, [2.813419069, 1.424987422]), (other.clone(), [-2.359145818, 2.94488894])] {
        let encoded =
            waved(nn::TransformerEncoderLayer::new_with(6, 2, options.clone())).forward_with(&memory, &padded)?;
        let decoder = waved(nn::TransformerDecoderLayer::new_with(6, 2, options));
        assert_as_pytorch([encoded, decoder.forward_with(&target, &memory, &causal, &padded)?], expected);
    }
    assert_eq!(
        names(&nn::TransformerDecoderLayer::new_with(6, 2, other)?),
        "self_attn.in_proj_weight self_attn.out_proj.weight multihead_attn.in_proj_weight \
         multihead_attn.out_proj.weight linear1.weight linear2.weight norm1.weight norm2.weight norm3.weight"
    );
    Ok(())
}

#[test]
fn the_batch_can_come_first_or_be_left_out() -> Result<()> {
    let ((query, memory, padded), layer) = (inputs(), waved(MultiheadAttention::new(6, 2)));
    let (output, weights) = attend(&layer, [&query, &memory, &memory], &padded)?;

    let first = waved(MultiheadAttention::new_with(6, 2, Options::new().batch_first(true)));
    let (query, memory) = (query.transpose(0, 1)?, memory.transpose(0, 1)?);
    assert_close(&attend(&first, [&query, &memory, &memory], &padded)?.0, &output.transpose(0, 1)?, 1e-12);

    let (query, memory) = (query.select(0, 1)?, memory.select(0, 1)?);
    let padded = Masks::new().key_padding_mask(Tensor::new([false, true, false, false]));
    for layer in [layer, first] {
        let alone = attend(&layer, [&query, &memory, &memory], &padded)?;
        assert_close(&alone.0, &output.select(1, 1)?, 1e-12);
        assert_close(&alone.1, &weights.select(0, 1)?, 1e-12);
    }
    Ok(())
}

#[test]
fn a_query_that_sees_nothing_has_no_weights_and_true_gradients() -> Result<()> {
    let (layer, x) = (waved(MultiheadAttention::new(2, 1)), wave([2, 2], 50));
    let masks = Masks::new().is_causal(true).key_padding_mask(Tensor::new([true, false]));
    assert_eq!(attend(&layer, [&x; 3], &masks)?.1, Tensor::new([[[0.0, 0.0], [0.0, 1.0]]]));
    gradcheck_parameters(|| layer.forward_with(&x, &x, &x, &masks), layer.named_parameters())?;
    gradcheck_parameters(|| Ok(layer.forward_with_weights(&x, &x, &x, &masks)?.0), layer.named_parameters())
}

#[test]
fn a_float_mask_gets_its_gradient() -> Result<()> {
    let (layer, x, bias) = (waved(MultiheadAttention::new(2, 1)), wave([3, 2], 50), wave([3, 3], 60).with_grad());
    gradcheck_parameters(|| layer.forward_with(&x, &x, &x, &Masks::new().attn_mask(&bias)), [("bias", bias.clone())])
}

#[test]
fn dropout_follows_the_mode() -> Result<()> {
    let (x, options) = (wave([3, 2, 6], 50), nn::TransformerLayerOptions::new().dim_feedforward(5).norm_first(true));
    let attention = waved(MultiheadAttention::new_with(6, 2, Options::new().dropout(1.0)));
    assert_eq!(attend(&attention, [&x; 3], &Masks::new())?.1.abs()?.sum(..)?.item::<f64>()?, 0.0);

    let layer = |dropout| waved(nn::TransformerEncoderLayer::new_with(6, 2, options.clone().dropout(dropout)));
    let dropping = layer(1.0);
    assert_eq!(dropping.forward(&x)?, x);
    dropping.eval();
    assert_eq!(dropping.forward(&x)?, layer(0.0).forward(&x)?);
    Ok(())
}

#[test]
fn sixteen_bit_layers_keep_their_dtype_under_any_mask() -> Result<()> {
    let ((query, memory, padded), mut layer) = (inputs(), waved(MultiheadAttention::new(6, 2)));
    let masks = padded.attn_mask(&Tensor::full([3, 4], -1e5, DType::F32)?);
    let expected = layer.forward_with(&query, &memory, &memory, &masks)?;
    layer.to(DType::F16)?;
    let (query, memory) = (query.to(DType::F16)?, memory.to(DType::F16)?);
    let weighed = layer.forward_with_weights(&query, &memory, &memory, &masks)?.0;
    for output in [layer.forward_with(&query, &memory, &memory, &masks)?, weighed] {
        assert_eq!(output.dtype(), DType::F16);
        assert_close(&output, &expected, 1e-2);
    }
    Ok(())
}

#[test]
fn parameters_start_as_pytorchs() -> Result<()> {
    wengert::manual_seed(0);
    let state = MultiheadAttention::new_with(256, 4, Options::new().add_bias_kv(true))?.state_dict();
    let get = |name| state.get(name).unwrap();
    assert_uniform(get("in_proj_weight"), f64::sqrt(6.0 / 1024.0));
    assert_uniform(get("out_proj.weight"), 1.0 / 16.0);
    assert_normal(get("bias_k"), 1.0 / 16.0);
    assert!(["in_proj_bias", "out_proj.bias"].map(get).iter().all(|bias| **bias == bias.zeros_like().unwrap()));
    Ok(())
}

#[test]
fn bad_input_is_refused_with_the_expected_shape() {
    let ((query, memory, _), layer) = (inputs(), waved(MultiheadAttention::new(6, 2)));
    let both = |shape: &'static [usize]| [shape; 2];
    for [key, value] in [[&[4, 2, 6][..], &[5, 2, 6]], both(&[4, 1, 6]), both(&[4, 2, 5]), both(&[4, 6]), both(&[])] {
        assert_refused(
            layer.forward(&query, &wave(key, 0), &wave(value, 0)),
            ErrorKind::Shape,
            &["MultiheadAttention"],
        );
    }
    let masked = |masks| layer.forward_with(&query, &memory, &memory, &masks);
    assert_refused(masked(Masks::new().attn_mask(wave([4, 3], 0))), ErrorKind::Shape, &["[3, 4] or [4, 3, 4]"]);
    assert_refused(masked(Masks::new().key_padding_mask(wave([4, 2], 0))), ErrorKind::Shape, &["[2, 4]"]);
    assert_refused(masked(Masks::new().key_padding_mask(Tensor::new([[1; 4]; 2]))), ErrorKind::DType, &["hidden"]);
    assert_refused(MultiheadAttention::new(6, 4), ErrorKind::Shape, &["4 heads"]);
    assert_refused(nn::TransformerEncoderLayer::new(6, 0), ErrorKind::Shape, &["TransformerEncoderLayer", "0 heads"]);
}
