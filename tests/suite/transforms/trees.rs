//! Tuples, lists and modules as the arguments and results of transforms.

use super::normal;
use crate::support::*;
use wengert::autograd::{hvp, jvp, value_and_grad, vjp, vjp_with_aux};
use wengert::prelude::*;
use wengert::{ErrorKind, vmap};

/// An autoencoder whose two layers share one weight.
#[derive(Clone, Module)]
struct Tied {
    first: nn::Linear,
    second: nn::Linear,
    #[module(buffer)]
    calls: Tensor,
}

impl Tied {
    fn new() -> Result<Self> {
        let (first, mut second) = (nn::Linear::new(3, 3)?, nn::Linear::new(3, 3)?);
        second.set_tensor("weight", first.weight())?;
        let mut tied = Self { first, second, calls: Tensor::new(0.0) };
        tied.to(DType::F64).map(|()| tied)
    }

    fn loss(&self, x: &Tensor) -> Result<Tensor> {
        self.calls.add_(1)?;
        self.second.forward(&self.first.forward(x)?.tanh()?)?.mse_loss(x)
    }
}

#[test]
fn each_tensor_of_a_nested_point_gets_its_own_gradient() -> Result<()> {
    let x = Tensor::new(2.0);
    let point = ([x.clone(), x.clone()], vec![Some(Tensor::new(5.0)), None], Tensor::new(3), 7usize);
    let ((loss, label), ([a, b], rest, count, seven)) = value_and_grad(
        |([a, b], rest, count, _)| {
            Ok((a.mul(b.square()?)?.mul(rest[0].as_ref().unwrap())?.mul(count)?, String::from("aux")))
        },
        &point,
    )?;
    assert_values(&Tensor::stack([&loss, &a, &b, rest[0].as_ref().unwrap()], 0)?, [120, 60, 120, 24]);
    assert_eq!((&label[..], &rest[1], count, seven), ("aux", &None, Tensor::new(0), 7));
    assert!(!loss.requires_grad() && !a.requires_grad());
    Ok(())
}

#[test]
fn the_gradient_of_a_module_keeps_its_ties_and_its_buffers() -> Result<()> {
    let (model, x) = (Tied::new()?, normal([4, 3], 0));
    let (_, gradient) = value_and_grad(|model| model.loss(&x), &model)?;
    assert!(gradient.first.weight().is(gradient.second.weight()) && gradient.calls.is(&model.calls));
    assert_values(&model.calls, 1);
    for (given, wanted) in gradient.parameters().iter().zip(grad(&model.loss(&x)?, model.parameters())?) {
        assert_close(given, &wanted, 1e-14);
    }
    assert!(model.parameters().iter().all(|parameter| parameter.grad().is_none()));
    assert!(gradient.first.weight().requires_grad());
    assert!(!no_grad(|| value_and_grad(|model| model.loss(&x), &model))?.1.first.weight().requires_grad());
    Ok(())
}

#[test]
fn a_module_is_a_direction_for_jvp_and_hvp() -> Result<()> {
    let (model, direction, x) = (Tied::new()?, Tied::new()?, normal([4, 3], 0));
    let gradient = |model: &Tied| Ok(value_and_grad(|model| model.loss(&x), model)?.1);
    let along = |a: &Tied| {
        Tensor::sum_of(a.parameters().iter().zip(direction.parameters()).map(|(a, b)| (a * b).sum(..).unwrap()))
    };
    assert_close(&jvp(|model| model.loss(&x), &model, &direction)?.1, &along(&gradient(&model)?)?, 1e-13);
    let (forward, reverse) = (jvp(gradient, &model, &direction)?.1, hvp(|model| model.loss(&x), &model, &direction)?.1);
    forward.parameters().iter().zip(reverse.parameters()).for_each(|(a, b)| assert_close(a, &b, 1e-13));

    let mut untied = direction.clone();
    untied.second.set_tensor("weight", &normal([3, 3], 1))?;
    assert_refused(jvp(|model| model.loss(&x), &model, &untied), ErrorKind::Value, &["jvp", "tied"]);
    Ok(())
}

#[test]
fn several_outputs_take_a_cotangent_each() -> Result<()> {
    let (x, ones) = (Tensor::new([1.0, 2.0]), Tensor::new([1.0, 1.0]));
    let function = |x: &Tensor| Ok((x.square()?, vec![x.mul(10)?, x.argmax(0)?]));
    assert_values(&vjp(function, &x, &(ones.clone(), vec![ones.clone(), Tensor::new(0)]))?.1, [12, 14]);
    let ((_, aux), pulled) = vjp_with_aux(function, &x, &ones)?;
    assert_eq!((pulled, &aux[0], aux[0].requires_grad()), (Tensor::new([2.0, 4.0]), &Tensor::new([10.0, 20.0]), false));
    assert_refused(vjp(function, &x, &(ones.clone(), vec![])), ErrorKind::Value, &["vjp", "[1, 0]", "[1, 2]"]);
    assert_refused(value_and_grad(|x| x.neg(), &x), ErrorKind::Shape, &["value_and_grad", "one element"]);
    Ok(())
}

#[test]
fn a_step_on_other_parameters_is_differentiated_through() -> Result<()> {
    let (model, x) = (Tied::new()?, normal([4, 3], 0));
    let after_a_step = |t: &[Tensor]| {
        let start = model.with_parameters(t)?;
        let gradients = value_and_grad(|model| model.loss(&x), &start)?.1.parameters();
        start.with_parameters(t.iter().zip(gradients).map(|(parameter, gradient)| parameter - gradient * 0.3))?.loss(&x)
    };
    gradcheck_with(after_a_step, model.parameters(), GradcheckOptions::new().check_forward(true))?;
    let refused = |tensors: &[Tensor]| model.with_parameters(tensors).map(drop);
    assert_refused(refused(&[]), ErrorKind::Value, &["0 tensors for 3 parameters"]);
    assert_refused(refused(&[x.clone(), x.clone(), x]), ErrorKind::Shape, &["`first.weight`", "[4, 3]"]);
    Ok(())
}

#[test]
fn a_stack_runs_and_trains_as_its_members_do() -> Result<()> {
    let (members, x) = ([Tied::new()?, Tied::new()?], normal([4, 3], 0));
    let stacked = nn::stack(&members)?;
    assert!(stacked.first.weight().is(stacked.second.weight()));
    vmap(|member| member.loss(&x), &stacked)?.sum(..)?.backward()?;
    optim::Sgd::new(stacked.parameters(), 0.5)?.step()?;
    for (member, trained) in members.iter().zip(nn::unstack(&stacked)?) {
        member.loss(&x)?.backward()?;
        optim::Sgd::new(member.parameters(), 0.5)?.step()?;
        assert_close(trained.first.weight(), member.first.weight(), 1e-14);
        assert_eq!(trained.calls, member.calls);
    }
    let unlike = [nn::Linear::new(3, 2)?, nn::Linear::new(3, 4)?];
    assert_refused(nn::stack(&unlike), ErrorKind::Value, &["nn::stack", "module 1"]);
    assert_refused(nn::stack(&unlike[..0]), ErrorKind::Value, &["no module"]);
    assert_refused(nn::unstack(&nn::BatchNorm1d::new(2)?), ErrorKind::Shape, &["first dim"]);
    Ok(())
}
