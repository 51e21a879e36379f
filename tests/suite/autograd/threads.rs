//! Threads share tensors and run backward at once, with no deadlock and no lost update.

use crate::support::*;
use rayon::prelude::*;
use std::sync::Barrier;
use wengert::prelude::*;

const THREADS: usize = 4;
/// Enough elements for a kernel to be split among threads.
const LARGE: usize = 70_000;

/// Runs `body` on several threads that start together, and gives their results.
fn together<T: Send>(body: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, body) = (&Barrier::new(THREADS), &body);
    std::thread::scope(|scope| {
        let spawn = |thread| scope.spawn(move || (start.wait(), body(thread)).1);
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn repeat_together(times: usize, body: impl Fn(usize) -> Result<Tensor> + Sync) -> Result<()> {
    together(|thread| (0..times).try_for_each(|_| body(thread).map(drop))).into_iter().collect()
}

#[test]
fn gradients_of_a_shared_leaf_all_arrive() -> Result<()> {
    let x = leaf([1, 2, 3]);
    repeat_together(200, |_| x.square()?.sum(..)?.backward().map(|()| x.clone()))?;
    assert_grad(&x, [1600, 3200, 4800]);
    Ok(())
}

#[test]
fn a_retained_graph_is_shared_and_a_plain_one_is_spent_at_most_once() -> Result<()> {
    let x = leaf([1, 2, 3]);
    let loss = wengert::autograd::checkpoint(|t| t[0].neg()?.square()?.sum(..), &[&x])?;
    repeat_together(50, |_| loss.backward_with(BackwardOptions::new().retain_graph(true)).map(|()| x.clone()))?;
    assert_eq!(together(|_| loss.backward()).iter().filter(|result| result.is_ok()).count(), 1);
    assert_grad(&x, [402, 804, 1206]);
    Ok(())
}

#[test]
fn recorded_writes_to_one_buffer_lose_neither_values_nor_history() -> Result<()> {
    let (x, buffer) = (leaf(1), Tensor::zeros([THREADS + 1], DType::F64)?);
    repeat_together(100, |thread| {
        buffer.select(0, thread)?.add_(&x)?;
        buffer.index_put_with_(s![Tensor::new([-1])], &x, IndexPutOptions::new().accumulate(true))
    })?;
    assert_values(&buffer, [100, 100, 100, 100, 400]);
    buffer.sum(..)?.backward()?;
    assert_grad(&x, 800);
    Ok(())
}

#[test]
fn writes_in_opposite_directions_do_not_deadlock_and_are_never_seen_half_done() -> Result<()> {
    let pair = [Tensor::zeros([LARGE], DType::I32)?, Tensor::ones([LARGE], DType::I32)?];
    repeat_together(20, |thread| {
        let seen = pair[thread % 2].add_(&pair[1 - thread % 2])?.copy()?;
        assert_eq!(seen.min(..)?, seen.max(..)?);
        Ok(seen)
    })
}

#[test]
fn rayon_workers_keep_their_own_grad_mode_around_large_kernels() -> Result<()> {
    let (x, counter) = (Tensor::ones([LARGE], DType::F32)?.with_grad(), Tensor::zeros([LARGE], DType::F32)?);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap();
    let job = |job: usize| match job % 2 {
        0 => no_grad(|| counter.add_(x.square()?).map(drop)),
        _ => x.square()?.sum(..)?.backward(),
    };
    pool.install(|| (0..32).into_par_iter().try_for_each(job))?;
    assert_eq!(counter, x.detach().full_like(16)?);
    assert_eq!(x.grad(), Some(x.detach().full_like(32)?));
    Ok(())
}

#[test]
fn grad_mode_is_per_thread_and_a_graph_may_span_threads() -> Result<()> {
    let x = leaf(3);
    let parts = no_grad(|| together(|thread| x.mul(thread as f64)?.square()));
    Tensor::sum_of(parts.into_iter().collect::<Result<Vec<_>>>()?)?.backward()?;
    assert_grad(&x, 84);
    Ok(())
}
