//! Special functions in their tails, and the ops on the representation of floats at the ends of each format.

use crate::support::{assert_close, assert_refused, assert_values, leaf};
use wengert::ErrorKind;
use wengert::prelude::*;

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const INF: f64 = f64::INFINITY;

type Function = fn(&Tensor) -> Result<Tensor>;

/// The values are SciPy's.
const TAILS: &[(Function, f64, f64)] = &[
    (Tensor::erfcx, -8.0, 1.2470298161623233e+28),
    (Tensor::erfcx, 10.25, 0.054784586952954524),
    (Tensor::erfcx, 10.75, 0.052258562303717546),
    (Tensor::erfcx, 24.5, 0.02300901187477818),
    (Tensor::erfcx, 25.5, 0.022108108052519827),
    (Tensor::erfcx, 1048576.0, 5.380531154131887e-07),
    (Tensor::ndtr, -12.0, 1.776482112077653e-33),
    (Tensor::log_ndtr, -1048576.0, -549755813902.782),
    (Tensor::log_ndtr, -31.0, -484.8539636271794),
    (Tensor::log_ndtr, -14.0, -101.56303440744996),
    (Tensor::log_ndtr, 12.0, -1.776482112077653e-33),
    (Tensor::ndtri, 7.888609052210118e-31, -11.484540434973038),
    (Tensor::ndtri, 0.9999990463256836, 4.763001034267814),
    (Tensor::i0, 80.0, 2.4751784043341698e+33),
    (Tensor::i1, -80.0, -2.4596595795675403e+33),
    (Tensor::i1, 9.094947017729282e-13, 4.547473508864641e-13),
    (Tensor::i0e, 1099511627776.0, 3.8046100654743004e-07),
    (Tensor::i1e, 1099511627776.0, 3.8046100654725703e-07),
    (|x| x.igamma(1049088.0), 1048576.0, 0.691548412973706),
    (|x| x.igamma(4.0), 40.0, 3.0063477381244435e-26),
    (|x| x.igamma(9.5367431640625e-07), 0.0009765625, 0.9871086854694783),
    (|x| x.igammac(70.0), 2.0, 2.822569312495136e-29),
    (|x| x.igammac(1.0), 9.5367431640625e-07, 2.0922102782397616e-07),
    (|x| x.zeta(0.5), 1.0009765625, 1025.9648322260853),
    (|x| x.zeta(9.5367431640625e-07), 1.5, 1073741826.6123738),
    (|x| x.zeta(0.0625), 3.0, 4097.021152775181),
    (|x| x.zeta(0.75), 6.5, 6.5158215092957334),
    (|x| x.zeta(8.0), 12.0, 1.9598840180475053e-11),
    (|x| x.zeta(40.0), 20.0, 2.4071877617931635e-32),
    (|x| x.zeta(-2.25), 3.0, -61.94847488703007),
    (|x| x.zeta(1073741824.0), 2.5, 1.8947806300170894e-14),
];

#[test]
fn special_functions_are_accurate_in_their_tails() -> Result<()> {
    for (case, &(function, x, expected)) in TAILS.iter().enumerate() {
        for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-6)] {
            let found: f64 = function(&Tensor::full([1], x, dtype)?)?.item()?;
            assert!((found / expected - 1.0).abs() < tolerance, "case {case} in {dtype}: {found}, not {expected}");
        }
    }
    Ok(())
}

#[test]
fn igamma_of_a_huge_order_has_its_lower_tail() -> Result<()> {
    assert_close(&Tensor::new(1e8).igamma(1e8 - 5e4)?.mul(1e7)?, &Tensor::new(2.8546), 1e-3);
    Ok(())
}

#[test]
fn special_functions_have_their_limits() -> Result<()> {
    for dtype in [DType::F32, DType::F64] {
        let ends = Tensor::new([-INF, INF]).to(dtype)?;
        let limits: [(Function, _); 6] = [
            (Tensor::erfcx, [INF, 0.0]),
            (Tensor::ndtr, [0.0, 1.0]),
            (Tensor::log_ndtr, [-INF, 0.0]),
            (Tensor::i0, [INF, INF]),
            (Tensor::i1, [-INF, INF]),
            (Tensor::i0e, [0.0, 0.0]),
        ];
        for (function, expected) in limits {
            assert_values(&function(&ends)?, expected);
            assert!(function(&ends.mul(0)?)?.isnan()?.all(..)?.item::<bool>()?);
        }
        assert_values(
            &Tensor::new([1e30, 1.0, 2.0]).to(dtype)?.zeta(Tensor::new([1f32, 2.0, -1e15]))?,
            [1.0, INF, INF],
        );
    }
    Ok(())
}

#[test]
fn gradients_hold_where_the_plain_formula_fails() -> Result<()> {
    let x = leaf([-1e4f32, 50.0]);
    assert_close(&grad(&x.log_ndtr()?.sum(..)?, [&x])?[0], &Tensor::new([1e4f32, 0.0]), 1e-6);
    let x = leaf([50f32, 1e4]);
    let slopes = grad(&x.erfcx()?.sum(..)?, [&x])?[0].div(Tensor::new([-2.255406e-4f32, -5.641896e-9]))?;
    assert_close(&slopes, &x.ones_like()?, 1e-5);
    let end = leaf(INF);
    assert_values(&grad(&Tensor::new(2.0).igamma(&end)?, [&end])?[0], 0.0);
    let zero = leaf(0.0);
    assert_values(&grad(&zero.i1()?.add(zero.i1e()?)?, [&zero])?[0], 1.0);
    assert_refused(leaf(2.0).igamma(1), ErrorKind::Autograd, &["igamma"]);
    Ok(())
}

#[test]
fn frexp_and_ldexp_undo_each_other_over_each_whole_format() -> Result<()> {
    for dtype in FLOATS {
        let ends = Tensor::new([0.0, INF, 0.0, -INF]).to(dtype)?;
        let x = ends.nextafter(Tensor::new([1.0, 0.0, -1.0, 0.0]).to(dtype)?)?;
        let (mantissa, exponent) = x.frexp()?;
        assert!(mantissa.abs()?.to_vec::<f64>()?.iter().all(|size| (0.5..1.0).contains(size)), "{mantissa}");
        assert_eq!(mantissa.ldexp(exponent)?, x);
        assert_eq!(ends.frexp()?, (ends.clone(), Tensor::new([0; 4])));
    }
    Ok(())
}

#[test]
fn nextafter_steps_in_the_format_of_its_result() -> Result<()> {
    for (dtype, digits) in FLOATS.into_iter().zip([11, 8, 24, 53]) {
        let (one, gap) = (Tensor::ones([1], dtype)?, 0.5f64.powi(digits));
        assert_eq!(one.nextafter(2)?.item::<f64>()?, 1.0 + 2.0 * gap);
        assert_eq!(one.neg()?.nextafter(0)?.item::<f64>()?, gap - 1.0);
        assert_eq!(one.nextafter(1)?, one);
    }
    Ok(())
}

#[test]
fn gcd_and_lcm_take_the_whole_range() -> Result<()> {
    assert_eq!(Tensor::new([i64::MIN, 0]).gcd(Tensor::new([6i64, 0]))?, Tensor::new([2i64, 0]));
    assert_eq!(Tensor::new([u64::MAX]).lcm(5)?, Tensor::new([u64::MAX]));
    Ok(())
}

#[test]
fn nextafter_walks_through_every_16_bit_float() -> Result<()> {
    let halves = Tensor::new(Vec::from_iter((0..=0x7c00).map(wengert::f16::from_bits)));
    let brain_floats = Tensor::new(Vec::from_iter((0..=0x7f80).map(wengert::bf16::from_bits)));
    for all in [halves, brain_floats] {
        let (lower, upper) = (all.index(s![..-1])?, all.index(s![1..])?);
        assert_eq!((lower.nextafter(INF)?, upper.nextafter(-1)?), (upper, lower));
    }
    Ok(())
}

#[test]
fn the_vectorised_f32_kernels_agree_with_those_of_f64() -> Result<()> {
    let sizes = Tensor::logspace(-6, 1.9, 2000, DType::F32)?;
    let x = Tensor::cat([sizes.neg()?, sizes], 0)?;
    let functions: [Function; 9] = [
        Tensor::i0,
        Tensor::i0e,
        Tensor::i1,
        Tensor::i1e,
        Tensor::log_ndtr,
        |x| x.clamp_min(-9)?.erfcx(),
        |x| x.abs()?.div(128)?.ndtri(),
        |x| x.full_like(2.5)?.zeta(x.abs()?),
        |x| x.abs()?.clamp_min(1.0625)?.zeta(1.25),
    ];
    for (case, function) in functions.into_iter().enumerate() {
        let options = IscloseOptions::new().rtol(3e-7).atol(1e-37);
        assert!(function(&x)?.to(DType::F64)?.allclose_with(function(&x.to(DType::F64)?)?, options)?, "case {case}");
    }
    Ok(())
}
