//! Window functions for spectral analysis.

use super::pointwise::minus;
use crate::internal::*;
use std::f64::consts::PI;

options! {
    /// Options of [`Tensor::hann_window_with`] and its kin.
    WindowOptions {
        /// Whether the window is one period, for spectral analysis, as by default. If not it is symmetric, for filter
        /// design.
        #[doc(alias = "sym")]
        periodic: bool = true;
    }
}

options! {
    /// Options of [`Tensor::kaiser_window_with`].
    KaiserWindowOptions {
        /// Whether the window is one period, for spectral analysis, as by default. If not it is symmetric, for filter
        /// design.
        #[doc(alias = "sym")]
        periodic: bool = true;
        /// The greater it is, the narrower the window; 12 by default.
        beta: f64 = 12.0;
    }
}

/// The `profile` of `len` points that run from -1 to 1, or for a periodic window stop one step short of 1.
fn window(
    len: usize,
    periodic: bool,
    placement: impl Placement,
    profile: impl FnOnce(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (dtype, device) = placement.or_default();
    check_float("a window", dtype)?;
    if len <= 1 {
        return Tensor::ones(len, (dtype, device));
    }
    let steps = if periodic { len } else { len - 1 };
    profile(Tensor::arange(0..len, (DType::F64, device))?.mul(2)?.sub(steps)?.div(steps)?)?.to(dtype)
}

/// `even + (1 - even) * cos(πx)`
fn raised_cosine(x: &Tensor, even: f64) -> Result<Tensor> {
    x.mul(PI)?.cos()?.mul(1.0 - even)?.add(even)
}

impl Tensor {
    /// The Hann window of `len` points: a cosine that rises from 0 to 1.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let window = Tensor::hann_window(4, DType::F64)?;
    /// assert_abs_diff_eq!(window, Tensor::new([0.0, 0.5, 1.0, 0.5]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "hann")]
    #[track_caller]
    pub fn hann_window(len: usize, placement: impl Placement) -> Result<Self> {
        call("hann_window", || Self::hann_window_with(len, placement, WindowOptions::new()))
    }

    /// [`hann_window`](Self::hann_window) with options.
    #[track_caller]
    pub fn hann_window_with(len: usize, placement: impl Placement, options: WindowOptions) -> Result<Self> {
        call("hann_window_with", || window(len, options.periodic, placement, |x| raised_cosine(&x, 0.5)))
    }

    /// The Hamming window of `len` points: a cosine that rises from 0.08 to 1.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// assert_abs_diff_eq!(Tensor::hamming_window(2, DType::F64)?, Tensor::new([0.08, 1.0]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "hamming")]
    #[track_caller]
    pub fn hamming_window(len: usize, placement: impl Placement) -> Result<Self> {
        call("hamming_window", || Self::hamming_window_with(len, placement, WindowOptions::new()))
    }

    /// [`hamming_window`](Self::hamming_window) with options.
    #[track_caller]
    pub fn hamming_window_with(len: usize, placement: impl Placement, options: WindowOptions) -> Result<Self> {
        call("hamming_window_with", || window(len, options.periodic, placement, |x| raised_cosine(&x, 0.54)))
    }

    /// The Blackman window of `len` points: a sum of two cosines.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let window = Tensor::blackman_window(4, DType::F64)?;
    /// assert_abs_diff_eq!(window, Tensor::new([0.0, 0.34, 1.0, 0.34]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "blackman")]
    #[track_caller]
    pub fn blackman_window(len: usize, placement: impl Placement) -> Result<Self> {
        call("blackman_window", || Self::blackman_window_with(len, placement, WindowOptions::new()))
    }

    /// [`blackman_window`](Self::blackman_window) with options.
    #[track_caller]
    pub fn blackman_window_with(len: usize, placement: impl Placement, options: WindowOptions) -> Result<Self> {
        call("blackman_window_with", || {
            window(len, options.periodic, placement, |x| {
                raised_cosine(&x, 0.5)?.sub(x.mul(PI)?.sin()?.square()?.mul(0.16)?)
            })
        })
    }

    /// The Bartlett window of `len` points: a triangle.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::bartlett_window(4, DType::F64)?, Tensor::new([0.0, 0.5, 1.0, 0.5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "bartlett")]
    #[track_caller]
    pub fn bartlett_window(len: usize, placement: impl Placement) -> Result<Self> {
        call("bartlett_window", || Self::bartlett_window_with(len, placement, WindowOptions::new()))
    }

    /// [`bartlett_window`](Self::bartlett_window) with options.
    #[track_caller]
    pub fn bartlett_window_with(len: usize, placement: impl Placement, options: WindowOptions) -> Result<Self> {
        call("bartlett_window_with", || window(len, options.periodic, placement, |x| minus(1.0, &x.abs()?)))
    }

    /// The Kaiser window of `len` points: `i0(beta * sqrt(1 - x²)) / i0(beta)` for `x` from -1 to 1.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let window = Tensor::kaiser_window(4, DType::F64)?;
    /// assert_abs_diff_eq!(window, Tensor::new([0.0, 0.2157, 1.0, 0.2157]), epsilon = 1e-4);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "kaiser")]
    #[track_caller]
    pub fn kaiser_window(len: usize, placement: impl Placement) -> Result<Self> {
        call("kaiser_window", || Self::kaiser_window_with(len, placement, KaiserWindowOptions::new()))
    }

    /// [`kaiser_window`](Self::kaiser_window) with options.
    #[track_caller]
    pub fn kaiser_window_with(len: usize, placement: impl Placement, options: KaiserWindowOptions) -> Result<Self> {
        call("kaiser_window_with", || {
            let KaiserWindowOptions { periodic, beta } = options;
            ensure!(beta >= 0.0 && beta.is_finite(), Value, "beta must be finite and at least zero, not {beta}");
            window(len, periodic, placement, |x| {
                let heights = minus(1.0, &x.square()?)?.sqrt()?.mul(beta)?;
                heights.i0e()?.mul(heights.sub(beta)?.exp()?)?.div(Self::full((), beta, &x)?.i0e()?)
            })
        })
    }
}
