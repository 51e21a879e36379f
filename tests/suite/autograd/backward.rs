//! `backward`, `grad`, grad mode and what is tracked.

use crate::support::*;
use wengert::ErrorKind;
use wengert::prelude::*;
use wengert::{Complex, is_grad_enabled};

#[test]
fn gradients_add_up_over_uses_and_over_passes() -> Result<()> {
    let x = leaf([1, 2]);
    (&x * &x + &x).sum(..)?.backward()?;
    let handle = x.grad().unwrap();
    assert_values(&handle, [3, 5]);
    x.mul(10)?.sum(..)?.backward()?;
    assert_grad(&x, [13, 15]);
    assert_values(&handle, [13, 15]);
    x.zero_grad();
    assert!(x.grad().is_none());
    Ok(())
}

#[test]
fn a_gradient_is_summed_over_broadcast_dims_and_cast_to_its_leaf() -> Result<()> {
    let (column, row, number) = (Tensor::new([[1.0f32], [2.0]]).with_grad(), leaf([1, 10, 100]), leaf(1));
    (&column * &row * &number).sum(..)?.backward()?;
    assert_eq!(column.grad(), Some(Tensor::new([[111.0f32], [111.0]])));
    assert_grad(&row, [3, 3, 3]);
    assert_grad(&number, 333);
    Ok(())
}

#[test]
fn stored_gradients_share_memory_with_nothing() -> Result<()> {
    let (a, b, seed) = (leaf([1, 2]), leaf([3, 4]), Tensor::new([1.0, 1.0]));
    (&a + &b).backward_with(BackwardOptions::new().gradient(&seed))?;
    a.grad().unwrap().mul_(5)?;
    a.sum(..)?.backward()?;
    assert_grad(&a, [6, 6]);
    assert_grad(&b, [1, 1]);
    assert_values(&seed, [1, 1]);

    let found = grad(&(&a + &b).sum(..)?, [&a, &b, &a])?;
    found[0].select(0, 0)?.zero_()?;
    assert_values(&Tensor::stack(found, 0)?, [[0, 1], [1, 1], [1, 1]]);
    Ok(())
}

#[test]
fn grad_reaches_intermediates_and_stores_nothing() -> Result<()> {
    let x = leaf(2);
    let square = x.square()?;
    let found = grad(&square.mul(&x)?, [&square, &x])?;
    assert_values(&Tensor::stack(found, 0)?, [2, 12]);
    assert!(x.grad().is_none());
    assert_values(&grad(&x, [&x])?[0], 1);
    Ok(())
}

#[test]
fn grad_adds_the_contributions_of_several_outputs() -> Result<()> {
    let x = leaf([1, 2]);
    let (square, seeds) = (x.square()?, [Tensor::new([1.0, 10.0]), Tensor::new(100.0), Tensor::new([1.0, 0.0])]);
    let found = grad_with([&square, &square.sum(..)?, &square], [&x], GradOptions::new().gradients(&seeds))?;
    assert_values(&found[0], [204, 440]);
    Ok(())
}

#[test]
fn one_result_of_an_op_does_not_reach_another() -> Result<()> {
    let (q, r) = normal_leaf([2, 2], 0).qr()?;
    assert_refused(grad(&r.sum(..)?, [&q]), ErrorKind::Autograd, &["input 0", "allow_unused"]);
    assert_eq!(grad(&r.sum(..)?, [&r])?, [r.ones_like()?]);
    Ok(())
}

#[test]
fn an_unreached_input_is_refused_before_the_graph_is_spent() -> Result<()> {
    let (x, unused) = (leaf(3), leaf([1, 2]));
    let y = x.square()?;
    assert_refused(grad(&y, [&x, &unused]), ErrorKind::Autograd, &["grad", "input 1", "allow_unused"]);
    assert_refused(grad(&y, [Tensor::new(1.0)]), ErrorKind::Autograd, &["input 0", "with_grad"]);
    let found = grad_with([&y], [&x, &unused], GradOptions::new().allow_unused(true))?;
    assert_eq!(found, [Tensor::new(6.0), Tensor::new([0.0, 0.0])]);
    Ok(())
}

#[test]
fn a_spent_graph_is_refused_and_changes_no_gradient() -> Result<()> {
    let (x, other) = (leaf(3), leaf(1));
    let y = x.square()?;
    y.backward_with(BackwardOptions::new().retain_graph(true))?;
    y.backward()?;
    assert_refused((&y + &other).backward(), ErrorKind::Autograd, &["`square`", file!(), "retain_graph"]);
    assert_grad(&x, 12);
    assert!(other.grad().is_none());
    assert_values(&grad(&(&y * &other), [&other])?[0], 9);
    Ok(())
}

#[test]
fn a_root_needs_one_real_element_or_a_fitting_gradient() -> Result<()> {
    let x = leaf([1, 2]);
    let y = x.square()?;
    let with = |gradient: Tensor| y.backward_with(BackwardOptions::new().gradient(&gradient));
    assert_refused(y.backward(), ErrorKind::Autograd, &["backward", "[2]", "one element"]);
    assert_refused(with(Tensor::new([1.0])), ErrorKind::Shape, &["[1]", "[2]"]);
    assert_refused(with(Tensor::new([Complex::new(0.0, 1.0); 2])), ErrorKind::DType, &["f64"]);
    assert_refused(y.sum(..)?.to(DType::ComplexF64)?.backward(), ErrorKind::Autograd, &["real"]);
    assert_refused(Tensor::new(1.0).backward(), ErrorKind::Autograd, &["with_grad"]);
    assert_refused(
        grad_with([&y], [&x], GradOptions::new().gradients([&y, &y])),
        ErrorKind::Autograd,
        &["2 gradients"],
    );
    assert!(is_grad_enabled());
    with(Tensor::new([1.0f32, 1.0]))?;
    assert_eq!(x.grad(), Some(Tensor::new([2.0, 4.0])));
    Ok(())
}

#[test]
fn derivatives_of_any_order() -> Result<()> {
    let x = leaf(2);
    let mut y = x.pow(4)?;
    for expected in [32, 48, 48, 24] {
        y = grad_with([&y], [&x], GradOptions::new().create_graph(true))?.remove(0);
        assert_values(&y, expected);
    }
    Ok(())
}

#[test]
fn stored_gradients_are_tracked_only_with_create_graph() -> Result<()> {
    let x = leaf(2);
    x.pow(3)?.backward()?;
    assert!(!x.grad().unwrap().requires_grad());
    no_grad(|| enable_grad(|| x.pow(3))?.backward_with(BackwardOptions::new().create_graph(true)))?;
    assert_grad(&x, 24);
    assert_values(&grad(&x.grad().unwrap(), [&x])?[0], 12);
    Ok(())
}

#[test]
fn grad_mode_nests_and_survives_a_panic() -> Result<()> {
    let x = leaf(1);
    let tracked = || x.exp().unwrap().requires_grad();
    assert_eq!(no_grad(|| [tracked(), enable_grad(tracked), tracked()]), [false, true, false]);
    assert_eq!(panic_of::<()>(|| no_grad(|| panic!("in no_grad"))), "in no_grad");
    assert!(tracked());
    Ok(())
}

#[test]
fn detach_shares_the_data_and_cuts_the_gradient() -> Result<()> {
    let x = leaf([2, 3]);
    x.mul(x.detach())?.sum(..)?.backward()?;
    assert_grad(&x, [2, 3]);
    x.detach().add_(1)?;
    assert_values(&x, [3, 4]);
    Ok(())
}

#[test]
fn with_grad_makes_a_new_leaf_over_the_same_data() -> Result<()> {
    let plain = Tensor::new([1.0, 2.0]);
    let tracked = plain.clone().with_grad();
    assert!(tracked.is_leaf() && tracked.requires_grad() && !plain.requires_grad());
    plain.add_(1)?;
    assert_values(&tracked, [2, 3]);
    let result = tracked.exp()?;
    assert!(result.clone().with_grad().is(&result) && !result.is_leaf());
    Ok(())
}

#[test]
fn a_leaf_can_be_frozen_and_thawed() -> Result<()> {
    let (weight, x) = (leaf([1, 2]), leaf(3));
    let view = weight.select(0, 1)?;
    weight.requires_grad_(false)?;
    view.mul(&x)?.backward()?;
    assert!(weight.grad().is_none());
    weight.requires_grad_(true)?;
    view.mul(&x)?.backward()?;
    assert_grad(&weight, [0, 3]);
    assert_refused(x.exp()?.requires_grad_(false), ErrorKind::Autograd, &["detach"]);
    Ok(())
}

#[test]
fn retain_grad_keeps_the_gradient_of_the_value_held_at_the_call() -> Result<()> {
    let x = leaf([1, 2]);
    let (y, plain) = (x.mul(2)?, x.mul(2)?);
    y.retain_grad()?;
    y.retain_grad()?;
    y.mul_(5)?;
    (&y + &plain).sum(..)?.backward()?;
    assert_grad(&y, [5, 5]);
    assert!(plain.grad().is_none());
    assert_refused(Tensor::new(1.0).retain_grad(), ErrorKind::Autograd, &["retain_grad"]);
    Ok(())
}

#[test]
fn a_real_leaf_gets_the_real_part_and_a_complex_one_the_conjugate_derivative() -> Result<()> {
    let (x, z) = (leaf(2), Tensor::new(Complex::new(3.0, 4.0)).with_grad());
    z.mul(&x)?.mul(Complex::new(0.0, 1.0))?.real()?.backward()?;
    assert_eq!(x.grad(), Some(Tensor::new(-4.0)));
    assert_grad(&z, Complex::new(0.0, -2.0));
    Ok(())
}

#[test]
fn integers_have_gradients_of_their_own_dtype_and_never_mix_with_floats() -> Result<()> {
    let n = Tensor::new([2, 3]).with_grad();
    n.mul(&n)?.sum(..)?.backward()?;
    assert_eq!(n.grad(), Some(Tensor::new([4, 6])));
    assert_refused(n.mul(0.5), ErrorKind::Autograd, &["mul", "i32", "detach"]);
    assert!(!leaf([1.5]).to(DType::I64)?.requires_grad());
    assert!(!Tensor::new(true).with_grad().requires_grad());
    Ok(())
}

#[test]
fn half_precision_gradients_add_up_in_f32() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let x = Tensor::ones([1], dtype)?.with_grad();
        Tensor::cat(vec![&x; 4096], 0)?.sum(..)?.backward()?;
        x.expand([4096])?.sum(..)?.backward()?;
        assert_eq!(x.grad(), Some(Tensor::full([1], 8192, dtype)?));
    }
    Ok(())
}
