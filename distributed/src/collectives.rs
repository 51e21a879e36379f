//! The interface between process groups and the library that moves their tensors.

use std::hash::{DefaultHasher, Hash, Hasher};
use wengert_core::{DType, Result, bail, dtype};
use wengert_ops::Tensor;

/// How [`all_reduce`](crate::ProcessGroup::all_reduce) combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum. Integers wrap, and for `bool` it tells whether any is true.
    Sum,
    /// The mean, for floats and complex numbers.
    #[doc(alias = "Avg")]
    Mean,
    /// The product. For `bool` it tells whether all are true.
    #[doc(alias = "Product")]
    Prod,
    /// The greatest, or NaN if there is one.
    Max,
    /// The least, or NaN if there is one.
    Min,
}

impl ReduceOp {
    /// Combines the rows of a matrix, in its dtype.
    pub(crate) fn of(self, rows: &Tensor) -> Result<Tensor> {
        match self {
            Self::Sum => rows.sum(0),
            Self::Mean if !dtype::is_inexact(rows.dtype()) => bail!(DType, "{} has no mean; cast it", rows.dtype()),
            Self::Mean => rows.mean(0),
            Self::Prod => rows.prod(0),
            Self::Max => rows.max(0),
            Self::Min => rows.min(0),
        }?
        .to(rows.dtype())
    }
}

/// The collective operations. All ranks make the same calls in the same order, with one shape and dtype.
///
/// Tensors are untracked, and may have any layout and device. A result lies on its input's device, and has the same
/// bits on every rank. A rank that cannot finish a call ends the job, since the others cannot be told.
pub(crate) trait Collectives {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// The number of this rank among those on its machine.
    fn local_rank(&self) -> usize;

    fn broadcast(&self, tensor: &Tensor, root: usize) -> Result<Tensor>;

    fn all_reduce(&self, tensor: &Tensor, op: ReduceOp) -> Result<Tensor>;

    /// The result has a first dim for the ranks.
    fn all_gather(&self, tensor: &Tensor) -> Result<Tensor>;
}

impl dyn Collectives + '_ {
    /// The text of each rank.
    pub(crate) fn gather_text(&self, text: &str) -> Result<Vec<String>> {
        let lens = self.all_gather(&Tensor::new(text.len() as u64))?.to_vec::<u64>()?;
        let mut padded = text.as_bytes().to_vec();
        padded.resize(lens.iter().copied().max().unwrap_or(0) as usize, 0);
        let rows = self.all_gather(&Tensor::new(padded))?;
        let text = |(rank, &len): (usize, &u64)| {
            Ok(String::from_utf8_lossy(&rows.select(0, rank)?.to_vec()?[..len as usize]).into_owned())
        };
        lens.iter().enumerate().map(text).collect()
    }

    /// The first rank whose `text` differs from rank 0's, with both texts. If all agree, each sends only a hash.
    pub(crate) fn first_mismatch(&self, text: &str) -> Result<Option<(usize, [String; 2])>> {
        let hashes = self.all_gather(&Tensor::new(digest(text)))?.to_vec::<u64>()?;
        let Some(rank) = hashes.iter().position(|&hash| hash != hashes[0]) else { return Ok(None) };
        self.gather_text(text).map(|texts| Some((rank, [0, rank].map(|rank| texts[rank].clone()))))
    }

    /// Fails on every rank unless all ranks pass the same description of what they are `doing`.
    pub(crate) fn agree(&self, doing: &str) -> Result<()> {
        let Some((rank, [first, other])) = self.first_mismatch(doing)? else { return Ok(()) };
        bail!(Distributed, "the ranks are out of step: rank 0 {first}, but rank {rank} {other}")
    }
}

/// A hash that is the same in all processes of one program.
pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A dtype and a shape as text, such as `f32 [2, 3]`.
pub(crate) fn describe(dtype: DType, shape: &[usize]) -> String {
    format!("{dtype} {shape:?}")
}
