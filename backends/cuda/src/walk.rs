//! The host's half of the kernels' `Walk` and `Team`.

use crate::arguments::{Argument, Words};
use crate::driver::BLOCK;
use std::fmt;
use wengert_core::Layout;
use wengert_core::axes::{Axes, Axis};
use wengert_core::shape::MAX_RANK;

/// The most dims of a walk that is not [`Index::Deep`].
pub(crate) const USUAL_RANK: usize = 6;

/// Below this many elements, vector loads gain nothing and are not worth compiling a second kernel.
pub(crate) const PACKED: usize = 4096;

const WARP: usize = 32;

/// The bytes of the widest load.
pub(crate) const VECTOR: usize = 16;

/// The kind of a walk. `Display` prints its name in the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Index {
    /// Positions and offsets have 32 bits.
    Narrow,
    /// They have 64 bits.
    Wide,
    /// They have 64 bits, and there are any number of dims.
    Deep,
}

impl Index {
    /// The narrowest type that can index a walk over `axes`.
    pub(crate) fn of<const N: usize>(axes: &Axes<N>) -> Self {
        let reach = |operand: usize| -> usize {
            axes.0.iter().map(|axis| axis.len.saturating_sub(1) * axis.strides[operand].unsigned_abs()).sum()
        };
        let greatest = (0..N).map(reach).fold(axes.count(), usize::max);
        if axes.0.len() > USUAL_RANK { Self::Deep } else { Self::reaching(greatest) }
    }

    /// The narrowest type that holds `offset`.
    pub(crate) fn reaching(offset: usize) -> Self {
        if i32::try_from(offset).is_ok() { Self::Narrow } else { Self::Wide }
    }

    pub(crate) fn walk<const N: usize>(self, axes: &Axes<N>) -> Walk<'_, N> {
        Walk { index: self, axes }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The axes of `shape` in each of `layouts`, which broadcast to it.
pub(crate) fn axes<const N: usize>(shape: &[usize], layouts: [&Layout; N]) -> impl Iterator<Item = Axis<N>> {
    let strides = layouts.map(|layout| layout.strides_for(shape));
    shape.iter().enumerate().map(move |(dim, &len)| Axis { len, strides: strides.each_ref().map(|of| of[dim]) })
}

/// How many elements of `size` bytes a thread loads at once.
pub(crate) fn pack_width(size: usize) -> usize {
    (VECTOR / size).min(8)
}

/// Whether packs of `width` along `row` stay aligned in an operand, wherever the `others` axes lead.
pub(crate) fn keeps_packs<'a, const N: usize>(
    operand: usize,
    row: &Axis<N>,
    others: impl IntoIterator<Item = &'a Axis<N>>,
    width: usize,
) -> bool {
    row.strides[operand] == 1
        && others.into_iter().all(|axis| axis.strides[operand].unsigned_abs().is_multiple_of(width))
}

/// Makes the innermost of `axes` count packs of `width`, if the first `operands` allow it, also along the `others`. All
/// but the first may repeat an element. Returns the strides within a pack.
pub(crate) fn pack<const N: usize>(
    axes: &mut Axes<N>,
    others: &[Axis<N>],
    operands: usize,
    width: usize,
) -> Option<[isize; N]> {
    let (row, outer) = axes.0.split_last_mut()?;
    let suits = |operand| {
        (operand > 0 && row.strides[operand] == 0) || keeps_packs(operand, row, outer.iter().chain(others), width)
    };
    (row.len.is_multiple_of(width) && (0..operands).all(suits))
        .then(|| std::mem::replace(row, Axis { len: row.len / width, strides: row.advance([0; N], width) }).strides)
}

pub(crate) struct Walk<'a, const N: usize> {
    index: Index,
    axes: &'a Axes<N>,
}

impl<const N: usize> Argument for Walk<'_, N> {
    fn push_to(&self, words: &mut Words) {
        let axes: &[_] = if self.axes.0.is_empty() { &[Axis::UNIT] } else { &self.axes.0 };
        [self.axes.count(), axes.len()].push_to(words);
        let end = words.len() + (1 + N) * if self.index == Index::Deep { MAX_RANK } else { USUAL_RANK };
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
    /// One thread.
    pub(crate) const SINGLE: Self = Self { size: 1, spacing: 1 };

    /// Adjacent threads, for a lane of `len` adjacent packs. One warp takes a longer share, since it needs no barrier.
    pub(crate) fn along(len: usize) -> Self {
        if len <= 8 * WARP {
            return Self::in_warp(len.div_ceil(2));
        }
        Self { size: len.div_ceil(8).min(BLOCK).next_power_of_two(), spacing: 1 }
    }

    /// Adjacent threads: at least `size` of them, up to a warp.
    pub(crate) fn in_warp(size: usize) -> Self {
        Self { size: size.min(WARP).next_power_of_two(), spacing: 1 }
    }

    /// Strided threads, so that loads coalesce when the elements of neighbouring `lanes` are adjacent.
    pub(crate) fn across(lanes: usize, len: usize) -> Self {
        let size = Self::along(len).size.min(BLOCK / lanes.min(WARP).next_power_of_two());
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
    fn a_walk_widens_when_its_count_reach_or_rank_needs_it() {
        let kind = |axes: &[(usize, isize)]| {
            Index::of(&Axes(axes.iter().map(|&(len, stride)| Axis { len, strides: [stride] }).collect()))
        };
        assert_eq!([kind(&[((1 << 31) - 1, 1)]), kind(&[(2, 3); USUAL_RANK])], [Index::Narrow; 2]);
        assert_eq!([kind(&[(1 << 31, 0)]), kind(&[(2, 1 << 30), (2, -1 << 30)])], [Index::Wide; 2]);
        assert_eq!(kind(&[(2, 3); USUAL_RANK + 1]), Index::Deep);
    }
}
