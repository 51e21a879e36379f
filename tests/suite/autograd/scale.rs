//! Graphs of any depth run and drop on a small stack.

use super::functions::Custom;
use crate::support::*;
use wengert::autograd::{Function, checkpoint, to_dot};
use wengert::prelude::*;

/// Deep enough that even eight bytes of stack for each node would overflow.
const DEPTH: usize = 40_000;

fn on_a_small_stack(body: fn() -> Result<()>) -> Result<()> {
    alone(|| std::thread::Builder::new().stack_size(256 << 10).spawn(body)?.join().unwrap())
}

fn chain(x: &Tensor, links: usize, link: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    (0..links).try_fold(x.clone(), |y, _| link(&y))
}

#[test]
fn a_long_chain_runs_backward_is_drawn_and_drops() -> Result<()> {
    on_a_small_stack(|| {
        let x = leaf(1);
        let y = chain(&x, DEPTH, |y| y.add(&x))?;
        y.backward()?;
        assert_grad(&x, DEPTH as f64 + 1.0);
        assert_eq!(to_dot(&y).matches("label").count(), DEPTH + 1);
        Ok(())
    })
}

#[test]
fn a_long_chain_of_views_and_writes() -> Result<()> {
    on_a_small_stack(|| {
        let x = leaf([[1, 2], [3, 4]]);
        let y = chain(&x.copy()?, DEPTH / 4, |y| y.select(0, 0)?.neg_().and(y.t()))?;
        y.sum(..)?.backward()?;
        assert_grad(&x, [[1, 1], [1, 1]]);
        Ok(())
    })
}

#[test]
fn a_long_chain_differentiates_twice() -> Result<()> {
    on_a_small_stack(|| {
        let (x, links) = (leaf(1), DEPTH / 4);
        let first = grad_with([chain(&x, links - 1, |y| y.mul(&x))?], [&x], GradOptions::new().create_graph(true))?;
        assert_values(&grad(&first[0], [&x])?[0], (links * (links - 1)) as f64);
        Ok(())
    })
}

#[test]
fn chains_through_hooks_custom_functions_and_checkpoints() -> Result<()> {
    on_a_small_stack(|| {
        let (x, identity) = (leaf([1, 1, 1]), Custom(|_, t| Ok(t.to_vec()), |_, g| Ok(vec![Some(g[0].clone())])));
        let held_by_a_hook = |y: &Tensor| {
            let (next, held) = (leaf(1), y.clone());
            next.register_hook(move |_| Ok(Some(held.clone()))).map(|_| next)
        };
        drop(chain(&x, DEPTH / 4, held_by_a_hook)?);
        let y = chain(&x, DEPTH / 4, |y| Ok(identity.apply(&[y])?.remove(0)))?;
        let y = checkpoint(|t| chain(&t[0], DEPTH / 4, Tensor::abs), &[&y])?;
        chain(&y, DEPTH / 8, |y| checkpoint(|t| t[0].neg()?.abs(), &[y]))?.sum(..)?.backward()?;
        assert_grad(&x, [1, 1, 1]);
        Ok(())
    })
}

#[test]
fn a_graph_with_exponentially_many_paths_is_walked_once() -> Result<()> {
    let x = leaf(1);
    chain(&x, 200, |y| y.add(y))?.backward()?;
    assert_grad(&x, 2f64.powi(200));
    Ok(())
}

#[test]
fn a_thread_local_may_hold_a_long_chain_until_its_thread_ends() -> Result<()> {
    struct Kept(Tensor, std::sync::mpsc::Sender<Result<Tensor>>);

    impl Drop for Kept {
        fn drop(&mut self) {
            _ = self.1.send(checkpoint(|x| x[0].neg(), &[&self.0.detach()]));
        }
    }

    thread_local!(static KEPT: std::cell::Cell<Option<Kept>> = const { std::cell::Cell::new(None) });
    on_a_small_stack(|| {
        let (sender, last_words) = std::sync::mpsc::channel();
        let keeper = std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
            KEPT.set(Some(Kept(chain(&leaf(0), DEPTH, |y| y.add(1))?, sender)));
            // The thread-locals that these touch come later, and so are destroyed first.
            checkpoint(|x| chain(&x[0], 100, Tensor::neg), &[&leaf(0)]).map(drop)
        });
        keeper?.join().unwrap()?;
        assert_values(&last_words.recv().unwrap()?, -(DEPTH as f64));
        Ok(())
    })
}

#[test]
fn deep_graphs_are_still_freed_after_a_destructor_has_panicked() -> Result<()> {
    struct Fragile;

    impl Drop for Fragile {
        fn drop(&mut self) {
            panic!("broken")
        }
    }

    /// The end of a chain whose start holds `held`.
    fn holding(held: impl Send + Sync + 'static) -> Result<Tensor> {
        let start = leaf(1).neg()?;
        start.register_hook(move |_| Ok(Some(&held).and(None)))?;
        chain(&start, 100, Tensor::neg)
    }

    let (end, witness) = (holding(Fragile)?, std::sync::Arc::new(()));
    assert_eq!(panic_of(|| drop(end)), "broken");
    drop(holding(witness.clone())?);
    assert_eq!(std::sync::Arc::strong_count(&witness), 1);
    Ok(())
}
