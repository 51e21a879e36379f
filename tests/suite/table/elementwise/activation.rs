//! Activation functions.

use super::*;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

fn leaky(x: f64, slope: f64) -> f64 {
    if x > 0.0 { x } else { slope * x }
}

fn elu(x: f64, alpha: f64) -> f64 {
    if x > 0.0 { x } else { alpha * x.exp_m1() }
}

fn hardsigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

fn softshrink(x: f64, lambd: f64) -> f64 {
    (x.abs() - lambd).max(0.0).copysign(x)
}

pub fn rows() -> Vec<Row> {
    vec![
        unary!(relu / relu_, reals()).unary(|x| x.max(0.0)).integers(),
        unary!(relu6 / relu6_, off_grid()).unary(|x| x.clamp(0.0, 6.0)).integers(),
        unary!(leaky_relu / leaky_relu_, reals()).unary(|x| leaky(x, 0.01)),
        unary!(leaky_relu_with / leaky_relu_with_(LeakyReluOptions::new().negative_slope(-1.5)), reals())
            .unary(|x| leaky(x, -1.5)),
        row("prelu with one slope", [reals(), any([1])], |t| t[0].prelu(&t[1])).binary(leaky),
        row("prelu by channel", [any([2, 3, 2]), any([3])], |t| t[0].prelu(&t[1]))
            .twin(|t| t[0].relu()?.sub(t[0].neg()?.relu()?.mul(t[1].reshape([3, 1])?)?))
            .empty_batch(),
        unary!(hardtanh / hardtanh_, off_grid()).unary(|x| x.clamp(-1.0, 1.0)).integers(),
        unary!(hardtanh_with / hardtanh_with_(HardtanhOptions::new().min_val(-0.5).max_val(3.0)), off_grid())
            .unary(|x| x.clamp(-0.5, 3.0)),
        unary!(hardsigmoid / hardsigmoid_, off_grid()).unary(hardsigmoid),
        unary!(hardswish / hardswish_, off_grid()).unary(|x| x * hardsigmoid(x)),
        unary!(hardshrink / hardshrink_, off_grid()).unary(|x| if x.abs() > 0.5 { x } else { 0.0 }),
        unary!(hardshrink_with / hardshrink_with_(HardshrinkOptions::new().lambd(2.0)), off_grid())
            .unary(|x| if x.abs() > 2.0 { x } else { 0.0 }),
        unary!(tanhshrink / tanhshrink_, reals()).unary(|x| x - x.tanh()).complex_elementwise(|z| z[0] - z[0].tanh()),
        binary!(heaviside / heaviside_, [values([-2.0, 0.0, 3.0]).untracked(), values([4.0, 5.0, 6.0])])
            .expect([0.0, 5.0, 1.0])
            .integers(),
        unary!(softshrink / softshrink_, off_grid()).unary(|x| softshrink(x, 0.5)),
        unary!(softshrink_with / softshrink_with_(SoftshrinkOptions::new().lambd(2.0)), off_grid())
            .unary(|x| softshrink(x, 2.0)),
        unary!(threshold / threshold_(1, -9), off_grid()).unary(|x| if x > 1.0 { x } else { -9.0 }).integers(),
        unary!(sigmoid / sigmoid_, reals()).unary(sigmoid).complex_elementwise(|z| 1.0 / (1.0 + (-z[0]).exp())),
        unary!(logsigmoid / logsigmoid_, off_grid()).unary(|x| sigmoid(x).ln()),
        unary!(silu / silu_, off_grid()).unary(|x| x * sigmoid(x)).twin(|t| t[0].mul(t[0].sigmoid()?)),
        unary!(gelu / gelu_, off_grid())
            .unary(|x| 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2)))
            .twin(|t| t[0].mul(FRAC_1_SQRT_2)?.erf()?.add(1)?.mul(&t[0])?.div(2)),
        unary!(gelu_with / gelu_with_(GeluOptions::new().approximate(GeluApproximation::Tanh)), off_grid()).twin(|t| {
            t[0].pow(3)?.mul(0.044715)?.add(&t[0])?.mul(FRAC_2_PI.sqrt())?.tanh()?.add(1)?.mul(&t[0])?.div(2)
        }),
        unary!(elu / elu_, reals()).unary(|x| elu(x, 1.0)),
        unary!(elu_with / elu_with_(EluOptions::new().alpha(2.5)), reals()).unary(|x| elu(x, 2.5)),
        unary!(celu / celu_, reals()).unary(|x| elu(x, 1.0)),
        unary!(celu_with / celu_with_(EluOptions::new().alpha(2.5)), reals()).unary(|x| 2.5 * elu(x / 2.5, 1.0)),
        unary!(selu / selu_, reals()).unary(|x| 1.050700987355 * elu(x, 1.673263242354)),
        unary!(softplus / softplus_, off_grid()).unary(|x| x.exp().ln_1p()),
        unary!(softplus_with / softplus_with_(SoftplusOptions::new().beta(2.0).threshold(3.0)), off_grid())
            .unary(|x| if x > 1.5 { x } else { (2.0 * x).exp().ln_1p() / 2.0 }),
        unary!(mish / mish_, off_grid()).unary(|x| x * x.exp().ln_1p().tanh()),
        unary!(softsign / softsign_, reals())
            .complex_elementwise(|z| z[0] / (1.0 + z[0].norm()))
            .unary(|x| x / (1.0 + x.abs())),
        row("glu", [any([2, 4, 3])], |t| t[0].glu(-2))
            .twin(|t| t[0].narrow(1, 0, 2)?.div(t[0].narrow(1, 2, 2)?.neg()?.exp()?.add(1)?))
            .empty_batch(),
    ]
}
