//! Every short stack of transforms and modes, against the same stack made of loops and backward passes.

use super::{Function, looped, normal};
use crate::support::{assert_close, normal_leaf};
use wengert::autograd::{checkpoint, jacobian, jvp, value_and_grad, vjp};
use wengert::prelude::*;
use wengert::{vmap, vmap_with};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transform {
    Vmap,
    Chunks,
    Jvp,
    Grad,
    Jacobian,
    Checkpoint,
    Trace,
}

use Transform::*;

const ALL: [Transform; 7] = [Vmap, Chunks, Jvp, Grad, Jacobian, Checkpoint, Trace];

/// A function with a view, a write into a new tensor, a gather, a fused op and an op that reads values.
fn innermost(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let state = Tensor::ones([2, 2], x)?;
    state.select(1, 0)?.mul_(x.mul(weight)?.sin()?)?;
    let picked = state.take(Tensor::new([2i64, 0]))?.softmax(0)?;
    picked.mul(x.quantile(0.25, 0)?)?.add(state.mv(x)?)
}

/// A function of two elements to two, under `stack` from the outside in. Each transform gives such a function again.
fn transformed(stack: &[Transform], is_plain: bool, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let Some((transform, rest)) = stack.split_first() else { return innermost(x, weight) };
    let inner: Function = &|x| transformed(rest, is_plain, x, weight);
    let (samples, direction) = (|| Tensor::stack([x.clone(), x.cos()?, x.neg()?], 0), || x.cos());
    let pull = |cotangent: &Tensor| Ok::<_, Error>(vjp(inner, x, cotangent)?.1);
    match (transform, is_plain) {
        (Vmap | Chunks, true) => looped(inner, &samples()?)?.prod(0),
        (Vmap, false) => vmap(inner, &samples()?)?.prod(0),
        (Chunks, false) => vmap_with(inner, &samples()?, VmapOptions::new().chunk_size(2))?.prod(0),
        (Jvp, true) => Ok(vjp(pull, &x.zeros_like()?, &direction()?)?.1),
        (Jvp, false) => Ok(jvp(inner, x, &direction()?)?.1),
        (Grad, _) => Ok(value_and_grad(|x| inner(x)?.square()?.sum(..), x)?.1),
        (Jacobian, true) => looped(pull, &Tensor::eye(2, x)?)?.mv(x),
        (Jacobian, false) => jacobian(inner, x)?.mv(x),
        (Checkpoint | Trace, true) => inner(x),
        (Checkpoint, false) => checkpoint(|x| inner(&x[0]), [x]),
        (Trace, false) => Graph::trace(|x| inner(&x[0]), [("x", normal([2], 7))])?.forward(x),
    }
}

/// What is wrong with the value and the gradients under `stack`.
fn fault(stack: &[Transform]) -> Option<String> {
    let (x, weight) = (normal_leaf([2], 0), normal_leaf([2], 1));
    let outcome = |is_plain| {
        let y = transformed(stack, is_plain, &x, &weight)?;
        Tensor::cat([grad(&y.sum(..)?, [&x, &weight])?, vec![y]].concat(), 0)
    };
    let difference = |given| crate::support::difference(&given, &outcome(true).unwrap(), 1e-9);
    outcome(false).map_or_else(|error| Some(error.to_string()), difference).map(|fault| format!("{stack:?}: {fault}"))
}

#[test]
fn any_three_nest() {
    let stacks = ALL.iter().flat_map(|&a| ALL.iter().flat_map(move |&b| ALL.map(|c| [a, b, c])));
    let has_one_trace_at_most = |stack: &[Transform; 3]| stack.iter().filter(|&&it| it == Trace).count() < 2;
    assert_eq!(Vec::from_iter(stacks.filter(has_one_trace_at_most).filter_map(|stack| fault(&stack))), [""; 0]);
}

#[test]
fn deeper_stacks_nest() {
    assert_eq!(fault(&[Jvp, Vmap, Grad, Vmap, Jvp]), None);
    assert_eq!(fault(&[Vmap, Jvp, Checkpoint, Grad, Chunks]), None);
    assert_eq!(fault(&[Trace, Grad, Vmap, Jvp, Checkpoint]), None);
}

#[test]
fn autocast_holds_inside_and_outside() -> Result<()> {
    let (layer, x) = (nn::Linear::new(4, 3)?, Tensor::randn([5, 4], DType::F32)?);
    let function = |x: &Tensor| layer.forward(x)?.softmax(-1)?.matmul(layer.weight());
    let mixed = |x: &Tensor| autocast(DType::BF16, || function(x));
    let (expected, exact_slope) = (mixed(&x)?, jvp(function, &x, &x)?.1);
    for given in
        [vmap(mixed, &x)?, autocast(DType::BF16, || vmap_with(function, &x, VmapOptions::new().chunk_size(2)))?]
    {
        assert_eq!(given.dtype(), DType::BF16);
        assert_close(&given, &expected, 1e-2);
    }
    for (value, slope) in [jvp(mixed, &x, &x)?, autocast(DType::BF16, || jvp(function, &x, &x))?] {
        assert_eq!((&value, slope.dtype()), (&expected, DType::BF16));
        assert_close(&slope, &exact_slope, 3e-2);
    }
    Ok(())
}

#[test]
fn a_traced_vmap_has_an_open_batch_and_exports() -> Result<()> {
    let weight = normal([3, 2], 1);
    let function = |x: &[Tensor]| vmap(|x| Ok(jvp(|x| x.matmul(&weight)?.tanh(), x, x)?.1), &x[0]);
    let graph = Graph::trace_with(function, [("x", normal([4, 3], 0))], TraceOptions::new().batch_dim("x", 0))?;
    let x = [normal([9, 3], 2)];
    assert_close(&graph.call(&x)?[0], &function(&x)?, 1e-14);
    let plain = Graph::trace(|x| vmap(|x| x.matmul(&weight)?.softmax(0), &x[0]), [("x", &x[0])])?;
    assert_close(
        &wengert::onnx::from_bytes(&wengert::onnx::to_bytes(&plain)?)?.call(&x)?[0],
        &plain.call(&x)?[0],
        1e-12,
    );
    Ok(())
}

#[test]
fn transforms_run_on_the_meta_device() -> Result<()> {
    let (layer, x) =
        (wengert::shape_only(|| nn::Linear::new(1 << 20, 3))?, Tensor::zeros([1 << 20, 1 << 20], Device::Meta)?);
    let gradients = vmap(|x| Ok(value_and_grad(|layer| jvp(|x| layer.forward(x), x, x)?.1.sum(..), &layer)?.1), &x)?;
    assert_eq!((gradients.weight().shape(), gradients.weight().device()), (&[1 << 20, 3, 1 << 20][..], Device::Meta));
    Ok(())
}
