//! Elementwise ops at the edges of their domains, the ops of many operands, and two-way expansion.

use crate::support::*;
use wengert::ErrorKind;
use wengert::prelude::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[test]
fn outside_their_domains_functions_give_nan_or_infinity() -> Result<()> {
    for dtype in FLOATS {
        let x = Tensor::new([-2.0, 0.0, INF, NAN]).to(dtype)?;
        assert_values(&x.log()?, [NAN, -INF, INF, NAN]);
        assert_values(&x.sqrt()?, [NAN, 0.0, INF, NAN]);
        assert_values(&x.reciprocal()?, [-0.5, INF, 0.0, NAN]);
        assert_values(&x.asin()?, [NAN, 0.0, NAN, NAN]);
        assert_values(&x.acosh()?, [NAN, NAN, INF, NAN]);
        assert_values(&x.div(0)?, [-INF, NAN, INF, NAN]);
        assert_values(&x.pow(0)?, [1, 1, 1, 1]);
    }
    Ok(())
}

#[test]
fn division_is_true_unless_it_is_told_to_round() -> Result<()> {
    let (x, rounding) = (Tensor::new([7, -7]), |mode| DivOptions::new().rounding_mode(mode));
    assert_eq!(x.div(2)?, Tensor::new([3.5f32, -3.5]));
    assert_eq!(x.div_with(2, rounding(RoundingMode::Trunc))?, Tensor::new([3, -3]));
    assert_eq!(x.div_with(2, rounding(RoundingMode::Floor))?, Tensor::new([3, -4]));
    Ok(())
}

#[test]
fn the_gradients_of_pow_are_finite_at_zero() -> Result<()> {
    let (base, exponent) = (leaf([0, 0, 0]), leaf([0, 1, 2]));
    base.pow(&exponent)?.sum(..)?.backward()?;
    assert_grad(&base, [0, 1, 0]);
    assert_grad(&exponent, [0, 0, 0]);
    Ok(())
}

#[test]
fn steps_are_flat_and_kinks_take_the_middle() -> Result<()> {
    let x = leaf([-1.5, 0.0, 2.0]);
    let slope = |y: Tensor| Ok::<_, Error>(grad(&y.sum(..)?, [&x])?.remove(0));
    assert_values(&slope(x.floor()? + x.ceil()?)?, [0, 0, 0]);
    assert_values(&slope(x.abs()?)?, [-1, 0, 1]);
    assert_values(&slope(x.relu()?)?, [0, 0, 1]);
    assert_values(&slope(x.maximum(x.zeros_like()?)?)?, [0.0, 0.5, 1.0]);
    Ok(())
}

#[test]
fn comparisons_and_logic_give_untracked_flags() -> Result<()> {
    let x = leaf([0.0, 2.0, NAN]);
    assert_eq!(x.eq(&x)?, Tensor::new([true, true, false]));
    assert_eq!(x.gt(0)? | x.lt(0)?, Tensor::new([false, true, false]));
    assert_eq!(x.logical_not()?, Tensor::new([true, false, false]));
    assert_eq!(x.logical_xor(Tensor::new([3, 3, 0]))?, Tensor::new([true, false, true]));
    assert!(!x.logical_and(&x)?.requires_grad());
    Ok(())
}

#[test]
fn many_operands_broadcast_together() -> Result<()> {
    let operands = [leaf([[0], [6]]), leaf([3, 9]), leaf(6)];
    assert_values(&Tensor::sum_of(&operands)?, [[9, 15], [15, 21]]);
    assert_values(&Tensor::min_of(&operands)?, [[0, 0], [3, 6]]);
    assert_values(&Tensor::max_of(&operands)?, [[6, 9], [6, 9]]);
    let mean = Tensor::mean_of(&operands)?;
    assert_values(&mean, [[3, 5], [5, 7]]);
    mean.sum(..)?.mul(3)?.backward()?;
    assert_grad(&operands[1], [2, 2]);
    assert_values(&Tensor::max_of([Tensor::new(1.0), Tensor::new(NAN), Tensor::new(2.0)])?, NAN);
    Ok(())
}

#[test]
fn one_operand_is_copied_and_none_is_refused() -> Result<()> {
    let x = Tensor::new([1.0, 2.0]);
    Tensor::sum_of([&x])?.zero_()?;
    assert_values(&x, [1, 2]);
    assert!(Tensor::sum_of([&x; 0]).unwrap_err().to_string().starts_with("sum_of:"));
    Ok(())
}

#[test]
fn broadcast_against_stretches_both_ways_and_expand_one() -> Result<()> {
    let column = leaf([[1], [2], [3]]);
    let stretched = column.broadcast_against([2, 1, 4])?;
    assert_eq!(stretched.shape(), [2, 3, 4]);
    stretched.sum(..)?.backward()?;
    assert_grad(&column, [[8], [8], [8]]);
    assert_refused(column.expand([2, 1, 4]), ErrorKind::Shape, &["expand", "[3, 1]"]);
    assert_refused(column.broadcast_against([2, 1]), ErrorKind::Shape, &["broadcast_against", "[3, 1]", "[2, 1]"]);
    Ok(())
}
