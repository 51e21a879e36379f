//! Edge cases and refusals of statistics and of lists of positions.

use crate::support::{assert_close, assert_refused, assert_values};
use wengert::ErrorKind;
use wengert::prelude::*;

const NAN: f64 = f64::NAN;

#[test]
fn a_lane_of_nans_has_no_median_or_quantile() -> Result<()> {
    let x = Tensor::new([[NAN, NAN, NAN], [NAN, f64::NEG_INFINITY, 2.0], [5.0, NAN, NAN]]);
    assert_values(&x.nanmedian(1)?.isnan()?, [true, false, false]);
    assert_values(&x.nanmedian_dim(1)?.1.narrow(0, 1, 2)?, [1, 0]);
    assert_values(&x.nanquantile(1, 1)?.nan_to_num()?, [0.0, 2.0, 5.0]);
    assert_refused(x.nanquantile(1.5, 1), ErrorKind::Value, &["from 0 to 1"]);
    Ok(())
}

#[test]
fn a_quantile_at_or_beside_an_infinity_is_infinite() -> Result<()> {
    let (x, q) = (Tensor::new([f64::INFINITY, 1.0, 0.0]), Tensor::new([0.5, 0.75, 1.0]));
    assert_values(&x.quantile(&q, 0)?, [1.0, f64::INFINITY, f64::INFINITY]);
    assert_values(&x.nanquantile(&q, 0)?, [1.0, f64::INFINITY, f64::INFINITY]);
    Ok(())
}

#[test]
fn a_histogram_needs_a_finite_range() -> Result<()> {
    let x = Tensor::new([1.0, NAN, f64::INFINITY, 2.0]);
    assert_refused(x.histc(2), ErrorKind::Value, &["finite `range`"]);
    assert_values(&x.histc_with(2, HistcOptions::new().range(0.0..=2.0))?, [0, 2]);
    assert_values(&Tensor::new([3.0, 3.0]).histc(3)?, [0, 2, 0]);
    Ok(())
}

#[test]
fn integer_points_of_an_integral_neither_wrap_nor_round() -> Result<()> {
    let seconds = TrapezoidOptions::new().x(Tensor::new([1_700_000_000i64, 1_700_000_002]));
    assert_eq!(Tensor::new([1f32, 1.0]).trapezoid_with(0, seconds)?, Tensor::new(2f32));
    let options = TrapezoidOptions::new().x(Tensor::new([9u8, 8]));
    assert_values(&Tensor::new([200u8, 200]).trapezoid_with(0, options)?, -200);
    Ok(())
}

#[test]
fn reliability_weights_give_the_unbiased_covariance() -> Result<()> {
    let options = CovOptions::new().aweights(Tensor::new([1.0, 2.0, 1.0]));
    assert_close(&Tensor::new([0.0, 2.0, 4.0]).cov_with(options)?, &Tensor::new(3.2), 1e-12);
    let negative = CovOptions::new().fweights(Tensor::new([1, -1]));
    assert_refused(Tensor::new([0.0, 2.0]).cov_with(negative), ErrorKind::Value, &["zero or more"]);
    Ok(())
}

#[test]
fn combinations_are_all_there_or_refused_at_once() -> Result<()> {
    let x = Tensor::arange(0..7, DType::I64)?;
    for (with_replacement, count) in [(false, 35), (true, 210)] {
        let lists = x.combinations_with(4, CombinationsOptions::new().with_replacement(with_replacement))?;
        assert_eq!(lists.shape(), [count, 4]);
        assert_eq!(lists.unique_with(UniqueOptions::new().dim(0))?, lists);
        assert_values(&lists.diff(1)?.min(..)?, i64::from(!with_replacement));
    }
    assert_eq!(x.combinations(8)?.shape(), [0, 8]);
    assert_refused(Tensor::zeros([200], DType::F32)?.combinations(100), ErrorKind::Memory, &["too many"]);
    assert_refused(Tensor::new([6]).unravel_index([2, 3]), ErrorKind::Index, &["outside"]);
    Ok(())
}
