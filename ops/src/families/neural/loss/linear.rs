//! A linear layer and its cross-entropy, a few rows at a time.

use super::Reduction;
use super::classes::CrossEntropyOptions;
use crate::families::neural::parameter;
use crate::gradients::checkpoint;
use crate::internal::*;
use crate::options::LinearOptions;

/// The logits that exist at once, unless that would leave fewer than [`LEAST_ROWS`], whose products are slow.
const AT_ONCE: usize = 1 << 24;
const LEAST_ROWS: usize = 64;

options! {
    /// Options of [`Tensor::linear_cross_entropy_with`].
    LinearCrossEntropyOptions {
        /// Added to the logits; none by default.
        linear_bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
        /// A weight for each class. The mean is weighted by it too.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// A sample with this class index has no loss and does not count toward the mean; -100 by default.
        ignore_index: i64 = -100, from |class: impl Dim| class.get();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
        /// The share of each target that is spread evenly over all classes; 0 by default.
        label_smoothing: f64 = 0.0;
    }
}

impl LinearCrossEntropyOptions {
    /// The losses of some rows, or their sum.
    fn losses(&self, x: &Tensor, linear_weight: &Tensor, classes: &Tensor) -> Result<Tensor> {
        let reduction = if self.reduction == Reduction::None { Reduction::None } else { Reduction::Sum };
        let loss = CrossEntropyOptions::new().weight(&self.weight).ignore_index(self.ignore_index).reduction(reduction);
        let logits = x.linear_with(linear_weight, LinearOptions::new().bias(&self.linear_bias))?;
        logits.widened()?.cross_entropy_with(classes, loss.label_smoothing(self.label_smoothing))
    }

    /// What the sum of the losses is divided by for their mean.
    fn total_weight(&self, classes: &Tensor, count: usize, dtype: DType) -> Result<Tensor> {
        let counted = classes.to(DType::I64)?.ne(self.ignore_index)?;
        let Some(weight) = parameter("the weight", self.weight.as_ref(), &[count], dtype)? else {
            return counted.sum(..);
        };
        counted.where_cond(weight.index_select(0, &counted.where_cond(classes, 0)?)?, 0)?.sum(..)
    }
}

impl Tensor {
    /// `self.linear(linear_weight)?.cross_entropy(target)`, without ever holding all the logits.
    ///
    /// This input is `[…, features]`, `linear_weight` is `[classes, features]`, and `target` holds an integer class for
    /// each row of the input, where -100 is ignored. About 2^24 logits exist at once, and backward computes them again.
    /// The loss of 16-bit floats is in `f32`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (states, words) = (Tensor::randn([2, 5, 8], DType::F32)?, Tensor::randn([100, 8], DType::F32)?);
    /// let next = Tensor::randint(0..100, [2, 5], DType::I64)?;
    /// let whole = states.linear(&words)?.flatten(..=1)?.cross_entropy(next.flatten(..)?)?;
    /// assert_close!(states.linear_cross_entropy(&words, &next)?, whole);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "LinearCrossEntropyLoss")]
    #[track_caller]
    pub fn linear_cross_entropy(&self, linear_weight: impl AsRef<Self>, target: impl AsRef<Self>) -> Result<Self> {
        call("linear_cross_entropy", || {
            self.linear_cross_entropy_with(linear_weight, target, LinearCrossEntropyOptions::new())
        })
    }

    /// [`linear_cross_entropy`](Self::linear_cross_entropy) with a bias, class weights and more.
    #[track_caller]
    pub fn linear_cross_entropy_with(
        &self,
        linear_weight: impl AsRef<Self>,
        target: impl AsRef<Self>,
        options: LinearCrossEntropyOptions,
    ) -> Result<Self> {
        let (linear_weight, target) = (linear_weight.as_ref(), target.as_ref());
        call("linear_cross_entropy_with", || {
            let shapes = [self, linear_weight, target].map(Self::shape);
            ensure!(
                matches!(shapes, [[rows @ .., features], [_, own], classes] if features == own && rows == classes),
                Shape,
                "the input, the weight and the target must be […, features], [classes, features] and […], not {shapes:?}"
            );
            ensure!(target.dtype().is_integer(), DType, "class indices must be integers, not {}", target.dtype());
            ensure!(options.reduction != Reduction::BatchMean, Value, "`Reduction::BatchMean` is only for `kl_div`");
            let (x, classes, count) = (self.unsqueeze(0)?.flatten(..=-2)?, target.flatten(..)?, shapes[1][0]);
            let (rows, at_once) = (classes.numel(), (AT_ONCE / count.max(1)).max(LEAST_ROWS));
            // The sizes of a graph may vary, so it cannot be cut into a fixed number of parts.
            let losses = if rows <= at_once || dispatch::is_staging_any_size() {
                options.losses(&x, linear_weight, &classes)?
            } else {
                let len = rows.div_ceil(rows.div_ceil(at_once));
                let part = |start: usize| {
                    let [x, classes] = [&x, &classes].map(|whole| whole.narrow(0, start, len.min(rows - start)));
                    let losses = |x: &[Self]| options.losses(&x[0], linear_weight, &x[1])?.atleast_1d();
                    // Backward begins with the last part, so its logits may as well be kept.
                    if start + len < rows { checkpoint(losses, [x?, classes?]) } else { losses(&[x?, classes?]) }
                };
                Self::cat((0..rows).step_by(len).map(part).collect::<Result<Vec<_>>>()?, 0)?
            };
            match options.reduction {
                Reduction::None => losses.reshape(target.shape()),
                Reduction::Sum => losses.sum(..),
                _ => losses.sum(..)?.div(options.total_weight(&classes, count, losses.dtype())?),
            }
        })
    }
}
