//! Running totals.

use super::totals::total_dtype;
use crate::internal::*;
use crate::tape::view::View;
use wengert_core::kernel::Reduction;

#[derive(Clone)]
struct Cumsum {
    dim: usize,
}

impl Op for Cumsum {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        Ok(Spec::new(inputs[0].shape(), total_dtype(inputs[0].dtype())))
    }

    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        backend(inputs[0].device()).scan(Reduction::Sum, &inputs[0], self.dim, spec.dtype)
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        context.first(g.reversed(self.dim)?.cumsum(self.dim)?.reversed(self.dim)?)
    }
}

impl Tensor {
    /// A view with `dim` running backward.
    pub(crate) fn reversed(&self, dim: usize) -> Result<Self> {
        let Some(&len) = self.shape().get(dim) else { return Ok(self.clone()) };
        self.view(View::Slice { dim, start: len.saturating_sub(1), len, step: -1 })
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
}
