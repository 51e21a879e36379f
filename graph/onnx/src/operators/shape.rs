//! Operators that rearrange, cut, join and repeat.

use super::prelude::*;
use std::iter::zip;

pub(super) const OPERATORS: &[Definition] = &[
    op("Concat", "x*", concat),
    op("DepthToSpace", "x", depth_to_space),
    op("Expand", "x #shape", |_| one(|x| x[0].broadcast_against(x[1].to_vec::<i64>()?))),
    op("Flatten", "x", flatten),
    op("Pad", "x #pads? #value? #axes?", pad),
    op("Reshape", "x #shape", reshape),
    op("Slice", "x #starts? #ends? #axes? #steps?", slice),
    op("SpaceToDepth", "x", space_to_depth),
    op("Split", "x #split?", split),
    op("Squeeze", "x #axes?", squeeze),
    op("Tile", "x #repeats", |_| one(|x| x[0].repeat(x[1].to_vec::<i64>()?))),
    op("Transpose", "x", transpose),
    op("Trilu", "x #k?", triangle),
    op("Unsqueeze", "x #axes?", unsqueeze),
];

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| error!(Value, "it lacks `{name}`"))
}

fn concat(node: &mut Attributes) -> Result<Run> {
    let dim: i64 = node.required("axis")?;
    one(move |x| Tensor::cat(x.all(), dim))
}

/// The size of a block, and whether its rows and columns are the outer part of the channels.
fn blocks(node: &mut Attributes) -> Result<(usize, bool)> {
    Ok((node.count("blocksize")?, node.choice("mode", &[("DCR", true), ("CRD", false)])?))
}

fn depth_to_space(node: &mut Attributes) -> Result<Run> {
    let (size, outer) = blocks(node)?;
    one(move |x| {
        let [_, channels, _, _] = x[0].dims()?;
        let area = size.saturating_mul(size);
        let x = if outer { regrouped(&x[0], [area, channels / area])? } else { x[0].clone() };
        x.pixel_shuffle(size)
    })
}

fn space_to_depth(node: &mut Attributes) -> Result<Run> {
    let (size, outer) = blocks(node)?;
    one(move |x| {
        let ([_, channels, _, _], deep) = (x[0].dims()?, x[0].pixel_unshuffle(size)?);
        if outer { regrouped(&deep, [channels, size.saturating_mul(size)]) } else { Ok(deep) }
    })
}

/// Reads the channels as a matrix of these `sizes`, and transposes it.
fn regrouped(x: &Tensor, sizes: [usize; 2]) -> Result<Tensor> {
    x.unflatten(1, sizes)?.transpose(1, 2)?.flatten(1..=2)
}

/// `x` as a matrix whose rows are the dims before `at`.
pub(super) fn as_matrix(x: &Tensor, at: i64) -> Result<Tensor> {
    let at = if at == x.ndim() as i64 { x.ndim() } else { axis(at, x.ndim())? };
    let (rows, columns) = x.shape().split_at(at);
    x.reshape([rows, columns].map(|sizes| sizes.iter().product::<usize>()))
}

fn flatten(node: &mut Attributes) -> Result<Run> {
    let at = node.or("axis", 1)?;
    one(move |x| as_matrix(&x[0], at))
}

fn pad(node: &mut Attributes) -> Result<Run> {
    use PadMode::*;
    let modes = [("constant", Constant), ("reflect", Reflect), ("edge", Replicate), ("wrap", Circular)];
    let (mode, pads) = (node.choice("mode", &modes)?, node.moved("pads", 11, 1)?);
    let fixed = if node.version < 11 { node.or("value", 0.0)? } else { 0.0 };
    one(move |x| {
        let (pads, rank) = (required(pads.get(x)?, "pads")?, x[0].ndim());
        let axes = x.list(3)?.unwrap_or_else(|| (0..rank as i64).collect());
        ensure!(pads.len() == 2 * axes.len(), Shape, "the pads {pads:?} are not two for each of {} axes", axes.len());
        let mut margins = vec![[0; 2]; rank];
        for (position, &dim) in axes.iter().enumerate() {
            margins[axis(dim, rank)?] = [pads[position], pads[axes.len() + position]];
        }
        // The dims are padded one by one, so without this an impossible result would be refused only after much work.
        let size = |(&len, &[before, after]): (&usize, &[i64; 2])| {
            usize::try_from(len as i128 + i128::from(before) + i128::from(after))
                .map_err(|_| error!(Shape, "the pads {pads:?} do not fit shape {:?}", x[0].shape()))
        };
        wengert_core::shape::checked_numel(&zip(x[0].shape(), &margins).map(size).collect::<Result<Vec<_>>>()?)?;
        match (mode, x.get(2).filter(|value| value.numel() > 0)) {
            (Constant, None) => padded(&x[0], &margins, fixed.into()),
            (Constant, Some(value)) => {
                let inside = padded(
                    &Tensor::ones((), (DType::Bool, x[0].device()))?.expand(x[0].shape())?,
                    &margins,
                    false.into(),
                )?;
                inside.where_cond(padded(&x[0], &margins, 0.into())?, value.reshape(())?)
            }
            _ => margins.iter().enumerate().try_fold(x[0].clone(), |x, (dim, &margin)| extended(x, dim, margin, mode)),
        }
    })
}

/// Pads the last dims by `margins`. A negative margin crops, even into the padding that the other end adds.
pub(super) fn padded(x: &Tensor, margins: &[[i64; 2]], value: Scalar) -> Result<Tensor> {
    [i64::max, i64::min].into_iter().try_fold(x.clone(), |x, side| {
        let amounts: Vec<_> = margins.iter().rev().flatten().map(|&amount| side(amount, 0)).collect();
        if amounts.iter().all(|&amount| amount == 0) {
            Ok(x)
        } else {
            x.pad_with(amounts, PadOptions::new().value(value))
        }
    })
}

/// Pads one dim with its own elements. Unlike in `pad_with`, a margin may be longer than the dim.
fn extended(x: Tensor, dim: usize, margin: [i64; 2], mode: PadMode) -> Result<Tensor> {
    let mut cuts = vec![[0; 2]; x.ndim()];
    cuts[dim] = margin.map(|amount| amount.min(0));
    let (x, [before, after]) = (padded(&x, &cuts, 0.into())?, margin.map(|amount| amount.max(0)));
    let len = x.shape()[dim] as i64;
    if (before, after) == (0, 0) {
        return Ok(x);
    }
    ensure!(len > 0, Shape, "dim {dim} has no elements to pad with");
    let places = Tensor::arange(-before..len.saturating_add(after), (DType::I64, x.device()))?;
    let sources = match mode {
        PadMode::Circular => places.remainder(len)?,
        PadMode::Reflect if len > 1 => places.add(len - 1)?.remainder(2 * (len - 1))?.sub(len - 1)?.abs()?,
        _ => places.clamp(0, len - 1)?,
    };
    x.index_select(dim, &sources)
}

fn reshape(node: &mut Attributes) -> Result<Run> {
    let zero_copies = !node.or("allowzero", false)?;
    one(move |x| {
        let mut shape = x[1].to_vec::<i64>()?;
        for (dim, size) in shape.iter_mut().enumerate().filter(|(_, size)| zero_copies && **size == 0) {
            *size = x[0].size(dim)? as i64;
        }
        x[0].reshape(shape)
    })
}

fn slice(node: &mut Attributes) -> Result<Run> {
    let lists = [node.moved("starts", 10, 1)?, node.moved("ends", 10, 2)?, node.moved("axes", 10, 3)?];
    one(move |x| {
        let (starts, ends) = (required(lists[0].get(x)?, "starts")?, required(lists[1].get(x)?, "ends")?);
        let axes = lists[2].get(x)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = x.list::<i64>(4)?.unwrap_or_else(|| vec![1; starts.len()]);
        ensure!([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], Shape, "its lists differ in length");
        let mut subscripts = vec![Subscript::from(..); x[0].ndim()];
        for ((start, end), (dim, step)) in zip(zip(starts, ends), zip(axes, steps)) {
            let dim = axis(dim, x[0].ndim())?;
            // Unlike in NumPy, a start before the first element is the first element in either direction.
            let start = if step < 0 { start.max(-(x[0].shape()[dim] as i64)) } else { start };
            subscripts[dim] = Subscript::stepped(start..end, step);
        }
        x[0].index(subscripts)
    })
}

fn split(node: &mut Attributes) -> Result<Run> {
    let (dim, sizes, count) = (node.or("axis", 0)?, node.moved("split", 13, 1)?, node.listed_outputs());
    ensure!(node.or("num_outputs", count as i64)? == count as i64, Value, "`num_outputs` is not {count}");
    let may_be_uneven = node.version >= 18;
    many(move |x| {
        let dim = axis(dim, x[0].ndim())?;
        if let Some(sizes) = sizes.get(x)?.filter(|sizes| !sizes.is_empty()) {
            ensure!(sizes.len() == count, Shape, "the sizes {sizes:?} are not one for each of {count} outputs");
            return x[0].split_with_sizes(sizes, dim);
        }
        let len = x[0].shape()[dim];
        ensure!(may_be_uneven || len.is_multiple_of(count), Shape, "{len} items do not split into {count} equal parts");
        let end = |part: usize| len.min(part.saturating_mul(len.div_ceil(count)));
        x[0].split_with_sizes((0..count).map(|part| end(part + 1) - end(part)).collect::<Vec<_>>(), dim)
    })
}

fn squeeze(node: &mut Attributes) -> Result<Run> {
    let axes = node.moved("axes", 13, 1)?;
    one(move |x| {
        let Some(axes) = axes.get(x)?.filter(|axes| !axes.is_empty()) else { return x[0].squeeze(..) };
        for &dim in &axes {
            ensure!(x[0].size(dim)? == 1, Shape, "axis {dim} of shape {:?} does not have size one", x[0].shape());
        }
        x[0].squeeze(axes)
    })
}

fn transpose(node: &mut Attributes) -> Result<Run> {
    let order: Option<Vec<i64>> = node.get("perm")?;
    one(move |x| x[0].permute(order.clone().unwrap_or_else(|| (0..x[0].ndim() as i64).rev().collect())))
}

fn triangle(node: &mut Attributes) -> Result<Run> {
    let upper = node.or("upper", true)?;
    one(move |x| {
        let options = TrilOptions::new().diagonal(x.item::<i64>(1)?.unwrap_or(0));
        if upper { x[0].triu_with(options) } else { x[0].tril_with(options) }
    })
}

fn unsqueeze(node: &mut Attributes) -> Result<Run> {
    let axes = node.moved("axes", 13, 1)?;
    one(move |x| {
        let axes = required(axes.get(x)?, "axes")?;
        let mut dims = axes.iter().map(|&dim| axis(dim, x[0].ndim() + axes.len())).collect::<Result<Vec<_>>>()?;
        dims.sort_unstable();
        ensure!(dims.windows(2).all(|pair| pair[0] < pair[1]), Shape, "the axes {axes:?} name a dim twice");
        dims.into_iter().try_fold(x[0].clone(), |x, dim| x.unsqueeze(dim))
    })
}
