use super::*;

fn images(a: &ArgSampler, rank: usize) -> Tensor {
    a.spatial([2, 4], [7, 5, 3][rank - 1], rank)
}

fn kernel(a: &ArgSampler, rank: usize) -> Vec<i64> {
    a.ints(rank, 2..=3)
}

/// Sets some of the options that every sliding window has.
macro_rules! sliding {
    ($a:ident, $options:ident, $rank:expr $(, $more:ident)*) => {{
        let options = $a.maybe($options::new(), |o| o.stride($a.ints($rank, 1..=3)));
        let options = $a.maybe(options, |o| o.padding($a.ints($rank, 0..=1)));
        $(let options = $a.maybe(options, |o| o.$more($a.ints($rank, 1..=2)));)*
        options
    }};
}

/// The shape of a weight is asked for in a way that suits `groups`.
fn conv(a: &ArgSampler, rank: usize, op: fn(&Tensor, &Tensor, ConvOptions) -> Result<Tensor>) -> Result<Tensor> {
    let (x, groups) = (images(a, rank), a.one_of([1, 1, 2, 4]));
    let options = sliding!(a, ConvOptions, rank, dilation).groups(a.size(groups..=groups));
    let options = a.maybe(options, |o| a.maybe(o, |o| o.padding(Padding::Same)));
    let weight = a.spatial([8, 4 / groups as usize], a.one_of([1, 2, 3]), rank);
    op(&x, &weight, a.maybe(options, |o| o.bias(a.of(&[8]))))
}

type Transposed = fn(&Tensor, &Tensor, ConvTransposeOptions) -> Result<Tensor>;

fn conv_transpose(a: &ArgSampler, rank: usize, op: Transposed) -> Result<Tensor> {
    let (x, groups) = (images(a, rank), a.one_of([1, 1, 2, 4]));
    let options = sliding!(a, ConvTransposeOptions, rank, dilation).groups(a.size(groups..=groups));
    let options = a.maybe(options, |o| o.output_padding(a.ints(rank, 0..=1)));
    let weight = a.spatial([4, 4 / groups as usize], a.one_of([1, 2, 3]), rank);
    op(&x, &weight, a.maybe(options, |o| o.bias(a.of(&[4]))))
}

fn max_pool(a: &ArgSampler, rank: usize) -> MaxPoolOptions {
    sliding!(a, MaxPoolOptions, rank, dilation).ceil_mode(a.flag())
}

fn avg_pool(a: &ArgSampler, rank: usize) -> AvgPoolOptions {
    let options = sliding!(a, AvgPoolOptions, rank).ceil_mode(a.flag()).count_include_pad(a.flag());
    a.maybe(options, |o| o.divisor_override(a.int(1..=3)))
}

fn interpolation(a: &ArgSampler) -> Interpolation {
    use Interpolation::*;
    a.one_of([Nearest, NearestExact, Linear, Linear, Cubic, Cubic, Area])
}

fn interpolate(a: &ArgSampler) -> InterpolateOptions {
    let options = InterpolateOptions::new().mode(interpolation(a));
    a.maybe(options, |o| o.align_corners(a.flag()).antialias(a.flag()).recompute_scale_factor(a.flag()))
}

fn grid_sample(a: &ArgSampler) -> GridSampleOptions {
    let padding = a.one_of([GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection]);
    GridSampleOptions::new().mode(interpolation(a)).padding_mode(padding).align_corners(a.flag())
}

fn pad_mode(a: &ArgSampler) -> PadOptions {
    PadOptions::new().mode(a.one_of([PadMode::Reflect, PadMode::Replicate, PadMode::Circular]))
}

fn unpool(a: &ArgSampler, rank: usize) -> MaxUnpoolOptions {
    let options = a.maybe(MaxUnpoolOptions::new().padding(a.ints(1, 0..=1)), |o| o.stride(a.ints(rank, 1..=3)));
    a.maybe(options, |o| o.output_size(a.ints(rank, 3..=5)))
}

pub fn calls() -> Vec<Call> {
    let mut calls = calls! { a =>
        max_pool1d_with | max_pool1d_with_indices_with (&images(a, 1), kernel(a, 1), max_pool(a, 1));
        max_pool2d_with | max_pool2d_with_indices_with (&images(a, 2), kernel(a, 2), max_pool(a, 2));
        max_pool3d_with | max_pool3d_with_indices_with (&images(a, 3), kernel(a, 3), max_pool(a, 3));
        max_unpool1d_with(&a.of(&[2, 2]), &a.indices(&[2, 2], 2), kernel(a, 1), unpool(a, 1));
        max_unpool2d_with(&a.of(&[2, 2, 2]), &a.indices(&[2, 2, 2], 2), kernel(a, 2), unpool(a, 2));
        max_unpool3d_with(&a.of(&[1, 2, 2, 2]), &a.indices(&[1, 2, 2, 2], 2), kernel(a, 3), unpool(a, 3));
        channel_shuffle(&a.of(&[2, 4, 3]), a.size(1..=2));
        affine_grid_with(&a.of(&[2, 2, 3]), a.ints(4, 2..=2), AffineGridOptions::new().align_corners(a.flag()));
        avg_pool1d_with(&images(a, 1), kernel(a, 1), avg_pool(a, 1));
        avg_pool2d_with(&images(a, 2), kernel(a, 2), avg_pool(a, 2));
        avg_pool3d_with(&images(a, 3), kernel(a, 3), avg_pool(a, 3));
        adaptive_avg_pool1d | adaptive_max_pool1d | adaptive_max_pool1d_with_indices (&images(a, 1), a.ints(1, 1..=9));
        adaptive_avg_pool2d | adaptive_max_pool2d | adaptive_max_pool2d_with_indices (&images(a, 2), a.ints(2, 1..=6));
        adaptive_avg_pool3d | adaptive_max_pool3d | adaptive_max_pool3d_with_indices (&images(a, 3), a.ints(3, 1..=4));
        interpolate_with(&images(a, 1), Resize::by([a.float(0.5, 2.5)]), interpolate(a));
        interpolate_with(&images(a, 2), Resize::by([a.float(0.5, 2.5), a.float(0.5, 2.5)]), interpolate(a));
        interpolate_with(&images(a, 2), a.ints(2, 1..=7), interpolate(a));
        interpolate_with(&images(a, 3), a.ints(3, 1..=4), interpolate(a));
        grid_sample_with(&images(a, 2), &a.of(&[2, 3, 6, 2]), grid_sample(a));
        grid_sample_with(&images(a, 3), &a.of(&[2, 1, 5, 1, 3]), grid_sample(a));
        pad_with(&a.any(), a.ints(a.one_of([2, 4]), -1..=2), PadOptions::new().value(a.scalar()));
        pad_with(&images(a, 2), a.ints(a.one_of([2, 4]), -2..=4), pad_mode(a));
        im2col_with(&images(a, 2), kernel(a, 2), sliding!(a, Im2colOptions, 2, dilation));
        col2im_with(&a.of(&[2, 8, 9]), a.ints(2, 4..=4), a.ints(2, 2..=2), sliding!(a, Im2colOptions, 2, dilation));
        col2im_with(&a.of(&[2, 4, 1]), a.ints(2, 1..=2), a.ints(2, 1..=2), sliding!(a, Im2colOptions, 2, dilation));
        pixel_shuffle | pixel_unshuffle (&a.of(&[3, 4, 2, 6]), a.size(1..=2));
    };
    calls.extend([
        call("conv1d_with", |a| conv(a, 1, |x, weight, options| x.conv1d_with(weight, options))),
        call("conv2d_with", |a| conv(a, 2, |x, weight, options| x.conv2d_with(weight, options))),
        call("conv3d_with", |a| conv(a, 3, |x, weight, options| x.conv3d_with(weight, options))),
        call("conv_transpose1d_with", |a| conv_transpose(a, 1, |x, weight, options| x.conv_transpose1d_with(weight, options))),
        call("conv_transpose2d_with", |a| conv_transpose(a, 2, |x, weight, options| x.conv_transpose2d_with(weight, options))),
        call("conv_transpose3d_with", |a| conv_transpose(a, 3, |x, weight, options| x.conv_transpose3d_with(weight, options))),
    ]);
    calls
}
