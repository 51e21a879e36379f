//! Products of matrices: by the driver's GEMM where it takes them, and otherwise by a tiled kernel.

use crate::Cuda;
use crate::arguments::{Place, immediate};
use crate::driver::{Gemm, Matrices};
use crate::stream::kernel;
use crate::walk::Index;
use wengert_core::axes::{Axes, Axis};
use wengert_core::kernel::Product;
use wengert_core::{Array, Backend, Layout, Result, dtype};

/// The side of the kernel's tiles.
const TILE: usize = 16;

/// The `(size, stride)` of the rows and of the columns of each matrix.
fn sides(layout: &Layout) -> [(usize, isize); 2] {
    [2, 1].map(|back| (layout.shape()[layout.ndim() - back], layout.strides()[layout.ndim() - back]))
}

/// The batch axes of `layouts`, which all have the same batch shape.
fn batch<const N: usize>(layouts: [&Layout; N]) -> Axes<N> {
    let own = layouts.map(|layout| layout.strides());
    let shape = &layouts[0].shape()[..layouts[0].ndim() - 2];
    Axes::in_order(shape.iter().enumerate().map(|(dim, &len)| Axis { len, strides: own.map(|strides| strides[dim]) }))
}

/// `place` as BLAS matrices, if its strides allow. A row-major matrix is the transpose of a column-major one.
fn as_matrices(place: Place) -> Option<Matrices> {
    let stride = match batch([place.layout]).0[..] {
        [] => 0,
        [axis] if axis.strides[0] >= 0 => axis.strides[0] as i64,
        _ => return None,
    };
    let [rows, columns] = sides(place.layout);
    [(false, rows, columns), (true, columns, rows)].into_iter().find_map(|(transposed, (len, step), (lines, gap))| {
        let leading = if lines == 1 { len as isize } else { gap };
        ((len == 1 || step == 1) && leading >= len as isize).then_some(())?;
        Some(Matrices { address: place.first(), transposed, leading: leading.try_into().ok()?, stride })
    })
}

impl Cuda {
    pub(super) fn multiply(&self, a: &Array, b: &Array, product: Product, out: Place) -> Result<()> {
        let ([(m, _), (n, _)], (k, _)) = (sides(out.layout), sides(a.layout())[1]);
        if out.layout.numel() == 0 {
            return Ok(());
        }
        match [out.layout.numel() / (m * n), m, n, k].map(i32::try_from) {
            // BLAS skips the product when `alpha` is zero, and with it any NaN.
            [Ok(batch), Ok(m), Ok(n), Ok(k @ 1..)] if dtype::is_inexact(out.dtype) && !product.alpha.is(0.0) => {
                self.gemm([batch, m, n, k], a, b, product, out)
            }
            _ => self.multiply_in_tiles(a, b, product, out),
        }
    }

    fn gemm(&self, sizes: [i32; 4], a: &Array, b: &Array, product: Product, out: Place) -> Result<()> {
        let Some(c) = as_matrices(out) else {
            let packed = self.empty(out.layout.shape(), out.dtype)?;
            if !product.beta.is(0.0) {
                self.assign(out, (&packed).into())?;
            }
            self.gemm(sizes, a, b, product, (&packed).into())?;
            return self.assign((&packed).into(), out);
        };
        // The returned array keeps any copy alive until the product is queued.
        let operand = |x: &Array| -> Result<(Matrices, Array)> {
            let x = if as_matrices(x.into()).is_some() { x.clone() } else { self.contiguous(x, x.dtype())? };
            Ok((as_matrices((&x).into()).expect("contiguous matrices suit BLAS"), x))
        };
        let ([batch, m, n, k], (a, _a), (b, _b)) = (sizes, operand(a)?, operand(b)?);
        let (alpha, beta) = (product.alpha.to(), product.beta.to());
        let mut gemm = Gemm { dtype: out.dtype, batch, m, n, k, alpha, beta, a, b, c };
        if c.transposed {
            // `cᵀ = bᵀ @ aᵀ`
            let flip = |x: Matrices| Matrices { transposed: !x.transposed, ..x };
            gemm = Gemm { m: n, n: m, a: flip(b), b: flip(a), c: flip(c), ..gemm };
        }
        self.drive(|driver| driver.gemm(&gemm))
    }

    fn multiply_in_tiles(&self, a: &Array, b: &Array, product: Product, out: Place) -> Result<()> {
        let places = [out, a.into(), b.into()];
        let (batch, [(m, _), (n, _)]) = (batch(places.map(|place| place.layout)), sides(out.layout));
        let (index, total) = (Index::of(&batch), dtype::accumulator(out.dtype));
        let matrices = places.map(|place| {
            let [(_, down), (_, along)] = sides(place.layout);
            [place.first(), down as u64, along as u64]
        });
        let coefficients = [product.alpha, product.beta].map(|coefficient| immediate(coefficient, total));
        self.launch_blocks(
            kernel!(MATMUL, "Product<{}, {total}, {index}>", out.dtype),
            batch.count() * m.div_ceil(TILE) * n.div_ceil(TILE),
            &[&matrices, &[m, sides(a.layout())[1].0, n], &coefficients, &index.walk(&batch)],
        )
    }
}
