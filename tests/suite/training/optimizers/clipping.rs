//! Clipping by norm and by value.

use crate::support::{assert_close, assert_grad, assert_refused, assert_values, leaf};
use wengert::args::TensorData;
use wengert::optim::{ClipOptions, clip_grad_norm_, clip_grad_norm_with_, clip_grad_value_};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

fn with_gradient(gradient: impl TensorData, dtype: DType) -> Result<Tensor> {
    let gradient = Tensor::new(gradient).to(dtype)?;
    let parameter = gradient.zeros_like()?.with_grad();
    parameter.set_grad(&gradient).map(|()| parameter)
}

#[test]
fn every_norm_follows_pytorch() -> Result<()> {
    for (p, norm, first) in [
        (2.0, 6.264982043071, 0.03990433785396),
        (1.0, 11.5, 0.02173912854442),
        (3.5, 5.281965212433, 0.04733085937042),
        (f64::INFINITY, 5.0, 0.04999999),
        (0.5, 50.26014715853, 0.004974119837679),
        (0.0, 2.0, 0.1249999375),
        (-1.0, 0.2479338842975, 1.0),
        (f64::NEG_INFINITY, 0.5, 0.499999000002),
    ] {
        let a = with_gradient([[1.0, -2.0], [3.0, 0.5]], DType::F64)?;
        let b = with_gradient([Complex::new(3.0, -4.0)], DType::ComplexF64)?;
        let (unused, empty) = (leaf(9.0), with_gradient([0.0; 0], DType::F32)?);
        let found = clip_grad_norm_with_([&a, &unused, &b, &empty, &a], 0.25, ClipOptions::new().norm_type(p))?;
        assert_close(&found, &Tensor::new(norm), 1e-12);
        assert_grad(&a, [[first, -2.0 * first], [3.0 * first, 0.5 * first]]);
        assert_grad(&b, [Complex::new(3.0, -4.0) * first]);
    }
    Ok(())
}

#[test]
fn small_or_absent_gradients_are_left_alone() -> Result<()> {
    let x = with_gradient([3.0, 4.0], DType::F32)?;
    for limit in [5.1, f64::INFINITY] {
        assert_eq!(clip_grad_norm_([&x], limit)?, Tensor::new(5.0f32));
        assert_grad(&x, [3.0, 4.0]);
    }
    assert_eq!(clip_grad_norm_([leaf(1.0)], 1.0)?, Tensor::new(0.0f32));
    assert_eq!(clip_grad_norm_([with_gradient([0.0; 3], DType::F32)?], 0.0)?, Tensor::new(0.0f32));
    Ok(())
}

#[test]
fn no_power_overflows_or_vanishes() -> Result<()> {
    let sizes =
        [(DType::F16, 60000.0), (DType::BF16, 1e30), (DType::F32, 1e30), (DType::F32, 1e-30), (DType::F64, 1e300)];
    for (dtype, size) in sizes {
        for p in [1.0, 2.0, 40.0] {
            let (x, growth) = (with_gradient([size; 16], dtype)?, 16f64.powf(1.0 / p));
            let norm = clip_grad_norm_with_([&x], 1.0, ClipOptions::new().norm_type(p))?;
            assert_close(&(norm / size), &Tensor::new(growth), 1e-2);
            let clipped = x.grad().unwrap().to(DType::F64)?;
            assert_close(&(clipped / f64::min(size, 1.0 / growth)), &Tensor::new([1.0; 16]), 1e-2);
        }
    }
    Ok(())
}

#[test]
fn a_norm_that_is_not_finite_is_returned_or_refused() -> Result<()> {
    for bad in [f64::NAN, f64::INFINITY] {
        let (x, y) = (with_gradient([1.0, 2.0], DType::F32)?, with_gradient([bad], DType::F32)?);
        let strict = ClipOptions::new().error_if_nonfinite(true);
        assert_refused(clip_grad_norm_with_([&x, &y], 1.0, strict), ErrorKind::Value, &[&bad.to_string()]);
        assert_grad(&x, [1.0, 2.0]);

        assert_values(&clip_grad_norm_([&x, &y], 1.0)?, bad);
        assert_grad(&x, [1.0 / bad; 2]);
    }
    Ok(())
}

#[test]
fn values_are_clipped_one_by_one() -> Result<()> {
    let x = with_gradient([-3.0, 0.25, f64::INFINITY, f64::NAN], DType::F16)?;
    clip_grad_value_([&x, &leaf(0.0)], 0.5)?;
    assert_grad(&x, [-0.5, 0.25, 0.5, f64::NAN]);
    Ok(())
}

#[test]
fn a_refusal_clips_nothing() -> Result<()> {
    let x = with_gradient([5.0], DType::F32)?;
    let (complex, integer) = (with_gradient([5.0], DType::ComplexF32)?, with_gradient([5], DType::I32)?);
    assert_refused(clip_grad_value_([&x, &complex], 1.0), ErrorKind::DType, &["clip_grad_value_", "parameter 1"]);
    assert_refused(clip_grad_norm_([&x, &integer], 1.0), ErrorKind::DType, &["clip_grad_norm_:", "parameter 1"]);
    for limit in [-1.0, f64::NAN] {
        assert_refused(clip_grad_value_([&x], limit), ErrorKind::Value, &["at least 0"]);
        assert_refused(clip_grad_norm_([&x], limit), ErrorKind::Value, &["at least 0"]);
    }
    let no_norm = ClipOptions::new().norm_type(f64::NAN);
    assert_refused(clip_grad_norm_with_([&x], 1.0, no_norm), ErrorKind::Value, &["norm_type"]);
    assert_grad(&x, [5.0]);
    Ok(())
}
