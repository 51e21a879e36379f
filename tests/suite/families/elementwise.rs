//! Refusals and edge behaviour of the elementwise ops.

use crate::support::{assert_close, assert_refused};
use std::f64::consts::PI;
use wengert::approx::assert_relative_eq;
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Asserts the gradient of the sum of `op` for each input, given as its values and the gradient to expect.
#[track_caller]
fn assert_gradients<const N: usize>(op: impl Fn(&[Tensor]) -> Result<Tensor>, inputs: &[([f64; N], [f64; N])]) {
    let leaves: Vec<_> = inputs.iter().map(|&(values, _)| Tensor::new(values).with_grad()).collect();
    op(&leaves).and_then(|y| y.sum(..)?.backward()).unwrap();
    for (leaf, &(_, expected)) in leaves.iter().zip(inputs) {
        assert_close(&leaf.grad().unwrap(), &Tensor::new(expected), 1e-12);
    }
}

#[test]
fn clamping_to_numbers_has_no_gradient_at_the_bounds() {
    assert_gradients(|t| t[0].clamp(1, 3), &[([1.0, 2.0, 3.0], [0.0, 1.0, 0.0])]);
    assert_gradients(|t| t[0].clamp_min(1), &[([1.0, 2.0], [0.0, 1.0])]);
    assert_gradients(|t| t[0].clamp_max(2), &[([1.0, 2.0], [1.0, 0.0])]);
}

#[test]
fn clamping_to_tensors_shares_the_gradient_of_a_tie() {
    assert_gradients(
        |t| t[0].clamp(&t[1], &t[2]),
        &[
            ([1.0, 2.0, 1.0, 0.0, 2.0, 1.0], [0.5, 0.5, 1.0, 0.0, 0.0, 0.0]),
            ([1.0, 1.0, 1.0, 1.0, 1.0, 2.0], [0.5, 0.0, 0.0, 1.0, 0.0, 0.0]),
            ([2.0, 2.0, 1.0, 1.0, 1.0, 1.0], [0.0, 0.5, 0.0, 0.0, 1.0, 1.0]),
        ],
    );
}

#[test]
fn fmax_and_fmin_pass_the_gradient_over_nan() {
    let inputs = [([1.0, NAN, 1.0, NAN], [0.5, 0.0, 1.0, 1.0]), ([1.0, 1.0, NAN, NAN], [0.5, 1.0, 0.0, 0.0])];
    assert_gradients(|t| t[0].fmax(&t[1]), &inputs);
    assert_gradients(|t| t[0].fmin(&t[1]), &inputs);
}

#[test]
fn activations_have_pytorchs_gradients_at_their_kinks() {
    assert_gradients(|t| t[0].relu6(), &[([0.0, 6.0], [0.0, 0.0])]);
    assert_gradients(|t| t[0].leaky_relu(), &[([0.0], [0.01])]);
    assert_gradients(|t| t[0].hardswish(), &[([-3.0, 3.0], [0.0, 1.0])]);
    assert_gradients(|t| t[0].softshrink(), &[([-0.5, 0.5], [0.0, 0.0])]);
    assert_gradients(|t| t[0].celu_with(EluOptions::new().alpha(3.0)), &[([0.0], [1.0])]);
}

#[test]
fn activations_have_finite_gradients_far_out() {
    let ramps: [fn(&Tensor) -> Result<Tensor>; 7] = [
        Tensor::gelu,
        |x| x.gelu_with(GeluOptions::new().approximate(GeluApproximation::Tanh)),
        Tensor::silu,
        Tensor::mish,
        Tensor::softplus,
        Tensor::selu,
        |x| x.celu_with(EluOptions::new().alpha(0.5)),
    ];
    for ramp in ramps {
        let slope = ramp(&Tensor::new(100.0)).unwrap().item::<f64>().unwrap() / 100.0;
        assert_gradients(|t| ramp(&t[0]), &[([-1e200, -1e3, 1e3, 1e200], [0.0, 0.0, slope, slope])]);
    }
}

#[test]
fn removable_singularities_have_finite_gradients() {
    let origin = [([0.0], [0.0]), ([0.0], [0.0])];
    assert_gradients(|t| t[0].hypot(&t[1]), &origin);
    assert_gradients(|t| t[0].atan2(&t[1]), &origin);
    assert_gradients(|t| t[0].xlogy(&t[1]), &origin);
    assert_gradients(|t| t[0].pow(0), &[([0.0, 1e-320, NAN], [0.0; 3])]);
    assert_gradients(|t| t[0].logaddexp(&t[1]), &[([-INF, -INF], [0.5, 0.0]), ([-INF, 0.0], [0.5, 1.0])]);
}

#[test]
fn replaced_non_finite_elements_get_no_gradient() {
    assert_gradients(|t| t[0].nan_to_num(), &[([1.0, NAN, INF, -INF], [1.0, 0.0, 0.0, 0.0])]);
}

#[test]
fn a_bool_operand_counts_as_zero_or_one_in_backward() {
    let ones = Tensor::new([true]);
    assert_gradients(|t| ones.fmod(&t[0]), &[([0.3], [-3.0])]);
    assert_gradients(|t| ones.lerp(&ones, &t[0]), &[([0.3], [0.0])]);
    assert_gradients(|t| t[0].pow(&ones), &[([0.3], [1.0])]);
}

#[test]
fn single_precision_gelu_is_accurate_in_its_tail() -> Result<()> {
    let x = Tensor::from_vec((-600..600).map(|step| step as f32 / 100.0).collect(), [1200])?;
    let exact = x.to(DType::F64)?.gelu()?.to(DType::F32)?;
    assert_relative_eq!(x.gelu()?, exact, epsilon = 0.0, max_relative = 3e-6);
    Ok(())
}

#[test]
fn base_two_is_exact_on_powers_of_two() -> Result<()> {
    let exponents = Tensor::new([-149f32, -3.0, 0.0, 29.0, 127.0]);
    assert_eq!(exponents.exp2()?, Tensor::new([1e-45, 0.125, 1.0, 536_870_912.0, 2f32.powi(127)]));
    assert_eq!(exponents.exp2()?.log2()?, exponents);
    Ok(())
}

#[test]
fn erfinv_is_accurate_at_both_ends() -> Result<()> {
    let tail = Tensor::new([2f64.powi(-52), 2f64.powi(-20), 0.25]);
    assert_relative_eq!(tail.neg()?.add(1)?.erfinv()?.erfc()?, tail, epsilon = 0.0, max_relative = 1e-13);
    let small = Tensor::new([1e-300, 1e-100, -1e-9]);
    assert_relative_eq!(small.erfinv()?.erf()?, small, epsilon = 0.0, max_relative = 1e-14);
    assert_close(&Tensor::new([1.0, -1.0, 1.5]).erfinv()?, &Tensor::new([INF, -INF, NAN]), 0.0);
    Ok(())
}

#[test]
fn the_gamma_functions_have_their_poles_and_reach_far_below_zero() -> Result<()> {
    assert_close(&Tensor::new([0.0, -0.0, -3.0, INF]).digamma()?, &Tensor::new([-INF, INF, NAN, INF]), 0.0);
    assert_close(&Tensor::new([0.0, -3.0, 0.5 - 1e15]).polygamma(1)?, &Tensor::new([INF, INF, PI * PI]), 1e-14);
    Ok(())
}

#[test]
fn rounding_to_more_or_fewer_places_than_a_float_has_stays_finite() -> Result<()> {
    let x = Tensor::new([0.0f32, 0.3, 3e38]);
    assert_eq!(x.round_with(RoundOptions::new().decimals(i32::MAX))?, x);
    assert_eq!(x.round_with(RoundOptions::new().decimals(i32::MIN))?, x.zeros_like()?);
    Ok(())
}

#[test]
fn a_count_beyond_the_width_shifts_every_bit_out() -> Result<()> {
    let (x, counts) = (Tensor::new([[3i8], [-3]]), Tensor::new([7i8, 8, 100, -1]));
    assert_eq!(x.bitwise_left_shift(&counts)?, Tensor::new([[-128i8, 0, 0, 0]; 2]));
    assert_eq!(x.bitwise_right_shift(&counts)?, Tensor::new([[0i8; 4], [-1; 4]]));
    Ok(())
}

#[test]
fn the_sign_of_zero_picks_the_side_of_a_branch_cut() -> Result<()> {
    let z = Tensor::new([Complex::new(-4.0, 0.0), Complex::new(-4.0, -0.0)]);
    assert_eq!(z.sqrt()?.imag()?, Tensor::new([2.0, -2.0]));
    for angle in [z.log()?.imag()?, z.log1p()?.imag()?, z.acosh()?.imag()?, z.angle()?] {
        assert_close(&angle, &Tensor::new([PI, -PI]), 1e-15);
    }
    Ok(())
}

#[test]
fn infinities_and_nan_are_close_only_to_themselves() -> Result<()> {
    let (a, b) = (Tensor::new([INF, INF, 1.0, NAN]), Tensor::new([INF, -INF, INF, NAN]));
    assert_eq!(a.isclose(&b)?, Tensor::new([true, false, false, false]));
    assert_eq!(a.isclose_with(&b, IscloseOptions::new().equal_nan(true))?, Tensor::new([true, false, false, true]));
    Ok(())
}

#[test]
fn dtypes_outside_an_ops_domain_are_refused() {
    let (integers, floats) = (Tensor::new([1, 2]), Tensor::new([1.0, 2.0]));
    assert_refused(integers.gelu(), ErrorKind::DType, &["gelu", "i32", "cast"]);
    assert_refused(integers.leaky_relu_(), ErrorKind::DType, &["leaky_relu_", "i32"]);
    assert_refused(floats.addcdiv(&integers, &integers), ErrorKind::DType, &["addcdiv", "i32"]);
    assert_refused(floats.bitwise_left_shift(1), ErrorKind::DType, &["f64"]);
    assert_refused(Tensor::new(Complex::new(1.0, 2.0)).sign(), ErrorKind::DType, &["sign"]);
    assert_refused(integers.log1p_(), ErrorKind::DType, &["f32", "i32"]);
    assert_refused(floats.isclose(&integers), ErrorKind::DType, &["f64", "i32"]);
    assert_refused(floats.complex(&integers), ErrorKind::DType, &["f64", "i32"]);
    assert_refused(floats.prelu(&Tensor::new(0.5f32)), ErrorKind::DType, &["f64", "f32"]);
}

#[test]
fn bad_parameters_are_refused() {
    let x = Tensor::new([[1.0, 2.0, 3.0]]);
    assert_refused(x.hardtanh_with(HardtanhOptions::new().min_val(2.0)), ErrorKind::Value, &["min_val", "max_val"]);
    assert_refused(x.softshrink_with(SoftshrinkOptions::new().lambd(-1.0)), ErrorKind::Value, &["lambd"]);
    assert_refused(x.celu_with(EluOptions::new().alpha(0.0)), ErrorKind::Value, &["alpha"]);
    assert_refused(x.isclose_with(&x, IscloseOptions::new().atol(-1.0)), ErrorKind::Value, &["atol"]);
    assert_refused(x.polygamma(usize::MAX), ErrorKind::Value, &["order"]);
    assert_refused(x.glu(-1), ErrorKind::Shape, &["even", "[1, 3]"]);
    assert_refused(x.prelu(&Tensor::new([0.1, 0.2])), ErrorKind::Shape, &["[3]", "[2]"]);
}

#[test]
fn the_atanh_of_a_huge_complex_number_is_a_quarter_turn() -> Result<()> {
    let z = Tensor::new([Complex::new(1e200, 1e200), Complex::new(f64::INFINITY, f64::NEG_INFINITY)]);
    assert_close(&z.atanh()?, &Tensor::new([Complex::new(0.0, PI / 2.0), Complex::new(0.0, -PI / 2.0)]), 1e-15);
    Ok(())
}

#[test]
fn polygamma_keeps_its_digits_just_below_zero() -> Result<()> {
    // The pole at zero, `1 / x²`, is all that shows.
    assert_relative_eq!(Tensor::new([-1e-12, -1e-17]).polygamma(1)?, Tensor::new([1e24, 1e34]), max_relative = 1e-14);
    Ok(())
}

#[test]
fn a_scalar_wider_than_64_bits_rounds_to_the_nearest_float() -> Result<()> {
    for wide in [1 << 70, i128::from(i64::MIN) - 1] {
        assert_eq!(Tensor::new(1.0).mul(wengert::Scalar::Int(wide))?, Tensor::new(wide as f64));
    }
    Ok(())
}
