//! Cutting a tensor into views.

use crate::internal::*;
use wengert_core::error;

/// Collects `count` views. The allocation is checked, because an expanded or empty tensor can have a huge `count`.
fn pieces(count: usize, piece: impl FnMut(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let mut pieces = Vec::new();
    pieces.try_reserve_exact(count).map_err(|_| error!(Memory, "there is no memory for {count} pieces"))?;
    for piece in (0..count).map(piece) {
        pieces.push(piece?);
    }
    Ok(pieces)
}

impl Tensor {
    /// Views of `size` items of `dim` each. The last has fewer if they do not come out even.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).split(2, 0)?, [Tensor::new([1, 2]), Tensor::new([3])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn split(&self, size: usize, dim: impl Dim) -> Result<Vec<Self>> {
        call("split", || {
            let len = self.shape()[self.existing_dim(dim)?];
            ensure!(size > 0 || len == 0, Value, "pieces of size 0 never cover a dim of size {len}");
            let count = len.div_ceil(size.max(1)).max(1);
            pieces(count, |piece| self.narrow(dim, piece * size, size.min(len - piece * size)))
        })
    }

    /// Views of consecutive parts of `dim` with the given sizes, which add up to its size.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).split_with_sizes([1, 2], 0)?, [Tensor::new([1]), Tensor::new([2, 3])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn split_with_sizes(&self, sizes: impl IntoShape, dim: impl Dim) -> Result<Vec<Self>> {
        call("split_with_sizes", || {
            let (sizes, len) = (sizes.sizes()?, self.shape()[self.existing_dim(dim)?]);
            let total = sizes.iter().copied().fold(0, usize::saturating_add);
            ensure!(total == len, Shape, "the sizes {sizes:?} do not add up to {len}, the size of dim {}", dim.get());
            let mut end = 0;
            pieces(sizes.len(), |piece| {
                end += sizes[piece];
                self.narrow(dim, end - sizes[piece], sizes[piece])
            })
        })
    }

    /// [`split`](Self::split) with the least size that gives at most `chunks` views. There may be fewer.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).chunk(2, 0)?, [Tensor::new([1, 2]), Tensor::new([3])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn chunk(&self, chunks: usize, dim: impl Dim) -> Result<Vec<Self>> {
        call("chunk", || {
            ensure!(chunks > 0, Value, "the number of chunks must be positive");
            match self.shape()[self.existing_dim(dim)?] {
                0 => pieces(chunks, |_| self.narrow(dim, 0, 0)),
                len => self.split(len.div_ceil(chunks), dim),
            }
        })
    }

    /// `N` equally long views along `dim`, to take apart with a pattern.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let [mean, deviation] = Tensor::new([1, 2, 3, 4]).chunks(-1)?;
    /// assert_eq!((mean, deviation), (Tensor::new([1, 2]), Tensor::new([3, 4])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn chunks<const N: usize>(&self, dim: impl Dim) -> Result<[Self; N]> {
        call("chunks", || {
            let len = self.shape()[self.existing_dim(dim)?];
            ensure!(len.is_multiple_of(N), Shape, "a dim of size {len} does not split into {N} equal chunks");
            Ok(self.chunk(N, dim)?.try_into().expect("equal chunks are as many as were asked for"))
        })
    }

    /// A view of each item of `dim`, without that dim: the inverse of [`stack`](Self::stack).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).unbind(1)?, [Tensor::new([1, 3]), Tensor::new([2, 4])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "unstack")]
    #[track_caller]
    pub fn unbind(&self, dim: impl Dim) -> Result<Vec<Self>> {
        call("unbind", || pieces(self.shape()[self.existing_dim(dim)?], |index| self.select(dim, index)))
    }

    /// Exactly `sections` views along `dim`. If they do not come out even, the first ones have one item more.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let parts = Tensor::new([1, 2, 3, 4]).tensor_split(3, 0)?;
    /// assert_eq!(parts, [Tensor::new([1, 2]), Tensor::new([3]), Tensor::new([4])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("array_split", "hsplit", "vsplit", "dsplit"))]
    #[track_caller]
    pub fn tensor_split(&self, sections: usize, dim: impl Dim) -> Result<Vec<Self>> {
        call("tensor_split", || {
            ensure!(sections > 0, Value, "the number of sections must be positive");
            let len = self.shape()[self.existing_dim(dim)?];
            let start = |piece: usize| piece * (len / sections) + piece.min(len % sections);
            pieces(sections, |piece| self.narrow(dim, start(piece), start(piece + 1) - start(piece)))
        })
    }

    /// Views of the parts of `dim` between `positions`, which count from the end if negative, and stop at the ends.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let parts = Tensor::new([1, 2, 3, 4]).tensor_split_at([1, -1], 0)?;
    /// assert_eq!(parts, [Tensor::new([1]), Tensor::new([2, 3]), Tensor::new([4])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "tensor_split")]
    #[track_caller]
    pub fn tensor_split_at(&self, positions: impl IntoShape, dim: impl Dim) -> Result<Vec<Self>> {
        call("tensor_split_at", || {
            let len = self.shape()[self.existing_dim(dim)?] as i64;
            let resolve = |&position: &i64| (if position < 0 { position + len } else { position }).clamp(0, len);
            let bounds = Vec::from_iter([0].into_iter().chain(positions.signed().iter().map(resolve)).chain([len]));
            pieces(bounds.len() - 1, |piece| {
                self.narrow(dim, bounds[piece], (bounds[piece + 1] - bounds[piece]).max(0) as usize)
            })
        })
    }
}
