//! Convolution, its transpose, and the folding of patches into an image.

use super::prelude::*;
use super::shape::padded;
use super::windows::{AutoPad, Axis, Windows, each, halves, sizes};

pub(super) const OPERATORS: &[Definition] = &[
    op("Col2Im", "x #image_shape #block_shape", fold),
    op("Conv", "x w bias?", convolution),
    op("ConvTranspose", "x w bias?", transposed),
];

pub(super) fn groups(node: &mut Attributes) -> Result<usize> {
    Ok(node.or("group", 1i64)?.max(0) as usize)
}

fn convolution(node: &mut Attributes) -> Result<Run> {
    let (windows, groups) = (Windows::read(node)?, groups(node)?);
    one(move |x| convolve(&x[0], &x[1], x.get(2), &windows, groups))
}

pub(super) fn convolve(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    windows: &Windows,
    groups: usize,
) -> Result<Tensor> {
    let axes = windows.over(x, Some(weight))?;
    let shared = |axis: &Axis| axis.pads[0].min(axis.pads[1]);
    let input = padded(x, &each(&axes, |axis| axis.pads.map(|pad| pad - shared(axis))), 0.into())?;
    let options = ConvOptions::new().groups(groups).padding(each(&axes, shared));
    let options = options.stride(each(&axes, |axis| axis.stride)).dilation(each(&axes, |axis| axis.dilation));
    let convolve = [Tensor::conv1d_with, Tensor::conv2d_with, Tensor::conv3d_with][axes.len() - 1];
    convolve(&input, weight, options.bias(bias))
}

fn transposed(node: &mut Attributes) -> Result<Run> {
    let (windows, groups) = (Windows::read(node)?, groups(node)?);
    let (extra, shape) = (sizes(node, "output_padding", 0)?, sizes(node, "output_shape", 0)?);
    one(move |x| {
        let mut axes = windows.over(&x[0], Some(&x[1]))?;
        let rank = axes.len();
        ensure!([0, rank].contains(&extra.len()), Shape, "its output_padding does not fit {rank} spatial dims");
        ensure!([0, rank, rank + 2].contains(&shape.len()), Shape, "its output_shape does not fit {rank} spatial dims");
        // From here on, the pads are the amounts cropped from each end of the full result.
        for (dim, axis) in axes.iter_mut().enumerate() {
            let extra = extra.get(dim).copied().unwrap_or(0);
            let whole = axis.overhang(axis.input) + axis.input + extra;
            let wanted = shape.iter().rev().nth(rank - 1 - dim).copied();
            let same = matches!(windows.auto_pad, AutoPad::Same(_)).then_some(axis.input * axis.stride);
            if let Some(wanted) = wanted.or(same) {
                let cut = halves((whole - wanted).max(0), windows.auto_pad == AutoPad::Same(true));
                axis.pads = [cut[0], whole - wanted - cut[0]];
            }
            axis.pads[1] -= extra;
        }
        let options = ConvTransposeOptions::new().groups(groups);
        let options = options.stride(each(&axes, |axis| axis.stride)).dilation(each(&axes, |axis| axis.dilation));
        let convolve =
            [Tensor::conv_transpose1d_with, Tensor::conv_transpose2d_with, Tensor::conv_transpose3d_with][rank - 1];
        let surplus = |axis: &Axis| axis.pads[0] - axis.pads[1];
        if axes.iter().all(|axis| (0..axis.stride).contains(&surplus(axis))) {
            let options = options.padding(each(&axes, |axis| axis.pads[0])).output_padding(each(&axes, surplus));
            return convolve(&x[0], &x[1], options.bias(x.get(2)));
        }
        let y = padded(&convolve(&x[0], &x[1], options)?, &each(&axes, |axis| axis.pads.map(|pad| -pad)), 0.into())?;
        x.get(2).map_or(Ok(y.clone()), |bias| y.add(bias.reshape([vec![y.shape()[1]], vec![1; rank]].concat())?))
    })
}

/// Adds each element of each patch to its place in the padded image, and then crops that.
fn fold(node: &mut Attributes) -> Result<Run> {
    let windows = Windows::read(node)?;
    one(move |x| {
        let ([batch, rows, _], device) = (x[0].dims()?, x[0].device());
        let sized = |sizes: &Tensor| Tensor::zeros([vec![0, 0], sizes.to_vec::<i64>()?].concat(), DType::U8);
        let axes = windows.over(&sized(&x[1])?, Some(&sized(&x[2])?))?;
        let sizes = each(&axes, |axis| axis.input + axis.pads[0] + axis.pads[1]);
        let elements = each(&axes, |axis| axis.kernel as usize).into_iter().fold(1, usize::saturating_mul);
        ensure!(
            elements > 0 && rows % elements == 0,
            Shape,
            "its {rows} rows do not fit blocks of {elements} elements"
        );
        let image = Tensor::zeros([vec![batch as i64, (rows / elements) as i64], sizes.clone()].concat(), &x[0])?;
        // The windows of a tensor of flat places are `[steps…, kernel…]`.
        let count = sizes.iter().fold(1i64, |count, &size| count.saturating_mul(size));
        let window = |places: Tensor, (dim, axis): (usize, &Axis)| {
            let windows = places.unfold(dim, axis.extent() as usize, axis.stride as usize)?;
            windows.index(wengert_ops::s![..., ..;axis.dilation])
        };
        let places = axes
            .iter()
            .enumerate()
            .try_fold(Tensor::arange(0..count, (DType::I64, device))?.reshape(sizes)?, window)?;
        let places = places.reshape((-1, elements))?.t()?.flatten(..)?;
        let sums =
            image.flatten(2..)?.index_add(2, places, x[0].unflatten(1, [rows / elements, elements])?.flatten(2..)?)?;
        padded(&sums.reshape(image.shape())?, &each(&axes, |axis| axis.pads.map(|pad| -pad)), 0.into())
    })
}
