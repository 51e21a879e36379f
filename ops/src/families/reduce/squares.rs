//! Sums of squares, which norms, variances and the squared error share.

use super::Reduced;
use super::totals::divided;
use crate::internal::*;

/// Fused, so that the squares are never stored. The input holds `f32` or `f64`.
#[derive(Clone)]
struct SumOfSquares {
    reduced: Reduced,
    mean: bool,
}

impl Primitive for SumOfSquares {
    fn kind(&self) -> OpKind {
        OpKind::SumOfSquares { dims: self.reduced.dims.iter().collect(), mean: self.mean }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let dtype = inputs[0].dtype;
        ensure!(matches!(dtype, DType::F32 | DType::F64), DType, "squares are summed in f32 or f64, not {dtype}");
        one(Spec::new(self.reduced.shape(inputs[0].shape()), dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let (x, dims) = (&inputs[0], self.reduced.dims);
        let total = super::without_kept_dims(backend(x.device()).sum_of_squares(x, dims)?, &specs[0]);
        one(if self.mean { divided(total, dims.count(x.shape()), &specs[0])? } else { total })
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let (g, x) = (g.only()?.mul(2)?, context.input(0)?);
        let g = if self.mean { g.div(self.reduced.dims.count(x.shape()))? } else { g };
        context.first(x.mul(self.reduced.aligned(&g, x.shape())?)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(Self { reduced: self.reduced.batched(), ..*self })
    }
}

/// The sum or the `mean` of the squared magnitudes of widened floats. It avoids `abs`, so it is smooth at zero.
pub(crate) fn sum_of_squares(x: &Tensor, dims: DimSet, mean: bool) -> Result<Tensor> {
    if x.dtype().is_complex() {
        return sum_of_squares(&x.view_as_real()?, dims, mean)?.sum(-1);
    }
    apply(SumOfSquares { reduced: Reduced { dims, keep: false }, mean }, [x])
}
