//! LU factorization with partial pivoting.

use super::tiny::{self, TINY};
use super::{Batch, Number, PANEL, dispatch, elements_mut, for_blocks, is_finite, scratch, square, subtract_product};
use faer::dyn_stack::MemStack;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};
use std::sync::OnceLock;
use wengert_core::{Array, DType, Result, ensure, workspace};
use wengert_cpu::try_for_rows;

/// The outcome of a factorization.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Factored {
    /// The product of the factors is the matrix with its rows swapped.
    Regular,
    Singular,
    NotFinite,
}

/// Writes both factors over the column-major `a`, and fills `swaps`: in turn, each row was swapped with the one that it
/// names.
#[inline]
pub(super) fn factor<T: Number>(a: &mut [T], swaps: &mut [usize]) -> Result<Factored> {
    let size = swaps.len();
    match size {
        _ if !is_finite(a) => return Ok(Factored::NotFinite),
        ..=TINY => tiny::lu(a, swaps),
        _ => factor_by_panels(square(a, size), swaps)?,
    }
    Ok(if (0..size).any(|i| a[i * (size + 1)] == T::of(0.0)) { Factored::Singular } else { Factored::Regular })
}

/// Applies the `swaps` of a factorization to one column.
#[inline]
pub(super) fn swap_rows<T>(column: &mut [T], swaps: &[usize]) {
    swaps.iter().enumerate().for_each(|(row, &other)| column.swap(row, other));
}

/// The right-looking blocked algorithm. The task that updates the next panel also factors it, while the others go on.
fn factor_by_panels<T: Number>(mut a: MatMut<T>, swaps: &mut [usize]) -> Result<()> {
    let size = swaps.len();
    let mut own = factor_panel(a.rb_mut().subcols_mut(0, PANEL.min(size)))?;
    for start in (0..size).step_by(PANEL) {
        let (width, next) = (own.len(), OnceLock::new());
        let (panel, right) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
        let (diagonal, below) = panel.rb().split_at_row(width);
        for_blocks(right, PANEL, width / 8, &|first, mut block| {
            block.rb_mut().col_iter_mut().for_each(|column| swap_rows(elements_mut(column), &own));
            let (mut top, mut rest) = block.split_at_row_mut(width);
            solve_unit_lower_triangular_in_place(diagonal, top.rb_mut(), Par::Seq);
            subtract_product(rest.rb_mut(), below, top.rb());
            if first == 0 && start + width < size {
                _ = next.set(factor_panel(rest.subcols_mut(0, PANEL.min(size - start - width)))?);
            }
            Ok(())
        })?;
        swaps[start..].iter_mut().zip(&own).for_each(|(swap, row)| *swap = start + row);
        own = next.into_inner().unwrap_or_default();
    }
    // Each panel still lacks the swaps of those after it.
    for_blocks(a.subcols_mut(0, size), PANEL, 2, &|first, block| {
        let end = first + block.ncols();
        for column in block.col_iter_mut().map(elements_mut) {
            (end..size).for_each(|row| column.swap(row, swaps[row]));
        }
        Ok(())
    })
}

/// Factors a matrix with at least as many rows as columns, and gives its swaps.
fn factor_panel<T: Number>(a: MatMut<T>) -> Result<Vec<usize>> {
    let (rows, columns) = a.shape();
    let mut scratch = scratch(lu_in_place_scratch::<usize, T>(rows, columns, Par::Seq, Default::default()))?;
    let (mut order, mut inverse) = (vec![0usize; rows], vec![0; rows]);
    lu_in_place(a, &mut order, &mut inverse, Par::Seq, MemStack::new(&mut scratch), Default::default());
    // `faer` gives the final order of the rows. A row that an earlier swap displaced is found by following that swap.
    let mut swaps = Vec::with_capacity(columns);
    for &source in &order[..columns] {
        let mut at = source;
        while let Some(&moved_to) = swaps.get(at) {
            at = moved_to;
        }
        swaps.push(at);
    }
    Ok(swaps)
}

/// Gaussian elimination on a column-major matrix of `rows` rows and any rank. It passes over a column with no pivot.
fn factor_by_columns<T: Number>(a: &mut [T], rows: usize, swaps: &mut [usize]) {
    // LAPACK's measure, which decides the pivots of a complex matrix.
    let size = |x: T| x.complex().l1_norm();
    for (step, swap) in swaps.iter_mut().enumerate() {
        let candidates = &a[step * rows..][..rows];
        *swap = (step..rows)
            .fold(step, |best, row| if size(candidates[row]) > size(candidates[best]) { row } else { best });
        a.chunks_exact_mut(rows).for_each(|column| column.swap(step, *swap));
        let (column, right) = a[step * rows..].split_at_mut(rows);
        if column[step] == T::of(0.0) {
            continue;
        }
        let (inverse, multiples) = (T::recip_impl(&column[step]), &mut column[step + 1..]);
        multiples.iter_mut().for_each(|multiple| *multiple *= inverse);
        for column in right.chunks_exact_mut(rows) {
            let factor = column[step];
            column[step + 1..].iter_mut().zip(&*multiples).for_each(|(x, &multiple)| *x -= multiple * factor);
        }
    }
}

/// Both factors of each matrix in one, and its `i32` pivots, which count from 1. The matrices have any shape and rank.
pub fn lu_factor(a: Array) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array) -> Result<[Array; 2]> {
        let batch @ Batch { rows, columns, .. } = Batch::of(&a);
        let rank = rows.min(columns);
        let (mut pivots, len) = (batch.values(&[rank], DType::I32)?, if rank == 0 { 0 } else { batch.len() });
        try_for_rows(len, batch.work(), (a.as_mut_slice::<T>(), pivots.as_mut_slice::<i32>()), |_, (all, pivots)| {
            let mut swaps = vec![0; rank];
            for (a, pivots) in all.chunks_exact_mut(rows * columns).zip(pivots.chunks_exact_mut(rank)) {
                if rank <= 2 * TINY || !is_finite(a) {
                    factor_by_columns(a, rows, &mut swaps);
                } else {
                    let original = workspace::collect(a.iter().copied())?;
                    factor_by_panels(MatMut::from_column_major_slice_mut(a, rows, columns), &mut swaps)?;
                    // The blocked algorithm divides by a pivot of zero.
                    if !is_finite(a) {
                        a.copy_from_slice(&original);
                        factor_by_columns(a, rows, &mut swaps);
                    }
                }
                pivots.iter_mut().zip(&swaps).for_each(|(pivot, &swap)| *pivot = swap as i32 + 1);
            }
            Ok(())
        })?;
        Ok([a, pivots])
    }
    dispatch!(run(a))
}

/// An `i64` array of `shape`: the numbers of the rows of each matrix, swapped as its contiguous `i64` pivots say.
pub fn pivot_order(mut pivots: Array, shape: &[usize]) -> Result<Array> {
    let (rows, count) = (shape[shape.len() - 1], pivots.shape()[shape.len() - 1]);
    let (mut orders, mut pivots) = (Array::empty(shape, DType::I64)?, pivots.as_mut_slice::<i64>().iter());
    for order in orders.as_mut_slice::<i64>().chunks_exact_mut(rows.max(1)) {
        order.iter_mut().zip(0..).for_each(|(entry, row)| *entry = row);
        for (row, &pivot) in pivots.by_ref().take(count).enumerate() {
            ensure!((1..=rows as i64).contains(&pivot), Index, "the pivot {pivot} is not in 1..={rows}");
            order.swap(row, pivot as usize - 1);
        }
    }
    Ok(orders)
}
