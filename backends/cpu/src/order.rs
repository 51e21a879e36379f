//! Kernels that depend on the order of the elements along a dim.

mod extremum;
mod long_lanes;
mod scan;
mod search;
mod sort;

use crate::Cpu;
use std::ops::Range;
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

    fn running_arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array> {
        extremum::running_position(greatest, x, dim)
    }

    fn log_scan(&self, x: &Array, dim: usize) -> Result<Array> {
        scan::log_scan(x, dim)
    }

    fn recurrence(&self, terms: &Array, links: &Array, dim: usize) -> Result<Array> {
        scan::recurrence(terms, links, dim)
    }

    fn ranked(&self, x: &Array, dim: usize, ranks: Range<usize>, descending: bool) -> Result<Array> {
        sort::ranked(x, dim, ranks, descending)
    }

    fn row_order(&self, matrix: &Array) -> Result<Array> {
        sort::row_order(matrix)
    }

    fn search(&self, sorted: &Array, values: &Array, right: bool) -> Result<Array> {
        search::search(sorted, values, right)
    }
}
