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
    let options = AffineGridOptions::new().align_corners(node.or("align_corners", false)?);
    one(move |x| x[0].affine_grid_with(x[1].to_vec::<i64>()?, options.clone()))
}
