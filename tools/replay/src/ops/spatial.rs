//! Convolution, pooling, padding and resampling.

use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use crate::value::{FromValue, Value};
use wengert::Scalar;
use wengert::prelude::*;

type Sizes = Vec<i64>;

/// A method for each of one, two and three spatial dims.
type Ranks<F> = [F; 3];

/// The number of spatial dims that the op's name ends with, as in `conv2d`.
fn rank(call: &Call) -> usize {
    ["1d", "2d"].iter().position(|suffix| call.op.contains(suffix)).map_or(3, |index| index + 1)
}

impl FromValue for Padding {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Text(text) if text == "same" => Some(Self::Same),
            Value::Text(text) if text == "valid" => Some(Self::Valid),
            sizes => Sizes::from_value(sizes).map(Self::from),
        }
    }
}

fn conv(call: &mut Call) -> Result<Tensor> {
    let (x, weight) = (call.tensor("input")?, call.tensor("weight")?);
    let mut options = call.set(ConvOptions::new(), "bias", |options, bias: Tensor| options.bias(&bias))?;
    options = call.set::<_, Sizes>(options, "stride", ConvOptions::stride)?;
    options = call.set::<_, Padding>(options, "padding", ConvOptions::padding)?;
    options = call.set::<_, Sizes>(options, "dilation", ConvOptions::dilation)?;
    options = call.set(options, "groups", ConvOptions::groups)?;
    Ok([Tensor::conv1d_with, Tensor::conv2d_with, Tensor::conv3d_with][rank(call) - 1](&x, &weight, options)?)
}

fn conv_transpose(call: &mut Call) -> Result<Tensor> {
    let (x, weight) = (call.tensor("input")?, call.tensor("weight")?);
    let mut options = call.set(ConvTransposeOptions::new(), "bias", |options, bias: Tensor| options.bias(&bias))?;
    options = call.set::<_, Sizes>(options, "stride", ConvTransposeOptions::stride)?;
    options = call.set::<_, Sizes>(options, "padding", ConvTransposeOptions::padding)?;
    options = call.set::<_, Sizes>(options, "output_padding", ConvTransposeOptions::output_padding)?;
    options = call.set(options, "groups", ConvTransposeOptions::groups)?;
    options = call.set::<_, Sizes>(options, "dilation", ConvTransposeOptions::dilation)?;
    let ranks = [Tensor::conv_transpose1d_with, Tensor::conv_transpose2d_with, Tensor::conv_transpose3d_with];
    Ok(ranks[rank(call) - 1](&x, &weight, options)?)
}

/// The first three arguments of a pool. A missing or empty stride is the size of the kernel.
fn pool_arguments(call: &mut Call) -> Result<(Tensor, Sizes, Sizes)> {
    let (x, kernel) = (call.tensor("input")?, call.get::<Sizes>("kernel_size")?);
    let stride = call.opt::<Sizes>("stride")?.filter(|stride| !stride.is_empty()).unwrap_or_else(|| kernel.clone());
    Ok((x, kernel, stride))
}

/// The maxima, with their indices if the next argument asks for them.
fn maxima(call: &mut Call, both: wengert::Result<(Tensor, Tensor)>) -> Result {
    Ok(if call.or("return_indices", false)? { both?.into() } else { both?.0.into() })
}

fn max_pool(call: &mut Call) -> Result {
    let (x, kernel, stride) = pool_arguments(call)?;
    let mut options = call.set::<_, Sizes>(MaxPoolOptions::new().stride(stride), "padding", MaxPoolOptions::padding)?;
    options = call.set::<_, Sizes>(options, "dilation", MaxPoolOptions::dilation)?;
    options = call.set(options, "ceil_mode", MaxPoolOptions::ceil_mode)?;
    let ranks = [
        Tensor::max_pool1d_with_indices_with,
        Tensor::max_pool2d_with_indices_with,
        Tensor::max_pool3d_with_indices_with,
    ];
    maxima(call, ranks[rank(call) - 1](&x, kernel, options))
}

fn max_unpool(call: &mut Call) -> Result<Tensor> {
    let (x, indices, kernel) = (call.tensor("input")?, call.tensor("indices")?, call.get::<Sizes>("kernel_size")?);
    let options = options!(call, MaxUnpoolOptions: stride: Sizes, padding: Sizes, output_size: Sizes);
    let ranks = [Tensor::max_unpool1d_with, Tensor::max_unpool2d_with, Tensor::max_unpool3d_with];
    Ok(ranks[rank(call) - 1](&x, indices, kernel, options)?)
}

fn avg_pool(call: &mut Call) -> Result<Tensor> {
    let (x, kernel, stride) = pool_arguments(call)?;
    let mut options = call.set::<_, Sizes>(AvgPoolOptions::new().stride(stride), "padding", AvgPoolOptions::padding)?;
    options = call.set(options, "ceil_mode", AvgPoolOptions::ceil_mode)?;
    options = call.set(options, "count_include_pad", AvgPoolOptions::count_include_pad)?;
    options = call.set(options, "divisor_override", |options, divisor: i64| options.divisor_override(divisor))?;
    let ranks = [Tensor::avg_pool1d_with, Tensor::avg_pool2d_with, Tensor::avg_pool3d_with];
    Ok(ranks[rank(call) - 1](&x, kernel, options)?)
}

/// Calls the adaptive pool of the op's rank. A null size is that of the input.
fn adaptive<R>(call: &mut Call, ranks: Ranks<fn(&Tensor, Sizes) -> R>) -> Result<R> {
    let (x, sizes) = (call.tensor("input")?, call.get::<Vec<Value>>("output_size")?);
    let size = |(dim, size)| match size {
        Value::Null => Ok(x.size(dim as i64 - rank(call) as i64)? as i64),
        size => i64::from_value(size).ok_or_else(|| call.refuse("a size is an integer")),
    };
    let sizes = sizes.into_iter().enumerate().map(size).collect::<Result<_>>()?;
    Ok(ranks[rank(call) - 1](&x, sizes))
}

fn adaptive_max_pool(call: &mut Call) -> Result {
    let ranks = [
        Tensor::adaptive_max_pool1d_with_indices,
        Tensor::adaptive_max_pool2d_with_indices,
        Tensor::adaptive_max_pool3d_with_indices,
    ];
    adaptive(call, ranks).and_then(|both| maxima(call, both))
}

fn pad(call: &mut Call) -> Result<Tensor> {
    use PadMode::*;
    let (x, amounts) = (call.tensor("input")?, call.get::<Sizes>("pad")?);
    let modes = [("constant", Constant), ("reflect", Reflect), ("replicate", Replicate), ("circular", Circular)];
    let options = PadOptions::new().mode(call.choice("mode", &modes)?.unwrap_or(Constant));
    Ok(x.pad_with(amounts, call.set::<_, Scalar>(options, "value", PadOptions::value)?)?)
}

fn interpolation(call: &mut Call) -> Result<Option<Interpolation>> {
    use Interpolation::*;
    let blends = [("linear", Linear), ("bilinear", Linear), ("trilinear", Linear), ("bicubic", Cubic)];
    call.choice(
        "mode",
        &[&blends[..], &[("nearest", Nearest), ("nearest-exact", NearestExact), ("area", Area)]].concat(),
    )
}

fn interpolate(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("input")?;
    let size = match (call.opt::<Sizes>("size")?, call.opt::<Vec<f64>>("scale_factor")?) {
        (Some(size), None) => size.into(),
        (None, Some(factors)) => Resize::by(factors),
        _ => return Err(call.refuse("it takes either a size or a scale factor")),
    };
    let mut options = InterpolateOptions::new().mode(interpolation(call)?.unwrap_or(Interpolation::Nearest));
    options = call.set(options, "align_corners", InterpolateOptions::align_corners)?;
    options = call.set(options, "recompute_scale_factor", InterpolateOptions::recompute_scale_factor)?;
    Ok(x.interpolate_with(size, call.set(options, "antialias", InterpolateOptions::antialias)?)?)
}

fn grid_sample(call: &mut Call) -> Result<Tensor> {
    use GridPadding::*;
    let (x, grid) = (call.tensor("input")?, call.tensor("grid")?);
    let options = GridSampleOptions::new().mode(interpolation(call)?.unwrap_or(Interpolation::Linear));
    let padding = call.choice("padding_mode", &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)])?;
    let options = options.padding_mode(padding.unwrap_or(Zeros));
    Ok(x.grid_sample_with(&grid, call.set(options, "align_corners", GridSampleOptions::align_corners)?)?)
}

fn im2col_options(call: &mut Call) -> Result<Im2colOptions> {
    let options = call.set::<_, Sizes>(Im2colOptions::new(), "dilation", Im2colOptions::dilation)?;
    let options = call.set::<_, Sizes>(options, "padding", Im2colOptions::padding)?;
    call.set::<_, Sizes>(options, "stride", Im2colOptions::stride)
}

family! { |call|
    "max_unpool1d" | "max_unpool2d" | "max_unpool3d" => max_unpool(call),
    "channel_shuffle" => call.tensor("input")?.channel_shuffle(call.get("groups")?),
    "conv1d" | "conv2d" | "conv3d" => conv(call),
    "conv_transpose1d" | "conv_transpose2d" | "conv_transpose3d" => conv_transpose(call),
    "max_pool1d" | "max_pool2d" | "max_pool3d" => max_pool(call),
    "avg_pool1d" | "avg_pool2d" | "avg_pool3d" => avg_pool(call),
    "adaptive_max_pool1d" | "adaptive_max_pool2d" | "adaptive_max_pool3d" => adaptive_max_pool(call),
    "adaptive_avg_pool1d" | "adaptive_avg_pool2d" | "adaptive_avg_pool3d" => {
        adaptive(call, [Tensor::adaptive_avg_pool1d, Tensor::adaptive_avg_pool2d, Tensor::adaptive_avg_pool3d])?
    },
    "pad" => pad(call),
    "interpolate" => interpolate(call),
    "grid_sample" => grid_sample(call),
    "im2col" => call.tensor("input")?.im2col_with(call.get::<Sizes>("kernel_size")?, im2col_options(call)?),
    "fold" => call.tensor("input")?.col2im_with(
        call.get::<Sizes>("output_size")?,
        call.get::<Sizes>("kernel_size")?,
        im2col_options(call)?,
    ),
    "pixel_shuffle" => call.tensor("input")?.pixel_shuffle(call.get("upscale_factor")?),
    "pixel_unshuffle" => call.tensor("input")?.pixel_unshuffle(call.get("downscale_factor")?),
}
