//! The kernels that only long or vectorised inputs reach, each against a plain computation.

mod copies;
mod fourier;
mod indexing;
mod matrices;
mod products;

use crate::support::assert_close;
use wengert::prelude::*;

/// The positions of `values` in a stable order.
fn stable_order<T: PartialOrd + Copy>(values: &[T], descending: bool) -> Vec<i64> {
    let mut order = Vec::from_iter(0..values.len() as i64);
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    order.sort_by(|&a, &b| {
        let (a, b) = if descending {
            (values[b as usize], values[a as usize])
        } else {
            (values[a as usize], values[b as usize])
        };
        a.partial_cmp(&b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
    });
    order
}

#[test]
fn long_lanes_are_sorted_and_selected_stably() -> Result<()> {
    manual_seed(0);
    let (shape, floats) = ([2, 5000], Tensor::randn([2, 5000], DType::F64)?);
    let inputs = [
        floats.to(DType::F32)?,
        floats.to(DType::BF16)?,
        floats.mul(3)?.round()?.log()?,
        floats.mul(1e-13)?.add(1)?.masked_fill(&floats.gt(3)?, -1e300)?,
        Tensor::randint(-100..100, shape, DType::I8)?,
        Tensor::randint(-1_000_000..1_000_000, shape, DType::I64)?,
        Tensor::randint(i64::MIN..i64::MAX, shape, DType::I64)?,
        Tensor::arange(0..10_000, DType::I32)?.reshape(shape)?,
        Tensor::ones(shape, DType::U64)?,
        floats,
    ];
    for (x, descending) in inputs.iter().flat_map(|x| [(x, false), (x, true)]) {
        let sorted = x.argsort_with(1, SortOptions::new().descending(descending))?;
        for row in 0..2 {
            let lane = x.select(0, row)?;
            let expected = match x.dtype().is_float() {
                true => stable_order(&lane.to_vec::<f64>()?, descending),
                false => stable_order(&lane.to_vec::<i64>()?, descending),
            };
            assert_eq!(sorted.select(0, row)?.to_vec::<i64>()?, expected, "{}", x.dtype());
            for k in [1, 7, 150] {
                let (_, chosen) = x.topk_with(k, 1, TopkOptions::new().largest(descending))?;
                assert_eq!(chosen.select(0, row)?.to_vec::<i64>()?, expected[..k], "{}", x.dtype());
            }
        }
    }
    Ok(())
}

/// Checks that `function` in `f32` is within one unit in the last place of `function` in `f64`, signs of zero included.
fn assert_rounds_well(name: &str, function: impl Fn(DType) -> Result<Tensor>) -> Result<()> {
    let (single, double) = (function(DType::F32)?.to_vec::<f32>()?, function(DType::F64)?.to_vec::<f32>()?);
    for (position, (got, want)) in single.into_iter().zip(double).enumerate() {
        let is_near = got.to_bits().abs_diff(want.to_bits()) <= u32::from(want.is_finite());
        assert!(is_near || (got.is_nan() && want.is_nan()), "{name} gives {got:e}, not {want:e}, at {position}");
    }
    Ok(())
}

#[test]
fn functions_in_f32_are_within_one_unit_in_the_last_place() -> Result<()> {
    let special = [
        0.0,
        0.5,
        1.0,
        2.0,
        3.0,
        1000.0,
        1.0 + f32::EPSILON,
        1.0f32.next_down(),
        1e-45,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    let floats = |step| {
        let values = (0..=u32::MAX).step_by(step).map(f32::from_bits).chain(special).chain(special.map(|x| -x));
        Tensor::new(Vec::from_iter(values.chain((-40..40).map(|n| n as f32 * 0.173))))
    };
    macro_rules! check {
        ($x:expr, $arguments:tt: $($name:ident)*) => {$(
            assert_rounds_well(stringify!($name), |dtype| check!(@call $x.to(dtype)?, $name, $arguments))?;
        )*};
        (@call $x:expr, $name:ident, ($($other:expr)?)) => { $x.$name($($other)?) };
    }
    let (x, y) = (floats(40_009), floats(20_000_003));
    check!(x, (): log10 logit tan asin acos atan sinh cosh asinh acosh atanh erfc erfinv lgamma digamma);
    check!(x, (1): polygamma);
    let column = y.unsqueeze(1)?;
    check!(column, (&y): atan2 hypot pow);
    Ok(())
}

#[test]
fn integers_of_every_size_divide_exactly() -> Result<()> {
    let around = |power: u32| [-1, 0, 1].map(|step| (1i64 << power) + step);
    let sizes = [1, 3, 26, 31, 50, 51, 53, 62].into_iter().flat_map(around);
    let values = Vec::from_iter(sizes.flat_map(|size| [size, -size]).chain([i64::MIN, i64::MAX]));
    let (a, b) = (Tensor::new(values.clone()).unsqueeze(1)?, Tensor::new(values.clone()));
    let each = |rule: fn(i128, i128) -> i128| {
        Vec::from_iter(values.iter().flat_map(|&a| values.iter().map(move |&b| rule(a.into(), b.into()) as i64)))
    };
    assert_eq!(a.fmod(&b)?.to_vec::<i64>()?, each(|a, b| a % b));
    assert_eq!(a.remainder(&b)?.to_vec::<i64>()?, each(|a, b| (a % b + b) % b));
    assert_eq!(a.floor_divide(&b)?.to_vec::<i64>()?, each(|a, b| (a - (a % b + b) % b) / b));
    let truncating = || DivOptions::new().rounding_mode(RoundingMode::Trunc);
    assert_eq!(a.div_with(&b, truncating())?.to_vec::<i64>()?, each(|a, b| a / b));
    assert_eq!(Tensor::new([i32::MIN, 7]).div_with(-1, truncating())?, Tensor::new([i32::MIN, -7]));
    Ok(())
}

#[test]
fn softmax_over_an_inner_dim_is_that_over_the_last() -> Result<()> {
    manual_seed(0);
    let (x, g) = (Tensor::randn([3, 5, 300], DType::F64)?.mul(20)?, Tensor::randn([3, 5, 300], DType::F64)?);
    for (at, special) in [f64::NEG_INFINITY, f64::INFINITY, f64::NAN].into_iter().enumerate() {
        x.select(2, 140 * at)?.select(1, at)?.fill_(special)?;
    }
    let functions: [fn(&Tensor, i64) -> Result<Tensor>; 2] = [|x, dim| x.softmax(dim), |x, dim| x.log_softmax(dim)];
    for function in functions {
        let inner = wengert::autograd::vjp(|x| function(x, 1), &x, &g)?;
        let last = wengert::autograd::vjp(|x| function(&x.transpose(1, 2)?.contiguous()?, 2)?.transpose(1, 2), &x, &g)?;
        assert_close(&inner.0, &last.0, 1e-13);
        assert_close(&inner.1, &last.1, 1e-13);
    }
    Ok(())
}

#[test]
fn cross_entropy_over_an_inner_dim_is_that_over_the_last() -> Result<()> {
    manual_seed(0);
    let (x, classes) = (Tensor::randn([3, 5, 300], DType::F64)?.mul(20)?, Tensor::randint(0..5, [3, 300], DType::I64)?);
    classes.select(1, 270)?.fill_(-100)?;
    x.select(2, 270)?.fill_(f64::NAN)?;
    let inner = wengert::autograd::value_and_grad(|x| x.cross_entropy(&classes), &x)?;
    let last = wengert::autograd::value_and_grad(
        |x| x.transpose(1, 2)?.flatten(..=1)?.cross_entropy(&classes.flatten(..)?),
        &x,
    )?;
    assert_close(&inner.0, &last.0, 1e-13);
    assert_close(&inner.1, &last.1, 1e-13);
    Ok(())
}

#[test]
fn a_batch_of_strided_signals_is_transformed_as_each_alone() -> Result<()> {
    manual_seed(0);
    let x = Tensor::randn([3, 100, 70], DType::F32)?.index(s![.., ..;-1])?;
    let options = |dim: i64| FftOptions::new().n(128).dim(dim);
    let (whole, half) = (x.fft_with(options(1))?, x.rfft_with(options(1))?);
    assert_close(&half, &whole.narrow(1, 0, 65)?, 1e-6);
    for (batch, column) in (0..3).flat_map(|batch| (0..70).map(move |column| (batch, column))) {
        let lane = |x: &Tensor| x.select(0, batch)?.select(1, column);
        assert_close(&lane(&whole)?, &lane(&x)?.contiguous()?.fft_with(options(0))?, 1e-6);
    }
    Ok(())
}

#[test]
fn long_rows_are_scattered_in_double_precision() -> Result<()> {
    manual_seed(0);
    for (dtype, count, width) in [(DType::F32, 20_000, 40), (DType::BF16, 300, 600)] {
        let (target, rows) = (Tensor::randn([90, width], dtype)?, Tensor::randn([count, width], dtype)?);
        let index = Tensor::randint(5..80, [count], DType::I64)?;
        let exact = target.to(DType::F64)?.index_add(0, &index, &rows.to(DType::F64)?)?;
        assert_eq!(target.index_add(0, &index, &rows)?, exact.to(dtype)?);
    }
    Ok(())
}

#[test]
fn nonzero_finds_the_positions_in_long_rows() -> Result<()> {
    manual_seed(0);
    let mask = Tensor::rand([3, 200], DType::F32)?.gt(0.5)?;
    let set = (0..).zip(mask.to_vec::<bool>()?).filter(|&(_, flag)| flag);
    assert_eq!(mask.nonzero()?.to_vec::<i64>()?, Vec::from_iter(set.flat_map(|(at, _)| [at / 200, at % 200])));
    Ok(())
}

/// Normal numbers that are the same in every run.
fn normal(shape: &[usize], dtype: DType) -> Result<Tensor> {
    wengert::Generator::new(shape.iter().product::<usize>() as u64).scope(|| Tensor::randn(shape, dtype))
}

#[test]
fn many_values_are_searched_as_each_alone() -> Result<()> {
    let sorted = Tensor::cat(
        [normal(&[3, 70], DType::F32)?.round()?.sort(1)?.0, Tensor::full([3, 2], f32::NAN, DType::F32)?],
        1,
    )?;
    let values = Tensor::cat([normal(&[3, 41], DType::F32)?.mul(4)?.round()?.div(2)?, sorted.narrow(1, 60, 12)?], 1)?;
    for right in [false, true] {
        let (lanes, values) = (sorted.unsqueeze(1)?, values.unsqueeze(2)?);
        let before = if right {
            lanes.le(&values)?.logical_or(values.isnan()?)?
        } else {
            lanes.lt(&values)?.logical_or(values.isnan()?.logical_and(lanes.isnan()?.logical_not()?)?)?
        };
        let found = sorted.searchsorted_with(values.squeeze(2)?, SearchsortedOptions::new().right(right))?;
        assert_eq!(found, before.sum(2)?);
    }
    Ok(())
}

#[test]
fn integers_in_a_short_range_are_made_unique_as_floats_are() -> Result<()> {
    for (dtype, low, high) in [(DType::I64, -900, 3000), (DType::I8, -128, 128), (DType::U16, 60_000, 65_536)] {
        let x = Tensor::randint(low..high, [6000], dtype)?;
        assert_eq!(x.unique()?, x.to(DType::F64)?.unique()?.to(dtype)?);
    }
    Ok(())
}

#[test]
fn single_precision_complex_functions_agree_with_double_at_every_scale() -> Result<()> {
    let parts = [0.0, -0.0, 1e-42, -1e-30, 0.3, -2.0, 70.0, 1e20, -3e38, f32::INFINITY, f32::NAN];
    let z = Tensor::new(Vec::from_iter(parts.iter().flat_map(|&re| parts.map(|im| wengert::Complex::new(re, im)))));
    let quotients = |z: &Tensor| z.unsqueeze(1)?.div(z);
    for function in [Tensor::abs, Tensor::sgn, Tensor::reciprocal, Tensor::sqrt, Tensor::exp, quotients] {
        let single = function(&z)?;
        let double = function(&z.to(DType::ComplexF64)?)?.to(single.dtype())?;
        for (a, b) in
            single.to_vec::<wengert::Complex<f64>>()?.into_iter().zip(double.to_vec::<wengert::Complex<f64>>()?)
        {
            let near =
                |x: f64, y: f64| x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= 2e-7 * b.norm().max(1e-37);
            assert!(near(a.re, b.re) && near(a.im, b.im), "{a} against {b}");
        }
    }
    Ok(())
}
