//! Derivatives of functions.
//!
//! Each transform here behaves as an op does: its result is tracked if recording is on and the point, the vector or
//! anything that the function captures is tracked. So transforms nest, and a loss may be made of them.

use super::options::GradOptions;
use super::{enable_grad, grad_with, is_grad_enabled};
use crate::internal::*;
use wengert_core::error;

/// A function that has been evaluated at a point, with its graph.
struct Evaluated {
    x: Tensor,
    y: Tensor,
    /// Whether the results must be tracked, because the caller may differentiate them.
    tracked: bool,
}

impl Evaluated {
    fn new(
        op: &'static str,
        function: impl FnOnce(&Tensor) -> Result<Tensor>,
        point: &Tensor,
        vector: Option<&Tensor>,
    ) -> Result<Self> {
        let check_dtype = |what: &str, dtype: DType| match dtype::is_inexact(dtype) {
            true => Ok(()),
            false => Err(error!(DType, "{what} is {dtype}, and only floats have derivatives").in_op(op)),
        };
        check_dtype("the point", point.dtype())?;
        // The argument gets a node of its own, so that its gradient leaves out uses of `point` as a capture.
        let x = if point.is_recorded() { point.copy()? } else { point.snapshot().with_grad() };
        let y = enable_grad(|| function(&x.snapshot()))?;
        check_dtype("the function's value", y.dtype())?;
        // The function captures a tracked tensor if its graph has another leaf, or a node older than the argument.
        let captures = || {
            let (Some(x), Some(y)) = (x.edge(), y.edge()) else { return false };
            let mut others = y.node.ancestry().filter(|node| node.id() != x.node.id());
            others.any(|node| node.inputs().is_empty() || node.sequence() < x.node.sequence())
        };
        let tracked =
            is_grad_enabled() && (point.requires_grad() || vector.is_some_and(Tensor::requires_grad) || captures());
        Ok(Self { x, y, tracked })
    }

    fn value(&self) -> Tensor {
        if self.tracked { self.y.clone() } else { self.y.detach() }
    }

    fn check_real(&self) -> Result<()> {
        ensure!(!self.y.dtype().is_complex(), DType, "the function gives complex values; take `view_as_real` of them");
        Ok(())
    }

    /// The gradient of this one-element function, evaluated at the same point.
    fn gradient(&self) -> Result<Self> {
        self.check_real()?;
        ensure!(self.y.numel() == 1, Shape, "the function must give one element, not shape {:?}", self.y.shape());
        Ok(Self { x: self.x.clone(), y: pull(&self.y, &self.x, &self.y.ones_like()?, true)?, tracked: self.tracked })
    }

    fn vjp(&self, vector: &Tensor) -> Result<Tensor> {
        ensure!(
            vector.shape() == self.y.shape(),
            Shape,
            "the vector has shape {:?}, not {:?}",
            vector.shape(),
            self.y.shape()
        );
        pull(&self.y, &self.x, vector, self.tracked)
    }

    fn jacobian(&self) -> Result<Tensor> {
        self.check_real()?;
        let shape = [self.y.shape(), self.x.shape()].concat();
        let rows = Tensor::zeros((self.y.numel(), self.x.numel()), self.x.placement())?;
        for row in 0..self.y.numel() {
            let unit = Tensor::zeros(self.y.numel(), self.y.placement())?;
            unit.select(0, row)?.fill_(1)?;
            rows.select(0, row)?.copy_(&self.vjp(&unit.reshape(self.y.shape())?)?.flatten(..)?)?;
        }
        rows.reshape(shape)
    }
}

fn pull(y: &Tensor, x: &Tensor, vector: &Tensor, create_graph: bool) -> Result<Tensor> {
    let options =
        GradOptions::new().gradients([vector]).retain_graph(true).allow_unused(true).create_graph(create_graph);
    Ok(grad_with([y], [x], options)?.remove(0))
}

/// `function(x)`, and `vector` times its Jacobian. `vector` has the shape of the function's value.
///
/// ```
/// # use wengert::prelude::*;
/// let (y, pulled) = wengert::autograd::vjp(|x| x.square(), &Tensor::new([1.0, 2.0]), &Tensor::new([1.0, 10.0]))?;
/// assert_eq!((y, pulled), (Tensor::new([1.0, 4.0]), Tensor::new([2.0, 40.0])));
/// # Ok::<(), Error>(())
/// ```
pub fn vjp(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor, vector: &Tensor) -> Result<(Tensor, Tensor)> {
    let at = Evaluated::new("vjp", function, x, Some(vector))?;
    Ok((at.value(), at.vjp(vector).map_err(|error| error.in_op("vjp"))?))
}

/// `function(x)`, and its Jacobian times `vector`: the derivative in that direction. `vector` has the shape of `x`.
///
/// It takes two backward passes, so every rule in the function must be differentiable.
///
/// ```
/// # use wengert::prelude::*;
/// let (_, slope) = wengert::autograd::jvp(|x| x.square()?.sum(..), &Tensor::new([1.0, 2.0]), &Tensor::new([1.0, 10.0]))?;
/// assert_eq!(slope, Tensor::new(42.0));
/// # Ok::<(), Error>(())
/// ```
pub fn jvp(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor, vector: &Tensor) -> Result<(Tensor, Tensor)> {
    let at = Evaluated::new("jvp", function, x, Some(vector))?;
    // The vector-Jacobian product is linear in its vector, and its own Jacobian is the transpose of the function's.
    let push = || {
        let probe = at.y.zeros_like()?.with_grad();
        Evaluated { y: pull(&at.y, &at.x, &probe, true)?, x: probe, tracked: at.tracked }.vjp(vector)
    };
    Ok((at.value(), push().map_err(|error| error.in_op("jvp"))?))
}

/// The derivative of each element of `function(x)` by each element of `x`. The result has the shape of `function(x)`
/// followed by the shape of `x`. It takes one backward pass for each element of `function(x)`.
///
/// ```
/// # use wengert::prelude::*;
/// let jacobian = wengert::autograd::jacobian(|x| x.cumsum(0), &Tensor::new([1.0, 2.0]))?;
/// assert_eq!(jacobian, Tensor::new([[1.0, 0.0], [1.0, 1.0]]));
/// # Ok::<(), Error>(())
/// ```
pub fn jacobian(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    Evaluated::new("jacobian", function, x, None)?.jacobian().map_err(|error| error.in_op("jacobian"))
}

/// The second derivatives of a function with one real value: the result has the shape of `x` twice over.
///
/// ```
/// # use wengert::prelude::*;
/// let hessian = wengert::autograd::hessian(|x| x.sum(..)?.square(), &Tensor::new([1.0, 2.0]))?;
/// assert_eq!(hessian, Tensor::new([[2.0, 2.0], [2.0, 2.0]]));
/// # Ok::<(), Error>(())
/// ```
pub fn hessian(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    let at = Evaluated::new("hessian", function, x, None)?;
    at.gradient().and_then(|gradient| gradient.jacobian()).map_err(|error| error.in_op("hessian"))
}

/// `function(x)`, which is one real value, and its Hessian times `vector`, without forming the Hessian.
///
/// ```
/// # use wengert::prelude::*;
/// let (_, curved) = wengert::autograd::hvp(|x| x.pow(3)?.sum(..), &Tensor::new([1.0, 2.0]), &Tensor::new([1.0, 10.0]))?;
/// assert_eq!(curved, Tensor::new([6.0, 120.0]));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "vhp")]
pub fn hvp(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor, vector: &Tensor) -> Result<(Tensor, Tensor)> {
    let at = Evaluated::new("hvp", function, x, Some(vector))?;
    Ok((at.value(), at.gradient().and_then(|gradient| gradient.vjp(vector)).map_err(|error| error.in_op("hvp"))?))
}
