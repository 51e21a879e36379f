//! The loops that fold one tile.

use crate::math::Real;
use crate::number::{self, Number, with_accumulator, with_reduction};
use crate::simd::{self, vectorized};
use crate::tile::{Extent, Tile};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use wengert_core::DType;
use wengert_core::kernel::Reduction;

/// Writes one result for each row or column of a tile to `out`.
///
/// # Safety
/// The tile has adjacent columns and is valid for the extent, and `out` is valid for the results.
pub(crate) type Fold = unsafe fn(out: *mut u8, tile: Tile, extent: Extent);

#[derive(Clone, Copy)]
pub(crate) struct Folds {
    pub each_row: Fold,
    pub each_column: Fold,
}

impl Folds {
    /// `compute` is an [`accumulator`](wengert_core::dtype::accumulator).
    pub(crate) fn of(reduction: Reduction, compute: DType) -> Self {
        let mut folds = with_accumulator!(compute, T => {
            with_reduction!(number::on_stored(reduction, compute), T, combine => Self::new(std::convert::identity::<T>, combine))
        });
        match (reduction, compute) {
            (Reduction::Max, DType::F32) => folds.each_row = extremes::<f32, true>,
            (Reduction::Min, DType::F32) => folds.each_row = extremes::<f32, false>,
            (Reduction::Max, DType::F64) => folds.each_row = extremes::<f64, true>,
            (Reduction::Min, DType::F64) => folds.each_row = extremes::<f64, false>,
            _ => {}
        }
        folds
    }

    pub(crate) fn of_squares<T: Real>() -> Self {
        Self::new(
            #[inline(always)]
            |x: T| x * x,
            T::plus,
        )
    }

    /// The folds that combine, by `F`, what `M` makes of each element.
    fn new<T: Number, M: Fn(T) -> T + Copy, F: Fn(T, T) -> T + Copy>(_: M, _: F) -> Self {
        Self {
            each_row: |out, tile, Extent { rows, cols }| {
                // SAFETY: the contract of `Fold`.
                let (out, row) = unsafe {
                    (from_raw_parts_mut(out.cast(), rows), move |row| from_raw_parts(tile.row(row).cast(), cols))
                };
                // SAFETY: `new` was given values of `M` and `F`.
                let (map, combine) = unsafe { (simd::conjure::<M>(), simd::conjure::<F>()) };
                vectorized! {
                    for (index, out) in out.iter_mut().enumerate() {
                        *out = simd::fold::<T, T, 1>([row(index)], |[x]| map(x), combine);
                    }
                }
            },
            each_column: |out, tile, Extent { rows, cols }| {
                // SAFETY: the contract of `Fold`.
                let (out, row) = unsafe {
                    (from_raw_parts_mut(out.cast(), cols), move |row| from_raw_parts(tile.row(row).cast(), cols))
                };
                // SAFETY: `new` was given values of `M` and `F`.
                let (map, combine) = unsafe { (simd::conjure::<M>(), simd::conjure::<F>()) };
                vectorized!(fold_columns(out, rows, row, map, combine));
            },
        }
    }
}

/// The [`Fold`] that finds the greatest or the least float of each row.
///
/// A NaN-propagating comparison is too slow to keep up with the caches. So the fast path uses a plain comparison and
/// adds `element * 0`, which makes the result NaN if an element is not finite. Only such a row is folded again exactly.
unsafe fn extremes<T: Real, const GREATEST: bool>(out: *mut u8, tile: Tile, Extent { rows, cols }: Extent) {
    // SAFETY: the contract of `Fold`.
    let (out, row) =
        unsafe { (from_raw_parts_mut(out.cast(), rows), move |row| from_raw_parts(tile.row(row).cast(), cols)) };
    vectorized! {
        let signed = |x: T| if GREATEST { x } else { -x };
        let fast_max = |a: T, b: T| b.mul_add(T::zero(), if b > a { b } else { a });
        for (index, out) in out.iter_mut().enumerate() {
            let mut greatest = simd::fold([row(index)], |[x]| signed(x), fast_max);
            if greatest.is_nan() {
                greatest = simd::fold([row(index)], |[x]| signed(x), T::greater);
            }
            *out = signed(greatest);
        }
    }
}

#[inline(always)]
fn fold_columns<'a, T: Number>(
    out: &mut [T],
    rows: usize,
    row: impl Fn(usize) -> &'a [T],
    map: impl Fn(T) -> T,
    combine: impl Fn(T, T) -> T,
) {
    for (out, &value) in out.iter_mut().zip(row(0)) {
        *out = map(value);
    }
    let mut next = 1;
    while next + 4 <= rows {
        let [a, b, c, d] = [row(next), row(next + 1), row(next + 2), row(next + 3)];
        for ((((out, &a), &b), &c), &d) in out.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *out = combine(*out, combine(combine(map(a), map(b)), combine(map(c), map(d))));
        }
        next += 4;
    }
    for last in next..rows {
        for (out, &value) in out.iter_mut().zip(row(last)) {
            *out = combine(*out, map(value));
        }
    }
}
