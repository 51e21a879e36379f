//! The order in which a kernel writes its result must not decide which calls alias.

use crate::support::*;
use wengert::prelude::*;

type Op = (&'static str, fn(&Tensor) -> Result<Tensor>);

fn convolved(x: &Tensor) -> Result<Tensor> {
    x.conv2d(normal_leaf([4, 3, 3, 3], 1).detach())
}

/// Functions of contiguous images of shape `[2, 3, 6, 6]`, whose results are contiguous in PyTorch.
const OPS: [Op; 13] = [
    ("conv2d", convolved),
    ("conv1d", |x| x.flatten(2..)?.conv1d(x.reshape([6, 3, 12])?.detach())),
    ("conv_transpose2d", |x| x.conv_transpose2d(x.reshape([3, 8, 3, 3])?.detach())),
    ("an activation", |x| convolved(x)?.relu()?.mul(2)),
    ("a cast", |x| convolved(x)?.to(DType::F32)?.to(DType::F64)),
    ("a copy", |x| convolved(x)?.copy()),
    ("batch_norm", |x| convolved(x)?.batch_norm()),
    ("max_pool2d", |x| convolved(x)?.max_pool2d(2)),
    ("avg_pool2d", |x| convolved(x)?.avg_pool2d(2)),
    ("cat", |x| Tensor::cat([convolved(x)?, convolved(x)?], 1)),
    ("softmax", |x| convolved(x)?.softmax(1)),
    ("a checkpoint", |x| wengert::autograd::checkpoint(|t| convolved(&t[0])?.sin(), [x])),
    ("a gradient", |x| {
        Ok(grad_with([convolved(x)?.sin()?.sum(..)?], [x], GradOptions::new().create_graph(true))?.remove(0))
    }),
];

/// Writes through views of `y`, some of which strides cannot express in channels-last memory.
const WRITES: [fn(&Tensor) -> Result<Tensor>; 5] = [
    |y| y.reshape((2, -1))?.mul_(0.5),
    |y| y.flatten(..)?.index(s![3..;5])?.sin_(),
    |y| y.select(0, 1)?.flatten(..)?.narrow(0, 2, 7)?.neg_(),
    |y| y.contiguous()?.select(1, 0)?.add_(y.select(1, 1)?),
    |y| {
        let earlier = y.select(1, 1)?;
        y.flatten(1..)?.mul_(3)?;
        earlier.sin_()
    },
];

#[test]
fn a_write_through_any_view_reaches_the_result_and_its_gradient() -> Result<()> {
    let x = normal_leaf([2, 3, 6, 6], 0);
    for ((name, op), write) in OPS.into_iter().flat_map(|op| WRITES.map(|write| (op, write))) {
        let y = op(&x)?;
        assert!(y.is_contiguous(), "{name} has strides {:?}", y.strides());
        // The sum takes its layout from the zeros, which are row-major in memory too.
        let plain = Tensor::zeros(y.shape(), &y)?.add_(op(&x)?)?;
        let [actual, expected] = [y, plain].map(|y| {
            write(&y)?;
            Ok::<_, Error>([grad(&y.cos()?.sum(..)?, [&x])?.remove(0), y])
        });
        for (actual, expected) in actual?.iter().zip(&expected?) {
            assert_eq!(difference(actual, expected, 1e-6), None, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_stored_gradient_is_contiguous() -> Result<()> {
    let x = normal_leaf([2, 3, 6, 6], 0);
    convolved(&x)?.sum(..)?.backward()?;
    x.grad().unwrap().flatten(..)?.fill_(7)?;
    assert_eq!(x.grad(), Some(x.full_like(7)?));
    Ok(())
}

#[test]
fn as_strided_sees_the_order_that_strides_report() -> Result<()> {
    let y = convolved(&normal_leaf([2, 3, 6, 6], 0))?;
    let values = y.to_vec::<f64>()?;
    assert_values(&y.as_strided([3], [17])?, [values[0], values[17], values[34]]);
    Ok(())
}

#[test]
fn channels_last_input_gives_a_channels_last_result() -> Result<()> {
    let x = normal_leaf([2, 6, 6, 3], 0).permute([0, 3, 1, 2])?;
    let y = convolved(&x)?.relu()?;
    y.permute([0, 2, 3, 1])?.reshape(-1)?.zero_()?;
    assert_eq!((y.strides(), y.abs()?.sum(..)?.item::<f64>()?), (&[64, 1, 16, 4][..], 0.0));
    Ok(())
}

#[test]
fn einsum_gives_a_contiguous_result_in_either_order_of_its_factors() -> Result<()> {
    let (a, b) = (normal_leaf([2, 3, 4], 0), normal_leaf([2, 4, 5], 1));
    let (plain, swapped) = (Tensor::einsum("bij,bjk->bik", [&a, &b])?, Tensor::einsum("bij,bjk->bki", [&a, &b])?);
    assert!(plain.is_contiguous() && swapped.is_contiguous());
    assert_close(&swapped, &plain.mt()?, 1e-12);
    Ok(())
}
