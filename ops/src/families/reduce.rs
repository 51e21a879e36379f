//! Reductions, scans, and ops that depend on the order of values.

mod covariance;
mod extrema;
mod frequency;
mod norm;
mod quantile;
mod scan;
mod search;
mod sort;
mod squares;
mod totals;
mod trapezoid;
mod truth;
mod unique;
mod variance;

pub(crate) use squares::sum_of_squares;
pub use unique::Unique;

pub(crate) mod options {
    pub use super::covariance::CovOptions;
    pub use super::frequency::{BincountOptions, HistcOptions};
    pub use super::norm::VectorNormOptions;
    pub use super::quantile::{QuantileInterpolation, QuantileOptions};
    pub use super::scan::DiffOptions;
    pub use super::search::SearchsortedOptions;
    pub use super::sort::{SortOptions, TopkOptions};
    pub use super::trapezoid::TrapezoidOptions;
    pub use super::unique::UniqueOptions;
    pub use super::variance::VarOptions;
}

use crate::eager::view::View;
use crate::internal::*;
use wengert_core::kernel::Reduction;

/// The dims that a reduction covers, and whether they are kept with size one.
#[derive(Clone, Copy)]
struct Reduced {
    dims: DimSet,
    keep: bool,
}

impl Reduced {
    fn new(dims: &impl Dims, x: &Tensor) -> Result<Self> {
        Ok(Self { dims: dims.set(x.ndim())?, keep: dims.keeps() })
    }

    /// The same dims of each sample in a batch.
    fn batched(self) -> Self {
        Self { dims: self.dims.iter().map(|dim| dim + 1).collect(), ..self }
    }

    fn shape(self, input: &[usize]) -> Shape {
        self.dims.reduce(input, self.keep)
    }

    /// Reshapes `result` to the requested shape, whether or not it has the reduced dims.
    fn finish(self, result: Tensor, input: &[usize]) -> Result<Tensor> {
        let shape = self.shape(input);
        if result.shape() == shape.as_slice() { Ok(result) } else { result.reshape(&shape) }
    }

    /// The values that `find` picks in each lane of these dims, and their positions.
    fn pick(self, x: &Tensor, find: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<(Tensor, Tensor)> {
        self.check_not_empty(x.shape())?;
        let lanes = x.merge_last(self.dims)?;
        let positions = find(&lanes)?;
        Ok((self.finish(lanes.gather(-1, &positions)?, x.shape())?, self.finish(positions, x.shape())?))
    }

    /// A result, or its gradient, in a shape that broadcasts against the input.
    fn aligned(self, result: &Tensor, input: &[usize]) -> Result<Tensor> {
        if self.keep || result.ndim() == 0 {
            Ok(result.clone())
        } else {
            result.apply_view(View::Reshape(self.dims.reduce(input, true)))
        }
    }

    /// Refuses an empty reduced dim, for a reduction that has no identity element.
    fn check_not_empty(self, input: &[usize]) -> Result<()> {
        match self.dims.iter().find(|&dim| input[dim] == 0) {
            Some(dim) => {
                bail!(Shape, "dim {dim} of shape {input:?} is empty, and this reduction has no value for nothing")
            }
            None => Ok(()),
        }
    }
}

/// Runs the kernel, and gives its result the shape of `spec`.
fn reduce(reduction: Reduction, x: &Array, dims: DimSet, spec: &Spec) -> Result<Array> {
    Ok(without_kept_dims(backend(x.device()).reduce(reduction, x, dims, spec.dtype)?, spec))
}

/// A kernel's result, which has kept the reduced dims, in the shape of `spec`.
fn without_kept_dims(kept: Array, spec: &Spec) -> Array {
    let layout = kept.layout().reshape(&spec.shape).expect("dims of size one can always be dropped");
    kept.into_view(layout)
}

/// The dtype of a sum or product: integers and `bool` give `i64`, but `u64` keeps its range.
fn total_dtype(dtype: DType) -> DType {
    if dtype::is_inexact(dtype) || dtype == DType::U64 { dtype } else { DType::I64 }
}

fn check_ordered(dtype: DType) -> Result<()> {
    ensure!(!dtype.is_complex(), DType, "{dtype} numbers have no order");
    Ok(())
}

impl Tensor {
    /// A tensor with the other dims in their order, and then `dims` merged into one last dim.
    pub(crate) fn merge_last(&self, dims: DimSet) -> Result<Self> {
        let order = (0..self.ndim()).filter(|&dim| !dims.contains(dim)).chain(dims.iter()).collect();
        let mut shape = dims.reduce(self.shape(), false);
        shape.push(dims.count(self.shape()));
        self.apply_view(View::Permute(order))?.apply_view(View::Reshape(shape))
    }

    /// The size of a resolved dim. A 0-d tensor is one lane of one element.
    fn lane_len(&self, dim: usize) -> usize {
        self.shape().get(dim).copied().unwrap_or(1)
    }
}
