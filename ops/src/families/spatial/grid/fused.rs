//! The fused primitives of linear sampling.

use super::{GridSampleOptions, by_gathers};
use crate::gradients::decomposition::vjp;
use crate::internal::*;
use wengert_core::backend::grid::{GridFrame, GridKernels};
use wengert_core::error;

/// Whether the fused kernels take these operands. A graph gets the composite, whose ops it can export.
pub(super) fn suits(x: &Tensor, grid: &Tensor) -> bool {
    x.numel() > 0 && grid.numel() > 0 && !dispatch::is_staging_any_size() && kernels(x.device()).is_ok()
}

fn kernels(device: Device) -> Result<&'static dyn GridKernels> {
    backend(device).grid_kernels().ok_or_else(|| error!(Device, "{device} has no fused grid sampling"))
}

/// Inputs: the images and the grid.
#[derive(Clone)]
pub(super) struct Sample(pub GridFrame);

impl Sample {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let options = GridSampleOptions::new().padding_mode(self.0.padding).align_corners(self.0.align_corners);
        Ok(vec![by_gathers(&inputs[0], &inputs[1], &options)?])
    }
}

impl Primitive for Sample {
    fn kind(&self) -> OpKind {
        OpKind::GridSample(self.0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (x, grid) = (&inputs[0], &inputs[1]);
        let fits = match (x.shape(), grid.shape()) {
            ([batch, _, sides @ ..], [own, points @ .., rank]) => {
                batch == own && (1..=3).contains(rank) && [sides.len(), points.len()] == [*rank; 2]
            }
            _ => false,
        };
        let are_wide = x.dtype == grid.dtype && matches!(x.dtype, DType::F32 | DType::F64);
        ensure!(fits && are_wide && x.numel() > 0 && grid.numel() > 0, Shape, "{x:?} cannot be sampled at {grid:?}");
        one(Spec::new(&[&x.shape()[..2], &grid.shape()[1..grid.ndim() - 1]].concat()[..], x.dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(kernels(specs[0].device)?.sample(self.0, &inputs[0], &inputs[1])?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let inputs = [context.input(0)?, context.input(1)?, g.only()?];
        context.each(|input| apply(SampleBackward { frame: self.0, input }, &inputs))
    }

    fn decomposition(&self) -> Option<Decomposition<'_>> {
        Some(Box::new(|inputs| self.decomposed(inputs)))
    }
}

/// The fused gradient of one `input` of [`Sample`]. Its inputs are that primitive's, and the cotangent.
#[derive(Clone)]
struct SampleBackward {
    frame: GridFrame,
    input: usize,
}

impl SampleBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (wanted, g) = ([0, 1].map(|input| input == self.input), [Some(inputs[2].clone())].into_iter().collect());
        vjp(|inputs| Sample(self.frame).decomposed(inputs), &inputs[..2], &wanted, g)
    }
}

impl Primitive for SampleBackward {
    fn kind(&self) -> OpKind {
        OpKind::GridSampleBackward { frame: self.frame, input: self.input }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let values = Sample(self.frame).specs(&inputs[..2])?.remove(0);
        ensure!(inputs[2] == values, Shape, "the cotangent must be {values:?}, not {:?}", inputs[2]);
        one(inputs[self.input].clone())
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let (kernels, [x, grid, g]) = (kernels(specs[0].device)?, [0, 1, 2].map(|input| &inputs[input]));
        one(match self.input {
            0 => kernels.sample_to_input(self.frame, x, grid, g)?,
            _ => kernels.sample_to_grid(self.frame, x, grid, g)?,
        })
    }

    by_decomposition!();

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }
}
