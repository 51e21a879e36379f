//! Distributions of counts. Their samples are whole numbers in a float dtype.

use crate::draws::log_gamma;
use crate::internal::*;
use crate::odds::{Odds, log_or_infinite, weighted};

const NOT_A_COUNT: &str = "the value must be a whole number of at least 0";

fn log_factorial(x: &Tensor) -> Result<Tensor> {
    x.add(1)?.lgamma()
}

family! {
    /// The distribution of one trial: 1 for success and 0 for failure.
    Bernoulli { odds: Odds }
}

impl Bernoulli {
    /// The distribution with this probability of success.
    #[track_caller]
    pub fn from_probs(probs: impl Operand) -> Result<Self> {
        Self::new(probs, Odds::from_probs)
    }

    /// The distribution whose probability of success is the sigmoid of `logits`.
    #[track_caller]
    pub fn from_logits(logits: impl Operand) -> Result<Self> {
        Self::new(logits, Odds::from_logits)
    }

    #[track_caller]
    fn new(chance: impl Operand, odds: fn(Tensor) -> Result<Odds>) -> Result<Self> {
        call("Bernoulli", || {
            frame!(let frame = Plain(chance));
            Ok(Self { frame, odds: odds(chance)? })
        })
    }
}

impl Family for Bernoulli {
    const IS_CONTINUOUS: bool = false;

    fn check_value(&self, x: &Tensor) -> Result<()> {
        let message = "the value must be 0 or 1; for soft targets use `binary_cross_entropy_with_logits`";
        check(x.eq(0)?.logical_or(x.eq(1)?)?, message)
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.odds.log_prob(x, &x.neg()?.add(1)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::rand(shape, self.frame.working)?.lt(&self.odds.success)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.odds.log_prob(&self.odds.success, &self.odds.failure)?.neg()
    }

    fn mean(&self) -> Result<Tensor> {
        Ok(self.odds.success.clone())
    }

    fn variance(&self) -> Result<Tensor> {
        self.odds.success.mul(&self.odds.failure)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        self.odds.kl(&q.odds)
    }
}

macro_rules! trials {
    ($($(#[$doc:meta])* $name:ident, $check:expr;)*) => {$(
        family! {
            $(#[$doc])*
            $name { total_count: Tensor, odds: Odds }
        }

        impl $name {
            /// The distribution with this probability of success in each trial.
            #[track_caller]
            pub fn from_probs(total_count: impl Operand, probs: impl Operand) -> Result<Self> {
                Self::new(total_count, probs, Odds::from_probs)
            }

            /// The distribution whose probability of success in each trial is the sigmoid of `logits`.
            #[track_caller]
            pub fn from_logits(total_count: impl Operand, logits: impl Operand) -> Result<Self> {
                Self::new(total_count, logits, Odds::from_logits)
            }

            #[track_caller]
            fn new(total_count: impl Operand, chance: impl Operand, odds: fn(Tensor) -> Result<Odds>) -> Result<Self> {
                call(stringify!($name), || {
                    frame!(let frame = Double(total_count, chance));
                    let new = Self { frame, total_count, odds: odds(chance)? };
                    $check(&new).map(|()| new)
                })
            }
        }
    )*};
}

trials! {
    /// The distribution of the number of successes in `total_count` trials.
    Binomial, Binomial::check_parameters;
    /// The distribution of the number of successes before `total_count` failures. `total_count` need not be an integer.
    NegativeBinomial, NegativeBinomial::check_parameters;
}

impl Binomial {
    fn check_parameters(&self) -> Result<()> {
        check_count(&self.total_count, "`total_count` must be a whole number of at least 0")?;
        check(self.total_count.le(1u64 << f64::MANTISSA_DIGITS)?, "`total_count` must be at most 2^53")
    }
}

impl Family for Binomial {
    const IS_CONTINUOUS: bool = false;

    fn check_value(&self, x: &Tensor) -> Result<()> {
        check_count(x, NOT_A_COUNT)?;
        check(x.le(&self.total_count)?, "the value must be at most `total_count`")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let failures = self.total_count.sub(x)?;
        let orders = log_factorial(&self.total_count)?.sub(log_factorial(x)?)?.sub(log_factorial(&failures)?)?;
        self.odds.log_prob(x, &failures)?.add(orders)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.total_count.expand(shape)?.binomial(&self.odds.success)
    }

    /// A sum over all counts.
    fn entropy(&self) -> Result<Tensor> {
        let most = if self.total_count.numel() == 0 { 0 } else { self.total_count.max(..)?.item()? };
        let shape = [vec![most + 1], vec![1; self.frame.batch.len()]].concat();
        let counts = Tensor::arange(0..most + 1, self.frame.working)?.reshape(shape)?;
        let logs = self.log_prob(&counts.minimum(&self.total_count)?)?;
        weighted(&logs.exp()?.mul(counts.le(&self.total_count)?)?, &logs)?.sum(0)?.neg()
    }

    fn mean(&self) -> Result<Tensor> {
        self.total_count.mul(&self.odds.success)
    }

    fn variance(&self) -> Result<Tensor> {
        self.mean()?.mul(&self.odds.failure)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        check(self.total_count.eq(&q.total_count)?, "the two binomial distributions must have the same `total_count`")?;
        weighted(&self.total_count, &self.odds.kl(&q.odds)?)
    }
}

impl NegativeBinomial {
    fn check_parameters(&self) -> Result<()> {
        check_positive(&self.total_count, "`total_count` must be finite and above 0")?;
        check_finite(&self.odds.log_failure, "the probability of success must be below 1")
    }
}

impl Family for NegativeBinomial {
    const IS_CONTINUOUS: bool = false;

    fn check_value(&self, x: &Tensor) -> Result<()> {
        check_count(x, NOT_A_COUNT)
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let orders = self.total_count.add(x)?.lgamma()?.sub(self.total_count.lgamma()?)?.sub(log_factorial(x)?)?;
        self.odds.log_prob(x, &self.total_count)?.add(orders)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        let logits = self.odds.log_success.sub(&self.odds.log_failure)?;
        log_gamma(&self.total_count, &self.frame, shape)?.add(logits)?.exp()?.poisson()
    }

    fn mean(&self) -> Result<Tensor> {
        self.total_count.mul(&self.odds.success)?.div(&self.odds.failure)
    }

    fn variance(&self) -> Result<Tensor> {
        self.mean()?.div(&self.odds.failure)
    }
}

family! {
    /// The Poisson distribution, of the events in an interval.
    Poisson { rate: Tensor }
}

impl Poisson {
    /// The distribution with the mean `rate`.
    #[track_caller]
    pub fn new(rate: impl Operand) -> Result<Self> {
        call("Poisson", || {
            frame!(let frame = Double(rate));
            check_non_negative(&rate, "`rate` must be finite and at least 0")?;
            Ok(Self { frame, rate })
        })
    }
}

impl Family for Poisson {
    const IS_CONTINUOUS: bool = false;

    fn check_value(&self, x: &Tensor) -> Result<()> {
        check_count(x, NOT_A_COUNT)
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        weighted(x, &log_or_infinite(&self.rate)?)?.sub(&self.rate)?.sub(log_factorial(x)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.rate.expand(shape)?.poisson()
    }

    fn mean(&self) -> Result<Tensor> {
        Ok(self.rate.clone())
    }

    fn variance(&self) -> Result<Tensor> {
        self.mean()
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let log_ratio = log_or_infinite(&self.rate)?.sub(log_or_infinite(&q.rate)?)?;
        weighted(&self.rate, &log_ratio)?.add(q.rate.sub(&self.rate)?)
    }
}
