//! Products of matrices: by the driver's GEMM where it takes them, and otherwise by a tiled kernel.

use crate::Cuda;
use crate::arguments::{Place, immediate};
use crate::driver::{Gemm, MOST_MATRICES, Matrices};
use crate::stream::kernel;
use crate::walk::{Index, VECTOR};
use wengert_core::accelerator;
use wengert_core::axes::{Axes, Axis};
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{Array, Backend, DType, Layout, Result, Shape, dtype, ensure};

/// The side of the kernel's tiles.
const TILE: usize = 16;
const CACHE_LINE: usize = 128;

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

/// The sizes `[batch, m, n, k]` of a product, if the driver's GEMM takes it.
fn gemm_sizes(a: &Array, product: Product, out: Place) -> Option<[i32; 4]> {
    let ([(m, _), (n, _)], (k, _)) = (sides(out.layout), sides(a.layout())[1]);
    // BLAS skips the product when `alpha` is zero, and with it any NaN.
    (out.layout.numel() > 0 && k > 0 && dtype::is_inexact(out.dtype) && !product.alpha.is(0.0)).then_some(())?;
    let fits = |size: usize| (size <= i32::MAX as usize - CACHE_LINE).then_some(size as i32);
    let [batch, m, n, k] = [out.layout.numel() / (m * n), m, n, k].map(fits);
    Some([batch?, m?, n?, k?])
}

/// Whether a product is so large that it repays copying operands into aligned memory. cuBLAS's fast kernels for tensor
/// cores need every row to start at a multiple of 16 bytes, and the others take several times as long.
fn repays_alignment([_, m, n, k]: [i32; 4], dtype: DType) -> bool {
    let uses_tensor_cores = dtype.size() == 2 || (dtype == DType::F32 && accelerator::TF32.get());
    uses_tensor_cores && m.min(n).min(k) >= 128 && f64::from(m) * f64::from(n) * f64::from(k) >= 2.5e8
}

fn is_aligned(x: &Matrices, dtype: DType) -> bool {
    let offsets = [x.leading as u64, x.stride as u64].map(|stride| stride * dtype.size() as u64);
    offsets.iter().chain([&x.address]).all(|bytes| bytes.is_multiple_of(VECTOR as u64))
}

impl Cuda {
    pub(super) fn multiply(&self, a: &Array, b: &Array, product: Product, out: Place) -> Result<()> {
        match gemm_sizes(a, product, out) {
            Some(sizes) if self.gemm(sizes, [a, b], None, product, out)? => Ok(()),
            _ => self.multiply_in_tiles(a, b, product, out),
        }
    }

    /// As [`multiply`](Self::multiply) into an `out` that holds `added`. The GEMM itself adds the bias of a linear
    /// layer.
    pub(super) fn multiply_added(
        &self,
        a: &Array,
        b: &Array,
        added: &Array,
        product: Product,
        out: Place,
    ) -> Result<()> {
        let is_bias = added.device() == self.device() && added.layout().strides_for(out.layout.shape())[..] == [0, 1];
        if let Some(sizes) = gemm_sizes(a, product, out).filter(|_| is_bias && product.beta.is(1.0))
            && self.gemm(sizes, [a, b], Some(added), Product { beta: 0.into(), ..product }, out)?
        {
            return Ok(());
        }
        self.apply(Pointwise::Copy, out.dtype, &[added.into()], out)?;
        self.multiply(a, b, product, out)
    }

    /// New matrices of the shape of `like` that suit BLAS, and are column-major if those are. If `padded`, each row or
    /// column is aligned.
    fn empty_matrices(&self, like: Place, padded: bool) -> Result<Array> {
        let last = like.layout.ndim() - 1;
        let inner = if as_matrices(like).is_some_and(|own| !own.transposed) { last - 1 } else { last };
        let mut shape = Shape::from(like.layout.transpose(inner, last).shape());
        let len = shape[last];
        shape[last] = if padded { len.next_multiple_of(CACHE_LINE / like.dtype.size()) } else { len };
        let memory = self.empty(&shape, like.dtype)?;
        Ok(memory.view(memory.layout().slice(last, 0, len, 1).transpose(inner, last)))
    }

    /// Returns `false`, having written nothing, if the driver has no kernel for the product, or cannot add the `bias`
    /// to each row.
    fn gemm(
        &self,
        sizes: [i32; 4],
        [a, b]: [&Array; 2],
        bias: Option<&Array>,
        product: Product,
        out: Place,
    ) -> Result<bool> {
        let (dtype, aligns) = (out.dtype, repays_alignment(sizes, out.dtype));
        let as_suitable = |x: Place| as_matrices(x).filter(|own| !aligns || is_aligned(own, dtype));
        let Some(c) = as_suitable(out) else {
            let packed = self.empty_matrices(out, aligns)?;
            if !product.beta.is(0.0) {
                self.assign(out, (&packed).into())?;
            }
            let is_done = self.gemm(sizes, [a, b], bias, product, (&packed).into())?;
            return if is_done { self.assign((&packed).into(), out).map(|()| true) } else { Ok(false) };
        };
        if bias.is_some() && !c.transposed {
            return Ok(false);
        }
        // The returned array keeps any copy alive until the product is queued.
        let operand = |x: &Array| -> Result<(Matrices, Option<Array>)> {
            if let Some(own) = as_suitable(x.into()) {
                return Ok((own, None));
            }
            let copy = self.empty_matrices(x.into(), aligns)?;
            self.assign(x.into(), (&copy).into())?;
            Ok((as_matrices((&copy).into()).expect("the copy suits BLAS"), Some(copy)))
        };
        let ([batch, m, n, k], (a, _a), (b, _b)) = (sizes, operand(a)?, operand(b)?);
        let (alpha, beta, bias) = (product.alpha.to(), product.beta.to(), bias.map(|bias| Place::from(bias).first()));
        let mut gemm = Gemm { dtype, batch, m, n, k, alpha, beta, a, b, c, bias, tf32: accelerator::TF32.get() };
        if c.transposed {
            // `cᵀ = bᵀ @ aᵀ`
            let flip = |x: Matrices| Matrices { transposed: !x.transposed, ..x };
            gemm = Gemm { m: n, n: m, a: flip(b), b: flip(a), c: flip(c), ..gemm };
        }
        for first in (0..batch).step_by(MOST_MATRICES as usize) {
            let from = |x: Matrices| Matrices {
                address: x.address + (x.stride * i64::from(first)) as u64 * dtype.size() as u64,
                ..x
            };
            let part = Gemm {
                batch: MOST_MATRICES.min(batch - first),
                a: from(gemm.a),
                b: from(gemm.b),
                c: from(gemm.c),
                ..gemm
            };
            if !self.drive(|driver| driver.gemm(&part))? {
                ensure!(first == 0, Device, "cuBLAS took only a part of a batch of products");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn multiply_in_tiles(&self, a: &Array, b: &Array, product: Product, out: Place) -> Result<()> {
        if out.layout.numel() == 0 {
            return Ok(());
        }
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
