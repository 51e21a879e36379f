//! The gamma distribution, and the families that are made from it.

use crate::draws::log_gamma;
use crate::internal::*;
use crate::odds::{Odds, log_or_infinite, weighted};

/// How far the sum of a point of the simplex may be from 1.
const SIMPLEX_TOLERANCE: f64 = 1e-4;

family! {
    /// The exponential distribution, of waiting times.
    Exponential { rate: Tensor }
}

impl Exponential {
    /// The distribution with the mean `1 / rate`.
    #[track_caller]
    pub fn new(rate: impl Operand) -> Result<Self> {
        call("Exponential", || {
            frame!(let frame = Plain(rate));
            check_positive(&rate, "`rate` must be finite and above 0")?;
            Ok(Self { frame, rate })
        })
    }
}

impl Family for Exponential {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check(x.ge(0)?, "the value must be at least 0")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.rate.log()?.sub(self.rate.mul(x)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.frame.open_uniform(shape)?.log()?.neg()?.div(&self.rate)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        x.clamp_min(0)?.mul(&self.rate)?.neg()?.expm1()?.neg()
    }

    fn entropy(&self) -> Result<Tensor> {
        self.rate.log()?.neg()?.add(1)
    }

    fn mean(&self) -> Result<Tensor> {
        self.rate.reciprocal()
    }

    fn variance(&self) -> Result<Tensor> {
        self.mean()?.square()
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let ratio = q.rate.div(&self.rate)?;
        ratio.sub(ratio.log()?)?.sub(1)
    }
}

family! {
    /// The gamma distribution. A sample is never rounded to 0.
    #[doc(alias = "Chi2")]
    Gamma { concentration: Tensor, rate: Tensor }
}

impl Gamma {
    /// The distribution with the shape `concentration` and the mean `concentration / rate`.
    #[track_caller]
    pub fn new(concentration: impl Operand, rate: impl Operand) -> Result<Self> {
        call("Gamma", || {
            frame!(let frame = Double(concentration, rate));
            check_positive(&concentration, "`concentration` must be finite and above 0")?;
            check_positive(&rate, "`rate` must be finite and above 0")?;
            Ok(Self { frame, concentration, rate })
        })
    }

    /// The logarithm of the density, which is linear in a value `x` and its logarithm.
    fn log_density(&self, x: &Tensor, log_x: &Tensor) -> Result<Tensor> {
        let constant = self.concentration.mul(self.rate.log()?)?.sub(self.concentration.lgamma()?)?;
        weighted(&self.concentration.sub(1)?, log_x)?.sub(self.rate.mul(x)?)?.add(constant)
    }

    /// The mean of the logarithm of the density of `q` over this distribution.
    fn mean_log_density(&self, q: &Self) -> Result<Tensor> {
        q.log_density(&self.mean()?, &self.concentration.digamma()?.sub(self.rate.log()?)?)
    }
}

impl Family for Gamma {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check_non_negative(x, "the value must be finite and at least 0")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.log_density(x, &log_or_infinite(x)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        log_gamma(&self.concentration, &self.frame, shape)?.exp()?.div(&self.rate)?.clamp_min(self.frame.limits().0)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.mean_log_density(self)?.neg()
    }

    fn mean(&self) -> Result<Tensor> {
        self.concentration.div(&self.rate)
    }

    fn variance(&self) -> Result<Tensor> {
        self.mean()?.div(&self.rate)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        self.mean_log_density(self)?.sub(self.mean_log_density(q)?)
    }
}

family! {
    /// The Dirichlet distribution, over vectors of probabilities. No element of a sample is rounded to 0.
    Dirichlet { concentration: Tensor }
}

impl Dirichlet {
    /// The distribution with a concentration for each element of the last dim.
    #[track_caller]
    pub fn new(concentration: impl AsRef<Tensor>) -> Result<Self> {
        let concentration = concentration.as_ref();
        call("Dirichlet", || {
            frame!(let frame = Double(concentration));
            check_positive(&concentration, "`concentration` must be finite and above 0")?;
            Ok(Self { frame: frame.of_vectors()?, concentration })
        })
    }

    /// The logarithm of the density at the point with these logarithms.
    fn log_density(&self, logs: &Tensor) -> Result<Tensor> {
        let log_beta = self.concentration.lgamma()?.sum(-1)?.sub(self.concentration.sum(-1)?.lgamma()?)?;
        weighted(&self.concentration.sub(1)?, logs)?.sum(-1)?.sub(log_beta)
    }

    fn mean_logs(&self) -> Result<Tensor> {
        self.concentration.digamma()?.sub(self.concentration.sum(keep(-1))?.digamma()?)
    }
}

impl Family for Dirichlet {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check(x.ge(0)?, "the value must have no element below 0")?;
        check(x.sum(-1)?.sub(1)?.abs()?.le(SIMPLEX_TOLERANCE)?, "the value must sum to 1 along its last dim")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.log_density(&log_or_infinite(x)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        log_gamma(&self.concentration, &self.frame, shape)?.softmax(-1)?.clamp_min(self.frame.limits().0)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.log_density(&self.mean_logs()?)?.neg()
    }

    fn mean(&self) -> Result<Tensor> {
        self.concentration.div(self.concentration.sum(keep(-1))?)
    }

    fn variance(&self) -> Result<Tensor> {
        let total = self.concentration.sum(keep(-1))?;
        self.mean()?.mul(total.sub(&self.concentration)?)?.div(total.mul(total.add(1)?)?)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let logs = self.mean_logs()?;
        self.log_density(&logs)?.sub(q.log_density(&logs)?)
    }
}

family! {
    /// The beta distribution, of a probability. A sample is never rounded to 0 or 1.
    Beta {
        /// The distribution of `[x, 1 - x]`.
        pair: Dirichlet,
    }
}

impl Beta {
    /// The distribution with the mean `concentration1 / (concentration1 + concentration0)`.
    #[track_caller]
    pub fn new(concentration1: impl Operand, concentration0: impl Operand) -> Result<Self> {
        call("Beta", || {
            frame!(let frame = Double(concentration1, concentration0));
            let both = Tensor::stack(Tensor::broadcast_tensors([concentration1, concentration0])?, -1)?;
            Ok(Self { frame, pair: Dirichlet::new(both)? })
        })
    }
}

impl Family for Beta {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check_unit(x, "the value must be from 0 to 1")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let odds = Odds::from_probs(x.clone())?;
        self.pair.log_density(&Tensor::stack([odds.log_success, odds.log_failure], -1)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        let (smallest, gap) = self.frame.limits();
        self.pair.draw(&[shape, &[2]].concat())?.select(-1, 0)?.clamp(smallest, 1.0 - gap)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.pair.entropy()
    }

    fn mean(&self) -> Result<Tensor> {
        self.pair.mean()?.select(-1, 0)
    }

    fn variance(&self) -> Result<Tensor> {
        self.pair.variance()?.select(-1, 0)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        self.pair.kl(&q.pair)
    }
}
