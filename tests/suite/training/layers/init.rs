//! `nn::init`.

use super::{assert_normal, assert_uniform};
use crate::support::{assert_close, assert_refused, assert_values};
use wengert::ErrorKind;
use wengert::args::IntoShape;
use wengert::nn::init::{self, Fan, Gain};
use wengert::prelude::*;

fn parameter(shape: impl IntoShape) -> Tensor {
    Tensor::full(shape, 7, DType::F32).unwrap().with_grad()
}

#[test]
fn deviations_follow_the_fans_and_the_gain() -> Result<()> {
    wengert::manual_seed(0);
    // Its fan in is 120 and its fan out 600.
    let weight = parameter([100, 20, 3, 2]);
    assert_uniform(&init::xavier_uniform_(&weight, 2.0)?, 2.0 * f64::sqrt(6.0 / 720.0));
    assert_normal(&init::xavier_normal_(&weight, Gain::Tanh)?, 5.0 / 3.0 * f64::sqrt(2.0 / 720.0));
    assert_uniform(&init::kaiming_uniform_(&weight, Fan::In, Gain::LeakyRelu(5f64.sqrt()))?, 120f64.sqrt().recip());
    assert_normal(&init::kaiming_normal_(&weight, Fan::Out, Gain::Relu)?, f64::sqrt(2.0 / 600.0));
    assert_uniform(&init::uniform_(&weight, 1.0..5.0)?.sub(3)?, 2.0);
    assert_normal(&init::normal_(&weight, 3.0, 0.5)?.sub(3)?, 0.5);
    assert!(weight.requires_grad() && weight.is_leaf());
    Ok(())
}

#[test]
fn a_truncated_normal_is_not_a_clamped_one() -> Result<()> {
    wengert::manual_seed(0);
    let values = parameter([20_000]);
    assert_normal(&init::trunc_normal_(&values, 0.0, 0.02, -2.0..2.0)?, 0.02);
    // Half a normal distribution has a mean of `std · √(2 / π)`.
    init::trunc_normal_(&values, 1.0, 2.0, 1.0..f64::INFINITY)?;
    assert!(values.min(..)?.item::<f64>()? >= 1.0);
    assert_close(&values.mean(..)?, &Tensor::new(1.0 + 2.0 * f64::sqrt(2.0 / std::f64::consts::PI)), 0.01);
    assert_refused(init::trunc_normal_(&values, 0.0, 0.02, 1.0..2.0), ErrorKind::Value, &["6 deviations"]);
    Ok(())
}

#[cfg(feature = "linalg")]
#[test]
fn orthogonal_matrices_have_any_shape_and_no_favoured_sign() -> Result<()> {
    wengert::manual_seed(0);
    let four = Tensor::eye(3, DType::F32)? * 4;
    let tall = init::orthogonal_(&parameter([5, 3]), 2.0)?;
    assert_close(&tall.t()?.matmul(&tall)?, &four, 1e-5);
    let wide = init::orthogonal_(&Tensor::zeros([3, 2, 4], DType::BF16)?, 2.0)?.flatten(1..)?;
    assert_close(&wide.matmul(&wide.t()?)?, &four, 2e-2);
    assert!(init::orthogonal_(&parameter([64, 64]), 1.0)?.diagonal()?.sum(..)?.item::<f64>()?.abs() < 3.0);
    Ok(())
}

#[test]
fn fixed_patterns_replace_every_element() -> Result<()> {
    assert_values(&init::constant_(&parameter([2]), 0.5)?, [0.5, 0.5]);
    assert_values(&init::ones_(&parameter([1]))?.add(init::zeros_(&parameter([1]))?)?, [1.0]);
    assert_values(&init::eye_(&parameter([3, 2]))?, [[1, 0], [0, 1], [0, 0]]);
    assert_values(&init::sparse_(&parameter([10, 3]), 0.25, 1.0)?.eq(0)?.sum(0)?, [3, 3, 3]);

    let conv = nn::Conv2d::new_with(4, 4, [3, 5], nn::Conv2dOptions::new().groups(2).padding([1, 2]).bias(false))?;
    init::dirac_(conv.weight(), 2)?;
    let x = Tensor::randn([4, 5, 5], DType::F32)?;
    assert_close(&conv.forward(&x)?, &x, 1e-5);
    Ok(())
}

#[test]
fn empty_tensors_pass_and_a_refusal_writes_nothing() -> Result<()> {
    init::kaiming_normal_(&parameter([3, 0]), Fan::In, Gain::Relu)?;
    init::dirac_(&parameter([2, 2, 0]), 1)?;
    let (vector, matrix) = (parameter([1]), parameter([1, 1]));
    assert_refused(init::xavier_uniform_(&vector, 1.0), ErrorKind::Shape, &["xavier_uniform_", "[1]"]);
    assert_refused(init::eye_(&vector), ErrorKind::Shape, &["matrix"]);
    assert_refused(init::xavier_normal_(&matrix, f64::NAN), ErrorKind::Value, &["gain"]);
    assert_refused(init::sparse_(&matrix, 2.0, 1.0), ErrorKind::Value, &["sparsity"]);
    assert_values(&vector.add(&matrix)?, [[14.0]]);
    Ok(())
}
