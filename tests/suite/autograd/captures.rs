//! Tensors that a checked function or a custom op captures instead of taking them as inputs.

use super::functions::Custom;
use crate::support::*;
use wengert::ErrorKind::{Autograd, Gradcheck};
use wengert::autograd::{Context, Function, gradcheck_parameters};
use wengert::prelude::*;

/// The square, with a rule that is a thousand times too steep.
const WRONG_SQUARE: Custom = Custom(|_, t| Ok(vec![t[0].square()?]), |_, g| Ok(vec![Some(g[0].mul(1000)?)]));

fn wrong_square(x: &Tensor) -> Result<Tensor> {
    Ok(WRONG_SQUARE.apply([x])?.remove(0))
}

#[test]
fn gradcheck_checks_a_captured_input_in_every_mode() -> Result<()> {
    let (a, b) = (leaf([0.5, 2.0]), leaf([1.5, -1.0]));
    type Use<'a> = &'a dyn Fn(&[Tensor], fn(&Tensor) -> Result<Tensor>) -> Result<Tensor>;
    let uses: [Use; 4] = [
        &|_, square| square(&b)?.add(&a),
        &|t, square| square(&b)?.mul(&t[0]),
        &|t, square| square(&b)?.mul(&t[1])?.add(&t[0]),
        &|t, square| square(&b.flip(0)?.narrow(0, 0, 1)?)?.add(&t[0]),
    ];
    for (function, fast) in uses.into_iter().flat_map(|function| [(function, false), (function, true)]) {
        let options = || GradcheckOptions::new().fast_mode(fast);
        gradcheck_with(|t| function(t, Tensor::square), [&a, &b], options())?;
        gradgradcheck_with(|t| function(t, Tensor::square), [&a, &b], options())?;
        let result = gradcheck_with(|t| function(t, wrong_square), [&a, &b], options());
        assert_refused(result, Gradcheck, &["the captured input 1"]);
    }
    assert_values(&b, [1.5, -1.0]);
    assert!(a.grad().is_none() && b.grad().is_none());
    Ok(())
}

#[test]
fn gradgradcheck_checks_a_captured_input() {
    // The slope is right, but as a constant, so the second derivative is lost.
    let square = Custom(
        |context, t| Ok(vec![t[0].square()?]).inspect(|_| context.save(&t[0])),
        |context, g| Ok(vec![Some(g[0].mul(context.saved(0)?.detach())?.mul(2)?)]),
    );
    let x = leaf([0.5, 2.0]);
    assert!(gradcheck(|_| square.apply([&x]), [&x]).is_ok());
    assert_refused(gradgradcheck(|_| square.apply([&x]), [&x]), Gradcheck, &["captured input 0"]);
}

#[test]
fn gradcheck_refuses_a_captured_input_whose_graph_is_cut() -> Result<()> {
    let x = leaf([0.5, 2.0]);
    assert_refused(gradcheck(|_| x.detach().square(), [&x]), Gradcheck, &["captured input 0", "cut"]);
    let earlier = x.square()?;
    assert_refused(gradcheck(|_| earlier.sin(), [&x]), Gradcheck, &["computed before the check"]);
    Ok(())
}

#[test]
fn a_constant_that_shares_the_memory_of_an_input_stays_constant() -> Result<()> {
    let x = leaf([0.5, 2.0]);
    let constant = x.detach();
    gradcheck(|t| t[0].mul(&constant), [&x])
}

#[test]
fn gradcheck_leaves_buffers_and_other_written_tensors_as_they_were() -> Result<()> {
    let mut norm = nn::BatchNorm1d::new(2)?;
    norm.to(DType::F64)?;
    let (x, calls, before) = (normal_leaf([5, 2], 0), Tensor::new(0), norm.state_dict());
    let forward = |x: &Tensor| calls.add_(1).and_then(|_| norm.forward(x));
    gradcheck(|t| forward(&t[0]), [&x])?;
    gradgradcheck(|t| forward(&t[0]), [&x])?;
    gradcheck(|_| forward(&x), norm.parameters())?;
    gradcheck_parameters(|| forward(&x), norm.named_parameters())?;
    assert!(gradcheck(|t| wrong_square(&forward(&t[0])?), [&x]).is_err());
    assert_eq!((norm.state_dict(), calls), (before, Tensor::new(0)));
    Ok(())
}

#[test]
fn gradcheck_blames_a_cast_to_f32() {
    let x = leaf([0.7, 1.3]);
    let result = gradcheck(|t| t[0].to(DType::F32)?.sin()?.to(DType::F64), [&x]);
    assert_refused(result, Gradcheck, &["`to` at tests/suite/autograd/captures.rs", "casts to f32"]);

    let hidden = Custom(|_, t| Ok(vec![t[0].to(DType::F32)?.to(DType::F64)?]), |_, g| Ok(vec![Some(g[0].clone())]));
    assert_refused(gradcheck(|t| hidden.apply(t), [&x]), Gradcheck, &["rounds inside", "f32"]);
    assert_refused(gradcheck(|t| t[0].sub(0.7)?.relu(), [&x]), Gradcheck, &["kink"]);
}

/// `x @ weight`, for a field `weight` that `view` gives access to.
struct Product {
    weight: Tensor,
    view: fn(&Tensor) -> Result<Tensor>,
}

impl Function for Product {
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let weight = (self.view)(&self.weight)?;
        context.save(&weight);
        Ok(vec![inputs[0].matmul(&weight)?])
    }

    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(gradients[0].matmul(&context.saved(0)?.t()?)?)])
    }
}

#[test]
fn a_function_that_captures_a_tracked_tensor_is_refused() -> Result<()> {
    let (x, weight) = (leaf([[3]]), leaf([[2]]));
    let product = |weight: &Tensor, view| Product { weight: weight.clone(), view };
    for (weight, input) in [(&weight, &x), (&weight.mul(2)?, &x), (&weight, &x.detach())] {
        let in_a_job = |weight: &Tensor| Ok(wengert::par_map([weight, weight], Tensor::copy)?.remove(0));
        for view in [Tensor::t, Tensor::copy, |weight: &Tensor| Ok(weight.clone()), in_a_job] {
            assert_refused(product(weight, view).apply([input]), Autograd, &["[1, 1]", "pass it to `apply`"]);
        }
    }
    assert_values(&no_grad(|| product(&weight, Tensor::t).apply([&x]))?[0], [[6]]);
    assert_values(&grad(&product(&weight, |weight| Ok(weight.detach())).apply([&x])?[0], [&x])?[0], [[2]]);
    assert_values(&grad(&product(&weight.detach(), Tensor::t).apply([&x])?[0], [&x])?[0], [[2]]);
    Ok(())
}

#[test]
fn a_rule_runs_in_the_autocast_scope_of_its_forward() -> Result<()> {
    let (x, weight) = (Tensor::new([[3f32]]).with_grad(), Tensor::new([[2f32]]));
    let product = || Product { weight: weight.clone(), view: Tensor::t }.apply([&x]);
    autocast(DType::BF16, product)?[0].backward()?;
    assert_eq!(x.grad(), Some(weight.clone()));

    let y = Product { weight: Tensor::new([[1.001f32]]), view: Tensor::t }.apply([&x])?;
    assert_eq!(autocast(DType::BF16, || grad(&y[0], [&x]))?, [Tensor::new([[1.001f32]])]);
    Ok(())
}

/// A function whose `forward` takes a gradient through parallel jobs.
struct SlopeOfJobs;

impl Function for SlopeOfJobs {
    fn forward(&self, _: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let total = |x: &Tensor| Tensor::sum_of(wengert::par_map([2, 3], |factor| x.mul(factor))?);
        Ok(vec![wengert::autograd::value_and_grad(total, &inputs[0])?.1])
    }

    fn backward(&self, _: &Context, _: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![None])
    }
}

#[test]
fn tensors_that_forward_makes_in_parallel_jobs_are_no_captures() -> Result<()> {
    // Each call leaves the workers' nodes numbered apart from those of this thread.
    for _ in 0..3 {
        let x = Tensor::new(1.0).with_grad();
        wengert::par_map([(); 8], |()| (0..50).try_fold(x.clone(), |y, _| y.sin()))?;
        assert_eq!(SlopeOfJobs.apply([x])?, [Tensor::new(5.0)]);
    }
    Ok(())
}
