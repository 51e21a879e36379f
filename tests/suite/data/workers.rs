//! A loader's threads.

use crate::support::*;
use std::sync::{Arc, Barrier, mpsc};
use wengert::ErrorKind;
use wengert::data::{DataLoader, from_fn};
use wengert::prelude::*;

#[test]
fn batches_are_made_side_by_side_and_arrive_in_order() -> Result<()> {
    // The first item can be finished only after the second has been, when its worker is on to the fourth.
    let meeting = Barrier::new(2);
    let dataset = from_fn(6, move |index| {
        if index == 0 || index == 3 {
            meeting.wait();
        }
        Ok(index)
    });
    let batches = DataLoader::new(dataset, 1)?.num_workers(2).iter().collect::<Result<Vec<_>>>()?;
    assert_values(&Tensor::cat(batches, 0)?, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn errors_and_panics_take_the_place_of_their_batch() -> Result<()> {
    for workers in 0..4 {
        let dataset = from_fn(8, |index| match index {
            3 => Err(Error::new(ErrorKind::Other, "item 3 is bad")),
            4 => panic!("item {index} is worse"),
            _ => Ok(index),
        });
        let mut batches = DataLoader::new(dataset, 2)?.num_workers(workers).iter();
        assert_values(&batches.next().unwrap()?, [0, 1]);
        assert_refused(batches.next().unwrap(), ErrorKind::Other, &["item 3 is bad"]);
        assert_eq!(panic_of(|| batches.next()), "item 4 is worse");
        assert_values(&batches.next().unwrap()?, [6, 7]);
        assert!(batches.next().is_none());
    }
    Ok(())
}

#[test]
fn workers_stay_a_few_batches_ahead_and_end_with_the_iterator() -> Result<()> {
    for ahead in [1, 2, 5] {
        let (begun, watcher) = mpsc::channel();
        let held = Arc::new(begun);
        let sender = held.clone();
        let dataset = from_fn(1000, move |index| {
            sender.send(index).unwrap();
            Ok(index)
        });
        let mut batches = DataLoader::new(dataset, 1)?.num_workers(3).prefetch_factor(ahead).iter();
        batches.by_ref().take(4).try_for_each(|batch| batch.map(drop))?;
        let mut fetched: Vec<_> = watcher.iter().take(4 + 3 * ahead).collect();
        drop(batches);
        assert_eq!(Arc::strong_count(&held), 1, "a worker still holds the data set");
        fetched.extend(watcher.try_iter());
        fetched.sort();
        assert_eq!(fetched, Vec::from_iter(0..4 + 3 * ahead));
    }
    Ok(())
}

#[test]
fn workers_have_the_grad_mode_of_the_epochs_start() -> Result<()> {
    for workers in [0, 2] {
        let weight = leaf(2.0);
        let loader = DataLoader::new(from_fn(2, move |_| weight.exp()), 1)?.num_workers(workers);
        let (mut tracked, mut untracked) = (loader.iter(), no_grad(|| loader.iter()));
        assert!(no_grad(|| tracked.next()).unwrap()?.requires_grad());
        assert!(!untracked.next().unwrap()?.requires_grad());
    }
    Ok(())
}

#[test]
fn an_epoch_resumes_in_its_middle_without_making_the_start() -> Result<()> {
    for workers in [0, 3] {
        let dataset = from_fn(usize::MAX / 2, |index| Tensor::rand((), DType::F64)?.add(index as f64));
        let loader = DataLoader::new(dataset, 2)?.num_workers(workers);
        let part = |skipped, count| {
            wengert::manual_seed(1);
            Tensor::cat(loader.iter().skip(skipped).take(count).collect::<Result<Vec<_>>>()?, 0)
        };
        assert_eq!(part(4, 5)?, part(0, 9)?.narrow(0, 8, 10)?);
        assert_values(&part(1 << 40, 1)?.floor()?.sub(1i64 << 41)?, [0, 1]);
    }
    let at_once = DataLoader::new(from_fn(usize::MAX, Ok), usize::MAX)?;
    assert_refused(at_once.iter().next().unwrap(), ErrorKind::Value, &["too large"]);
    Ok(())
}
