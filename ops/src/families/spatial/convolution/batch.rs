//! Convolving for each sample of a `vmap`, as one convolution with more images, channels or groups.

use super::{Convolve, Role};
use crate::internal::*;

/// A size of a convolution that can take the samples in.
#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Images,
    Inputs,
    Outputs,
    Groups,
}

impl Axis {
    /// The axis that the tensor in `role` does not have.
    fn missing_from(role: Role) -> Self {
        match role {
            Role::Input => Self::Outputs,
            Role::Output => Self::Inputs,
            Role::Weight => Self::Images,
        }
    }

    /// The dim that holds this axis in the tensor in `role`, and how many groups lie outside it in that dim.
    fn place(self, role: Role, groups: usize) -> (usize, usize) {
        let grouped_dim = usize::from(role != Role::Weight);
        match (self, role) {
            (Self::Images, _) => (0, 1),
            (Self::Inputs, Role::Weight) => (1, 1),
            (Self::Groups, _) => (grouped_dim, 1),
            (Self::Inputs | Self::Outputs, _) => (grouped_dim, groups),
        }
    }
}

/// Moves the samples of `x` into `dim` of each, inside its `groups`.
fn fold(x: &Tensor, (dim, groups): (usize, usize)) -> Result<Tensor> {
    x.unflatten(dim + 1, [groups, x.shape()[dim + 1] / groups])?
        .movedim(0, dim + 1)?
        .flatten(dim as i64..=dim as i64 + 2)
}

/// The inverse of [`fold`], for `size` samples.
fn unfold(x: &Tensor, (dim, groups): (usize, usize), size: usize) -> Result<Tensor> {
    x.unflatten(dim, [groups, size, x.shape()[dim] / groups / size])?
        .movedim(dim + 1, 0)?
        .flatten(dim as i64 + 1..=dim as i64 + 2)
}

impl Convolve {
    /// Samples of one operand go along the axis that the other lacks. Samples of both become groups.
    pub(super) fn batched(&self, batch: &Batch) -> Result<Tensor> {
        let (roles, groups) = (self.result.others(), self.geometry.groups);
        let axis = match batch.is_batched[..2] {
            [true, true] => Axis::Groups,
            [false, true] => Axis::missing_from(roles[0]),
            _ => Axis::missing_from(roles[1]),
        };
        let mut op = self.clone();
        let geometry = &mut op.geometry;
        *match axis {
            Axis::Images => &mut geometry.batch,
            Axis::Inputs => &mut geometry.inputs,
            Axis::Outputs => &mut geometry.outputs,
            Axis::Groups => &mut geometry.groups,
        } *= batch.size;
        let operand = |input: usize| match axis == Axis::missing_from(roles[input]) {
            true => Ok(batch.inputs[input].clone()),
            false => fold(&batch.expanded(input)?, axis.place(roles[input], groups)),
        };
        let (operands, bias) = ([operand(0)?, operand(1)?], batch.inputs.get(2));
        let fused_bias = bias.filter(|_| axis == Axis::Images && !batch.is_batched[2]);
        let result =
            unfold(&apply(op, operands.iter().chain(fused_bias))?, axis.place(self.result, groups), batch.size)?;
        match bias.filter(|_| fused_bias.is_none()) {
            Some(_) => result.add(self.along_channels(&batch.aligned(2, 2)?)?),
            None => Ok(result),
        }
    }
}
