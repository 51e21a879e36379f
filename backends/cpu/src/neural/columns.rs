//! The loops of softmax and cross-entropy over a short dim that is not the last, such as the channels of an image.
//!
//! The array is a stack of matrices whose columns are normalised. The loops run along the rows, on a block of columns
//! at a time, so nothing is transposed.

use crate::math::{self, Real};
use crate::pool::{self, Shared};
use std::ops::Range;
use wengert_core::Array;

/// The most columns in a block.
pub(super) const BLOCK: usize = 256;
/// The most rows. A column is summed in order, which would lose accuracy in a longer one.
const MOST_ROWS: usize = 128;
/// The fewest columns that fill a vector.
const FEWEST_COLUMNS: usize = 16;

/// The shape of a stack of matrices.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    matrices: usize,
    rows: usize,
    columns: usize,
}

/// Some adjacent columns of one matrix.
#[derive(Clone, Copy)]
pub(super) struct Block {
    of: Columns,
    matrix: usize,
    first: usize,
    pub width: usize,
}

impl Columns {
    /// `None` if the kernels for lanes suit `x` better.
    pub(super) fn of(x: &Array, dim: usize) -> Option<Self> {
        let (&rows, later) = x.shape().get(dim..).filter(|_| x.numel() > 0)?.split_first()?;
        let (matrices, columns) = (x.shape()[..dim].iter().product(), later.iter().product());
        let suits = columns >= FEWEST_COLUMNS && rows <= MOST_ROWS && x.layout().is_contiguous();
        suits.then_some(Self { matrices, rows, columns })
    }

    /// Calls `body` on each block, in parallel, with the rows of `out` in that block. `out` is a stack of as many
    /// matrices with as many columns, and with any number of rows.
    pub(super) fn for_blocks<T: Send>(self, out: &mut [T], body: &(dyn Fn(Block, &mut [&mut [T]]) + Sync)) {
        let Self { matrices, rows, columns } = self;
        let (per_matrix, outputs) = (columns.div_ceil(BLOCK), Self { rows: out.len() / (matrices * columns), ..self });
        let out = Shared::new(out.as_mut_ptr());
        // SAFETY: each row of a block lies within `out`, and no two blocks or rows share an element.
        let row = |span: Range<usize>| unsafe { std::slice::from_raw_parts_mut(out.get().add(span.start), span.len()) };
        pool::for_ranges(matrices * per_matrix, 6 * rows * BLOCK.min(columns), |blocks| {
            for (matrix, first) in blocks.map(|number| (number / per_matrix, number % per_matrix * BLOCK)) {
                let block = Block { of: self, matrix, first, width: BLOCK.min(columns - first) };
                body(block, &mut Vec::from_iter(Block { of: outputs, ..block }.rows().map(row)));
            }
        });
    }
}

impl Block {
    /// Where a row of the block lies in the array.
    #[inline(always)]
    pub(super) fn row(self, row: usize) -> Range<usize> {
        let start = (self.matrix * self.of.rows + row) * self.of.columns + self.first;
        start..start + self.width
    }

    #[inline(always)]
    pub(super) fn rows(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.of.rows).map(move |row| self.row(row))
    }

    /// The numbers of the block's columns among those of all the matrices.
    #[inline(always)]
    pub(super) fn columns(self) -> Range<usize> {
        Self { of: Columns { rows: 1, ..self.of }, ..self }.row(0)
    }

    /// The maximum of each column of `x`, and its sum of `exp(x - max)`. The terms go to the rows that `out` has.
    #[inline(always)]
    pub(super) fn shifted_exps<T: Real>(self, x: &[T], out: &mut [&mut [T]]) -> [[T; BLOCK]; 2] {
        let (mut maxima, mut totals, mut unused) = ([T::neg_infinity(); BLOCK], [T::zero(); BLOCK], [T::zero(); BLOCK]);
        for row in self.rows() {
            // A maximum may miss a NaN, which still propagates to the whole column through the sum.
            for (max, &x) in maxima.iter_mut().zip(&x[row]) {
                *max = if x > *max { x } else { *max };
            }
        }
        for (number, row) in self.rows().enumerate() {
            let exps = out.get_mut(number).map_or(&mut unused[..], |row| row);
            for (((exp, total), &max), &x) in exps.iter_mut().zip(&mut totals).zip(&maxima).zip(&x[row]) {
                *exp = math::exp_nonpositive(x - max);
                *total += *exp;
            }
        }
        [maxima, totals]
    }
}
