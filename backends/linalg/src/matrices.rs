//! Decompositions and solvers for batches of matrices.
//!
//! Each operand has the [`layout`] and the [`precision`] of this module, and shares its memory with no other array,
//! since it is used as working space. A matrix with an element that is not finite gives NaNs or an error.

mod cholesky;
mod eig;
mod lu;
mod qr;
mod solve;
mod spectral;
mod tiny;

pub use cholesky::cholesky;
pub use eig::eig;
pub use lu::{lu_factor, pivot_order};
pub use qr::{Vectors, qr};
pub use solve::{det, slogdet, solve, solve_triangular};
pub use spectral::{eigh, svd};

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use std::ops::Mul;
use wengert_core::{Array, Complex, DType, Layout, Result, Scalar, Stored, error, workspace};
use wengert_cpu::try_for_rows;

/// The columns in a panel of a blocked factorization, and in one task of its updates.
const PANEL: usize = 64;

/// The dtype in which to decompose matrices of `dtype` and `shape`. It is `f32` for large `f32` matrices. Small ones
/// take no longer in double precision, and complex ones are rare enough to spare the build a second copy of `faer`.
pub fn precision(dtype: DType, shape: &[usize]) -> DType {
    match dtype {
        DType::F32 if shape[shape.len() - 2..].iter().all(|&side| side > 32) => dtype,
        _ if dtype.is_complex() => DType::ComplexF64,
        _ => DType::F64,
    }
}

/// The layout of a batch of column-major matrices. `shape` has at least two dims.
pub fn layout(shape: &[usize]) -> Result<Layout> {
    let (rows, columns) = (shape.len() - 2, shape.len() - 1);
    let mut swapped = shape.to_vec();
    swapped.swap(rows, columns);
    Ok(Layout::contiguous(&swapped)?.transpose(rows, columns))
}

/// `f32`, `f64` or `Complex<f64>`
trait Number: ComplexField + Stored + Mul<Self, Output = Self> {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Scalar::Float(value).to()
    }

    #[inline(always)]
    fn complex(self) -> Complex<f64> {
        self.to_scalar().to()
    }

    /// `self / |self|`, or zero at zero.
    fn sign(self) -> Self {
        let z = self.complex();
        if z == Complex::ZERO { Self::of(0.0) } else { Scalar::Complex(z / self.magnitude()).to() }
    }

    #[inline(always)]
    fn magnitude(self) -> f64 {
        if Self::IS_REAL { self.complex().re.abs() } else { self.complex().norm() }
    }

    #[inline(always)]
    fn scaled(self, factor: f64) -> Self {
        Scalar::Complex(self.complex() * factor).to()
    }
}

impl Number for f32 {}
impl Number for f64 {}
impl Number for Complex<f64> {}

/// Calls a function that is generic over [`Number`] for the dtype of its first argument.
macro_rules! dispatch {
    ($function:ident($first:ident $(, $argument:expr)*)) => {
        match $first.dtype() {
            wengert_core::DType::F32 => $function::<f32>($first $(, $argument)*),
            wengert_core::DType::F64 => $function::<f64>($first $(, $argument)*),
            _ => $function::<wengert_core::Complex<f64>>($first $(, $argument)*),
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

    /// The cost of decomposing one matrix, in additions.
    fn work(&self) -> usize {
        self.rows.saturating_mul(self.columns).saturating_mul(self.rows.min(self.columns)).saturating_add(64)
    }

    /// An uninitialised array with a result of shape `each` for every matrix.
    fn values(&self, each: &[usize], dtype: DType) -> Result<Array> {
        Array::empty(&[&self.dims, each].concat(), dtype)
    }

    /// A batch of `rows × columns` identity matrices.
    fn identities<T: Number>(&self, rows: usize, columns: usize) -> Result<Array> {
        let mut all = Array::empty_as(layout(&[&self.dims[..], &[rows, columns]].concat())?, T::DTYPE)?;
        for elements in all.as_mut_slice::<T>().chunks_exact_mut((rows * columns).max(1)) {
            elements.fill(T::of(0.0));
            elements.iter_mut().step_by(rows + 1).take(rows.min(columns)).for_each(|one| *one = T::of(1.0));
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

/// The next of the column-major matrices of these `sides` in `rest`, which loses it.
#[inline]
fn next_matrix<'a, T>(rest: &mut &'a mut [T], [rows, columns]: [usize; 2]) -> MatMut<'a, T> {
    MatMut::from_column_major_slice_mut(next_elements(rest, rows * columns), rows, columns)
}

#[inline]
fn next_elements<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).expect("each matrix of the batch has its elements")
}

#[inline]
fn square<T>(elements: &mut [T], size: usize) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_mut(elements, size, size)
}

/// Cuts `a` into blocks of `width` columns, and runs `task` on each in parallel, with the number of its first column.
/// An element costs `work` additions.
fn for_blocks<T: Number>(
    mut a: MatMut<T>,
    width: usize,
    work: usize,
    task: &(dyn Fn(usize, MatMut<T>) -> Result<()> + Sync),
) -> Result<()> {
    if a.ncols() <= width {
        return if a.ncols() > 0 { task(0, a) } else { Ok(()) };
    }
    let (work, mut blocks) = (work.saturating_mul(width * a.nrows()), Vec::new());
    while a.ncols() > 0 {
        let cut = width.min(a.ncols());
        let (block, rest) = a.split_at_col_mut(cut);
        blocks.push(Some(block));
        a = rest;
    }
    try_for_rows(blocks.len(), work, blocks.as_mut_slice(), |numbers, blocks| {
        numbers
            .zip(blocks.iter_mut().filter_map(Option::take))
            .try_for_each(|(number, block)| task(number * width, block))
    })
}

/// `target -= a @ b`
fn subtract_product<T: Number>(
    target: MatMut<T>,
    a: MatRef<T>,
    b: MatRef<impl faer::traits::Conjugate<Canonical = T>>,
) {
    matmul(target, Accum::Add, a, b, T::of(-1.0), Par::Seq);
}

/// Zeroes what lies above the diagonal.
fn keep_lower<T: Number>(a: MatMut<T>) {
    for (index, column) in a.col_iter_mut().enumerate() {
        column.iter_mut().take(index).for_each(|x| *x = T::of(0.0));
    }
}

#[inline]
fn is_finite<T: Number>(elements: &[T]) -> bool {
    elements.iter().fold(true, |all, x| all & T::is_finite_impl(x))
}

/// The elements of a column of a column-major matrix.
#[inline]
fn elements<T>(column: faer::ColRef<'_, T>) -> &[T] {
    column.try_as_col_major().expect("the matrices are column-major").as_slice()
}

#[inline]
fn elements_mut<T>(column: faer::ColMut<'_, T>) -> &mut [T] {
    column.try_as_col_major_mut().expect("the matrices are column-major").as_slice_mut()
}
