//! Reductions.

use crate::families::pointwise::only_where;
use crate::internal::*;
use crate::tape::view::View;
use wengert_core::kernel::{Pointwise, Reduction};

/// The dims that a reduction covers, and whether they stay.
#[derive(Clone, Copy)]
pub(crate) struct Reduced {
    pub dims: DimSet,
    pub keep: bool,
}

impl Reduced {
    pub(crate) fn new(dims: &impl Dims, x: &Tensor) -> Result<Self> {
        Ok(Self { dims: dims.set(x.ndim())?, keep: dims.keeps() })
    }

    pub(crate) fn shape(self, input: &[usize]) -> Shape {
        self.dims.reduce(input, self.keep)
    }

    /// A result, or its gradient, in a shape that broadcasts against the input.
    pub(crate) fn aligned(self, result: &Tensor, input: &[usize]) -> Result<Tensor> {
        if self.keep || result.ndim() == 0 {
            Ok(result.clone())
        } else {
            result.view(View::Reshape(self.dims.reduce(input, true)))
        }
    }

    /// Refuses to reduce nothing into something, for a reduction that has no value for nothing.
    pub(crate) fn check_not_empty(self, input: &[usize]) -> Result<()> {
        match self.dims.iter().find(|&dim| input[dim] == 0) {
            Some(dim) => {
                bail!(Shape, "dim {dim} of shape {input:?} is empty, and this reduction has no value for nothing")
            }
            None => Ok(()),
        }
    }
}

/// Runs the kernel, and gives its result the shape of `spec`.
fn reduce(reduction: Reduction, x: &Array, dims: DimSet, spec: &Spec) -> Result<Array> {
    let kept = backend(x.device()).reduce(reduction, x, dims, spec.dtype)?;
    let layout = kept.layout().reshape(&spec.shape).expect("dims of size one can always be dropped");
    Ok(kept.into_view(layout))
}

/// The dtype of a sum or product: integers and `bool` give `i64`, but `u64` keeps its range.
pub(crate) fn total_dtype(dtype: DType) -> DType {
    if dtype::is_inexact(dtype) || dtype == DType::U64 { dtype } else { DType::I64 }
}

#[derive(Clone)]
struct Sum {
    reduced: Reduced,
    dtype: DType,
    mean: bool,
}

impl Op for Sum {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        ensure!(
            !self.mean || dtype::is_inexact(self.dtype),
            DType,
            "the mean of {} values needs a float dtype; cast them with `to`",
            self.dtype
        );
        Ok(Spec::new(self.reduced.shape(inputs[0].shape()), self.dtype))
    }

    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        let (x, dims, wide) = (&inputs[0], self.reduced.dims, dtype::widened(spec.dtype));
        if !self.mean {
            return reduce(Reduction::Sum, x, dims, spec);
        }
        let total = reduce(Reduction::Sum, x, dims, &Spec::new(spec.shape.clone(), wide))?;
        let mut mean = Array::empty_as(total.layout().to_dense(), spec.dtype)?;
        backend(x.device()).map(
            Pointwise::Div,
            wide,
            &[total, Array::scalar(dims.count(x.shape()).into(), wide)],
            mean.target(),
        )?;
        Ok(mean)
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        let input = &context.input_spec(0).shape;
        let g = if self.mean { g.div(self.reduced.dims.count(input))? } else { g };
        context.first(self.reduced.aligned(&g, input)?.view(View::Expand(input.clone()))?)
    }
}

/// The greatest or least value; on `bool`, whether any or all are true.
#[derive(Clone)]
struct Extremum {
    reduction: Reduction,
    reduced: Reduced,
}

impl Op for Extremum {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        check_ordered(inputs[0].dtype())?;
        self.reduced.check_not_empty(inputs[0].shape())?;
        Ok(Spec::new(self.reduced.shape(inputs[0].shape()), inputs[0].dtype()))
    }

    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        reduce(self.reduction, &inputs[0], self.reduced.dims, spec)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        let x = context.input(0)?;
        let winners = x.eq(self.reduced.aligned(&context.output(0)?, x.shape())?)?.logical_or(x.isnan()?)?;
        let (g, count) = (self.reduced.aligned(&g, x.shape())?.widened()?, winners.sum(keep(self.reduced.dims))?);
        context.first(only_where(
            &if g.dtype().is_integer() { g.trunc_divide(count.to(g.dtype())?)? } else { g.div(count)? },
            &winners,
        )?)
    }
}

pub(crate) fn check_ordered(dtype: DType) -> Result<()> {
    ensure!(!dtype.is_complex(), DType, "{dtype} numbers have no order");
    Ok(())
}

/// Whether any or all elements are not zero.
#[derive(Clone)]
struct Truth(Reduction, Reduced);

impl Op for Truth {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        Ok(Spec::new(self.1.shape(inputs[0].shape()), DType::Bool))
    }

    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        reduce(self.0, &inputs[0], self.1.dims, spec)
    }

    no_gradient!();
}

/// Where the greatest or least element of the last dim lies.
#[derive(Clone)]
struct Position {
    greatest: bool,
}

impl Op for Position {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        check_ordered(inputs[0].dtype())?;
        Ok(Spec::new(DimSet::from_iter([inputs[0].ndim() - 1]).reduce(inputs[0].shape(), true), DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &Spec) -> Result<Array> {
        backend(inputs[0].device()).arg_extremum(self.greatest, &inputs[0], inputs[0].ndim() - 1)
    }

    no_gradient!();
}

impl Tensor {
    /// The sum over `dims`. Integers and `bool` give `i64`, except `u64`. Long sums are added in a tree, so their error
    /// stays small.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]]);
    /// assert_eq!((x.sum(..)?, x.sum(0)?), (Tensor::new(10.0), Tensor::new([4.0, 6.0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self, dims: impl Dims) -> Result<Self> {
        call("sum", || {
            apply(Sum { reduced: Reduced::new(&dims, self)?, dtype: total_dtype(self.dtype()), mean: false }, [self])
        })
    }

    /// The mean of float elements over `dims`. The mean of nothing is NaN.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [3.0, 4.0]]).mean(keep(1))?, Tensor::new([[1.5], [3.5]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mean(&self, dims: impl Dims) -> Result<Self> {
        call("mean", || apply(Sum { reduced: Reduced::new(&dims, self)?, dtype: self.dtype(), mean: true }, [self]))
    }

    /// Sums over the dims along which `shape` would be broadcast to reach this tensor's shape.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [3.0, 4.0]]).sum_to_size([2])?, Tensor::new([4.0, 6.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sum_to_size(&self, shape: impl IntoShape) -> Result<Self> {
        call("sum_to_size", || {
            let shape = shape.sizes()?;
            ensure!(
                shape::broadcasts_to(&shape, self.shape()),
                Shape,
                "shape {shape:?} does not broadcast to {:?}",
                self.shape()
            );
            let added = self.ndim() - shape.len();
            let stretched = (added..self.ndim()).filter(|&dim| shape[dim - added] != self.shape()[dim]);
            match ((0..added).chain(stretched.clone()).collect::<DimSet>(), stretched.count()) {
                (dims, _) if dims.is_empty() => Ok(self.clone()),
                (dims, 0) => self.sum(dims),
                (dims, _) => self.sum(dims)?.view(View::Reshape(shape)),
            }
        })
    }

    /// The greatest element over `dims`, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 5], [3, 4]]).max(1)?, Tensor::new([5, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "amax")]
    #[track_caller]
    pub fn max(&self, dims: impl Dims) -> Result<Self> {
        call("max", || apply(Extremum { reduction: Reduction::Max, reduced: Reduced::new(&dims, self)? }, [self]))
    }

    /// The least element over `dims`, or NaN if there is one. Ties share the gradient evenly.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 5], [3, 4]]).min(0)?, Tensor::new([1, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "amin")]
    #[track_caller]
    pub fn min(&self, dims: impl Dims) -> Result<Self> {
        call("min", || apply(Extremum { reduction: Reduction::Min, reduced: Reduced::new(&dims, self)? }, [self]))
    }

    /// The `i64` position of the first greatest element, or of the first NaN. Over several dims, it counts their
    /// elements in row-major order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 5], [4, 4]]).argmax(-1)?, Tensor::new([1i64, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argmax(&self, dims: impl Dims) -> Result<Self> {
        call("argmax", || self.position(Position { greatest: true }, Reduced::new(&dims, self)?))
    }

    /// As [`argmax`](Self::argmax), for the least element.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[3, 5], [1, 4]]).argmin(..)?, Tensor::new(2i64));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argmin(&self, dims: impl Dims) -> Result<Self> {
        call("argmin", || self.position(Position { greatest: false }, Reduced::new(&dims, self)?))
    }

    fn position(&self, position: Position, reduced: Reduced) -> Result<Self> {
        reduced.check_not_empty(self.shape())?;
        apply(position, [&self.detach().merge_last(reduced.dims)?])?.reshape(&reduced.shape(self.shape()))
    }

    /// The other dims in their order, and then `dims` as one.
    pub(crate) fn merge_last(&self, dims: DimSet) -> Result<Self> {
        let order = (0..self.ndim()).filter(|&dim| !dims.contains(dim)).chain(dims.iter()).collect();
        let mut shape = dims.reduce(self.shape(), false);
        shape.push(dims.count(self.shape()));
        self.view(View::Permute(order))?.view(View::Reshape(shape))
    }

    /// Whether every element over `dims` is not zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 0], [3, 4]]).all(1)?, Tensor::new([false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn all(&self, dims: impl Dims) -> Result<Self> {
        call("all", || apply(Truth(Reduction::Prod, Reduced::new(&dims, self)?), [self]))
    }

    /// Whether some element over `dims` is not zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0, 0], [0, 4]]).any(1)?, Tensor::new([false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn any(&self, dims: impl Dims) -> Result<Self> {
        call("any", || apply(Truth(Reduction::Sum, Reduced::new(&dims, self)?), [self]))
    }
}
