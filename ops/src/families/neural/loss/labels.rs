//! Hinge and logistic losses of scores against labels.

use super::{Reduction, check_no_outer_product};
use crate::families::neural::{in_floats, parameter, weighted};
use crate::families::pointwise::minus;
use crate::internal::*;
use crate::options::{BceWithLogitsOptions, LossOptions};

options! {
    /// Options of [`Tensor::hinge_embedding_loss_with`].
    HingeEmbeddingLossOptions {
        /// The distance from which a dissimilar pair costs nothing; 1 by default.
        margin: f64 = 1.0;
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::multi_margin_loss_with`].
    MultiMarginLossOptions {
        /// The power of each hinge: 1, as by default, or 2.
        p: usize = 1;
        /// How far the target's score should exceed the others; 1 by default.
        margin: f64 = 1.0;
        /// A weight for each class. A sample takes that of its target.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::multilabel_soft_margin_loss_with`].
    MultilabelSoftMarginLossOptions {
        /// Multiplies the loss of each element, to whose shape it broadcasts.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

impl Tensor {
    /// The mean of these distances where `target` is 1, and of `max(0, margin - distance)` where it is -1.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.5, 0.25]).hinge_embedding_loss(Tensor::new([1, -1]))?, Tensor::new(0.625));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hinge_embedding_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("hinge_embedding_loss", || self.hinge_embedding_loss_with(target, HingeEmbeddingLossOptions::new()))
    }

    /// [`hinge_embedding_loss`](Self::hinge_embedding_loss) with options.
    #[track_caller]
    pub fn hinge_embedding_loss_with(
        &self,
        target: impl AsRef<Self>,
        options: HingeEmbeddingLossOptions,
    ) -> Result<Self> {
        let target = target.as_ref();
        call("hinge_embedding_loss_with", || {
            check_no_outer_product([self, target])?;
            in_floats([self], |[x]| {
                let apart = minus(options.margin, &x)?.clamp_min(0)?.masked_fill(target.eq(1)?, 0)?;
                options.reduction.of(x.masked_fill(target.eq(-1)?, 0)?.add(apart)?)
            })
        })
    }

    /// The mean of `log(1 + exp(-target * self))`, for targets of 1 and -1.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let loss = Tensor::new([0.0, 0.0]).soft_margin_loss(Tensor::new([1, -1]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(2f64.ln()), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn soft_margin_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("soft_margin_loss", || self.soft_margin_loss_with(target, LossOptions::new()))
    }

    /// [`soft_margin_loss`](Self::soft_margin_loss) with options.
    #[track_caller]
    pub fn soft_margin_loss_with(&self, target: impl AsRef<Self>, options: LossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("soft_margin_loss_with", || {
            check_no_outer_product([self, target])?;
            in_floats([self, target], |[x, target]| options.reduction.of(x.mul(target)?.logsigmoid()?)?.neg())
        })
    }

    /// [`binary_cross_entropy_with_logits`](Self::binary_cross_entropy_with_logits), averaged over the classes in the
    /// last dim and then over the samples.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let loss = Tensor::new([[0.0, 0.0]]).multilabel_soft_margin_loss(Tensor::new([[1, 0]]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(2f64.ln()), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multilabel_soft_margin_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("multilabel_soft_margin_loss", || {
            self.multilabel_soft_margin_loss_with(target, MultilabelSoftMarginLossOptions::new())
        })
    }

    /// [`multilabel_soft_margin_loss`](Self::multilabel_soft_margin_loss) with options.
    #[track_caller]
    pub fn multilabel_soft_margin_loss_with(
        &self,
        target: impl AsRef<Self>,
        options: MultilabelSoftMarginLossOptions,
    ) -> Result<Self> {
        let target = target.as_ref();
        call("multilabel_soft_margin_loss_with", || {
            let each = BceWithLogitsOptions::new().weight(options.weight.as_ref()).reduction(Reduction::None);
            in_floats([self, target], |[x, target]| {
                options.reduction.of(x.binary_cross_entropy_with_logits_with(target, each)?.mean(-1)?)
            })
        })
    }

    /// The multi-class hinge loss of scores `[batch, classes]` and integer classes `[batch]`; the batch may be left out.
    /// A sample's loss is the sum of `max(0, margin - x[target] + x[i])` over the other classes `i`, over `classes`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let scores = Tensor::new([[2.0, 1.5, 0.0, 0.0]]);
    /// assert_eq!(scores.multi_margin_loss(Tensor::new([0]))?, Tensor::new(0.125));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn multi_margin_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("multi_margin_loss", || self.multi_margin_loss_with(target, MultiMarginLossOptions::new()))
    }

    /// [`multi_margin_loss`](Self::multi_margin_loss) with options.
    #[track_caller]
    pub fn multi_margin_loss_with(&self, target: impl AsRef<Self>, options: MultiMarginLossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("multi_margin_loss_with", || {
            let MultiMarginLossOptions { p, margin, weight, reduction } = options;
            ensure!(matches!(p, 1 | 2), Value, "p must be 1 or 2, not {p}");
            let (batch, classes) = match *self.shape() {
                [] => (1, 1),
                [classes] => (1, classes),
                [batch, classes] => (batch, classes),
                _ => bail!(Shape, "the scores must be [batch, classes] or [classes], not {:?}", self.shape()),
            };
            let fits = classes > 0 && target.ndim() <= 1 && target.numel() == batch;
            ensure!(fits, Shape, "targets of shape {:?} do not fit scores of shape {:?}", target.shape(), self.shape());
            in_floats([self], |[x]| {
                let (x, index) = (x.reshape([batch, classes])?, target.reshape([batch, 1])?);
                let weight = parameter("the weight", weight.as_ref(), &[classes], x.dtype())?;
                let hinges = x.sub(x.gather(1, &index)?.sub(margin)?)?.scatter_(1, &index, 0)?.relu()?;
                let losses = (if p == 2 { hinges.square()? } else { hinges }).mean(1)?.reshape(target.shape())?;
                reduction.of(weighted(losses, weight.map(|weight| weight.take(target)).transpose()?.as_ref())?)
            })
        })
    }
}
