//! Norms that take their statistics within each sample.

use crate::internal::*;

/// A norm's weight of ones and bias of zeros, each if it is wanted. Without a weight there is no bias.
pub(super) fn affine(maker: Maker, shape: &[usize], weight: bool, bias: bool) -> Result<[Option<Tensor>; 2]> {
    Ok([when(weight, || maker.full(shape, 1.0))?, when(weight && bias, || maker.full(shape, 0.0))?])
}

fn normalized_shape(shape: impl IntoShape) -> Result<Vec<usize>> {
    let shape = shape.sizes()?.to_vec();
    ensure!(!shape.is_empty(), Shape, "the normalised shape must have at least one dim");
    Ok(shape)
}

layer_options! {
    /// Options of [`LayerNorm::new_with`].
    LayerNormOptions {
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
        /// Whether the layer has parameters; it does by default.
        elementwise_affine: bool = true;
        /// Whether the parameters include a bias; they do by default.
        bias: bool = true;
    }
}

/// Normalises the last dims to a mean of zero and a variance of one, then applies a trained weight and bias.
///
/// ```
/// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
/// let y = nn::LayerNorm::new(2)?.forward(&Tensor::new([[1.0f32, 5.0]]))?;
/// assert_abs_diff_eq!(y, Tensor::new([[-1.0f32, 1.0]]), epsilon = 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct LayerNorm {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    shape: Vec<usize>,
    eps: f64,
}

impl LayerNorm {
    /// A layer for inputs whose last dims have `shape`. The weight starts as ones and the bias as zeros.
    pub fn new(shape: impl IntoShape) -> Result<Self> {
        Self::new_with(shape, LayerNormOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(shape: impl IntoShape, options: LayerNormOptions) -> Result<Self> {
        named("LayerNorm", || {
            let shape = normalized_shape(shape)?;
            let [weight, bias] = affine(options.maker()?, &shape, options.elementwise_affine, options.bias)?;
            Ok(Self { weight, bias, shape, eps: checked_eps(options.eps)? })
        })
    }

    weight_and_bias!(Option<&Tensor>, "`shape`, if there is one", "`shape`");
}

impl Layer for LayerNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let options = op::LayerNormOptions::new().eps(self.eps).weight(&self.weight).bias(&self.bias);
        observed(self, x.layer_norm_with(&self.shape, options).map_err(in_call("LayerNorm")))
    }
}

layer_options! {
    /// Options of [`RmsNorm::new_with`].
    RmsNormOptions {
        /// Added to the mean square. The default is the machine epsilon of `f64` for an `f64` input, and of `f32`
        /// otherwise.
        eps: Option<f64> = None, from |eps: f64| Some(eps);
        /// Whether the layer has a weight; it does by default.
        elementwise_affine: bool = true;
    }
}

/// Scales the last dims to a root mean square of one, then applies a trained weight.
///
/// ```
/// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
/// let y = nn::RmsNorm::new(2)?.forward(&Tensor::new([1.0f32, 7.0]))?;
/// assert_abs_diff_eq!(y, Tensor::new([0.2f32, 1.4]), epsilon = 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct RmsNorm {
    weight: Option<Tensor>,
    shape: Vec<usize>,
    eps: Option<f64>,
}

impl RmsNorm {
    /// A layer for inputs whose last dims have `shape`. The weight starts as ones.
    pub fn new(shape: impl IntoShape) -> Result<Self> {
        Self::new_with(shape, RmsNormOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(shape: impl IntoShape, options: RmsNormOptions) -> Result<Self> {
        named("RmsNorm", || {
            let shape = normalized_shape(shape)?;
            let [weight, _] = affine(options.maker()?, &shape, options.elementwise_affine, false)?;
            Ok(Self { weight, shape, eps: options.eps.map(checked_eps).transpose()? })
        })
    }

    /// The weight, of shape `shape`, if there is one.
    pub fn weight(&self) -> Option<&Tensor> {
        self.weight.as_ref()
    }
}

impl Layer for RmsNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let options =
            self.eps.into_iter().fold(op::RmsNormOptions::new().weight(&self.weight), op::RmsNormOptions::eps);
        observed(self, x.rms_norm_with(&self.shape, options).map_err(in_call("RmsNorm")))
    }
}

layer_options! {
    /// Options of [`GroupNorm::new_with`].
    GroupNormOptions {
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
        /// Whether the layer has parameters; it does by default.
        affine: bool = true;
        /// Whether the parameters include a bias; they do by default.
        bias: bool = true;
    }
}

/// Normalises each group of channels of each sample of `[batch, channels, …]`, then applies a trained weight and bias
/// to each channel.
///
/// ```
/// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
/// let y = nn::GroupNorm::new(2, 4)?.forward(&Tensor::new([[1.0f32, 5.0, 90.0, 10.0]]))?;
/// assert_abs_diff_eq!(y, Tensor::new([[-1.0f32, 1.0, 1.0, -1.0]]), epsilon = 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct GroupNorm {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    groups: usize,
    eps: f64,
}

impl GroupNorm {
    /// A layer that splits `channels` into `groups` of equal size. The weight starts as ones and the bias as zeros.
    pub fn new(groups: usize, channels: usize) -> Result<Self> {
        Self::new_with(groups, channels, GroupNormOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(groups: usize, channels: usize, options: GroupNormOptions) -> Result<Self> {
        named("GroupNorm", || {
            ensure!(
                groups > 0 && channels.is_multiple_of(groups),
                Shape,
                "{channels} channels do not split into {groups} groups"
            );
            let [weight, bias] = affine(options.maker()?, &[channels], options.affine, options.bias)?;
            Ok(Self { weight, bias, groups, eps: checked_eps(options.eps)? })
        })
    }

    weight_and_bias!(Option<&Tensor>, "`[channels]`, if there is one", "`[channels]`");
}

impl Layer for GroupNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let options = op::GroupNormOptions::new().eps(self.eps).weight(&self.weight).bias(&self.bias);
        observed(self, x.group_norm_with(self.groups, options).map_err(in_call("GroupNorm")))
    }
}
