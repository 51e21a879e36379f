//! Sampling grids from affine maps.

use crate::internal::*;

options! {
    /// Options of [`Tensor::affine_grid_with`].
    AffineGridOptions {
        /// Whether -1 and 1 are the centres of the corner elements, rather than their outer edges; `false` by default.
        /// Give [`Tensor::grid_sample_with`] the same.
        align_corners: bool = false;
    }
}

impl Tensor {
    /// The grid with which [`grid_sample`](Self::grid_sample) applies these affine maps, for a result of `size`.
    ///
    /// Maps `[batch, 2, 3]` go with `[batch, channels, height, width]`, and maps `[batch, 3, 4]` with volumes.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (image, mirror) = (Tensor::new([[[[1.0, 2.0]]]]), Tensor::new([[[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]]));
    /// assert_eq!(image.grid_sample(mirror.affine_grid(image.shape())?)?, Tensor::new([[[[2.0, 1.0]]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn affine_grid(&self, size: impl IntoShape) -> Result<Self> {
        call("affine_grid", || self.affine_grid_with(size, AffineGridOptions::new()))
    }

    /// [`affine_grid`](Self::affine_grid) with options.
    #[track_caller]
    pub fn affine_grid_with(&self, size: impl IntoShape, options: AffineGridOptions) -> Result<Self> {
        call("affine_grid_with", || {
            check_float("the maps", self.dtype())?;
            let size = size.sizes()?;
            let (batch, lens) = (size.first().copied().unwrap_or(0), size.get(2..).unwrap_or_default());
            ensure!(
                matches!(lens.len(), 2 | 3) && self.shape() == [batch, lens.len(), lens.len() + 1],
                Shape,
                "maps of shape {:?} do not fit the size {size:?}: images take [batch, 2, 3], and volumes [batch, 3, 4]",
                self.shape()
            );
            let maps = self.widened()?;
            // A point lists its coordinates from the last dim to the first, and column `rank` of a map is its shift.
            let (rank, ones) = (lens.len(), vec![1; lens.len()]);
            let column = |column: usize| maps.select(2, column)?.reshape([&[batch], &ones[..], &[rank]].concat());
            let mut grid = column(rank)?;
            for (dim, &len) in lens.iter().enumerate() {
                let span = len.saturating_sub(options.align_corners.into()).max(1);
                let centres = Self::arange(0..len, &maps)?.mul(2)?.add(1.0 - len as f64)?.div(span)?;
                grid = grid.add(centres.reshape([&[len], &ones[dim..]].concat())?.mul(column(rank - 1 - dim)?)?)?;
            }
            grid.to(self.dtype())?.contiguous()
        })
    }
}
