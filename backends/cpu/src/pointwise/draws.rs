//! Draws whose parameters differ from element to element. Each element has a stream of its own, which its last operand
//! seeds, since rejection sampling takes an unknown count of random numbers. An invalid parameter gives NaN.

use super::one_by_one;
use super::special::polygamma;
use crate::walk::Loop;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Binomial, Distribution, Gamma, Poisson};
use wengert_core::kernel::Pointwise::{self, *};

pub(super) fn find(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        BinomialDraw => one_by_one!(|count: f64, p: f64, seed: f64| {
            Binomial::new(count as u64, p).map_or(f64::NAN, |binomial| sample(binomial, seed) as f64)
        }),
        GammaDraw => one_by_one!(|a: f64, seed: f64| Gamma::new(a, 1.0).map_or(f64::NAN, |gamma| sample(gamma, seed))),
        GammaDrawSlope => one_by_one!(|a: f64, x: f64| gamma_slope(a, x)),
        PoissonDraw => one_by_one!(|rate: f64, seed: f64| match rate {
            0.0 => 0.0,
            _ => Poisson::new(rate).map_or(f64::NAN, |poisson| sample(poisson, seed)),
        }),
        _ => return None,
    })
}

fn sample<T>(distribution: impl Distribution<T>, seed: f64) -> T {
    distribution.sample(&mut Xoshiro256PlusPlus::seed_from_u64(seed.to_bits()))
}

/// The implicit gradient of Figurnov and others (2018): `-∂P/∂a / ∂P/∂x` for the distribution function
/// `P = xᵃ e⁻ˣ / Γ(a + 1) · Σ xⁿ / ((a + 1)…(a + n))`.
fn gamma_slope(a: f64, x: f64) -> f64 {
    // For a large concentration the series is long, and an approximation is as good.
    if a > 1e5 {
        return (x / a).sqrt();
    }
    let (mut term, mut factor, mut n) = (1.0f64, polygamma(0, a + 1.0) - x.ln(), 0.0);
    let mut sum = factor;
    while term > 1e-17 && term.is_finite() {
        n += 1.0;
        let inverse = 1.0 / (a + n);
        term *= x * inverse;
        factor += inverse;
        sum += term * factor;
    }
    if x == 0.0 { 0.0 } else { sum * x / a }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_slope_is_that_of_the_quantile_function() {
        // Central differences of SciPy's `gammaincinv` in its first argument.
        for (a, x, expected) in
            [(1.0, 0.01, 0.05055692), (1.5, 12.0, 2.629852), (30.0, 27.0, 0.953527), (1000000.0, 1002000.0, 1.001)]
        {
            let found = super::gamma_slope(a, x);
            assert!((found / expected - 1.0).abs() < 1e-5, "{found} for {a} and {x}");
        }
    }
}
