//! Reading a tensor at arbitrary coordinates.

mod fused;

use super::interpolate::{Interpolation, SHARPNESS, cubic};
use crate::internal::*;
use wengert_core::backend::grid::GridFrame;

pub use wengert_core::backend::grid::GridPadding;

options! {
    /// Options of [`Tensor::grid_sample_with`].
    GridSampleOptions {
        /// How values are read: nearest, linear or cubic; [`Interpolation::Linear`] by default.
        mode: Interpolation = Interpolation::Linear;
        /// What lies outside the input; [`GridPadding::Zeros`] by default.
        padding_mode: GridPadding = GridPadding::Zeros;
        /// Whether -1 and 1 are the centres of the corner elements, rather than their outer edges; `false` by default.
        align_corners: bool = false;
    }
}

impl GridSampleOptions {
    fn frame(&self) -> GridFrame {
        GridFrame { padding: self.padding_mode, align_corners: self.align_corners }
    }
}

/// One neighbour of each point along one dim.
struct Tap {
    /// This dim's term of the neighbour's position in a flattened channel.
    offset: Tensor,
    weight: Tensor,
}

/// One spatial dim of the input.
struct Axis<'a> {
    len: f64,
    options: &'a GridSampleOptions,
}

impl Axis<'_> {
    /// Clamps or reflects positions into the input. Zero padding leaves them as they are.
    fn confine(&self, positions: &Tensor) -> Result<Tensor> {
        let (start, span) = self.options.frame().start_and_span(self.len);
        match self.options.padding_mode {
            GridPadding::Zeros => Ok(positions.clone()),
            GridPadding::Reflection if span > 0.0 => {
                let from_end = positions.sub(start)?.remainder(2.0 * span)?.sub(span)?.abs()?;
                clip(&from_end.neg()?.add(start + span)?, self.len - 1.0)
            }
            _ => clip(positions, self.len - 1.0),
        }
    }

    /// The position of the first neighbour of each point, and the weights of the neighbours.
    fn neighbours(&self, coordinates: &Tensor) -> Result<(Tensor, Vec<Tensor>)> {
        let ((start, span), mode) = (self.options.frame().start_and_span(self.len), self.options.mode);
        let positions = coordinates.add(1)?.mul(span / 2.0)?.add(start)?;
        let positions = if mode == Interpolation::Cubic { positions } else { self.confine(&positions)? };
        let below = positions.detach().floor()?;
        let ahead = positions.sub(&below)?;
        let behind = ahead.neg()?.add(1)?;
        match mode {
            // The weight is one. It is computed from the grid, so that the grid gets a gradient of zero.
            Interpolation::Nearest => Ok((positions.detach().round()?, vec![ahead.masked_fill(Tensor::new(true), 1)?])),
            Interpolation::Linear => Ok((below, vec![behind, ahead])),
            Interpolation::Cubic => {
                let [near, far] = cubic(SHARPNESS);
                let weights = [(far, ahead.add(1)?), (near, ahead), (near, behind.clone()), (far, behind.add(1)?)];
                Ok((below.sub(1)?, weights.iter().map(|(terms, x)| polynomial(terms, x)).collect::<Result<_>>()?))
            }
            _ => bail!(Value, "the mode must be `Nearest`, `Linear` or `Cubic`, not `{mode:?}`"),
        }
    }

    /// The taps of `coordinates`, in an input with `margin` zeros at both ends of this dim and `stride` along it.
    fn taps(&self, coordinates: &Tensor, margin: usize, stride: usize) -> Result<Vec<Tap>> {
        let (first, weights) = self.neighbours(coordinates)?;
        let tap = |(step, weight): (usize, Tensor)| {
            let position = clip(&self.confine(&first.add(step)?)?.add(margin)?, self.len - 1.0 + 2.0 * margin as f64)?;
            Ok(Tap { offset: position.to(DType::I64)?.mul(stride)?, weight })
        };
        weights.into_iter().enumerate().map(tap).collect()
    }
}

/// `x` within `0..=last`. Unlike `clamp` it takes NaN to zero, and passes no gradient at the bounds.
fn clip(x: &Tensor, last: f64) -> Result<Tensor> {
    let x = x.gt(0)?.where_cond(x, 0)?;
    x.lt(last)?.where_cond(&x, last)
}

fn polynomial([first, second, rest @ ..]: &[f64; 4], x: &Tensor) -> Result<Tensor> {
    rest.iter().try_fold(x.mul(*first)?.add(*second)?, |sum, &term| sum.mul(x)?.add(term))
}

/// Blends the neighbours along each of `axes` in turn, from `offset` in the flattened channels of `x`.
fn blend(x: &Tensor, axes: &[Vec<Tap>], offset: &Tensor) -> Result<Tensor> {
    let Some((taps, others)) = axes.split_first() else {
        return x.gather(2, &offset.expand([x.shape()[0], x.shape()[1], offset.shape()[2]])?);
    };
    let term = |tap: &Tap| blend(x, others, &tap.offset.add(offset)?)?.mul(&tap.weight);
    taps[1..].iter().try_fold(term(&taps[0])?, |sum, tap| sum.add(term(tap)?))
}

/// Sampling as a composite, on checked operands of one wide dtype.
fn by_gathers(x: &Tensor, grid: &Tensor, options: &GridSampleOptions) -> Result<Tensor> {
    let (shape, points, rank) = (x.shape(), grid.shape(), x.ndim() - 2);
    let margin = usize::from(options.padding_mode == GridPadding::Zeros);
    let padded = if margin > 0 { x.pad(vec![margin; 2 * rank])? } else { x.clone() };
    let grid = grid.flatten(1..=rank as isize)?.unsqueeze(1)?;
    let taps = |dim: usize| {
        let axis = Axis { len: shape[dim] as f64, options };
        axis.taps(&grid.select(3, rank + 1 - dim)?, margin, padded.shape()[dim + 1..].iter().product())
    };
    let axes = (2..shape.len()).map(taps).collect::<Result<Vec<_>>>()?;
    let values = blend(&padded.flatten(2..)?, &axes, &Tensor::zeros((), (DType::I64, x.device()))?)?;
    values.reshape([&shape[..2], &points[1..=rank]].concat())
}

impl Tensor {
    /// Reads a tensor of shape `[batch, channels, height, width]` at the points of `grid`, of shape
    /// `[batch, rows, columns, 2]`, giving shape `[batch, channels, rows, columns]`. Signals and volumes work alike.
    ///
    /// A point lists its coordinates from the last dim to the first, as `x, y`. Each runs from -1 to 1 over the input.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let image = Tensor::new([[[[1.0, 2.0], [3.0, 6.0]]]]);
    /// let centre_and_top_right = Tensor::new([[[[0.0, 0.0], [0.5, -0.5]]]]);
    /// assert_eq!(image.grid_sample(&centre_and_top_right)?, Tensor::new([[[[3.0, 2.0]]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn grid_sample(&self, grid: impl AsRef<Self>) -> Result<Self> {
        let grid = grid.as_ref();
        call("grid_sample", || self.sampled(grid, &GridSampleOptions::new()))
    }

    /// [`grid_sample`](Self::grid_sample) with options.
    #[track_caller]
    pub fn grid_sample_with(&self, grid: impl AsRef<Self>, options: GridSampleOptions) -> Result<Self> {
        let grid = grid.as_ref();
        call("grid_sample_with", || self.sampled(grid, &options))
    }

    fn sampled(&self, grid: &Self, options: &GridSampleOptions) -> Result<Self> {
        check_float("the input", self.dtype())?;
        let (shape, points, dtype) = (self.shape(), grid.shape(), Precision::Full.of(self.dtype()));
        ensure!(
            Precision::Full.of(grid.dtype()) == dtype,
            DType,
            "the input is {dtype} and the grid {}; cast one with `to`",
            grid.dtype()
        );
        ensure!(
            (3..=5).contains(&shape.len()) && !shape[2..].contains(&0),
            Shape,
            "the input needs a batch, channels and 1 to 3 spatial dims that are not empty, not shape {shape:?}"
        );
        let (batch, rank) = (shape[0], shape.len() - 2);
        ensure!(
            points.len() == shape.len() && points[0] == batch && points[rank + 1] == rank,
            Shape,
            "an input of shape {shape:?} needs a grid of {} dims and shape [{batch}, …, {rank}], not {points:?}",
            shape.len()
        );
        let (x, grid) = (self.widened()?, grid.widened()?);
        let is_fused = options.mode == Interpolation::Linear && fused::suits(&x, &grid);
        if is_fused { apply(fused::Sample(options.frame()), [&x, &grid]) } else { by_gathers(&x, &grid, options) }?
            .to(dtype)
    }
}
