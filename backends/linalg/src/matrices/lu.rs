//! LU factorization with partial pivoting.

use super::tiny::{self, TINY};
use super::{Number, PANEL, elements_mut, for_blocks, is_finite, scratch, square, subtract_product};
use faer::dyn_stack::MemStack;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, Par};
use std::sync::OnceLock;
use wengert_core::Result;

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
    let size = a.nrows();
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
            if first == 0 {
                _ = next.set(factor_panel(rest)?);
            }
            Ok(())
        })?;
        swaps[start..].iter_mut().zip(&own).for_each(|(swap, row)| *swap = start + row);
        own = next.into_inner().unwrap_or_default();
    }
    // Each panel still lacks the swaps of those after it.
    for_blocks(a, PANEL, 2, &|first, block| {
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
