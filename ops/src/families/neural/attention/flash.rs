//! The primitives of flash attention, which works in tiles and never stores its weights, and their decomposition.

use crate::eager::apply::apply_many;
use crate::families::shape::creation::{Factory, create};
use crate::gradients::decomposition;
use crate::internal::*;
use wengert_core::backend::attention::{Attention, AttentionKernels, WeightDropout};
use wengert_core::error;
use wengert_core::kernel::Distribution;

/// Inputs: queries, keys, values and perhaps a mask, which all have one batch shape. Results: the output, and the
/// statistics of each query's softmax.
#[derive(Clone)]
pub(super) struct FlashAttention(pub Attention);

fn kernels(device: Device) -> Result<&'static dyn AttentionKernels> {
    backend(device).attention_kernels().ok_or_else(|| error!(Device, "{device} has no fused attention"))
}

impl Primitive for FlashAttention {
    fn kind(&self) -> OpKind {
        OpKind::FlashAttention(self.0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let misfit = || error!(Shape, "the operands of attention do not fit together: {inputs:?}");
        let ([batch @ .., queries, features], [.., keys, outputs]) = (inputs[0].shape(), inputs[2].shape()) else {
            return Err(misfit());
        };
        let matrices = |sides: [usize; 2]| batch.iter().copied().chain(sides).collect::<Shape>();
        let (sides, dtype) =
            ([[*queries, *features], [*keys, *features], [*keys, *outputs], [*queries, *keys]], inputs[0].dtype);
        let fits = |(position, (input, sides)): (usize, (&Spec, _))| {
            input.shape == matrices(sides)
                && input.numel() > 0
                && (input.dtype == dtype || (position, input.dtype) == (3, DType::Bool))
        };
        if !(matches!(dtype, DType::F32 | DType::F64) && inputs.iter().zip(sides).enumerate().all(fits)) {
            return Err(misfit());
        }
        Ok([*outputs, 2].into_iter().map(|width| Spec::new(matrices([*queries, width]), dtype)).collect())
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        Ok(kernels(specs[0].device)?.attention(self.0, inputs)?.into_iter().collect())
    }

    fn flow(&self, input: usize) -> Flow {
        if input < 3 { Flow::Passes } else { Flow::Refused }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let Some(g) = g.take(0)? else { return Ok(Gradients::new()) };
        let inputs = [vec![context.output(0)?, context.output(1)?, g], context.inputs_from(0)?].concat();
        let gradients = apply_many(FlashAttentionBackward(self.0), &inputs)?;
        context.each(|input| Ok(gradients[input].clone()))
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsInput
    }
}

/// The fused gradients of the queries, keys and values. Its inputs are both results of [`FlashAttention`], the
/// cotangent of the first, and then that primitive's inputs.
#[derive(Clone)]
struct FlashAttentionBackward(Attention);

impl Primitive for FlashAttentionBackward {
    fn kind(&self) -> OpKind {
        OpKind::FlashAttentionBackward(self.0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let results = FlashAttention(self.0).specs(&inputs[3..])?;
        ensure!(inputs[..2] == results[..], Shape, "the results of attention must be {results:?}");
        check_cotangent(&inputs[2], results[0].shape())?;
        Ok(inputs[3..6].iter().cloned().collect())
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let results = inputs.first_chunk().expect("the results come first");
        Ok(kernels(specs[0].device)?
            .attention_backward(self.0, &inputs[3..], results, &inputs[2])?
            .into_iter()
            .collect())
    }

    /// The first two inputs get no gradient: the decomposition recomputes them from the queries, keys and values.
    fn flow(&self, input: usize) -> Flow {
        match input {
            0..2 => Flow::Stops,
            _ => FlashAttention(self.0).flow(input.saturating_sub(3)),
        }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        decomposition::backward(context, g, |inputs| {
            let [g, query, key, value] = [2, 3, 4, 5].map(|input| &inputs[input]);
            let weights = weights(self.0, query, key, inputs.get(6))?;
            let slopes = apply_dropout(self.0, g.matmul(&value.mt()?)?)?;
            let slopes = slopes.sub(slopes.mul(&weights)?.sum(keep(-1))?)?.mul(&weights)?.mul(self.0.scale)?;
            Ok(vec![slopes.matmul(key)?, slopes.mt()?.matmul(query)?, apply_dropout(self.0, weights)?.mt()?.matmul(g)?])
        })
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }
}

/// The softmax of the masked scores, as a composite.
pub(super) fn weights(attention: Attention, query: &Tensor, key: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let mut scores = query.matmul(&key.mt()?)?.mul(attention.scale)?;
    scores = match mask {
        Some(seen) if seen.dtype() == DType::Bool => seen.where_cond(&scores, f64::NEG_INFINITY)?,
        Some(added) => scores.add(added)?,
        None => scores,
    };
    if attention.causal {
        let positions = |dim: i64| Tensor::arange(0..scores.size(dim)?, (DType::I64, scores.device()));
        scores = scores.masked_fill(&positions(-1)?.gt(positions(-2)?.unsqueeze(1)?)?, f64::NEG_INFINITY)?;
    }
    // The softmax of a fully masked query would be NaN, so its scores are zeroed before and its weights after.
    let blind = scores.eq(f64::NEG_INFINITY)?.all(keep(-1))?;
    scores.masked_fill(&blind, 0)?.softmax(-1)?.masked_fill(&blind, 0)
}

pub(super) fn apply_dropout(attention: Attention, weights: Tensor) -> Result<Tensor> {
    let Some(dropout) = attention.dropout else { return Ok(weights) };
    weights.mul(create(dropout, weights.shape().into(), (weights.dtype(), weights.device()))?)
}

impl Factory for WeightDropout {
    fn kind(&self) -> OpKind {
        OpKind::AttentionDropout(*self)
    }

    fn make(&self, spec: &Spec) -> Result<Array> {
        let (backend, p) = (backend(spec.device), 1.0 - self.p);
        match backend.attention_kernels() {
            Some(kernels) => kernels.attention_dropout(*self, &spec.shape, spec.dtype),
            None => backend.random(Distribution::Bernoulli { p, value: p.recip() }, self.key, &spec.shape, spec.dtype),
        }
    }
}
