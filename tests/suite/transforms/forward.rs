//! Forward mode: what carries a tangent, and what it keeps.

use super::normal;
use crate::support::*;
use wengert::autograd::{jacobian, jvp};
use wengert::prelude::*;
use wengert::{ErrorKind, par_map};

fn slope(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    Ok(jvp(function, x, &x.ones_like()?)?.1)
}

#[test]
fn memory_stays_flat_along_a_chain() -> Result<()> {
    alone(|| {
        let (x, weight) = (normal([4096], 0), normal_leaf([4096], 1));
        let chain = |x: &Tensor| (0..300).try_fold(x.clone(), |y, _| y.mul(&weight)?.cumprod(0)?.sin_()?.add(x));
        let peak = peak_of(|| no_grad(|| slope(chain, &x)).map(drop))?;
        assert!(peak < 40 * 4096 * 8, "{peak}");
        Ok(())
    })
}

#[test]
fn a_recorded_tangent_is_freed_with_its_results() -> Result<()> {
    alone(|| {
        let (x, before) = (normal_leaf([4096], 0), Device::Cpu.memory().live);
        assert!(slope(|x| x.exp()?.tanh(), &x)?.requires_grad());
        assert_eq!(Device::Cpu.memory().live, before);
        Ok(())
    })
}

#[test]
fn tangents_stop_where_gradients_do() -> Result<()> {
    let functions: [fn(&Tensor) -> Result<Tensor>; 5] = [
        |x| x.mul(x.detach()),
        |x| x.mul(no_grad(|| x.exp())?),
        |x| x.mul(no_grad(|| x.flip(0)?.narrow(0, 0, 1))?.add(no_grad(|| x.select(0, 0))?)?),
        |x| x.square().and_then(|y| no_grad(|| y.mul_(x)).and(y.detach().add_(x)).and(y.mul(x))),
        |x| x.mul(no_grad(|| slope(|y| y.mul(x)?.square(), x))?),
    ];
    let x = Tensor::new([2.0, 3.0]);
    for function in functions {
        assert_close(&slope(function, &x)?, &jacobian(function, &x)?.sum(1)?, 1e-14);
    }
    Ok(())
}

#[test]
fn a_write_gives_its_tangent_to_older_views() -> Result<()> {
    let function = |x: &Tensor| {
        let square = Tensor::ones([2, 2], DType::F64)?;
        let (columns, gapped) = (square.t()?, Tensor::ones([5], DType::F64)?.index(s![1..;2])?.detach());
        square.diagonal()?.mul_(x)?;
        gapped.narrow(0, 1, 1)?.copy_(&x.prod(..)?)?;
        columns.select(0, 1)?.add(gapped)
    };
    assert_values(&slope(function, &Tensor::new([2.0, 3.0]))?, [0, 6]);
    Ok(())
}

#[test]
fn two_levels_keep_their_perturbations_apart() -> Result<()> {
    let one = Tensor::new(1.0);
    assert_values(&slope(|x| x.mul(slope(|y| x.add(y), &one)?), &one)?, 1);
    assert_values(&slope(|x| x.mul(slope(|y| x.mul(y), x)?), &Tensor::new(3.0))?, 6);
    assert_values(&slope(|x| slope(|x| slope(|x| x.pow(4), x), x), &Tensor::new(2.0))?, 48);
    Ok(())
}

#[test]
fn a_backward_pass_carries_tangents() -> Result<()> {
    let by_grad = |x: &Tensor| {
        let x = x.clone().with_grad();
        Ok(grad(&x.index(s![1..])?.pow(3)?.sum(..)?, [&x])?.remove(0))
    };
    let by_backward = |x: &Tensor| {
        let weight = leaf([1.0, 1.0]);
        (0..2).try_for_each(|_| weight.mul(x)?.square()?.sum(..)?.backward())?;
        Ok(weight.grad().unwrap())
    };
    let x = Tensor::new([2.0, 3.0]);
    assert_values(&slope(by_grad, &x)?, [0, 18]);
    assert_values(&slope(by_backward, &x)?, [16, 24]);
    Ok(())
}

#[test]
fn tangents_follow_par_map_and_no_other_thread() -> Result<()> {
    let x = Tensor::new([2.0, 3.0]);
    assert_values(&slope(|x| Tensor::stack(par_map(x.unbind(0)?, |x| x.square())?, 0), &x)?, [4, 6]);
    let elsewhere = |x: &Tensor| std::thread::scope(|scope| scope.spawn(|| x.square()).join().unwrap());
    assert_refused(slope(elsewhere, &x), ErrorKind::Autograd, &["another thread", "par_map"]);
    Ok(())
}

#[test]
fn the_vectors_that_complete_a_basis_stay_orthogonal_to_the_others() -> Result<()> {
    let null_space = |a: &Tensor| {
        let rest = a.qr_with(QrOptions::new().mode(QrMode::Complete))?.0.narrow(1, 2, 2)?;
        rest.matmul(&rest.t()?)
    };
    let projector = |a: &Tensor| Tensor::eye(4, DType::F64)?.sub(a.matmul(&a.pinv()?)?);
    let (a, direction) = (normal([4, 2], 0), normal([4, 2], 1));
    assert_close(&jvp(null_space, &a, &direction)?.1, &jvp(projector, &a, &direction)?.1, 1e-12);
    Ok(())
}

#[test]
fn jacobians_agree_in_both_directions_and_in_chunks() -> Result<()> {
    let (x, weight) = (normal([3], 0), normal([3, 40], 1));
    let tall = jacobian(|x| x.matmul(&weight)?.tanh(), &x)?;
    assert_close(&tall, &weight.t()?.mul(x.matmul(&weight)?.cosh()?.pow(-2)?.unsqueeze(1)?)?, 1e-14);
    assert!(tall.is_contiguous());
    let through_much = |x: &Tensor| x.unsqueeze(1)?.expand([3, 1 << 22])?.mean(1)?.square();
    assert_close(&jacobian(through_much, &x)?, &x.mul(2)?.diag_embed()?, 1e-12);
    Ok(())
}

#[test]
fn a_zero_tangent_stays_zero_at_an_infinite_derivative() -> Result<()> {
    assert_values(&slope(|x| x.sub(5)?.relu()?.sqrt(), &Tensor::new([4.0, 9.0]))?, [0.0, 0.25]);
    assert_values(&slope(|x| x.pad([1, 0])?.pow(0.5), &Tensor::new([4.0]))?, [0.0, 0.25]);
    assert_values(&slope(Tensor::sqrt, &Tensor::new([0.0]))?, [f64::INFINITY]);

    let signs = Tensor::new([1.0, -1.0, 4.0]);
    let tall = |x: &Tensor| jacobian(|x| signs.mul(x)?.relu()?.sqrt(), x);
    assert_values(&tall(&Tensor::new(4.0))?, [0.25, 0.0, 0.5]);
    assert_values(&wengert::vmap(tall, &Tensor::new([4.0]))?, [[0.25, 0.0, 0.5]]);
    Ok(())
}

#[test]
fn the_tangent_of_a_number_keeps_its_precision() -> Result<()> {
    let (half, scale) = (Tensor::new([0.001, 0.002]).to(DType::F16)?, Tensor::new(1e6f32));
    let (value, tangent) = jvp(|scale| half.mul(scale), &scale, &scale)?;
    assert_eq!(tangent, value);
    Ok(())
}
