//! Batched matrix products on strided operands: chooses a method, and distributes tiles among threads.
//!
//! Other kernels reuse the parts: a [`Task`] runs on the calling thread, [`Panels`] hold an operand that is packed once
//! for many products, and the [`Microkernel`] reads its left rows through one pointer each.

mod blocked;
mod dots;
mod epilogue;
mod general;
mod microkernel;
mod pack;
mod pairs;
mod task;
mod tiny;
mod vector;

pub(crate) use blocked::{DEPTH, block_width};
pub(crate) use microkernel::{Microkernel, Panels, ROWS, Rows, Terms, load, micro_panels, panel_width, store};
pub(crate) use pack::packed_len;
pub(crate) use task::{Matrix, Task, piece, pieces};

use crate::math::Real;
use crate::number::Number;
use crate::scratch::Scratch;
use crate::{Cpu, cast, operands, pool, walk};
use epilogue::Activation;
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::{Factors, activate_product};
use wengert_core::kernel::{Pointwise, Product, Reduction};
use wengert_core::{Array, Backend, Complex, DType, Layout, Result, Target, bf16};

/// Multiply-adds that take as long as one unit of [`pool::GRAIN`].
pub(crate) const PER_UNIT: usize = 8;
/// A product with no more rows than this is bound by reading its right operand, not by arithmetic.
const THIN: usize = 16;
/// A product with this many terms or more, and at most [`FEW_RESULTS`] elements, is split along its terms.
const LONG_SUM: usize = 1 << 16;
const FEW_RESULTS: usize = 256;
/// The most rows and columns in a tile of complex numbers or integers.
const GENERAL_TILE: usize = 512;

/// `out = alpha * a @ b + beta * added`. With no `added`, the previous contents of `out` take its place.
pub(crate) fn matmul(a: &Array, b: &Array, added: Option<&Array>, product: Product, out: Target) -> Result<()> {
    operands::check_product(a, b, added, &out)?;
    let layout = out.layout();
    if layout.numel() == 0 {
        return Ok(());
    }
    if a.shape()[a.ndim() - 1] >= LONG_SUM
        && layout.numel() <= FEW_RESULTS
        && matches!(out.dtype(), DType::F32 | DType::F64)
    {
        return split_terms(Operands { a, b, added, product, paired: false, activation: None }, out);
    }
    oriented(Operands { a, b, added, product, paired: false, activation: None }, out)
}

/// [`matmul`], and then `kernel` on each tile of the result while it is in the cache.
pub(crate) fn activated(
    factors @ (a, b, added): Factors,
    product: Product,
    kernel: Pointwise,
    out: Target,
) -> Result<()> {
    let has_tiles = (1..LONG_SUM).contains(&a.shape()[a.ndim() - 1]) && out.layout().numel() > 0;
    let activation @ Some(_) = Activation::new(kernel, &out).filter(|_| has_tiles) else {
        return activate_product(&Cpu, factors, product, kernel, out);
    };
    let added = added.map(|added| added.view(added.layout().expand(out.layout().shape())));
    operands::check_product(a, b, added.as_ref(), &out)?;
    oriented(Operands { a, b, added: added.as_ref(), product, paired: false, activation }, out)
}

/// Split-K: a result too small to share among threads is the sum of products over parts of the terms.
fn split_terms(operands @ Operands { a, b, .. }: Operands, mut out: Target) -> Result<()> {
    const PARTS: usize = 16;
    let (k, dtype) = (a.shape()[a.ndim() - 1], out.dtype());
    let (len, dims) = (k / PARTS, [a.ndim() - 1, a.ndim() - 2]);
    let parts = |x: &Array, dim: usize| {
        let windows = x.layout().slice(dim, 0, PARTS * len, 1).unfold(dim, len, len);
        x.view(windows.move_dim(dim, 0).move_dim(x.ndim(), dim + 1))
    };
    let mut sums = Array::empty(&[&[PARTS], out.layout().shape()].concat(), dtype)?;
    let (left, right) = (parts(a, dims[0]), parts(b, dims[1]));
    let plain = Operands { a: &left, b: &right, added: None, product: Product::PLAIN, paired: false, activation: None };
    oriented(plain, sums.target())?;
    let sum = Cpu.reduce(Reduction::Sum, &sums, [0].into_iter().collect(), dtype)?;
    let rest = |x: &Array, dim: usize| x.view(x.layout().slice(dim, PARTS * len, k - PARTS * len, 1));
    oriented(Operands { a: &rest(a, dims[0]), b: &rest(b, dims[1]), ..operands }, out.reborrow())?;
    let terms = [sum.view(sum.layout().select(0, 0)), Array::scalar(operands.product.alpha, dtype)];
    Cpu.map_in_place(Pointwise::AddProduct, dtype, out, &terms)
}

/// Multiplies as given or transposed, whichever is faster.
fn oriented(operands @ Operands { a, b, added, .. }: Operands, out: Target) -> Result<()> {
    let layout = out.layout();
    if !is_better_transposed(a.layout(), b.layout(), layout) {
        return widened(operands, out);
    }
    let flip = |layout: &Layout| layout.transpose(layout.ndim() - 2, layout.ndim() - 1);
    let [a, b] = [b, a].map(|x| x.view(flip(x.layout())));
    let (added, mut out) = (added.map(|added| added.view(flip(added.layout()))), out);
    widened(Operands { a: &a, b: &b, added: added.as_ref(), ..operands }, out.part(&flip(layout)))
}

/// Whether to compute `outᵀ = bᵀ @ aᵀ` instead, which fills the same elements.
fn is_better_transposed(a: &Layout, b: &Layout, out: &Layout) -> bool {
    let ([.., m, n], [.., b_down, _], [.., down, along]) = (out.shape(), b.strides(), out.strides()) else {
        unreachable!("a matrix has two dims")
    };
    let (a_along, long) = (&a.strides()[a.ndim() - 1], a.shape()[a.ndim() - 1] >= 64);
    match (*m, *n) {
        (1, _) => false,
        (_, 1) => true,
        // A few rows against contiguous columns are `dots`, and so are contiguous rows against a few columns.
        (..=dots::MOST_ROWS, _) if *b_down == 1 && long => false,
        (THIN.., ..=4) if *a_along == 1 && long => true,
        // The columns of `b` then stream past as rows, and only the small operand is packed.
        (..=THIN, 64..) if *b_down == 1 && long => true,
        _ => *down == 1 && *along != 1,
    }
}

/// The matrices have the batch shape of the result, and `added` has its whole shape.
#[derive(Clone, Copy)]
struct Operands<'a> {
    a: &'a Array,
    b: &'a Array,
    added: Option<&'a Array>,
    product: Product,
    /// Whether `a` and `b` hold [`pairs`].
    paired: bool,
    activation: Option<Activation>,
}

/// Multiplies in the accumulation dtype.
fn widened(operands @ Operands { a, b, added, product, .. }: Operands, mut out: Target) -> Result<()> {
    let dtype = out.dtype();
    let compute = crate::number::of_products(dtype);
    // The integer kernel copies its tile of `b`; the vector-matrix kernel copies one line of each operand.
    let lines = if dtype.is_integer() { b.shape()[b.ndim() - 1].min(GENERAL_TILE) } else { 2 };
    pool::check_room_for_tasks(a.shape()[a.ndim() - 1], lines * compute.size())?;
    if compute == dtype {
        multiply(operands, out);
        return Ok(());
    }
    let widen = |x: &Array| -> Result<Array> {
        let wide = Cpu.cast(&x.view(x.layout().unexpanded()), compute)?;
        Ok(wide.view(wide.layout().expand(x.shape())))
    };
    let mut wide = Array::empty_as(out.layout().to_dense(), compute)?;
    if added.is_none() && !product.beta.is(0.0) {
        walk::read_target(out.reborrow(), wide.target());
    }
    let (paired, last) = (pairs::suit(a, b), a.ndim() - 1);
    let is_thin = a.shape()[last - 1] <= 4 * THIN && b.shape()[last - 1] * b.shape()[last] >= 256;
    let [a, b] = match is_thin && dtype.is_float() && b.layout().strides()[last - 1..].contains(&1) {
        _ if paired => [pairs::along(a, last)?, pairs::along(b, last - 1)?],
        true => [widen(a)?, b.clone()],
        false => [widen(a)?, widen(b)?],
    };
    let added = added.map(widen).transpose()?;
    multiply(Operands { a: &a, b: &b, added: added.as_ref(), product, paired, activation: None }, wide.target());
    Cpu.copy(&wide, out)
}

fn multiply(operands: Operands, out: Target) {
    let b = operands.b.dtype();
    // SAFETY: `real` and `general` pass only valid tasks to their closures.
    unsafe {
        match b {
            DType::F32 => Batch::<f32>::new(operands, out).native(),
            DType::F64 => Batch::<f64>::new(operands, out).native(),
            DType::F16 | DType::BF16 => {
                let batch = Batch::<f32, bf16>::new(operands, out);
                let is_read_directly = b == DType::BF16 && dots::suit(&batch.first);
                batch.real(|task, method| if is_read_directly { dots::run(task) } else { widening(task, b, method) });
            }
            DType::ComplexF32 => Batch::<Complex<f32>>::new(operands, out).general(general::complex),
            DType::ComplexF64 => Batch::<Complex<f64>>::new(operands, out).general(general::complex),
            _ => Batch::<i64>::new(operands, out).general(general::plain),
        }
    }
}

type Method<T> = unsafe fn(&Task<T>);

/// Runs a valid task whose right operand has one unit stride and holds `dtype`, either of the 16-bit floats. The
/// operand is cast a block at a time, so that the `f32` copy never leaves the cache.
unsafe fn widening(task: &Task<f32, bf16>, dtype: DType, method: Method<f32>) {
    const LINES: usize = 32;
    const LINE: usize = 1024;
    let (by_columns, cast) = (task.b.row_stride == 1, cast::between(dtype, DType::F32));
    let (most_terms, most_cols) = if by_columns { (LINE, LINES) } else { (LINES, LINE) };
    let mut wide = Scratch::<f32>::new(LINES * LINE);
    for cols in pieces(task.n, LINES, most_cols) {
        for terms in pieces(task.k, LINES, most_terms) {
            let block = task.tile(0..task.m, cols.clone()).terms(terms);
            let (from, lines, len) =
                if by_columns { (block.b.transposed(), block.n, block.k) } else { (block.b, block.k, block.n) };
            let to = Matrix::by_rows(wide.as_mut_ptr(), len);
            // SAFETY: the block is part of the task, and it fits the scratch memory.
            unsafe {
                (0..lines).for_each(|line| cast(to.at(line, 0).cast(), from.at(line, 0).cast(), len));
                method(&block.with_b(if by_columns { to.transposed() } else { to }));
            }
        }
    }
}

/// A strided batch of equally sized products: the first task, and the batch strides of its four matrices.
struct Batch<T, B = T> {
    first: Task<T, B>,
    axes: Axes<4>,
    activation: Option<Activation>,
}

impl<T: Number, B: Copy> Batch<T, B> {
    fn new(Operands { a, b, added, product, paired, activation }: Operands, out: Target) -> Self {
        let layouts = [a.layout(), b.layout(), out.layout(), added.map_or(out.layout(), Array::layout)];
        let [ref batch @ .., m, n] = *layouts[2].shape() else { unreachable!("a matrix has two dims") };
        let axis = |(dim, &len)| Axis { len, strides: layouts.map(|layout| layout.strides()[dim]) };
        let matrix = |x: &Array| Matrix::new(x.buffer().bytes().as_ptr(), x.layout());
        let out = Matrix::new(out.into_bytes().as_mut_ptr(), layouts[2]);
        let first = Task {
            m,
            k: a.shape()[a.ndim() - 1],
            n,
            a: matrix(a),
            b: Matrix::new(b.buffer().bytes().as_ptr(), b.layout()),
            out,
            alpha: product.alpha.to(),
            added: (!product.beta.is(0.0)).then(|| (added.map_or(out, matrix), product.beta.to())),
            paired,
        };
        Self { first, axes: Axes::in_order(batch.iter().enumerate().map(axis)), activation }
    }

    /// The cost of a tile, in units of [`pool::GRAIN`].
    fn work(&self, rows: usize, cols: usize) -> usize {
        let terms = self.first.k.max(1) + self.activation.map_or(0, |activation| activation.cost * PER_UNIT);
        (rows.max(PER_UNIT) * cols.max(PER_UNIT)).saturating_mul(terms) / PER_UNIT
    }

    /// The number of tiles along the rows and along the columns. No tile is larger than `most`, and where possible the
    /// tiles divide evenly among `threads`.
    fn tiling(&self, most: [usize; 2], unit: usize, threads: usize) -> [usize; 2] {
        let Task { m, n, .. } = self.first;
        if self.work(m, n) < 2 * pool::GRAIN {
            return [1, 1];
        }
        let (mut down, mut along) = (m.div_ceil(most[0]), n.div_ceil(most[1]));
        loop {
            let (rows, cols, tiles) = (m.div_ceil(down), n.div_ceil(along), self.axes.count() * down * along);
            let is_even = tiles.is_multiple_of(threads) || tiles >= 8 * threads;
            match (rows >= 2 * ROWS, cols >= 2 * unit) {
                _ if is_even || self.work(rows, cols) < 2 * pool::GRAIN => return [down, along],
                (true, wide) if !wide || rows > cols => down += 1,
                (_, true) => along += 1,
                _ => return [down, along],
            }
        }
    }

    /// Runs `method` on each tile, in parallel. Tiles start at multiples of `unit` columns.
    fn share(&self, [down, along]: [usize; 2], unit: usize, method: &(dyn Fn(&Task<T, B>) + Sync)) {
        let Self { first: first @ Task { m, n, .. }, axes, activation } = self;
        let run = |tile: usize| {
            let (task, tile) = (first.moved(axes.offsets(tile / (down * along))), tile % (down * along));
            let task = task.tile(piece(*m, ROWS, down, tile / along), piece(*n, unit, along, tile % along));
            match task.k {
                // SAFETY: the tile lies within all the layouts, and no other task has it.
                0 => unsafe { general::without_terms(&task) },
                _ => method(&task),
            }
            // SAFETY: likewise, and the activation was made for this output.
            activation.iter().for_each(|activation| unsafe { activation.apply(&task) });
        };
        match down * along {
            1 => pool::for_ranges(axes.count(), self.work(*m, *n), |tiles| tiles.for_each(&run)),
            tiles => pool::run(axes.count() * tiles, &run),
        }
    }
}

impl<T: Real> Batch<T> {
    /// Multiplies operands of the type that they are summed in.
    fn native(&self) {
        if self.is_tiny() && !self.first.paired {
            self.tiny();
            if self.activation.is_some() {
                self.share([1, 1], 1, &|_| {});
            }
        } else {
            // SAFETY: `real` passes only valid tasks.
            self.real(|task, method| unsafe { method(task) })
        }
    }
}

impl<T: Real, B: Copy> Batch<T, B> {
    /// For real numbers the summation order does not depend on the tiling, so the tiling may depend on the thread
    /// count. The method is chosen for the whole matrix, not for a tile, since the methods differ in that order.
    fn real(&self, run: impl Fn(&Task<T, B>, Method<T>) + Sync) {
        let method = match self.first.paired {
            true => None,
            false if dots::suit(&self.first) => Some(dots::run::<T, T> as Method<T>),
            false => vector::method(&self.first),
        };
        let unit = microkernel::vector_width::<T>();
        let widest = if method.is_some() { 2048 } else { block_width::<T>(self.first.k.min(DEPTH)) };
        let (tiling, method) = (self.tiling([1024, widest], unit, pool::num_threads()), method.unwrap_or(Task::run));
        self.share(tiling, unit, &|task| run(task, method));
    }
}

impl<T: Number> Batch<T> {
    /// The summation order of `gemm` depends on the tile sizes, so the tiling must not depend on the thread count.
    unsafe fn general(&self, method: Method<T>) {
        // SAFETY: `share` makes valid tasks.
        self.share(self.tiling([GENERAL_TILE; 2], 16, 2), 16, &|task| unsafe { method(task) });
    }
}
