//! Reading an image at the points of a grid.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] =
    &[op("AffineGrid", "theta #size", affine_grid), op("GridSample", "x grid", grid_sample)];

fn grid_sample(node: &mut Attributes) -> Result<Run> {
    use {GridPadding::*, Interpolation::*};
    let modes = [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    let padding = node.choice("padding_mode", &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)])?;
    let options = GridSampleOptions::new().mode(node.choice("mode", &modes)?).padding_mode(padding);
    let options = options.align_corners(node.or("align_corners", false)?);
    one(move |x| x[0].grid_sample_with(&x[1], options.clone()))
}

fn affine_grid(node: &mut Attributes) -> Result<Run> {
    let align_corners = node.or("align_corners", false)?;
    one(move |x| {
        let (size, [batch, rank, columns]) = (x[1].to_vec::<usize>()?, x[0].dims()?);
        ensure!(
            size.len() == rank + 2 && columns == rank + 1,
            Shape,
            "theta {:?} does not fit the size {size:?}",
            x[0].shape()
        );
        let centres = |&len: &usize| {
            let span = if align_corners { len.saturating_sub(1).max(1) } else { len };
            let first = if align_corners { -1.0 } else { 1.0 / len as f64 - 1.0 };
            Tensor::arange(0..len, &x[0])?.mul(2.0 / span as f64)?.add(first)
        };
        // A point lists its coordinates from the last dim to the first.
        let mut points = Tensor::meshgrid(size[2..].iter().map(centres).collect::<Result<Vec<_>>>()?)?;
        points.reverse();
        points.push(Tensor::ones(&size[2..], &x[0])?);
        let grid = Tensor::stack(points, -1)?.flatten(..=-2)?.matmul(x[0].mt()?)?;
        grid.reshape([&[batch], &size[2..], &[rank]].concat())
    })
}
