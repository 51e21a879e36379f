//! Losses between predicted and observed numbers.

use super::{Reduction, check_no_outer_product};
use crate::families::neural::{clamp_min_straight_through, in_floats};
use crate::families::pointwise::pointwise;
use crate::families::reduce::sum_of_squares;
use crate::internal::*;
use std::f64::consts::TAU;

options! {
    /// Options of [`Tensor::mse_loss_with`] and [`Tensor::l1_loss_with`].
    LossOptions {
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::smooth_l1_loss_with`].
    SmoothL1LossOptions {
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
        /// The error at which the loss turns from quadratic to linear; 1 by default. Zero gives the L1 loss.
        beta: f64 = 1.0;
    }
}

options! {
    /// Options of [`Tensor::huber_loss_with`].
    HuberLossOptions {
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
        /// The error at which the loss turns from quadratic to linear, and its slope from there; 1 by default.
        delta: f64 = 1.0;
    }
}

options! {
    /// Options of [`Tensor::poisson_nll_loss_with`].
    PoissonNllLossOptions {
        /// Whether the input is the logarithm of the rate, as by default, or the rate.
        log_input: bool = true;
        /// Adds Stirling's approximation of `log(target!)` where the target exceeds one.
        full: bool = false;
        /// Added to a rate before its logarithm is taken; 1e-8 by default.
        eps: f64 = 1e-8;
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

options! {
    /// Options of [`Tensor::gaussian_nll_loss_with`].
    GaussianNllLossOptions {
        /// Adds the constant `log(2π) / 2`.
        full: bool = false;
        /// A smaller variance is clamped to this, and keeps its gradient; 1e-6 by default.
        eps: f64 = 1e-6;
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

pointwise! {
    /// Half the square of each error, which turns linear past `delta`.
    huber(delta): Huber in FLOATS, [|g, error: In0, delta: In1| g.huber_grad(error, delta)];

    /// The fused backward of `huber`, from the cotangent and its operands.
    huber_grad(error, delta): HuberGrad in FLOATS, [
        |g, error: In1, delta: In2| g.huber_grad(error, delta),
        |g, a: In0, error: In1, delta: In2| g.mul(a)?.masked_fill(&error.abs()?.ge(delta)?, 0),
    ];
}

/// Stirling's approximation of `log(count!)`, or zero up to a count of one.
fn log_factorial(count: &Tensor) -> Result<Tensor> {
    let small = count.le(1)?;
    let n = count.masked_fill(&small, 1)?;
    n.log()?.mul(n.add(0.5)?)?.sub(n)?.add(TAU.ln() / 2.0)?.masked_fill(&small, 0)
}

impl Tensor {
    /// `loss(self - target)`
    fn error_loss(&self, target: &Self, loss: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        check_no_outer_product([self, target])?;
        in_floats([self, target], |[x, target]| loss(x.sub(target)?))
    }

    /// The mean squared difference from `target`.
    ///
    /// In this loss and the other regression losses, one tensor may broadcast to the shape of the other. Shapes that
    /// would both have to grow, such as `[n, 1]` and `[n]`, are refused.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 5.0]).mse_loss(&Tensor::new([1.0, 2.0]))?, Tensor::new(4.5));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mse_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("mse_loss", || self.mse_loss_with(target, LossOptions::new()))
    }

    /// [`mse_loss`](Self::mse_loss) with another reduction.
    #[track_caller]
    pub fn mse_loss_with(&self, target: impl AsRef<Self>, options: LossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("mse_loss_with", || {
            self.error_loss(target, |error| match options.reduction {
                Reduction::Mean | Reduction::Sum => {
                    sum_of_squares(&error, DimSet::all(error.ndim()), options.reduction == Reduction::Mean)
                }
                other => other.of(error.square()?),
            })
        })
    }

    /// The mean absolute difference from `target`. The two may be complex.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 5.0]).l1_loss(&Tensor::new([2.0, 2.0]))?, Tensor::new(2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn l1_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("l1_loss", || self.l1_loss_with(target, LossOptions::new()))
    }

    /// [`l1_loss`](Self::l1_loss) with another reduction.
    #[track_caller]
    pub fn l1_loss_with(&self, target: impl AsRef<Self>, options: LossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("l1_loss_with", || {
            if self.dtype().is_complex() || target.dtype().is_complex() {
                check_no_outer_product([self, target])?;
                return options.reduction.of(self.sub(target)?.abs()?);
            }
            self.error_loss(target, |error| options.reduction.of(error.abs()?))
        })
    }

    /// [`huber_loss`](Self::huber_loss) scaled so that its linear part has a slope of one. By default the two agree.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.5, 3.0]).smooth_l1_loss(&Tensor::new(0.0))?, Tensor::new((0.125 + 2.5) / 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn smooth_l1_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("smooth_l1_loss", || self.smooth_l1_loss_with(target, SmoothL1LossOptions::new()))
    }

    /// [`smooth_l1_loss`](Self::smooth_l1_loss) with options.
    #[track_caller]
    pub fn smooth_l1_loss_with(&self, target: impl AsRef<Self>, options: SmoothL1LossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("smooth_l1_loss_with", || {
            let SmoothL1LossOptions { reduction, beta } = options;
            ensure!(beta >= 0.0, Value, "beta must be zero or more, not {beta}");
            self.error_loss(target, |error| match beta {
                0.0 => reduction.of(error.abs()?),
                _ => reduction.of(error.huber(beta)?)?.div(beta),
            })
        })
    }

    /// The mean of half the squared difference from `target`, which turns linear past a difference of one.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.5, 3.0]).huber_loss(&Tensor::new(0.0))?, Tensor::new((0.125 + 2.5) / 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn huber_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("huber_loss", || self.huber_loss_with(target, HuberLossOptions::new()))
    }

    /// [`huber_loss`](Self::huber_loss) with options.
    #[track_caller]
    pub fn huber_loss_with(&self, target: impl AsRef<Self>, options: HuberLossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("huber_loss_with", || {
            let HuberLossOptions { reduction, delta } = options;
            ensure!(delta > 0.0, Value, "delta must be positive, not {delta}");
            self.error_loss(target, |error| reduction.of(error.huber(delta)?))
        })
    }

    /// The mean negated log-likelihood of the counts in `target` under Poisson distributions with these log-rates,
    /// less the term that depends on the counts alone.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0.0]).poisson_nll_loss(&Tensor::new([3]))?, Tensor::new(1.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn poisson_nll_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("poisson_nll_loss", || self.poisson_nll_loss_with(target, PoissonNllLossOptions::new()))
    }

    /// [`poisson_nll_loss`](Self::poisson_nll_loss) with options.
    #[track_caller]
    pub fn poisson_nll_loss_with(&self, target: impl AsRef<Self>, options: PoissonNllLossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("poisson_nll_loss_with", || {
            check_no_outer_product([self, target])?;
            in_floats([self, target], |[x, count]| {
                let (rate, log_rate) =
                    if options.log_input { (x.exp()?, x) } else { (x.clone(), x.add(options.eps)?.log()?) };
                let losses = rate.sub(log_rate.mul(&count)?)?;
                options.reduction.of(if options.full { losses.add(log_factorial(&count)?)? } else { losses })
            })
        })
    }

    /// The mean negated log-likelihood of `target` under normal distributions with these means, less a constant.
    ///
    /// The variance `var` has this tensor's shape, with sizes of one where it is shared; or that shape without its last
    /// dim; or no dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0]).gaussian_nll_loss(&Tensor::new([3.0]), &Tensor::new(1.0))?, Tensor::new(2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gaussian_nll_loss(&self, target: impl AsRef<Self>, var: impl AsRef<Self>) -> Result<Self> {
        call("gaussian_nll_loss", || self.gaussian_nll_loss_with(target, var, GaussianNllLossOptions::new()))
    }

    /// [`gaussian_nll_loss`](Self::gaussian_nll_loss) with options.
    #[track_caller]
    pub fn gaussian_nll_loss_with(
        &self,
        target: impl AsRef<Self>,
        var: impl AsRef<Self>,
        options: GaussianNllLossOptions,
    ) -> Result<Self> {
        let (target, var) = (target.as_ref(), var.as_ref());
        call("gaussian_nll_loss_with", || {
            check_no_outer_product([self, target])?;
            in_floats([self, target, var], |[x, target, var]| {
                let lacks_last = x.shape().split_last().is_some_and(|(_, others)| others == var.shape());
                let var = if lacks_last { var.unsqueeze(-1)? } else { var };
                ensure!(
                    var.ndim() == 0 || (var.ndim() == x.ndim() && shape::broadcasts_to(var.shape(), x.shape())),
                    Shape,
                    "a variance of shape {:?} does not fit an input of shape {:?}",
                    var.shape(),
                    x.shape()
                );
                check(&var.lt(0)?.logical_not()?, ErrorKind::Value, "the variance has a negative element")?;
                let var = clamp_min_straight_through(&var, options.eps)?;
                let doubled = x.sub(target)?.square()?.div(&var)?.add(var.log()?)?;
                options.reduction.of(if options.full { doubled.add(TAU.ln())? } else { doubled }.mul(0.5)?)
            })
        })
    }
}
