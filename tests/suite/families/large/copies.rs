//! Copies, sums and resampling in short or reversed runs.

use super::normal;
use crate::support::assert_close;
use wengert::prelude::*;

#[test]
fn short_rows_are_joined() -> Result<()> {
    for dtype in [DType::U8, DType::F32, DType::ComplexF64] {
        let x = normal(&[3, 1000, 21], DType::F32)?.abs()?.mul(50)?.to(dtype)?;
        let parts = [x.narrow(2, 0, 1)?, x.narrow(2, 1, 0)?, x.narrow(2, 1, 11)?.contiguous()?, x.narrow(2, 12, 9)?];
        assert_eq!(Tensor::cat(parts, 2)?, x);
    }
    Ok(())
}

#[test]
fn strided_rows_are_copied() -> Result<()> {
    for dtype in [DType::U8, DType::I16, DType::F32, DType::F64] {
        let x = Tensor::arange(0..240, dtype)?;
        for step in 2..=5 {
            let every = x.reshape([-1, step as i64])?.select(1, step - 1)?.contiguous()?;
            assert_eq!(every.to_vec::<i64>()?, Vec::from_iter((step as i64 - 1..240).step_by(step)));
        }
        assert_eq!(x.flip(0)?.to_vec::<i64>()?, Vec::from_iter((0..240).rev()));
    }
    Ok(())
}

#[test]
fn sums_over_a_short_middle_dim_and_of_squares_match_loops() -> Result<()> {
    let x = normal(&[5000, 5, 3], DType::F64)?;
    assert_close(&x.sum(1)?, &x.unbind(1)?.iter().try_fold(x.select(1, 0)?.zeros_like()?, |sum, x| sum.add(x))?, 1e-14);
    for dims in [vec![0], vec![1], vec![2], vec![0, 2], vec![0, 1, 2]] {
        assert_close(&x.vector_norm(&dims[..])?, &x.square()?.sum(&dims[..])?.sqrt()?, 1e-14);
    }
    Ok(())
}

#[test]
fn signals_are_resampled_together_as_each_alone() -> Result<()> {
    let x = normal(&[3, 7, 601], DType::F32)?.with_grad();
    let linear = |x: &Tensor| x.interpolate_with([1000], InterpolateOptions::new().mode(Interpolation::Linear));
    for resample in [linear, |x: &Tensor| x.interpolate([250]), |x: &Tensor| x.avg_pool1d(7)] {
        let alone = x.reshape([21, 1, 1, 601])?.unbind(0)?.iter().map(resample).collect::<Result<Vec<_>>>()?;
        let (together, alone) = (resample(&x)?, Tensor::cat(alone, 0)?.reshape([3, 7, -1])?);
        assert_eq!(together, alone);
        assert_eq!(grad(&together.square()?.sum(..)?, [&x])?, grad(&alone.square()?.sum(..)?, [&x])?);
    }
    Ok(())
}

#[test]
fn many_channels_are_pooled_as_each_alone() -> Result<()> {
    let x = normal(&[2, 19, 9, 8], DType::F32)?.round()?.with_grad();
    let alone = Tensor::cat(x.split(1, 1)?.iter().map(|x| x.max_pool2d(3)).collect::<Result<Vec<_>>>()?, 1)?;
    let together = x.max_pool2d(3)?;
    assert!(together == alone && together.is_contiguous());
    assert_eq!(grad(&together.sum(..)?, [&x])?, grad(&alone.sum(..)?, [&x])?);
    Ok(())
}

#[test]
fn fused_grid_sampling_is_the_composite_that_a_trace_records() -> Result<()> {
    let x = normal(&[2, 11, 5, 1, 6], DType::F64)?.with_grad();
    let edges = Tensor::new([[-1.0, 1.0, 0.0], [1.0, -3.0, 0.4], [0.5, 0.0, 9.0]]).reshape([1, 1, 1, 3, 3])?;
    let grid = Tensor::cat([normal(&[2, 3, 40, 9, 3], DType::F64)?, edges.expand([2, 3, 40, 3, 3])?], 3)?.with_grad();
    for padding in [GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection] {
        for align_corners in [false, true] {
            let options = GridSampleOptions::new().padding_mode(padding).align_corners(align_corners);
            let sample = |t: &[Tensor]| t[0].grid_sample_with(&t[1], options.clone());
            let inputs = [x.clone(), grid.clone()];
            let graph = Graph::trace(sample, [("x", &x), ("grid", &grid)])?;
            let (fused, composite) = (sample(&inputs)?, graph.call(&inputs)?[0].clone());
            assert_close(&fused, &composite, 1e-14);
            let [own, expected] = [fused, composite].map(|y| grad(&y.sin()?.sum(..)?, &inputs));
            own?.iter().zip(expected?).for_each(|(own, expected)| assert_close(own, &expected, 1e-13));
        }
    }
    Ok(())
}

#[test]
fn the_gradients_of_joined_tensors_are_contiguous_and_their_own() -> Result<()> {
    let parts = [40, 60].map(|width| normal(&[1000, width], DType::F32).unwrap().with_grad());
    let (seed, before) = (normal(&[1000, 100], DType::F32)?, normal(&[1000, 100], DType::F32)?);
    let found = grad_with([Tensor::cat(&parts, 1)?], &parts, GradOptions::new().gradients([&seed]))?;
    assert!(found.iter().all(Tensor::is_contiguous));
    found[0].mul_(2)?;
    found[1].flatten(..)?.add_(1)?;
    assert_eq!(seed, before);
    seed.zero_()?;
    assert_eq!(found, [before.narrow(1, 0, 40)?.mul(2)?, before.narrow(1, 40, 60)?.add(1)?]);
    Ok(())
}
