//! Norms that take their statistics over each channel of each sample.

use super::norm::affine;
use crate::internal::*;
use crate::visit::{OptionalBuffer, Statistic};
use wengert_core::DType;

layer_options! {
    /// Options of [`InstanceNorm2d::new_with`] and the other instance norms.
    InstanceNormOptions {
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
        /// The weight of each new batch in the running statistics; 0.1 by default.
        momentum: f64 = 0.1;
        /// Whether the layer has parameters; it has none by default.
        affine: bool = false;
        /// Whether the parameters include a bias; they do by default.
        bias: bool = true;
        /// Whether the layer keeps running statistics, which evaluation then uses. Off by default.
        track_running_stats: bool = false;
    }
}

/// An instance norm of any rank.
#[derive(Clone, Debug, Module)]
struct InstanceNorm {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    running_mean: Option<Statistic>,
    running_var: Option<Statistic>,
    /// It stays 0, and is here because PyTorch saves it.
    num_batches_tracked: Option<OptionalBuffer>,
    channels: usize,
    momentum: f64,
    eps: f64,
    mode: Mode,
}

impl InstanceNorm {
    fn new(channels: usize, options: InstanceNormOptions) -> Result<Self> {
        let (maker, tracks, momentum) = (options.maker()?, options.track_running_stats, options.momentum);
        ensure!((0.0..=1.0).contains(&momentum), Value, "the momentum must be from 0 to 1, but is {momentum}");
        let [weight, bias] = affine(maker, &[channels], options.affine, options.bias)?;
        Ok(Self {
            weight,
            bias,
            running_mean: when(tracks, || Tensor::zeros([channels], maker.placement))?.map(Statistic),
            running_var: when(tracks, || Tensor::ones([channels], maker.placement))?.map(Statistic),
            num_batches_tracked: when(tracks, || Tensor::zeros((), (DType::I64, options.device)))?.map(OptionalBuffer),
            channels,
            momentum,
            eps: checked_eps(options.eps)?,
            mode: Mode::new(),
        })
    }

    fn forward(&self, x: &Tensor, rank: usize, dims: &str) -> Result<Tensor> {
        let (shape, channels) = (x.shape(), self.channels);
        ensure!(
            (rank + 1..=rank + 2).contains(&x.ndim()) && shape[x.ndim() - rank - 1] == channels,
            Shape,
            "the input must be [batch, {channels}, {dims}] or [{channels}, {dims}], not of shape {shape:?}"
        );
        let [mean, var] = [&self.running_mean, &self.running_var].map(|running| running.as_ref().map(|it| &it.0));
        let options = op::InstanceNormOptions::new().use_input_stats(mean.is_none() || self.mode.is_training());
        let options = options.weight(&self.weight).bias(&self.bias).running_mean(mean).running_var(var);
        let options = options.momentum(self.momentum).eps(self.eps);
        if x.ndim() > rank + 1 {
            x.instance_norm_with(options)
        } else {
            x.unsqueeze(0)?.instance_norm_with(options)?.squeeze(0)
        }
    }
}

macro_rules! instance_norms {
    ($($name:ident, $options:ident: $rank:literal, $dims:literal, $example:literal;)*) => {$(
        #[doc = concat!("Options of [`", stringify!($name), "::new_with`].")]
        pub type $options = InstanceNormOptions;

        #[doc = concat!("Normalises each channel of each sample of `[batch, channels, ", $dims, "]`.")]
        /// The batch may be left out.
        ///
        /// ```
        /// # use wengert::prelude::*;
        #[doc = concat!("let x = Tensor::full(", $example, ", 10, DType::F32)?;")]
        #[doc = concat!("assert_eq!(nn::", stringify!($name), "::new(2)?.forward(&x)?, x.zeros_like()?);")]
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Debug, Module)]
        pub struct $name(InstanceNorm);

        impl $name {
            /// A layer for this many channels.
            pub fn new(channels: usize) -> Result<Self> {
                Self::new_with(channels, $options::new())
            }

            /// [`new`](Self::new) with options. A weight starts as ones and a bias as zeros.
            pub fn new_with(channels: usize, options: $options) -> Result<Self> {
                named(stringify!($name), || InstanceNorm::new(channels, options).map(Self))
            }

            weight_and_bias!(.0 Option<&Tensor>, "`[channels]`, if there is one", "`[channels]`");
        }

        impl Layer for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                observed(self, running(stringify!($name), || self.0.forward(x, $rank, $dims)))
            }
        }
    )*};
}

instance_norms! {
    InstanceNorm1d, InstanceNorm1dOptions: 1, "length", "[4, 2, 3]";
    InstanceNorm2d, InstanceNorm2dOptions: 2, "height, width", "[4, 2, 3, 3]";
    InstanceNorm3d, InstanceNorm3dOptions: 3, "depth, height, width", "[4, 2, 3, 3, 3]";
}
