//! QR factorization by Householder reflections.
//!
//! `faer`'s own skips a column that is nearly dependent on earlier ones, by a threshold that in `f32` is far above the
//! rounding error. So the blocked loop is here, over its reflections.

use super::{Batch, Number, dispatch, elements, elements_mut, for_blocks, is_finite, keep_lower, next_matrix, scratch};
use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back, make_householder_in_place,
    upgrade_householder_factor,
};
use faer::linalg::matmul::dot::inner_prod;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Conj, Mat, MatMut, MatRef, Par};
use std::sync::OnceLock;
use wengert_core::{Array, Result};
use wengert_cpu::try_for_rows;

/// The reflections that are applied together.
const BLOCK: usize = 48;

/// How many orthonormal vectors a decomposition gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// None: the factors have no columns.
    None,
    /// `min(rows, columns)` vectors.
    Thin,
    /// A whole basis.
    Full,
}

impl Vectors {
    /// How many vectors of length `len` a matrix with these `sides` has.
    pub fn count(self, len: usize, [rows, columns]: [usize; 2]) -> usize {
        match self {
            Self::None => 0,
            Self::Thin => rows.min(columns),
            Self::Full => len,
        }
    }
}

/// Divides `a` by a power of two near its largest element, so that squares neither overflow nor vanish, and gives that
/// power. If `a` is not finite it is zeroed and the power is NaN, so that no iteration ever sees such an element.
pub(super) fn normalize<T: Number>(mut a: MatMut<T>) -> f64 {
    const EXPONENT: u64 = f64::INFINITY.to_bits();
    if !a.rb().col_iter().map(elements).all(is_finite) {
        a.fill(T::of(0.0));
        return f64::NAN;
    }
    let largest = T::from_real_impl(&a.norm_max()).complex().re;
    let power = f64::from_bits(largest.to_bits() & EXPONENT).max(f64::MIN_POSITIVE);
    scale(a, power.recip());
    power
}

fn scale<T: Number>(a: MatMut<T>, factor: f64) {
    a.col_iter_mut().for_each(|column| elements_mut(column).iter_mut().for_each(|x| *x = x.scaled(factor)));
}

/// `[q, r]` with `a = q @ r`. The diagonal of `r` is real. With no vectors, `r` is that of the thin decomposition.
pub fn qr(a: Array, vectors: Vectors) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 2]> {
        let batch @ Batch { rows, columns, .. } = Batch::of(&a);
        let count = vectors.count(rows, [rows, columns]);
        let inner = count.max(rows.min(columns));
        let (mut q, mut r) = (batch.identities::<T>(rows, count)?, batch.identities::<T>(inner, columns)?);
        let len = if a.numel() == 0 { 0 } else { batch.len() };
        let parts = (a.as_mut_slice::<T>(), (q.as_mut_slice(), r.as_mut_slice()));
        try_for_rows(len, batch.work().saturating_mul(4), parts, |indices, (mut a, (mut q, mut r))| {
            for _ in indices {
                let mut a = next_matrix(&mut a, [rows, columns]);
                let (mut q, mut r) = (next_matrix(&mut q, [rows, count]), next_matrix(&mut r, [inner, columns]));
                let power = normalize(a.rb_mut());
                let factors = triangularize(a.rb_mut())?;
                form_basis(a.rb(), &factors, q.rb_mut())?;
                r.copy_from(a.rb().subrows(0, inner));
                make_diagonal_real(q.rb_mut(), r.rb_mut());
                scale(r.rb_mut(), power);
                keep_lower(r.transpose_mut());
                if power.is_nan() {
                    q.fill(T::of(power));
                }
            }
            Ok(())
        })?;
        Ok([q, r])
    }
    dispatch!(run(a, vectors))
}

/// Leaves `r` in the upper triangle of `a` and the reflections below it, and gives the triangular factor of each
/// [`BLOCK`] of them. The task that updates the next panel also factors it, while the others go on.
fn triangularize<T: Number>(mut a: MatMut<T>) -> Result<Vec<Mat<T>>> {
    let (rank, first) = (a.nrows().min(a.ncols()), BLOCK.min(a.ncols()));
    let mut factors = vec![factor_panel(a.rb_mut().subcols_mut(0, first))?];
    for start in (0..rank).step_by(BLOCK) {
        let (width, next) = (BLOCK.min(a.ncols() - start), OnceLock::new());
        let (panel, right) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
        let (panel, factor) = (panel.rb(), factors[start / BLOCK].as_ref());
        for_blocks(right, BLOCK, BLOCK / 4, &|first, mut block| {
            apply(panel, factor, block.rb_mut(), true)?;
            if first == 0 && start + BLOCK < rank {
                _ = next.set(factor_panel(block.get_mut(BLOCK.., ..))?);
            }
            Ok(())
        })?;
        factors.extend(next.into_inner());
    }
    Ok(factors)
}

/// Triangularizes a panel, a few columns at a time, and gives the triangular factor of its reflections.
fn factor_panel<T: Number>(mut a: MatMut<T>) -> Result<Mat<T>> {
    const FEW: usize = 8;
    let rank = a.nrows().min(a.ncols());
    let mut factor = Mat::zeros(rank, rank);
    for start in (0..rank).step_by(FEW) {
        let (len, width) = (FEW.min(rank - start), FEW.min(a.ncols() - start));
        let (mut few, right) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
        let mut own = factor.as_mut().submatrix_mut(start, start, len, len);
        (0..len).for_each(|step| own[(step, step)] = eliminate(few.rb_mut().get_mut(step.., step..)));
        upgrade_householder_factor(own.rb_mut(), few.rb().subcols(0, len), len, 1, Par::Seq);
        if right.ncols() > 0 {
            apply(few.rb(), own.rb(), right, true)?;
        }
    }
    if rank > FEW {
        upgrade_householder_factor(factor.as_mut(), a.rb().subcols(0, rank), rank, 1, Par::Seq);
    }
    Ok(factor)
}

/// Reflects `a` so that its first column is zero below the top, stores the reflection there, and gives its coefficient.
fn eliminate<T: Number>(a: MatMut<T>) -> T {
    let (first, others) = a.split_at_col_mut(1);
    let (head, mut vector) = first.col_mut(0).split_at_row_mut(1);
    let tau = T::from_real_impl(&make_householder_in_place(&mut elements_mut(head)[0], vector.rb_mut()).tau);
    let (vector, inverse) = (vector.rb(), tau.complex().re.recip());
    for column in others.col_iter_mut().filter(|_| inverse != 0.0) {
        let (mut top, rest) = column.split_at_row_mut(1);
        let along = (top[0] + inner_prod(vector.transpose(), Conj::Yes, rest.rb(), Conj::No)).scaled(inverse);
        top[0] -= along;
        elements_mut(rest).iter_mut().zip(elements(vector)).for_each(|(x, &v)| *x -= along * v);
    }
    tau
}

/// Multiplies `target` by the product of the reflections in `panel`, or by its `inverse`.
fn apply<T: Number>(panel: MatRef<T>, factor: MatRef<T>, target: MatMut<T>, inverse: bool) -> Result<()> {
    let mut scratch = scratch(reflect_scratch::<T>(panel.nrows(), factor.nrows(), target.ncols()))?;
    let (vectors, stack) = (panel.subcols(0, factor.ncols()), MemStack::new(&mut scratch));
    match inverse {
        true => reflect_back(vectors, factor, Conj::Yes, target, Par::Seq, stack),
        false => reflect(vectors, factor, Conj::No, target, Par::Seq, stack),
    }
    Ok(())
}

/// Turns the identity `q` into the product of all the reflections. Those past a column's own leave it as it is.
fn form_basis<T: Number>(a: MatRef<T>, factors: &[Mat<T>], q: MatMut<T>) -> Result<()> {
    for_blocks(q, BLOCK, a.ncols().div_ceil(4), &|first, mut block| {
        (0..factors.len().min(first / BLOCK + 1)).rev().try_for_each(|number| {
            let start = number * BLOCK;
            apply(a.get(start.., start..), factors[number].as_ref(), block.rb_mut().get_mut(start.., ..), false)
        })
    })
}

/// Moves the phase of each element on the diagonal of `r` into `q`, if it has columns.
fn make_diagonal_real<T: Number>(mut q: MatMut<T>, mut r: MatMut<T>) {
    for i in 0..r.nrows().min(r.ncols()).min(q.ncols()) {
        let pivot = r[(i, i)];
        if pivot.complex().im != 0.0 {
            let side = pivot.complex().re.signum();
            let phase = pivot.sign().scaled(side);
            q.rb_mut().col_mut(i).iter_mut().for_each(|x| *x *= phase);
            r.rb_mut().row_mut(i).iter_mut().skip(i).for_each(|x| *x *= T::conj_impl(&phase));
            r[(i, i)] = T::of(pivot.magnitude() * side);
        }
    }
}
