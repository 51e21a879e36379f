//! Scans, sorts and searches.

use super::rows::Rows;
use super::running;
use crate::Cuda;
use crate::arguments::Argument;
use crate::stream::kernel;
use crate::walk::Team;
use std::fmt;
use std::ops::Range;
use wengert_core::backend::order::OrderKernels;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, DimSet, Result, dtype};

/// The size of the largest `State` of a scan, in words.
const STATE: usize = 8;
/// The elements that a thread of a scan takes at a time.
const SCAN_ITEMS: usize = 4;
/// A scan cuts rows into pieces until it has this many, unless they get shorter than `LEAST_PIECE`.
const BUSY_WARPS: usize = 8192;
const LEAST_PIECE: usize = 1024;
/// The elements that one block sorts.
const SORTED_AT_ONCE: usize = 1024;

impl OrderKernels for Cuda {
    fn arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array> {
        let fold = format_args!("Extremum<{}, {greatest}, false>", dtype::widened(x.dtype()));
        self.fold(fold, x.into(), DimSet::from_iter([dim]), DType::I64)
    }

    fn scan(&self, reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array> {
        self.scan_elements(format_args!("{reduction:?}<{}>", running(dtype)), x, dim, dtype)
    }

    fn running_arg_extremum(&self, greatest: bool, x: &Array, dim: usize) -> Result<Array> {
        let fold = format_args!("Extremum<{}, {greatest}, true>", dtype::widened(x.dtype()));
        self.scan_elements(fold, x, dim, DType::I64)
    }

    fn log_scan(&self, x: &Array, dim: usize) -> Result<Array> {
        self.scan_elements(format_args!("LogSumExp<{}>", running(x.dtype())), x, dim, x.dtype())
    }

    fn recurrence(&self, terms: &Array, links: &Array, dim: usize) -> Result<Array> {
        let (dtype, wide) = (terms.dtype(), running(terms.dtype()));
        let (terms, links) = (Rows::new(self, terms, dim, dtype)?, Rows::new(self, links, dim, dtype)?);
        let source: [&dyn Argument; 4] = [&terms.elements, &terms.len, &links.elements, &links.len];
        self.scan_rows(format_args!("Recurrence<{wide}>, Linked<{dtype}, {wide}>"), &source, &terms, dtype)
    }

    fn ranked(&self, x: &Array, dim: usize, ranks: Range<usize>, descending: bool) -> Result<Array> {
        let rows = Rows::new(self, x, dim, x.dtype())?;
        let order =
            self.sort(&rows.elements, [rows.count, rows.len, 1], descending, || rows.output(self, DType::I64))?;
        if ranks.len() == rows.len {
            return Ok(order);
        }
        let chosen = order.view(order.layout().slice(dim, ranks.start, ranks.len(), 1));
        self.copy_as(&chosen, chosen.layout().to_dense(), DType::I64)
    }

    fn row_order(&self, matrix: &Array) -> Result<Array> {
        let [len, width] = [0, 1].map(|dim| matrix.shape()[dim]);
        self.sort(&self.contiguous(matrix, matrix.dtype())?, [1, len, width], false, || self.empty(&[len], DType::I64))
    }

    fn search(&self, sorted: &Array, values: &Array, right: bool) -> Result<Array> {
        let dtype = sorted.dtype();
        let (rows, values) = (Rows::new(self, sorted, sorted.ndim() - 1, dtype)?, self.contiguous(values, dtype)?);
        let (out, count) = (self.empty(values.shape(), DType::I64)?, values.numel());
        let sizes = [count, count / rows.count.max(1), rows.len];
        self.launch(kernel!(SORT, "Search<{dtype}>"), count, &[&rows.elements, &values, &out, &sizes, &right])?;
        Ok(out)
    }
}

impl Cuda {
    fn scan_elements(&self, fold: fmt::Arguments, x: &Array, dim: usize, dtype: DType) -> Result<Array> {
        let rows = Rows::new(self, x, dim, x.dtype())?;
        let source: [&dyn Argument; 2] = [&rows.elements, &rows.len];
        self.scan_rows(format_args!("{fold}, Rows<{}>", x.dtype()), &source, &rows, dtype)
    }

    /// `types` name the fold and the `source`.
    fn scan_rows(&self, types: fmt::Arguments, source: &dyn Argument, rows: &Rows, dtype: DType) -> Result<Array> {
        let out = rows.output(self, dtype)?;
        if out.numel() == 0 {
            return Ok(out);
        }
        let pieces = (BUSY_WARPS / rows.count).min(rows.len / LEAST_PIECE).max(1);
        let totals = (pieces > 1).then(|| self.empty(&[rows.count, pieces, STATE], DType::U64)).transpose()?;
        let pass = |name: &str, len: usize, pieces: usize| {
            let team = Team::in_warp(len.div_ceil(SCAN_ITEMS));
            let piece_len = len.div_ceil(pieces).next_multiple_of(SCAN_ITEMS * team.size);
            self.launch_blocks(
                kernel!(SCAN, "Scan<{types}, {dtype}, {name}>"),
                team.blocks(rows.count * pieces),
                &[source, &totals.as_ref(), &out, &team, &[rows.count, len, pieces, piece_len]],
            )
        };
        if pieces > 1 {
            pass("Totals", rows.len, pieces)?;
            pass("Prefixes", pieces, 1)?;
        }
        pass("Results", rows.len, pieces).map(|()| out)
    }

    /// The stable argsort of each row of `x`, which is contiguous and seen as `[rows, len, width]`. `output` allocates
    /// the result of each pass.
    pub(super) fn sort(
        &self,
        x: &Array,
        sizes @ [rows, len, width]: [usize; 3],
        descending: bool,
        output: impl Fn() -> Result<Array>,
    ) -> Result<Array> {
        let merge = |from: Option<&Array>, run: usize, fan: usize| {
            let (to, kernel) = (output()?, kernel!(SORT, "Merge<{}>", x.dtype()));
            self.launch(kernel, rows * len, &[x, &from, &to, &sizes, &descending, &run, &fan]).map(|()| to)
        };
        let mut run = if width == 1 { len.min(SORTED_AT_ONCE).next_power_of_two() } else { 32 };
        let mut order = if width == 1 {
            let (to, kernel) = (output()?, kernel!(SORT, "SortRuns<{}, {SORTED_AT_ONCE}>", x.dtype()));
            let blocks = (rows * len.next_multiple_of(run)).div_ceil(SORTED_AT_ONCE);
            self.launch_blocks(kernel, blocks, &[x, &to, &[rows, len], &descending, &run]).map(|()| to)?
        } else {
            merge(None, 1, run)?
        };
        // Wider merges search more, and take fewer launches.
        let fan = 4;
        while run < len {
            (order, run) = (merge(Some(&order), run, fan)?, run * fan);
        }
        Ok(order)
    }
}
