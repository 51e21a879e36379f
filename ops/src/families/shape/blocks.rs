//! New tensors with others written into parts of them.

use crate::internal::*;
use crate::options::DiagonalOptions;

/// A copy of `x` in which `source` replaces the `view`, whose shape it must have.
fn with_replaced(x: &Tensor, source: &Tensor, view: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let copy = x.copy()?;
    let part = view(&copy)?;
    ensure!(
        part.shape() == source.shape(),
        Shape,
        "the source must have shape {:?}, not {:?}",
        part.shape(),
        source.shape()
    );
    part.copy_(source).map(|_| copy)
}

impl Tensor {
    /// A copy in which `source` replaces the item that [`select`](Self::select) gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]]);
    /// assert_eq!(x.select_scatter(Tensor::new([8, 9]), 0, 1)?, Tensor::new([[1, 2], [8, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn select_scatter(&self, source: impl AsRef<Self>, dim: impl Dim, index: impl Dim) -> Result<Self> {
        let source = source.as_ref();
        call("select_scatter", || with_replaced(self, source, |copy| copy.select(dim, index)))
    }

    /// A copy in which `source` replaces the [`diagonal`](Self::diagonal).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]]);
    /// assert_eq!(x.diagonal_scatter(Tensor::new([8, 9]))?, Tensor::new([[8, 2], [3, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diagonal_scatter(&self, source: impl AsRef<Self>) -> Result<Self> {
        call("diagonal_scatter", || self.diagonal_scatter_with(source, DiagonalOptions::new()))
    }

    /// [`diagonal_scatter`](Self::diagonal_scatter) with options.
    #[track_caller]
    pub fn diagonal_scatter_with(&self, source: impl AsRef<Self>, options: DiagonalOptions) -> Result<Self> {
        let source = source.as_ref();
        call("diagonal_scatter_with", || with_replaced(self, source, |copy| copy.diagonal_with(options)))
    }

    /// A matrix with these matrices along its diagonal, and zeros elsewhere. A vector or a 0-d tensor counts as one row.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let matrix = Tensor::block_diag([Tensor::new([1, 2]), Tensor::new(3)])?;
    /// assert_eq!(matrix, Tensor::new([[1, 2, 0], [0, 0, 3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn block_diag(blocks: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("block_diag", || {
            let as_matrix = |block: &Self| match block.ndim() {
                0 | 1 => block.atleast_1d()?.unsqueeze(0),
                2 => Ok(block.clone()),
                _ => bail!(Shape, "a block has at most two dims, not shape {:?}", block.shape()),
            };
            let blocks = blocks.into_iter().map(|block| as_matrix(block.as_ref())).collect::<Result<Vec<_>>>()?;
            ensure!(!blocks.is_empty(), Value, "it needs at least one block");
            let dtype = blocks.iter().map(Self::dtype).try_fold(blocks[0].dtype(), dtype::promote)?;
            let total = |dim: usize| blocks.iter().map(|block| block.shape()[dim]).fold(0, usize::saturating_add);
            let matrix =
                Self::zeros([total(0), total(1)], (dtype, devices::device_of(blocks.iter().map(Self::device))))?;
            let (mut top, mut left) = (0, 0);
            for block in &blocks {
                let [rows, columns] = block.dims()?;
                matrix.narrow(0, top, rows)?.narrow(1, left, columns)?.copy_(block)?;
                (top, left) = (top + rows, left + columns);
            }
            Ok(matrix)
        })
    }
}
