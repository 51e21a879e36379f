//! Derivatives of functions of trees.
//!
//! Each transform here behaves as an op does: its result is tracked if recording is on and the point, the vector or
//! anything that the function captures is tracked. So transforms nest, and a loss may be made of them.

use super::taped::Taped;
use crate::Tree;
use crate::internal::*;
use crate::modes::forward;
use crate::tree::Flat;

/// The return type of the function passed to [`value_and_grad`] or [`hvp`]: a real one-element loss, or a pair of such
/// a loss and a [`Tree`] of auxiliary values that are not differentiated. This trait is sealed.
pub trait Loss: Tree + sealed::Loss {}

impl<T: Tree + sealed::Loss> Loss for T {}

mod sealed {
    /// A tree whose first tensor is a loss.
    pub trait Loss {}

    impl Loss for crate::Tensor {}
    impl<A> Loss for (crate::Tensor, A) {}
}

/// `tree` as a list, unless it has tensors and none of them has derivatives. Errors call it `name`.
fn differentiable<T: Tree>(op: &'static str, name: &str, tree: &T) -> Result<Flat<T>> {
    let flat = Flat::of(tree);
    match flat.tensors.first() {
        Some(first) if !flat.tensors.iter().any(|x| dtype::is_inexact(x.dtype())) => {
            call(op, || bail!(DType, "{name} is {}, and only floats have derivatives", first.dtype()))
        }
        _ => Ok(flat),
    }
}

/// Runs `function` at `point` on the tape.
fn taped<I: Tree, O: Tree>(
    op: &'static str,
    function: impl FnOnce(&I) -> Result<O>,
    point: &Flat<I>,
) -> Result<(Taped, Flat<O>)> {
    let mut value = None;
    let flat_function = |tensors: &[Tensor]| {
        let flat = differentiable(op, "the function's value", &function(&point.rebuild(tensors))?)?;
        Ok(value.insert(flat).tensors.clone())
    };
    Ok((Taped::new(flat_function, &point.tensors, &point.is_variable)?, value.expect("the function has run")))
}

/// Returns `function(point)`, and its gradient with respect to each float tensor of `point`, as a [`Tree`] of the same
/// type as `point`. No tensor's stored gradient changes.
///
/// `function` returns a loss, or a pair of a loss and auxiliary values. No gradient is computed for the tensors that it
/// captures. The gradient of a module is a module whose parameters are the gradients.
///
/// ```
/// # use wengert::prelude::*;
/// use wengert::autograd::value_and_grad;
///
/// let (layer, x) = (nn::Linear::new(2, 1)?, Tensor::new([[3f32, 4.0]]));
/// let with_outputs = |layer: &nn::Linear| layer.forward(&x).and_then(|y| Ok((y.sum(..)?, y)));
/// let ((loss, outputs), gradient) = value_and_grad(with_outputs, &layer)?;
/// assert_eq!((loss, gradient.weight()), (outputs.sum(..)?, &x));
/// # Ok::<(), Error>(())
/// ```
///
/// A module's parameters require grad, so the returned gradients do too. Unless you differentiate them again, call this
/// under [`no_grad`](super::no_grad), which saves time and memory.
#[doc(alias = "grad_and_value", alias = "has_aux")]
#[track_caller]
pub fn value_and_grad<I: Tree, O: Loss>(function: impl FnOnce(&I) -> Result<O>, point: &I) -> Result<(O, I)> {
    let point = differentiable("value_and_grad", "the point", point)?;
    let (taped, value) = taped("value_and_grad", function, &point)?;
    let gradients = taped.unit_cotangent().and_then(|unit| taped.gradients(&unit));
    Ok((value.rebuild(&taped.values()), point.of_derivatives(&gradients.map_err(in_call("value_and_grad"))?)?))
}

/// Returns `function(point)`, and the vector-Jacobian product with `vector`, which is a [`Tree`] with the shapes of the
/// function's output.
///
/// ```
/// # use wengert::prelude::*;
/// let (y, pulled) = wengert::autograd::vjp(|x| x.square(), &Tensor::new([1.0, 2.0]), &Tensor::new([1.0, 10.0]))?;
/// assert_eq!((y, pulled), (Tensor::new([1.0, 4.0]), Tensor::new([2.0, 40.0])));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vjp<I: Tree, O: Tree>(function: impl FnOnce(&I) -> Result<O>, point: &I, vector: &O) -> Result<(O, I)> {
    vjp_with_aux(|point| Ok((function(point)?, ())), point, vector).map(|((value, ()), pulled)| (value, pulled))
}

/// [`vjp`] of a function that returns a pair, whose second item is not differentiated.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, ones) = (Tensor::new([1.0, 2.0]), Tensor::new([1.0, 1.0]));
/// let ((_, total), pulled) = wengert::autograd::vjp_with_aux(|x| Ok((x.square()?, x.sum(..)?)), &x, &ones)?;
/// assert_eq!((total, pulled), (Tensor::new(3.0), Tensor::new([2.0, 4.0])));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vjp_with_aux<I: Tree, O: Tree, A: Tree>(
    function: impl FnOnce(&I) -> Result<(O, A)>,
    point: &I,
    vector: &O,
) -> Result<((O, A), I)> {
    let (point, mut cotangents) = (differentiable("vjp", "the point", point)?, Vec::new());
    let function = |point: &I| {
        let pair = function(point)?;
        cotangents = Flat::of(&pair.0).counterparts(vector, "vector").map_err(in_call("vjp"))?;
        Ok(pair)
    };
    let (mut taped, value) = taped("vjp", function, &point)?;
    taped.is_tracked |= cotangents.iter().flatten().any(Tensor::is_recorded);
    let gradients = taped.gradients(&cotangents).map_err(in_call("vjp"))?;
    Ok((value.rebuild(&taped.values()), point.of_derivatives(&gradients)?))
}

/// Returns `function(point)`, and the Jacobian-vector product with `vector`: the derivative in that direction. `vector`
/// is a [`Tree`] with the shapes of `point`.
///
/// This is forward mode: each op computes the tangent of its result immediately, and saves nothing. Ops on tensors that
/// require grad are still recorded for backward, as usual.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, direction) = (Tensor::new([1.0, 2.0]), Tensor::new([1.0, 10.0]));
/// let (_, slope) = wengert::autograd::jvp(|x| x.square()?.sum(..), &x, &direction)?;
/// assert_eq!(slope, Tensor::new(42.0));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "forward_ad", alias = "make_dual")]
#[track_caller]
pub fn jvp<I: Tree, O: Tree>(function: impl FnOnce(&I) -> Result<O>, point: &I, vector: &I) -> Result<(O, O)> {
    let (point, mut value) = (differentiable("jvp", "the point", point)?, None);
    let tangents = point.counterparts(vector, "vector").map_err(in_call("jvp"))?;
    let flat_function = |tensors: &[Tensor]| {
        let flat = differentiable("jvp", "the function's value", &function(&point.rebuild(tensors))?)?;
        Ok(value.insert(flat).tensors.clone())
    };
    let (outputs, tangents) = forward::jvp(flat_function, &point.tensors, &tangents)?;
    let value = value.expect("the function has run");
    Ok((value.rebuild(&outputs), value.of_derivatives(&tangents)?))
}

/// Returns `function(point)`, which is a [`Loss`], and the Hessian-vector product with `vector`, without forming the
/// Hessian.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, direction) = (Tensor::new([1.0, 2.0]), Tensor::new([1.0, 10.0]));
/// let (_, curved) = wengert::autograd::hvp(|x| x.pow(3)?.sum(..), &x, &direction)?;
/// assert_eq!(curved, Tensor::new([6.0, 120.0]));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "vhp")]
#[track_caller]
pub fn hvp<I: Tree, O: Loss>(function: impl FnOnce(&I) -> Result<O>, point: &I, vector: &I) -> Result<(O, I)> {
    let point = differentiable("hvp", "the point", point)?;
    let mut cotangents = point.counterparts(vector, "vector").map_err(in_call("hvp"))?;
    cotangents.retain(Option::is_some);
    let (mut taped, value) = taped("hvp", function, &point)?;
    taped.is_tracked |= cotangents.iter().flatten().any(Tensor::is_recorded);
    let curved = taped.of_gradient().and_then(|gradient| gradient.gradients(&cotangents)).map_err(in_call("hvp"))?;
    Ok((value.rebuild(&taped.values()), point.of_derivatives(&curved)?))
}
