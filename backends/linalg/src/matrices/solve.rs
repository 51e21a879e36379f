//! Linear systems and determinants.

use super::lu::{Factored, factor, swap_rows};
use super::tiny::{self, TINY};
use super::{Batch, Number, PANEL, dispatch, next_elements};
use faer::linalg::triangular_solve::*;
use faer::{MatMut, MatRef, Par};
use wengert_core::{Array, DType, Result, ensure};
use wengert_cpu::{Rows, for_rows, try_for_rows};

/// Fills the items of `out` with the `summary` of numbers whose product is the determinant of each matrix.
fn summarize<T: Number, Out: Rows>(
    mut a: Array,
    out: Out,
    summary: impl Fn(&[T], &mut Out, usize) + Sync,
) -> Result<()> {
    let batch @ Batch { rows: size, .. } = Batch::of(&a);
    try_for_rows(batch.len(), batch.work(), (a.as_mut_slice::<T>(), out), |indices, (mut all, mut out)| {
        let (mut swaps, mut pivots) = (vec![0; size], vec![T::of(0.0); size]);
        for item in 0..indices.len() {
            let a = next_elements(&mut all, size * size);
            let pivots = match factor(a, &mut swaps)? {
                Factored::Regular => {
                    for (i, pivot) in pivots.iter_mut().enumerate() {
                        *pivot = a[i * (size + 1)].scaled(std::hint::select_unpredictable(swaps[i] == i, 1.0, -1.0));
                    }
                    &pivots[..]
                }
                Factored::Singular => &[T::of(0.0)],
                Factored::NotFinite => &[T::of(f64::NAN)],
            };
            summary(pivots, &mut out, item);
        }
        Ok(())
    })
}

/// The determinant of each square matrix.
pub fn det(a: Array) -> Result<Array> {
    fn run<T: Number>(a: Array) -> Result<Array> {
        let mut dets = Batch::of(&a).values(&[], T::DTYPE)?;
        // A product in `f32` could overflow on its way.
        summarize(a, dets.as_mut_slice::<T>(), |pivots: &[T], dets, item| {
            dets[item] = match T::IS_REAL {
                true => T::of(pivots.iter().map(|pivot| pivot.complex().re).product()),
                false => pivots.iter().fold(T::of(1.0), |det, &pivot| det * pivot),
            };
        })?;
        Ok(dets)
    }
    dispatch!(run(a))
}

/// The sign of each determinant, and the logarithm of its magnitude.
pub fn slogdet(a: Array) -> Result<[Array; 2]> {
    fn run<T: Number>(a: Array) -> Result<[Array; 2]> {
        let batch = Batch::of(&a);
        let (mut signs, mut logs) = (batch.values(&[], T::DTYPE)?, batch.values(&[], DType::F64)?);
        summarize(a, (signs.as_mut_slice::<T>(), logs.as_mut_slice::<f64>()), |pivots: &[T], (signs, logs), item| {
            signs[item] = pivots.iter().fold(T::of(1.0), |sign, pivot| sign * pivot.sign());
            logs[item] = pivots.iter().map(|pivot| pivot.magnitude().ln()).sum();
        })?;
        Ok([signs, logs])
    }
    dispatch!(run(a))
}

/// Solves one system in place, given its index, its matrix, its right-hand sides and room for a swap of each row.
type Solver<'a, T> = dyn Fn(usize, &mut [T], &mut [T], &mut [usize]) -> Result<()> + Sync + 'a;

/// Divides the matrices of `b` evenly among those of `a`, and calls `solve` with each share as one wide matrix.
fn for_systems<T: Number>(mut a: Array, mut b: Array, solve: &Solver<T>) -> Result<Array> {
    if b.numel() > 0 {
        let batch @ Batch { rows: size, .. } = Batch::of(&a);
        let share = b.numel() / batch.len();
        try_for_rows(
            batch.len(),
            batch.work() + size * share,
            (a.as_mut_slice(), b.as_mut_slice()),
            |indices, (a, b)| {
                let (mut swaps, systems) =
                    (vec![0; size], a.chunks_exact_mut(size * size).zip(b.chunks_exact_mut(share)));
                indices.zip(systems).try_for_each(|(index, (a, b))| solve(index, a, b, &mut swaps))
            },
        )?;
    }
    Ok(b)
}

/// Runs `solve` on blocks of the right-hand sides `b` in parallel. Where there are few, the blocks are narrower.
#[inline(always)]
fn for_sides<T: Number>(b: &mut [T], size: usize, solve: impl Fn(&mut [T]) + Sync) {
    if b.len() <= 1024 {
        return solve(b);
    }
    let width = (b.len() / size).div_ceil(2).next_multiple_of(16).min(2 * PANEL);
    let mut blocks = Vec::from_iter(b.chunks_mut(width * size));
    for_rows(blocks.len(), width * size * size.div_ceil(8), blocks.as_mut_slice(), |_, blocks| {
        blocks.iter_mut().for_each(|block| solve(block));
    });
}

/// Solves in place with one triangle of `a`, taking its diagonal for ones if `unit`.
#[inline(always)]
fn substitute<T: Number>(a: &[T], size: usize, b: &mut [T], upper: bool, unit: bool) {
    if size <= TINY {
        return tiny::substitute(a, size, b, upper, unit);
    }
    let columns = b.len() / size;
    let (a, b) =
        (MatRef::from_column_major_slice(a, size, size), MatMut::from_column_major_slice_mut(b, size, columns));
    match (upper, unit) {
        (true, true) => solve_unit_upper_triangular_in_place(a, b, Par::Seq),
        (true, false) => solve_upper_triangular_in_place(a, b, Par::Seq),
        (false, true) => solve_unit_lower_triangular_in_place(a, b, Par::Seq),
        (false, false) => solve_lower_triangular_in_place(a, b, Par::Seq),
    }
}

/// Solves `a @ x = b`. Each matrix of `a` serves an equally long run of those in `b`.
///
/// A singular matrix is refused if `strict`, and otherwise gives NaNs.
pub fn solve(a: Array, b: Array, strict: bool) -> Result<Array> {
    fn run<T: Number>(a: Array, b: Array, strict: bool) -> Result<Array> {
        for_systems::<T>(a, b, &|index, a, b, swaps| {
            let (factored, size) = (factor(a, swaps)?, swaps.len());
            ensure!(
                !(strict && factored == Factored::Singular),
                Value,
                "matrix {index} of the batch is singular; `lstsq` gives a least-squares answer"
            );
            match factored {
                Factored::Regular => for_sides(b, size, |b| {
                    b.chunks_exact_mut(size).for_each(|column| swap_rows(column, swaps));
                    substitute(a, size, b, false, true);
                    substitute(a, size, b, true, false);
                }),
                _ => b.fill(T::of(f64::NAN)),
            }
            Ok(())
        })
    }
    dispatch!(run(a, b, strict))
}

/// As [`solve`], reading one triangle of `a`, and taking its diagonal for ones if `unit`.
pub fn solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Result<Array> {
    fn run<T: Number>(a: Array, b: Array, upper: bool, unit: bool) -> Result<Array> {
        let size = Batch::of(&a).rows;
        for_systems::<T>(a, b, &|_, a, b, _| {
            for_sides(b, size, |b| substitute(a, size, b, upper, unit));
            Ok(())
        })
    }
    dispatch!(run(a, b, upper, unit))
}
