//! Custom functions and hooks under the transforms.

use super::{looped, normal};
use crate::support::*;
use wengert::autograd::{Context, Function, hessian, jacobian, jvp, value_and_grad};
use wengert::prelude::*;
use wengert::{ErrorKind, vmap};

/// `x³`, whose forward reads its values, and whose tangent is its transposed backward.
struct Cube;

impl Function for Cube {
    fn forward(&self, context: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
        if context.needs_grad(0) {
            context.save(&x[0]);
        }
        Ok(vec![Tensor::from_vec(x[0].to_vec::<f64>()?.iter().map(|x| x.powi(3)).collect(), x[0].shape())?])
    }

    fn backward(&self, context: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(g[0].mul(context.saved(0)?.square()?)?.mul(3)?)])
    }
}

fn cube(x: &Tensor) -> Result<Tensor> {
    Ok(Cube.apply([x])?.remove(0))
}

/// `2 x`, with a backward in plain Rust, and with this factor in its `jvp` if it has one.
struct Double(Option<f64>);

impl Function for Double {
    fn forward(&self, _: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![x[0].mul(2)?])
    }

    fn backward(&self, _: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(Tensor::from_vec(g[0].to_vec::<f64>()?.iter().map(|g| 2.0 * g).collect(), g[0].shape())?)])
    }

    fn jvp(&self, context: &Context, tangents: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        self.0.map_or_else(|| Opaque.jvp(context, tangents), |factor| Ok(vec![Some(tangents[0].mul(factor)?)]))
    }
}

/// [`Double`] with the provided `jvp`.
struct Opaque;

impl Function for Opaque {
    fn forward(&self, context: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
        Double(None).forward(context, x)
    }

    fn backward(&self, context: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Double(None).backward(context, g)
    }
}

/// `x` times a factor that forward saves: its cosine, or random numbers.
struct Scaled(fn(&Tensor) -> Result<Tensor>);

impl Function for Scaled {
    fn forward(&self, context: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
        let factor = self.0(&x[0])?;
        context.save(&factor);
        Ok(vec![x[0].mul(factor)?])
    }

    fn backward(&self, context: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(g[0].mul(context.saved(0)?)?)])
    }
}

fn slope(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    Ok(jvp(function, x, &x.ones_like()?)?.1)
}

fn gradient(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    Ok(value_and_grad(|x| function(x)?.sum(..), x)?.1)
}

#[test]
fn a_function_works_under_every_transform_with_its_backward_alone() -> Result<()> {
    let x = normal([3, 2], 0);
    let (first, second) = (x.square()?.mul(3)?, x.mul(6)?);
    assert_close(&vmap(cube, &x)?, &x.pow(3)?, 1e-14);
    for given in
        [slope(cube, &x), vmap(|x| slope(cube, x), &x), slope(|x| vmap(cube, x), &x), vmap(|x| gradient(cube, x), &x)]
    {
        assert_close(&given?, &first, 1e-14);
    }
    for given in [
        slope(|x| slope(cube, x), &x),
        slope(|x| gradient(cube, x), &x),
        gradient(|x| slope(cube, x), &x),
        vmap(|x| slope(|x| gradient(cube, x), x), &x),
        gradient(|x| vmap(|x| vmap(|x| gradient(cube, x), x), x), &x),
        vmap(|x| hessian(|x| cube(x)?.sum(..), x)?.diagonal(), &x),
    ] {
        assert_close(&given?, &second, 1e-14);
    }
    Ok(())
}

#[test]
fn a_backward_that_reads_values_needs_a_jvp_but_serves_jacobians() -> Result<()> {
    let x = leaf([1.0]);
    let double = |factor| move |x: &Tensor| Double(factor).apply([x])?[0].expand([5]);
    assert_refused(slope(double(None), &x), ErrorKind::Autograd, &["implement `Function::jvp`"]);
    assert_values(&slope(double(Some(2.0)), &x)?, [2; 5]);
    assert_values(&jacobian(double(None), &x)?, [[2]; 5]);

    let check = |factor, fast_mode| {
        gradcheck_with(
            |t| double(Some(factor))(&t[0]),
            [&x],
            GradcheckOptions::new().check_forward(true).fast_mode(fast_mode),
        )
    };
    check(2.0, false).and(check(2.0, true))?;
    assert_refused(
        check(3.0, false),
        ErrorKind::Gradcheck,
        &["output 0 at [0] by input 0 at [0] is 3 by forward mode"],
    );
    assert_refused(check(3.0, true), ErrorKind::Gradcheck, &["random direction", "by forward mode"]);
    Ok(())
}

#[test]
fn a_second_derivative_through_an_intermediate_is_refused() {
    let (x, function) = (normal([2], 0), |x: &Tensor| Ok(Scaled(Tensor::cos).apply([x])?.remove(0)));
    for given in
        [slope(|x| slope(function, x), &x), slope(|x| gradient(function, x), &x), gradient(|x| slope(function, x), &x)]
    {
        assert_refused(given, ErrorKind::Autograd, &["second derivative", "neither an input nor an output"]);
    }
}

#[test]
fn a_function_draws_for_each_sample_and_backward_sees_those_draws() -> Result<()> {
    let (ones, noisy) =
        (Tensor::ones([2, 2, 3], DType::F64)?, |x: &Tensor| Ok(Scaled(Tensor::randn_like).apply([x])?.remove(0)));
    let of_sample = |x: &Tensor| value_and_grad(|x| noisy(x).and_then(|y| Ok((y.sum(..)?, y))), x);
    let ((_, values), gradients) = vmap(|x| vmap(of_sample, x), &ones)?;
    assert_eq!((&gradients, values.unique()?.numel()), (&values, 12));
    assert_eq!(vmap(|_| noisy(&Tensor::new([1.0])), &ones)?.unique()?.numel(), 2);
    Ok(())
}

#[test]
fn a_function_that_holds_a_transformed_tensor_is_refused() {
    struct Holding(Tensor);

    impl Function for Holding {
        fn forward(&self, _: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
            Ok(vec![x[0].mul(&self.0)?])
        }

        fn backward(&self, _: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(g[0].mul(&self.0)?)])
        }
    }
    let function = |x: &Tensor| Ok(Holding(x.clone()).apply([x])?.remove(0));
    assert_refused(slope(function, &normal([2], 0)), ErrorKind::Autograd, &["custom function that holds it"]);
    assert_refused(vmap(function, &normal([2], 0)), ErrorKind::Value, &["custom function that holds it"]);
}

#[test]
fn a_hook_sees_each_row_of_a_jacobian() -> Result<()> {
    let clipped = |x: &Tensor| {
        let y = x.mul(1)?;
        y.register_hook(|g| g.clamp_max(g.max(..)?.item::<f64>()?.min(3.0)).map(Some))?;
        y.mul(Tensor::arange(1..6, DType::F64)?)
    };
    let expected = looped(|row| row.clamp_max(3), &Tensor::arange(1..6, DType::F64)?)?;
    assert_eq!(jacobian(clipped, &Tensor::new(1.0))?, expected);
    Ok(())
}

/// Multiplies by noise from a generator of its own.
struct Noise(wengert::Generator);

impl Function for Noise {
    fn forward(&self, context: &mut Context, x: &[Tensor]) -> Result<Vec<Tensor>> {
        let noise = self.0.scope(|| x[0].rand_like())?;
        context.save(&noise);
        Ok(vec![x[0].mul(noise)?])
    }

    fn backward(&self, context: &Context, g: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(g[0].mul(context.saved(0)?)?)])
    }
}

#[test]
fn a_forward_that_does_not_repeat_has_no_gradient_under_vmap() -> Result<()> {
    let noisy = |x: &Tensor| Ok(Noise(wengert::Generator::new(1)).apply([x])?.remove(0));
    let (ones, one) = (Tensor::ones([3], DType::F64)?, Tensor::new(1.0));
    assert_refused(vmap(|x| value_and_grad(noisy, x), &ones), ErrorKind::Autograd, &["another result"]);
    assert_eq!(vmap(|_| noisy(&one), &ones)?.unique()?.numel(), 3);
    Ok(())
}
