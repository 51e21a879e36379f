//! Norms that take their statistics within each sample.

use super::standardize::{Affine, standardize};
use crate::internal::*;
use wengert_core::backend::norm::{Norm, Statistics};

options! {
    /// Options of [`Tensor::layer_norm_with`].
    LayerNormOptions {
        /// Multiplies the result. It has the normalised shape.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// Added last. It has the normalised shape.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

options! {
    /// Options of [`Tensor::rms_norm_with`].
    RmsNormOptions {
        /// Multiplies the result. It has the normalised shape.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// Added to the mean square. By default it is `f64::EPSILON` for an `f64` input, and otherwise `f32::EPSILON`.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
    }
}

options! {
    /// Options of [`Tensor::group_norm_with`].
    GroupNormOptions {
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

impl Tensor {
    /// Normalises over the last dims, which must have `shape`.
    fn norm_of_rows(
        &self,
        shape: &[usize],
        statistics: Statistics,
        affine: [&Option<Self>; 2],
        eps: f64,
    ) -> Result<Self> {
        let Some(rows) = self.shape().strip_suffix(shape).filter(|_| !shape.is_empty()) else {
            bail!(
                Shape,
                "the normalised shape {shape:?} must be one or more of the last dims of the input's shape {:?}",
                self.shape()
            )
        };
        let norm = Norm { sizes: [rows.iter().product(), 1, shape.iter().product(), 1], statistics, eps };
        standardize(norm, self, Affine::new(affine, shape, self)?, &[]).map(|[y, ..]| y)
    }

    /// Shifts and scales to a mean of zero and a variance of one over the last dims, which have `normalized_shape`.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// assert_abs_diff_eq!(Tensor::new([[1.0, 5.0]]).layer_norm([2])?, Tensor::new([[-1.0, 1.0]]), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn layer_norm(&self, normalized_shape: impl IntoShape) -> Result<Self> {
        call("layer_norm", || self.layer_norm_with(normalized_shape, LayerNormOptions::new()))
    }

    /// [`layer_norm`](Self::layer_norm) with a weight, a bias and more.
    #[track_caller]
    pub fn layer_norm_with(&self, normalized_shape: impl IntoShape, options: LayerNormOptions) -> Result<Self> {
        call("layer_norm_with", || {
            let LayerNormOptions { weight, bias, eps } = &options;
            self.norm_of_rows(&normalized_shape.sizes()?, Statistics::Sample, [weight, bias], *eps)
        })
    }

    /// Scales to a root mean square of one over the last dims, which have `normalized_shape`.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// assert_abs_diff_eq!(Tensor::new([1.0, 7.0]).rms_norm([2])?, Tensor::new([0.2, 1.4]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rms_norm(&self, normalized_shape: impl IntoShape) -> Result<Self> {
        call("rms_norm", || self.rms_norm_with(normalized_shape, RmsNormOptions::new()))
    }

    /// [`rms_norm`](Self::rms_norm) with a weight and more.
    #[track_caller]
    pub fn rms_norm_with(&self, normalized_shape: impl IntoShape, options: RmsNormOptions) -> Result<Self> {
        call("rms_norm_with", || {
            let eps = options.eps.unwrap_or(FloatFormat::of(dtype::widened(self.dtype())).epsilon);
            self.norm_of_rows(&normalized_shape.sizes()?, Statistics::AboutZero, [&options.weight, &None], eps)
        })
    }

    /// Splits the channels of `[batch, channels, …]` into groups of equal size, and shifts and scales each group of
    /// each sample to a mean of zero and a variance of one.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let normalized = Tensor::new([[1.0, 5.0, 90.0, 10.0]]).group_norm(2)?;
    /// assert_abs_diff_eq!(normalized, Tensor::new([[-1.0, 1.0, 1.0, -1.0]]), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn group_norm(&self, num_groups: usize) -> Result<Self> {
        call("group_norm", || self.group_norm_with(num_groups, GroupNormOptions::new()))
    }

    /// [`group_norm`](Self::group_norm) with a weight, a bias and more.
    #[track_caller]
    pub fn group_norm_with(&self, num_groups: usize, options: GroupNormOptions) -> Result<Self> {
        call("group_norm_with", || {
            let [batch, channels, positions] = self.by_channel()?;
            ensure!(channels > 0 && positions > 0, Shape, "the groups of shape {:?} are empty", self.shape());
            ensure!(
                channels.is_multiple_of(num_groups),
                Shape,
                "{channels} channels do not split into {num_groups} groups"
            );
            let sizes = [batch, num_groups, channels / num_groups, positions];
            let norm = Norm { sizes, statistics: Statistics::Sample, eps: options.eps };
            let affine = Affine::new([&options.weight, &options.bias], &[channels], self)?;
            standardize(norm, self, affine, &[]).map(|[y, ..]| y)
        })
    }

    /// The sizes of `[batch, channels, …]`, with the dims after the channels merged.
    pub(super) fn by_channel(&self) -> Result<[usize; 3]> {
        let [batch, channels, rest @ ..] = self.shape() else {
            bail!(Shape, "the input must be [batch, channels, …], not of shape {:?}", self.shape())
        };
        Ok([*batch, *channels, shape::checked_numel(rest)?])
    }
}
