//! Softmax, losses, norms and attention.

use super::elementwise::either;
use super::family;
use crate::call::{Call, Result};
use crate::value::{FromValue, Value};
use wengert::prelude::*;

/// Builds options from the next arguments, each of which has the name of its builder method. `&` marks a tensor.
macro_rules! options {
    ($call:ident, $options:ident: $($names:tt)*) => {{
        let options = $options::new();
        options!(@each $call, options, $($names)*,)
    }};
    (@each $call:ident, $options:ident,) => { $options };
    (@each $call:ident, $options:ident, & $name:ident, $($rest:tt)*) => {{
        let options = $call.set($options, stringify!($name), |options, tensor: Tensor| options.$name(tensor))?;
        options!(@each $call, options, $($rest)*)
    }};
    (@each $call:ident, $options:ident, $name:ident $(: $type:ty)?, $($rest:tt)*) => {{
        let options = $call.set($options, stringify!($name), |options, value $(: $type)?| options.$name(value))?;
        options!(@each $call, options, $($rest)*)
    }};
}

pub(super) use options;

/// Calls a `_with` form whose required arguments are the named tensors.
macro_rules! with {
    ($call:ident, $input:ident.$method:ident($($tensor:ident),*), $($options:tt)*) => {
        $call.tensor(stringify!($input))?.$method($(&$call.tensor(stringify!($tensor))?,)* options!($call, $($options)*))
    };
}

impl FromValue for Reduction {
    fn from_value(value: Value) -> Option<Self> {
        match String::from_value(value)?.as_str() {
            "none" => Some(Self::None),
            "mean" => Some(Self::Mean),
            "sum" => Some(Self::Sum),
            "batchmean" => Some(Self::BatchMean),
            _ => None,
        }
    }
}

/// The next argument, a tensor or a list of integers, as a tensor.
fn lengths(call: &mut Call, name: &str) -> Result<Tensor> {
    match call.get(name)? {
        Value::Tensor(lengths) => Ok(lengths),
        list => match Vec::<i64>::from_value(list) {
            Some(lengths) => Ok(Tensor::from_vec(lengths, -1)?),
            None => Err(call.refuse("the lengths must be integers")),
        },
    }
}

family! { |call|
    "softmax" => softmax_input(call).and_then(|(x, dim)| Ok(x.softmax(dim)?)),
    "softmin" => softmax_input(call).and_then(|(x, dim)| Ok(x.softmin(dim)?)),
    "log_softmax" => softmax_input(call).and_then(|(x, dim)| Ok(x.log_softmax(dim)?)),
    "scaled_dot_product_attention" => with!(call, query.scaled_dot_product_attention_with(key, value),
        AttentionOptions: &attn_mask, dropout_p, is_causal, scale, enable_gqa),

    "cross_entropy" => with!(call, input.cross_entropy_with(target),
        CrossEntropyOptions: &weight, ignore_index: i64, reduction, label_smoothing),
    "nll_loss" => with!(call, input.nll_loss_with(target), NllLossOptions: &weight, ignore_index: i64, reduction),
    "ctc_loss" => {
        let (log_probs, targets) = (call.tensor("log_probs")?, call.tensor("targets")?);
        let (input_lengths, target_lengths) = (lengths(call, "input_lengths")?, lengths(call, "target_lengths")?);
        let options = options!(call, CtcLossOptions: blank, reduction, zero_infinity);
        log_probs.ctc_loss_with(&targets, &input_lengths, &target_lengths, options)
    },
    "mse_loss" => with!(call, input.mse_loss_with(target), LossOptions: reduction),
    "l1_loss" => with!(call, input.l1_loss_with(target), LossOptions: reduction),
    "smooth_l1_loss" => with!(call, input.smooth_l1_loss_with(target), SmoothL1LossOptions: reduction, beta),
    "huber_loss" => with!(call, input.huber_loss_with(target), HuberLossOptions: reduction, delta),
    "poisson_nll_loss" => with!(call, input.poisson_nll_loss_with(target),
        PoissonNllLossOptions: log_input, full, eps, reduction),
    "gaussian_nll_loss" => with!(call, input.gaussian_nll_loss_with(target, var),
        GaussianNllLossOptions: full, eps, reduction),
    "binary_cross_entropy" => with!(call, input.binary_cross_entropy_with(target), BceOptions: &weight, reduction),
    "binary_cross_entropy_with_logits" => with!(call, input.binary_cross_entropy_with_logits_with(target),
        BceWithLogitsOptions: &weight, reduction, &pos_weight),
    "kl_div" => with!(call, input.kl_div_with(target), KlDivOptions: reduction, log_target),
    "margin_ranking_loss" => with!(call, input1.margin_ranking_loss_with(input2, target),
        MarginLossOptions: margin, reduction),
    "cosine_embedding_loss" => with!(call, input1.cosine_embedding_loss_with(input2, target),
        MarginLossOptions: margin, reduction),
    "triplet_margin_loss" => with!(call, anchor.triplet_margin_loss_with(positive, negative),
        TripletMarginLossOptions: margin, p: f64, eps, swap, reduction),
    "hinge_embedding_loss" => with!(call, input.hinge_embedding_loss_with(target),
        HingeEmbeddingLossOptions: margin, reduction),
    "soft_margin_loss" => with!(call, input.soft_margin_loss_with(target), LossOptions: reduction),
    "multilabel_soft_margin_loss" => with!(call, input.multilabel_soft_margin_loss_with(target),
        MultilabelSoftMarginLossOptions: &weight, reduction),
    "multi_margin_loss" => with!(call, input.multi_margin_loss_with(target),
        MultiMarginLossOptions: p, margin, &weight, reduction),

    "normalize" => {
        let (x, p, dim) = (call.tensor("input")?, call.or("p", 2f64)?, call.or("dim", 1i64)?);
        x.normalize_with(dim, options!(call, NormalizeOptions: eps).p(p))
    },
    "cosine_similarity" => {
        let (x1, x2, dim) = (call.tensor("x1")?, call.tensor("x2")?, call.or("dim", 1i64)?);
        x1.cosine_similarity_with(&x2, dim, options!(call, CosineSimilarityOptions: eps))
    },
    "pairwise_distance" => with!(call, x1.pairwise_distance_with(x2), PairwiseDistanceOptions: p: f64, eps, keepdim),
    "pdist" => with!(call, input.pdist_with(), CdistOptions: p: f64),
    "dist" => {
        let (x, other) = (call.tensor("input")?, call.tensor("other")?);
        x.dist_with(other, VectorNormOptions::new().ord(call.or("p", 2f64)?))
    },
    "renorm" | "renorm_" => {
        let (x, p, dim): (Tensor, f64, i64) = (call.get("input")?, call.get("p")?, call.get("dim")?);
        let maxnorm = call.get("maxnorm")?;
        either!(call, x.renorm / renorm_(p, dim, maxnorm))
    },

    "local_response_norm" => call.tensor("input")?.local_response_norm_with(
        call.get("size")?,
        options!(call, LocalResponseNormOptions: alpha, beta, k),
    ),
    "batch_norm" => with!(call, input.batch_norm_with(),
        BatchNormOptions: &running_mean, &running_var, &weight, &bias, training, momentum, eps),
    "instance_norm" => with!(call, input.instance_norm_with(),
        InstanceNormOptions: &running_mean, &running_var, &weight, &bias, use_input_stats, momentum, eps),
    "layer_norm" => call.tensor("input")?.layer_norm_with(
        call.get::<Vec<i64>>("normalized_shape")?,
        options!(call, LayerNormOptions: &weight, &bias, eps),
    ),
    "rms_norm" => call.tensor("input")?.rms_norm_with(
        call.get::<Vec<i64>>("normalized_shape")?,
        options!(call, RmsNormOptions: &weight, eps),
    ),
    "group_norm" => call.tensor("input")?.group_norm_with(
        call.get("num_groups")?,
        options!(call, GroupNormOptions: &weight, &bias, eps),
    ),
}

/// The input, cast to `dtype` if that is given, and the dim.
fn softmax_input(call: &mut Call) -> Result<(Tensor, i64)> {
    let (x, dim) = (call.tensor("input")?, call.get("dim")?);
    Ok((x.to(call.or("dtype", x.dtype())?)?, dim))
}
