//! Rows of convolution, pooling and resampling.

use super::*;

pub fn rows() -> Vec<Row> {
    [convolutions(), pools(), resamplings(), rearrangements(), placements()].into_iter().flatten().collect()
}

/// A view of the windows of the spatial dims, which run along as many new last dims. Each item of `steps` is a
/// window's size, its stride and its dilation.
fn windows(x: &Tensor, steps: &[[usize; 3]]) -> Result<Tensor> {
    steps.iter().zip(2..).try_fold(x.clone(), |x, (&[size, stride, dilation], dim)| {
        let spans = x.unfold(dim, (size - 1) * dilation + 1, stride)?;
        spans.unfold(-1, 1, dilation)?.squeeze(-1)
    })
}

/// The elements of each window along one last dim.
fn flat_windows(x: &Tensor, steps: &[[usize; 3]]) -> Result<Tensor> {
    windows(x, steps)?.flatten(x.ndim() as isize..)
}

/// Convolution by its definition, group by group.
fn direct(x: &Tensor, weight: &Tensor, groups: usize, steps: &[[usize; 3]]) -> Result<Tensor> {
    let (inputs, outputs) = (x.size(1)? / groups, weight.size(0)? / groups);
    let channel = |output: usize| {
        let patches = flat_windows(&x.narrow(1, output / outputs * inputs, inputs)?, steps)?.movedim(1, -2)?;
        patches.mul(weight.select(0, output)?.flatten(1..)?)?.sum([-2, -1])
    };
    Tensor::stack((0..weight.size(0)?).map(channel).collect::<Result<Vec<_>>>()?, 1)
}

/// The transposed convolution of one group with a stride of one: a full convolution with the kernel turned around.
fn full(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let kernel = &weight.shape()[2..];
    let padding: Vec<_> = kernel.iter().rev().flat_map(|size| [size - 1; 2]).collect();
    let turned = weight.transpose(0, 1)?.flip((2..weight.ndim()).collect::<Vec<_>>())?;
    direct(&x.pad(padding)?, &turned, 1, &kernel.iter().map(|&size| [size, 1, 1]).collect::<Vec<_>>())
}

fn convolutions() -> Vec<Row> {
    let same = || ConvOptions::new().padding(Padding::Same);
    let rows = vec![
        row("conv1d", [any([2, 2, 5]), any([3, 2, 2])], |t| t[0].conv1d(&t[1]))
            .twin(|t| direct(&t[0], &t[1], 1, &[[2, 1, 1]])),
        row("conv1d of one tap", [any([2, 4, 3]), any([6, 2, 1])], |t| {
            t[0].conv1d_with(&t[1], ConvOptions::new().groups(2))
        })
        .twin(|t| direct(&t[0], &t[1], 2, &[[1, 1, 1]])),
        row("conv2d with all options", [any([1, 4, 4, 4]), any([2, 2, 3, 2]), any([2])], |t| {
            let options = ConvOptions::new().stride([2, 1]).padding([1, 0]).dilation([1, 2]).groups(2);
            t[0].conv2d_with(&t[1], options.bias(&t[2]))
        })
        .twin(|t| direct(&t[0].pad([0, 0, 1, 1])?, &t[1], 2, &[[3, 2, 1], [2, 1, 2]])?.add(t[2].reshape([2, 1, 1])?)),
        row("conv2d depthwise", [any([2, 3, 3, 3]), any([3, 1, 2, 3])], move |t| {
            t[0].conv2d_with(&t[1], same().groups(3))
        })
        .twin(|t| direct(&t[0].pad([1, 1, 0, 1])?, &t[1], 3, &[[2, 1, 1], [3, 1, 1]])),
        row("conv2d depthwise with two outputs", [any([1, 2, 4, 3]), any([4, 1, 2, 2])], |t| {
            t[0].conv2d_with(&t[1], ConvOptions::new().groups(2).stride([2, 1]))
        })
        .twin(|t| direct(&t[0], &t[1], 2, &[[2, 2, 1], [2, 1, 1]])),
        row("conv3d", [any([1, 2, 2, 3, 2]), any([2, 2, 2, 2, 1])], move |t| t[0].conv3d_with(&t[1], same()))
            .twin(|t| direct(&t[0].pad([0, 0, 0, 1, 0, 1])?, &t[1], 1, &[[2, 1, 1], [2, 1, 1], [1, 1, 1]])),
        row("conv_transpose1d with options", [any([1, 2, 3]), any([2, 3, 3]), any([3])], |t| {
            t[0].conv_transpose1d_with(
                &t[1],
                ConvTransposeOptions::new().stride(2).padding(1).output_padding(1).bias(&t[2]),
            )
        })
        .twin(|t| {
            let spaced = t[0].unsqueeze(-1)?.pad([0, 1])?.flatten(2..)?;
            full(&spaced, &t[1])?.narrow(2, 1, 6)?.add(t[2].unsqueeze(1)?)
        }),
        row("conv_transpose2d", [any([1, 2, 2, 3]), any([2, 3, 2, 2])], |t| t[0].conv_transpose2d(&t[1]))
            .twin(|t| full(&t[0], &t[1])),
        row("conv_transpose3d", [any([1, 2, 2, 1, 2]), any([2, 1, 2, 2, 1])], |t| t[0].conv_transpose3d(&t[1]))
            .twin(|t| full(&t[0], &t[1])),
    ];
    rows.into_iter().map(Row::complex).collect()
}

fn pools() -> Vec<Row> {
    const PAIRS: [usize; 3] = [2, 2, 1];
    // Adaptive windows that take three elements to two.
    const OVERLAPPING: [usize; 3] = [2, 1, 1];
    let rows = vec![
        row("max_pool1d", [any([2, 2, 5])], |t| t[0].max_pool1d(2))
            .twin(|t| flat_windows(&t[0], &[PAIRS])?.max(-1))
            .integers(),
        row("max_pool2d dilated", [any([1, 2, 3, 4])], |t| {
            t[0].max_pool2d_with(2, MaxPoolOptions::new().stride(1).dilation([1, 2]))
        })
        .twin(|t| flat_windows(&t[0], &[OVERLAPPING, [2, 1, 2]])?.max(-1)),
        row("max_pool2d with indices", [values([[[[1.0, 5.0, 2.0], [7.0, 3.0, 4.0]]]])], |t| {
            t[0].max_pool2d_with_indices_with(2, MaxPoolOptions::new().ceil_mode(true))
        })
        .expect([[[[7.0, 4.0]]]])
        .expect([[[[3i64, 5]]]]),
        row("max_pool3d", [any([1, 2, 2, 2, 4])], |t| t[0].max_pool3d(2))
            .twin(|t| flat_windows(&t[0], &[PAIRS; 3])?.max(-1)),
        row("adaptive_max_pool1d with indices", [values([[[1.0, 5.0, 2.0]]])], |t| {
            t[0].adaptive_max_pool1d_with_indices(2)
        })
        .expect([[[5.0, 5.0]]])
        .expect([[[1i64, 1]]]),
        row("adaptive_max_pool2d", [any([1, 2, 3, 4])], |t| t[0].adaptive_max_pool2d(2))
            .twin(|t| flat_windows(&t[0], &[OVERLAPPING, PAIRS])?.max(-1)),
        row("adaptive_max_pool3d", [any([1, 1, 3, 3, 3])], |t| t[0].adaptive_max_pool3d(2))
            .twin(|t| flat_windows(&t[0], &[OVERLAPPING; 3])?.max(-1)),
        row("avg_pool1d without its padding", [values([[[1.0, 3.0, 5.0, 10.0]]])], |t| {
            t[0].avg_pool1d_with(3, AvgPoolOptions::new().stride(2).padding(1).ceil_mode(true).count_include_pad(false))
        })
        .expect([[[2.0, 6.0, 10.0]]]),
        row("avg_pool2d padded", [any([1, 2, 4, 3])], |t| {
            t[0].avg_pool2d_with([3, 2], AvgPoolOptions::new().stride([2, 1]).padding([1, 0]))
        })
        .twin(|t| flat_windows(&t[0].pad([0, 0, 1, 1])?, &[[3, 2, 1], OVERLAPPING])?.mean(-1)),
        row("avg_pool3d with a divisor", [any([1, 1, 2, 4, 3])], |t| {
            t[0].avg_pool3d_with(2, AvgPoolOptions::new().divisor_override(3))
        })
        .twin(|t| flat_windows(&t[0], &[PAIRS; 3])?.sum(-1)?.div(3)),
        row("adaptive_avg_pool1d", [any([2, 2, 3])], |t| t[0].adaptive_avg_pool1d(2))
            .twin(|t| flat_windows(&t[0], &[OVERLAPPING])?.mean(-1)),
        row("adaptive_avg_pool2d to one", [any([2, 2, 2, 3])], |t| t[0].adaptive_avg_pool2d(1))
            .twin(|t| t[0].avg_pool2d([2, 3])),
        row("adaptive_avg_pool3d", [any([1, 1, 3, 4, 2])], |t| t[0].adaptive_avg_pool3d([2, 2, 1]))
            .twin(|t| flat_windows(&t[0], &[OVERLAPPING, PAIRS, PAIRS])?.mean(-1)),
    ];
    rows.into_iter().map(Row::empty_batch).collect()
}

/// The grid that visits the centre of each pixel of an image of `side` by `side`.
fn centres(side: usize, dtype: DType) -> Result<Tensor> {
    let line = Tensor::arange(0..side, dtype)?.add(0.5)?.mul(2.0 / side as f64)?.sub(1)?;
    let xs = line.expand([1, side, side])?;
    Tensor::stack([&xs, &xs.transpose(1, 2)?], -1)
}

fn resamplings() -> Vec<Row> {
    let resizing = |mode| InterpolateOptions::new().mode(mode);
    let sampling = |mode, padding| GridSampleOptions::new().mode(mode).padding_mode(padding);
    let ramp = || values([[[0.0, 3.0, 9.0]]]);
    let image = || values([[[[1.0, 2.0], [3.0, 6.0]]]]);
    let mut rows = vec![
        row("interpolate nearest", [ramp()], |t| t[0].interpolate(2)).expect([[[0.0, 3.0]]]).empty_batch(),
        row("interpolate nearest exact", [ramp()], move |t| {
            t[0].interpolate_with(2, resizing(Interpolation::NearestExact))
        })
        .expect([[[0.0, 9.0]]]),
        row("interpolate area", [ramp()], move |t| t[0].interpolate_with(2, resizing(Interpolation::Area)))
            .expect([[[1.5, 6.0]]]),
        row("interpolate by a factor", [ramp()], move |t| {
            t[0].interpolate_with(Resize::by([0.5]), resizing(Interpolation::Linear))
        })
        .expect([[[1.5]]]),
        row("interpolate with aligned corners", [ramp()], move |t| {
            t[0].interpolate_with(5, resizing(Interpolation::Linear).align_corners(true))
        })
        .expect([[[0.0, 1.5, 3.0, 6.0, 9.0]]]),
        row("interpolate antialiased", [ramp()], move |t| {
            t[0].interpolate_with(1, resizing(Interpolation::Linear).antialias(true))
        })
        .expect([[[27.0 / 7.0]]]),
        row("grid_sample", [image(), values([[[[0.25, -0.25], [0.75, 0.0]]]])], |t| t[0].grid_sample(&t[1]))
            .expect([[[[2.625, 3.0]]]]),
        row("grid_sample nearest", [image(), values([[[[0.25, -0.25], [-1.5, 0.25]]]])], move |t| {
            t[0].grid_sample_with(&t[1], sampling(Interpolation::Nearest, GridPadding::Zeros))
        })
        .expect([[[[2.0, 0.0]]]]),
        row("grid_sample reflected", [any([1, 2, 2, 3, 2]), within([1, 1, 2, 1, 3], -0.9..0.9)], move |t| {
            let mirrored = t[1].neg()?.add(2)?;
            t[0].grid_sample_with(&mirrored, sampling(Interpolation::Cubic, GridPadding::Reflection))
        })
        .twin(move |t| t[0].grid_sample_with(&t[1], sampling(Interpolation::Cubic, GridPadding::Reflection)))
        .tolerance(4.0),
    ];
    for mode in [Interpolation::Linear, Interpolation::Cubic] {
        rows.push(
            row(format!("interpolate {mode:?}"), [any([1, 2, 3, 2])], move |t| {
                t[0].interpolate_with(4, resizing(mode))
            })
            .twin(move |t| t[0].grid_sample_with(&centres(4, t[0].dtype())?, sampling(mode, GridPadding::Border)))
            .empty_batch(),
        );
    }
    rows
}

fn rearrangements() -> Vec<Row> {
    let padded = |mode, expected: [f64; 6]| {
        row(format!("pad {mode:?}"), [values([[1.0, 2.0, 3.0]])], move |t| {
            t[0].pad_with([2, 1], PadOptions::new().mode(mode))
        })
        .expect([expected])
    };
    let rows = vec![
        row("pad and cut", [values([[1.0, 2.0, 3.0]])], |t| t[0].pad_with([-1, 1, 1, 0], PadOptions::new().value(7)))
            .expect([[7.0, 7.0, 7.0], [2.0, 3.0, 7.0]]),
        padded(PadMode::Reflect, [3.0, 2.0, 1.0, 2.0, 3.0, 2.0]),
        padded(PadMode::Replicate, [1.0, 1.0, 1.0, 2.0, 3.0, 3.0]),
        padded(PadMode::Circular, [2.0, 3.0, 1.0, 2.0, 3.0, 1.0]),
        row("im2col", [any([1, 2, 3, 4])], |t| {
            t[0].im2col_with(2, Im2colOptions::new().stride([2, 1]).padding([1, 0]).dilation([1, 2]))
        })
        .twin(|t| {
            let patches = windows(&t[0].pad([0, 0, 1, 1])?, &[[2, 2, 1], [2, 1, 2]])?;
            patches.permute([0, 1, 4, 5, 2, 3])?.reshape([1, 8, 4])
        }),
        row("col2im", [values([[[1.0, 2.0], [3.0, 5.0]]])], |t| t[0].col2im([1, 3], [1, 2]))
            .expect([[[[1.0, 5.0, 5.0]]]]),
        row("pixel_shuffle", [values([[[[1.0, 5.0]], [[2.0, 6.0]], [[3.0, 7.0]], [[4.0, 8.0]]]])], |t| {
            t[0].pixel_shuffle(2)
        })
        .expect([[[[1.0, 2.0, 5.0, 6.0], [3.0, 4.0, 7.0, 8.0]]]]),
        row("pixel_unshuffle", [any([1, 2, 2, 4])], |t| t[0].pixel_unshuffle(2))
            .twin(|t| t[0].im2col_with(2, Im2colOptions::new().stride(2))?.reshape([1, 8, 1, 2])),
    ];
    rows.into_iter().map(|row| row.complex().integers().empty_batch()).collect()
}

fn placements() -> Vec<Row> {
    vec![
        row("max_unpool1d", [values([[[2.0, 4.0]]]), constant([[[1, 2]]])], |t| {
            t[0].max_unpool1d_with(&t[1], 2, MaxUnpoolOptions::new().output_size(5))
        })
        .expect([[[0, 2, 4, 0, 0]]])
        .integers()
        .empty_batch(),
        row("max_unpool2d", [any([2, 2, 4, 2])], |t| {
            t[0].max_pool2d_with_indices(2).and_then(|(maxima, indices)| maxima.max_unpool2d(indices, 2))
        })
        .twin(|t| t[0].mul(t[0].eq(t[0].max_pool2d(2)?.repeat_interleave(2, 2)?)?)),
        row("max_unpool3d of one volume", [values([[[[3.0]]]]), constant([[[[1]]]])], |t| {
            t[0].max_unpool3d(&t[1], [2, 1, 1])
        })
        .expect([[[[0]], [[3]]]]),
        row("channel_shuffle", [any([2, 6, 2])], |t| t[0].channel_shuffle(2))
            .twin(|t| t[0].index_select(1, Tensor::new([0, 3, 1, 4, 2, 5])))
            .complex()
            .integers()
            .empty_batch(),
        row("affine_grid", [values([[[2.0, 0.0, 1.0], [1.0, 3.0, 0.5]]])], |t| {
            t[0].affine_grid([t[0].size(0)?, 1, 1, 2])
        })
        .expect([[[[0.0, 0.0], [2.0, 1.0]]]])
        .empty_batch(),
        row("affine_grid of a volume's corners", [any([2, 3, 4])], |t| {
            t[0].affine_grid_with([t[0].size(0)?, 1, 2, 1, 1], AffineGridOptions::new().align_corners(true))
        })
        .twin(|t| {
            Tensor::new([[0.0, 0.0, -1.0, 1.0], [0.0, 0.0, 1.0, 1.0]]).matmul(t[0].mt()?)?.reshape([2, 2, 1, 1, 3])
        }),
    ]
}
