//! Normalising by neighbouring channels.

use super::in_floats;
use crate::internal::*;

options! {
    /// Options of [`Tensor::local_response_norm_with`].
    LocalResponseNormOptions {
        /// Multiplies the mean square; 1e-4 by default.
        alpha: f64 = 1e-4;
        /// The exponent of the divisor; 0.75 by default.
        beta: f64 = 0.75;
        /// Added to the scaled mean square; 1 by default.
        k: f64 = 1.0;
    }
}

impl Tensor {
    /// Divides each element of `[batch, channels, …]` by `(k + alpha * m)^beta`, where `m` is the mean square over a
    /// window of `size` channels around it.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let options = LocalResponseNormOptions::new().alpha(1.0).beta(1.0).k(0.0);
    /// let x = Tensor::new([[[2.0], [4.0]]]);
    /// assert_eq!(x.local_response_norm_with(1, options)?, Tensor::new([[[0.5], [0.25]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn local_response_norm(&self, size: usize) -> Result<Self> {
        call("local_response_norm", || self.local_response_norm_with(size, LocalResponseNormOptions::new()))
    }

    /// [`local_response_norm`](Self::local_response_norm) with options.
    #[track_caller]
    pub fn local_response_norm_with(&self, size: usize, options: LocalResponseNormOptions) -> Result<Self> {
        call("local_response_norm_with", || {
            let LocalResponseNormOptions { alpha, beta, k } = options;
            ensure!(self.ndim() >= 3, Shape, "the input must be [batch, channels, …], not {:?}", self.shape());
            ensure!(size > 0, Value, "the window must hold at least one channel");
            in_floats([self], |[x]| {
                if x.size(1)? == 0 {
                    return x.copy();
                }
                let amounts = [&vec![0; 2 * (x.ndim() - 2)][..], &[size / 2, (size - 1) / 2]].concat();
                let sums = x.square()?.pad(amounts)?.unfold(1, size, 1)?.sum(-1)?;
                x.div(sums.mul(alpha / size as f64)?.add(k)?.pow(beta)?)
            })
        })
    }
}
