//! Eigenvalues and eigenvectors of general square matrices.

use super::qr::{Vectors, normalize};
use super::{Batch, Number, elements, next_matrix, scratch};
use faer::diag::{Diag, DiagMut};
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, EvdError, evd_cplx, evd_real, evd_scratch};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef, Par};
use wengert_core::{Array, Complex, DType, Result, ensure, workspace};
use wengert_cpu::try_for_rows;

type C64 = Complex<f64>;

/// Writes the eigenvalues of a matrix, and its eigenvectors if there is room for them.
type Solver<T> = fn(MatRef<T>, &mut [C64], Option<MatMut<C64>>, &mut MemStack) -> std::result::Result<(), EvdError>;

fn solve_complex(
    a: MatRef<C64>,
    values: &mut [C64],
    vectors: Option<MatMut<C64>>,
    stack: &mut MemStack,
) -> std::result::Result<(), EvdError> {
    evd_cplx(a, DiagMut::from_slice_mut(values), None, vectors, Par::Seq, stack, Default::default())
}

fn solve_real(
    a: MatRef<f64>,
    values: &mut [C64],
    vectors: Option<MatMut<C64>>,
    stack: &mut MemStack,
) -> std::result::Result<(), EvdError> {
    let size = a.nrows();
    let (mut re, mut im) = (Diag::zeros(size), Diag::zeros(size));
    let mut parts = vectors.is_some().then(|| Mat::zeros(size, size));
    evd_real(a, re.as_mut(), im.as_mut(), None, parts.as_mut().map(Mat::as_mut), Par::Seq, stack, Default::default())?;
    values.iter_mut().enumerate().for_each(|(index, value)| *value = C64::new(re[index], im[index]));
    let (Some(mut vectors), Some(parts)) = (vectors, parts) else { return Ok(()) };
    let mut column = 0;
    while column < size {
        // A conjugate pair has the real part of its first vector in one column, and the imaginary part in the next.
        let last = column + usize::from(im[column] != 0.0);
        for row in 0..size {
            let element = C64::new(parts[(row, column)], if last > column { parts[(row, last)] } else { 0.0 });
            (vectors[(row, last)], vectors[(row, column)]) = (element.conj(), element);
        }
        column = last + 1;
    }
    Ok(())
}

/// Scales the rows and columns of `a` by powers of two until their norms are alike, which keeps its eigenvalues and
/// makes the small ones more accurate (Parlett and Reinsch, 1969). It gives the scale of each column.
fn balance<T: Number>(mut a: MatMut<T>) -> Vec<f64> {
    let (mut scales, mut has_changed) = (vec![1.0f64; a.nrows()], true);
    while std::mem::take(&mut has_changed) {
        for (index, scale) in scales.iter_mut().enumerate() {
            let column: f64 = elements(a.rb().col(index)).iter().map(|x| x.magnitude()).sum();
            let row: f64 = a.rb().row(index).iter().map(|x| x.magnitude()).sum();
            let factor = (0.5 * (row / column).log2()).round().exp2();
            if (1e-100..1e100).contains(&(*scale * factor)) && column * factor + row / factor < 0.95 * (column + row) {
                a.rb_mut().col_mut(index).iter_mut().for_each(|x| *x = x.scaled(factor));
                a.rb_mut().row_mut(index).iter_mut().for_each(|x| *x = x.scaled(factor.recip()));
                (*scale, has_changed) = (*scale * factor, true);
            }
        }
    }
    scales
}

/// Undoes [`balance`] on the `vectors`. As in LAPACK, each gets length one and a largest element that is real.
fn restore(vectors: MatMut<C64>, scales: &[f64]) {
    for mut vector in vectors.col_iter_mut() {
        vector.rb_mut().iter_mut().zip(scales).for_each(|(x, scale)| *x *= scale);
        let largest = vector.rb().iter().copied().max_by(|a, b| a.norm_sqr().total_cmp(&b.norm_sqr()));
        let factor = largest.unwrap_or_default().sign().conj() / vector.norm_l2();
        vector.iter_mut().for_each(|x| *x *= factor);
    }
}

/// The `Complex<f64>` eigenvalues and eigenvectors of each square matrix, which is `f64` or `Complex<f64>`.
pub fn eig(a: Array, vectors: Vectors) -> Result<[Array; 2]> {
    fn run<T: Number>(mut a: Array, vectors: Vectors, solve: Solver<T>) -> Result<[Array; 2]> {
        let batch @ Batch { rows: size, .. } = Batch::of(&a);
        let count = vectors.count(size, [size, size]);
        let (mut values, mut bases) =
            (batch.values(&[size], DType::ComplexF64)?, batch.identities::<C64>(size, count)?);
        let wanted = if count == 0 { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes };
        let len = if size == 0 { 0 } else { batch.len() };
        let parts = (a.as_mut_slice::<T>(), (values.as_mut_slice::<C64>(), bases.as_mut_slice::<C64>()));
        try_for_rows(len, batch.work().saturating_mul(64), parts, |indices, (mut a, (values, mut bases))| {
            let mut scratch =
                scratch(evd_scratch::<T>(size, ComputeEigenvectors::No, wanted, Par::Seq, Default::default()))?;
            workspace::check_room(size * count * size_of::<f64>())?;
            for (index, values) in indices.zip(values.chunks_exact_mut(size)) {
                let (mut a, mut basis) = (next_matrix(&mut a, [size; 2]), next_matrix(&mut bases, [size, count]));
                let (power, scales) = (normalize(a.rb_mut()), balance(a.rb_mut()));
                // Every vector is an eigenvector of a matrix of zeros, so the identity stays.
                let columns = (count > 0 && a.norm_max() != faer::traits::math_utils::zero()).then(|| basis.rb_mut());
                let outcome = solve(a.rb(), values, columns, MemStack::new(&mut scratch));
                ensure!(outcome.is_ok(), Value, "the iteration does not converge on matrix {index} of the batch");
                values.iter_mut().for_each(|value| *value *= power);
                if power.is_nan() {
                    basis.fill(power.into());
                    continue;
                }
                restore(basis.rb_mut(), &scales);
                ensure!(
                    basis.is_all_finite(),
                    Value,
                    "matrix {index} of the batch is defective: its eigenvectors form no basis"
                );
            }
            Ok(())
        })?;
        Ok([values, bases])
    }
    if a.dtype().is_complex() { run(a, vectors, solve_complex) } else { run(a, vectors, solve_real) }
}
