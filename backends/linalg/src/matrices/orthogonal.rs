//! Decompositions with orthonormal factors.

use super::{Batch, Number, dispatch, is_finite, keep_lower, matrix, scratch};
use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Conj, Mat, MatMut, Par};
use wengert_core::{Array, DType, Result, ensure};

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
fn normalize<T: Number>(mut a: MatMut<T>) -> f64 {
    const EXPONENT: u64 = f64::INFINITY.to_bits();
    if !is_finite(a.rb()) {
        a.fill(0.0.into());
        return f64::NAN;
    }
    let power = f64::from_bits(a.norm_max().to_bits() & EXPONENT).max(f64::MIN_POSITIVE);
    scale(a, power.recip());
    power
}

fn scale<T: Number>(a: MatMut<T>, factor: f64) {
    a.col_iter_mut().for_each(|column| column.iter_mut().for_each(|x| *x = x.scaled(factor)));
}

/// Undoes [`normalize`] on the values and vectors of the matrix at `index`.
fn restore<T: Number>(index: usize, power: f64, found: &Diag<T>, values: &mut Array, vectors: &mut [&mut Array]) {
    let found = found.column_vector();
    let values = &mut values.as_mut_slice::<f64>()[index * found.nrows()..];
    values.iter_mut().zip(found.iter()).for_each(|(value, found)| *value = found.complex().re * power);
    if power.is_nan() {
        vectors.iter_mut().for_each(|vectors| matrix::<T>(vectors, index).fill(power.into()));
    }
}

/// `[q, r]` with `a = q @ r`. The diagonal of `r` is real.
pub fn qr(a: Array, vectors: Vectors) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 2]> {
        let batch @ Batch { rows, columns, .. } = Batch::of(&a);
        let (rank, inner) = (rows.min(columns), vectors.count(rows, [rows, columns]));
        let (mut q, mut r) = (batch.identities::<T>(rows, inner)?, batch.identities::<T>(inner, columns)?);
        if a.numel() == 0 {
            return Ok([q, r]);
        }
        let block = recommended_block_size::<T>(rows, columns);
        let needs = qr_in_place_scratch::<T>(rows, columns, block, Par::Seq, Default::default());
        let mut scratch = scratch(needs.or(reflect_scratch::<T>(rows, block, inner)))?;
        let (stack, mut coefficients) = (MemStack::new(&mut scratch), Mat::<T>::zeros(block, rank));
        for index in 0..batch.len() {
            let [mut a, mut q, mut r] = [&mut a, &mut q, &mut r].map(|all| matrix::<T>(all, index));
            let power = normalize(a.rb_mut());
            coefficients.fill(0.0.into());
            qr_in_place(a.rb_mut(), coefficients.as_mut(), Par::Seq, stack, Default::default());
            reflect(a.rb().subcols(0, rank), coefficients.as_ref(), Conj::No, q.rb_mut(), Par::Seq, stack);
            r.copy_from(a.rb().subrows(0, inner));
            make_diagonal_real(q.rb_mut(), r.rb_mut());
            scale(r.rb_mut(), power);
            keep_lower(r.transpose_mut());
            if power.is_nan() {
                q.fill(power.into());
            }
        }
        Ok([q, r])
    }
    dispatch!(run(a, vectors))
}

/// Moves the phase of each element on the diagonal of `r` into `q`.
fn make_diagonal_real<T: Number>(mut q: MatMut<T>, mut r: MatMut<T>) {
    for i in 0..r.nrows().min(r.ncols()) {
        let pivot = r[(i, i)];
        if pivot.complex().im != 0.0 {
            let side = pivot.complex().re.signum();
            let phase = pivot.sign().scaled(side);
            q.rb_mut().col_mut(i).iter_mut().for_each(|x| *x *= phase);
            r.rb_mut().row_mut(i).iter_mut().skip(i).for_each(|x| *x *= T::conj_impl(&phase));
            r[(i, i)] = (pivot.magnitude() * side).into();
        }
    }
}

/// `[u, s, v]` with `a = u @ diag(s) @ vᴴ`. The singular values `s` are `f64`, and descend.
pub fn svd(a: Array, vectors: Vectors) -> Result<[Array; 3]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 3]> {
        let batch = Batch::of(&a);
        let rank = batch.rows.min(batch.columns);
        let [u, v] = [batch.rows, batch.columns]
            .map(|len| batch.identities::<T>(len, vectors.count(len, [batch.rows, batch.columns])));
        let (mut u, mut s, mut v) = (u?, batch.values(&[rank], DType::F64)?, v?);
        if a.numel() == 0 {
            return Ok([u, s, v]);
        }
        let wanted = match vectors {
            Vectors::None => ComputeSvdVectors::No,
            Vectors::Thin => ComputeSvdVectors::Thin,
            Vectors::Full => ComputeSvdVectors::Full,
        };
        let needs = svd::svd_scratch::<T>(batch.rows, batch.columns, wanted, wanted, Par::Seq, Default::default());
        let (mut scratch, mut found) = (scratch(needs)?, Diag::<T>::zeros(rank));
        for index in 0..batch.len() {
            let (mut a, stack) = (matrix::<T>(&mut a, index), MemStack::new(&mut scratch));
            let power = normalize(a.rb_mut());
            let [left, right] = [&mut u, &mut v].map(|all| (vectors != Vectors::None).then(|| matrix(all, index)));
            let outcome = svd::svd(a.rb(), found.as_mut(), left, right, Par::Seq, stack, Default::default());
            ensure!(outcome.is_ok(), Value, "the iteration does not converge on matrix {index} of the batch");
            restore(index, power, &found, &mut s, &mut [&mut u, &mut v]);
        }
        Ok([u, s, v])
    }
    dispatch!(run(a, vectors))
}

/// The ascending `f64` eigenvalues and the eigenvectors of each Hermitian matrix, of which the lower triangle is read.
pub fn eigh(a: Array, vectors: Vectors) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors) -> Result<[Array; 2]> {
        let batch = Batch::of(&a);
        let size = batch.rows;
        let mut values = batch.values(&[size], DType::F64)?;
        let mut basis = batch.identities::<T>(size, vectors.count(size, [size, size]))?;
        if a.numel() == 0 {
            return Ok([values, basis]);
        }
        let wanted = if vectors == Vectors::None { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes };
        let mut scratch = scratch(self_adjoint_evd_scratch::<T>(size, wanted, Par::Seq, Default::default()))?;
        let mut found = Diag::<T>::zeros(size);
        for index in 0..batch.len() {
            let (mut a, stack) = (matrix::<T>(&mut a, index), MemStack::new(&mut scratch));
            keep_lower(a.rb_mut());
            (0..size).for_each(|i| a[(i, i)] = a[(i, i)].complex().re.into());
            let power = normalize(a.rb_mut());
            let columns = (vectors != Vectors::None).then(|| matrix(&mut basis, index));
            let outcome = self_adjoint_evd(a.rb(), found.as_mut(), columns, Par::Seq, stack, Default::default());
            ensure!(outcome.is_ok(), Value, "the iteration does not converge on matrix {index} of the batch");
            restore(index, power, &found, &mut values, &mut [&mut basis]);
        }
        Ok([values, basis])
    }
    dispatch!(run(a, vectors))
}
