//! Copies that repeat elements.

use crate::internal::*;
use crate::options::BincountOptions;
use std::iter::repeat_n;

/// For each of `len` positions that are cut into runs, the index of its run. `ends` holds the exclusive end of each
/// run, in `i64` and at most `len`.
pub(crate) fn run_numbers(ends: &Tensor, len: usize) -> Result<Tensor> {
    ends.bincount_with(BincountOptions::new().minlength(len))?.narrow(0, 0, len)?.cumsum(0)
}

/// `list` with ones in front, so that it has at least `len` items.
fn padded(list: &[usize], len: usize) -> Shape {
    repeat_n(1, len.saturating_sub(list.len())).chain(list.iter().copied()).collect()
}

impl Tensor {
    /// A copy of the whole tensor, laid side by side as often along each dim as `counts` says. Further counts in front
    /// add dims. To repeat a dim of size one without copying, use [`expand`](Self::expand).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2]).repeat([1, 2])?, Tensor::new([[1, 2, 1, 2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat(&self, counts: impl IntoShape) -> Result<Self> {
        call("repeat", || {
            let counts = counts.sizes()?;
            ensure!(
                counts.len() >= self.ndim(),
                Shape,
                "the counts {counts:?} do not cover each dim of shape {:?}; `tile` takes fewer",
                self.shape()
            );
            let sizes = padded(self.shape(), counts.len());
            let pairs = || counts.iter().copied().zip(sizes.iter().copied());
            // Each dim gets a new dim before it that counts the copies. Dims of size one are left out, to stay within
            // the limit on dims.
            let (own, stretched): (Shape, Shape) = pairs()
                .flat_map(|(count, size)| [(1, count), (size, size)])
                .filter(|&(_, stretched)| stretched != 1)
                .unzip();
            let copies = self.reshape(&own)?.expand(&stretched)?.copy_contiguous()?;
            copies.reshape(&pairs().map(|(count, size)| count * size).collect::<Shape>())
        })
    }

    /// [`repeat`](Self::repeat) that leaves the first dims as they are if there are fewer counts than dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1], [2]]).tile(2)?, Tensor::new([[1, 1], [2, 2]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tile(&self, counts: impl IntoShape) -> Result<Self> {
        call("tile", || self.repeat(&padded(&counts.sizes()?, self.ndim())))
    }

    /// A copy in which each item of `dim` comes several times in a row. `repeats` is one integer for all the items, or
    /// a vector with one for each.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([7, 8, 9]);
    /// assert_eq!(x.repeat_interleave(2, 0)?, Tensor::new([7, 7, 8, 8, 9, 9]));
    /// assert_eq!(x.repeat_interleave(Tensor::new([2, 0, 1]), 0)?, Tensor::new([7, 7, 9]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_interleave(&self, repeats: impl Operand, dim: impl Dim) -> Result<Self> {
        call("repeat_interleave", || {
            let dim = self.existing_dim(dim)?;
            match repeats.arg() {
                Arg::Tensor(repeats) => self.repeat_items_by(&repeats.detach(), dim),
                Arg::Scalar(Scalar::Int(count)) if usize::try_from(count).is_ok() => {
                    self.repeat_items(count as usize, dim)
                }
                Arg::Scalar(count) => bail!(Value, "the repeats must be an integer that is not negative, not {count}"),
            }
        })
    }

    fn repeat_items(&self, count: usize, dim: usize) -> Result<Self> {
        let mut stretched = Shape::from(self.shape());
        stretched.insert(dim + 1, count);
        self.unsqueeze(dim + 1)?.expand(&stretched)?.copy_contiguous()?.flatten(dim as isize..=dim as isize + 1)
    }

    fn repeat_items_by(&self, repeats: &Self, dim: usize) -> Result<Self> {
        let len = self.shape()[dim];
        ensure!(repeats.dtype().is_integer(), DType, "the repeats must be integers, not {}", repeats.dtype());
        ensure!(
            shape::broadcasts_to(repeats.shape(), &[len]),
            Shape,
            "repeats of shape {:?} do not match the {len} items of dim {dim}",
            repeats.shape()
        );
        ensure!(!repeats.lt(0)?.any(..)?.item::<bool>()?, Value, "the repeats must not be negative");
        if repeats.numel() == 1 {
            return self.repeat_items(repeats.item::<u64>()? as usize, dim);
        }
        // The repeats are summed as floats, which cannot wrap, and are exact for any total that memory could hold.
        let total: f64 = repeats.to(DType::F64)?.sum(..)?.item()?;
        ensure!(total < 2f64.powi(53), Memory, "the repeats add up to {total}, which no memory holds");
        self.index_select(dim, &run_numbers(&repeats.to(DType::I64)?.cumsum(0)?, total as usize)?)
    }
}
