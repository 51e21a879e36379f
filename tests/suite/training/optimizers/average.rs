//! The moving average of weights.

use crate::support::{assert_close, assert_refused, leaf, panic_of};
use wengert::ErrorKind;
use wengert::optim::MovingAverage;
use wengert::prelude::*;

#[test]
fn the_first_update_copies_and_later_ones_decay() -> Result<()> {
    let (x, buffer, counter) = (leaf([9.0, 9.0]), Tensor::new(9.0f32), Tensor::new(0i64));
    let mut average = MovingAverage::new([&x, &counter, &buffer, &x], 0.75)?;
    for value in [16, 32, 4] {
        no_grad(|| [&x, &buffer, &counter].iter().try_for_each(|tensor| tensor.fill_(value).map(drop)))?;
        average.update()?;
    }
    let seen = average.scope(|| Ok((x.to_vec::<f64>()?, buffer.item::<f64>()?, counter.item::<i64>()?)))?;
    assert_eq!(seen, (vec![16.0; 2], 16.0, 4));
    assert_eq!((x, buffer), (Tensor::new([4.0; 2]), Tensor::new(4.0f32)));
    Ok(())
}

#[test]
fn the_average_of_a_16_bit_parameter_does_not_stall() -> Result<()> {
    let x = Tensor::ones([1], DType::BF16)?;
    let mut average = MovingAverage::new([&x], 0.999)?;
    average.update()?;
    x.fill_(2)?;
    (0..500).try_for_each(|_| average.update())?;
    assert_close(&average.scope(|| x.copy())?, &Tensor::new([2.0 - 0.999f64.powi(500)]), 1e-2);
    Ok(())
}

#[test]
fn the_parameters_come_back_however_the_scope_ends() -> Result<()> {
    let x = leaf([1.0; 8]);
    let average = MovingAverage::new([&x], 0.5)?;
    no_grad(|| x.fill_(3))?;
    let (earlier, state) = (x.square()?.sum(..)?, average.state_dict());

    assert_refused(average.scope(|| x.reshape([3])), ErrorKind::Shape, &["reshape"]);
    assert_eq!(panic_of(|| average.scope::<()>(|| panic!("stop"))), "stop");
    average.scope(|| no_grad(|| x.mul_(10)))?;

    assert!(x.is_leaf() && x.requires_grad());
    assert_eq!(grad(&earlier, [&x])?, [Tensor::new([6.0; 8])]);
    assert_eq!((x, average.scope(|| Ok(average.state_dict()))?), (Tensor::new([3.0; 8]), state));
    Ok(())
}

#[test]
fn what_cannot_be_averaged_is_refused() -> Result<()> {
    let x = leaf([1.0]);
    assert_refused(MovingAverage::new([&x], 1.5), ErrorKind::Value, &["decay"]);
    assert_refused(MovingAverage::new([Tensor::new(1)], 0.5), ErrorKind::Value, &["empty"]);
    assert_refused(MovingAverage::new([&x, &x.exp()?], 0.5), ErrorKind::Autograd, &["parameter 1"]);

    let other = MovingAverage::new([leaf([1.0, 2.0])], 0.5)?.state_dict();
    let result = MovingAverage::new([&x], 0.5)?.load_state_dict(&other);
    assert_refused(result, ErrorKind::Value, &["average.0 is [2] instead of [1]"]);
    Ok(())
}

#[test]
fn a_mask_keeps_its_infinities() -> Result<()> {
    let mask = Tensor::new([0.0, f64::NEG_INFINITY]);
    let mut average = MovingAverage::new([&mask], 0.5)?;
    average.update()?;
    mask.add_(4)?;
    average.update()?;
    assert_eq!(average.scope(|| mask.to_vec::<f64>())?, [2.0, f64::NEG_INFINITY]);
    Ok(())
}
