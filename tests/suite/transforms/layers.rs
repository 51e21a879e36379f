//! Whole layers under the transforms, and that `vmap` does not run them sample by sample.

use super::normal;
use crate::support::assert_close;
use wengert::autograd::{jvp, value_and_grad, vjp};
use wengert::prelude::*;
use wengert::{Profile, vmap};

/// A model, and a batch of `size` inputs for it. Each input is itself a batch of two.
type Case = fn(usize) -> Result<(nn::Sequential, Tensor)>;

const CASES: [Case; 6] = [
    |size| {
        let first = nn::Conv2d::new_with(2, 4, 3, nn::Conv2dOptions::new().padding(1).groups(2))?;
        let layers = nn::Sequential::new().then(first).then(nn::GroupNorm::new(2, 4)?).then_fn(|x| x.max_pool2d(2));
        Ok((layers.then(nn::ConvTranspose2d::new(4, 3, 2)?), normal([size, 2, 2, 4, 4], 0)))
    },
    |size| {
        let layer = nn::TransformerEncoderLayer::new_with(
            4,
            2,
            nn::TransformerLayerOptions::new().dim_feedforward(6).dropout(0.0),
        )?;
        let tokens = normal([size, 2, 3], 0).abs()?.remainder(5)?.to(DType::I64)?;
        Ok((nn::Sequential::new().then(nn::Embedding::new(5, 4)?).then(layer).then(nn::RmsNorm::new(4)?), tokens))
    },
    |size| {
        let lstm = nn::Sequential::new().then_with_module(nn::Lstm::new(2, 3)?, |lstm, x| Ok(lstm.forward(x, None)?.0));
        Ok((lstm, normal([size, 4, 2, 2], 0)))
    },
    |size| {
        let gru = nn::Sequential::new().then_with_module(nn::Gru::new(2, 3)?, |gru, x| Ok(gru.forward(x, None)?.0));
        Ok((gru, normal([size, 4, 2, 2], 0)))
    },
    |size| {
        let layers = nn::Sequential::new().then(nn::Conv1d::new(2, 3, 2)?).then(nn::BatchNorm1d::new(3)?);
        layers.eval();
        Ok((layers, normal([size, 2, 2, 5], 0)))
    },
    |size| {
        Ok((nn::Sequential::new().then(nn::Linear::new(2, 3)?).then(nn::LayerNorm::new(3)?), normal([size, 2, 2], 0)))
    },
];

fn in_f64(case: Case, size: usize) -> Result<(nn::Sequential, Tensor)> {
    let (mut model, x) = case(size)?;
    model.to(DType::F64).map(|()| (model, x))
}

fn gradients(model: &nn::Sequential, x: &Tensor) -> Result<Vec<Tensor>> {
    let loss = |model: &nn::Sequential| model.forward(x)?.flatten(..)?.cross_entropy(Tensor::new(1i64));
    Ok(value_and_grad(loss, model)?.1.parameters())
}

fn assert_sample(batched: &[Tensor], sample: usize, expected: &[Tensor]) -> Result<()> {
    assert_eq!(batched.len(), expected.len());
    batched
        .iter()
        .zip(expected)
        .try_for_each(|(all, one)| all.select(0, sample).map(|own| assert_close(&own, one, 1e-11)))
}

#[test]
fn each_sample_has_the_gradients_that_it_has_alone() -> Result<()> {
    for case in CASES {
        let (model, x) = in_f64(case, 3)?;
        let batched = vmap(|x| gradients(&model, x), &x)?;
        (0..3).try_for_each(|sample| assert_sample(&batched, sample, &gradients(&model, &x.select(0, sample)?)?))?;

        let energy =
            |parts: &[Tensor]| Tensor::sum_of(parts.iter().map(|part| part.square().unwrap().sum(..).unwrap()));
        let alone = x.unbind(0)?.iter().map(|x| gradients(&model, x)).collect::<Result<Vec<_>>>()?.concat();
        let second = |parts: &[Tensor]| grad(&energy(parts)?, model.parameters());
        second(&batched)?.iter().zip(second(&alone)?).for_each(|(batched, alone)| assert_close(batched, &alone, 1e-10));
    }
    Ok(())
}

#[test]
fn each_member_of_an_ensemble_has_the_gradients_that_it_has_alone() -> Result<()> {
    for case in CASES {
        let ([first, second], x) = ([in_f64(case, 1)?.0, in_f64(case, 1)?.0], case(2)?.1);
        let stacked = nn::stack(&[first.clone(), second.clone()])?;
        let batched = vmap(|member| vmap(|x| gradients(member, x), &x), &stacked)?;
        for (position, member) in [first, second].iter().enumerate() {
            assert_sample(&batched, position, &vmap(|x| gradients(member, x), &x)?)?;
        }
    }
    Ok(())
}

#[test]
fn an_ensemble_keeps_running_statistics_for_each_member() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        let (mut norm, x) = (nn::BatchNorm1d::new(2)?, normal([3, 8, 2], 0).to(dtype)?);
        norm.to(dtype)?;
        let stacked = nn::stack(&[norm.clone(), norm.clone(), norm.clone()])?;
        let outputs = vmap(|(member, x)| member.forward(x), &(stacked.clone(), x.clone()))?;
        assert_close(&outputs.select(0, 2)?, &norm.forward(&x.select(0, 2)?)?, 1e-2);
        for ((_, given), (_, wanted)) in nn::unstack(&stacked)?[2].named_buffers().iter().zip(norm.named_buffers()) {
            assert_close(given, &wanted, 1e-2);
        }
    }
    Ok(())
}

#[test]
fn the_number_of_calls_does_not_grow_with_the_batch() -> Result<()> {
    for case in CASES {
        let calls = |size| {
            let (model, x) = in_f64(case, size)?;
            let (result, profile) = Profile::of(|| no_grad(|| vmap(|x| gradients(&model, x), &x)));
            result.map(|_| profile.rows().iter().map(|row| row.calls).sum::<usize>())
        };
        assert_eq!(calls(3)?, calls(9)?);
    }
    Ok(())
}

#[test]
fn tangents_of_parameters_agree_with_their_gradients() -> Result<()> {
    let inner = |a: &[Tensor], b: &[Tensor]| Tensor::sum_of(a.iter().zip(b).map(|(a, b)| (a * b).sum(..).unwrap()));
    for case in CASES {
        let ((model, x), direction) = (in_f64(case, 1)?, in_f64(case, 1)?.0);
        let function = |model: &nn::Sequential| gradients(model, &x.select(0, 0)?);
        let (cotangents, tangents) = jvp(function, &model, &direction)?;
        let pulled = vjp(function, &model, &cotangents)?.1;
        assert_close(&inner(&tangents, &cotangents)?, &inner(&pulled.parameters(), &direction.parameters())?, 1e-10);
    }
    Ok(())
}

#[test]
fn each_member_keeps_a_cumulative_average_of_its_own() -> Result<()> {
    let member = || nn::BatchNorm1d::new_with(2, nn::BatchNormOptions::new().momentum(None));
    let (members, x) = ([member()?, member()?], Tensor::randn([2, 5, 2], DType::F32)?);
    members[0].forward(&x.select(0, 0)?)?;
    let ensemble = nn::stack(&members)?;
    vmap(|member| member.forward(&x.select(0, 1)?), &ensemble)?;
    for (member, stacked) in members.iter().zip(nn::unstack(&ensemble)?) {
        member.forward(&x.select(0, 1)?)?;
        for ((_, alone), (_, stacked)) in member.named_buffers().iter().zip(stacked.named_buffers()) {
            assert_close(&stacked, alone, 1e-6);
        }
    }
    Ok(())
}
