//! Activation checkpoints give the gradients that there would be without them. `memory` has what they save.

use super::functions::EXP;
use crate::support::*;
use wengert::ErrorKind;
use wengert::autograd::{Function, checkpoint};
use wengert::prelude::*;

fn block(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.matmul(weight)?.tanh()?.dropout(0.3)?.sin()?.matmul(&weight.t()?)?.softmax(1)
}

fn operands() -> [Tensor; 2] {
    wengert::manual_seed(1);
    [normal_leaf([4, 3], 0), normal_leaf([3, 5], 1)]
}

/// The gradients of the input and the weight, with no checkpoint.
fn expected() -> Result<Vec<Tensor>> {
    let [x, weight] = operands();
    grad(&block(&x, &weight)?.square()?.sum(..)?, [&x, &weight])
}

#[test]
fn dropout_is_replayed_and_captured_parameters_are_reached() -> Result<()> {
    let (expected, state) = (expected()?, wengert::rng_state());
    let [x, weight] = operands();
    let loss = checkpoint(|t| block(&t[0], &weight), &[&x])?.square()?.sum(..)?;
    assert_eq!(grad_with([&loss], [&x, &weight], GradOptions::new().retain_graph(true))?, expected);
    assert!(weight.grad().is_none());
    loss.backward()?;
    assert_eq!([x.grad().unwrap(), weight.grad().unwrap()], expected[..]);
    assert_eq!(wengert::rng_state(), state);
    assert_refused(loss.backward(), ErrorKind::Autograd, &["retain_graph"]);
    Ok(())
}

#[test]
fn parameters_are_reached_when_no_input_is_tracked() -> Result<()> {
    let expected = expected()?;
    let [x, weight] = operands();
    checkpoint(|t| block(&t[0], &weight), &[&x.detach()])?.square()?.sum(..)?.backward()?;
    assert_eq!(weight.grad().unwrap(), expected[1]);
    Ok(())
}

#[test]
fn later_writes_to_inputs_captured_tensors_and_the_result_are_not_seen() -> Result<()> {
    let expected = expected()?;
    let [x, weight] = operands();
    let y = checkpoint(|t| block(&t[0], &weight), &[&x])?;
    let loss = y.square()?.sum(..)?;
    no_grad(|| [&x, &weight, &y].into_iter().try_for_each(|tensor| tensor.add_(1).map(drop)))?;
    assert_eq!(grad(&loss, [&x, &weight])?, expected);
    Ok(())
}

#[test]
fn buffers_are_updated_once_and_read_as_they_were() -> Result<()> {
    let (x, running) = (leaf([0, 0, 0]), Tensor::new([1.0, 2.0, 3.0]));
    let function = |t: &[Tensor]| {
        let before = t[0].exp()?.mul(running.square()?)?;
        no_grad(|| running.mul_(2)?.add_(t[0].exp()?))?;
        before.mul(running.neg()?)
    };
    checkpoint(function, &[&x])?.sum(..)?.backward()?;
    assert_values(&running, [3, 5, 7]);
    assert_grad(&x, [-3, -20, -63]);
    Ok(())
}

#[test]
fn nested_and_chained_checkpoints_differentiate_twice() -> Result<()> {
    let function = |t: &[Tensor]| {
        let inner = |x: &Tensor| checkpoint(|x| block(&x[0], &t[1]), &[x]);
        inner(&checkpoint(|x| inner(&x[0].sin()?)?.exp(), &[&t[0]])?)
    };
    let options = GradcheckOptions::new().fast_mode(true);
    gradcheck_with(function, operands(), options.clone())?;
    gradgradcheck_with(function, operands(), options)
}

#[test]
fn the_function_may_hold_custom_ops_gradients_and_several_results() -> Result<()> {
    let function = |t: &[Tensor]| {
        let y = EXP.apply(&[&t[0].sin()?])?.remove(0);
        let slope = grad_with([y.square()?.sum(..)?], t, GradOptions::new().create_graph(true))?.remove(0);
        Ok((slope.tanh()?, y))
    };
    gradcheck(|t| checkpoint(function, &[&t[0]]), &[normal_leaf([3], 0)])
}

#[test]
fn a_failure_inside_leaves_the_thread_as_it_was() -> Result<()> {
    let x = leaf([1, 2, 3]);
    assert_refused(checkpoint(|t| t[0].exp()?.select(0, 9), &[&x]), ErrorKind::Index, &["select"]);
    assert_eq!(panic_of(|| checkpoint::<()>(|_| panic!("inside"), &[&x])), "inside");
    assert!(!no_grad(|| checkpoint(|t| t[0].exp(), &[&x]))?.requires_grad());
    checkpoint(|t| t[0].square()?.square(), &[&x])?.sum(..)?.backward()?;
    assert_grad(&x, [4, 32, 108]);
    Ok(())
}
