//! Which items a loader takes, and how it is seeded.

use crate::support::*;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wengert::data::{DataLoader, Dataset, Sampler, from_fn};
use wengert::prelude::*;
use wengert::{ErrorKind, manual_seed, rng_state, set_rng_state};

/// A loader whose items are their indices.
fn counting(len: usize, batch_size: usize) -> Result<DataLoader<Vec<usize>>> {
    DataLoader::new_with_collate(from_fn(len, Ok), batch_size, Ok)
}

fn epoch<B: Send + 'static>(loader: &DataLoader<B>) -> Result<Vec<B>> {
    loader.iter().collect()
}

/// A loader whose items are their indices with random numbers.
fn noisy() -> Result<DataLoader<(Tensor, Tensor)>> {
    DataLoader::new(from_fn(23, Ok).map(|index| Ok((index, Tensor::rand((), DType::F64)?))), 4)
}

#[test]
fn batches_are_the_chunks_of_the_data() -> Result<()> {
    for (len, size) in [(0, 3), (2, 3), (6, 3), (7, 3), (7, 1), (7, usize::MAX)] {
        for (drop_last, workers) in [(false, 0), (true, 0), (false, 2), (true, usize::MAX)] {
            let loader = counting(len, size)?.drop_last(drop_last).num_workers(workers).prefetch_factor(workers);
            let all = Vec::from_iter(0..len);
            let expected = Vec::from_iter(all.chunks(size).filter(|chunk| !drop_last || chunk.len() == size));
            assert_eq!(epoch(&loader)?, expected);
            assert_eq!([loader.len(), loader.iter().len()], [expected.len(); 2]);
        }
    }
    assert_refused(counting(5, 0), ErrorKind::Value, &["DataLoader", "batch size"]);
    Ok(())
}

#[test]
fn each_epoch_has_each_item_once_in_a_new_order() -> Result<()> {
    manual_seed(0);
    let loader = counting(50, 8)?.shuffle(true);
    let [mut first, second] = [epoch(&loader)?.concat(), epoch(&loader)?.concat()];
    assert!(first != second && !first.is_sorted());
    first.sort();
    assert!(first.into_iter().eq(0..50));
    Ok(())
}

#[test]
fn neither_workers_nor_the_loops_own_draws_change_the_batches() -> Result<()> {
    let run = |workers, draws_in_loop| {
        manual_seed(3);
        let loader = noisy()?.shuffle(true).num_workers(workers);
        let batches = loader.iter().inspect(|_| (0..draws_in_loop).for_each(|_| _ = Tensor::rand((), DType::F32)));
        Ok::<_, Error>((batches.collect::<Result<Vec<_>>>()?, rng_state()))
    };
    let alone = run(0, 0)?;
    for workers in [0, 1, 2, 5, 50] {
        assert_eq!(run(workers, 0)?, alone);
        assert_eq!(run(workers, 2)?.0, alone.0);
    }
    Ok(())
}

#[test]
fn random_numbers_repeat_only_from_a_saved_state() -> Result<()> {
    manual_seed(0);
    let loader = noisy()?.num_workers(2);
    let (first, state, second) = (epoch(&loader)?, rng_state(), epoch(&loader)?);
    let noise = Tensor::cat(first.iter().chain(&second).map(|(_, noise)| noise), 0)?.to_vec::<f64>()?;
    assert_eq!(noise.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len(), 46);
    set_rng_state(&state)?;
    assert_eq!(epoch(&noisy()?)?, second);
    Ok(())
}

/// One of three equal shares of a random order.
struct Shard(usize);

impl Sampler for Shard {
    fn indices(&self, len: usize) -> Result<Vec<usize>> {
        let order = Tensor::randperm(len, DType::I64)?.to_vec::<i64>()?;
        Ok(order.chunks_exact(3).map(|three| three[self.0] as usize).collect())
    }

    fn count(&self, len: usize) -> usize {
        len / 3
    }
}

#[test]
fn ranks_with_one_seed_share_out_the_items_and_draw_their_own_noise() -> Result<()> {
    let (mut seen, mut noise) = (HashSet::new(), HashSet::new());
    for rank in 0..3 {
        manual_seed(5);
        let loader = noisy()?.sampler(Shard(rank)).shuffle(rank == 1);
        assert_eq!(loader.len(), 2);
        for (indices, values) in epoch(&loader)? {
            seen.extend(indices.to_vec::<i64>()?);
            noise.extend(values.to_vec::<f64>()?.into_iter().map(f64::to_bits));
        }
    }
    assert_eq!((seen.len(), noise.len()), (21, 21));
    Ok(())
}

#[test]
fn a_faulty_sampler_gives_one_error() -> Result<()> {
    struct Fixed(Vec<usize>);

    impl Sampler for Fixed {
        fn indices(&self, _: usize) -> Result<Vec<usize>> {
            Ok(self.0.clone())
        }
    }

    for (indices, kind, word) in
        [(vec![0], ErrorKind::Value, "`count` is 2"), (vec![0, 2], ErrorKind::Index, "index 2")]
    {
        let mut batches = counting(2, 1)?.sampler(Fixed(indices)).iter();
        assert_refused(batches.next().unwrap(), kind, &["DataLoader", word]);
        assert!(batches.next().is_none());
    }
    Ok(())
}

#[test]
fn each_epoch_sees_the_items_that_have_been_added() -> Result<()> {
    struct Growing(AtomicUsize);

    impl Dataset for Growing {
        type Item = usize;

        fn len(&self) -> usize {
            self.0.load(Relaxed)
        }

        fn get(&self, index: usize) -> Result<usize> {
            Ok(index)
        }
    }

    let dataset = Arc::new(Growing(1.into()));
    let loader = DataLoader::new(dataset.clone(), 2)?;
    let started = loader.iter();
    dataset.0.store(3, Relaxed);
    assert_eq!(started.collect::<Result<Vec<_>>>()?, [Tensor::new([0i64])]);
    assert_eq!(loader.iter().collect::<Result<Vec<_>>>()?, [Tensor::new([0i64, 1]), Tensor::new([2i64])]);
    assert_eq!(loader.len(), 2);
    Ok(())
}

#[test]
fn autocast_around_the_loop_does_not_reach_the_items() -> Result<()> {
    for workers in [0, 1] {
        let products = from_fn(1, |_| Tensor::eye(2, DType::F32).and_then(|x| x.matmul(&x)));
        let loader = DataLoader::new(products, 1)?.num_workers(workers);
        assert_eq!(autocast(DType::BF16, || loader.iter().next().unwrap())?.dtype(), DType::F32);
    }
    Ok(())
}
