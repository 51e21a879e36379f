//! The primitives of flash attention, which works in tiles and never stores its weights, and their decomposition.

use crate::eager::apply::apply_many;
use crate::families::shape::creation::{Factory, create};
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
        let wide = dtype::widened(dtype);
        let fits = |(position, (input, sides)): (usize, (&Spec, _))| {
            let dtypes = if position == 3 { [wide, DType::Bool] } else { [dtype; 2] };
            input.shape == matrices(sides) && input.numel() > 0 && dtypes.contains(&input.dtype)
        };
        if !(dtype.is_float() && inputs.iter().zip(sides).enumerate().all(fits)) {
            return Err(misfit());
        }
        let result = |(width, dtype)| Spec::new(matrices([*queries, width]), dtype);
        Ok([(*outputs, dtype), (2, wide)].into_iter().map(result).collect())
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

    fn jvp(&self, duals: &Duals) -> Pushed {
        let [query, key, value] = &widened([0, 1, 2].map(|input| &duals.inputs[input]))?;
        let weights = weights(self.0, query, key, duals.inputs.get(3))?;
        let of_scores = Duals { tangents: &duals.tangents[..2], ..*duals }.total(|input, tangent| match input {
            0 => tangent.widened()?.matmul(&key.mt()?),
            _ => query.matmul(&tangent.widened()?.mt()?),
        })?;
        let by_weights = of_scores
            .map(|of_scores| apply_dropout(self.0, through_softmax(self.0, &of_scores, &weights)?)?.matmul(value));
        let by_values = duals.tangents[2]
            .as_ref()
            .map(|tangent| apply_dropout(self.0, weights.clone())?.matmul(&tangent.widened()?));
        Ok(Some(vec![Some(Tensor::sum_of(by_weights.into_iter().chain(by_values).collect::<Result<Vec<_>>>()?)?)]))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        if self.0.dropout.is_some() { Ok(None) } else { batch.leading(self.clone()) }
    }
}

/// The fused gradients of the queries, keys and values. Its inputs are both results of [`FlashAttention`], the
/// cotangent of the first, and then that primitive's inputs.
#[derive(Clone)]
struct FlashAttentionBackward(Attention);

impl FlashAttentionBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [g, query, key, value] = &widened([2, 3, 4, 5].map(|input| &inputs[input]))?;
        let weights = weights(self.0, query, key, inputs.get(6))?;
        let slopes = through_softmax(self.0, &apply_dropout(self.0, g.matmul(&value.mt()?)?)?, &weights)?;
        Ok(vec![slopes.matmul(key)?, slopes.mt()?.matmul(query)?, apply_dropout(self.0, weights)?.mt()?.matmul(g)?])
    }
}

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

    by_decomposition!();

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    /// A dropout key belongs to an op that ran outside the batch, whose mask all samples must share.
    fn batch(&self, batch: &Batch) -> Batched {
        if self.0.dropout.is_some() { Ok(None) } else { batch.leading(self.clone()) }
    }
}

fn widened<const N: usize>(inputs: [&Tensor; N]) -> Result<[Tensor; N]> {
    let wide = inputs.into_iter().map(Tensor::widened).collect::<Result<Vec<_>>>()?;
    Ok(wide.try_into().expect("one for each input"))
}

/// The softmax of the masked scores, as a composite and in the widened dtype.
pub(super) fn weights(attention: Attention, query: &Tensor, key: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let scores = query.widened()?.mul(attention.scale)?.matmul(&key.widened()?.mt()?)?;
    let positions = |dim: i64| Tensor::arange(0..scores.size(dim)?, (DType::I64, scores.device()));
    let past = attention.causal.then(|| positions(-1)?.le(positions(-2)?.unsqueeze(1)?)).transpose()?;
    let mask = match (mask.cloned(), past.clone()) {
        (mask, Some(past)) => narrowed(mask, past)?,
        (Some(mask), None) => mask,
        (None, None) => return scores.softmax(-1),
    };
    // The softmax of a fully masked query would be NaN, so its scores are kept finite and its weights are zeroed.
    let (mask, hidden) = (mask.atleast_1d()?, f64::NEG_INFINITY);
    let (blind, scores) = if mask.dtype() == DType::Bool {
        let sees = mask.any(keep(-1))?;
        let filler = Tensor::zeros(sees.shape(), scores.placement())?.masked_fill(&sees, hidden)?;
        (sees.logical_not()?, mask.where_cond(&scores, filler)?)
    } else {
        let blind = mask.eq(hidden)?.all(keep(-1))?;
        let scores = scores.add(mask.masked_fill(&blind, 0)?)?;
        // Adding minus infinity would not hide a future score that is NaN.
        (blind, past.map_or(Ok(scores.clone()), |past| past.where_cond(&scores, hidden))?)
    };
    scores.softmax(-1)?.masked_fill(&blind, 0)
}

/// `mask`, which also hides the keys that are not `seen`.
pub(super) fn narrowed(mask: Option<Tensor>, seen: Tensor) -> Result<Tensor> {
    match mask {
        Some(mask) if mask.dtype() == DType::Bool => mask.logical_and(seen),
        Some(added) => seen.where_cond(added, f64::NEG_INFINITY),
        None => Ok(seen),
    }
}

/// `vector` times the Jacobian of the `weights` by the unscaled scores, which is symmetric.
fn through_softmax(attention: Attention, vector: &Tensor, weights: &Tensor) -> Result<Tensor> {
    vector.sub(vector.mul(weights)?.sum(keep(-1))?)?.mul(weights)?.mul(attention.scale)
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
