//! The lanes along one dim, as the rows of a matrix. A 0-d array is one row of one element.

use crate::Cuda;
use crate::arguments::Argument;
use crate::stream::Kernel;
use crate::walk::{self, PACKED, Team};
use wengert_core::{Array, DType, Result};

pub(super) struct Rows {
    /// Row-major and aligned, with the dim moved last.
    pub elements: Array,
    pub count: usize,
    pub len: usize,
    dim: usize,
}

impl Rows {
    pub(super) fn new(cuda: &Cuda, x: &Array, dim: usize, dtype: DType) -> Result<Self> {
        let moved = x.ndim().checked_sub(1).map(|last| x.view(x.layout().move_dim(dim, last)));
        let elements = cuda.aligned(moved.as_ref().unwrap_or(x), dtype)?;
        let (&len, others) = elements.shape().split_last().unwrap_or((&1, &[]));
        Ok(Self { count: others.iter().product(), len, elements, dim })
    }

    /// An uninitialised array of the same rows, with the dim moved back to its original position.
    pub(super) fn output(&self, cuda: &Cuda, dtype: DType) -> Result<Array> {
        let rows = cuda.empty(self.elements.shape(), dtype)?;
        Ok(rows.ndim().checked_sub(1).map(|last| rows.view(rows.layout().move_dim(last, self.dim))).unwrap_or(rows))
    }
}

/// The kernels' `Rows`, of which a team takes each.
#[derive(Clone, Copy)]
pub(super) struct RowTeams {
    count: usize,
    len: usize,
    /// The elements in a pack.
    pub width: usize,
}

impl RowTeams {
    pub(super) fn new(count: usize, len: usize, dtype: DType) -> Self {
        let most = walk::pack_width(dtype.size());
        Self { count, len, width: if count * len >= PACKED && len.is_multiple_of(most) { most } else { 1 } }
    }

    pub(super) fn of(rows: &Rows) -> Self {
        Self::new(rows.count, rows.len, rows.elements.dtype())
    }

    /// Launches a kernel whose arguments are `fields` and then these rows.
    pub(super) fn launch(self, cuda: &Cuda, kernel: Kernel, fields: &[&dyn Argument]) -> Result<()> {
        let team = Team::along(self.len / self.width);
        cuda.launch_blocks(kernel, team.blocks(self.count), &[&fields, &team, &self.count, &self.len])
    }
}
