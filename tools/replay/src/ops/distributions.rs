//! Probability distributions.

use super::family;
use crate::call::{Call, Result};
use crate::value::{Operand, SharedDistribution, Value};
use crate::with_operand;
use std::rc::Rc;
use wengert::distributions::*;

fn shared(distribution: wengert::Result<impl Distribution>) -> Result {
    Ok(Value::Distribution(Rc::new(distribution?)))
}

/// Calls a constructor with the named arguments, each a tensor or a number.
macro_rules! new {
    ($call:ident, $new:path, $($name:ident),+) => {{
        $(let $name: Operand = $call.get(stringify!($name))?;)+
        with_operand!($($name),+ => shared($new($($name),+)))
    }};
}

/// As [`new!`], for a family whose last argument is `probs` or `logits`.
macro_rules! with_chance {
    ($call:ident, $family:ident $(, $name:ident)?) => {
        match $call.has("logits") {
            true => new!($call, $family::from_logits, $($name,)? logits),
            false => new!($call, $family::from_probs, $($name,)? probs),
        }
    };
}

fn receiver(call: &mut Call) -> Result<SharedDistribution> {
    call.get("self")
}

family! { |call|
    "distributions.Normal" => new!(call, Normal::new, loc, scale),
    "distributions.LogNormal" => new!(call, LogNormal::new, loc, scale),
    "distributions.Laplace" => new!(call, Laplace::new, loc, scale),
    "distributions.Cauchy" => new!(call, Cauchy::new, loc, scale),
    "distributions.Gumbel" => new!(call, Gumbel::new, loc, scale),
    "distributions.StudentT" => new!(call, StudentT::new, df, loc, scale),
    "distributions.Uniform" => new!(call, Uniform::new, low, high),
    "distributions.Exponential" => new!(call, Exponential::new, rate),
    "distributions.Gamma" => new!(call, Gamma::new, concentration, rate),
    "distributions.Beta" => new!(call, Beta::new, concentration1, concentration0),
    "distributions.Dirichlet" => shared(Dirichlet::new(call.tensor("concentration")?)),
    "distributions.Poisson" => new!(call, Poisson::new, rate),
    "distributions.Bernoulli" => with_chance!(call, Bernoulli),
    "distributions.Binomial" => with_chance!(call, Binomial, total_count),
    "distributions.NegativeBinomial" => with_chance!(call, NegativeBinomial, total_count),
    "distributions.Categorical" => shared(match call.has("logits") {
        true => Categorical::from_logits(call.tensor("logits")?),
        false => Categorical::from_probs(call.tensor("probs")?),
    }),
    "distributions.MultivariateNormal" => shared(match call.has("scale_tril") {
        true => MultivariateNormal::from_scale_tril(call.tensor("loc")?, call.tensor("scale_tril")?),
        false => MultivariateNormal::new(call.tensor("loc")?, call.tensor("covariance_matrix")?),
    }),
    "distributions.kl_divergence" => kl_divergence(&*receiver(call)?, &*call.get::<SharedDistribution>("q")?),
    "dist.log_prob" => receiver(call)?.log_prob(&call.tensor("value")?),
    "dist.cdf" => receiver(call)?.cdf(&call.tensor("value")?),
    "dist.entropy" => receiver(call)?.entropy(),
    "dist.mean" => receiver(call)?.mean(),
    "dist.variance" => receiver(call)?.variance(),
    "dist.stddev" => receiver(call)?.stddev(),
}
