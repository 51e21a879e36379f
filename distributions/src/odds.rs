//! Probabilities that may be exactly 0 or 1, and their logarithms.

use crate::internal::*;

/// The logarithm of `x`, whose gradient is 0 and not NaN where `x` is 0.
pub(crate) fn log_or_infinite(x: &Tensor) -> Result<Tensor> {
    let is_zero = x.eq(0)?;
    x.masked_fill(&is_zero, 1)?.log()?.masked_fill(&is_zero, f64::NEG_INFINITY)
}

/// `weight * log`, which is 0 where the weight is 0 and the logarithm is not finite.
pub(crate) fn weighted(weight: &Tensor, log: &Tensor) -> Result<Tensor> {
    weight.ne(0)?.logical_or(log.isfinite()?)?.where_cond(log, 0)?.mul(weight)
}

/// The chances of success and of failure, each with its logarithm.
#[derive(Clone, Debug)]
pub(crate) struct Odds {
    pub success: Tensor,
    pub failure: Tensor,
    pub log_success: Tensor,
    pub log_failure: Tensor,
}

impl Odds {
    #[track_caller]
    pub fn from_probs(probs: Tensor) -> Result<Self> {
        check_unit(&probs, "`probs` must be from 0 to 1")?;
        let is_one = probs.eq(1)?;
        let log_failure = probs.masked_fill(&is_one, 0)?.neg()?.log1p()?.masked_fill(&is_one, f64::NEG_INFINITY)?;
        Ok(Self { failure: probs.neg()?.add(1)?, log_success: log_or_infinite(&probs)?, log_failure, success: probs })
    }

    #[track_caller]
    pub fn from_logits(logits: Tensor) -> Result<Self> {
        check(logits.isnan()?.logical_not()?, "`logits` must not be NaN")?;
        let negated = logits.neg()?;
        let (success, failure) = (logits.sigmoid()?, negated.sigmoid()?);
        Ok(Self { success, failure, log_success: logits.logsigmoid()?, log_failure: negated.logsigmoid()? })
    }

    /// The logarithm of the probability of one order of these successes and failures.
    pub fn log_prob(&self, successes: &Tensor, failures: &Tensor) -> Result<Tensor> {
        weighted(successes, &self.log_success)?.add(weighted(failures, &self.log_failure)?)
    }

    /// The divergence of one trial from one with the odds `q`.
    pub fn kl(&self, q: &Self) -> Result<Tensor> {
        let of_success = weighted(&self.success, &self.log_success.sub(&q.log_success)?)?;
        of_success.add(weighted(&self.failure, &self.log_failure.sub(&q.log_failure)?)?)
    }
}
