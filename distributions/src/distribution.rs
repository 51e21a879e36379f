//! What every distribution can be asked.

use std::any::{Any, type_name};
use std::fmt::Debug;
use wengert_core::{Error, Result, error};
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;

/// A batch of probability distributions over events of one shape.
///
/// A sample has the shape `[sample dims, batch dims, event dims]`. A method that a distribution does not support
/// returns an error. To write your own distribution, implement [`batch_shape`](Self::batch_shape),
/// [`log_prob`](Self::log_prob), and either [`rsample_n`](Self::rsample_n) or [`sample_n`](Self::sample_n).
///
/// ```
/// # use wengert::{distributions::*, prelude::*};
/// #[derive(Debug)]
/// struct HalfNormal(Normal);
///
/// impl Distribution for HalfNormal {
///     fn batch_shape(&self) -> &[usize] {
///         self.0.batch_shape()
///     }
///
///     fn log_prob(&self, value: &Tensor) -> Result<Tensor> {
///         value.ge(0)?.where_cond(self.0.log_prob(value)?.add(2f64.ln())?, f64::NEG_INFINITY)
///     }
///
///     fn rsample_n(&self, shape: &[usize]) -> Result<Tensor> {
///         self.0.rsample_n(shape)?.abs()
///     }
/// }
///
/// let three = Independent::new(HalfNormal(Normal::new(0, Tensor::ones(3, DType::F32)?)?), 1)?;
/// assert_eq!(three.log_prob(&three.sample_n(&[5])?)?.shape(), [5]);
/// # Ok::<(), Error>(())
/// ```
pub trait Distribution: Any + Debug + Send + Sync {
    /// The shape of the batch of distributions.
    fn batch_shape(&self) -> &[usize];

    /// The shape of one event; no dims by default.
    fn event_shape(&self) -> &[usize] {
        &[]
    }

    /// The log density, or log probability, of each event in `value`, which broadcasts against the batch shape. A
    /// built-in distribution returns an error for a value outside its support.
    #[track_caller]
    fn log_prob(&self, value: &Tensor) -> Result<Tensor>;

    /// One event from each distribution of the batch, with no gradient.
    #[track_caller]
    fn sample(&self) -> Result<Tensor> {
        self.sample_n(&[])
    }

    /// Independent samples, with the dims of `shape` in front and no gradient.
    #[track_caller]
    fn sample_n(&self, shape: &[usize]) -> Result<Tensor> {
        Ok(no_grad(|| self.rsample_n(shape))?.detach())
    }

    /// A reparameterised [`sample`](Self::sample), which is differentiable with respect to the parameters. Every
    /// continuous family supports it.
    #[track_caller]
    fn rsample(&self) -> Result<Tensor> {
        self.rsample_n(&[])
    }

    /// Independent [`rsample`](Self::rsample)s, with the dims of `shape` in front.
    #[track_caller]
    fn rsample_n(&self, _shape: &[usize]) -> Result<Tensor> {
        Err(lacks::<Self>("rsample"))
    }

    /// An [`rsample`](Self::rsample) and its [`log_prob`](Self::log_prob). For a transformed distribution this avoids
    /// inverting the transform, so the density stays accurate where `tanh` rounds to 1.
    #[track_caller]
    fn rsample_with_log_prob(&self) -> Result<(Tensor, Tensor)> {
        let sample = self.rsample()?;
        let log_prob = self.log_prob(&sample)?;
        Ok((sample, log_prob))
    }

    /// The cumulative distribution function: the probability that a sample is at most `value`.
    #[track_caller]
    fn cdf(&self, _value: &Tensor) -> Result<Tensor> {
        Err(lacks::<Self>("cdf"))
    }

    /// The entropy of each distribution of the batch, in nats.
    #[track_caller]
    fn entropy(&self) -> Result<Tensor> {
        Err(lacks::<Self>("entropy"))
    }

    /// The mean, in the shape of a sample.
    #[track_caller]
    fn mean(&self) -> Result<Tensor> {
        Err(lacks::<Self>("mean"))
    }

    /// The variance, in the shape of a sample.
    #[track_caller]
    fn variance(&self) -> Result<Tensor> {
        Err(lacks::<Self>("variance"))
    }

    /// The square root of the [`variance`](Self::variance).
    #[track_caller]
    fn stddev(&self) -> Result<Tensor> {
        self.variance()?.sqrt()
    }

    /// The KL divergence `KL(self ‖ other)`: see [`kl_divergence`]. An implementation can find the type of `other` by
    /// casting it to `&dyn Any` and downcasting.
    #[track_caller]
    fn kl_divergence(&self, _other: &dyn Distribution) -> Result<Tensor> {
        Err(lacks_kl::<Self>())
    }
}

/// The Kullback–Leibler divergence `KL(p ‖ q)`, elementwise over the broadcast batch shapes of `p` and `q`.
///
/// It is implemented for two distributions of the same family, and for `Independent`s of those, except for `StudentT`,
/// `NegativeBinomial`, `MixtureSameFamily` and `TransformedDistribution`. Two `Binomial`s must have the same
/// `total_count`.
pub fn kl_divergence(p: &dyn Distribution, q: &dyn Distribution) -> Result<Tensor> {
    p.kl_divergence(q)
}

fn short_name<D: ?Sized>() -> &'static str {
    let path = type_name::<D>();
    path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path)
}

pub(crate) fn lacks<D: ?Sized>(what: &str) -> Error {
    error!(Value, "this distribution has no `{what}`").in_op(short_name::<D>())
}

pub(crate) fn lacks_kl<D: ?Sized>() -> Error {
    let remedy = "estimate it as the mean of `p.log_prob(x) - q.log_prob(x)` over samples `x` of `p`";
    error!(Value, "there is no formula for its divergence from the other distribution; {remedy}")
        .in_op(short_name::<D>())
}

/// `other`, if it is a `D`.
pub(crate) fn same_family<D: Any>(other: &dyn Distribution) -> Result<&D> {
    (other as &dyn Any).downcast_ref().ok_or_else(lacks_kl::<D>)
}
