//! Comparisons, logic, bits, and the ops that pick one of their operands.

use super::*;

/// Some pairs are equal, and some elements are zero.
fn with_ties() -> [Input; 2] {
    [values([[-1.0, 0.0, 2.0], [0.0, 3.0, 1.0]]), values([-1.0, 0.0, 1.0])]
}

/// No two are close, and each input is the greatest and the least somewhere.
fn without_ties() -> [Input; 3] {
    [values([[-2.1, 0.4, 1.9], [1.2, -0.7, 3.3]]), values([-1.0, 0.8, 2.5]), values([[0.1], [2.9]])]
}

fn pair() -> Vec<Input> {
    without_ties().into_iter().take(2).collect()
}

fn comparison(row: Row, holds: fn(f64, f64) -> bool) -> Row {
    row.binary(move |a, b| holds(a, b).into()).integers().not_differentiable()
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn infinities() -> Input {
    values([f64::NEG_INFINITY, 1.0, f64::INFINITY])
}

fn integers() -> [Input; 2] {
    [constant([[5i64, -6, 0], [127, 12, -1]]), constant([3i64, 0, 5])]
}

fn on_bits(row: Row, function: fn(i64, i64) -> i64) -> Row {
    row.binary(move |a, b| function(a as i64, b as i64) as f64).not_differentiable()
}

fn specials() -> Input {
    constant([1.5, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY])
}

fn predicate(name: &str, op: fn(&Tensor) -> Result<Tensor>, holds: fn(f64) -> bool) -> Row {
    row(name, [specials()], move |t| op(&t[0])).unary(move |x| holds(x).into()).not_differentiable().any_shape()
}

pub fn rows() -> Vec<Row> {
    vec![
        comparison(binary!(eq / eq_, with_ties()), |a, b| a == b).complex(),
        comparison(binary!(ne / ne_, with_ties()), |a, b| a != b).complex(),
        comparison(binary!(lt / lt_, with_ties()), |a, b| a < b),
        comparison(binary!(le / le_, with_ties()), |a, b| a <= b),
        comparison(binary!(gt / gt_, with_ties()), |a, b| a > b),
        comparison(binary!(ge / ge_, with_ties()), |a, b| a >= b),
        comparison(binary!(logical_and / logical_and_, with_ties()), |a, b| a != 0.0 && b != 0.0).complex(),
        comparison(binary!(logical_or / logical_or_, with_ties()), |a, b| a != 0.0 || b != 0.0).complex(),
        comparison(binary!(logical_xor / logical_xor_, with_ties()), |a, b| (a == 0.0) != (b == 0.0)).complex(),
        comparison(row("isclose", with_ties(), |t| t[0].isclose(&t[1])), |a, b| a == b).complex().any_shape(),
        comparison(
            row("isclose_with", with_ties(), |t| t[0].isclose_with(&t[1], IscloseOptions::new().rtol(0.7).atol(0.4))),
            |a, b| (a - b).abs() <= 0.4 + 0.7 * b.abs(),
        ),
        unary!(logical_not / logical_not_, values([0.0, -2.0])).expect([true, false]).integers().not_differentiable(),
        unary!(bitwise_not / bitwise_not_, constant([5i64, -1])).expect([-6, 0]).not_differentiable(),
        on_bits(binary!(bitwise_and / bitwise_and_, integers()), |a, b| a & b),
        on_bits(binary!(bitwise_or / bitwise_or_, integers()), |a, b| a | b),
        on_bits(binary!(bitwise_xor / bitwise_xor_, integers()), |a, b| a ^ b),
        on_bits(binary!(gcd / gcd_, integers()), gcd),
        on_bits(binary!(lcm / lcm_, integers()), |a, b| (a * b).abs() / gcd(a, b).max(1)),
        row("isposinf", [infinities()], |t| t[0].isposinf())
            .expect([false, false, true])
            .not_differentiable()
            .any_shape(),
        row("isneginf", [infinities()], |t| t[0].isneginf())
            .expect([true, false, false])
            .not_differentiable()
            .any_shape(),
        on_bits(binary!(bitwise_left_shift / bitwise_left_shift_, integers()), |a, b| a << b),
        on_bits(binary!(bitwise_right_shift / bitwise_right_shift_, integers()), |a, b| a >> b),
        predicate("isnan", Tensor::isnan, f64::is_nan),
        predicate("isinf", Tensor::isinf, f64::is_infinite),
        predicate("isfinite", Tensor::isfinite, f64::is_finite),
        predicate("signbit", Tensor::signbit, f64::is_sign_negative),
        unary!(nan_to_num / nan_to_num_, reals()).unary(|x| x).complex().integers(),
        unary!(nan_to_num_with / nan_to_num_with_(NanToNumOptions::new().nan(7.0).posinf(8.0).neginf(9.0)), specials())
            .expect([1.5, 0.0, 7.0, 8.0, 9.0])
            .not_differentiable(),
        binary!(maximum / maximum_, pair()).binary(f64::max).integers(),
        binary!(minimum / minimum_, pair()).binary(f64::min).integers(),
        binary!(fmax / fmax_, pair()).binary(f64::max).integers(),
        binary!(fmin / fmin_, pair()).binary(f64::min).integers(),
        binary!(clamp_min / clamp_min_, pair()).binary(f64::max).integers(),
        binary!(clamp_max / clamp_max_, pair()).binary(f64::min).integers(),
        unary!(clamp_min / clamp_min_(1), off_grid()).unary(|x| x.max(1.0)).integers(),
        unary!(clamp_max / clamp_max_(1), off_grid()).unary(|x| x.min(1.0)).integers(),
        unary!(clamp / clamp_(-1, 2), off_grid()).unary(|x| x.clamp(-1.0, 2.0)).integers(),
        row("clamp between tensors", without_ties(), |t| t[0].clamp(&t[1], &t[2]))
            .elementwise(|x| x[0].max(x[1]).min(x[2]))
            .in_place(|t| t[0].clamp_(&t[1], &t[2]))
            .integers()
            .any_shape(),
        row("max_of", without_ties(), |t| Tensor::max_of(t))
            .elementwise(|x| x[0].max(x[1]).max(x[2]))
            .integers()
            .any_shape(),
        row("min_of", without_ties(), |t| Tensor::min_of(t))
            .elementwise(|x| x[0].min(x[1]).min(x[2]))
            .integers()
            .any_shape(),
        row("where_cond", [reals(), any([3]), mask([2, 3])], |t| t[2].where_cond(&t[0], &t[1]))
            .elementwise(|x| if x[2] == 1.0 { x[0] } else { x[1] })
            .complex()
            .integers()
            .any_shape(),
        row("masked_fill", [reals(), mask([3]), values(0.5)], |t| t[0].masked_fill(&t[1], &t[2]))
            .elementwise(|x| if x[1] == 1.0 { x[2] } else { x[0] })
            .in_place(|t| t[0].masked_fill_(&t[1], &t[2]))
            .complex()
            .integers()
            .any_shape(),
    ]
}
