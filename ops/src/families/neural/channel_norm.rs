//! Norms that can keep running statistics of each channel.

use super::norm::{Affine, Moments};
use super::{in_floats, parameter};
use crate::internal::*;
use wengert_autograd::no_grad;

options! {
    /// Options of [`Tensor::batch_norm_with`].
    BatchNormOptions {
        /// The running mean of each channel. It needs `running_var` too.
        running_mean: Option<Tensor> = None, from |mean: &Tensor| Some(mean.clone());
        /// The running variance of each channel, which follows the unbiased variances of the batches.
        running_var: Option<Tensor> = None, from |var: &Tensor| Some(var.clone());
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: &Tensor| Some(weight.clone());
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: &Tensor| Some(bias.clone());
        /// Uses the batch's statistics and updates the running ones in place. By default running statistics, if
        /// given, are used and left as they are.
        training: bool = false;
        /// The share of the batch in an update of the running statistics; 0.1 by default.
        momentum: f64 = 0.1;
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

options! {
    /// Options of [`Tensor::instance_norm_with`].
    InstanceNormOptions {
        /// The running mean of each channel. It needs `running_var` too.
        running_mean: Option<Tensor> = None, from |mean: &Tensor| Some(mean.clone());
        /// The running variance of each channel, which follows the unbiased variances of the samples.
        running_var: Option<Tensor> = None, from |var: &Tensor| Some(var.clone());
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: &Tensor| Some(weight.clone());
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: &Tensor| Some(bias.clone());
        /// Uses each sample's statistics and updates the running ones in place, as by default. Otherwise running
        /// statistics, if given, are used and left as they are.
        use_input_stats: bool = true;
        /// The share of the batch in an update of the running statistics; 0.1 by default.
        momentum: f64 = 0.1;
        /// Added to the variance; 1e-5 by default.
        eps: f64 = 1e-5;
    }
}

impl BatchNormOptions {
    /// The running mean and variance, checked, as columns of `dtype`.
    fn running(&self, channels: usize, dtype: DType) -> Result<Option<[Tensor; 2]>> {
        let mean = parameter("the running mean", self.running_mean.as_ref(), &[channels], dtype)?;
        match (mean, parameter("the running variance", self.running_var.as_ref(), &[channels], dtype)?) {
            (Some(mean), Some(var)) => Ok(Some([mean.unsqueeze(1)?, var.unsqueeze(1)?])),
            (None, None) => Ok(None),
            _ => bail!(Value, "give both `running_mean` and `running_var`, or neither"),
        }
    }

    /// Moves the running statistics, if there are any, toward moments that were each taken of `count` values.
    fn track(&self, moments: &Moments, count: usize) -> Result<()> {
        let (Some(mean), Some(var)) = (&self.running_mean, &self.running_var) else { return Ok(()) };
        ensure!(
            !mean.layout().overlaps_itself() && !var.layout().overlaps_itself(),
            Value,
            "the elements of a running statistic share memory, so it cannot be updated; pass a `copy` of it"
        );
        let unbiased = count as f64 / (count - 1) as f64;
        for (running, batch, factor) in [(mean, &moments.mean, 1.0), (var, &moments.var, unbiased)] {
            running.update([&batch.mean([0, 2])?], |running, [batch]| {
                running.widened()?.mul(1.0 - self.momentum)?.add_product(batch, self.momentum * factor)
            })?;
        }
        Ok(())
    }

    /// Normalises `input`, seen as `[batch, channels, positions]`, by its statistics over `dims` or the running ones.
    fn normalize(&self, input: &Tensor, dims: DimSet) -> Result<Tensor> {
        let sizes @ [_, channels, _] = input.by_channel()?;
        in_floats([input], |[x]| {
            let (x, count) = (x.reshape(sizes)?, dims.count(&sizes));
            let affine = Affine::new([&self.weight, &self.bias], &[channels], &[channels, 1], &x)?;
            let normalized = match self.running(channels, x.dtype())? {
                Some([mean, var]) if !self.training => {
                    Moments { centered: x.sub(&mean)?, mean, var }.normalized(self.eps, affine)?
                }
                // The statistics of nothing are NaN, which must reach neither the running ones nor a gradient.
                _ if x.numel() == 0 => Moments::of(&x, DimSet::default())?.normalized(self.eps, affine)?,
                _ => {
                    ensure!(count > 1, Shape, "shape {:?} has only one value to take each variance of", input.shape());
                    let moments = Moments::of(&x, dims)?;
                    let normalized = moments.normalized(self.eps, affine)?;
                    no_grad(|| self.track(&moments, count))?;
                    normalized
                }
            };
            normalized.reshape(input.shape())
        })
    }
}

impl Tensor {
    /// Shifts and scales each channel of `[batch, channels, …]` to a mean of zero and a variance of one over the batch.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// assert_abs_diff_eq!(Tensor::new([[1.0], [5.0]]).batch_norm()?, Tensor::new([[-1.0], [1.0]]), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm(&self) -> Result<Self> {
        call("batch_norm", || self.batch_norm_with(BatchNormOptions::new()))
    }

    /// [`batch_norm`](Self::batch_norm) with running statistics, a weight and a bias.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (mean, var) = (Tensor::new([0.0]), Tensor::new([1.0]));
    /// let options = BatchNormOptions::new().running_mean(&mean).running_var(&var).training(true).momentum(0.5);
    /// Tensor::new([[1.0], [5.0]]).batch_norm_with(options)?;
    /// assert_eq!((mean, var), (Tensor::new([1.5]), Tensor::new([4.5])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm_with(&self, options: BatchNormOptions) -> Result<Self> {
        call("batch_norm_with", || match self.shape() {
            // An empty vector is a batch with no samples and no channels.
            [0] => options.normalize(&self.reshape([0, 0])?, DimSet::default())?.reshape(0),
            _ => options.normalize(self, DimSet::from_iter([0, 2])),
        })
    }

    /// Shifts and scales each channel of each sample of `[batch, channels, …]` to a mean of zero and a variance of one.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let normalized = Tensor::new([[[1.0, 5.0]], [[90.0, 10.0]]]).instance_norm()?;
    /// assert_abs_diff_eq!(normalized, Tensor::new([[[-1.0, 1.0]], [[1.0, -1.0]]]), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn instance_norm(&self) -> Result<Self> {
        call("instance_norm", || self.instance_norm_with(InstanceNormOptions::new()))
    }

    /// [`instance_norm`](Self::instance_norm) with running statistics, a weight and a bias.
    #[track_caller]
    pub fn instance_norm_with(&self, options: InstanceNormOptions) -> Result<Self> {
        call("instance_norm_with", || {
            let InstanceNormOptions { running_mean, running_var, weight, bias, use_input_stats, momentum, eps } =
                options;
            BatchNormOptions { running_mean, running_var, weight, bias, training: use_input_stats, momentum, eps }
                .normalize(self, DimSet::from_iter([2]))
        })
    }
}
