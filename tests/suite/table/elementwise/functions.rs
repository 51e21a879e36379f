//! Exponentials, logarithms, trigonometry and special functions.

use super::*;
use std::f64::consts::PI;

fn near_zero() -> Input {
    within([2, 3], -0.8..0.8)
}

fn logit(p: f64) -> f64 {
    (p / (1.0 - p)).ln()
}

fn ndtr(x: f64) -> f64 {
    0.5 + 0.5 * erf(x / 2f64.sqrt())
}

/// The modified Bessel function as an integral over half a circle, for which the midpoint rule converges fast.
fn bessel(order: f64, x: f64) -> f64 {
    let angles = (0..200).map(|step| (f64::from(step) + 0.5) * PI / 200.0);
    angles.map(|angle| (x * angle.cos()).exp() * (order * angle).cos()).sum::<f64>() / 200.0
}

/// The probability of fewer than `count` events at this `rate`: the upper incomplete gamma function of a whole order.
fn poisson_below(count: f64, rate: f64) -> f64 {
    (1..=count as u32).scan((-rate).exp(), |term, n| Some(std::mem::replace(term, *term * rate / f64::from(n)))).sum()
}

fn orders_and_points() -> [Input; 2] {
    [values([1.0, 2.0, 5.0, 24.0]).untracked(), values([0.5, 4.0, 3.0, 26.0])]
}

pub fn rows() -> Vec<Row> {
    // On both sides of zero, and of where the asymptotic series take over.
    let gamma_points = || values([-1.5, 0.5, 3.0, 20.0]);
    vec![
        unary!(exp / exp_, reals()).unary(f64::exp).complex_elementwise(|z| z[0].exp()),
        unary!(exp2 / exp2_, reals()).unary(f64::exp2).complex_elementwise(|z| z[0].exp2()),
        unary!(expm1 / expm1_, reals()).unary(f64::exp_m1).complex_elementwise(|z| z[0].exp() - 1.0),
        unary!(log / log_, positive([2, 3])).unary(f64::ln).complex_elementwise(|z| z[0].ln()),
        unary!(log2 / log2_, positive([2, 3])).unary(f64::log2).complex_elementwise(|z| z[0].log2()),
        unary!(log10 / log10_, positive([2, 3])).unary(f64::log10).complex_elementwise(|z| z[0].log10()),
        unary!(log1p / log1p_, near_zero()).unary(f64::ln_1p).complex_elementwise(|z| (z[0] + 1.0).ln()),
        binary!(logaddexp / logaddexp_).identity(|t, y| Ok((y[0].exp()?, t[0].exp()?.add(t[1].exp()?)?))).complex(),
        binary!(xlogy / xlogy_, [reals(), positive([3])]).binary(|a, b| a * b.ln()),
        binary!(logaddexp2 / logaddexp2_).binary(|a, b| (a.exp2() + b.exp2()).log2()),
        binary!(xlog1py / xlog1py_, [reals(), positive([3])]).binary(|a, b| a * b.ln_1p()),
        unary!(entr / entr_, positive([2, 3])).unary(|x| -x * x.ln()),
        binary!(ldexp / ldexp_).binary(|a, b| a * b.exp2()).complex_elementwise(|z| z[0] * z[1].exp2()),
        row("frexp", [values([-0.3, 1.7, 12.0])], |t| t[0].frexp())
            .expect([-0.6, 0.85, 0.75])
            .expect([-1, 1, 4])
            .any_shape(),
        binary!(nextafter / nextafter_).binary(|a, b| if b > a { a.next_up() } else { a.next_down() }).tolerance(2.0),
        unary!(sin / sin_, reals()).unary(f64::sin).complex_elementwise(|z| z[0].sin()),
        unary!(cos / cos_, reals()).unary(f64::cos).complex_elementwise(|z| z[0].cos()),
        unary!(tan / tan_, near_zero()).unary(f64::tan).complex_elementwise(|z| z[0].tan()),
        unary!(asin / asin_, near_zero()).unary(f64::asin).complex_elementwise(|z| z[0].asin()),
        unary!(acos / acos_, near_zero()).unary(f64::acos).complex_elementwise(|z| z[0].acos()),
        unary!(atan / atan_, reals()).unary(f64::atan).complex_elementwise(|z| z[0].atan()),
        unary!(sinh / sinh_, reals()).unary(f64::sinh).complex_elementwise(|z| z[0].sinh()),
        unary!(cosh / cosh_, reals()).unary(f64::cosh).complex_elementwise(|z| z[0].cosh()),
        unary!(tanh / tanh_, reals()).unary(f64::tanh).complex_elementwise(|z| z[0].tanh()),
        unary!(asinh / asinh_, reals()).unary(f64::asinh).complex_elementwise(|z| z[0].asinh()),
        unary!(acosh / acosh_, within([2, 3], 1.2..3.0)).unary(f64::acosh).complex_elementwise(|z| z[0].acosh()),
        unary!(atanh / atanh_, near_zero()).unary(f64::atanh).complex_elementwise(|z| z[0].atanh()),
        binary!(atan2 / atan2_).binary(f64::atan2),
        binary!(hypot / hypot_).binary(f64::hypot),
        unary!(deg2rad / deg2rad_, reals()).unary(f64::to_radians),
        unary!(rad2deg / rad2deg_, reals()).unary(f64::to_degrees),
        unary!(sinc / sinc_, values([-1.3, -0.02, 0.0, 0.04, 2.5]))
            .unary(|x| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }),
        unary!(sinc / sinc_, reals()).complex_elementwise(|z| (PI * z[0]).sin() / (PI * z[0])),
        unary!(erf / erf_, reals()).unary(erf),
        unary!(erfc / erfc_, reals()).unary(|x| 1.0 - erf(x)),
        unary!(erfinv / erfinv_, near_zero()).identity(|t, y| Ok((y[0].erf()?, t[0].clone()))),
        unary!(lgamma / lgamma_, gamma_points()).expect([0.86005, 0.57236, 2f64.ln(), 39.33988]),
        unary!(digamma / digamma_, gamma_points()).expect([0.70316, -1.96351, 0.92278, 2.97052]),
        unary!(polygamma / polygamma_(1), gamma_points()).expect([9.37925, 4.93480, 0.39493, 0.05127]),
        unary!(mvlgamma / mvlgamma_(2), within([2, 3], 1.0..4.0))
            .twin(|t| t[0].lgamma()?.add(t[0].sub(0.5)?.lgamma()?)?.add(0.5 * PI.ln())),
        unary!(erfcx / erfcx_, near_zero()).unary(|x| (x * x).exp() * (1.0 - erf(x))),
        unary!(ndtr / ndtr_, reals()).unary(ndtr),
        unary!(log_ndtr / log_ndtr_, reals()).unary(|x| ndtr(x).ln()),
        unary!(ndtri / ndtri_, within([2, 3], 0.1..0.9)).identity(|t, y| Ok((y[0].ndtr()?, t[0].clone()))),
        unary!(i0 / i0_, reals()).unary(|x| bessel(0.0, x)),
        unary!(i1 / i1_, reals()).unary(|x| bessel(1.0, x)),
        unary!(i0e / i0e_, values([-30.0, -0.5, 2.0, 9.0])).unary(|x| bessel(0.0, x) * (-x.abs()).exp()),
        unary!(i1e / i1e_, values([-30.0, -0.5, 2.0, 9.0])).unary(|x| bessel(1.0, x) * (-x.abs()).exp()),
        binary!(igamma / igamma_, orders_and_points()).binary(|a, x| 1.0 - poisson_below(a, x)),
        binary!(igammac / igammac_, orders_and_points()).binary(poisson_below),
        binary!(zeta / zeta_, [values([2.0, 4.0, 1.5, 2.0]).untracked(), values([1.0, 1.0, 2.0, -0.5])]).expect([
            PI * PI / 6.0,
            PI.powi(4) / 90.0,
            1.612375,
            PI * PI / 2.0 + 4.0,
        ]),
        unary!(logit / logit_, within([2, 3], 0.1..0.9)).unary(logit),
        unary!(logit_with / logit_with_(LogitOptions::new().eps(0.25)), values([-1.0, 0.1, 0.4, 0.7, 0.9]))
            .unary(|p| logit(p.clamp(0.25, 0.75))),
    ]
}
