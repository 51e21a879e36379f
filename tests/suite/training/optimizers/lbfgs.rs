//! L-BFGS and its line search.

use super::backward;
use crate::support::{assert_close, assert_refused, leaf, panic_of};
use wengert::optim::{Lbfgs, LbfgsOptions, LineSearch};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

fn rosenbrock(x: &Tensor) -> Result<Tensor> {
    let (head, tail) = (x.index(s![..-1])?, x.index(s![1..])?);
    (100.0 * (tail - head.square()?).square()? + (1.0 - head).square()?).sum(..)
}

fn wolfe(lr: f64) -> LbfgsOptions {
    LbfgsOptions::new(lr).line_search(LineSearch::StrongWolfe)
}

#[test]
fn moves_and_calls_follow_pytorch() -> Result<()> {
    for (options, calls, expected) in [
        (LbfgsOptions::new(0.1).max_iter(5), 10, [-1.02508799647, 0.9030621480969, 0.6355748577033]),
        (wolfe(1.0).max_iter(6), 14, [-0.785897765051, 0.5989381514783, 0.3474519070605]),
        (
            wolfe(0.001).max_iter(4).max_eval(20).history_size(2),
            32,
            [-0.8876112580598, 0.8062901083115, 0.6567895492776],
        ),
        (wolfe(50.0).max_iter(4).max_eval(30), 31, [-0.710262201935, 0.5144901185901, 0.2315801429975]),
        (wolfe(50.0).max_iter(4).max_eval(3), 8, [-1.2, 1.0, 0.5]),
    ] {
        for sign in [1.0, -1.0] {
            let (x, mut called) = (leaf([-1.2, 1.0, 0.5]), 0);
            let mut optimizer = Lbfgs::new_with([&x], options.clone().maximize(sign < 0.0))?;
            let mut closure = || {
                called += 1;
                backward(sign * rosenbrock(&x)?)
            };
            assert_close(&optimizer.step_with_closure(&mut closure)?, &Tensor::new(sign * 49.2), 1e-12);
            optimizer.step_with_closure(&mut closure)?;
            assert_close(&x, &Tensor::new(expected), 1e-9);
            assert_eq!(called, calls);
        }
    }
    Ok(())
}

#[test]
fn parameters_of_any_dtype_and_layout_reach_the_minimum() -> Result<()> {
    let strided = Tensor::zeros([2, 2], DType::F32)?.t()?.with_grad();
    let (complex, half) =
        (Tensor::new(Complex::new(1.0, 1.0)).with_grad(), Tensor::zeros([1], DType::F16)?.with_grad());
    let (unused, empty, target) = (leaf(7.0), leaf([0.0; 0]), Tensor::new([[1.0f32, 2.0], [3.0, 4.0]]));
    let mut optimizer = Lbfgs::new_with([&strided, &unused, &complex, &empty, &half], wolfe(1.0))?;
    optimizer.step_with_closure(&mut || {
        let distance = (&complex - Complex::new(-2.0, 3.0)).view_as_real()?.square()?.sum(..)?;
        backward(((&strided - &target).square()? * &target).sum(..)? + distance + (&half - 2).square()?.sum(..)?)
    })?;
    assert_close(&strided, &target, 1e-3);
    assert_close(&complex, &Tensor::new(Complex::new(-2.0, 3.0)), 1e-3);
    assert_close(&half, &Tensor::new([2.0]), 1e-2);
    assert_eq!(unused, Tensor::new(7.0));
    Ok(())
}

#[test]
fn the_search_backs_away_from_a_loss_that_is_not_finite() -> Result<()> {
    let x = leaf(5.0);
    Lbfgs::new_with([&x], wolfe(100.0).max_eval(200))?.step_with_closure(&mut || backward(&x - x.log()?))?;
    assert_close(&x, &Tensor::new(1.0), 1e-4);
    Ok(())
}

#[test]
fn a_step_that_fails_is_undone() -> Result<()> {
    let x = leaf([-1.2, 1.0, 0.5]);
    let mut optimizer = Lbfgs::new_with([&x], LbfgsOptions::new(0.1).max_iter(4))?;
    optimizer.step_with_closure(&mut || backward(rosenbrock(&x)?))?;
    let before = (x.detach().copy()?, optimizer.state_dict());
    let mut spoiled = |spoil: fn(Tensor) -> Result<Tensor>| {
        let mut calls = 0..;
        optimizer.step_with_closure(&mut || {
            let loss = rosenbrock(&x)?;
            if calls.next() < Some(2) { backward(loss) } else { spoil(loss) }
        })
    };
    assert_refused(spoiled(|loss| loss.reshape([2])), ErrorKind::Shape, &["reshape"]);
    assert_refused(spoiled(|loss| backward(loss * f64::NAN)), ErrorKind::Value, &["Lbfgs", "NaN", "undone"]);
    assert_refused(spoiled(|loss| backward(loss)?.expand([2])), ErrorKind::Shape, &["one element"]);
    assert_refused(spoiled(Ok), ErrorKind::Autograd, &["backward"]);
    assert_eq!(panic_of(|| spoiled(|_| panic!("stop"))), "stop");
    assert_refused(optimizer.step(), ErrorKind::Value, &["step_with_closure"]);
    assert_eq!((x.clone(), optimizer.state_dict()), before);
    Ok(())
}

#[test]
fn a_history_that_cannot_be_held_is_refused() -> Result<()> {
    let x = leaf([-1.2, 1.0, 0.5]);
    let mut optimizer = Lbfgs::new_with([&x], wolfe(1.0).max_iter(4).max_eval(20))?;
    optimizer.step_with_closure(&mut || backward(rosenbrock(&x)?))?;
    let mut state = optimizer.state_dict();
    let mut short = Lbfgs::new_with([&x], wolfe(1.0).history_size(2))?;
    assert_refused(short.load_state_dict(&state), ErrorKind::Value, &["3 moves", "history_size is 2"]);
    state.insert("moves", Tensor::new(i64::MAX));
    assert_refused(optimizer.load_state_dict(&state), ErrorKind::Value, &["missing: history.3.step"]);
    Ok(())
}

#[test]
fn bad_options_are_refused_by_name() {
    for (options, name) in [
        (wolfe(-1.0), "learning rate"),
        (wolfe(1.0).max_iter(0), "max_iter"),
        (wolfe(1.0).max_eval(0), "max_eval"),
        (wolfe(1.0).history_size(0), "history_size"),
        (wolfe(1.0).tolerance_grad(f64::NAN), "tolerance_grad"),
    ] {
        assert_refused(Lbfgs::new_with([leaf(0.0)], options), ErrorKind::Value, &[name]);
    }
}

#[test]
fn a_parameter_that_is_frozen_between_steps_stays() -> Result<()> {
    let (model, x) = (nn::Prelu::new(1)?, Tensor::new([-1.0f32]).with_grad());
    let mut optimizer = Lbfgs::new_with([model.weight(), &x], LbfgsOptions::new(0.1).max_iter(3))?;
    let mut loss = || backward((model.forward(&x)?.add(2)?.square()? + x.square()?).sum(..)?);
    optimizer.step_with_closure(&mut loss)?;
    model.requires_grad_(false)?;
    let before = [model.weight(), &x].map(|tensor| tensor.detach().copy().unwrap());
    optimizer.step_with_closure(&mut loss)?;
    assert!(*model.weight() == before[0] && x != before[1]);
    Ok(())
}
