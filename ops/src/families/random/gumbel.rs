//! Differentiable draws of categories.

use super::draws::draw;
use crate::internal::*;
use wengert_core::kernel::Distribution;

options! {
    /// Options of [`Tensor::gumbel_softmax_with`].
    GumbelSoftmaxOptions {
        /// The temperature; 1 by default. The lower it is, the nearer a draw comes to one-hot.
        tau: f64 = 1.0;
        /// Makes each draw exactly one-hot, with the gradient of the soft draw. Off by default.
        hard: bool = false;
    }
}

impl Tensor {
    /// The [`softmax`](Self::softmax) along `dim` of these logits plus Gumbel noise: a differentiable stand-in for
    /// drawing one category.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let logits = Tensor::new([0.0, 99.0, 0.0]);
    /// assert_eq!(logits.gumbel_softmax_with(0, GumbelSoftmaxOptions::new().hard(true))?, Tensor::new([0.0, 1.0, 0.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gumbel_softmax(&self, dim: impl Dim) -> Result<Self> {
        call("gumbel_softmax", || self.gumbel_softmax_with(dim, GumbelSoftmaxOptions::new()))
    }

    /// [`gumbel_softmax`](Self::gumbel_softmax) with options.
    #[track_caller]
    pub fn gumbel_softmax_with(&self, dim: impl Dim, options: GumbelSoftmaxOptions) -> Result<Self> {
        call("gumbel_softmax_with", || {
            let GumbelSoftmaxOptions { tau, hard } = options;
            check_float("the logits", self.dtype())?;
            ensure!(tau > 0.0, Value, "the temperature must be positive, not {tau}");
            let logits = self.widened()?;
            let waits = draw(Distribution::Exponential { rate: 1.0 }, self.shape(), &logits)?;
            let soft = logits.sub(waits.log()?)?.div(tau)?.softmax(dim)?;
            if !hard || self.numel() == 0 {
                return soft.to(self.dtype());
            }
            let one_hot = soft.detach().zeros_like()?.scatter_(dim, soft.argmax(keep(dim))?, 1)?;
            soft.sub(soft.detach())?.add(one_hot)?.to(self.dtype())
        })
    }
}
