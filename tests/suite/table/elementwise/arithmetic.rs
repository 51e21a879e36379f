//! Arithmetic, signs, rounding and the parts of complex numbers.

use super::*;
use wengert::Complex;

/// No quotient of these is near a whole number, and no divisor is zero as an integer.
fn division() -> [Input; 2] {
    [values([[7.3, -5.1, 0.9], [-3.4, 8.2, 6.5]]), values([2.1, -1.5, 4.4])]
}

fn three() -> [Input; 3] {
    [reals(), any([3]), any([2, 1])]
}

pub fn rows() -> Vec<Row> {
    let value = || AddcmulOptions::new().value(-2);
    vec![
        binary!(add / add_).binary(|a, b| a + b).complex_elementwise(|z| z[0] + z[1]).integers(),
        binary!(sub / sub_).binary(|a, b| a - b).complex_elementwise(|z| z[0] - z[1]).integers(),
        binary!(mul / mul_).binary(|a, b| a * b).complex_elementwise(|z| z[0] * z[1]).integers(),
        binary!(div / div_, division()).binary(|a, b| a / b).complex_elementwise(|z| z[0] / z[1]).integers(),
        binary!(add_with / add_with_(AddOptions::new().alpha(3))).binary(|a, b| a + 3.0 * b).complex().integers(),
        binary!(sub_with / sub_with_(AddOptions::new().alpha(3))).binary(|a, b| a - 3.0 * b).complex().integers(),
        binary!(div_with / div_with_(DivOptions::new().rounding_mode(RoundingMode::Trunc)), division())
            .binary(|a, b| (a / b).trunc())
            .integers(),
        binary!(floor_divide / floor_divide_, division()).binary(|a, b| (a / b).floor()).integers(),
        binary!(remainder / remainder_, division()).binary(|a, b| a - b * (a / b).floor()).integers(),
        binary!(fmod / fmod_, division()).binary(|a, b| a % b).integers(),
        binary!(pow / pow_, [positive([2, 3]), any([3])]).binary(f64::powf).complex_elementwise(|z| z[0].powc(z[1])),
        unary!(pow / pow_(3), reals()).unary(|x| x.powi(3)).complex().integers(),
        unary!(pow / pow_(-1.5), positive([2, 3])).unary(|x| x.powf(-1.5)).complex(),
        row("addcmul", three(), |t| t[0].addcmul(&t[1], &t[2]))
            .complex_elementwise(|z| z[0] + z[1] * z[2])
            .in_place(|t| t[0].addcmul_(&t[1], &t[2]))
            .integers()
            .any_shape(),
        row("addcmul_with", three(), move |t| t[0].addcmul_with(&t[1], &t[2], value()))
            .elementwise(|x| x[0] - 2.0 * x[1] * x[2])
            .in_place(move |t| t[0].addcmul_with_(&t[1], &t[2], value()))
            .integers(),
        row("addcdiv", three(), |t| t[0].addcdiv(&t[1], &t[2]))
            .complex_elementwise(|z| z[0] + z[1] / z[2])
            .in_place(|t| t[0].addcdiv_(&t[1], &t[2]))
            .any_shape(),
        row("addcdiv_with", three(), move |t| t[0].addcdiv_with(&t[1], &t[2], value()))
            .elementwise(|x| x[0] - 2.0 * x[1] / x[2])
            .in_place(move |t| t[0].addcdiv_with_(&t[1], &t[2], value())),
        row("lerp", [reals(), any([3]), values([[0.3], [1.2]])], |t| t[0].lerp(&t[1], &t[2]))
            .elementwise(|x| x[0] + x[2] * (x[1] - x[0]))
            .complex_elementwise(|z| z[0] + z[2] * (z[1] - z[0]))
            .in_place(|t| t[0].lerp_(&t[1], &t[2]))
            .any_shape(),
        row("sum_of", three(), |t| Tensor::sum_of(t)).elementwise(|x| x.iter().sum()).complex().integers().any_shape(),
        row("mean_of", three(), |t| Tensor::mean_of(t))
            .elementwise(|x| x.iter().sum::<f64>() / 3.0)
            .complex()
            .any_shape(),
        unary!(neg / neg_, reals()).unary(|x| -x).complex_elementwise(|z| -z[0]).integers(),
        unary!(abs / abs_, reals()).unary(f64::abs).complex_elementwise(|z| z[0].norm().into()).integers(),
        unary!(sgn / sgn_, reals()).unary(f64::signum).complex_elementwise(|z| z[0] / z[0].norm()).integers(),
        unary!(sign / sign_, reals()).unary(f64::signum).integers(),
        binary!(copysign / copysign_).binary(f64::copysign),
        unary!(square / square_, reals()).unary(|x| x * x).complex_elementwise(|z| z[0] * z[0]).integers(),
        unary!(reciprocal / reciprocal_, off_grid()).unary(f64::recip).complex_elementwise(|z| z[0].inv()),
        unary!(sqrt / sqrt_, positive([2, 3])).unary(f64::sqrt).complex_elementwise(|z| z[0].sqrt()),
        unary!(rsqrt / rsqrt_, positive([2, 3])).unary(|x| x.powf(-0.5)).complex_elementwise(|z| z[0].sqrt().inv()),
        unary!(floor / floor_, off_grid()).unary(f64::floor).integers(),
        unary!(ceil / ceil_, off_grid()).unary(f64::ceil).integers(),
        unary!(trunc / trunc_, off_grid()).unary(f64::trunc).integers(),
        unary!(round / round_, off_grid()).unary(f64::round_ties_even).integers(),
        unary!(round_with / round_with_(RoundOptions::new().decimals(1)), values([1.234, -0.678])).expect([1.2, -0.7]),
        unary!(round_with / round_with_(RoundOptions::new().decimals(-1)), off_grid())
            .unary(|x| (x / 10.0).round() * 10.0),
        unary!(frac / frac_, off_grid()).unary(f64::fract),
        row("conj", [reals()], |t| t[0].conj()).unary(|x| x).complex_elementwise(|z| z[0].conj()).any_shape(),
        row("real", [reals()], |t| t[0].real()).unary(|x| x).complex_elementwise(|z| z[0].re.into()).any_shape(),
        row("imag", [reals().always_complex()], |t| t[0].imag())
            .complex_elementwise(|z| z[0].im.into())
            .without_half()
            .any_shape(),
        row("angle", [reals()], |t| t[0].angle())
            .unary(|x| 0f64.atan2(x))
            .complex_elementwise(|z| z[0].arg().into())
            .any_shape(),
        row("complex", [reals().real(), any([3]).real()], |t| t[0].complex(&t[1]))
            .complex_elementwise(|z| Complex::new(z[0].re, z[1].re))
            .without_half()
            .any_shape(),
        row("polar", [reals().real(), any([3]).real()], |t| t[0].polar(&t[1]))
            .complex_elementwise(|z| Complex::from_polar(z[0].re, z[1].re))
            .without_half()
            .any_shape(),
        row("view_as_real", [reals().always_complex()], |t| t[0].view_as_real())
            .identity(|t, y| Ok((y[0].matmul(Tensor::new([1.0, 3.0]))?, t[0].mul(Complex::new(1.0, -3.0))?.real()?)))
            .without_half()
            .any_shape(),
        row("view_as_complex", [any([3, 2])], |t| t[0].copy()?.contiguous()?.view_as_complex())
            .twin(|t| t[0].select(1, 1)?.mul(Complex::new(0.0, 1.0))?.add(t[0].select(1, 0)?))
            .without_half(),
    ]
}
