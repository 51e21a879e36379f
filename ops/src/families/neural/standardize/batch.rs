//! Norms under `vmap`. Where no statistic spans a norm's own batch, the samples are simply more of that batch.

use super::NormBackward;
use crate::eager::apply::apply_many;
use crate::internal::*;
use wengert_core::backend::norm::{Norm, Statistics};

/// `norm` for all samples at once, if they can join its batch. Inputs 3 and 4 are any given statistics.
fn joined(norm: &Norm, batch: &Batch) -> Option<Norm> {
    let can_join = match norm.statistics {
        Statistics::Sample | Statistics::AboutZero => true,
        Statistics::Given => !batch.is_batched[3..].contains(&true),
        Statistics::Batch => false,
    };
    let [samples, groups, channels, positions] = norm.sizes;
    can_join.then_some(Norm { sizes: [batch.size * samples, groups, channels, positions], ..*norm })
}

/// An input or a cotangent in the shape that the kernel of the `joined` norm takes.
fn rows(joined: &Norm, batch: &Batch, input: usize) -> Result<Tensor> {
    let has_own_batch = batch.shape(input).first().is_some_and(|&len| len * batch.size == joined.sizes[0]);
    if has_own_batch { batch.folded(input) } else { batch.expanded(input) }
}

/// `x` as the samples followed by the sizes of `norm`.
fn by_sizes(norm: &Norm, batch: &Batch, x: &Tensor) -> Result<Tensor> {
    x.reshape(&batch.with_batch(&norm.sizes))
}

/// A weight or a bias in a shape that broadcasts against [`by_sizes`].
fn by_channel(norm: &Norm, batch: &Batch, input: usize) -> Result<Tensor> {
    let [groups, channels] = if batch.shape(input).is_empty() { [1, 1] } else { [norm.sizes[1], norm.sizes[2]] };
    // A missing parameter is a number on the CPU, whatever the device of the norm.
    batch.expanded(input)?.to(batch.inputs[0].device())?.reshape([batch.size, 1, groups, channels, 1])
}

/// The numbers 1 and 0, as the weight and the bias that change nothing.
fn neutral(x: &Tensor) -> Result<[Tensor; 2]> {
    let dtype = dtype::widened(x.dtype());
    Ok([Tensor::ones((), dtype)?, Tensor::zeros((), dtype)?])
}

pub(super) fn forward(norm: &Norm, batch: &Batch) -> Batched {
    let Some(joined) = joined(norm, batch) else { return Ok(None) };
    let (x, shares_affine) = (rows(&joined, batch, 0)?, !batch.is_batched[1..3].contains(&true));
    let affine = if shares_affine { [1, 2].map(|input| batch.inputs[input].clone()) } else { neutral(&x)? };
    let mut results = apply_many(joined, [&x].into_iter().chain(&affine).chain(&batch.inputs[3..]))?;
    if !shares_affine {
        results[0] =
            by_channel(norm, batch, 2)?.addcmul(&by_sizes(norm, batch, &results[0])?, &by_channel(norm, batch, 1)?)?;
    }
    if norm.statistics == Statistics::Given {
        for statistic in &mut results[1..] {
            *statistic = statistic.expand(&batch.with_batch(statistic.shape()))?;
        }
    }
    Ok(Some(results))
}

/// The kernel gives the input's gradient. Those of the weight and the bias are summed in each sample by itself.
pub(super) fn backward(norm: &Norm, batch: &Batch) -> Batched {
    let Some(joined) = joined(norm, batch) else { return Ok(None) };
    let (x, g) = (rows(&joined, batch, 1)?, by_sizes(norm, batch, &batch.expanded(0)?)?.widened()?);
    let [one, zero] = neutral(&x)?;
    let (weighted, weight) = match batch.is_batched[2] {
        true => (g.mul(by_channel(norm, batch, 2)?)?.reshape(x.shape())?, &one),
        false => (rows(&joined, batch, 0)?, &batch.inputs[2]),
    };
    let is_given = norm.statistics == Statistics::Given;
    let [mean, var] = [3, 4].map(|input| if is_given { Ok(batch.inputs[input].detach()) } else { batch.folded(input) });
    let statistics = [mean?, var?];
    let of_x = apply_many(NormBackward(joined), [&weighted, &x, weight].into_iter().chain(&statistics))?.swap_remove(0);
    let standard =
        apply_many(joined, [&x.widened()?, &one, &zero].into_iter().chain(statistics.iter().filter(|_| is_given)))?;
    Ok(Some(vec![of_x, g.mul(by_sizes(norm, batch, &standard[0])?)?.sum([1, 4])?, g.sum([1, 4])?]))
}
