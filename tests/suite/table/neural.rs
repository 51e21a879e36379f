//! Rows of losses, norms, attention and random ops.

mod losses;
mod norms;
mod random;

use super::*;

/// Attention as its formula reads, with `bias` added to the scores.
fn attention(q: &Tensor, k: &Tensor, v: &Tensor, scale: f64, bias: &Tensor) -> Result<Tensor> {
    let weights = q.matmul(&k.mt()?)?.mul(scale)?.add(bias)?.exp()?;
    weights.div(weights.sum(keep(-1))?)?.matmul(v)
}

fn attend(t: &[Tensor], options: AttentionOptions) -> Result<Tensor> {
    t[0].scaled_dot_product_attention_with(&t[1], &t[2], options)
}

pub fn rows() -> Vec<Row> {
    let qkv = || [any([2, 2, 4]), any([2, 3, 4]), any([2, 3, 2])];
    let masked = |mask| [any([2, 2, 4]), any([2, 3, 4]), any([2, 3, 2]), mask];
    let softmaxes = vec![
        row("softmax", [any([2, 3])], |t| t[0].softmax(1))
            .twin(|t| t[0].exp()?.div(t[0].exp()?.sum(keep(1))?))
            .empty_batch(),
        row("log_softmax", [any([3, 2])], |t| t[0].log_softmax(0))
            .twin(|t| t[0].sub(t[0].exp()?.sum(keep(0))?.log()?))
            .any_shape(),
        row("scaled_dot_product_attention", qkv(), |t| t[0].scaled_dot_product_attention(&t[1], &t[2]))
            .twin(|t| attention(&t[0], &t[1], &t[2], 0.5, &Tensor::new(0.0)))
            .empty_batch(),
        row("scaled_dot_product_attention with an additive mask and a scale", masked(any([2, 1, 3])), |t| {
            attend(t, AttentionOptions::new().attn_mask(&t[3]).scale(0.3))
        })
        .twin(|t| attention(&t[0], &t[1], &t[2], 0.3, &t[3])),
        row("scaled_dot_product_attention, causal and masked", masked(constant([true, true, false])), |t| {
            attend(t, AttentionOptions::new().attn_mask(&t[3]).is_causal(true))
        })
        .twin(|t| attention(&t[0], &t[1], &t[2], 0.5, &Tensor::new([[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]).log()?)),
        row("scaled_dot_product_attention with grouped heads", [any([4, 2, 4]), any([2, 3, 4]), any([1, 3, 2])], |t| {
            attend(t, AttentionOptions::new().enable_gqa(true))
        })
        .twin(|t| attention(&t[0], &t[1].index_select(0, Tensor::new([0, 0, 1, 1]))?, &t[2], 0.5, &Tensor::new(0.0))),
        row("scaled_dot_product_attention with dropout", qkv(), |t| attend(t, AttentionOptions::new().dropout_p(0.4)))
            .twin(|t| attend(t, AttentionOptions::new().dropout_p(0.4).attn_mask(Tensor::new(0.0).with_grad()))),
    ];
    [softmaxes, losses::rows(), norms::rows(), random::rows()].into_iter().flatten().collect()
}
