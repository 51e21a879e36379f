//! How often ops call the system's allocator, which would be a large part of the cost of a small one.

use crate::heap::calls_by;
use wengert::prelude::*;

/// The allocations of `body` on this thread, once it has run before.
fn allocations<T>(body: impl Fn() -> Result<T>) -> Result<usize> {
    body()?;
    let (result, calls) = calls_by(body);
    result.map(|_| calls)
}

#[test]
fn small_ops_allocate_nothing() -> Result<()> {
    type Case = (&'static str, fn(&Tensor) -> Result<Tensor>);
    let cases: [Case; 8] = [
        ("two tensors", |x| x.mul(x)),
        ("a scalar", |x| x.sub(0.5)),
        ("a saved result", Tensor::tanh),
        ("broadcasting", |x| x.add(x.select(0, 1)?)),
        ("views", |x| x.t()?.unsqueeze(0)?.narrow(2, 1, 2)),
        ("a cast", |x| x.reshape(-1)?.to(DType::F64)),
        ("reductions", |x| x.sum(0)?.mean(..)),
        ("a write", |x| x.neg()?.add_(x)),
    ];
    let plain = Tensor::ones([3, 20], DType::F32)?;
    for ((name, op), x) in cases.into_iter().flat_map(|case| [(case, plain.clone()), (case, plain.clone().with_grad())])
    {
        assert_eq!(allocations(|| op(&x))?, 0, "{name}, tracked: {}", x.requires_grad());
    }
    Ok(())
}

#[test]
fn backward_does_not_allocate_for_each_node() -> Result<()> {
    let x = Tensor::ones([5], DType::F32)?.with_grad();
    let count = allocations(|| (0..100).try_fold(x.clone(), |y, _| y.mul(&x)?.add(&x)?.tanh())?.sum(..)?.backward())?;
    // The lists of the pass double a few times.
    assert!(count <= 60, "{count} allocations for 300 nodes");
    Ok(())
}
