//! Sorting and selection. One kernel finds positions and `gather` reads them, so none of these has a rule of its own.

use super::{Reduced, check_ordered};
use crate::internal::*;
use std::ops::Range;

options! {
    /// Options of [`Tensor::sort_with`] and [`Tensor::argsort_with`].
    SortOptions {
        /// Whether the greatest element comes first. Equal elements still keep their order.
        descending: bool = false;
    }
}

options! {
    /// Options of [`Tensor::topk_with`].
    TopkOptions {
        /// Whether to take the greatest elements, as by default, or the least.
        largest: bool = true;
    }
}

/// The positions along `dim` of the elements that a sort would put at `ranks`.
#[derive(Clone)]
struct Ranked {
    dim: usize,
    ranks: Range<usize>,
    descending: bool,
}

impl Primitive for Ranked {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        let mut spec = Spec::new(inputs[0].shape(), DType::I64);
        let (Range { start, end }, len) = (&self.ranks, spec.shape[self.dim]);
        ensure!(start <= end && *end <= len, Shape, "a dim of size {len} has no ranks {start}..{end}");
        spec.shape[self.dim] = self.ranks.len();
        one(spec)
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).ranked(&inputs[0], self.dim, self.ranks.clone(), self.descending)?)
    }

    no_gradient!();

    fn kind(&self) -> OpKind {
        OpKind::Ranked { dim: self.dim, descending: self.descending }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        vec![&mut self.ranks.start, &mut self.ranks.end]
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1, ..self.clone() })
    }
}

impl Tensor {
    /// Runs [`Ranked`]. The one element of a 0-d tensor has a 0-d position.
    pub(super) fn ranked(&self, dim: usize, ranks: Range<usize>, descending: bool) -> Result<Self> {
        let positions = apply(Ranked { dim, ranks, descending }, [&self.detach().atleast_1d()?])?;
        if self.ndim() == 0 { positions.squeeze(..) } else { Ok(positions) }
    }

    /// The elements in ascending order along `dim`, and the `i64` position that each came from. Equal elements keep
    /// their order, and NaN is greater than any number.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([3, 1, 2]).sort(0)?;
    /// assert_eq!((values, indices), (Tensor::new([1, 2, 3]), Tensor::new([1i64, 2, 0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sort(&self, dim: impl Dim) -> Result<(Self, Self)> {
        call("sort", || self.sort_with(dim, SortOptions::new()))
    }

    /// [`sort`](Self::sort) with options.
    #[track_caller]
    pub fn sort_with(&self, dim: impl Dim, options: SortOptions) -> Result<(Self, Self)> {
        call("sort_with", || {
            let positions = self.argsort_with(dim, options)?;
            Ok((self.gather(dim, &positions)?, positions))
        })
    }

    /// The positions that [`sort`](Self::sort) gives.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([3, 1, 3]).argsort(0)?, Tensor::new([1i64, 0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn argsort(&self, dim: impl Dim) -> Result<Self> {
        call("argsort", || self.argsort_with(dim, SortOptions::new()))
    }

    /// [`argsort`](Self::argsort) with options.
    #[track_caller]
    pub fn argsort_with(&self, dim: impl Dim, options: SortOptions) -> Result<Self> {
        call("argsort_with", || {
            let dim = dim.resolve(self.ndim())?;
            self.ranked(dim, 0..self.lane_len(dim), options.descending)
        })
    }

    /// The `k` greatest elements along `dim` and their positions: the start of a descending [`sort`](Self::sort), found
    /// without sorting the rest.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (values, indices) = Tensor::new([3, 9, 1, 5]).topk(2, -1)?;
    /// assert_eq!((values, indices), (Tensor::new([9, 5]), Tensor::new([1i64, 3])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn topk(&self, k: usize, dim: impl Dim) -> Result<(Self, Self)> {
        call("topk", || self.topk_with(k, dim, TopkOptions::new()))
    }

    /// [`topk`](Self::topk) with options.
    #[track_caller]
    pub fn topk_with(&self, k: usize, dim: impl Dim, options: TopkOptions) -> Result<(Self, Self)> {
        call("topk_with", || {
            let dim = dim.resolve(self.ndim())?;
            let len = self.lane_len(dim);
            ensure!(k <= len, Value, "k is {k}, but dim {dim} has only {len} elements");
            let positions = self.ranked(dim, 0..k, options.largest)?;
            Ok((self.gather(dim, &positions)?, positions))
        })
    }

    /// The `k`th least element over `dims`, counting from 1, and its position: what [`sort`](Self::sort) would put
    /// there.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([3, 9, 1, 5]).kthvalue(2, -1)?, (Tensor::new(3), Tensor::new(0i64)));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kthvalue(&self, k: usize, dims: impl Dims) -> Result<(Self, Self)> {
        call("kthvalue", || {
            Reduced::new(&dims, self)?.pick(self, |lanes| {
                let len = lanes.size(-1)?;
                ensure!((1..=len).contains(&k), Value, "k must be from 1 to {len}, not {k}");
                lanes.ranked(lanes.ndim() - 1, k - 1..k, false)
            })
        })
    }
}
