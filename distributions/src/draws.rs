//! Draws by rejection, which `rand_distr` makes on the CPU from a seed of the thread's generator.

use crate::internal::*;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand_distr::Distribution;
use wengert_core::{Error, error};
use wengert_ops::gradients::{Context, Function};

/// Above this concentration the series for a gamma draw's slope is long, and an approximation is as good.
const LARGE_CONCENTRATION: f64 = 1e5;

fn seeded() -> Result<Rng> {
    Ok(Rng::seed_from_u64(Tensor::randint(0..i64::MAX, (), DType::I64)?.item()?))
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    error!(Value, "cannot draw a sample: {cause}")
}

/// `values` with the shape and the device of `like`.
fn shaped(values: impl Iterator<Item = Result<f64>>, like: &Tensor) -> Result<Tensor> {
    Tensor::from_vec(values.collect::<Result<_>>()?, like.shape())?.to(like.device())
}

pub(crate) fn poisson(rate: &Tensor) -> Result<Tensor> {
    let mut rng = seeded()?;
    let draw = |rate: f64| match rate {
        0.0 => Ok(0.0),
        _ => Ok(rand_distr::Poisson::new(rate).map_err(refusal)?.sample(&mut rng)),
    };
    shaped(rate.to_vec()?.into_iter().map(draw), rate)
}

/// The successes in `count` trials. Both tensors have one shape.
pub(crate) fn binomial(count: &Tensor, probs: &Tensor) -> Result<Tensor> {
    let mut rng = seeded()?;
    let draw = |(count, p): (f64, f64)| {
        Ok(rand_distr::Binomial::new(count as u64, p).map_err(refusal)?.sample(&mut rng) as f64)
    };
    shaped(count.to_vec()?.into_iter().zip(probs.to_vec()?).map(draw), count)
}

/// The logarithms of gamma draws of rate 1 and this `shape`, which are differentiable in the `f64` concentration.
///
/// Below a concentration of 1 the draws themselves would underflow. There, a draw for `a` is one for `a + 1` times
/// `u^(1/a)` with a uniform `u`.
pub(crate) fn log_gamma(concentration: &Tensor, frame: &Frame, shape: &[usize]) -> Result<Tensor> {
    let is_small = concentration.lt(1)?;
    let draws = StandardGamma.apply([concentration.add(&is_small)?.expand(shape)?])?.remove(0);
    draws.log()?.add(frame.open_uniform(shape)?.log()?.mul(is_small)?.div(concentration)?)
}

/// Gamma draws for concentrations of 1 or more, with the implicit gradient of Figurnov and others (2018).
struct StandardGamma;

impl Function for StandardGamma {
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (concentration, mut rng) = (&inputs[0], seeded()?);
        let values: Vec<f64> = concentration.to_vec()?;
        let draw = |&value: &f64| Ok(rand_distr::Gamma::new(value, 1.0).map_err(refusal)?.sample(&mut rng));
        let draws = shaped(values.iter().map(draw), concentration)?;
        let digammas = concentration.add(1)?.digamma()?.to_vec()?;
        let slopes =
            values.iter().zip(digammas).zip(draws.to_vec()?).map(|((&a, digamma), x)| Ok(slope(a, digamma, x)));
        context.save(&shaped(slopes, concentration)?);
        Ok(vec![draws])
    }

    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(gradients[0].mul(context.saved(0)?)?)])
    }

    fn jvp(&self, context: &Context, tangents: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        self.backward(context, tangents)
    }
}

/// How fast the draw `x` moves with its concentration `a` at a fixed quantile: `-∂P/∂a / ∂P/∂x` for the distribution
/// function `P = xᵃ e⁻ˣ / Γ(a + 1) · Σ xⁿ / ((a + 1)…(a + n))`. `digamma` is that of `a + 1`.
fn slope(a: f64, digamma: f64, x: f64) -> f64 {
    if a > LARGE_CONCENTRATION {
        return (x / a).sqrt();
    }
    let (mut term, mut factor, mut n) = (1.0, digamma - x.ln(), 0.0);
    let mut sum = factor;
    while term > 1e-17 {
        n += 1.0;
        term *= x / (a + n);
        factor += 1.0 / (a + n);
        sum += term * factor;
    }
    sum * x / a
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slope_is_that_of_the_quantile_function() -> Result<()> {
        // Central differences of SciPy's `gammaincinv` in its first argument.
        for (a, x, expected) in
            [(1.0, 0.01, 0.05055692), (1.5, 12.0, 2.629852), (30.0, 27.0, 0.953527), (1000000.0, 1002000.0, 1.001)]
        {
            let found = slope(a, Tensor::new(a + 1.0).digamma()?.item()?, x);
            assert!((found / expected - 1.0).abs() < 1e-5, "{found} for {a} and {x}");
        }
        Ok(())
    }
}
