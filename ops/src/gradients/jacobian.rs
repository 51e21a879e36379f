//! Whole Jacobians and Hessians, by batched passes.

use super::anomaly::is_detecting;
use super::options::GradOptions;
use super::taped::{Taped, check_real, graph_of};
use crate::internal::*;
use crate::modes::vmap::{VmapOptions, vmap_with};

/// A batched pass takes as many unit vectors at once as keep its values under this many elements.
const MOST_ELEMENTS: usize = 1 << 24;

/// What decides how the backward passes through a graph are made.
pub(super) struct Passes {
    /// Whether a pass calls a hook or a custom function's rule. Those may read values, or be nonlinear.
    runs_user_code: bool,
    /// Whether some op has an infinite derivative at a finite point.
    is_singular: bool,
    /// The elements of all the graph's values.
    elements: usize,
}

impl Passes {
    /// For the graph of `outputs`, back to the nodes whose sequence number is `since`.
    pub(super) fn through(outputs: &[Tensor], since: u64) -> Self {
        let mut passes = Self { runs_user_code: false, is_singular: false, elements: 1 };
        graph_of(outputs, since, |nodes| {
            for node in nodes.filter(|node| node.sequence() > since) {
                passes.runs_user_code |= node.has_hooks() || node.rule().runs_user_code();
                passes.is_singular |= node.rule().is_singular();
                passes.elements += node.rule().outputs().iter().map(Spec::numel).sum::<usize>();
            }
        });
        passes
    }

    /// The results of `pass` for each of the `count` unit vectors, stacked. There is at least one.
    pub(super) fn for_each_unit(
        &self,
        count: usize,
        placement: (DType, Device),
        pass: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let positions = Tensor::arange(0..count, (DType::I64, placement.1))?;
        let pass = |position: &Tensor| pass(&positions.eq(position)?.to(placement)?);
        if self.runs_user_code || is_detecting() || count == 1 {
            return Tensor::stack(positions.unbind(0)?.iter().map(pass).collect::<Result<Vec<_>>>()?, 0);
        }
        vmap_with(pass, &positions, VmapOptions::new().chunk_size((MOST_ELEMENTS / self.elements).max(1)))
    }
}

/// Runs a `function` of one tensor on the tape.
fn taped(op: &'static str, function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Taped> {
    if !dtype::is_inexact(x.dtype()) {
        return call(op, || bail!(DType, "the point is {}, and only floats have derivatives", x.dtype()));
    }
    Taped::new(|x| Ok(vec![function(&x[0])?]), std::slice::from_ref(x), &[true])
}

impl Taped {
    /// The gradient of the only variable, given the cotangent of the only output in any shape.
    fn pull_one(&self, cotangent: &Tensor, create_graph: bool) -> Result<Tensor> {
        let options = GradOptions::new().retain_graph(true).create_graph(create_graph);
        Ok(self
            .pull(&[Some(cotangent.reshape(self.outputs[0].shape())?)], options)?
            .remove(0)
            .expect("it is a variable"))
    }

    /// The Jacobian of the only output by the only variable, with a row for each element of that output.
    fn rows(&self, passes: &Passes) -> Result<Tensor> {
        let y = &self.outputs[0];
        passes.for_each_unit(y.numel(), y.placement(), |unit| self.pull_one(unit, self.is_tracked)?.flatten(..))
    }

    /// The same matrix as [`rows`](Self::rows), by a pass for each element of the variable. It is `None` if a zero
    /// tangent may have met an infinite derivative, which gives NaN where a backward pass gives zero.
    fn columns(&self, passes: &Passes) -> Result<Option<Tensor>> {
        let y = &self.outputs[0];
        if passes.is_singular && !dispatch::can_read(y) {
            return Ok(None);
        }
        // A backward pass is linear in its cotangent, so a pass back through it carries a tangent forward.
        let probe = y.zeros_like()?.variable(false)?;
        let outputs = vec![super::enable_grad(|| self.pull_one(&probe, true))?];
        let columns = Self { variables: vec![Some(probe)], outputs, is_tracked: self.is_tracked }.rows(passes)?;
        let has_nan = !dispatch::is_abstract(&columns) && columns.isnan()?.any(..)?.item()?;
        if has_nan { Ok(None) } else { columns.t().map(Some) }
    }

    fn jacobian(&self) -> Result<Tensor> {
        let (x, y) = (self.variables[0].as_ref().expect("it is a variable"), &self.outputs[0]);
        check_real(y)?;
        let (shape, passes) = ([y.shape(), x.shape()].concat(), Passes::through(&self.outputs, self.start()));
        if x.numel() == 0 || y.numel() == 0 {
            return Tensor::zeros(shape, x.placement());
        }
        let can_go_forward = !(passes.runs_user_code || is_detecting() || x.dtype().is_complex());
        if can_go_forward
            && y.numel() > 2 * x.numel()
            && let Some(columns) = self.columns(&passes)?
        {
            return columns.to(x.placement())?.contiguous()?.reshape(shape);
        }
        self.rows(&passes)?.reshape(shape)
    }
}

/// The derivative of each element of `function(x)` with respect to each element of `x`. The result has the shape of
/// `function(x)` followed by the shape of `x`.
///
/// `function` runs once. The Jacobian then comes from a batched reverse-mode pass, or from a batched forward-mode pass
/// if `x` has far fewer elements than the output. A function with hooks or custom ops takes a separate backward pass
/// for each output element.
///
/// ```
/// # use wengert::prelude::*;
/// let jacobian = wengert::autograd::jacobian(|x| x.cumsum(0), &Tensor::new([1.0, 2.0]))?;
/// assert_eq!(jacobian, Tensor::new([[1.0, 0.0], [1.0, 1.0]]));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "jacrev", alias = "jacfwd")]
#[track_caller]
pub fn jacobian(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    taped("jacobian", function, x)?.jacobian().map_err(in_call("jacobian"))
}

/// The second derivatives of a function that returns one real value. The result has the shape of `x` followed by the
/// shape of `x` again.
///
/// ```
/// # use wengert::prelude::*;
/// let hessian = wengert::autograd::hessian(|x| x.sum(..)?.square(), &Tensor::new([1.0, 2.0]))?;
/// assert_eq!(hessian, Tensor::new([[2.0, 2.0], [2.0, 2.0]]));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn hessian(function: impl FnOnce(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    taped("hessian", function, x)?.of_gradient().and_then(|gradient| gradient.jacobian()).map_err(in_call("hessian"))
}
