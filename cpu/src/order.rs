//! Kernels that depend on the order of the elements along a dim.

mod extremum;
mod scan;

use crate::Cpu;
use wengert_core::backend::order::OrderKernels;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, DType, Result};

impl OrderKernels for Cpu {
    fn arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array> {
        extremum::position(greatest, x, dim)
    }

    fn scan(&self, reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array> {
        scan::scan(reduction, x, dim, dtype)
    }
}
