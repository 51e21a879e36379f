//! The histogram of a tensor.

use crate::events::Histogram;
use wengert_core::{Result, ensure};
use wengert_ops::Tensor;

const BUCKETS: usize = 64;

impl Histogram {
    /// Counts the finite elements of `values` in buckets of one width.
    pub(crate) fn of(values: &Tensor) -> Result<Self> {
        ensure!(!values.dtype().is_complex(), DType, "the values are complex; take their `abs`");
        let mut finite: Vec<f64> = values.to_vec()?;
        finite.retain(|value| value.is_finite());
        ensure!(!finite.is_empty(), Value, "none of the {} values is finite", values.numel());
        let (min, max) =
            finite.iter().fold((f64::MAX, f64::MIN), |(min, max), &value| (min.min(value), max.max(value)));
        let buckets = if min < max { BUCKETS } else { 1 };
        let width = max / buckets as f64 - min / buckets as f64;
        let mut counts = vec![0.0; buckets];
        finite.iter().for_each(|value| counts[(((value - min) / width) as usize).min(buckets - 1)] += 1.0);
        Ok(Self {
            min,
            max,
            count: finite.len() as f64,
            sum: finite.iter().sum(),
            sum_of_squares: finite.iter().map(|value| value * value).sum(),
            limits: (0..buckets).rev().map(|above| max - above as f64 * width).collect(),
            counts,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_value_is_counted_in_its_bucket() -> Result<()> {
        let histogram = Histogram::of(&Tensor::new([0.0, 0.5, 31.5, 64.0, f64::NAN, f64::INFINITY]))?;
        assert_eq!((histogram.min, histogram.max, histogram.count, histogram.sum), (0.0, 64.0, 4.0, 96.0));
        assert_eq!(
            [0, 31, 63].map(|it| (histogram.limits[it], histogram.counts[it])),
            [(1.0, 2.0), (32.0, 1.0), (64.0, 1.0)]
        );
        let constant = Histogram::of(&Tensor::new([3, 3]))?;
        assert_eq!((constant.limits, constant.counts), (vec![3.0], vec![2.0]));
        assert!(Histogram::of(&Tensor::new([f32::NAN])).is_err());
        Ok(())
    }
}
