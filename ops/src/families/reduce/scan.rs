//! Running totals, and the differences that undo them.

use super::{check_ordered, total_dtype};
use crate::eager::view::View;
use crate::families::pointwise::{div_conj, mul_conj};
use crate::internal::*;
use wengert_core::kernel::Reduction;

options! {
    /// Options of [`Tensor::diff_with`].
    DiffOptions {
        /// How many times to take differences; 1 by default. With 0 the result is a copy of the tensor alone.
        n: usize = 1;
        /// Joined to the start of the dim first.
        prepend: Option<Tensor> = None, from |prepend: impl OptionalTensor| prepend.handle();
        /// Joined to the end of the dim first.
        append: Option<Tensor> = None, from |append: impl OptionalTensor| append.handle();
    }
}

#[derive(Clone)]
struct Cumsum {
    dim: usize,
}

impl Primitive for Cumsum {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(inputs[0].shape(), total_dtype(inputs[0].dtype)))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).scan(Reduction::Sum, &inputs[0], self.dim, specs[0].dtype)?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(g.only()?.reversed(self.dim)?.cumsum(self.dim)?.reversed(self.dim)?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Cumsum { dim: self.dim }
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1 })
    }
}

#[derive(Clone)]
struct Cumprod {
    dim: usize,
}

impl Primitive for Cumprod {
    fn kind(&self) -> OpKind {
        OpKind::Cumprod { dim: self.dim }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(inputs[0].shape(), total_dtype(inputs[0].dtype)))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).scan(Reduction::Prod, &inputs[0], self.dim, specs[0].dtype)?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    /// This rule never divides, so zeros are no special case.
    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        if g.lane_len(self.dim) < 2 {
            return context.first(g);
        }
        let g = g.widened()?;
        let x = context.input(0)?.to(g.dtype())?;
        let (before, after) =
            (exclusive_cumprod(&x, self.dim)?, reverse_scan(&g, &neighbours(&x, self.dim)?.1, self.dim)?);
        // The product after a zero may overflow, but the true gradient there is zero, not `0 * inf`.
        let overflowed = before.eq(0)?.logical_and(after.isinf()?)?;
        context.first(mul_conj(&after.masked_fill(&overflowed, 0)?, before)?)
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1 })
    }
}

#[derive(Clone)]
struct Logcumsumexp {
    dim: usize,
}

impl Primitive for Logcumsumexp {
    fn kind(&self) -> OpKind {
        OpKind::Logcumsumexp { dim: self.dim }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).log_scan(&inputs[0], self.dim)?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    /// Each running total passes its gradient to the elements so far, in proportion to their exponentials. The
    /// proportions are relative to the running maximum, not to the result: beside a huge element, the logarithm of the
    /// sum is rounded out of the result.
    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let (x, dim) = (context.input(0)?, self.dim);
        if g.lane_len(dim) < 2 {
            return context.first(g);
        }
        let relative =
            |part: &Tensor, peak: &Tensor, none: Tensor| part.sub(peak)?.masked_fill(&none, f64::NEG_INFINITY)?.exp();
        let (peaks, _) = x.detach().real()?.cummax(dim)?;
        let (earlier, later) = neighbours(&peaks, dim)?;
        let rescaling = relative(&earlier, &later, later.isinf()?)?.to(x.dtype())?;
        let terms = relative(&x, &peaks, peaks.eq(f64::NEG_INFINITY)?)?;
        // Where the running maximum is infinite, no finite element gets a gradient, so any divisor serves.
        let totals = apply(LinearRecurrence { dim }, [&terms, &rescaling])?.masked_fill(&peaks.isinf()?, 1)?;
        context.first(mul_conj(&reverse_scan(&div_conj(&g, totals)?, &rescaling, dim)?, terms)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1 })
    }
}

/// Inputs: `terms`, and `links`, which has one item fewer. Gives `y[i + 1] = terms[i + 1] + links[i] * y[i]`.
///
/// The gradient of a scan is such a recurrence run backward, and so is the gradient of the recurrence itself.
#[derive(Clone)]
struct LinearRecurrence {
    dim: usize,
}

impl Primitive for LinearRecurrence {
    fn kind(&self) -> OpKind {
        OpKind::LinearRecurrence { dim: self.dim }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).recurrence(&inputs[0], &inputs[1], self.dim)?)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        Saves::input(1).and(Saves::OUTPUTS.when(needs[1]))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let carried = reverse_scan(&g, &context.input(1)?, self.dim)?;
        context.each(|input| match input {
            0 => Ok(carried.clone()),
            _ => mul_conj(&neighbours(&carried, self.dim)?.1, neighbours(&context.output(0)?, self.dim)?.0),
        })
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1 })
    }
}

/// The total gradient of each item of a scan. `links` holds the derivative of each item by the one before it.
fn reverse_scan(g: &Tensor, links: &Tensor, dim: usize) -> Result<Tensor> {
    apply(LinearRecurrence { dim }, [&g.reversed(dim)?, &links.conj()?.reversed(dim)?])?.reversed(dim)
}

/// `x` without the last item of `dim`, and `x` without the first. `dim` must not be empty.
fn neighbours(x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
    let pairs = x.shape()[dim] - 1;
    Ok((x.narrow(dim, 0, pairs)?, x.narrow(dim, 1, pairs)?))
}

/// For each element, the product of those before it along `dim`.
pub(super) fn exclusive_cumprod(x: &Tensor, dim: usize) -> Result<Tensor> {
    let ones = Tensor::ones(&DimSet::from_iter([dim]).reduce(x.shape(), true), (x.dtype(), x.device()))?;
    neighbours(&Tensor::cat([&ones, x], dim)?, dim)?.0.cumprod(dim)
}

/// Where the greatest or least element so far lies.
#[derive(Clone)]
struct RunningArgExtremum {
    dim: usize,
    greatest: bool,
}

impl Primitive for RunningArgExtremum {
    fn kind(&self) -> OpKind {
        OpKind::RunningPosition { dim: self.dim, greatest: self.greatest }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        one(Spec::new(inputs[0].shape(), DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).running_arg_extremum(self.greatest, &inputs[0], self.dim)?)
    }

    no_gradient!();

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1, ..*self })
    }
}

impl Tensor {
    /// A view with `dim` running backward.
    pub(crate) fn reversed(&self, dim: usize) -> Result<Self> {
        let Some(&len) = self.shape().get(dim) else { return Ok(self.clone()) };
        self.apply_view(View::Slice { dim, start: len.saturating_sub(1), len, step: -1 })
    }

    /// The running sum along `dim`, in the dtype that [`sum`](Self::sum) gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 2.0, 3.0]).cumsum(0)?, Tensor::new([1.0, 3.0, 6.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumsum(&self, dim: impl Dim) -> Result<Self> {
        call("cumsum", || apply(Cumsum { dim: dim.resolve(self.ndim())? }, [self]))
    }

    /// [`cumsum`](Self::cumsum) in place.
    #[track_caller]
    pub fn cumsum_(&self, dim: impl Dim) -> Result<Self> {
        call("cumsum_", || self.update([], |x, []| x.cumsum(dim)))
    }

    /// The running product along `dim`, in the dtype that [`sum`](Self::sum) gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([2.0, 3.0, 4.0]).cumprod(0)?, Tensor::new([2.0, 6.0, 24.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cumprod(&self, dim: impl Dim) -> Result<Self> {
        call("cumprod", || apply(Cumprod { dim: dim.resolve(self.ndim())? }, [self]))
    }

    /// [`cumprod`](Self::cumprod) in place.
    #[track_caller]
    pub fn cumprod_(&self, dim: impl Dim) -> Result<Self> {
        call("cumprod_", || self.update([], |x, []| x.cumprod(dim)))
    }

    /// The running [`logsumexp`](Self::logsumexp) of float elements along `dim`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1000.0, 1000.0]).logcumsumexp(0)?, Tensor::new([1000.0, 1000.0 + 2f64.ln()]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn logcumsumexp(&self, dim: impl Dim) -> Result<Self> {
        call("logcumsumexp", || {
            check_inexact("the tensor", self.dtype())?;
            apply(Logcumsumexp { dim: dim.resolve(self.ndim())? }, [&self.widened()?])?.to(self.dtype())
        })
    }

    /// The greatest element so far along `dim`, or NaN once there is one, and the `i64` position where it was last
    /// seen.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([2, 1, 5]).cummax(0)?;
    /// assert_eq!((values, indices), (Tensor::new([2, 2, 5]), Tensor::new([0i64, 0, 2])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cummax(&self, dim: impl Dim) -> Result<(Self, Self)> {
        call("cummax", || self.running_extremum(dim.resolve(self.ndim())?, true))
    }

    /// As [`cummax`](Self::cummax), for the least element.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([2, 1, 5]).cummin(0)?;
    /// assert_eq!((values, indices), (Tensor::new([2, 1, 1]), Tensor::new([0i64, 1, 1])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cummin(&self, dim: impl Dim) -> Result<(Self, Self)> {
        call("cummin", || self.running_extremum(dim.resolve(self.ndim())?, false))
    }

    fn running_extremum(&self, dim: usize, greatest: bool) -> Result<(Self, Self)> {
        let positions = apply(RunningArgExtremum { dim, greatest }, [self])?;
        Ok((self.gather(dim, &positions)?, positions))
    }

    /// Each item of `dim` minus the one before it; for `bool`, whether they differ.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 4, 9]).diff(0)?, Tensor::new([3, 5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diff(&self, dim: impl Dim) -> Result<Self> {
        call("diff", || self.diff_with(dim, DiffOptions::new()))
    }

    /// [`diff`](Self::diff) with options.
    #[track_caller]
    pub fn diff_with(&self, dim: impl Dim, options: DiffOptions) -> Result<Self> {
        call("diff_with", || {
            let (dim, DiffOptions { n, prepend, append }) = (self.existing_dim(dim)?, options);
            if n == 0 {
                return self.copy();
            }
            let joined = match (&prepend, &append) {
                (None, None) => self.clone(),
                _ => Self::cat(prepend.iter().chain([self]).chain(&append), dim)?,
            };
            let rest = joined.narrow(dim, 0, joined.shape()[dim].saturating_sub(n))?;
            if rest.numel() == 0 {
                return rest.copy();
            }
            let differences = (0..n).try_fold(joined.widened()?, |x, _| {
                let (earlier, later) = neighbours(&x, dim)?;
                if x.dtype() == DType::Bool { later.ne(earlier) } else { later.sub(earlier) }
            });
            differences?.to(joined.dtype())
        })
    }
}
