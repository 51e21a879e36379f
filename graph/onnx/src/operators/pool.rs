//! Pooling. Where our ops do not support a node's padding, the input is padded first.

use super::prelude::*;
use super::shape::padded;
use super::windows::{AutoPad, Axis, Windows, each, sizes};
use wengert_ops::s;

pub(super) const OPERATORS: &[Definition] = &[
    op("AveragePool", "x", average_pool),
    op("GlobalAveragePool", "x", |_| one(|x| x[0].mean(keep(spatial_dims(&x[0]))))),
    op("GlobalMaxPool", "x", |_| one(|x| x[0].max(keep(spatial_dims(&x[0]))))),
    op("LpPool", "x", norm_pool),
    op("MaxPool", "x", max_pool),
    op("MaxUnpool", "x #indices #output_shape?", unpool),
];

fn spatial_dims(x: &Tensor) -> Vec<usize> {
    (2..x.ndim()).collect()
}

/// The windows, and whether a last one that hangs over the end is kept.
fn read(node: &mut Attributes) -> Result<(Windows, bool)> {
    let windows = Windows::read(node)?;
    ensure!(!windows.kernel.is_empty(), Value, "it lacks the attribute `kernel_shape`");
    let ceil = node.or("ceil_mode", false)? && windows.auto_pad == AutoPad::Given;
    Ok((windows, ceil))
}

fn pads_itself(axis: &Axis) -> bool {
    axis.is_symmetric() && axis.pads[0] <= axis.kernel / 2
}

/// The pads with which the last window ends exactly at the end of the padded input. With `ceil`, a window that would
/// start in the end padding is dropped.
fn exact_pads(axis: &Axis, ceil: bool) -> [i64; 2] {
    let room = axis.input + axis.pads[0] + axis.pads[1] - axis.extent();
    let mut last = (room + if ceil { axis.stride - 1 } else { 0 }).div_euclid(axis.stride);
    if ceil && last * axis.stride >= axis.input + axis.pads[0] {
        last -= 1;
    }
    [axis.pads[0], axis.overhang(last + 1) - axis.pads[0]]
}

fn max_pool(node: &mut Attributes) -> Result<Run> {
    let ((windows, ceil), by_columns, wants_indices) =
        (read(node)?, node.or("storage_order", false)?, node.outputs() > 1);
    many(move |x| {
        let axes = windows.over(&x[0], None)?;
        let mut options =
            MaxPoolOptions::new().stride(each(&axes, |it| it.stride)).dilation(each(&axes, |it| it.dilation));
        let mut margins = vec![[0; 2]; axes.len()];
        if axes.iter().all(pads_itself) {
            options = options.padding(each(&axes, |axis| axis.pads[0])).ceil_mode(ceil);
        } else {
            margins = each(&axes, |axis| exact_pads(axis, ceil));
        }
        let (input, kernel) = (padded(&x[0], &margins, lowest(x[0].dtype()))?, &windows.kernel);
        if !wants_indices {
            let pool = [Tensor::max_pool1d_with, Tensor::max_pool2d_with, Tensor::max_pool3d_with][axes.len() - 1];
            return Ok(vec![pool(&input, kernel, options)?]);
        }
        let pools = [
            Tensor::max_pool1d_with_indices_with,
            Tensor::max_pool2d_with_indices_with,
            Tensor::max_pool3d_with_indices_with,
        ];
        let (y, positions) = pools[axes.len() - 1](&input, kernel, options)?;
        let places = places(&x[0], &margins, by_columns)?.flatten(2..)?;
        Ok(vec![y, places.gather(2, &positions.flatten(2..)?)?.reshape(positions.shape())?])
    })
}

/// The flat index in `x` of each element of the padded input. Padding, which can tie with the least value, gets the
/// index of the nearest element.
fn places(x: &Tensor, margins: &[[i64; 2]], by_columns: bool) -> Result<Tensor> {
    let mut order: Vec<_> = (0..x.ndim()).collect();
    if by_columns {
        order[2..].reverse();
    }
    let shape: Vec<_> = order.iter().map(|&dim| x.shape()[dim]).collect();
    let places = Tensor::arange(0..x.numel(), (DType::I64, x.device()))?.reshape(shape)?.permute(order)?;
    places.pad_with(
        margins.iter().rev().flatten().copied().collect::<Vec<_>>(),
        PadOptions::new().mode(PadMode::Replicate),
    )
}

fn average_pool(node: &mut Attributes) -> Result<Run> {
    let ((windows, ceil), count_padding) = (read(node)?, node.or("count_include_pad", false)?);
    one(move |x| {
        let axes = windows.over(&x[0], None)?;
        if axes.iter().all(|axis| pads_itself(axis) && axis.dilation == 1) {
            let options =
                AvgPoolOptions::new().stride(each(&axes, |it| it.stride)).padding(each(&axes, |it| it.pads[0]));
            let pool = [Tensor::avg_pool1d_with, Tensor::avg_pool2d_with, Tensor::avg_pool3d_with][axes.len() - 1];
            return pool(&x[0], &windows.kernel, options.ceil_mode(ceil).count_include_pad(count_padding));
        }
        let along = |y: Tensor, (axis, dim): (&Axis, usize)| {
            let pads = exact_pads(axis, ceil);
            let counted =
                padded(&Tensor::ones(axis.input, (y.dtype(), y.device()))?, &[axis.pads], count_padding.into())?;
            let counts = window_sums(&counted, axis, [0, pads[1] - axis.pads[1]])?;
            window_sums(&y.movedim(dim, -1)?, axis, pads)?.div(counts)?.movedim(-1, dim)
        };
        axes.iter().zip(2..).try_fold(x[0].to(dtype::widened(x[0].dtype()))?, along)?.to(x[0].dtype())
    })
}

fn norm_pool(node: &mut Attributes) -> Result<Run> {
    let ((windows, ceil), power) = (read(node)?, node.or("p", 2i64)? as f64);
    one(move |x| {
        let along = |y: Tensor, (axis, dim): (&Axis, usize)| {
            window_sums(&y.movedim(dim, -1)?, axis, exact_pads(axis, ceil))?.movedim(-1, dim)
        };
        let powers = x[0].to(dtype::widened(x[0].dtype()))?.abs()?.pow(power)?;
        windows.over(&x[0], None)?.iter().zip(2..).try_fold(powers, along)?.pow(power.recip())?.to(x[0].dtype())
    })
}

/// The indices are flat, over the batch and the channels too.
fn unpool(node: &mut Attributes) -> Result<Run> {
    let (kernel, strides, pads) =
        (sizes(node, "kernel_shape", 1)?, sizes(node, "strides", 1)?, sizes(node, "pads", 0)?);
    one(move |x| {
        let (mut shape, rank) = (Vec::from_iter(x[0].shape().iter().map(|&size| size as i64)), kernel.len());
        ensure!(shape.len() == rank + 2, Shape, "its kernel {kernel:?} does not fit an input of {shape:?}");
        for (dim, size) in shape[2..].iter_mut().enumerate() {
            let padding: i64 = [dim, rank + dim].iter().filter_map(|&end| pads.get(end)).sum();
            *size = (*size - 1).saturating_mul(*strides.get(dim).unwrap_or(&1)).saturating_add(kernel[dim] - padding);
        }
        let shape = x.list(2)?.unwrap_or(shape);
        let zeros = Tensor::zeros(shape, &x[0])?;
        zeros.flatten(..)?.scatter(0, x[1].to(zeros.device())?.flatten(..)?, x[0].flatten(..)?)?.reshape(zeros.shape())
    })
}

/// The sum of each window along the last dim.
fn window_sums(x: &Tensor, axis: &Axis, pads: [i64; 2]) -> Result<Tensor> {
    let windows = padded(x, &[pads], 0.into())?.unfold(-1, axis.extent() as usize, axis.stride as usize)?;
    windows.index(s![..., ..;axis.dilation])?.sum(-1)
}
