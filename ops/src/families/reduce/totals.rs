//! Sums, products and counts.

use super::scan::exclusive_cumprod;
use super::{Reduced, reduce, total_dtype};
use crate::eager::view::View;
use crate::families::pointwise::mul_conj;
use crate::internal::*;
use wengert_core::kernel::{Pointwise, Reduction};

#[derive(Clone)]
struct Sum {
    reduced: Reduced,
    dtype: DType,
    mean: bool,
}

impl Primitive for Sum {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        if self.mean {
            check_inexact("the tensor", self.dtype)?;
        }
        one(Spec::new(self.reduced.shape(inputs[0].shape()), self.dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let spec = &specs[0];
        let (x, dims, wide) = (&inputs[0], self.reduced.dims, dtype::widened(spec.dtype));
        if !self.mean {
            return one(reduce(Reduction::Sum, x, dims, spec)?);
        }
        let total = reduce(Reduction::Sum, x, dims, &Spec::new(spec.shape.clone(), wide))?;
        one(divided(total, dims.count(x.shape()), spec)?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let input = &context.input_spec(0).shape;
        let g = if self.mean { g.div(self.reduced.dims.count(input))? } else { g };
        context.first(self.reduced.aligned(&g, input)?.apply_view(View::Expand(input.clone()))?)
    }

    fn kind(&self) -> OpKind {
        let dims = self.reduced.dims.iter().collect();
        if self.mean { OpKind::Mean(dims) } else { OpKind::Reduce(Reduction::Sum, dims) }
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self { reduced: self.reduced.batched(), ..*self })
    }
}

/// The mean that `spec` describes, from the `total` of `count` elements.
pub(super) fn divided(total: Array, count: usize, spec: &Spec) -> Result<Array> {
    let (mut mean, wide) = (Array::empty_on(spec.device, total.layout().to_dense(), spec.dtype)?, total.dtype());
    backend(spec.device).map(Pointwise::Div, wide, &[total, Array::scalar(count.into(), wide)], mean.target())?;
    Ok(mean)
}

/// The product along the last dim.
#[derive(Clone)]
struct Prod;

impl Primitive for Prod {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(&inputs[0].shape()[..inputs[0].ndim() - 1], total_dtype(inputs[0].dtype)))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(reduce(Reduction::Prod, &inputs[0], DimSet::from_iter([specs[0].shape.len()]), &specs[0])?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    /// The product of the other elements is found without dividing, so zeros are no special case.
    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let (x, dim) = (context.input(0)?.to(dtype::widened(g.dtype()))?, g.ndim());
        let after = exclusive_cumprod(&x.reversed(dim)?, dim)?.reversed(dim)?;
        context.first(mul_conj(&g.unsqueeze(dim)?, exclusive_cumprod(&x, dim)?.mul(after)?)?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Prod
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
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
            apply(
                Sum {
                    reduced: Reduced::new(&dims, self)?,
                    dtype: Precision::Full.of(total_dtype(self.dtype())),
                    mean: false,
                },
                [self],
            )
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

    /// As [`sum`](Self::sum), taking NaN as zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, f64::NAN, 3.0]).nansum(..)?, Tensor::new(4.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nansum(&self, dims: impl Dims) -> Result<Self> {
        call("nansum", || self.masked_fill(&self.isnan()?, false)?.sum(dims))
    }

    /// The [`mean`](Self::mean) of the elements that are not NaN.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, f64::NAN, 3.0]).nanmean(..)?, Tensor::new(2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nanmean(&self, dims: impl Dims) -> Result<Self> {
        call("nanmean", || {
            check_inexact("the tensor", self.dtype())?;
            let reduced = Reduced::new(&dims, self)?;
            let mean = self.widened()?.nansum(reduced.dims)?.div(self.eq(self)?.sum(reduced.dims)?)?;
            reduced.finish(mean.to(self.dtype())?, self.shape())
        })
    }

    /// The product over `dims`, in the dtype that [`sum`](Self::sum) gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [3.0, 4.0]]).prod(1)?, Tensor::new([2.0, 12.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn prod(&self, dims: impl Dims) -> Result<Self> {
        call("prod", || {
            let reduced = Reduced::new(&dims, self)?;
            reduced.finish(apply(Prod, [&self.merge_last(reduced.dims)?])?, self.shape())
        })
    }

    /// The sum of the diagonal of a matrix.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [3.0, 4.0]]).trace()?, Tensor::new(5.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn trace(&self) -> Result<Self> {
        call("trace", || {
            ensure!(self.ndim() == 2, Shape, "the tensor must be a matrix, not of shape {:?}", self.shape());
            self.diagonal()?.sum(..)
        })
    }

    /// How many elements over `dims` are not zero, in `i64`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 0], [3, 4]]).count_nonzero(1)?, Tensor::new([1i64, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn count_nonzero(&self, dims: impl Dims) -> Result<Self> {
        call("count_nonzero", || self.to(DType::Bool)?.sum(dims))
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
                (dims, _) => self.sum(dims)?.apply_view(View::Reshape(shape)),
            }
        })
    }
}
