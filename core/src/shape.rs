//! Shapes, dims and broadcasting.

use crate::{Result, bail, ensure};
use tinyvec::TinyVec;

/// The most dims that a tensor may have.
pub const MAX_RANK: usize = 64;

/// The size of each dim. Up to four need no allocation.
pub type Shape = TinyVec<[usize; 4]>;

/// `items` as a [`Shape`] or as strides, without the call to `memcpy` that `from` makes.
#[inline]
pub fn list<T: Copy + Default>(items: &[T]) -> TinyVec<[T; 4]> {
    let at = |index: usize| items.get(index).copied().unwrap_or_default();
    if items.len() <= 4 { TinyVec::from_array_len([at(0), at(1), at(2), at(3)], items.len()) } else { spill(items) }
}

#[cold]
fn spill<T: Copy + Default>(items: &[T]) -> TinyVec<[T; 4]> {
    TinyVec::Heap(items.to_vec())
}

/// `len` strides to fill in.
#[inline]
pub(crate) fn zeros(len: usize) -> TinyVec<[isize; 4]> {
    if len <= 4 { TinyVec::from_array_len([0; 4], len) } else { TinyVec::Heap(vec![0; len]) }
}

/// The number of elements in `shape`, refusing a shape whose strides would overflow or that has too many dims.
#[inline]
pub fn checked_numel(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, Shape, "a tensor has at most {MAX_RANK} dims, not {}", shape.len());
    match shape.iter().try_fold(1isize, |product, &size| product.checked_mul(isize::try_from(size.max(1)).ok()?)) {
        Some(_) => Ok(shape.iter().product()),
        None => bail!(Memory, "the size of shape {shape:?} overflows"),
    }
}

/// The shape to which `a` and `b` broadcast.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = list(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, Shape, "shapes {a:?} and {b:?} do not broadcast");
        if *size == 1 {
            *size = other;
        }
    }
    checked_numel(&shape)?;
    Ok(shape)
}

/// The shape to which all of `shapes` broadcast.
#[inline]
pub fn broadcast_all<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Shape> {
    let (mut shapes, mut first) = (shapes.into_iter(), [].as_slice());
    while let Some(shape) = shapes.next() {
        if first.is_empty() {
            first = shape;
        } else if !shape.is_empty() && !same(shape, first) {
            return shapes.try_fold(broadcast(first, shape)?, |all, shape| broadcast(&all, shape));
        }
    }
    Ok(list(first))
}

/// Whether `from` broadcasts to exactly `to`.
pub fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

/// `a == b` without the call to `memcmp`, which costs more than comparing a few sizes.
#[inline]
pub fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// `index` counted from the end of `len` items if it is negative; `None` if there is no such item.
#[inline]
pub fn wrap(index: i64, len: usize) -> Option<usize> {
    let position = if index < 0 { index + len as i64 } else { index };
    usize::try_from(position).ok().filter(|&position| position < len)
}

/// Resolves a dim that may count from the end. As in PyTorch, a 0-d tensor accepts dims 0 and -1.
#[inline]
pub fn resolve_dim(dim: i64, ndim: usize) -> Result<usize> {
    match wrap(dim, ndim.max(1)) {
        Some(dim) => Ok(dim),
        None => bail!(Shape, "dim {dim} is out of range: expected {} to {}", -(ndim.max(1) as i64), ndim.max(1) - 1),
    }
}

/// The index of the element at a row-major `position` in `shape`.
pub fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for size in index.iter_mut().rev() {
        (*size, position) = (position % *size, position / *size);
    }
    index
}

/// A set of dims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DimSet(u64);

impl DimSet {
    /// Every dim of a tensor with `ndim` dims.
    pub fn all(ndim: usize) -> Self {
        (0..ndim).collect()
    }

    /// Resolves dims that may count from the end, refusing repeats.
    pub fn resolve(dims: &[i64], ndim: usize) -> Result<Self> {
        let mut set = Self::default();
        for &dim in dims {
            let resolved = resolve_dim(dim, ndim)?;
            ensure!(!set.contains(resolved), Shape, "dim {resolved} appears twice in {dims:?}");
            set.0 |= 1 << resolved;
        }
        Ok(if ndim == 0 { Self::default() } else { set })
    }

    /// Whether `dim` is in the set.
    #[inline]
    pub fn contains(self, dim: usize) -> bool {
        self.0 >> dim & 1 == 1
    }

    /// Whether the set has no dims.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The dims in ascending order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |&dim| self.contains(dim))
    }

    /// `shape` after reducing these dims, which get size 1 if `keep` and are dropped otherwise.
    pub fn reduce(self, shape: &[usize], keep: bool) -> Shape {
        let reduced = |(dim, &size)| if self.contains(dim) { keep.then_some(1) } else { Some(size) };
        shape.iter().enumerate().filter_map(reduced).collect()
    }

    /// How many elements of `shape` are reduced into each result of a reduction over these dims.
    pub fn count(self, shape: &[usize]) -> usize {
        self.iter().map(|dim| shape[dim]).product()
    }
}

impl FromIterator<usize> for DimSet {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> Self {
        Self(dims.into_iter().fold(0, |set, dim| set | 1 << dim))
    }
}
