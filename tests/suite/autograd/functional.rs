//! `vjp`, `jvp`, `jacobian`, `hessian` and `hvp`.

use crate::support::*;
use wengert::Complex;
use wengert::ErrorKind;
use wengert::autograd::{hessian, hvp, jacobian, jvp, vjp};
use wengert::prelude::*;

/// `[a b, b², a]` of `[a, b]`, by way of a write to the argument.
fn map(x: &Tensor) -> Result<Tensor> {
    let first = x.narrow(0, 0, 1)?.copy()?;
    Tensor::cat([x.mul_(x.select(0, 1)?)?, first], 0)
}

/// `a² b³` of `[a, b]`.
fn energy(x: &Tensor) -> Result<Tensor> {
    x.select(0, 0)?.square()?.mul(x.select(0, 1)?.pow(3)?)
}

#[test]
fn first_derivatives_are_the_analytic_ones() -> Result<()> {
    let x = Tensor::new([2.0, 3.0]);
    assert_values(&jacobian(map, &x)?, [[3, 2], [0, 6], [1, 0]]);
    let (value, pulled) = vjp(map, &x, &Tensor::new([1.0, 10.0, 100.0]))?;
    assert_values(&value, [6, 9, 2]);
    assert_values(&pulled, [103, 62]);
    assert_values(&jvp(map, &x, &Tensor::new([1.0, 10.0]))?.1, [23, 60, 1]);
    assert_values(&x, [2, 3]);
    assert!(!value.requires_grad() && !pulled.requires_grad());
    Ok(())
}

#[test]
fn second_derivatives_are_the_analytic_ones() -> Result<()> {
    let x = Tensor::new([2.0, 3.0]);
    assert_values(&hessian(energy, &x)?, [[54, 108], [108, 72]]);
    assert_values(&jacobian(|x| jacobian(energy, x), &x)?, [[54, 108], [108, 72]]);
    let (value, product) = hvp(energy, &x, &Tensor::new([1.0, 10.0]))?;
    assert_values(&value, 108);
    assert_values(&product, [1134, 828]);
    Ok(())
}

#[test]
fn shapes_are_the_value_then_the_point() -> Result<()> {
    let x = Tensor::ones([2, 3], DType::F32)?;
    assert_eq!(jacobian(|x| x.sum(0), &x)?.shape(), [3, 2, 3]);
    assert_eq!(jacobian(|x| x.narrow(0, 0, 0), &x)?.shape(), [0, 3, 2, 3]);
    assert_eq!(jacobian(|x| x.exp(), &Tensor::new(0.0))?, Tensor::new(1.0));
    assert_eq!(hessian(|x| x.sum(..), &x)?, Tensor::zeros([2, 3, 2, 3], DType::F32)?);
    Ok(())
}

#[test]
fn a_constant_function_has_derivatives_of_zero() -> Result<()> {
    let (x, constant) = (Tensor::new([1.0, 2.0]), |_: &Tensor| Ok(Tensor::new(5.0)));
    assert_values(&jacobian(constant, &x)?, [0, 0]);
    assert_values(&jvp(constant, &x, &x)?.1, 0);
    assert_values(&hvp(constant, &x, &x)?.1, [0, 0]);
    Ok(())
}

#[test]
fn they_work_under_no_grad_and_store_no_gradient() -> Result<()> {
    let (x, weight) = (leaf([2, 3]), leaf(10));
    let found = no_grad(|| hessian(|x| energy(x)?.mul(&weight), &x))?;
    assert_values(&found, [[540, 1080], [1080, 720]]);
    assert!(!found.requires_grad() && x.grad().is_none() && weight.grad().is_none());
    Ok(())
}

#[test]
fn the_argument_is_told_from_the_same_tensor_captured() -> Result<()> {
    let x = leaf(3);
    let slope = jacobian(|argument| argument.mul(&x), &x)?;
    assert_values(&slope, 3);
    assert_values(&grad(&slope, [&x])?[0], 1);
    Ok(())
}

#[test]
fn they_differentiate_by_the_point_the_vector_and_what_is_captured() -> Result<()> {
    let all = |t: &[Tensor]| {
        let function = |x: &Tensor| x.mul(&t[2])?.sin()?.cumsum(0);
        let total = |x: &Tensor| function(x)?.square()?.sum(..);
        let products = [vjp(function, &t[0], &t[1])?, jvp(function, &t[0], &t[1])?, hvp(total, &t[0], &t[1])?];
        let matrices = [jacobian(function, &t[0])?, hessian(total, &t[0])?];
        Ok(products.into_iter().flat_map(<[Tensor; 2]>::from).chain(matrices).collect::<Vec<_>>())
    };
    for tracked in 0..3 {
        let input = |seed| if seed == tracked { normal_leaf([2], seed) } else { normal_leaf([2], seed).detach() };
        gradcheck(all, [0, 1, 2].map(input))?;
    }
    Ok(())
}

#[test]
fn jvp_of_a_complex_function_is_its_slope_in_that_direction() -> Result<()> {
    let (z, direction) = (Complex::new(1.0, 2.0), Complex::new(3.0, -1.0));
    let (_, slope) = jvp(|z| z.square()?.add(z.conj()?), &Tensor::new(z), &Tensor::new(direction))?;
    assert_values(&slope, 2.0 * z * direction + direction.conj());
    Ok(())
}

#[test]
fn bad_arguments_are_refused() {
    let (x, wrong) = (Tensor::new([2.0, 3.0]), Tensor::new([1.0]));
    assert_refused(vjp(map, &x, &wrong), ErrorKind::Shape, &["vjp", "[1]", "[3]"]);
    assert_refused(jvp(map, &x, &wrong), ErrorKind::Shape, &["jvp", "[1]", "[2]"]);
    assert_refused(hvp(energy, &x, &wrong), ErrorKind::Shape, &["hvp", "[1]", "[2]"]);
    assert_refused(hessian(map, &x), ErrorKind::Shape, &["hessian", "one element"]);
    assert_refused(jacobian(map, &Tensor::new([2, 3])), ErrorKind::DType, &["jacobian", "i32"]);
    assert_refused(jacobian(|x| x.argmax(0), &x), ErrorKind::DType, &["jacobian", "i64"]);
    assert_refused(hessian(|x| x.sum(..)?.mul(Complex::new(0.0, 1.0)), &x), ErrorKind::DType, &["hessian", "complex"]);
}
