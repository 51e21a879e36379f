//! What a device must be able to compute.

pub mod attention;
pub mod fused;
pub mod grid;
pub mod index;
pub mod neural;
pub mod norm;
pub mod optimizer;
pub mod order;
pub mod recurrent;
pub mod spatial;

use crate::kernel::{Distribution, Pointwise, Product, RandomKey, Reduction};
use crate::{Array, DType, Device, DimSet, Layout, Result, Target};
use fused::{Chain, FusedKernel};
use index::IndexKernels;
use neural::NeuralKernels;
use optimizer::OptimizerStep;
use order::OrderKernels;
use spatial::SpatialKernels;

/// The kernels of one device.
///
/// Callers have checked shapes and dtypes; a kernel checks only what depends on the data, and does so before it
/// writes anything. Inputs may have any layout. Results are the same bits at any thread count.
///
/// Arrays lie on the back end's device, except that a 0-d array in main memory may be an operand of an elementwise
/// kernel, the source of a copy, or the values of a scatter.
pub trait Backend: Sync + IndexKernels + NeuralKernels + OrderKernels + SpatialKernels {
    /// The device that this back end computes on.
    fn device(&self) -> Device;

    /// Applies `kernel` in `dtype` to `inputs`, which broadcast to `out`. Inputs and output are cast as needed.
    fn map(&self, kernel: Pointwise, dtype: DType, inputs: &[Array], out: Target) -> Result<()>;

    /// As [`map`](Self::map), with `target` as both the first operand and the output.
    fn map_in_place(&self, kernel: Pointwise, dtype: DType, target: Target, others: &[Array]) -> Result<()>;

    /// Makes one kernel of `chain`, or refuses one that is malformed.
    fn fuse(&'static self, chain: Chain) -> Result<Box<dyn FusedKernel>>;

    /// Whether a chain may have sums, and values that are per row.
    fn fuses_sums(&self) -> bool {
        false
    }

    /// Reduces `dims` of `x`, accumulating in `dtype` or wider, and keeps them with size one. For [`Reduction::Max`]
    /// and [`Reduction::Min`], no reduced dim is empty.
    fn reduce(&self, reduction: Reduction, x: &Array, dims: DimSet, dtype: DType) -> Result<Array>;

    /// Fused: as [`reduce`](Self::reduce), for the sum of the squares of `f32` or `f64`.
    fn sum_of_squares(&self, x: &Array, dims: DimSet) -> Result<Array> {
        reduce_squares(self, x, dims)
    }

    /// Multiplies the matrices in the last two dims of `a` and `b`. All three have one dtype and one batch shape.
    fn matmul(&self, a: &Array, b: &Array, product: Product, out: Target) -> Result<()>;

    /// Fused: as [`matmul`](Self::matmul) into an `out` that holds `added`, which broadcasts to it.
    fn matmul_added(&self, a: &Array, b: &Array, added: &Array, product: Product, mut out: Target) -> Result<()> {
        self.copy(added, out.reborrow())?;
        self.matmul(a, b, product, out)
    }

    /// Fused: as [`matmul_added`](Self::matmul_added), or with no `added` as [`matmul`](Self::matmul), followed by a
    /// kernel of one operand in the dtype of `out`.
    fn matmul_activated(&self, operands: Factors, product: Product, activation: Pointwise, out: Target) -> Result<()> {
        activate_product(self, operands, product, activation, out)
    }

    /// `0, 1, …, len - 1` in `i64`.
    fn iota(&self, len: usize) -> Result<Array>;

    /// Random numbers.
    fn random(&self, distribution: Distribution, key: RandomKey, shape: &[usize], dtype: DType) -> Result<Array>;

    /// Fused: one step of an optimizer on a real `parameter`. The moments that the step needs have its shape and its
    /// widened dtype, and share one dense layout with no negative stride.
    fn optimizer_step(
        &self,
        step: &OptimizerStep,
        gradient: &Array,
        parameter: Target,
        moments: &mut [Target],
    ) -> Result<()>;

    /// Refuses with `message` unless the one `bool` in `holds` is true.
    fn require(&self, holds: &Array, message: &'static str) -> Result<()>;

    /// Casts `source` into `out`, broadcasting it.
    fn copy(&self, source: &Array, out: Target) -> Result<()> {
        self.map(Pointwise::Copy, out.dtype(), std::slice::from_ref(source), out)
    }

    /// Casts `inputs` into consecutive parts of `out` along `dim`, which they fill.
    fn concatenate(&self, inputs: &[Array], dim: usize, out: &mut Array) -> Result<()> {
        copy_parts(self, inputs, dim, out)
    }

    /// A copy of `source` in new memory with the given layout and dtype.
    fn copy_as(&self, source: &Array, layout: Layout, dtype: DType) -> Result<Array> {
        let mut copy = Array::empty_on(self.device(), layout, dtype)?;
        self.copy(source, copy.target())?;
        Ok(copy)
    }

    /// `source` in `dtype` on this device. Copies only if its dtype or device differs.
    fn cast(&self, source: &Array, dtype: DType) -> Result<Array> {
        if source.dtype() == dtype && source.device() == self.device() {
            Ok(source.clone())
        } else {
            self.copy_as(source, source.layout().to_dense(), dtype)
        }
    }

    /// `source` in `dtype` and row-major order. Copies only if needed.
    fn contiguous(&self, source: &Array, dtype: DType) -> Result<Array> {
        if source.dtype() == dtype && source.layout().is_contiguous() {
            return Ok(source.clone());
        }
        self.copy_as(source, source.layout().to_contiguous(), dtype)
    }
}

/// The two factors of a matrix product, and what is added to it.
pub type Factors<'a> = (&'a Array, &'a Array, Option<&'a Array>);

/// [`Backend::matmul_activated`] as two kernels.
pub fn activate_product(
    backend: &(impl Backend + ?Sized),
    (a, b, added): Factors,
    product: Product,
    activation: Pointwise,
    mut out: Target,
) -> Result<()> {
    match added {
        Some(added) => backend.matmul_added(a, b, added, product, out.reborrow())?,
        None => backend.matmul(a, b, product, out.reborrow())?,
    }
    backend.map_in_place(activation, out.dtype(), out, &[])
}

/// [`Backend::concatenate`] as one copy for each input.
pub fn copy_parts(backend: &(impl Backend + ?Sized), inputs: &[Array], dim: usize, out: &mut Array) -> Result<()> {
    let mut start = 0;
    inputs.iter().try_for_each(|input| {
        let part = out.layout().slice(dim, start, input.shape()[dim], 1);
        start += input.shape()[dim];
        backend.copy(input, out.target().part(&part))
    })
}

/// [`Backend::sum_of_squares`] as two kernels.
pub fn reduce_squares(backend: &(impl Backend + ?Sized), x: &Array, dims: DimSet) -> Result<Array> {
    let mut squares = Array::empty_on(backend.device(), x.layout().to_dense(), x.dtype())?;
    backend.map(Pointwise::Square, x.dtype(), std::slice::from_ref(x), squares.target())?;
    backend.reduce(Reduction::Sum, &squares, dims, x.dtype())
}
