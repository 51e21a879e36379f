//! The description of one product.

use crate::number::Number;
use std::ops::Range;
use wengert_core::Layout;

/// A pointer to a matrix, with its strides in elements.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub start: *mut T,
    pub row_stride: isize,
    pub col_stride: isize,
}

// SAFETY: `Matrix` is only an address; each use of it is `unsafe` and gives its own reason.
unsafe impl<T> Sync for Matrix<T> {}

impl<T> Matrix<T> {
    /// The last two dims of `layout` over `memory`.
    pub(crate) fn new(memory: *const u8, layout: &Layout) -> Self {
        let [.., row_stride, col_stride] = *layout.strides() else { unreachable!("a matrix has two dims") };
        Self { start: memory.cast::<T>().wrapping_add(layout.offset()).cast_mut(), row_stride, col_stride }
    }

    /// Rows of adjacent elements, which start `stride` apart.
    #[inline(always)]
    pub(crate) fn by_rows(start: *const T, stride: usize) -> Self {
        Self { start: start.cast_mut(), row_stride: stride as isize, col_stride: 1 }
    }

    #[inline(always)]
    pub(crate) fn at(&self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.row_stride + col as isize * self.col_stride)
    }

    /// The matrix that starts at this element.
    #[inline(always)]
    pub(crate) fn from(&self, row: usize, col: usize) -> Self {
        Self { start: self.at(row, col), ..*self }
    }

    /// The matrix that lies `offset` elements further on.
    #[inline(always)]
    pub(crate) fn moved(&self, offset: isize) -> Self {
        Self { start: self.start.wrapping_offset(offset), ..*self }
    }

    #[inline(always)]
    pub(crate) fn transposed(&self) -> Self {
        Self { start: self.start, row_stride: self.col_stride, col_stride: self.row_stride }
    }
}

/// `out = alpha * a @ b + beta * added` for an `m × k` and a `k × n` matrix.
///
/// A task is *valid* if all its elements lie in live memory, nothing else touches `out`, and `out` overlaps no other
/// matrix, unless it is `added` itself.
#[derive(Clone, Copy)]
pub(crate) struct Task<T, B = T> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub a: Matrix<T>,
    pub b: Matrix<B>,
    pub out: Matrix<T>,
    pub alpha: T,
    /// The addend and its coefficient `beta`.
    pub added: Option<(Matrix<T>, T)>,
    /// Whether the elements of `a` and `b` are [`pairs`](super::pairs) of `bf16`.
    pub paired: bool,
}

impl<T: Number, B: Copy> Task<T, B> {
    /// `out = a @ b`
    #[inline(always)]
    pub(crate) fn new([m, k, n]: [usize; 3], a: Matrix<T>, b: Matrix<B>, out: Matrix<T>) -> Self {
        Self { m, k, n, a, b, out, alpha: one(), added: None, paired: false }
    }

    /// The task that adds its product to `out`.
    #[inline(always)]
    pub(crate) fn accumulating(self) -> Self {
        Self { added: Some((self.out, one())), ..self }
    }

    /// The task whose `a`, `b`, `out` and addend lie these offsets further on.
    #[inline(always)]
    pub(super) fn moved(&self, [a, b, out, added]: [isize; 4]) -> Self {
        let added = self.added.map(|(matrix, beta)| (matrix.moved(added), beta));
        Self { a: self.a.moved(a), b: self.b.moved(b), out: self.out.moved(out), added, ..*self }
    }

    /// The task that fills these rows and columns.
    #[inline(always)]
    pub(crate) fn tile(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (row, col) = (rows.start, cols.start);
        let (a, b, out) = (self.a.from(row, 0), self.b.from(0, col), self.out.from(row, col));
        let added = self.added.map(|(added, beta)| (added.from(row, col), beta));
        Self { m: rows.len(), n: cols.len(), a, b, out, added, ..*self }
    }

    /// The task for this range of `k`. It must run after the tasks for earlier terms, since it adds to their result.
    #[inline(always)]
    pub(crate) fn terms(&self, terms: Range<usize>) -> Self {
        let part = Self { k: terms.len(), a: self.a.from(0, terms.start), b: self.b.from(terms.start, 0), ..*self };
        if terms.start == 0 { part } else { part.accumulating() }
    }

    /// The same task with another right operand.
    #[inline(always)]
    pub(crate) fn with_b<C>(&self, b: Matrix<C>) -> Task<T, C> {
        let Self { m, k, n, a, out, alpha, added, paired, .. } = *self;
        Task { m, k, n, a, b, out, alpha, added, paired }
    }

    /// Finishes one element from its sum of products.
    ///
    /// # Safety
    /// The task is valid and the element is in range.
    #[inline(always)]
    pub(super) unsafe fn store(&self, row: usize, col: usize, sum: T) {
        let sum = self.alpha.times(sum);
        // SAFETY: the caller's contract.
        unsafe { *self.out.at(row, col) = self.added.map_or(sum, |(it, beta)| sum.plus(beta.times(*it.at(row, col)))) }
    }
}

#[inline(always)]
pub(super) fn one<T: Number>() -> T {
    wengert_core::Scalar::Int(1).to()
}

/// Cuts `0..len` into `count` nearly equal ranges that start at multiples of `unit`, and returns range `number`.
#[inline]
pub(crate) fn piece(len: usize, unit: usize, count: usize, number: usize) -> Range<usize> {
    if count == 1 {
        return 0..len;
    }
    let units = len.div_ceil(unit);
    // The larger ranges are spread out, so that threads which take consecutive ranges get equal work.
    let bound = |number: usize| len.min((units / count * number + (units % count * number).div_ceil(count)) * unit);
    bound(number)..bound(number + 1)
}

/// Cuts `0..len` into the fewest nearly equal ranges of at most `most` items. `most` is a multiple of `unit`.
#[inline]
pub(crate) fn pieces(len: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let count = if len <= most { len.min(1) } else { len.div_ceil(most) };
    (0..count).map(move |number| piece(len, unit, count, number))
}
