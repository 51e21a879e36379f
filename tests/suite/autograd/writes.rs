//! In-place writes under the tape. The random programs cover their combinations.

use crate::support::*;
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn backward_uses_what_forward_saw() -> Result<()> {
    let (x, factor) = (leaf([0, 0]), Tensor::new([3.0, 4.0]));
    let exp = x.exp()?;
    let loss = exp.mul(&factor)?.add(x.square()?)?.sum(..)?;
    factor.zero_()?;
    exp.fill_(9)?;
    no_grad(|| x.add_(100))?;
    loss.backward()?;
    assert_grad(&x, [3, 4]);
    Ok(())
}

#[test]
fn a_write_to_a_slice_reaches_the_base_and_earlier_views() -> Result<()> {
    let (x, patch) = (leaf([1, 2, 3, 4]), leaf([5, 6]));
    let base = x.copy()?;
    let tail = base.narrow(0, 2, 2)?;
    base.narrow(0, 1, 2)?.mul_(&patch)?;
    assert_values(&tail, [18, 4]);
    tail.sum(..)?.backward()?;
    assert_grad(&x, [0, 0, 6, 1]);
    assert_grad(&patch, [0, 3]);
    Ok(())
}

#[test]
fn an_untracked_buffer_becomes_tracked_with_all_its_views() -> Result<()> {
    let (buffer, x) = (Tensor::zeros([2, 2], DType::F32)?, leaf([1, 2]));
    let column = buffer.select(1, 1)?;
    buffer.select(0, 0)?.copy_(&x)?;
    assert!(buffer.requires_grad() && column.requires_grad());
    column.sum(..)?.backward()?;
    assert_eq!(x.grad(), Some(Tensor::new([0.0, 1.0])));
    Ok(())
}

#[test]
fn overwritten_values_get_a_gradient_of_zero() -> Result<()> {
    let x = leaf([1, 2]);
    assert_values(&grad(&x.exp()?.fill_(3)?.sum(..)?, [&x])?[0], [0, 0]);
    Ok(())
}

#[test]
fn an_overlapping_operand_is_read_before_the_write() -> Result<()> {
    let x = Tensor::new([1, 2, 3, 4]);
    x.narrow(0, 1, 3)?.add_(x.narrow(0, 0, 3)?)?;
    assert_values(&x, [1, 3, 5, 7]);
    assert_values(&x.copy_(&x.index(s![..;-1])?)?, [7, 5, 3, 1]);
    let matrix = x.reshape([2, 2])?;
    assert_values(&matrix.sub_(matrix.t()?)?, [[0, 2], [-2, 0]]);
    let order = Tensor::new([2i64, 0, 1]);
    assert_values(&order.index_put_(s![&order], &order)?, [0, 1, 2]);
    Ok(())
}

#[test]
fn only_the_last_of_repeated_indices_gets_a_gradient_unless_they_accumulate() -> Result<()> {
    for (accumulate, result, gradient) in [(false, [3, 2], [0, 1, 1]), (true, [3, 3], [1, 1, 1])] {
        let (values, options) = (leaf([1, 2, 3]), IndexPutOptions::new().accumulate(accumulate));
        let y = Tensor::zeros([2], DType::F64)?.index_put_with_(s![Tensor::new([1, -1, 0])], &values, options)?;
        y.sum(..)?.backward()?;
        assert_values(&y, result);
        assert_grad(&values, gradient);
    }
    Ok(())
}

#[test]
fn a_leaf_and_its_views_are_written_only_under_no_grad() -> Result<()> {
    let x = leaf([1, 2]);
    assert_refused(x.add_(1), ErrorKind::Autograd, &["add_", "leaf", "no_grad"]);
    assert_refused(x.select(0, 0)?.zero_(), ErrorKind::Autograd, &["zero_", "view of a leaf"]);
    assert_refused(x.index_put_(s![x.gt(1)?], 0), ErrorKind::Autograd, &["leaf"]);
    assert_refused(x.mul_into(2, &mut x.clone()), ErrorKind::Autograd, &["leaf"]);
    no_grad(|| x.select(0, 0)?.add_(10))?;
    assert!(x.is_leaf());
    x.square()?.sum(..)?.backward()?;
    assert_grad(&x, [22, 4]);
    Ok(())
}

#[test]
fn a_view_from_no_grad_cannot_take_a_recorded_write() -> Result<()> {
    let base = leaf([1, 2]).copy()?;
    let view = no_grad(|| base.select(0, 0))?;
    assert_refused(view.mul_(leaf(3)), ErrorKind::Autograd, &["no_grad"]);
    assert_refused(view.unsqueeze(0)?.zero_(), ErrorKind::Autograd, &["no_grad"]);
    assert_values(&base, [1, 2]);
    Ok(())
}

#[test]
fn a_target_that_overlaps_itself_is_refused() -> Result<()> {
    let x = Tensor::new([1, 2, 3]);
    for target in [x.expand([2, 3])?, x.unfold(0, 2, 1)?] {
        assert_refused(target.add_(1), ErrorKind::Value, &["add_", "copy"]);
    }
    assert_values(&x.expand([2, 3])?.select(0, 1)?.add_(1)?, [2, 3, 4]);
    Ok(())
}

#[test]
fn a_refused_write_leaves_the_history() -> Result<()> {
    let x = leaf([1, 2]);
    let y = x.mul(3)?;
    assert!(y.mul_(leaf([1, 2, 3])).is_err() && y.index_put_(s![Tensor::new([0, 5])], 0).is_err());
    y.sum(..)?.backward()?;
    assert_grad(&x, [3, 3]);
    Ok(())
}
