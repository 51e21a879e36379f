//! Drawing categories by their weights.

use crate::internal::*;
use crate::options::SearchsortedOptions;

options! {
    /// Options of [`Tensor::multinomial_with`].
    MultinomialOptions {
        /// Lets a row draw a category more than once.
        replacement: bool = false;
    }
}

/// Inverse-CDF sampling: searches for uniform numbers in the normalised cumulative weights. A weight of zero spans an
/// empty interval, so it is never drawn.
fn with_replacement(weights: &Tensor, count: usize) -> Result<Tensor> {
    let totals = weights.div(weights.max(keep(-1))?)?.cumsum(-1)?;
    let shares = totals.div(totals.narrow(-1, -1, 1)?)?;
    let mut shape = Shape::from(weights.shape());
    shape[weights.ndim() - 1] = count;
    let uniform = Tensor::rand(&shape, (weights.dtype(), weights.device()))?;
    shares.searchsorted_with(uniform, SearchsortedOptions::new().right(true))
}

/// The Gumbel top-k trick: ranking the log-weights plus Gumbel noise equals drawing one category after another.
fn without_replacement(weights: &Tensor, count: usize) -> Result<Tensor> {
    let waits = weights.rand_like()?.clamp_min(f64::MIN_POSITIVE)?.log()?.neg()?;
    Ok(weights.log()?.sub(waits.log()?)?.topk(count, -1)?.1)
}

impl Tensor {
    /// Draws `num_samples` different `i64` positions from this vector of weights, or from each row of this matrix.
    ///
    /// The weights need not sum to one. They must be finite and not negative, and a weight of zero is never drawn.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0.0, 5.0], [0.1, 0.0]]).multinomial(1)?, Tensor::new([[1i64], [0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multinomial(&self, num_samples: usize) -> Result<Self> {
        call("multinomial", || self.multinomial_with(num_samples, MultinomialOptions::new()))
    }

    /// [`multinomial`](Self::multinomial) that can draw with replacement.
    #[track_caller]
    pub fn multinomial_with(&self, num_samples: usize, options: MultinomialOptions) -> Result<Self> {
        call("multinomial_with", || {
            check_float("the weights", self.dtype())?;
            ensure!(
                matches!(self.shape(), [categories] | [_, categories] if *categories > 0),
                Shape,
                "the weights must be [categories] or [rows, categories], with at least one category, not {:?}",
                self.shape()
            );
            let weights = self.detach().to(DType::F64)?;
            let finite = weights.ge(0)?.logical_and(weights.lt(f64::INFINITY)?)?;
            check(&finite, ErrorKind::Value, "a weight is negative, infinite or NaN; apply `softmax` to logits")?;
            let possible = weights.gt(0)?.sum(-1)?;
            check(&possible.gt(0)?, ErrorKind::Value, "all the weights of a row are zero")?;
            if options.replacement {
                return with_replacement(&weights, num_samples);
            }
            let too_few =
                "a row has fewer weights above zero than samples are wanted; draw fewer, or with `replacement`";
            ensure!(num_samples <= self.size(-1)?, Value, "{too_few}");
            check(&possible.ge(num_samples)?, ErrorKind::Value, too_few)?;
            without_replacement(&weights, num_samples)
        })
    }
}
