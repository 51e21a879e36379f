//! `DataParallel` against one process.

use crate::support::{assert_close, assert_grad, assert_refused, leaf};
use crate::{assert_agreed, ends_the_job, on_ranks};
use std::time::Duration;
use wengert::data::{DataLoader, TensorDataset};
use wengert::distributed::{DataParallel, DataParallelOptions, DistributedSampler, ProcessGroup, RunOptions};
use wengert::prelude::*;
use wengert::{ErrorKind, Generator};

const BATCH: usize = 16;

fn network(seed: usize) -> Result<nn::Sequential> {
    let mut model = Generator::new(seed as u64).scope(|| {
        Result::<_>::Ok(
            nn::Sequential::new()
                .then(nn::Conv2d::new(1, 3, 3)?)
                .then_fn(|x| x.relu()?.max_pool2d(2)?.flatten(1..))
                .then(nn::LayerNorm::new([12])?)
                .then(nn::Linear::new(12, 4)?),
        )
    })?;
    model.to(DType::F64).map(|()| model)
}

fn loader(group: &ProcessGroup) -> Result<DataLoader<(Tensor, Tensor)>> {
    let draw =
        || TensorDataset::new(Tensor::randn([64, 1, 6, 6], DType::F64)?, Tensor::randint(0..4, [64], DType::I64)?);
    Ok(DataLoader::new(Generator::new(1).scope(draw)?, BATCH / group.size())?.sampler(DistributedSampler::new(group)))
}

/// Small buckets, so that there are several.
fn wrap<M: Module>(module: M, group: &ProcessGroup) -> Result<DataParallel<M>> {
    DataParallel::new_with(module, group, DataParallelOptions::new().bucket_bytes(100))
}

fn step(model: &nn::Sequential, optimizer: &mut optim::AdamW, (x, labels): &(Tensor, Tensor)) -> Result<()> {
    optimizer.zero_grad();
    model.forward(x)?.cross_entropy(labels)?.backward()?;
    optimizer.step()
}

fn joined(group: &ProcessGroup, (x, labels): &(Tensor, Tensor)) -> Result<(Tensor, Tensor)> {
    Ok((group.all_gather(x)?.flatten(0..2)?, group.all_gather(labels)?.flatten(..)?))
}

#[test]
fn ranks_end_with_the_weights_of_one_process_on_the_joined_batches() -> Result<()> {
    on_ranks(&[2, 4], |group, _| {
        let (model, alone, loader) = (wrap(network(group.rank())?, group)?, network(0)?, loader(group)?);
        let [mut ours, mut its] = [&*model, &alone].map(|model| optim::AdamW::new(model.parameters(), 0.01).unwrap());
        for batch in [&loader; 10].into_iter().flatten() {
            let batch = batch?;
            step(&model, &mut ours, &batch)?;
            step(&alone, &mut its, &joined(group, &batch)?)?;
        }
        assert_ne!(alone.parameters(), network(0)?.parameters());
        model.parameters().iter().zip(alone.parameters()).try_for_each(|(ours, its)| {
            assert!(ours.sub(its)?.abs()?.max(..)?.item::<f64>()? < 1e-10);
            assert_agreed(group, ours)
        })
    })
}

/// The jobs take an epoch each. Every one of them also repeats all epochs so far, from the start.
#[test]
fn a_run_resumes_with_another_number_of_ranks() -> Result<()> {
    on_ranks(&[2, 4, 1], |group, folder| {
        let (path, loader) = (folder.join("run.safetensors"), loader(group)?);
        let train = |from: Option<StateDict>, epochs: usize| {
            let model = wrap(network(0)?, group)?;
            let mut optimizer = optim::AdamW::new(model.parameters(), 0.01)?;
            wengert::manual_seed(0);
            if let Some(state) = from {
                model.load_state_dict(&state.section("model"))?;
                optimizer.load_state_dict(&state.section("optimizer"))?;
                wengert::set_rng_state(state.get("rng").unwrap())?;
            }
            (0..epochs).flat_map(|_| &loader).try_for_each(|batch| step(&model, &mut optimizer, &batch?))?;
            let mut state = StateDict::from_iter([("rng", wengert::rng_state())]);
            state.insert_section("model", model.state_dict());
            state.insert_section("optimizer", optimizer.state_dict());
            Result::<_>::Ok(state)
        };
        let resumed = train(group.load(&path).ok(), 1)?;
        let unbroken = train(None, 1 + [2, 4, 1].iter().position(|&size| size == group.size()).unwrap())?;
        unbroken.iter().for_each(|(name, tensor)| assert_close(resumed.get(name).unwrap(), tensor, 1e-10));
        group.save(&resumed, &path)
    })
}

#[derive(Module)]
struct Weights(Vec<Tensor>);

fn weights(group: &ProcessGroup) -> Result<DataParallel<Weights>> {
    DataParallel::new_with(
        Weights((0..4).map(|_| leaf([1.0, 2.0])).collect()),
        group,
        DataParallelOptions::new().bucket_bytes(1),
    )
}

#[test]
fn parameters_that_some_or_all_ranks_did_not_use() -> Result<()> {
    on_ranks(&[2], |group, _| {
        let model = weights(group)?;
        let [shared, first, second, never] = &model.0[..] else { unreachable!() };
        shared.mul([first, second][group.rank()])?.mul(2 + 4 * group.rank())?.sum(..)?.backward()?;
        assert_grad(shared, [4, 8]);
        assert_grad(first, [1, 2]);
        assert_grad(second, [3, 6]);
        assert_eq!(never.grad(), None);
        Ok(())
    })
}

#[test]
fn sparse_gradients_are_averaged_by_their_rows() -> Result<()> {
    on_ranks(&[2], |group, _| {
        let table = || nn::Embedding::new_with(5, 1, nn::EmbeddingOptions::new().sparse(true));
        let model = wrap(vec![table()?, table()?], group)?;
        let ids = Tensor::new([&[1, 3, 3][..], &[3]][group.rank()]);
        let own = if group.rank() == 0 { model[1].forward(&ids)? } else { Tensor::new(0f32) };
        model[0].forward(&ids)?.sum(..)?.add(own.sum(..)?)?.backward()?;
        let rows = Tensor::new([1i64, 3]);
        assert_eq!(model[0].weight().sparse_grad(), Some((rows.clone(), Tensor::new([[0.5f32], [1.5]]))));
        assert_eq!(model[1].weight().sparse_grad(), Some((rows, Tensor::new([[0.5f32], [1.0]]))));
        Ok(())
    })
}

#[test]
fn accumulation_skips_the_exchange_until_the_last_pass() -> Result<()> {
    on_ranks(&[2], |group, _| {
        let (model, factor) = (weights(group)?, 2 + 2 * group.rank());
        let pass = |parameter: usize| model.0[parameter].mul(factor)?.sum(..)?.backward();
        // The ranks need not even run the same number of passes.
        model.no_sync(|| (0..=group.rank()).try_for_each(|_| pass(0).and_then(|()| pass(1))))?;
        let handle = model.0[0].grad().unwrap();
        assert_eq!(handle.max(..)?.item::<f64>()?, [2.0, 8.0][group.rank()]);
        pass(0)?;
        assert_close(&handle, &Tensor::new([8, 8]), 0.0);
        assert_grad(&model.0[1], [5, 5]);
        pass(1)?;
        assert_grad(&model.0[1], [8, 8]);
        Ok(())
    })
}

#[test]
fn other_passes_and_frozen_parameters_are_left_alone() -> Result<()> {
    on_ranks(&[2], |group, _| {
        let model = weights(group)?;
        let loss = || model.0[0].mul(&model.0[1])?.mul(1 + 2 * group.rank())?.sum(..);
        if group.rank() == 0 {
            grad(&loss()?, [&model.0[0]])?;
            leaf(1.0).exp()?.backward()?;
        }
        assert_refused(
            loss()?.backward_with(BackwardOptions::new().create_graph(true)),
            ErrorKind::Autograd,
            &["no_sync"],
        );
        model.0[1].requires_grad_(false)?;
        model.0[0].register_hook(|gradient| gradient.neg().map(Some))?;
        loss()?.backward()?;
        assert_eq!(model.0[1].grad(), None);
        assert_grad(&model.0[0], [-2, -4]);
        model.0[1].requires_grad_(true)?;
        loss()?.backward()?;
        assert_grad(&model.0[1], [2, 4]);
        let weights = model.into_inner();
        weights.0[2].mul(group.rank())?.sum(..)?.backward()?;
        assert_grad(&weights.0[2], [group.rank() as f64; 2]);
        Ok(())
    })
}

#[test]
fn buffers_and_mixed_dtypes_stay_equal() -> Result<()> {
    on_ranks(&[3], |group, _| {
        wengert::manual_seed(group.rank() as u64);
        let mut head = nn::Linear::new(3, 2)?;
        head.to(DType::BF16)?;
        let model = nn::Sequential::new().then(nn::BatchNorm1d::new(3)?).then_fn(|x| x.to(DType::BF16)).then(head);
        let model = DataParallel::new(model, group)?;
        let mut optimizer = optim::AdamW::new(model.parameters(), 0.01)?;
        for _ in 0..3 {
            step(
                &model,
                &mut optimizer,
                &(Tensor::randn([5, 3], DType::F32)?, Tensor::randint(0..2, [5], DType::I64)?),
            )?;
        }
        model.state_dict().iter().try_for_each(|(_, tensor)| assert_agreed(group, tensor))
    })
}

/// Rank 0 stops in the middle of its pass until rank 1 has met its first bucket, and then fails.
#[test]
fn buckets_leave_while_backward_is_running_and_a_failed_pass_ends_the_group() -> Result<()> {
    let body = |group: &ProcessGroup, folder: &std::path::Path| {
        let (model, seen) = (weights(group)?, folder.join("seen"));
        if group.rank() > 0 {
            assert_refused(group.barrier(), ErrorKind::Distributed, &["rank 0 is in backward 1 of model 0", "`3`"]);
            return Ok(std::fs::write(seen, "")?);
        }
        let early = model.0[0].mul(&model.0[1])?.mul(&model.0[2])?;
        early.register_hook(move |_| {
            while !seen.exists() {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(Error::new(ErrorKind::Other, "it was seen"))
        })?;
        assert_refused(early.mul(&model.0[3])?.sum(..)?.backward(), ErrorKind::Other, &["it was seen"]);
        Ok(())
    };
    ends_the_job(&["rank 0 cannot go on, because a `backward` failed"], RunOptions::new(), body, |_| Ok(()))
}

#[test]
fn weights_that_move_apart_end_the_job() -> Result<()> {
    let body = |group: &ProcessGroup, _: &std::path::Path| {
        let model = weights(group)?;
        let mut optimizer = optim::Sgd::new(model.parameters(), if group.rank() == 2 { 0.5 } else { 0.1 })?;
        (0..2).try_for_each(|_| model.0[1].sum(..)?.backward().and_then(|()| optimizer.step()))
    };
    ends_the_job(&["`1` has the norm", "on rank 2; give all ranks the same optimizer"], RunOptions::new(), body, |_| {
        Ok(())
    })
}

#[test]
fn a_pass_inside_another_is_refused() -> Result<()> {
    on_ranks(&[2], |group, _| {
        let model = weights(group)?;
        let (outer, inner) = (model.0[0].exp()?, model.0[1].sum(..)?);
        outer.register_hook(move |_| {
            assert_refused(inner.backward(), ErrorKind::Autograd, &["another `backward`"]);
            Ok(None)
        })?;
        outer.sum(..)?.backward()
    })
}

#[test]
fn models_that_differ_are_refused_on_every_rank() -> Result<()> {
    on_ranks(&[3], |group, _| {
        let differs = |odd: Vec<Tensor>, words: &str| {
            let tensors = if group.rank() == 1 { odd } else { vec![leaf([1.0]), leaf([1.0])] };
            let wrapped = DataParallel::new(Weights(tensors), group).map(drop);
            assert_refused(
                wrapped,
                ErrorKind::Distributed,
                &["models differ: where rank 0 has `1`, f64 [1], rank 1 has", words],
            );
        };
        differs(vec![leaf([1.0]), leaf([1.0, 2.0])], "`1`, f64 [2]");
        differs(vec![leaf([1.0]), Tensor::new([1f32]).with_grad()], "`1`, f32 [1]");
        differs(vec![leaf([1.0]), Tensor::new([1.0])], "`1`, untracked f64 [1]");
        differs(vec![leaf([1.0])], "nothing");
        Ok(())
    })
}
