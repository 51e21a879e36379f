//! The calls of [`Backend`], as launches.
//!
//! An operand of an elementwise kernel may be one number in main memory. All other arrays lie on this GPU.

mod attention;
mod convolution;
mod ctc;
mod fused;
mod index;
mod matmul;
mod neural;
mod norm;
mod optimizer;
mod order;
mod pointwise;
mod random;
mod recurrent;
mod reduce;
mod rows;
mod spatial;
mod transpose;

use crate::Cuda;
use crate::arguments::Place;
use crate::stream::kernel;
use pointwise::Input;
use smallvec::SmallVec;
use wengert_core::backend::fused::{Chain, FusedKernel};
use wengert_core::backend::optimizer::OptimizerStep;
use wengert_core::kernel::{Distribution, Pointwise, Product, RandomKey, Reduction};
use wengert_core::{Array, Backend, DType, Device, DimSet, Layout, Result, Target, dtype};

impl Backend for Cuda {
    fn device(&self) -> Device {
        Device::Cuda(self.ordinal)
    }

    fn map(&self, kernel: Pointwise, dtype: DType, inputs: &[Array], out: Target) -> Result<()> {
        let inputs: SmallVec<[Input; 3]> = inputs.iter().map(Input::from).collect();
        self.apply(kernel, dtype, &inputs, (&out).into())
    }

    fn map_in_place(&self, kernel: Pointwise, dtype: DType, target: Target, others: &[Array]) -> Result<()> {
        let target = Place::from(&target);
        let inputs: SmallVec<[_; 3]> = [target.into()].into_iter().chain(others.iter().map(Input::from)).collect();
        self.apply(kernel, dtype, &inputs, target)
    }

    fn fuse(&'static self, chain: Chain) -> Result<Box<dyn FusedKernel>> {
        Ok(Box::new(fused::Generated::new(self, &chain)?))
    }

    fn reduce(&self, reduction: Reduction, x: &Array, dims: DimSet, dtype: DType) -> Result<Array> {
        self.fold(format_args!("{reduction:?}<{}>", dtype::accumulator(dtype)), x.into(), dims, dtype)
    }

    fn sum_of_squares(&self, x: &Array, dims: DimSet) -> Result<Array> {
        self.fold(format_args!("SumOfSquares<{}>", x.dtype()), x.into(), dims, x.dtype())
    }

    fn matmul(&self, a: &Array, b: &Array, product: Product, out: Target) -> Result<()> {
        self.multiply(a, b, product, (&out).into())
    }

    fn matmul_added(&self, a: &Array, b: &Array, added: &Array, product: Product, out: Target) -> Result<()> {
        self.multiply_added(a, b, added, product, (&out).into())
    }

    fn require(&self, holds: &Array, message: &'static str) -> Result<()> {
        self.launch(kernel!(POINTWISE, "Require"), 1, &[holds, &self.faults.alarm_saying(message)])
    }

    fn iota(&self, len: usize) -> Result<Array> {
        let out = self.empty(&[len], DType::I64)?;
        self.launch(kernel!(INDEX, "Iota"), len, &[&out, &len]).map(|()| out)
    }

    fn random(&self, distribution: Distribution, key: RandomKey, shape: &[usize], dtype: DType) -> Result<Array> {
        self.draw(distribution, key, shape, dtype)
    }

    fn optimizer_step(
        &self,
        step: &OptimizerStep,
        gradient: &Array,
        parameter: Target,
        moments: &mut [Target],
    ) -> Result<()> {
        let moments: SmallVec<[_; 3]> = moments.iter().map(Place::from).collect();
        self.step(step, gradient, (&parameter).into(), &moments)
    }
}

impl Cuda {
    /// A contiguous array of arbitrary values.
    fn empty(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        Array::empty_on(self.device(), Layout::contiguous(shape)?, dtype)
    }

    fn zeros(&self, shape: &[usize], dtype: DType) -> Result<Array> {
        self.copy_as(&Array::scalar(0.into(), dtype), Layout::contiguous(shape)?, dtype)
    }

    /// `x` in `dtype` and in the dense `order`, aligned for vector loads. Copies only if needed.
    fn arranged(&self, x: &Array, order: &Layout, dtype: DType) -> Result<Array> {
        let place = Place::from(x);
        match x.dtype() == dtype && place.is_aligned() && place.has_order(order) {
            true => Ok(x.clone()),
            false => self.copy_as(x, order.clone(), dtype),
        }
    }

    /// `x` in `dtype` and row-major order, aligned for vector loads.
    fn aligned(&self, x: &Array, dtype: DType) -> Result<Array> {
        self.arranged(x, &x.layout().to_contiguous(), dtype)
    }
}

/// Contiguous `x` in another shape.
fn reshaped(x: &Array, shape: &[usize]) -> Array {
    x.view(x.layout().reshape(shape).expect("any shape suits contiguous memory"))
}

/// The dtype in which a long run of `dtype` is accumulated sequentially.
fn running(dtype: DType) -> DType {
    match dtype::accumulator(dtype) {
        DType::F32 => DType::F64,
        DType::ComplexF32 => DType::ComplexF64,
        wide => wide,
    }
}
