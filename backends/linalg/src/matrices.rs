//! Decompositions and solvers for batches of matrices.
//!
//! Each operand holds `f64` or `Complex<f64>`, has the [`layout`] of this module, and shares its memory with no other
//! array, since it is used as working space. A matrix with an element that is not finite gives NaNs or an error.

mod orthogonal;
mod triangular;

pub use orthogonal::{Vectors, eigh, qr, svd};
pub use triangular::{cholesky, det, slogdet, solve, solve_triangular};

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::traits::ComplexField;
use faer::{MatMut, MatRef};
use std::ops::Mul;
use wengert_core::{Array, Complex, DType, Layout, Result, Stored, error, workspace};

/// The layout of a batch of column-major matrices. `shape` has at least two dims.
pub fn layout(shape: &[usize]) -> Result<Layout> {
    let (rows, columns) = (shape.len() - 2, shape.len() - 1);
    let mut swapped = shape.to_vec();
    swapped.swap(rows, columns);
    Ok(Layout::contiguous(&swapped)?.transpose(rows, columns))
}

/// `f64` or `Complex<f64>`
trait Number: ComplexField<Real = f64> + Stored + From<f64> + Into<Complex<f64>> + Mul<Self, Output = Self> {
    /// `self / |self|`, or zero at zero.
    fn sign(self) -> Self;

    fn complex(self) -> Complex<f64> {
        self.into()
    }

    fn magnitude(self) -> f64 {
        Self::abs_impl(&self)
    }

    fn scaled(self, factor: f64) -> Self {
        Self::mul_real_impl(&self, &factor)
    }
}

impl Number for f64 {
    fn sign(self) -> Self {
        if self == 0.0 { 0.0 } else { self.signum() }
    }
}

impl Number for Complex<f64> {
    fn sign(self) -> Self {
        if self == Self::ZERO { Self::ZERO } else { self / self.norm() }
    }
}

/// Calls a function that is generic over [`Number`] for the dtype of its first argument.
macro_rules! dispatch {
    ($function:ident($first:ident $(, $argument:expr)*)) => {
        match $first.dtype().is_complex() {
            true => $function::<wengert_core::Complex<f64>>($first $(, $argument)*),
            false => $function::<f64>($first $(, $argument)*),
        }
    };
}

use dispatch;

/// The shape of a batch of matrices.
struct Batch {
    dims: Vec<usize>,
    rows: usize,
    columns: usize,
}

impl Batch {
    fn of(a: &Array) -> Self {
        let &[ref dims @ .., rows, columns] = a.shape() else { unreachable!("callers pass matrices") };
        Self { dims: dims.to_vec(), rows, columns }
    }

    fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// An uninitialised array with a result of shape `each` for every matrix.
    fn values(&self, each: &[usize], dtype: DType) -> Result<Array> {
        Array::empty(&[&self.dims, each].concat(), dtype)
    }

    /// A batch of `rows × columns` identity matrices.
    fn identities<T: Number>(&self, rows: usize, columns: usize) -> Result<Array> {
        let mut all = Array::empty_as(layout(&[&self.dims[..], &[rows, columns]].concat())?, T::DTYPE)?;
        for elements in all.as_mut_slice::<T>().chunks_exact_mut((rows * columns).max(1)) {
            elements.fill(0.0.into());
            elements.iter_mut().step_by(rows + 1).take(rows.min(columns)).for_each(|one| *one = 1.0.into());
        }
        Ok(all)
    }
}

/// Working memory for one of `faer`'s routines.
fn scratch(needs: StackReq) -> Result<MemBuffer> {
    workspace::check_room(needs.size_bytes())?;
    MemBuffer::try_new(needs)
        .map_err(|_| error!(Memory, "cannot allocate {} bytes of working memory", needs.size_bytes()))
}

/// The matrix at `index` in a batch.
fn matrix<T: Number>(batch: &mut Array, index: usize) -> MatMut<'_, T> {
    let &[.., rows, columns] = batch.shape() else { unreachable!("callers pass matrices") };
    let elements = &mut batch.as_mut_slice()[index * rows * columns..][..rows * columns];
    MatMut::from_column_major_slice_mut(elements, rows, columns)
}

/// Zeroes what lies above the diagonal.
fn keep_lower<T: Number>(a: MatMut<T>) {
    for (index, column) in a.col_iter_mut().enumerate() {
        column.iter_mut().take(index).for_each(|x| *x = 0.0.into());
    }
}

fn is_finite<T: Number>(a: MatRef<T>) -> bool {
    a.col_iter().all(|column| column.iter().all(T::is_finite_impl))
}
