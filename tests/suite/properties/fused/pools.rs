//! Max pooling.

use super::*;

#[test]
fn max_pooling_matches_the_maxima_of_unfolded_windows_at_any_number_of_channels() -> Result<()> {
    for (channels, size, stride) in [(1, 2, 2), (3, 3, 2), (6, 2, 2), (16, 3, 1), (21, 2, 3), (48, 2, 2)] {
        let fused = |t: &[Tensor]| t[0].max_pool2d_with(size, MaxPoolOptions::new().stride(stride));
        let twin = |t: &[Tensor]| t[0].unfold(2, size, stride)?.unfold(3, size, stride)?.max([4, 5]);
        let x = normal(&[3, channels, 19, 23], 0);
        let g = normal(twin(std::slice::from_ref(&x))?.shape(), 1);
        assert_twins(&fused, &twin, &[channels_last(&x)?], &g)?;
        assert_twins(&fused, &twin, &[x], &channels_last(&g)?)?;
    }
    Ok(())
}

#[test]
fn ties_and_nan_go_to_the_same_positions_in_both_orders_of_memory() -> Result<()> {
    let x = normal(&[2, 19, 5, 8, 9], 0).round()?;
    let x = x.masked_fill(&x.eq(2)?, f64::NAN)?.masked_fill(&x.lt(0)?, f64::NEG_INFINITY)?;
    let pool =
        |x: &Tensor| x.max_pool3d_with_indices_with(3, MaxPoolOptions::new().stride(2).padding(1).dilation([1, 2, 1]));
    let ((values, positions), expected) = (pool(&channels_last(&x)?)?, pool(&x)?);
    assert_eq!(difference(&values, &expected.0, 0.0), None);
    assert_eq!((positions.dtype(), positions), (DType::I64, expected.1));
    Ok(())
}

#[test]
fn a_channel_whose_positions_would_overflow_is_refused() -> Result<()> {
    let huge = normal(&[], 0).expand([1, 1, 1 << 16, 1 << 16])?;
    crate::support::assert_refused(huge.max_pool2d(2), wengert::ErrorKind::Shape, &["max_pool2d", "2^32"]);
    Ok(())
}
