//! The dims of several operands that are walked together.

use smallvec::SmallVec;

/// One dim, with its stride in each of `N` operands.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    /// The number of items.
    pub len: usize,
    /// The stride in each operand.
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// An axis of one item.
    pub const UNIT: Self = Self { len: 1, strides: [0; N] };

    /// Moves `offsets` along this axis.
    #[inline]
    pub fn advance(&self, mut offsets: [isize; N], steps: usize) -> [isize; N] {
        for (offset, stride) in offsets.iter_mut().zip(self.strides) {
            *offset += steps as isize * stride;
        }
        offsets
    }
}

/// Axes of more than one item, outermost first.
pub struct Axes<const N: usize>(pub SmallVec<[Axis<N>; 4]>);

impl<const N: usize> Axes<N> {
    /// Coalesces `axes`, keeping their row-major iteration order.
    pub fn in_order(axes: impl Iterator<Item = Axis<N>>) -> Self {
        let mut axes = Self(axes.filter(|axis| axis.len != 1).collect());
        axes.merge();
        axes
    }

    /// Sorts and coalesces `axes` so that the first operand is walked in memory order.
    pub fn by_first_stride(axes: impl Iterator<Item = Axis<N>>) -> Self {
        let mut axes = Self(axes.filter(|axis| axis.len != 1).collect());
        axes.0.sort_by_key(|axis| std::cmp::Reverse(axis.strides[0].unsigned_abs()));
        axes.merge();
        axes
    }

    fn merge(&mut self) {
        self.0.dedup_by(|inner, outer| {
            let evenly_spaced = inner.advance([0; N], inner.len) == outer.strides;
            if evenly_spaced {
                *outer = Axis { len: outer.len * inner.len, strides: inner.strides };
            }
            evenly_spaced
        });
    }

    /// Takes the innermost axis out.
    #[inline]
    pub fn pop(&mut self) -> Axis<N> {
        self.0.pop().unwrap_or(Axis::UNIT)
    }

    /// The number of positions.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.len).product()
    }

    /// The offset of `position` in each operand.
    #[inline]
    pub fn offsets(&self, mut position: usize) -> [isize; N] {
        let Some((outermost, inner)) = self.0.split_first() else { return [0; N] };
        let mut offsets = [0; N];
        for axis in inner.iter().rev() {
            offsets = axis.advance(offsets, position % axis.len);
            position /= axis.len;
        }
        outermost.advance(offsets, position)
    }
}
