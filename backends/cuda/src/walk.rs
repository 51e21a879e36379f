//! The host's half of the kernels' `Walk` and `Team`.

use crate::arguments::{Argument, Words};
use crate::driver::BLOCK;
use std::fmt;
use wengert_core::axes::{Axes, Axis};
use wengert_core::{Layout, shape};

/// The most dims of a 32-bit walk, and of a 64-bit walk.
pub(crate) const NARROW_RANK: usize = 6;
pub(crate) const WIDE_RANK: usize = shape::MAX_RANK;

/// The integer type of a kernel's positions and offsets. `Display` prints its name in the kernels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Index {
    Narrow,
    Wide,
}

impl Index {
    /// The narrowest type that can index a walk over `axes`.
    pub(crate) fn of<const N: usize>(axes: &Axes<N>) -> Self {
        let reach = |operand: usize| -> usize {
            axes.0.iter().map(|axis| axis.len.saturating_sub(1) * axis.strides[operand].unsigned_abs()).sum()
        };
        let greatest = (0..N).map(reach).fold(axes.count(), usize::max);
        if axes.0.len() <= NARROW_RANK && i32::try_from(greatest).is_ok() { Self::Narrow } else { Self::Wide }
    }

    pub(crate) fn walk<const N: usize>(self, axes: &Axes<N>) -> Walk<'_, N> {
        Walk { index: self, axes }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Narrow { "i32" } else { "i64" })
    }
}

/// The axes of `shape` in each of `layouts`, which broadcast to it.
pub(crate) fn axes<const N: usize>(shape: &[usize], layouts: [&Layout; N]) -> impl Iterator<Item = Axis<N>> {
    let strides = layouts.map(|layout| layout.strides_for(shape));
    shape.iter().enumerate().map(move |(dim, &len)| Axis { len, strides: strides.each_ref().map(|of| of[dim]) })
}

pub(crate) struct Walk<'a, const N: usize> {
    index: Index,
    axes: &'a Axes<N>,
}

impl<const N: usize> Argument for Walk<'_, N> {
    fn push_to(&self, words: &mut Words) {
        let axes: &[_] = if self.axes.0.is_empty() { &[Axis::UNIT] } else { &self.axes.0 };
        [self.axes.count(), axes.len()].push_to(words);
        let end = words.len() + (1 + N) * if self.index == Index::Narrow { NARROW_RANK } else { WIDE_RANK };
        for axis in axes.iter().rev() {
            let size = axis.len as u64;
            words.push(if self.index == Index::Narrow { reciprocal(size) << 32 | size } else { size });
            axis.strides.push_to(words);
        }
        words.resize(end, 0);
    }
}

/// The magic number for division by `size`: for any `n` below 2^31, `n / size` equals
/// `n * reciprocal(size) >> (31 + ceil(log2(size)))`.
fn reciprocal(size: u64) -> u64 {
    (size.next_power_of_two() << 31).div_ceil(size.max(1))
}

/// The threads of a block that work on one lane.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    pub size: usize,
    spacing: usize,
}

impl Team {
    /// Adjacent threads, for a lane of `len` adjacent elements.
    pub(crate) fn along(len: usize) -> Self {
        Self { size: len.div_ceil(4).min(BLOCK).next_power_of_two(), spacing: 1 }
    }

    /// Strided threads, so that loads coalesce when the elements of neighbouring `lanes` are adjacent.
    pub(crate) fn across(lanes: usize, len: usize) -> Self {
        let size = Self::along(len).size.min(BLOCK / lanes.min(32).next_power_of_two());
        Self { size, spacing: BLOCK / size }
    }

    pub(crate) fn blocks(self, lanes: usize) -> usize {
        lanes.div_ceil(BLOCK / self.size)
    }
}

impl Argument for Team {
    fn push_to(&self, words: &mut Words) {
        [self.size, self.spacing].push_to(words);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_exactly_and_fits_in_32_bits() {
        let most = i32::MAX as u64;
        for size in
            (1..2000).chain((11..31).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1])).chain([most])
        {
            let (factor, shift) = (reciprocal(size), 31 + size.next_power_of_two().ilog2());
            assert!(u32::try_from(factor).is_ok());
            for n in [0, size - 1, size, most / size * size - 1, most / size * size, most] {
                assert_eq!((n * factor) >> shift, n / size, "{n} / {size}");
            }
        }
    }

    #[test]
    fn a_walk_is_wide_when_its_count_reach_or_rank_needs_it() {
        let is_wide = |axes: &[(usize, isize)]| {
            Index::of(&Axes(axes.iter().map(|&(len, stride)| Axis { len, strides: [stride] }).collect())) == Index::Wide
        };
        assert!(!is_wide(&[((1 << 31) - 1, 1)]) && !is_wide(&[(2, 3); NARROW_RANK]));
        assert!(
            is_wide(&[(1 << 31, 0)]) && is_wide(&[(2, 1 << 30), (2, -1 << 30)]) && is_wide(&[(2, 3); NARROW_RANK + 1])
        );
    }
}
