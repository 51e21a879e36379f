//! Loss functions.

use crate::internal::*;

/// A target with this class is left out of the loss.
const IGNORED: i64 = -100;

impl Tensor {
    /// The mean cross-entropy between these logits and `target`.
    ///
    /// The logits are `[classes]`, or `[batch, classes, …]`. `target` holds integer classes, in that shape without the
    /// classes, where -100 is ignored; or probabilities, in the shape of the logits.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let loss = Tensor::new([[0.0, 0.0], [9.0, 9.0]]).cross_entropy(&Tensor::new([0i64, 1]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(2f64.ln()));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross_entropy(&self, target: &Self) -> Result<Self> {
        call("cross_entropy", || {
            ensure!(self.ndim() > 0, Shape, "the logits need a dim of classes");
            ensure!(self.dtype().is_float(), DType, "the logits must be real floats, not {}", self.dtype());
            let classes = usize::from(self.ndim() > 1);
            let soft = target.dtype().is_float();
            let expected =
                if soft { self.shape().into() } else { DimSet::from_iter([classes]).reduce(self.shape(), false) };
            ensure!(
                target.shape() == expected.as_slice(),
                Shape,
                "logits of shape {:?} need a {} target of shape {expected:?}, not {:?}",
                self.shape(),
                target.dtype(),
                target.shape()
            );
            let log_probabilities = self.widened()?.log_softmax(classes)?;
            if soft {
                return log_probabilities.mul(target)?.sum(classes)?.mean(..)?.neg()?.to(self.dtype());
            }
            let target = target.detach().unsqueeze(classes)?;
            let ignored = target.eq(IGNORED)?;
            let picked =
                log_probabilities.gather(classes, &target.masked_fill(&ignored, 0)?)?.masked_fill(&ignored, 0)?;
            picked.sum(..)?.div(ignored.sum(..)?.sub(target.numel())?)?.to(self.dtype())
        })
    }
}
