//! Where the elements of an array lie in its buffer.

mod relocate;
mod views;

use crate::{Result, Shape, ensure, shape};
use std::sync::Arc;

/// The stride of each dim, in elements. Up to four need no allocation.
pub type Strides = tinyvec::TinyVec<[isize; 4]>;

/// The most dims that a layout stores inline.
const INLINE: usize = 4;

/// A shape with strides and an offset, all counted in elements. Strides may be zero or negative.
///
/// The shape always passes [`shape::checked_numel`], and every element has an offset in `0..=isize::MAX`.
///
/// Every op clones and queries several layouts, so the dims are stored inline and `numel` and contiguity are cached.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    /// `sizes` and `strides` are zero past the last dim.
    sizes: [usize; INLINE],
    strides: [isize; INLINE],
    /// All the sizes and strides, if there are more than [`INLINE`] dims.
    spilled: Option<Arc<(Vec<usize>, Vec<isize>)>>,
    offset: usize,
    numel: usize,
    ndim: u32,
    order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Order {
    /// The strides are those that [`Layout::contiguous`] gives.
    RowMajor,
    /// The strides differ from row-major only where they are never used: in dims of size one, or in an empty layout.
    Contiguous,
    Other,
}

impl Default for Layout {
    /// The layout of a 0-d array.
    #[inline]
    fn default() -> Self {
        Self::SCALAR
    }
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.at(self.offset)
    }

    #[inline(always)]
    fn clone_from(&mut self, source: &Self) {
        self.spilled = source.spilled.clone();
        (self.sizes, self.strides, self.offset) = (source.sizes, source.strides, source.offset);
        (self.numel, self.ndim, self.order) = (source.numel, source.ndim, source.order);
    }
}

impl Layout {
    pub(crate) const SCALAR: Self =
        Self { sizes: [0; _], strides: [0; _], spilled: None, offset: 0, numel: 1, ndim: 0, order: Order::RowMajor };

    /// Does not panic on a shape whose size overflows, so that the caller can check the result afterwards.
    fn new(shape: &[usize], strides: &[isize], offset: usize) -> Self {
        let mut layout = Self { offset, ndim: shape.len() as u32, ..Self::default() };
        let (mut step, mut row_major, mut contiguous) = (1isize, true, true);
        for (dim, (&size, &stride)) in shape.iter().zip(strides).enumerate().rev() {
            row_major &= stride == step;
            contiguous &= stride == step || size == 1;
            (step, layout.numel) = (step.wrapping_mul(size.max(1) as isize), layout.numel.wrapping_mul(size));
            if dim < INLINE {
                (layout.sizes[dim], layout.strides[dim]) = (size, stride);
            }
        }
        if !row_major {
            layout.order = if contiguous || layout.numel == 0 { Order::Contiguous } else { Order::Other };
        }
        if shape.len() > INLINE {
            layout.spilled = Some(Arc::new((shape.to_vec(), strides.to_vec())));
        }
        layout
    }

    /// Row-major order, with no gaps.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        shape::checked_numel(shape)?;
        Ok(Self::row_major(shape))
    }

    /// Any strides and offset that keep the elements addressable.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), Shape, "shape {shape:?} and strides {strides:?} differ in length");
        let numel = shape::checked_numel(shape)?;
        let reaches = || shape.iter().zip(strides).map(|(&size, &stride)| (size as i128 - 1) * stride as i128);
        let least = offset as i128 + reaches().filter(|&reach| reach < 0).sum::<i128>();
        let greatest = offset as i128 + reaches().filter(|&reach| reach > 0).sum::<i128>();
        ensure!(
            numel == 0 || (least >= 0 && greatest < isize::MAX as i128),
            Shape,
            "shape {shape:?} with strides {strides:?} and offset {offset} reaches outside memory"
        );
        // The stride of a dim of size one or of an empty layout may be anything, so it is set to 1, which cannot
        // overflow.
        let tame = |(&size, &stride): (&usize, &isize)| if numel == 0 || size == 1 { 1 } else { stride };
        let strides: Strides = shape.iter().zip(strides).map(tame).collect();
        Ok(Self::new(shape, &strides, if numel == 0 { 0 } else { offset }))
    }

    /// `shape` with no gaps, and with its dims nested in `order`, outermost first.
    pub fn nested(shape: &[usize], order: &[usize]) -> Result<Self> {
        shape::checked_numel(shape).map(|_| Self::packed(shape, order.iter().rev().copied()))
    }

    /// No gaps, with the dims nested in the given order, innermost first.
    #[inline]
    fn packed(shape: &[usize], inner_to_outer: impl Iterator<Item = usize>) -> Self {
        let (mut strides, mut stride) = (shape::zeros(shape.len()), 1);
        for dim in inner_to_outer {
            strides[dim] = stride;
            stride *= shape[dim].max(1) as isize;
        }
        Self::new(shape, &strides, 0)
    }

    fn row_major(shape: &[usize]) -> Self {
        Self::packed(shape, (0..shape.len()).rev())
    }

    /// This shape in row-major order.
    #[inline]
    pub fn to_contiguous(&self) -> Self {
        if self.order == Order::RowMajor { self.at(0) } else { Self::row_major(self.shape()) }
    }

    /// This shape with no gaps, in the same stride order. An expanded layout gives row-major.
    #[inline]
    pub fn to_dense(&self) -> Self {
        if self.is_contiguous() || self.is_expanded() {
            return self.to_contiguous();
        }
        Self::packed(self.shape(), self.inner_to_outer().into_iter())
    }

    /// The dims in order of increasing absolute stride.
    pub fn inner_to_outer(&self) -> Shape {
        let mut dims: Shape = (0..self.ndim()).rev().collect();
        dims.sort_by_key(|&dim| self.strides()[dim].unsigned_abs());
        dims
    }

    /// The dims in order of decreasing absolute stride, as [`nested`](Self::nested) takes them.
    pub fn outer_to_inner(&self) -> Shape {
        self.inner_to_outer().into_iter().rev().collect()
    }

    /// The size of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.sizes.get(..self.ndim()).unwrap_or_else(|| self.spilled.as_ref().map_or(&[], |spilled| &spilled.0))
    }

    /// The stride of each dim.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.strides.get(..self.ndim()).unwrap_or_else(|| self.spilled.as_ref().map_or(&[], |spilled| &spilled.1))
    }

    /// The offset of the element with index zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether both layouts have the same shape.
    #[inline]
    pub fn same_shape(&self, other: &Self) -> bool {
        self.ndim == other.ndim && self.sizes == other.sizes && (self.ndim() <= INLINE || self.shape() == other.shape())
    }

    /// The number of dims.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.ndim as usize
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.numel
    }

    /// The size and stride of each dim.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.order != Order::Other
    }

    /// Whether this is the layout that [`contiguous`](Self::contiguous) gives.
    #[inline]
    pub fn is_fresh(&self) -> bool {
        self.order == Order::RowMajor && self.offset == 0
    }

    /// Whether each offset of [`span`](Self::span) holds exactly one element.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || (self.span().len() == self.numel() && self.is_nested())
    }

    /// Whether a stride of zero repeats elements.
    #[inline]
    pub fn is_expanded(&self) -> bool {
        self.order != Order::RowMajor && self.axes().any(|(size, stride)| size > 1 && stride == 0)
    }

    /// The least range of offsets that holds every element.
    #[inline]
    pub fn span(&self) -> std::ops::Range<usize> {
        if self.numel > 0 && self.is_contiguous() { self.offset..self.offset + self.numel } else { self.strided_span() }
    }

    fn strided_span(&self) -> std::ops::Range<usize> {
        if self.numel == 0 {
            return 0..0;
        }
        let mut span = self.offset..self.offset + 1;
        for (size, stride) in self.axes() {
            let reach = (size - 1).wrapping_mul(stride.unsigned_abs());
            if stride < 0 {
                span.start = span.start.wrapping_sub(reach)
            } else {
                span.end = span.end.wrapping_add(reach)
            }
        }
        span
    }

    /// Whether each dim's stride exceeds the extent of all the dims with smaller strides.
    fn is_nested(&self) -> bool {
        let mut reach = 0;
        self.inner_to_outer().into_iter().filter(|&dim| self.shape()[dim] > 1).all(|dim| {
            let (inner, stride) = (reach, self.strides()[dim].unsigned_abs());
            reach += (self.shape()[dim] - 1) * stride;
            stride > inner
        })
    }

    /// Whether two elements share an offset.
    #[inline]
    pub fn overlaps_itself(&self) -> bool {
        !self.is_contiguous() && !self.is_nested() && self.repeats_an_offset()
    }

    #[cold]
    fn repeats_an_offset(&self) -> bool {
        let span = self.span();
        if self.is_expanded() || self.numel() > span.len() {
            return true;
        }
        let mut seen = vec![false; span.len()];
        self.offsets().any(|offset| std::mem::replace(&mut seen[offset - span.start], true))
    }

    /// The offset of each element in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.numel()).map(|mut position| {
            let mut offset = self.offset;
            for (size, stride) in self.axes().rev() {
                offset = offset.wrapping_add_signed((position % size) as isize * stride);
                position /= size;
            }
            offset
        })
    }

    /// The same elements in a buffer that starts `start` elements later.
    pub fn rebased(&self, start: usize) -> Self {
        self.at(self.offset.saturating_sub(start))
    }

    #[inline(always)]
    fn at(&self, offset: usize) -> Self {
        Self { spilled: self.spilled.clone(), offset, ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_is_exact_for_interleaved_strides() {
        let overlaps =
            |shape: &[usize], strides: &[isize]| Layout::strided(shape, strides, 9).unwrap().overlaps_itself();
        assert!(!overlaps(&[3, 2], &[2, 3]));
        assert!(overlaps(&[4, 3], &[2, 3]));
        assert!(overlaps(&[2, 2], &[1, -1]));
        assert!(!overlaps(&[1, 2], &[0, -1]));
    }

    #[test]
    fn sizes_that_overflow_are_refused_even_when_empty() {
        assert!(Layout::contiguous(&[0, 1 << 40, 1 << 40]).is_err());
        assert!(Layout::strided(&[3], &[isize::MAX], 0).is_err());
        assert!(Layout::strided(&[3], &[-1], 1).is_err());
    }
}
