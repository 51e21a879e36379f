//! The boxes of object detectors.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("NonMaxSuppression", "#boxes #scores #most? #iou_threshold? #score_threshold?", suppress),
    op("RoiAlign", "x #rois #batch_indices", roi_align),
];

/// The lower and the upper edge of a box in each of its two dims.
type Edges = [[f32; 2]; 2];

fn overlap(a: &Edges, b: &Edges) -> f32 {
    let area = |edges: Edges| edges.iter().map(|[low, high]| (high - low).max(0.0)).product::<f32>();
    let common = area([0, 1].map(|dim| [a[dim][0].max(b[dim][0]), a[dim][1].min(b[dim][1])]));
    if common > 0.0 { common / (area(*a) + area(*b) - common) } else { 0.0 }
}

fn suppress(node: &mut Attributes) -> Result<Run> {
    let is_centered = node.or("center_point_box", false)?;
    one(move |x| {
        let [batch, classes, count] = x[1].dims()?;
        ensure!(
            x[0].shape() == [batch, count, 4],
            Shape,
            "boxes {:?} do not fit scores {:?}",
            x[0].shape(),
            x[1].shape()
        );
        let edges = |corners: &[f32; 4]| match is_centered {
            true => [0, 1].map(|dim| [-0.5, 0.5].map(|side| corners[dim] + side * corners[dim + 2])),
            false => [0, 1].map(|dim| [corners[dim].min(corners[dim + 2]), corners[dim].max(corners[dim + 2])]),
        };
        let boxes = Vec::from_iter(x[0].to_vec::<f32>()?.as_chunks().0.iter().map(edges));
        let (most, limit) = (x.item::<i64>(2)?.unwrap_or(0), x.item(3)?.unwrap_or(0f32));
        let (least, mut chosen) = (x.item(4)?.unwrap_or(f32::NEG_INFINITY), Vec::new());
        for (row, scores) in x[1].to_vec::<f32>()?.chunks(count.max(1)).enumerate() {
            let (boxes, mut kept) = (&boxes[row / classes * count..][..count], Vec::<usize>::new());
            let mut order = Vec::from_iter((0..count).filter(|&at| scores[at] > least));
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            for at in order {
                if (kept.len() as i64) < most && kept.iter().all(|&other| overlap(&boxes[at], &boxes[other]) <= limit) {
                    kept.push(at);
                }
            }
            chosen.extend(kept.into_iter().flat_map(|at| [row / classes, row % classes, at]));
        }
        Tensor::new(chosen).reshape([-1, 3])
    })
}

/// For the samples of each bin along one dim: their two neighbours, and the weights of those, as `[bins, samples, 2]`.
fn taps([start, end]: [f64; 2], bins: usize, samples: usize, len: usize, like: &Tensor) -> Result<[Tensor; 2]> {
    let (step, last) = ((end - start) / bins as f64 / samples as f64, len as f64 - 1.0);
    let places = Tensor::arange(0..bins.saturating_mul(samples), DType::F64)?
        .add(0.5)?
        .mul(step)?
        .add(start)?
        .reshape([bins, samples])?;
    let (is_inside, places) = (places.ge(-1)?.logical_and(places.le(len)?)?, places.clamp(0, last)?);
    let (low, share) = (places.floor()?, places.frac()?);
    let neighbours = Tensor::stack([&low, &low.add(1)?.clamp_max(last)?], -1)?.to((DType::I64, like.device()))?;
    let weights = Tensor::stack([&share.neg()?.add(1)?, &share], -1)?.mul(is_inside.unsqueeze(-1)?)?;
    Ok([neighbours, weights.to(like)?])
}

/// In the mode `max`, the largest is taken of the weighted neighbours of all samples, as the specification's tests have it.
fn roi_align(node: &mut Attributes) -> Result<Run> {
    let (averages, scale) = (node.choice("mode", &[("avg", true), ("max", false)])?, node.or("spatial_scale", 1.0)?);
    let centres = [("half_pixel", true), ("output_half_pixel", false)];
    let is_shifted = node.version >= 16 && node.choice("coordinate_transformation_mode", &centres)?;
    let [height, width, ratio] =
        [("output_height", 1i64), ("output_width", 1), ("sampling_ratio", 0)].map(|(name, it)| node.or(name, it));
    let (bins, ratio) = ([height?.max(1) as usize, width?.max(1) as usize], ratio?);
    one(move |x| {
        let ([_, channels, height, width], images) = (x[0].dims()?, x[2].to_vec::<usize>()?);
        ensure!(
            x[1].shape() == [images.len(), 4],
            Shape,
            "rois {:?} do not fit {} indices",
            x[1].shape(),
            images.len()
        );
        let pooled = |(roi, image): (&[f64], usize)| {
            let along = |dim: usize, len: usize| {
                let [start, end] =
                    [roi[1 - dim], roi[3 - dim]].map(|edge| edge * scale - if is_shifted { 0.5 } else { 0.0 });
                let end = if is_shifted { end } else { end.max(start + 1.0) };
                let samples = if ratio > 0 {
                    ratio as usize
                } else {
                    ((end - start) / bins[dim] as f64).ceil().max(1.0) as usize
                };
                let [neighbours, weights] = taps([start, end], bins[dim], samples, len, &x[0])?;
                // A box with no extent has no samples, unless their number is fixed.
                Ok::<_, wengert_core::Error>([neighbours, weights.mul(ratio > 0 || end > start)?])
            };
            let ([rows, row_weights], [columns, column_weights]) = (along(0, height)?, along(1, width)?);
            let values =
                x[0].select(0, image)?.index_select(1, rows.flatten(..)?)?.index_select(2, columns.flatten(..)?)?;
            let terms = values.mul(row_weights.flatten(..)?.outer(column_weights.flatten(..)?)?)?;
            let terms = terms.unflatten(2, (bins[1], -1))?.unflatten(1, (bins[0], -1))?;
            // Each sample has four terms.
            if averages { terms.mean([2, 4])?.mul(4) } else { terms.max([2, 4]) }
        };
        match x[1].to_vec::<f64>()?.chunks(4).zip(images).map(pooled).collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Tensor::zeros([0, channels, bins[0], bins[1]], &x[0]),
            pooled => Tensor::stack(pooled, 0),
        }
    })
}
