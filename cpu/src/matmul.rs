//! Batched matrix products on strided operands.

mod vector;

use crate::axes::{Axes, Axis};
use crate::number::{self, Number};
use crate::simd::vectorized;
use crate::{Cpu, pool, walk};
use wengert_core::kernel::Product;
use wengert_core::{Array, Backend, Complex, DType, Layout, Result, Stored, Target};

/// Multiply-adds that take as long as one unit of [`pool::GRAIN`].
const PER_UNIT: usize = 8;
/// A product is cut until no tile has a longer side.
const LONGEST_SIDE: usize = 512;

pub(crate) fn matmul(a: &Array, b: &Array, product: Product, mut out: Target) -> Result<()> {
    let (dtype, layout) = (out.dtype(), out.layout());
    let compute = if dtype.is_integer() { DType::I64 } else { number::accumulator(dtype) };
    if layout.numel() == 0 {
        return Ok(());
    }
    if compute != dtype {
        let widen = |x: &Array| -> Result<Array> {
            let wide = Cpu.cast(&x.view(x.layout().unexpanded()), compute)?;
            Ok(wide.view(wide.layout().expand(x.shape())))
        };
        let mut wide = Array::empty_as(layout.to_dense(), compute)?;
        if !product.beta.is(0.0) {
            walk::read_target(out.reborrow(), wide.target());
        }
        matmul(&widen(a)?, &widen(b)?, product, wide.target())?;
        return Cpu.copy(&wide, out);
    }
    match dtype {
        DType::F32 => run::<f32>(a, b, product, out, real_tile),
        DType::F64 => run::<f64>(a, b, product, out, real_tile),
        DType::ComplexF32 => run::<Complex<f32>>(a, b, product, out, gemm_tile),
        DType::ComplexF64 => run::<Complex<f64>>(a, b, product, out, gemm_tile),
        _ => run::<i64>(a, b, product, out, plain_tile),
    }
    Ok(())
}

/// Where a matrix lies. Strides are in elements.
#[derive(Clone, Copy)]
struct Matrix<T> {
    start: *mut T,
    row_stride: isize,
    col_stride: isize,
}

impl<T: Stored> Matrix<T> {
    fn new(memory: *const u8, layout: &Layout) -> Self {
        let [.., row_stride, col_stride] = *layout.strides() else { unreachable!("a matrix has two dims") };
        Self { start: memory.cast::<T>().wrapping_add(layout.offset()).cast_mut(), row_stride, col_stride }
    }

    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.row_stride + col as isize * self.col_stride)
    }

    fn from(self, batch_offset: isize, row: usize, col: usize) -> Self {
        Self { start: self.at(row, col).wrapping_offset(batch_offset), ..self }
    }

    fn transposed(self) -> Self {
        Self { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }
}

/// `out = beta * out + alpha * a @ b` for an `m × k` and a `k × n` matrix. With no `beta`, `out` is not read.
#[derive(Clone, Copy)]
struct Task<T> {
    m: usize,
    k: usize,
    n: usize,
    a: Matrix<T>,
    b: Matrix<T>,
    out: Matrix<T>,
    alpha: T,
    beta: Option<T>,
}

// SAFETY: threads read `a` and `b`, and write disjoint tiles of `out`.
unsafe impl<T> Sync for Task<T> {}

impl<T: Number> Task<T> {
    /// The product of the transposes in reverse, which fills the same elements.
    fn transposed(self) -> Self {
        let (a, b, out) = (self.b.transposed(), self.a.transposed(), self.out.transposed());
        Self { m: self.n, n: self.m, a, b, out, ..self }
    }

    /// Finishes one element from its sum of products.
    ///
    /// # Safety
    /// The element is in range.
    #[inline(always)]
    unsafe fn store(&self, row: usize, col: usize, sum: T) {
        // SAFETY: the caller's contract.
        let out = unsafe { &mut *self.out.at(row, col) };
        *out = self.beta.map_or(self.alpha.times(sum), |beta| self.alpha.times(sum).plus(beta.times(*out)));
    }
}

/// How many tiles to cut the rows and the columns of one product into.
///
/// The order in which `gemm` adds depends on the sizes that it is given, so the thread count has no say here.
fn tiling(batch: usize, m: usize, k: usize, n: usize) -> (usize, usize) {
    let (mut down, mut along) = (1, 1);
    loop {
        let (rows, cols) = (m.div_ceil(down), n.div_ceil(along));
        // A thin product spends its time reading, not multiplying.
        let work = rows.max(PER_UNIT).saturating_mul(cols.max(PER_UNIT)).saturating_mul(k) / PER_UNIT;
        let one_thread_idles = batch * down * along < 2 && rows.max(cols) >= 32;
        let too_large = rows.max(cols) > LONGEST_SIDE && (rows.min(cols) > 1 || rows.max(cols) > 4 * LONGEST_SIDE);
        if work < 2 * pool::GRAIN || !(one_thread_idles || too_large) {
            return (down, along);
        }
        if rows >= cols { down *= 2 } else { along *= 2 }
    }
}

fn run<T: Number>(a: &Array, b: &Array, product: Product, out: Target, kernel: unsafe fn(Task<T>)) {
    let layouts = [a.layout(), b.layout(), out.layout()];
    let [ref batch @ .., m, n] = *layouts[2].shape() else { unreachable!("a matrix has two dims") };
    let axis = |(dim, &len)| Axis { len, strides: layouts.map(|layout| layout.strides()[dim]) };
    let batch = Axes::in_order(batch.iter().enumerate().map(axis));
    let whole = Task {
        m,
        k: a.shape()[a.ndim() - 1],
        n,
        a: Matrix::new(a.buffer().bytes().as_ptr(), layouts[0]),
        b: Matrix::new(b.buffer().bytes().as_ptr(), layouts[1]),
        out: Matrix::new(out.into_bytes().as_mut_ptr(), layouts[2]),
        alpha: product.alpha.to(),
        beta: (!product.beta.is(0.0)).then(|| product.beta.to()),
    };
    let (down, along) = tiling(batch.count(), m, whole.k, n);
    let (rows, cols) = (m.div_ceil(down).next_multiple_of(16).min(m), n.div_ceil(along).next_multiple_of(16).min(n));
    let (down, along, whole) = (m.div_ceil(rows), n.div_ceil(cols), &whole);
    let work = (rows.max(PER_UNIT) * cols.max(PER_UNIT)).saturating_mul(whole.k.max(1)) / PER_UNIT;
    pool::for_ranges(batch.count() * down * along, work, |tiles| {
        for tile in tiles {
            let (row, col) = (tile / along % down * rows, tile % along * cols);
            let [a, b, out] = batch.offsets(tile / along / down);
            let (a, b, out) = (whole.a.from(a, row, 0), whole.b.from(b, 0, col), whole.out.from(out, row, col));
            let task = Task { m: rows.min(m - row), n: cols.min(n - col), a, b, out, ..*whole };
            // SAFETY: the tile lies within all three layouts, and no other task has it.
            unsafe { if task.k == 0 { plain_tile(task) } else { kernel(task) } }
        }
    });
}

// Each kernel below requires that the task's matrices are valid, and that nothing else touches `out`.

unsafe fn real_tile<T: crate::math::Real>(task: Task<T>) {
    let row_times_matrix = if task.m == 1 { task } else { task.transposed() };
    // SAFETY: the caller's contract.
    unsafe { if row_times_matrix.m == 1 { vector::row_times_matrix(row_times_matrix) } else { gemm_tile(task) } }
}

unsafe fn gemm_tile<T: Number>(Task { m, k, n, a, b, out, alpha, beta }: Task<T>) {
    // SAFETY: the caller's contract.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            m, n, k,
            out.start, out.col_stride, out.row_stride, beta.is_some(),
            a.start, a.col_stride, a.row_stride,
            b.start, b.col_stride, b.row_stride,
            beta.unwrap_or_default(), alpha,
            false, false, false, gemm::Parallelism::None,
        );
    }
}

/// For integers, which `gemm` does not take, and for an empty inner dim.
unsafe fn plain_tile<T: Number>(task: Task<T>) {
    // SAFETY: the caller's contract; every index is in range.
    let b: Vec<T> = (0..task.k).flat_map(|row| (0..task.n).map(move |col| unsafe { *task.b.at(row, col) })).collect();
    let mut sums = vec![T::default(); task.n];
    vectorized! {
        for row in 0..task.m {
            sums.fill(T::default());
            for (inner, b) in b.chunks_exact(task.n).enumerate() {
                // SAFETY: as above.
                let a = unsafe { *task.a.at(row, inner) };
                for (sum, &b) in sums.iter_mut().zip(b) {
                    *sum = sum.plus(a.times(b));
                }
            }
            // SAFETY: as above.
            sums.iter().enumerate().for_each(|(col, &sum)| unsafe { task.store(row, col, sum) });
        }
    }
}
