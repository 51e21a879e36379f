//! Convolution and its transpose.

use super::prelude::*;
use super::shape::padded;
use super::windows::{AutoPad, Axis, Windows, each, halves, sizes};

pub(super) const OPERATORS: &[Definition] =
    &[op("Conv", "x w bias?", convolution), op("ConvTranspose", "x w bias?", transposed)];

fn groups(node: &mut Attributes) -> Result<usize> {
    Ok(node.or("group", 1i64)?.max(0) as usize)
}

fn convolution(node: &mut Attributes) -> Result<Run> {
    let (windows, groups) = (Windows::read(node)?, groups(node)?);
    one(move |x| {
        let axes = windows.over(&x[0], Some(&x[1]))?;
        let shared = |axis: &Axis| axis.pads[0].min(axis.pads[1]);
        let input = padded(&x[0], &each(&axes, |axis| axis.pads.map(|pad| pad - shared(axis))), 0.into())?;
        let options = ConvOptions::new().groups(groups).padding(each(&axes, shared));
        let options = options.stride(each(&axes, |axis| axis.stride)).dilation(each(&axes, |axis| axis.dilation));
        let convolve = [Tensor::conv1d_with, Tensor::conv2d_with, Tensor::conv3d_with][axes.len() - 1];
        convolve(&input, &x[1], options.bias(x.get(2)))
    })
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
