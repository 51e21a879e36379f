//! Losses that ask for a margin between scores or between distances.

use super::{Reduction, check_no_outer_product};
use crate::families::neural::distance::PairwiseDistanceOptions;
use crate::families::neural::in_floats;
use crate::families::pointwise::minus;
use crate::internal::*;

options! {
    /// Options of [`Tensor::margin_ranking_loss_with`] and [`Tensor::cosine_embedding_loss_with`].
    MarginLossOptions {
        /// The margin; 0 by default.
        margin: f64 = 0.0;
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::triplet_margin_loss_with`].
    TripletMarginLossOptions {
        /// How much farther than the positive the negative should be; 1 by default.
        margin: f64 = 1.0;
        /// The order of the norm that measures distances; 2 by default.
        p: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Added to each difference before its norm is taken; 1e-6 by default.
        eps: f64 = 1e-6;
        /// Measures the negative from the positive instead of the anchor, where that is nearer.
        swap: bool = false;
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

fn check_same_ndim(inputs: [&Tensor; 3]) -> Result<()> {
    let shapes = inputs.map(Tensor::shape);
    ensure!(
        shapes.iter().all(|shape| shape.len() == shapes[0].len()),
        Shape,
        "shapes {shapes:?} must have equally many dims"
    );
    Ok(())
}

impl Tensor {
    /// The mean of `max(0, margin - target * (self - other))`. A target of 1 ranks this score higher, and -1 the other.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (scores, others) = (Tensor::new([3.0, 3.0]), Tensor::new([1.0, 1.0]));
    /// assert_eq!(scores.margin_ranking_loss(&others, &Tensor::new([1, -1]))?, Tensor::new(1.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn margin_ranking_loss(&self, other: impl AsRef<Self>, target: impl AsRef<Self>) -> Result<Self> {
        call("margin_ranking_loss", || self.margin_ranking_loss_with(other, target, MarginLossOptions::new()))
    }

    /// [`margin_ranking_loss`](Self::margin_ranking_loss) with options.
    #[track_caller]
    pub fn margin_ranking_loss_with(
        &self,
        other: impl AsRef<Self>,
        target: impl AsRef<Self>,
        options: MarginLossOptions,
    ) -> Result<Self> {
        let (other, target) = (other.as_ref(), target.as_ref());
        call("margin_ranking_loss_with", || {
            check_same_ndim([self, other, target])?;
            check_no_outer_product([self, other, target])?;
            in_floats([self, other, target], |[a, b, target]| {
                options.reduction.of(b.sub(a)?.mul(target)?.add(options.margin)?.clamp_min(0)?)
            })
        })
    }

    /// The mean of `1 - cos` where `target` is 1, and of `max(0, cos - margin)` where it is -1; `cos` is the cosine
    /// between a row of `[batch, features]` and that of `other`. The batch may be left out.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[1.0, 0.0], [1.0, 0.0]]), Tensor::new([[0.0, 1.0], [0.0, 1.0]]));
    /// assert_eq!(a.cosine_embedding_loss(&b, &Tensor::new([1, -1]))?, Tensor::new(0.5));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cosine_embedding_loss(&self, other: impl AsRef<Self>, target: impl AsRef<Self>) -> Result<Self> {
        call("cosine_embedding_loss", || self.cosine_embedding_loss_with(other, target, MarginLossOptions::new()))
    }

    /// [`cosine_embedding_loss`](Self::cosine_embedding_loss) with options.
    #[track_caller]
    pub fn cosine_embedding_loss_with(
        &self,
        other: impl AsRef<Self>,
        target: impl AsRef<Self>,
        options: MarginLossOptions,
    ) -> Result<Self> {
        let (other, target) = (other.as_ref(), target.as_ref());
        call("cosine_embedding_loss_with", || {
            ensure!(
                target.ndim() <= 1 && [self.ndim(), other.ndim()] == [target.ndim() + 1; 2],
                Shape,
                "the inputs must be [batch, features] and the target [batch], or all without the batch, not {:?}",
                [self, other, target].map(Self::shape)
            );
            in_floats([self, other], |[a, b]| {
                let inverse_length = |x: &Self| x.square()?.sum(-1)?.add(1e-12)?.rsqrt();
                let cos = a.mul(&b)?.sum(-1)?.mul(inverse_length(&a)?)?.mul(inverse_length(&b)?)?;
                let target = target.detach().to(cos.dtype())?;
                let apart = target.eq(-1)?.where_cond(cos.sub(options.margin)?.clamp_min(0)?, 0)?;
                options.reduction.of(target.eq(1)?.where_cond(minus(1.0, &cos)?, apart)?)
            })
        })
    }

    /// The mean of `max(0, d(self, positive) - d(self, negative) + margin)`, where `d` is the
    /// [`pairwise_distance`](Self::pairwise_distance) from these anchors.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let loss = Tensor::new([0.0]).triplet_margin_loss(&Tensor::new([3.0]), &Tensor::new([2.0]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(2.0), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn triplet_margin_loss(&self, positive: impl AsRef<Self>, negative: impl AsRef<Self>) -> Result<Self> {
        call("triplet_margin_loss", || {
            self.triplet_margin_loss_with(positive, negative, TripletMarginLossOptions::new())
        })
    }

    /// [`triplet_margin_loss`](Self::triplet_margin_loss) with options.
    #[track_caller]
    pub fn triplet_margin_loss_with(
        &self,
        positive: impl AsRef<Self>,
        negative: impl AsRef<Self>,
        options: TripletMarginLossOptions,
    ) -> Result<Self> {
        let (positive, negative) = (positive.as_ref(), negative.as_ref());
        call("triplet_margin_loss_with", || {
            let TripletMarginLossOptions { margin, p, eps, swap, reduction } = options;
            ensure!(margin > 0.0, Value, "the margin must be positive, not {margin}");
            check_same_ndim([self, positive, negative])?;
            let distance =
                |a: &Self, b: &Self| a.pairwise_distance_with(b, PairwiseDistanceOptions::new().p(p).eps(eps));
            in_floats([self, positive, negative], |[anchor, positive, negative]| {
                let far = distance(&anchor, &negative)?;
                let far = if swap { far.minimum(distance(&positive, &negative)?)? } else { far };
                reduction.of(distance(&anchor, &positive)?.add(margin)?.sub(far)?.clamp_min(0)?)
            })
        })
    }
}
