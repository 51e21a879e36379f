//! Convolution, pooling and resizing as nodes.

use super::builder::{Wire, attributes, signed};
use super::traced::Call;
use crate::proto::Attribute;
use wengert_core::backend::spatial::{Band, Slide};
use wengert_core::{Array, DType};
use wengert_ops::dispatch::OpKind;
use wengert_ops::options::Interpolation;

pub(super) fn translate<'a>(call: &Call<'a>) -> Option<Vec<Wire<'a>>> {
    let (builder, (&x, others)) = (call.builder, call.inputs.split_first()?);
    let result = match *call.kind {
        OpKind::Convolve { .. } | OpKind::MaxPool(_) if !x.dtype.is_float() => return None,
        OpKind::Convolve { transposed: false, groups, ref slides } => {
            // If the total of `Padding::Same` is odd, the extra zero goes at the end.
            let end = |slide: &Slide| slide.padding + usize::from(overhangs(slide));
            x.op_with("Conv", others, [window_attributes(slides, end), attributes![group = groups as i64]].concat())
        }
        OpKind::Convolve { transposed: true, groups, ref slides } => {
            let extra = signed(slides.iter().map(|slide| slide.input + 2 * slide.padding - covered(slide)));
            let own = attributes![group = groups as i64, output_padding = extra];
            x.op_with("ConvTranspose", others, [window_attributes(slides, |slide| slide.padding), own].concat())
        }
        OpKind::MaxPool(ref slides) => return Some(max_pool(x, slides)),
        OpKind::AveragePool { ref slides, count_padding } => {
            x.op_with("AveragePool", &[], [pool(slides), attributes![count_include_pad = count_padding]].concat())
        }
        OpKind::Resize { mode, align_corners } => {
            let (mode, mapping) = match mode {
                Interpolation::Linear => ("linear", "half_pixel"),
                Interpolation::Cubic => ("cubic", "half_pixel"),
                _ => ("nearest", "asymmetric"),
            };
            let [mode, mapping, floor] =
                [mode, if align_corners { "align_corners" } else { mapping }, "floor"].map(String::from);
            let (inputs, y) = ([Some(x), None, None, Some(builder.sizes(&call.result.shape))], builder.fresh(x.dtype));
            builder.node(
                "Resize",
                &inputs,
                &[y],
                attributes![mode = mode, coordinate_transformation_mode = mapping, nearest_mode = floor],
            );
            y
        }
        OpKind::Resample { dim, ref band } => resample(x, dim, call.shapes[0].len(), band)?,
        _ => return None,
    };
    Some(vec![result])
}

/// The length of padded input that all the kernel's positions cover together.
fn covered(slide: &Slide) -> usize {
    (slide.output - 1) * slide.stride + (slide.size - 1) * slide.dilation + 1
}

fn overhangs(slide: &Slide) -> bool {
    covered(slide) > slide.input + 2 * slide.padding
}

fn window_attributes(slides: &[Slide], end: impl Fn(&Slide) -> usize) -> Vec<Attribute> {
    let each = |number: fn(&Slide) -> usize| signed(slides.iter().map(number));
    attributes![
        kernel_shape = each(|slide| slide.size),
        strides = each(|slide| slide.stride),
        dilations = each(|slide| slide.dilation),
        pads = [each(|slide| slide.padding), signed(slides.iter().map(end))].concat(),
    ]
}

fn pool(slides: &[Slide]) -> Vec<Attribute> {
    [window_attributes(slides, |slide| slide.padding), attributes![ceil_mode = slides.iter().any(overhangs)]].concat()
}

/// The indices come from a second node, so that a model that does not use them does not compute them.
fn max_pool<'a>(x: Wire<'a>, slides: &[Slide]) -> Vec<Wire<'a>> {
    let (outputs, pixels) =
        ([x.builder.fresh(x.dtype), x.builder.fresh(DType::I64)], slides.iter().map(|slide| slide.input));
    x.builder.node("MaxPool", &[Some(x)], &outputs, pool(slides));
    let in_channel = outputs[1].op("Mod", &[outputs[1].number(pixels.product::<usize>())]);
    vec![x.op_with("MaxPool", &[], pool(slides)), in_channel.to(DType::U32)]
}

/// For each output, gathers as many inputs as the band's longest row has, and takes their weighted sum.
fn resample<'a>(x: Wire<'a>, dim: usize, rank: usize, Band { rows, weights }: &Band) -> Option<Wire<'a>> {
    let taps = rows.iter().map(|row| row.columns.len()).max().unwrap_or(0);
    let entries = rows.iter().flat_map(|row| {
        (0..taps).map(move |tap| match tap < row.columns.len() {
            true => ((row.columns.start + tap) as i64, weights[row.weights + tap] / row.divisor),
            false => (row.columns.end.saturating_sub(1) as i64, 0.0),
        })
    });
    let (sources, factors): (Vec<_>, Vec<_>) = entries.unzip();
    if taps == 1 && factors.iter().all(|&factor| factor == 1.0) {
        return Some(x.gather(dim, x.builder.ints(&sources)));
    }
    let shape = [vec![rows.len(), taps], vec![1; rank - dim - 1]].concat();
    let sources = x.builder.constant(Array::from_slice(&sources, &shape[..2]).ok()?);
    let factors = x.builder.constant(Array::from_slice(&factors, &shape).ok()?).to(x.dtype);
    Some(x.gather(dim, sources).mul(factors).reduce("ReduceSum", &[dim as i64 + 1], false))
}
