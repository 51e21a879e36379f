//! Norms that take their statistics over the batch.

use super::norm::affine;
use crate::internal::*;
use crate::visit::{OptionalBuffer, Statistic};
use wengert_core::DType;
use wengert_ops::raw::{has_data, is_batched};

layer_options! {
    /// Options of [`BatchNorm2d::new_with`] and the other batch norms.
    BatchNormOptions {
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
        /// The weight of each new batch in the running statistics; 0.1 by default. With `None`, the running statistics
        /// are the cumulative average over all batches so far.
        momentum: Option<f64> = Some(0.1), from |momentum: impl Into<Option<f64>>| momentum.into();
        /// Whether the layer has parameters; it does by default.
        affine: bool = true;
        /// Whether the parameters include a bias; they do by default.
        bias: bool = true;
        /// Whether the layer keeps running statistics; on by default. Without them, evaluation also uses the batch's
        /// statistics.
        track_running_stats: bool = true;
    }
}

/// A batch norm of any rank.
#[derive(Clone, Debug, Module)]
struct BatchNorm {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    running_mean: Option<Statistic>,
    running_var: Option<Statistic>,
    /// Optional when loading: weights that PyTorch saved before version 0.4.1 lack it, and many are still in use.
    num_batches_tracked: Option<OptionalBuffer>,
    momentum: Option<f64>,
    eps: f64,
    mode: Mode,
}

impl BatchNorm {
    fn new(channels: usize, options: BatchNormOptions) -> Result<Self> {
        if let Some(momentum) = options.momentum {
            ensure!((0.0..=1.0).contains(&momentum), Value, "the momentum must be from 0 to 1, but is {momentum}");
        }
        let (maker, tracks) = (options.maker()?, options.track_running_stats);
        let [weight, bias] = affine(maker, &[channels], options.affine, options.bias)?;
        Ok(Self {
            weight,
            bias,
            running_mean: when(tracks, || Tensor::zeros([channels], maker.placement))?.map(Statistic),
            running_var: when(tracks, || Tensor::ones([channels], maker.placement))?.map(Statistic),
            num_batches_tracked: when(tracks, || Tensor::zeros((), (DType::I64, options.device)))?.map(OptionalBuffer),
            momentum: options.momentum,
            eps: checked_eps(options.eps)?,
            mode: Mode::new(),
        })
    }

    #[track_caller]
    fn forward(&self, x: &Tensor, ndims: &[usize], layout: &str) -> Result<Tensor> {
        ensure!(ndims.contains(&x.ndim()), Shape, "the input must be {layout}, not of shape {:?}", x.shape());
        // Without running statistics the modes do not differ, so a trace need not depend on the mode.
        let training = self.running_mean.is_none() || self.mode.is_training();
        let batches = self.num_batches_tracked.as_ref().filter(|_| training).map(|batches| &batches.0);
        let normalize = |momentum: f64, [mean, var]: [Option<&Tensor>; 2]| {
            let options = op::BatchNormOptions::new().training(training).momentum(momentum).eps(self.eps);
            x.batch_norm_with(options.weight(&self.weight).bias(&self.bias).running_mean(mean).running_var(var))
        };
        let running = [&self.running_mean, &self.running_var].map(|running| running.as_ref().map(|it| &it.0));
        let y = match (self.momentum, batches, running) {
            // The count cannot be read into Rust if it has no data, or under `vmap`, where each member has its own.
            (None, Some(batches), [Some(mean), Some(var)]) if is_batched(batches) || !has_data(batches) => {
                let (newest_mean, newest_var) = (mean.copy()?, var.copy()?);
                let y = normalize(1.0, [Some(&newest_mean), Some(&newest_var)])?;
                let weight = batches.add(1)?.to(wengert_core::dtype::widened(mean.dtype()))?.reciprocal()?;
                mean.lerp_(&newest_mean, &weight)?;
                var.lerp_(&newest_var, &weight)?;
                y
            }
            (None, Some(batches), _) => normalize((batches.item::<f64>()? + 1.0).recip(), running)?,
            (momentum, ..) => normalize(momentum.unwrap_or(0.0), running)?,
        };
        if let Some(batches) = batches {
            batches.add_(1)?;
        }
        Ok(y)
    }
}

macro_rules! batch_norms {
    ($($name:ident, $options:ident: $ndims:expr, $layout:literal, $example:literal;)*) => {$(
        #[doc = concat!("Options of [`", stringify!($name), "::new_with`].")]
        pub type $options = BatchNormOptions;

        #[doc = concat!("Normalises each channel of `", $layout, "`, then applies a trained weight and bias.")]
        ///
        /// Training uses the batch's statistics, and updates the running statistics. Evaluation uses the running
        /// statistics.
        ///
        /// ```
        /// # use wengert::prelude::*;
        #[doc = concat!("let norm = nn::", stringify!($name), "::new(2)?;")]
        #[doc = concat!("norm.forward(&Tensor::full(", $example, ", 10, DType::F32)?)?;")]
        /// assert_eq!(norm.running_mean(), Some(&Tensor::new([1.0f32, 1.0])));
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Debug, Module)]
        pub struct $name(BatchNorm);

        impl $name {
            /// A layer for this many channels. The weight starts as ones and the bias as zeros.
            pub fn new(channels: usize) -> Result<Self> {
                Self::new_with(channels, $options::new())
            }

            /// [`new`](Self::new) with options.
            pub fn new_with(channels: usize, options: $options) -> Result<Self> {
                named(stringify!($name), || BatchNorm::new(channels, options).map(Self))
            }

            weight_and_bias!(.0 Option<&Tensor>, "`[channels]`, if there is one", "`[channels]`");

            /// The running mean of each channel, if it is kept.
            pub fn running_mean(&self) -> Option<&Tensor> {
                self.0.running_mean.as_ref().map(|running| &running.0)
            }

            /// The running variance of each channel, if it is kept.
            pub fn running_var(&self) -> Option<&Tensor> {
                self.0.running_var.as_ref().map(|running| &running.0)
            }
        }

        impl Layer for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                observed(self, self.0.forward(x, &$ndims, $layout).map_err(in_call(stringify!($name))))
            }
        }
    )*};
}

batch_norms! {
    BatchNorm1d, BatchNorm1dOptions: [2, 3], "[batch, channels] or [batch, channels, length]", "[4, 2]";
    BatchNorm2d, BatchNorm2dOptions: [4], "[batch, channels, height, width]", "[4, 2, 2, 2]";
    BatchNorm3d, BatchNorm3dOptions: [5], "[batch, channels, depth, height, width]", "[4, 2, 2, 2, 2]";
}
