//! Norms that take their statistics within each sample.

use super::{in_floats, parameter, weighted};
use crate::internal::*;

options! {
    /// Options of [`Tensor::layer_norm_with`].
    LayerNormOptions {
        /// Multiplies the result. It has the normalised shape.
        weight: Option<Tensor> = None, from |weight: &Tensor| Some(weight.clone());
        /// Added last. It has the normalised shape.
        bias: Option<Tensor> = None, from |bias: &Tensor| Some(bias.clone());
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

options! {
    /// Options of [`Tensor::rms_norm_with`].
    RmsNormOptions {
        /// Multiplies the result. It has the normalised shape.
        weight: Option<Tensor> = None, from |weight: &Tensor| Some(weight.clone());
        /// Added to the mean square. By default it is the machine epsilon of `f64` for that dtype, and else of `f32`.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
    }
}

options! {
    /// Options of [`Tensor::group_norm_with`].
    GroupNormOptions {
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: &Tensor| Some(weight.clone());
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: &Tensor| Some(bias.clone());
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

/// A tensor's statistics, in shapes that broadcast against it, and the tensor less its mean.
pub(super) struct Moments {
    pub mean: Tensor,
    pub var: Tensor,
    pub centered: Tensor,
}

impl Moments {
    /// The variance is taken of the centered values, so that a large common offset does not swallow it.
    pub(super) fn of(x: &Tensor, dims: DimSet) -> Result<Self> {
        let mean = x.mean(keep(dims))?;
        let centered = x.sub(&mean)?;
        Ok(Self { var: centered.square()?.mean(keep(dims))?, mean, centered })
    }

    /// `(x - mean) / sqrt(var + eps) * weight + bias`
    pub(super) fn normalized(&self, eps: f64, Affine { weight, bias }: Affine) -> Result<Tensor> {
        let scale = weighted(self.var.add(eps)?.rsqrt()?, weight.as_ref())?;
        bias.map_or_else(|| self.centered.mul(&scale), |bias| bias.add_product(&self.centered, &scale))
    }
}

/// The weight and the bias of a norm.
pub(super) struct Affine {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
}

impl Affine {
    /// Checks that both have `shape`, and gives them the shape `aligned`, which broadcasts against `x`.
    pub(super) fn new(
        [weight, bias]: [&Option<Tensor>; 2],
        shape: &[usize],
        aligned: &[usize],
        x: &Tensor,
    ) -> Result<Self> {
        let prepare = |name, tensor: &Option<Tensor>| {
            parameter(name, tensor.as_ref(), shape, x.dtype())?.map(|tensor| tensor.reshape(aligned)).transpose()
        };
        Ok(Self { weight: prepare("the weight", weight)?, bias: prepare("the bias", bias)? })
    }
}

impl Tensor {
    /// The last dims, which must have `shape`.
    fn trailing_dims(&self, shape: &[usize]) -> Result<DimSet> {
        ensure!(
            !shape.is_empty() && self.shape().ends_with(shape),
            Shape,
            "the normalised shape {shape:?} must be one or more of the last dims of the input's shape {:?}",
            self.shape()
        );
        Ok((self.ndim() - shape.len()..self.ndim()).collect())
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
            let shape = normalized_shape.sizes()?;
            let dims = self.trailing_dims(&shape)?;
            in_floats([self], |[x]| {
                let affine = Affine::new([&options.weight, &options.bias], &shape, &shape, &x)?;
                Moments::of(&x, dims)?.normalized(options.eps, affine)
            })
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
            let shape = normalized_shape.sizes()?;
            let dims = self.trailing_dims(&shape)?;
            let eps =
                options.eps.unwrap_or(if self.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() });
            in_floats([self], |[x]| {
                let weight = parameter("the weight", options.weight.as_ref(), &shape, x.dtype())?;
                weighted(x.mul(x.square()?.mean(keep(dims))?.add(eps)?.rsqrt()?)?, weight.as_ref())
            })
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
            let size = channels / num_groups;
            in_floats([self], |[x]| {
                let affine = Affine::new([&options.weight, &options.bias], &[channels], &[num_groups, size, 1], &x)?;
                let moments =
                    Moments::of(&x.reshape([batch, num_groups, size, positions])?, DimSet::from_iter([2, 3]))?;
                moments.normalized(options.eps, affine)?.reshape(x.shape())
            })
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
