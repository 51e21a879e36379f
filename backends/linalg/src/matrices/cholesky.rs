//! Cholesky factorization.

use super::tiny::{self, TINY};
use super::{Batch, Number, PANEL, dispatch, for_blocks, keep_lower, next_elements, scratch, square, subtract_product};
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};
use wengert_core::{Array, Error, Result, error};
use wengert_cpu::try_for_rows;

/// The error for a pivot, given its position.
type Refusal<'a> = dyn Fn(usize) -> Error + Sync + 'a;

/// The lower Cholesky factor of each Hermitian matrix, of which the lower triangle is read.
pub fn cholesky(a: Array) -> Result<Array> {
    fn run<T: Number>(mut a: Array) -> Result<Array> {
        let batch @ Batch { rows, .. } = Batch::of(&a);
        let count = if rows == 0 { 0 } else { batch.len() };
        try_for_rows(count, batch.work(), a.as_mut_slice::<T>(), |indices, mut all| {
            for index in indices {
                let a = next_elements(&mut all, rows * rows);
                let refusal = |pivot| {
                    error!(Value, "matrix {index} of the batch is not positive definite: pivot {pivot} is not positive")
                };
                match rows {
                    ..=TINY => tiny::cholesky(a, rows).map_err(refusal)?,
                    _ => factor_by_panels(square(a, rows), &refusal)?,
                }
                keep_lower(square(a, rows));
            }
            Ok(())
        })?;
        Ok(a)
    }
    dispatch!(run(a))
}

/// The right-looking blocked algorithm. The task that updates the next panel also factors it, while the others go on.
fn factor_by_panels<T: Number>(mut a: MatMut<T>, refusal: &Refusal) -> Result<()> {
    let size = a.nrows();
    factor_panel(a.rb_mut().subcols_mut(0, PANEL.min(size)), refusal)?;
    for next in (PANEL..size).step_by(PANEL) {
        let (panel, right) = a.rb_mut().get_mut(next.., next - PANEL..).split_at_col_mut(PANEL);
        let panel = panel.rb();
        for_blocks(right, PANEL, PANEL / 16, &|first, block| {
            let (mut block, rows) = (block.get_mut(first.., ..), panel.get(first.., ..));
            let own = rows.subrows(0, block.ncols());
            subtract_product(block.rb_mut(), rows, own.adjoint());
            if first == 0 { factor_panel(block, &|pivot| refusal(next + pivot)) } else { Ok(()) }
        })?;
    }
    Ok(())
}

/// Factors the square at the top of `panel`, and solves for the rows below it.
fn factor_panel<T: Number>(panel: MatMut<T>, refusal: &Refusal) -> Result<()> {
    let width = panel.ncols();
    let (mut square, below) = panel.split_at_row_mut(width);
    (0..width).for_each(|i| square[(i, i)] = T::of(square[(i, i)].complex().re));
    let mut scratch = scratch(cholesky_in_place_scratch::<T>(width, Par::Seq, Default::default()))?;
    cholesky_in_place(square.rb_mut(), Default::default(), Par::Seq, MemStack::new(&mut scratch), Default::default())
        .map_err(|LltError::NonPositivePivot { index }| refusal(index))?;
    if below.nrows() > 0 {
        solve_lower_triangular_in_place(square.rb().conjugate(), below.transpose_mut(), Par::Seq);
    }
    Ok(())
}
