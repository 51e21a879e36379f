//! The greatest and least elements, and where they lie.

use super::{Reduced, check_ordered, reduce};
use crate::families::pointwise::only_where;
use crate::internal::*;
use wengert_core::kernel::Reduction;

/// The greatest or least value; on `bool`, whether any or all are true.
#[derive(Clone)]
struct Extremum {
    reduction: Reduction,
    reduced: Reduced,
}

impl Primitive for Extremum {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        self.reduced.check_not_empty(inputs[0].shape())?;
        one(Spec::new(self.reduced.shape(inputs[0].shape()), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(reduce(self.reduction, &inputs[0], self.reduced.dims, &specs[0])?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS.and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        share_among_ties(self.reduced, context, g.only()?, false)
    }

    fn kind(&self) -> OpKind {
        OpKind::Reduce(self.reduction, self.reduced.dims.iter().collect())
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self { reduced: self.reduced.batched(), ..*self })
    }
}

/// The rule of a reduction whose result is one of its elements: all elements that equal the result share the gradient
/// evenly. Unless the reduction `may_skip_nan`, a NaN element is always the result.
pub(super) fn share_among_ties(
    reduced: Reduced,
    context: &Context,
    g: Tensor,
    may_skip_nan: bool,
) -> Result<Gradients> {
    let x = context.input(0)?;
    let result = reduced.aligned(&context.output(0)?, x.shape())?;
    let winning_nans = if may_skip_nan { x.isnan()?.logical_and(result.isnan()?)? } else { x.isnan()? };
    let winners = x.eq(result)?.logical_or(winning_nans)?;
    let (g, count) = (reduced.aligned(&g, x.shape())?.widened()?, winners.sum(keep(reduced.dims))?);
    context.first(only_where(
        &if g.dtype().is_integer() { g.trunc_divide(count.to(g.dtype())?)? } else { g.div(count)? },
        &winners,
    )?)
}

/// Where the greatest or least element of the last dim lies.
#[derive(Clone)]
struct ArgExtremum {
    greatest: bool,
}

impl Primitive for ArgExtremum {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        ensure!(inputs[0].shape().last() != Some(&0), Shape, "an empty dim has no greatest or least element");
        one(Spec::new(DimSet::from_iter([inputs[0].ndim() - 1]).reduce(inputs[0].shape(), true), DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).arg_extremum(self.greatest, &inputs[0], inputs[0].ndim() - 1)?)
    }

    no_gradient!();

    fn kind(&self) -> OpKind {
        OpKind::Position { greatest: self.greatest }
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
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
        call("argmax", || self.position(ArgExtremum { greatest: true }, Reduced::new(&dims, self)?))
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
        call("argmin", || self.position(ArgExtremum { greatest: false }, Reduced::new(&dims, self)?))
    }

    /// The greatest element over `dims`, and its position as [`argmax`](Self::argmax) gives it. That element alone gets
    /// the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([[1, 5], [4, 4]]).max_dim(1)?;
    /// assert_eq!((values, indices), (Tensor::new([5, 4]), Tensor::new([1i64, 0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_dim(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("max_dim", || Reduced::new(&dims, self)?.pick(self, |lanes| lanes.argmax(keep(-1))))
    }

    /// As [`max_dim`](Self::max_dim), for the least element.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([[7, 5], [4, 4]]).min_dim(1)?;
    /// assert_eq!((values, indices), (Tensor::new([5, 4]), Tensor::new([1i64, 0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn min_dim(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("min_dim", || Reduced::new(&dims, self)?.pick(self, |lanes| lanes.argmin(keep(-1))))
    }

    fn position(&self, position: ArgExtremum, reduced: Reduced) -> Result<Self> {
        reduced.check_not_empty(self.shape())?;
        reduced.finish(apply(position, [&self.detach().merge_last(reduced.dims)?])?, self.shape())
    }

    /// The [`min`](Self::min) and the [`max`](Self::max) over `dims`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([3, 9, 1]).aminmax(..)?, (Tensor::new(1), Tensor::new(9)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn aminmax(&self, dims: impl Dims) -> Result<(Self, Self)> {
        call("aminmax", || {
            let Reduced { dims, keep: keeps } = Reduced::new(&dims, self)?;
            Ok(if keeps { (self.min(keep(dims))?, self.max(keep(dims))?) } else { (self.min(dims)?, self.max(dims)?) })
        })
    }
}
