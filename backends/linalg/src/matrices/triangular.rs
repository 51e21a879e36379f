//! Triangular factors, and what they solve.

use super::{Batch, Number, dispatch, is_finite, keep_lower, matrix, scratch};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::*;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};
use wengert_core::{Array, DType, Result, bail, ensure};

/// The outcome of LU factorization with partial pivoting.
enum Factored {
    /// The product of the factors is the matrix with its rows permuted. `sign` is the sign of the permutation.
    Regular {
        sign: f64,
    },
    Singular,
    NotFinite,
}

/// Working space to factor square matrices of one size.
struct Lu {
    /// The row of the matrix from which each row of the factors came.
    order: Vec<usize>,
    inverse_order: Vec<usize>,
    scratch: MemBuffer,
}

impl Lu {
    fn new<T: Number>(size: usize) -> Result<Self> {
        let scratch = scratch(lu_in_place_scratch::<usize, T>(size, size, Par::Seq, Default::default()))?;
        Ok(Self { order: vec![0; size], inverse_order: vec![0; size], scratch })
    }

    /// Writes both factors over `a`.
    fn factor<T: Number>(&mut self, mut a: MatMut<T>) -> Factored {
        if !is_finite(a.rb()) {
            return Factored::NotFinite;
        }
        let stack = MemStack::new(&mut self.scratch);
        let (info, _) =
            lu_in_place(a.rb_mut(), &mut self.order, &mut self.inverse_order, Par::Seq, stack, Default::default());
        if (0..a.nrows()).any(|i| a[(i, i)] == 0.0.into()) {
            return Factored::Singular;
        }
        Factored::Regular { sign: if info.transposition_count % 2 == 0 { 1.0 } else { -1.0 } }
    }
}

/// Calls `report` with the index of each matrix and numbers whose product is its determinant.
fn for_pivots<T: Number>(mut a: Array, mut report: impl FnMut(usize, &[T])) -> Result<()> {
    let batch = Batch::of(&a);
    let (mut lu, mut pivots) = (Lu::new::<T>(if batch.len() == 0 { 0 } else { batch.rows })?, Vec::new());
    for index in 0..batch.len() {
        let mut a = matrix::<T>(&mut a, index);
        pivots.clear();
        match lu.factor(a.rb_mut()) {
            Factored::Regular { sign } => pivots.extend((0..batch.rows).map(|i| a[(i, i)]).chain([sign.into()])),
            Factored::Singular => pivots.push(0.0.into()),
            Factored::NotFinite => pivots.push(f64::NAN.into()),
        }
        report(index, &pivots);
    }
    Ok(())
}

/// The determinant of each square matrix.
pub fn det(a: Array) -> Result<Array> {
    fn run<T: Number>(a: Array) -> Result<Array> {
        let mut det = Batch::of(&a).values(&[], T::DTYPE)?;
        let dets = det.as_mut_slice::<T>();
        for_pivots(a, |index, pivots: &[T]| dets[index] = pivots.iter().fold(T::from(1.0), |det, &pivot| det * pivot))?;
        Ok(det)
    }
    dispatch!(run(a))
}

/// The sign of each determinant, and the logarithm of its magnitude.
pub fn slogdet(a: Array) -> Result<[Array; 2]> {
    fn run<T: Number>(a: Array) -> Result<[Array; 2]> {
        let batch = Batch::of(&a);
        let (mut sign, mut log) = (batch.values(&[], T::DTYPE)?, batch.values(&[], DType::F64)?);
        let (signs, logs) = (sign.as_mut_slice::<T>(), log.as_mut_slice::<f64>());
        for_pivots(a, |index, pivots: &[T]| {
            signs[index] = pivots.iter().fold(T::from(1.0), |sign, &pivot| sign * pivot.sign());
            logs[index] = pivots.iter().map(|pivot| pivot.magnitude().ln()).sum();
        })?;
        Ok([sign, log])
    }
    dispatch!(run(a))
}

/// Divides the matrices of `b` evenly among those of `a`, and calls `solve` with each share as one wide matrix.
fn for_systems<T: Number>(
    mut a: Array,
    mut b: Array,
    mut solve: impl FnMut(usize, MatMut<T>, MatMut<T>) -> Result<()>,
) -> Result<Array> {
    if b.numel() > 0 {
        let batch = Batch::of(&a);
        let share = b.numel() / batch.len();
        for (index, sides) in b.as_mut_slice::<T>().chunks_exact_mut(share).enumerate() {
            let sides = MatMut::from_column_major_slice_mut(sides, batch.rows, share / batch.rows);
            solve(index, matrix(&mut a, index), sides)?;
        }
    }
    Ok(b)
}

/// Solves `a @ x = b`. Each matrix of `a` serves an equally long run of those in `b`.
///
/// A singular matrix is refused if `strict`, and otherwise gives NaNs.
pub fn solve(a: Array, b: Array, strict: bool) -> Result<Array> {
    fn run<T: Number>(a: Array, b: Array, strict: bool) -> Result<Array> {
        let (mut lu, mut reordered) = (Lu::new::<T>(if b.numel() == 0 { 0 } else { Batch::of(&a).rows })?, Vec::new());
        for_systems::<T>(a, b, |index, mut a, mut b| {
            let factored = lu.factor(a.rb_mut());
            ensure!(
                !(strict && matches!(factored, Factored::Singular)),
                Value,
                "matrix {index} of the batch is singular; `pinv` gives a least-squares answer"
            );
            if !matches!(factored, Factored::Regular { .. }) {
                b.fill(f64::NAN.into());
                return Ok(());
            }
            for column in b.rb_mut().col_iter_mut() {
                reordered.clear();
                reordered.extend(lu.order.iter().map(|&row| column[row]));
                column.iter_mut().zip(&reordered).for_each(|(x, value)| *x = *value);
            }
            solve_unit_lower_triangular_in_place(a.rb(), b.rb_mut(), Par::Seq);
            solve_upper_triangular_in_place(a.rb(), b, Par::Seq);
            Ok(())
        })
    }
    dispatch!(run(a, b, strict))
}

/// As [`solve`], reading one triangle of `a`, and taking its diagonal for ones if `unit`.
pub fn solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Result<Array> {
    fn run<T: Number>(a: Array, b: Array, upper: bool, unit: bool) -> Result<Array> {
        for_systems::<T>(a, b, |_, a, b| {
            match (upper, unit) {
                (true, true) => solve_unit_upper_triangular_in_place(a.rb(), b, Par::Seq),
                (true, false) => solve_upper_triangular_in_place(a.rb(), b, Par::Seq),
                (false, true) => solve_unit_lower_triangular_in_place(a.rb(), b, Par::Seq),
                (false, false) => solve_lower_triangular_in_place(a.rb(), b, Par::Seq),
            }
            Ok(())
        })
    }
    dispatch!(run(a, b, upper, unit))
}

/// The lower Cholesky factor of each Hermitian matrix, of which the lower triangle is read.
pub fn cholesky(a: Array) -> Result<Array> {
    fn run<T: Number>(mut a: Array) -> Result<Array> {
        if a.numel() == 0 {
            return Ok(a);
        }
        let batch = Batch::of(&a);
        let mut scratch = scratch(cholesky_in_place_scratch::<T>(batch.rows, Par::Seq, Default::default()))?;
        for index in 0..batch.len() {
            let (mut a, stack) = (matrix::<T>(&mut a, index), MemStack::new(&mut scratch));
            (0..batch.rows).for_each(|i| a[(i, i)] = a[(i, i)].complex().re.into());
            if let Err(LltError::NonPositivePivot { index: pivot }) =
                cholesky_in_place(a.rb_mut(), Default::default(), Par::Seq, stack, Default::default())
            {
                bail!(Value, "matrix {index} of the batch is not positive definite: pivot {pivot} is not positive");
            }
            keep_lower(a);
        }
        Ok(a)
    }
    dispatch!(run(a))
}
