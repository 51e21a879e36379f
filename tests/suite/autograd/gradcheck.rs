//! `gradcheck` and its kin: that they fail when they should, and what they say then.

use crate::support::*;
use std::cell::Cell;
use wengert::Complex;
use wengert::ErrorKind;
use wengert::autograd::gradcheck_parameters;
use wengert::prelude::*;

/// The identity, whose gradient is `factor` times what it should be at the element with this flat position.
fn spoiled(x: &Tensor, position: usize, factor: f64) -> Result<Tensor> {
    let extra = x.zeros_like()?.contiguous()?;
    extra.flatten(..)?.select(0, position)?.fill_(factor - 1.0)?;
    x.add(x.sub(x.detach())?.mul(extra)?)
}

fn modes() -> [GradcheckOptions; 2] {
    [false, true].map(|fast| GradcheckOptions::new().fast_mode(fast))
}

#[test]
fn a_failure_names_the_input_the_element_and_both_values() {
    for options in modes() {
        let function = |t: &[Tensor]| Ok((t[0].sin()?, spoiled(&t[1], 5, 2.0)?));
        let result = gradcheck_with(function, &[leaf(1), leaf([[0; 3]; 2])], options);
        let words = ["gradcheck:", "output 1 at [1, 2]", "input 1 at [1, 2]", "2 by backward", "1 by finite"];
        assert_refused(result, ErrorKind::Gradcheck, &words);
    }
}

#[test]
fn fast_mode_finds_one_wrong_element_among_many_in_few_calls() -> Result<()> {
    let (x, calls) = ([normal_leaf([50, 100], 0)], Cell::new(0));
    let check = |factor| {
        let function = |t: &[Tensor]| {
            calls.set(calls.get() + 1);
            spoiled(&t[0], 1234, factor)?.sin()
        };
        gradcheck_with(function, &x, GradcheckOptions::new().fast_mode(true))
    };
    check(1.0)?;
    assert!(calls.get() <= 3, "{} calls", calls.get());
    assert_refused(check(1.05), ErrorKind::Gradcheck, &["input 0 at [12, 34]"]);
    assert!(calls.get() < 100, "{} calls", calls.get());
    Ok(())
}

#[test]
fn a_jacobian_too_large_to_compare_points_to_fast_mode() {
    assert_refused(gradcheck(|t| t[0].sin(), &[normal_leaf([10_000], 0)]), ErrorKind::Gradcheck, &["`fast_mode`"]);
}

#[test]
fn tolerances_and_the_step_are_adjustable() -> Result<()> {
    let check = |options| gradcheck_with(|t| spoiled(&t[0], 0, 1.01), &[leaf([1])], options);
    assert!(check(GradcheckOptions::new()).is_err());
    check(GradcheckOptions::new().rtol(0.02))?;
    check(GradcheckOptions::new().atol(0.02))?;
    assert_refused(check(GradcheckOptions::new().eps(0.0)), ErrorKind::Gradcheck, &["`eps`"]);
    assert_refused(check(GradcheckOptions::new().atol(-1.0)), ErrorKind::Gradcheck, &["`atol`"]);
    assert!(gradcheck_with(|t| t[0].exp(), &[leaf(0)], GradcheckOptions::new().eps(0.5)).is_err());
    Ok(())
}

#[test]
fn a_missing_conjugate_is_caught() -> Result<()> {
    let z = [Tensor::new([Complex::new(0.5, -1.0)]).with_grad()];
    for options in modes() {
        gradcheck_with(|t| Ok((t[0].square()?, t[0].abs()?)), &z, options.clone())?;
        let wrong = |t: &[Tensor]| t[0].detach().conj()?.add(t[0].sub(t[0].detach())?);
        assert_refused(gradcheck_with(wrong, &z, options), ErrorKind::Gradcheck, &["the imaginary part of input 0"]);
    }
    Ok(())
}

#[test]
fn gradgradcheck_catches_a_rule_that_is_right_only_once() -> Result<()> {
    // The tangent line of the square at the point: its value and slope are right, and it does not bend.
    let tangent = |t: &[Tensor]| t[1].sub(t[1].detach())?.mul(t[1].detach().mul(2)?)?.add(t[1].detach().square()?);
    let inputs = [Tensor::new(0), leaf([3])];
    for options in modes() {
        gradcheck_with(tangent, &inputs, options.clone())?;
        let words = ["gradgradcheck:", "the gradient of input 1 at [0]"];
        assert_refused(gradgradcheck_with(tangent, &inputs, options), ErrorKind::Gradcheck, &words);
    }
    Ok(())
}

#[test]
fn it_says_why_a_check_cannot_work() {
    let refused = |function: fn(&[Tensor]) -> Result<Tensor>, input: Tensor, words: &[&str]| {
        for options in modes() {
            assert_refused(
                gradcheck_with(function, std::slice::from_ref(&input), options),
                ErrorKind::Gradcheck,
                words,
            );
        }
    };
    refused(|t| t[0].sin(), Tensor::new([1.0f32]).with_grad(), &["input 0 is f32", "f64"]);
    refused(|t| t[0].neg(), Tensor::new([1]).with_grad(), &["input 0 is i32"]);
    refused(|t| t[0].to(DType::F32), leaf([1]), &["output 0 is f32"]);
    refused(|t| t[0].sin(), Tensor::new([1.0]), &["no input", "with_grad"]);
    refused(|t| t[0].argmax(0), leaf([1]), &["no float output"]);
    refused(|t| t[0].relu(), leaf([1, 0]), &["input 0 at [1]", "kink"]);
    refused(|t| t[0].floor(), leaf([1]), &["jump"]);
    refused(|t| t[0].sqrt(), leaf([0]), &["not finite"]);
    refused(|t| t[0].detach().sin(), leaf([1]), &["graph is cut"]);
    refused(|t| t[0].index(s![t[0].gt(0)?]), leaf([0, 1]), &["size of the output changes"]);
    assert_refused(gradgradcheck(|t| t[0].sin(), &[Tensor::new(1.0)]), ErrorKind::Gradcheck, &["no input"]);
}

#[test]
fn single_precision_is_checked_once_the_step_is_given() -> Result<()> {
    let options = GradcheckOptions::new().eps(1e-2).atol(1e-3);
    gradcheck_with(|t| t[0].sin(), &[Tensor::new([0.5f32, 2.0]).with_grad()], options)
}

#[test]
fn an_error_of_the_function_keeps_its_own_name() {
    assert_refused(gradcheck(|t| t[0].select(0, 9), &[leaf([1])]), ErrorKind::Index, &["select:"]);
}

#[test]
fn inputs_their_gradients_and_the_generator_are_left_as_they_were() -> Result<()> {
    let (x, captured) = (leaf([0.1, 0.2]), leaf(2));
    x.set_grad(&Tensor::new([7.0, 8.0]))?;
    let (inputs, state) = ([x.clone(), x.expand([3, 2])?.exp()?], wengert::rng_state());
    let function = |t: &[Tensor]| t[0].mul_(&captured)?.mul(&t[1])?.dropout(0.5);
    no_grad(|| gradcheck(function, &inputs))?;
    gradgradcheck(function, &inputs)?;
    assert_values(&x, [0.1, 0.2]);
    assert_grad(&x, [7, 8]);
    assert!(captured.grad().is_none());
    assert_eq!(wengert::rng_state(), state);
    inputs[1].sum(..)?.backward()
}

#[test]
fn parameters_are_named_and_restored_even_after_a_panic() -> Result<()> {
    let (weight, bias, frozen) = (leaf([[0.5, -1.0]]), leaf([0.25]), Tensor::new([[1.0, 2.0]]));
    let parameters = [("weight", &weight), ("frozen", &frozen), ("bias", &bias)];
    gradcheck_parameters(|| frozen.linear(&weight)?.add(&bias)?.tanh(), parameters)?;
    let result = gradcheck_parameters(|| frozen.linear(&weight)?.add(spoiled(&bias, 0, 3.0)?), parameters);
    assert_refused(result, ErrorKind::Gradcheck, &["parameter `bias` at [0]"]);
    let fussy = || if bias.item::<f64>()? == 0.25 { bias.sin() } else { panic!("nudged") };
    assert_eq!(panic_of(|| gradcheck_parameters(fussy, parameters)), "nudged");
    assert_values(&weight, [[0.5, -1.0]]);
    assert_values(&bias, [0.25]);
    assert!(weight.grad().is_none() && weight.is_leaf());
    Ok(())
}
