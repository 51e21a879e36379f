//! What the tape holds, and when it lets go.

use super::functions::EXP;
use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wengert::autograd::{Function, checkpoint, hessian};
use wengert::prelude::*;

const LEN: usize = 8192;
const BYTES: usize = LEN * size_of::<f64>();

fn live() -> usize {
    Device::Cpu.memory().live
}

fn sines(x: &Tensor, count: usize) -> Result<Tensor> {
    (0..count).try_fold(x.clone(), |x, _| x.sin())
}

#[test]
fn nothing_leaks() -> Result<()> {
    type Scenario = (&'static str, fn(&Tensor) -> Result<()>);
    let scenarios: [Scenario; 9] = [
        ("no backward", |x| x.exp()?.tanh().map(drop)),
        ("create_graph", |x| x.exp()?.mul(x)?.sum(..)?.backward_with(BackwardOptions::new().create_graph(true))),
        ("a retained gradient that depends on its tensor", |x| {
            let y = x.exp()?;
            y.retain_grad()?;
            y.square()?.sum(..)?.backward_with(BackwardOptions::new().create_graph(true))
        }),
        ("a write into an ancestor", |x| {
            let y = x.exp()?;
            y.copy_(&y.tanh()?.mul(&y)?).map(drop)
        }),
        ("a write into an ancestor's view", |x| {
            let y = x.exp()?;
            let view = y.narrow(0, 0, 100)?;
            view.mul_(y.sum(..)?)?.mul_(&view)?.sum(..).map(drop)
        }),
        ("a saved output of a custom function", |x| EXP.apply(&[x]).map(drop)),
        ("a checkpoint", |x| checkpoint(|t| sines(&t[0], 3)?.mul(x), &[x]).map(drop)),
        ("a failed pass", |x| {
            x.register_hook(|g| g.sum(..).map(Some))?;
            assert!(sines(x, 3)?.sum(..)?.backward().is_err());
            Ok(())
        }),
        ("a functional form", |x| hessian(|y| y.sum(..)?.mul(x)?.exp()?.sum(..), &leaf([0, 0])).map(drop)),
    ];
    alone(|| {
        for (name, scenario) in scenarios {
            let (before, x, token) = (live(), normal_leaf([LEN], 0), Arc::new(()));
            // The leaf's node owns the hook, so the token also tells of leaked nodes that hold no tensor.
            let held = Arc::clone(&token);
            x.register_hook(move |_| Ok(None).inspect(|_| drop(held.clone())))?;
            scenario(&x)?;
            drop(x);
            assert_eq!((live(), Arc::strong_count(&token)), (before, 1), "{name}");
        }
        Ok(())
    })
}

#[test]
fn saved_values_are_freed_as_backward_passes_them() -> Result<()> {
    alone(|| {
        let (x, before) = (normal_leaf([LEN], 0), live());
        let middle = sines(&x, 10)?;
        let at_middle = Arc::new(AtomicUsize::new(0));
        let note = Arc::clone(&at_middle);
        middle.register_hook(move |_| Ok(None).inspect(|_| note.store(live(), Relaxed)))?;
        let loss = sines(&middle, 10)?.sum(..)?;
        drop(middle);
        assert_eq!((live() - before) / BYTES, 19);
        loss.backward()?;
        assert!((at_middle.load(Relaxed) - before) / BYTES <= 11);
        assert_eq!(live() - before, BYTES, "only the gradient is left, though the loss is alive");
        Ok(())
    })
}

#[test]
fn only_what_a_rule_needs_is_saved() -> Result<()> {
    alone(|| {
        let x = normal_leaf([LEN], 0);
        let before = live();
        let linear = (0..10).try_fold(x.clone(), |y, _| y.mul(2)?.add(&x)?.neg())?;
        let unrecorded = no_grad(|| sines(&x, 10))?;
        assert_eq!((live() - before) / BYTES, 2);
        assert_eq!(peak_of(|| linear.add_(&unrecorded)?.mul_(2).map(drop))?, 0);
        Ok(())
    })
}

#[test]
fn a_checkpoint_keeps_its_input_and_recomputes_one_segment_at_a_time() -> Result<()> {
    alone(|| {
        let x = normal_leaf([LEN], 0);
        let before = live();
        let segment = |y: Tensor, _| checkpoint(|t| sines(&t[0].dropout(0.1)?, 8), &[&y]);
        let loss = (0..8).try_fold(x.clone(), segment)?.sum(..)?;
        let kept = (live() - before) / BYTES;
        assert!(kept <= 8, "{kept} tensors are kept");
        let peak = peak_of(|| loss.backward())? / BYTES;
        assert!(peak <= 14, "backward took {peak} more");
        assert_eq!(live() - before, BYTES);
        Ok(())
    })
}

#[test]
fn a_checkpoint_keeps_no_result_of_an_op_that_writes_inside() -> Result<()> {
    type Step = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>);
    let steps: [Step; 7] = [
        ("pad", |x, _| x.pad([1, -1])),
        ("index_fill", |x, at| x.index_fill(0, at, 0.5)),
        ("index_add", |x, at| x.index_add(0, at, &x.narrow(0, 0, 2)?)),
        ("scatter", |x, at| x.scatter(0, at, x.narrow(0, 4, 2)?)),
        ("index_put", |x, at| x.index_put(s![at], 2.0)),
        ("roll", |x, _| x.roll(3, 0)),
        ("a write to a view", |x, _| x.copy().and_then(|y| y.narrow(0, 0, 9)?.neg_().map(|_| y))),
    ];
    alone(|| {
        let (x, at) = (normal_leaf([LEN], 0), Tensor::new([3i64, 700]));
        for (name, step) in steps {
            let function = |t: &[Tensor]| (0..8).try_fold(t[0].clone(), |x, _| step(&x.mul(1.5)?, &at)?.sin());
            let before = live();
            let y = checkpoint(function, &[&x])?;
            assert_eq!((live() - before) / BYTES, 1, "{name}");
            assert_eq!(grad(&y.sum(..)?, [&x])?, grad(&function(std::slice::from_ref(&x))?.sum(..)?, [&x])?, "{name}");
        }
        Ok(())
    })
}

#[test]
fn freed_memory_is_cached_reused_and_given_back() -> Result<()> {
    alone(|| {
        let make = || Tensor::zeros([1 << 20], DType::U8);
        drop(make()?);
        let cached = Device::Cpu.memory().cached;
        assert!(cached >= 1 << 20 && live() == 0);
        let again = make()?;
        assert_eq!((live(), Device::Cpu.memory().cached), (1 << 20, cached - (1 << 20)));
        drop(again);
        Device::Cpu.empty_cache();
        assert_eq!(Device::Cpu.memory().cached, 0);
        Ok(())
    })
}

#[test]
fn a_rule_computes_into_a_gradient_that_nothing_else_holds() -> Result<()> {
    alone(|| {
        let (x, seed) = (normal_leaf([LEN], 0), Tensor::ones([LEN], DType::F64)?);
        let y = x.mul(2)?.mul(3)?.mul(5)?;
        assert_eq!(peak_of(|| y.backward_with(BackwardOptions::new().gradient(&seed)))?, BYTES);
        assert_eq!((x.grad(), &seed), (Some(seed.mul(30)?), &seed.ones_like()?));

        let (a, b) = (x.mul(2)?, x.mul(3)?);
        a.retain_grad()?;
        a.mul(&b)?.add(&a)?.mul(7)?.sum(..)?.backward()?;
        assert_close(&a.grad().unwrap(), &b.add(1)?.mul(7)?, 1e-12);
        assert_close(&x.grad().unwrap(), &x.mul(84)?.add(44)?, 1e-12);
        Ok(())
    })
}

#[test]
fn small_tensors_are_counted_across_threads() -> Result<()> {
    alone(|| {
        let make = || (0..1000).map(|_| Tensor::zeros([100], DType::U8)).collect::<Result<Vec<_>>>();
        let (theirs, ours) = (std::thread::spawn(make).join().unwrap()?, make()?);
        assert_eq!(live(), 200_000);
        std::thread::spawn(|| drop(ours)).join().unwrap();
        drop(theirs);
        assert_eq!(live(), 0);
        assert!(Device::Cpu.memory().peak.abs_diff(200_000) <= 64 << 10);
        Ok(())
    })
}
