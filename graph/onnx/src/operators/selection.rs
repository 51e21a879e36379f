//! Choosing and reordering the slices of a tensor.

use super::prelude::*;
use super::shape::padded;

pub(super) const OPERATORS: &[Definition] = &[
    op("CenterCropPad", "x #shape", center_crop_pad),
    op("Compress", "x #condition", compress),
    op("ReverseSequence", "x #lengths", reverse),
    op("Unique", "x", unique),
];

/// `x` and the dim that `dim` names, or without one, `x` as a vector.
fn along(x: &Tensor, dim: Option<i64>) -> Result<(Tensor, usize)> {
    Ok(match dim {
        Some(dim) => (x.clone(), axis(dim, x.ndim())?),
        None => (x.flatten(..)?, 0),
    })
}

fn center_crop_pad(node: &mut Attributes) -> Result<Run> {
    let dims: Option<Vec<i64>> = node.get("axes")?;
    one(move |x| {
        let (sizes, rank) = (x[1].to_vec::<i64>()?, x[0].ndim());
        let (dims, mut margins) = (dims.clone().unwrap_or((0..rank as i64).collect()), vec![[0; 2]; rank]);
        ensure!(
            dims.len() == sizes.len() && sizes.iter().all(|&size| size >= 0),
            Shape,
            "{sizes:?} does not fit axes {dims:?}"
        );
        for (dim, size) in dims.into_iter().zip(sizes) {
            let growth = size - x[0].size(dim)? as i64;
            margins[axis(dim, rank)?] = [growth / 2, growth - growth / 2];
        }
        padded(&x[0], &margins, 0.into())
    })
}

fn compress(node: &mut Attributes) -> Result<Run> {
    let dim = node.get("axis")?;
    one(move |x| {
        let (input, dim) = along(&x[0], dim)?;
        input.index_select(dim, x[1].nonzero()?.squeeze(1)?.to(input.device())?)
    })
}

fn reverse(node: &mut Attributes) -> Result<Run> {
    let dims = [node.or("batch_axis", 1i64)?, node.or("time_axis", 0i64)?];
    one(move |x| {
        let input = x[0].movedim(dims, [0, 1])?;
        let positions = |dim| Tensor::arange(0..input.size(dim)?, (DType::I64, input.device()));
        let (steps, lengths) = (positions(1)?, x[1].to(input.device())?.unsqueeze(-1)?);
        let sources = steps.lt(&lengths)?.where_cond(lengths.sub(&steps)?.sub(1)?, &steps)?;
        input.index(vec![Subscript::from(positions(0)?.unsqueeze(1)?), sources.into()])?.movedim([0, 1], dims)
    })
}

/// Gives the different slices, where each first occurs, the group of every slice, and the size of each group.
fn unique(node: &mut Attributes) -> Result<Run> {
    let (dim, is_sorted) = (node.get("axis")?, node.or("sorted", true)?);
    many(move |x| {
        let (input, dim) = along(&x[0], dim)?;
        // The rank of each element among the different values stands for it, so that any dtype compares exactly.
        let ranks: Vec<i64> = input.detach().movedim(dim, 0)?.unique_all()?.inverse.to_vec()?;
        let len = input.size(dim)?;
        let slice = |position: usize| &ranks[position * (ranks.len() / len)..][..ranks.len() / len];
        let mut order = Tensor::arange(0..len, DType::I64)?.to_vec::<usize>()?;
        order.sort_by_key(|&position| slice(position));
        let mut groups = Vec::from_iter(order.chunk_by(|&a, &b| slice(a) == slice(b)));
        if !is_sorted {
            groups.sort_by_key(|group| group[0]);
        }
        let mut inverse = vec![0; len];
        groups
            .iter()
            .enumerate()
            .for_each(|(number, group)| group.iter().for_each(|&position| inverse[position] = number));
        let (firsts, counts): (Vec<_>, Vec<_>) = groups.iter().map(|group| (group[0], group.len())).unzip();
        let [firsts, inverse, counts] = [firsts, inverse, counts].map(Tensor::new);
        Ok(vec![input.index_select(dim, firsts.to(input.device())?)?, firsts, inverse, counts])
    })
}
