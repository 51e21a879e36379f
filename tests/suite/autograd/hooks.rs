//! Gradient hooks.

use crate::support::*;
use std::sync::{Arc, Mutex};
use wengert::ErrorKind;
use wengert::prelude::*;

/// Registers a hook that notes each gradient.
fn watch(tensor: &Tensor) -> Result<Arc<Mutex<Vec<Tensor>>>> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let notes = Arc::clone(&seen);
    tensor.register_hook(move |gradient| {
        notes.lock().unwrap().push(gradient.clone());
        Ok(None)
    })?;
    Ok(seen)
}

#[test]
fn a_hook_sees_the_whole_gradient_once_in_each_pass() -> Result<()> {
    let x = leaf([1, 2]);
    let seen = watch(&x)?;
    (x.square()?.sum(..)? + x.select(0, 0)?).backward()?;
    x.sum(..)?.backward()?;
    grad(&x.mul(7)?.sum(..)?, [&x])?;
    assert_values(&Tensor::stack(seen.lock().unwrap().iter(), 0)?, [[3, 4], [1, 1], [7, 7]]);
    Ok(())
}

#[test]
fn hooks_replace_the_gradient_in_order_until_they_are_removed() -> Result<()> {
    let x = leaf(1);
    let y = x.neg()?;
    let first = y.register_hook(|g| g.add(1).map(Some))?;
    y.register_hook(|g| g.mul(10).map(Some))?;
    y.retain_grad()?;
    y.backward()?;
    assert_grad(&y, 20);
    assert_grad(&x, -20);
    first.remove();
    assert_values(&grad(&y, [&x])?[0], -10);
    Ok(())
}

#[test]
fn a_hook_that_writes_to_its_gradient_changes_no_other() -> Result<()> {
    let (a, b) = (leaf([1, 2]), leaf([3, 4]));
    a.register_hook(|g| g.mul_(5).map(|_| None))?;
    (&a + &b).sum(..)?.backward()?;
    assert_grad(&a, [5, 5]);
    assert_grad(&b, [1, 1]);
    Ok(())
}

#[test]
fn a_hook_stays_with_the_value_that_it_was_put_on() -> Result<()> {
    let y = leaf([1, 2]).copy()?;
    let before = watch(&y)?;
    y.select(0, 0)?.mul_(3)?;
    let after = watch(&y)?;
    y.sum(..)?.backward()?;
    assert_values(&before.lock().unwrap()[0], [3, 1]);
    assert_values(&after.lock().unwrap()[0], [1, 1]);
    Ok(())
}

#[test]
fn grad_runs_no_hook_off_its_path() -> Result<()> {
    let (x, aside) = (leaf(1), leaf(2));
    let seen = watch(&aside)?;
    grad(&(&x * &aside), [&x])?;
    assert!(seen.lock().unwrap().is_empty());
    Ok(())
}

#[test]
fn a_hook_is_recorded_under_create_graph() -> Result<()> {
    let x = leaf(3);
    let y = x.copy()?;
    let squaring = y.register_hook(|g| g.square().map(Some))?;
    let first = grad_with([y.square()?], [&x], GradOptions::new().create_graph(true))?;
    squaring.remove();
    assert_values(&first[0], 36);
    assert_values(&grad(&first[0], [&x])?[0], 24);
    Ok(())
}

#[test]
fn a_hook_may_remove_itself_and_use_its_own_tensor() -> Result<()> {
    let (x, slot) = (leaf(3), Arc::new(Mutex::new(None::<wengert::autograd::HookHandle>)));
    let (own, own_slot) = (x.clone(), Arc::clone(&slot));
    let handle = x.register_hook(move |g| {
        own_slot.lock().unwrap().take().unwrap().remove();
        own.zero_grad();
        g.mul(&own).map(Some)
    })?;
    *slot.lock().unwrap() = Some(handle);
    x.backward()?;
    x.backward()?;
    assert_grad(&x, 4);
    Ok(())
}

#[test]
fn a_faulty_hook_leaves_grad_mode_and_the_tensors_usable() -> Result<()> {
    let (x, bystander) = (leaf([1, 2]), leaf(1));
    let run = || (x.sum(..)? + &bystander).backward();

    let hook = x.register_hook(|g| g.sum(..).map(Some))?;
    assert_refused(run(), ErrorKind::Autograd, &["hook", "[]", "[2]"]);
    hook.remove();
    let hook = x.register_hook(|g| g.to(DType::F32).map(Some))?;
    assert_refused(run(), ErrorKind::Autograd, &["hook", "f32", "f64"]);
    hook.remove();
    let hook = x.register_hook(|_| Err(Error::new(ErrorKind::Other, "my own words")))?;
    assert_refused(run(), ErrorKind::Other, &["hook", file!(), "my own words"]);
    hook.remove();
    let hook = x.register_hook(|_| panic!("my own panic"))?;
    assert_eq!(panic_of(run), "my own panic");
    hook.remove();

    run()?;
    assert_grad(&x, [1, 1]);
    assert_grad(&bystander, 1);
    assert_refused(Tensor::new(1.0).register_hook(|_| Ok(None)), ErrorKind::Autograd, &["register_hook"]);
    Ok(())
}
