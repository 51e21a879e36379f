//! Losses between probabilities, element by element.

use super::{Reduction, check_no_outer_product};
use crate::families::neural::{in_floats, weighted};
use crate::families::pointwise::{minus, pointwise};
use crate::internal::*;

options! {
    /// Options of [`Tensor::binary_cross_entropy_with`].
    BceOptions {
        /// Multiplies the loss of each element. It broadcasts to the input's shape.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::binary_cross_entropy_with_logits_with`].
    BceWithLogitsOptions {
        /// Multiplies the loss of each element. It broadcasts to the input's shape.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
        /// Multiplies the part of the loss that comes from positive targets. It broadcasts to the input's shape.
        pos_weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
    }
}

options! {
    /// Options of [`Tensor::kl_div_with`].
    KlDivOptions {
        /// The mean over all elements by default. [`Reduction::BatchMean`] gives the mean divergence of the samples.
        reduction: Reduction = Reduction::Mean;
        /// Whether the target holds logarithms, as the input does.
        log_target: bool = false;
    }
}

pointwise! {
    /// The binary cross-entropy of each logit and its target.
    logit_loss(target): BceWithLogits in FLOATS,
    [|g, x: In0, target: In1| g.logit_loss_grad(x, target), |g, x: In0| g.mul(x.neg()?)];

    /// The fused backward of `logit_loss` for the logits, from the cotangent and its operands.
    logit_loss_grad(x, target): BceWithLogitsGrad in FLOATS, [
        |g, x: In1, target: In2| g.logit_loss_grad(x, target),
        |g, a: In0, x: In1| g.mul(a)?.mul(x.sigmoid()?)?.mul(x.neg()?.sigmoid()?),
        |g, a: In0| g.mul(a.neg()?),
    ];
}

/// The logarithms of `p` and `1 - p`, each clamped to at least -100.
fn bounded_logs(p: &Tensor) -> Result<[Tensor; 2]> {
    Ok([p.log()?.clamp_min(-100)?, p.neg()?.log1p()?.clamp_min(-100)?])
}

/// Inputs: probabilities, targets and their binary cross-entropy. Passes on the last, with a gradient that is finite at
/// probabilities of 0 and 1, where the chain rule would divide zero by zero.
#[derive(Clone)]
struct BinaryCrossEntropy;

impl Primitive for BinaryCrossEntropy {
    fn kind(&self) -> OpKind {
        OpKind::BinaryCrossEntropy
    }

    gives_input!(2);

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::input(0).and(Saves::input(1))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let (p, target) = (context.input(0)?, context.input(1)?);
        context.each(|input| {
            if input == 0 {
                return g.mul(p.sub(&target)?)?.div(p.mul(minus(1.0, &p)?)?.clamp_min(1e-12)?);
            }
            let [log_yes, log_no] = bounded_logs(&p)?;
            g.mul(log_no.sub(log_yes)?)
        })
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let inputs = batch.broadcast()?;
        Ok(Some(vec![apply(Self, &inputs)?]))
    }
}

fn check_same_shape(input: &Tensor, target: &Tensor) -> Result<()> {
    ensure!(
        input.shape() == target.shape(),
        Shape,
        "the target must have the input's shape {:?}, not {:?}",
        input.shape(),
        target.shape()
    );
    Ok(())
}

/// `losses` times an optional weight, which must broadcast to their shape.
fn weigh_each(losses: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    if let Some(weight) = weight {
        check_float("a weight", weight.dtype())?;
        ensure!(
            shape::broadcasts_to(weight.shape(), losses.shape()),
            Shape,
            "a weight of shape {:?} does not broadcast to the input's shape {:?}",
            weight.shape(),
            losses.shape()
        );
    }
    weighted(losses, weight)
}

impl Tensor {
    /// The mean of `-target * log(self) - (1 - target) * log(1 - self)`, for probabilities of one shape.
    ///
    /// Each logarithm counts as at least -100, so the loss and its gradient are finite. After a `sigmoid`,
    /// [`binary_cross_entropy_with_logits`](Self::binary_cross_entropy_with_logits) is more accurate.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 0.0]).binary_cross_entropy(&Tensor::new([1.0, 1.0]))?, Tensor::new(50.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn binary_cross_entropy(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("binary_cross_entropy", || self.binary_cross_entropy_with(target, BceOptions::new()))
    }

    /// [`binary_cross_entropy`](Self::binary_cross_entropy) with options.
    #[track_caller]
    pub fn binary_cross_entropy_with(&self, target: impl AsRef<Self>, options: BceOptions) -> Result<Self> {
        let target = target.as_ref();
        call("binary_cross_entropy_with", || {
            check_same_shape(self, target)?;
            in_floats([self, target], |[p, target]| {
                p.check_probabilities("the input must be in 0..=1; apply `sigmoid` to logits")?;
                target.check_probabilities("the target must be in 0..=1")?;
                let ([log_yes, log_no], yes) = (bounded_logs(&p.detach())?, target.detach());
                let losses = yes.sub(1)?.mul(log_no)?.sub(yes.mul(log_yes)?)?;
                let losses = apply(BinaryCrossEntropy, [&p, &target, &losses])?;
                options.reduction.of(weigh_each(losses, options.weight.as_ref())?)
            })
        })
    }

    /// [`binary_cross_entropy`](Self::binary_cross_entropy) of the `sigmoid` of these logits, accurate at any size.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new(-1000.0).binary_cross_entropy_with_logits(&Tensor::new(1.0))?, Tensor::new(1000.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("binary_cross_entropy_with_logits", || {
            self.binary_cross_entropy_with_logits_with(target, BceWithLogitsOptions::new())
        })
    }

    /// [`binary_cross_entropy_with_logits`](Self::binary_cross_entropy_with_logits) with options.
    #[track_caller]
    pub fn binary_cross_entropy_with_logits_with(
        &self,
        target: impl AsRef<Self>,
        options: BceWithLogitsOptions,
    ) -> Result<Self> {
        let target = target.as_ref();
        call("binary_cross_entropy_with_logits_with", || {
            check_same_shape(self, target)?;
            in_floats([self, target], |[x, target]| {
                let losses = if options.pos_weight.is_some() {
                    let positive = weigh_each(x.logsigmoid()?.mul(&target)?, options.pos_weight.as_ref())?;
                    target.sub(1)?.mul(x.neg()?.logsigmoid()?)?.sub(positive)?
                } else {
                    x.logit_loss(target)?
                };
                options.reduction.of(weigh_each(losses, options.weight.as_ref())?)
            })
        })
    }

    /// The mean of `target * (log(target) - self)`: the terms of the Kullback-Leibler divergence between the
    /// probabilities in `target` and these log-probabilities. A target of zero adds nothing, with a finite gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (log_probs, target) = (Tensor::new([[-3.0, -1.0]]), Tensor::new([[1.0, 0.0]]));
    /// assert_eq!(log_probs.kl_div(&target)?, Tensor::new(1.5));
    /// let per_sample = KlDivOptions::new().reduction(Reduction::BatchMean);
    /// assert_eq!(log_probs.kl_div_with(&target, per_sample)?, Tensor::new(3.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kl_div(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("kl_div", || self.kl_div_with(target, KlDivOptions::new()))
    }

    /// [`kl_div`](Self::kl_div) with options.
    #[track_caller]
    pub fn kl_div_with(&self, target: impl AsRef<Self>, options: KlDivOptions) -> Result<Self> {
        let target = target.as_ref();
        call("kl_div_with", || {
            check_no_outer_product([self, target])?;
            in_floats([self, target], |[x, target]| {
                options.reduction.of(match options.log_target {
                    true => target.exp()?.mul(target.sub(x)?)?,
                    false => target.xlogy(&target)?.sub(target.mul(x)?)?,
                })
            })
        })
    }
}
