//! Norms that can keep running statistics of each channel.

use super::parameter;
use super::standardize::{Affine, standardize};
use crate::internal::*;
use crate::tensor::MasterCopy;
use wengert_autograd::no_grad;
use wengert_core::backend::norm::{Norm, Statistics};

options! {
    /// Options of [`Tensor::batch_norm_with`].
    BatchNormOptions {
        /// The running mean of each channel. It needs `running_var` too.
        running_mean: Option<Tensor> = None, from |mean: impl OptionalTensor| mean.handle();
        /// The running variance of each channel, which follows the unbiased variances of the batches.
        running_var: Option<Tensor> = None, from |var: impl OptionalTensor| var.handle();
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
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
        running_mean: Option<Tensor> = None, from |mean: impl OptionalTensor| mean.handle();
        /// The running variance of each channel, which follows the unbiased variances of the samples.
        running_var: Option<Tensor> = None, from |var: impl OptionalTensor| var.handle();
        /// Multiplies each channel of the result.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// Added to each channel last.
        bias: Option<Tensor> = None, from |bias: impl OptionalTensor| bias.handle();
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
    /// The running mean and variance, checked, in `dtype`.
    fn running(&self, channels: usize, dtype: DType) -> Result<Option<[Tensor; 2]>> {
        let mean = parameter("the running mean", self.running_mean.as_ref(), &[channels], dtype)?;
        match (mean, parameter("the running variance", self.running_var.as_ref(), &[channels], dtype)?) {
            (Some(mean), Some(var)) => Ok(Some([mean, var])),
            (None, None) => Ok(None),
            _ => bail!(Value, "give both `running_mean` and `running_var`, or neither"),
        }
    }

    /// Moves the running statistics, if there are any, toward `means` and `vars`, each computed from `count` values.
    fn track(&self, [means, vars]: [Tensor; 2], own: Statistics, count: usize) -> Result<()> {
        let (Some(mean), Some(var)) = (&self.running_mean, &self.running_var) else { return Ok(()) };
        ensure!(
            !mean.layout().overlaps_itself() && !var.layout().overlaps_itself(),
            Value,
            "the elements of a running statistic share memory, so it cannot be updated; pass a `copy` of it"
        );
        // Two ops, not one ratio, so that a trace can fit `count` and `count - 1` to its open dims.
        let unbiased = vars.mul(count)?.div(count - 1)?;
        let momentum = self.momentum;
        let moved = move |running: &Tensor, batch: &Tensor| running.mul(1.0 - momentum)?.add_product(batch, momentum);
        for (running, batch) in [(mean, means), (var, unbiased)] {
            let batch = if own == Statistics::Batch { batch.flatten(..)? } else { batch.mean([0, 2, 3])? };
            if MasterCopy::suits(running.dtype()) {
                let update = move |x: &[&Tensor]| x[0].update_unrounded(|running| moved(running, x[1]));
                opaque_many(
                    || OpKind::RunningAverage { momentum },
                    &[running, &batch],
                    move |x| update(x).map(|()| []),
                )?;
            } else {
                running.lerp_(&batch.to(running.dtype())?, momentum)?;
            }
        }
        Ok(())
    }

    /// Normalises each channel of `x`, by the running statistics in evaluation, and otherwise by those that `own`
    /// names.
    fn normalize(&self, x: &Tensor, own: Statistics) -> Result<Tensor> {
        let [batch, channels, positions] = x.by_channel()?;
        let norm = Norm { sizes: [batch, channels, 1, positions], statistics: own, eps: self.eps };
        let affine = Affine::new([&self.weight, &self.bias], &[channels], x)?;
        if let Some(running) = self.running(channels, dtype::widened(x.dtype()))?.filter(|_| !self.training) {
            return standardize(Norm { statistics: Statistics::Given, ..norm }, x, affine, &running).map(|[y, ..]| y);
        }
        let empty = x.numel() == 0;
        ensure!(empty || norm.count() > 1, Shape, "shape {:?} has only one value to take each variance of", x.shape());
        let [y, means, vars] = standardize(norm, x, affine, &[])?;
        if !empty {
            no_grad(|| self.track([means, vars], own, norm.count()))?;
        }
        Ok(y)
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
            [0] => options.normalize(&self.reshape([0, 0])?, Statistics::Batch)?.reshape(0),
            _ => options.normalize(self, Statistics::Batch),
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
                .normalize(self, Statistics::Sample)
        })
    }
}
