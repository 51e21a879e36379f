//! Refusals and edge behaviour of convolution, pooling and resampling.

use crate::support::{assert_close, assert_refused};
use wengert::prelude::*;
use wengert::{ErrorKind, manual_seed};

fn ones<const N: usize>(shape: [usize; N]) -> Tensor {
    Tensor::ones(shape, DType::F32).unwrap()
}

fn gradients<const N: usize>(y: &Tensor, inputs: [&Tensor; N]) -> Result<Vec<Tensor>> {
    Ok(grad(&y.sin()?.sum(..)?, inputs)?.to_vec())
}

#[test]
fn convolutions_of_many_chunks_match_one_matrix_product() -> Result<()> {
    manual_seed(0);
    for (channels, outputs, groups) in [(12, 10, 1), (12, 6, 3), (10, 10, 10), (5, 15, 5), (2, 16, 2)] {
        let x = Tensor::randn([3, channels, 27, 26], DType::F64)?.with_grad();
        let weight = Tensor::randn([outputs, channels / groups, 3, 3], DType::F64)?.with_grad();
        let y = x.conv2d_with(&weight, ConvOptions::new().padding(1).groups(groups))?;
        let columns = x.im2col_with(3, Im2colOptions::new().padding(1))?.reshape((3, groups, -1, 27 * 26))?;
        let expected = weight.reshape((groups, outputs / groups, -1))?.matmul(&columns)?.reshape(y.shape())?;
        assert_close(&y, &expected, 1e-12);
        for (actual, expected) in gradients(&y, [&x, &weight])?.iter().zip(gradients(&expected, [&x, &weight])?) {
            assert_close(actual, &expected, 1e-12);
        }
    }
    Ok(())
}

#[test]
fn a_convolution_of_nothing_is_its_bias_and_has_zero_gradients() -> Result<()> {
    let options = ConvOptions::new().bias(Tensor::new([1f32, 2.0]));
    assert_eq!(ones([0, 3]).conv1d_with(ones([2, 0, 2]), options)?, Tensor::new([[1f32, 1.0], [2.0, 2.0]]));
    let weight = ones([2, 3, 2]).with_grad();
    let y = ones([0, 3, 5]).conv1d(&weight)?;
    assert_eq!(y.shape(), [0, 2, 4]);
    assert_eq!(gradients(&y, [&weight])?[0], weight.zeros_like()?);
    Ok(())
}

#[test]
fn output_padding_adds_nothing_to_the_gradient_of_a_single_tap() -> Result<()> {
    let (x, weight) = (Tensor::new([[[1.0, 2.0]], [[3.0, 4.0]]]), Tensor::new([[[1.0]]]).with_grad());
    let y = x.conv_transpose1d_with(&weight, ConvTransposeOptions::new().dilation(2).output_padding(1))?;
    assert_eq!(y, x.pad([0, 1])?);
    assert_eq!(grad(&y.square()?.sum(..)?, [&weight])?[0], Tensor::new([[[60.0]]]));
    Ok(())
}

#[test]
fn convolutions_name_what_does_not_fit() {
    let (x, weight, new) = (ones([1, 4, 5, 5]), ones([6, 4, 3, 3]), ConvOptions::new);
    let with = |options| x.conv2d_with(&weight, options);
    assert_refused(with(new().groups(2)), ErrorKind::Shape, &["conv2d_with", "8 channels", "has 4"]);
    assert_refused(with(new().groups(0)), ErrorKind::Shape, &["0 groups"]);
    assert_refused(with(new().stride(0)), ErrorKind::Value, &["stride"]);
    assert_refused(with(new().padding(-1)), ErrorKind::Value, &["padding"]);
    assert_refused(with(new().stride([1, 1, 1])), ErrorKind::Shape, &["stride", "2 spatial dims"]);
    assert_refused(with(new().dilation(3)), ErrorKind::Shape, &["spans 7", "has 5"]);
    assert_refused(with(new().stride(2).padding(Padding::Same)), ErrorKind::Value, &["stride of 1"]);
    assert_refused(with(new().bias(ones([4]))), ErrorKind::Shape, &["bias", "[6]"]);
    assert_refused(x.conv2d(weight.to(DType::F64).unwrap()), ErrorKind::DType, &["weight", "`to`"]);
    assert_refused(x.conv1d(&weight), ErrorKind::Shape, &["[1, 4, 5, 5]"]);
    let transposed = |options| x.conv_transpose2d_with(ones([4, 1, 3, 3]), options);
    assert_refused(transposed(ConvTransposeOptions::new().output_padding(1)), ErrorKind::Value, &["output padding"]);
    assert_refused(transposed(ConvTransposeOptions::new().padding(4)), ErrorKind::Shape, &["leaves nothing"]);
}

#[test]
fn huge_sizes_are_refused_and_huge_steps_work() -> Result<()> {
    let (x, weight) = (ones([1, 2, 4, 4]), ones([2, 2, 1, 1]));
    for huge in [1 << 50, i64::MAX] {
        let results = [
            x.conv2d_with(&weight, ConvOptions::new().padding(huge)),
            x.conv_transpose2d_with(&weight, ConvTransposeOptions::new().stride(huge)),
            x.adaptive_avg_pool2d(huge),
            x.adaptive_max_pool2d(huge),
            x.interpolate(huge),
            x.interpolate(Resize::by([huge as f64])),
            x.pad([huge, huge]),
            x.pad_with([huge, 0], PadOptions::new().mode(PadMode::Replicate)),
            x.im2col_with(1, Im2colOptions::new().padding(huge)),
        ];
        results.into_iter().for_each(|result| assert_refused(result, ErrorKind::Memory, &[]));
        assert_eq!(x.conv2d_with(&weight, ConvOptions::new().stride(huge).dilation(huge))?.shape(), [1, 2, 1, 1]);
        assert_eq!(x.max_pool2d_with(huge, MaxPoolOptions::new().ceil_mode(true))?, ones([1, 2, 1, 1]));
        assert_eq!(x.avg_pool2d_with(huge, AvgPoolOptions::new().ceil_mode(true))?, ones([1, 2, 1, 1]));
        assert_eq!(x.im2col_with(1, Im2colOptions::new().stride(huge).dilation(huge))?, ones([1, 2, 1]));
    }
    Ok(())
}

#[test]
fn the_first_tied_maximum_takes_the_gradient_and_nan_wins() -> Result<()> {
    let by_channel = Tensor::new([[[2.0, 2.0, 1.0, f64::NAN], [f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NAN, 9.0]]]);
    let channels_last = by_channel.mt()?.contiguous()?.mt()?;
    for x in [by_channel.with_grad(), channels_last.with_grad()] {
        let y = x.max_pool1d(2)?;
        assert_close(&y, &Tensor::new([[[2.0, f64::NAN], [f64::NEG_INFINITY, f64::NAN]]]), 0.0);
        assert_eq!(grad(&y.sum(..)?, [&x])?[0], Tensor::new([[[1.0, 0.0, 0.0, 1.0], [1.0, 0.0, 1.0, 0.0]]]));
    }
    Ok(())
}

#[test]
fn pools_refuse_windows_of_nothing() {
    let x = ones([1, 2]);
    assert_refused(x.max_pool1d_with(2, MaxPoolOptions::new().padding(2)), ErrorKind::Value, &["half"]);
    assert_refused(
        x.max_pool1d_with(2, MaxPoolOptions::new().padding(1).dilation(3)),
        ErrorKind::Value,
        &["only padding"],
    );
    assert_refused(x.avg_pool1d(3), ErrorKind::Shape, &["avg_pool1d", "spans 3"]);
    assert_refused(x.avg_pool1d_with(2, AvgPoolOptions::new().divisor_override(0)), ErrorKind::Value, &["zero"]);
    assert_refused(ones([1, 0]).adaptive_avg_pool1d(1), ErrorKind::Shape, &["empty"]);
}

#[test]
fn long_averages_stay_accurate() -> Result<()> {
    let by_channel = Tensor::full([1, 2, 400_000], 0.1, DType::F32)?;
    for x in [by_channel.mt()?.contiguous()?.mt()?, by_channel] {
        assert_close(&x.adaptive_avg_pool1d(2)?, &Tensor::full([1, 2, 2], 0.1, DType::F32)?, 2e-6);
    }
    Ok(())
}

#[test]
fn a_mirror_sees_past_a_cut_and_a_circle_does_not() -> Result<()> {
    let pad = |amounts, mode| Tensor::new([1, 2, 3, 4]).pad_with(amounts, PadOptions::new().mode(mode));
    assert_eq!(pad([-2, 3], PadMode::Reflect)?, Tensor::new([3, 4, 3, 2, 1]));
    assert_eq!(pad([-2, 2], PadMode::Circular)?, Tensor::new([3, 4, 3, 4]));
    assert_refused(pad([4, 0], PadMode::Reflect), ErrorKind::Shape, &["needs 5"]);
    assert_refused(pad([-2, 3], PadMode::Circular), ErrorKind::Shape, &["needs 3"]);
    assert_refused(pad([-3, -2], PadMode::Constant), ErrorKind::Shape, &["cuts more"]);
    assert_refused(Tensor::new([1]).pad([1, 1, 1]), ErrorKind::Shape, &["two amounts"]);
    Ok(())
}

#[test]
fn bytes_are_resized_with_rounding_and_saturation() -> Result<()> {
    let edge = Tensor::new([[[0u8, 255]]]);
    let resized = |mode| edge.interpolate_with(4, InterpolateOptions::new().mode(mode));
    assert_eq!(resized(Interpolation::Linear)?, Tensor::new([[[0u8, 64, 191, 255]]]));
    assert_eq!(resized(Interpolation::Cubic)?, Tensor::new([[[0u8, 58, 197, 255]]]));
    Ok(())
}

#[test]
fn resampling_refuses_options_that_do_not_apply() {
    let x = ones([1, 1, 4]);
    assert_refused(x.interpolate_with(2, InterpolateOptions::new().align_corners(true)), ErrorKind::Value, &["linear"]);
    assert_refused(x.interpolate(Resize::by([f64::NAN])), ErrorKind::Value, &["NaN"]);
    let area = GridSampleOptions::new().mode(Interpolation::Area);
    assert_refused(x.grid_sample_with(ones([1, 3, 1]), area), ErrorKind::Value, &["Area"]);
    assert_refused(x.grid_sample(ones([1, 3, 2])), ErrorKind::Shape, &["[1, 3, 2]"]);
}

#[test]
fn a_point_far_outside_the_input_reads_none_of_it() -> Result<()> {
    let x = Tensor::new([[[f64::INFINITY, f64::NAN]]]);
    assert_eq!(x.grid_sample(Tensor::new([[[-3.0], [1e300]]]))?, Tensor::new([[[0.0, 0.0]]]));
    Ok(())
}

#[test]
fn integer_convolutions_are_exact_and_wrap() -> Result<()> {
    let (odd, differences) = ((1i64 << 60) + 1, Tensor::new([[[-1i64, 1]]]));
    assert_eq!(Tensor::new([[0, odd, 2]]).conv1d(&differences)?, Tensor::new([[odd, 2 - odd]]));
    assert_eq!(Tensor::new([[odd, 2]]).conv_transpose1d(&differences)?, Tensor::new([[-odd, odd - 2, 2]]));
    assert_eq!(Tensor::new([[200u8, 100]]).conv1d(Tensor::new([[[1u8, 1]]]))?, Tensor::new([[44u8]]));
    assert_refused(Tensor::new([[true]]).conv1d(Tensor::new([[[true]]])), ErrorKind::DType, &["bool"]);
    Ok(())
}
