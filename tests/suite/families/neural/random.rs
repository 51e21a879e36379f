//! The statistics and refusals of random ops.

use super::*;
use wengert::{Complex, Generator, rng_state};

const DRAWS: usize = 40_000;

fn blank(dtype: DType) -> Result<Tensor> {
    Tensor::zeros(DRAWS, dtype)
}

/// Asserts that the share of true `events` is within five standard errors of `p`.
#[track_caller]
fn assert_share(events: Result<Tensor>, p: f64) {
    let events = events.unwrap().to_vec::<f64>().unwrap();
    let (share, count) = (events.iter().sum::<f64>() / events.len() as f64, events.len() as f64);
    assert!((share - p).abs() <= 5.0 * (p * (1.0 - p) / count).sqrt(), "the share is {share}, expected {p}");
}

#[test]
fn uniform_numbers_fill_their_range_evenly() -> Result<()> {
    manual_seed(1);
    for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16] {
        let shifted = blank(dtype)?.uniform_(-1.0..1.0)?.to(DType::F64)?.add(1)?.div(2)?;
        for x in [Tensor::rand(DRAWS, dtype)?, blank(dtype)?.rand_like()?, shifted] {
            [0.0, 0.125, 0.5, 0.75, 1.0].into_iter().for_each(|bound| assert_share(x.lt(bound), bound));
            let low = x.lt(0.5)?;
            assert_share(low.narrow(0, 1, DRAWS - 1)?.eq(low.narrow(0, 0, DRAWS - 1)?), 0.5);
        }
    }
    Ok(())
}

#[test]
fn normal_numbers_have_the_normal_quantiles() -> Result<()> {
    manual_seed(2);
    let std = blank(DType::F64)?.uniform_(1.0..9.0)?;
    let standard = [
        Tensor::randn(DRAWS, DType::F32)?,
        blank(DType::F16)?.randn_like()?,
        blank(DType::F32)?.normal_(3.0, 2.0)?.sub(3)?.div(2)?,
        blank(DType::F32)?.add(3)?.normal(2)?.sub(3)?.div(2)?,
        Tensor::new(3.0).normal(&std)?.sub(3)?.div(&std)?,
        Tensor::randn(DRAWS, DType::ComplexF64)?.imag()?.mul(2f64.sqrt())?,
    ];
    for x in standard {
        for (bound, p) in [(-3.0, 0.00135), (-1.0, 0.15866), (0.0, 0.5), (0.5, 0.69146), (2.0, 0.97725)] {
            assert_share(x.lt(bound), p);
        }
    }
    Ok(())
}

#[test]
fn whole_numbers_are_equally_likely() -> Result<()> {
    manual_seed(3);
    for x in [Tensor::randint(-2..3, DRAWS, DType::I64)?, blank(DType::I8)?.random_(-2..3)?] {
        (-3..4).for_each(|value| assert_share(x.eq(value), if (-2..3).contains(&value) { 0.2 } else { 0.0 }));
    }
    let orders = (0..3000).map(|_| Tensor::randperm(3, DType::I64)).collect::<Result<Vec<_>>>()?;
    let orders = Tensor::stack(orders, 0)?;
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        assert_share(orders.eq(Tensor::new(order))?.all(1), 1.0 / 6.0);
    }
    Ok(())
}

#[test]
fn bernoulli_trials_succeed_with_their_probability() -> Result<()> {
    manual_seed(4);
    let p = Tensor::new([[0.0], [0.01], [0.7], [1.0]]);
    let (drawn, filled) = (p.expand([4, DRAWS])?.bernoulli()?, Tensor::zeros([4, DRAWS], DType::U8)?.bernoulli_(&p)?);
    for (row, p) in p.to_vec::<f64>()?.into_iter().enumerate() {
        assert_share(drawn.select(0, row), p);
        assert_share(filled.select(0, row), p);
        assert_share(blank(DType::Bool)?.bernoulli_(p), p);
    }
    // The first byte of a trial cannot tell these from zero and one.
    [0.002, 0.998].into_iter().for_each(|p| assert_share(blank(DType::F32).unwrap().bernoulli_(p), p));
    Ok(())
}

#[test]
fn multinomial_with_replacement_follows_the_weights_at_any_scale() -> Result<()> {
    manual_seed(5);
    let shares = [0.0, 0.1, 0.0, 0.5, 0.4, 0.0];
    let weights = Tensor::new(shares).mul(2)?.mul(Tensor::new([[1e-300], [f64::MAX]]))?;
    let drawn = weights.multinomial_with(DRAWS, MultinomialOptions::new().replacement(true))?;
    for (category, p) in shares.into_iter().enumerate() {
        (0..2).for_each(|row| assert_share(drawn.select(0, row).and_then(|row| row.eq(category)), p));
    }
    Ok(())
}

#[test]
fn multinomial_without_replacement_draws_one_after_another() -> Result<()> {
    manual_seed(6);
    let shares = [0.1, 0.0, 0.6, 0.3];
    let drawn = Tensor::new(shares).to(DType::F32)?.expand([DRAWS, 4])?.multinomial(2)?;
    for (first, second) in (0..4).flat_map(|first| (0..4).map(move |second| (first, second))) {
        let p = if first == second { 0.0 } else { shares[first] * shares[second] / (1.0 - shares[first]) };
        assert_share(drawn.eq(Tensor::new([first as i64, second as i64]))?.all(1), p);
    }
    Ok(())
}

#[test]
fn dropout_drops_its_share_and_keeps_the_mean() -> Result<()> {
    manual_seed(7);
    let channels = [
        ones(&[200, 100, 1]).dropout(0.75)?,
        ones(&[200, 100, 2]).dropout1d(0.75)?,
        ones(&[200, 100, 2, 2]).dropout2d(0.75)?,
        ones(&[200, 100, 2, 1, 2]).dropout3d(0.75)?,
    ];
    for x in channels {
        let (dropped, kept) = (x.flatten(2..)?.eq(0)?.all(2)?, x.flatten(2..)?.eq(4)?.all(2)?);
        assert_share(dropped.logical_or(kept), 1.0);
        assert_share(Ok(dropped), 0.75);
    }
    assert_eq!((ones(&[3]).dropout(0.0)?, ones(&[3]).dropout(1.0)?), (ones(&[3]), Tensor::new([0.0; 3])));
    Ok(())
}

#[test]
fn a_generator_has_a_stream_of_its_own() -> Result<()> {
    let draw = || ones(&[50]).multinomial(50);
    manual_seed(8);
    let (expected, state) = ([draw()?, draw()?], rng_state());
    assert_ne!(expected[0], expected[1]);
    let generator = Generator::new(8);
    assert_eq!([generator.scope(draw)?, generator.scope(draw)?], expected);
    assert_eq!(rng_state(), state);
    Ok(())
}

#[test]
fn a_refused_draw_changes_neither_its_target_nor_the_generator() {
    let (x, state) = (ones(&[2]), rng_state());
    for bad in [-0.5, f64::NAN] {
        let tensor = Tensor::new([0.5, bad]);
        assert_refused(tensor.bernoulli(), ErrorKind::Value, &["between 0 and 1"]);
        assert_refused(tensor.multinomial(1), ErrorKind::Value, &["negative", "NaN"]);
        assert_refused(x.bernoulli_(bad), ErrorKind::Value, &["between 0 and 1"]);
        assert_refused(x.normal(tensor), ErrorKind::Value, &["standard deviation"]);
        assert_refused(x.normal_(0.0, bad), ErrorKind::Value, &["standard deviation"]);
        assert_refused(x.dropout_(bad), ErrorKind::Value, &["between 0 and 1"]);
    }
    assert_refused(x.normal(Complex::new(1.0, 1.0)), ErrorKind::DType, &["real"]);
    assert_refused(x.bernoulli_(ones(&[3])), ErrorKind::Shape, &["[3]"]);
    assert_refused(x.random_(3..3), ErrorKind::Value, &["empty"]);
    assert_refused(Tensor::new([0u8]).random_(0..257), ErrorKind::Value, &["256"]);
    assert_refused(x.dropout2d(0.5), ErrorKind::Shape, &["dropout2d", "3 dims"]);
    assert_refused(Tensor::new([[1.0, 0.0], [0.0, 0.0]]).multinomial(1), ErrorKind::Value, &["zero"]);
    assert_refused(Tensor::new([1.0, 0.0]).multinomial(2), ErrorKind::Value, &["replacement"]);
    assert_refused(ones(&[2, 0]).multinomial(1), ErrorKind::Shape, &["[2, 0]"]);
    assert_eq!((x, rng_state()), (ones(&[2]), state));
}

#[test]
fn whole_numbers_are_i64_by_default_and_need_a_dtype_that_holds_each() -> Result<()> {
    let cpu = Device::Cpu;
    for made in
        [Tensor::randint(0..5, 2, cpu), Tensor::randperm(3, cpu), Tensor::arange(0..3, cpu), Tensor::full(2, 7, cpu)]
    {
        assert_eq!(made?.dtype(), DType::I64);
    }
    for made in [Tensor::arange(0.0..3.0, cpu), Tensor::full(2, 7.0, cpu), Tensor::ones(2, cpu)] {
        assert_eq!(made?.dtype(), DType::F32);
    }
    assert_eq!(Tensor::randperm(2049, DType::F16)?.sort(0)?.0, Tensor::arange(0..2049, DType::F16)?);
    assert_refused(Tensor::randperm(2050, DType::F16), ErrorKind::Value, &["f16", "0..=2049", "2048"]);
    assert_refused(Tensor::randint(0..1000, 2, DType::BF16), ErrorKind::Value, &["bf16", "256"]);
    assert_refused(blank(DType::Bool)?.random_(0..3), ErrorKind::Value, &["bool", "0..=1"]);
    Ok(())
}

/// Asserts that `draws` fall below each of `points` as often as the distribution function `cdf` says.
fn assert_distributed(draws: &Tensor, points: [f64; 3], cdf: impl Fn(Tensor) -> Result<Tensor>) -> Result<()> {
    for point in points {
        assert_share(draws.le(point), cdf(Tensor::new(point))?.item()?);
    }
    Ok(())
}

#[test]
fn exponential_gamma_poisson_and_binomial_draws_follow_their_distributions() -> Result<()> {
    manual_seed(0);
    let full = |value: f64| Tensor::full(DRAWS, value, DType::F32);
    assert_distributed(&full(0.0)?.exponential_(2.0)?, [0.01, 0.5, 2.0], |x| x.mul(-2)?.expm1()?.neg())?;
    for mean in [0.2, 3.0, 500.0f64] {
        let points = [mean * 0.95, mean, mean + mean.sqrt()];
        assert_distributed(&full(mean)?.standard_gamma()?, points, |x| Tensor::new(mean).igamma(x))?;
        assert_distributed(&full(mean)?.poisson()?, points, |x| x.floor()?.add(1)?.igammac(mean))?;
    }
    let successes = full(3.0)?.binomial(Tensor::new(0.25))?;
    assert_share(successes.eq(0), 27.0 / 64.0);
    assert_share(successes.eq(3), 1.0 / 64.0);
    assert_refused(full(0.0)?.standard_gamma(), ErrorKind::Value, &["positive"]);
    assert_refused(full(f64::NAN)?.poisson(), ErrorKind::Value, &["rate"]);
    assert_refused(full(1.5)?.binomial(Tensor::new(0.5)), ErrorKind::Value, &["whole number"]);
    Ok(())
}

#[test]
fn the_gradient_of_gamma_draws_is_that_of_their_moments() -> Result<()> {
    manual_seed(0);
    for concentration in [0.3, 4.0] {
        let a = Tensor::new(concentration).with_grad();
        let draws = a.expand([DRAWS])?.standard_gamma()?;
        // The mean square is `a (a + 1)`.
        assert_close(&slope(&draws.square()?.mean(..)?, &a)?, &Tensor::new(2.0 * concentration + 1.0), 0.08);
    }
    let a = Tensor::new(2.0).with_grad();
    let first = grad_with([a.standard_gamma()?], [&a], GradOptions::new().create_graph(true))?;
    assert_refused(slope(&first[0], &a), ErrorKind::Autograd, &["second derivative"]);
    Ok(())
}

#[test]
fn hard_gumbel_draws_follow_the_softmax() -> Result<()> {
    manual_seed(0);
    let logits = Tensor::new([0.1f64, 0.6, 0.3]).log()?.expand([DRAWS, 3])?;
    let draws = logits.gumbel_softmax_with(1, GumbelSoftmaxOptions::new().hard(true).tau(3.0))?;
    assert_share(draws.select(1, 1)?.eq(1), 0.6);
    Ok(())
}
