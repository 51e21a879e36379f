//! The CPU back end: SIMD chosen at run time, on a private thread pool.
//!
//! `walk` drives every elementwise kernel, `lanes` those that work along one dim, and `pool` runs both in parallel.

mod attention;
mod cast;
pub mod fused;
mod index;
mod join;
mod lanes;
mod math;
mod matmul;
mod neural;
mod number;
mod operands;
mod optimizer;
mod order;
mod pointwise;
mod pool;
mod random;
mod reduce;
mod scratch;
mod simd;
mod spatial;
mod tile;
mod walk;

pub use pool::{Rows, for_rows, num_threads, set_num_threads, try_for_rows};

use wengert_core::backend::Factors;
use wengert_core::backend::fused::{Chain, FusedKernel};
use wengert_core::backend::optimizer::OptimizerStep;
use wengert_core::kernel::{Distribution, Pointwise, Product, RandomKey, Reduction};
use wengert_core::{Array, Backend, DType, Device, DimSet, Layout, Result, Target, ensure};

/// The CPU back end.
pub struct Cpu;

impl Backend for Cpu {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn map(&self, kernel: Pointwise, dtype: DType, inputs: &[Array], out: Target) -> Result<()> {
        pointwise::map(kernel, dtype, out, false, inputs)
    }

    fn fuse(&self, chain: Chain) -> Result<Box<dyn FusedKernel>> {
        Ok(Box::new(fused::Kernel::new(chain)?))
    }

    fn fuses_sums(&self) -> bool {
        true
    }

    fn map_in_place(&self, kernel: Pointwise, dtype: DType, target: Target, others: &[Array]) -> Result<()> {
        pointwise::map(kernel, dtype, target, true, others)
    }

    fn reduce(&self, reduction: Reduction, x: &Array, dims: DimSet, dtype: DType) -> Result<Array> {
        reduce::reduce(reduction, x, dims, dtype)
    }

    fn sum_of_squares(&self, x: &Array, dims: DimSet) -> Result<Array> {
        reduce::sum_of_squares(x, dims)
    }

    fn matmul(&self, a: &Array, b: &Array, product: Product, out: Target) -> Result<()> {
        matmul::matmul(a, b, None, product, out)
    }

    fn matmul_added(&self, a: &Array, b: &Array, added: &Array, product: Product, out: Target) -> Result<()> {
        matmul::matmul(a, b, Some(&added.view(added.layout().expand(out.layout().shape()))), product, out)
    }

    fn matmul_activated(&self, operands: Factors, product: Product, activation: Pointwise, out: Target) -> Result<()> {
        matmul::activated(operands, product, activation, out)
    }

    fn concatenate(&self, inputs: &[Array], dim: usize, out: &mut Array) -> Result<()> {
        join::concatenate(inputs, dim, out)
    }

    fn require(&self, holds: &Array, message: &'static str) -> Result<()> {
        ensure!(holds.first().to(), Value, "{message}");
        Ok(())
    }

    fn iota(&self, len: usize) -> Result<Array> {
        index::iota(len)
    }

    fn random(&self, distribution: Distribution, key: RandomKey, shape: &[usize], dtype: DType) -> Result<Array> {
        random::random(distribution, key, shape, dtype)
    }

    fn optimizer_step(
        &self,
        step: &OptimizerStep,
        gradient: &Array,
        parameter: Target,
        moments: &mut [Target],
    ) -> Result<()> {
        operands::check_optimizer_step(step.direction.moments(), gradient, &parameter, moments)?;
        optimizer::optimizer_step(step, gradient, parameter, moments);
        Ok(())
    }
}

/// Evaluates `$body` with `$T` naming `f32` or `f64`, whichever `$dtype` is.
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        wengert_core::with_element!($dtype, [F32, F64], $T => $body, else unreachable!("widened to f32 or f64"))
    };
}

/// Evaluates `$body` with `$T` naming a plain type of `$dtype`'s size, for kernels that only move elements.
macro_rules! with_size {
    ($dtype:expr, $T:ident => $body:expr) => {
        wengert_core::with_element!(
            $crate::tile::plain_dtype($dtype), [U8, U16, U32, U64, ComplexF64],
            $T => $body, else unreachable!("one dtype for each size")
        )
    };
}

pub(crate) use {with_real, with_size};

/// `x` with the strides of `layout` and in `dtype`. Copies only if needed.
fn arranged(x: &Array, layout: &Layout, dtype: DType) -> Result<Array> {
    let mut axes = x.layout().axes().zip(layout.strides());
    if x.dtype() == dtype && axes.all(|((size, stride), &wanted)| size == 1 || stride == wanted) {
        return Ok(x.clone());
    }
    Cpu.copy_as(x, layout.clone(), dtype)
}
