//! Fused softmax and log-softmax, and their gradients.
//!
//! The exponentials of several short lanes are taken in one loop, which a single short lane would not fill.

use super::columns::{BLOCK, Block, Columns};
use crate::lanes::Lanes;
use crate::math::{self, Real};
use crate::simd::{self, vectorized};
use crate::{Cpu, pool, with_real};
use std::ops::Range;
use wengert_core::{Array, Backend, Result, dtype};

pub(crate) fn forward(x: &Array, dim: usize, log: bool) -> Result<Array> {
    let compute = dtype::widened(x.dtype());
    if let Some(columns) = Columns::of(x, dim) {
        let (xs, mut out) = (Cpu.contiguous(x, compute)?, Array::empty(x.shape(), compute)?);
        with_real!(compute, T => {
            let x = xs.as_slice::<T>();
            columns.for_blocks(out.as_mut_slice(), &|block, out| normalize_columns(x, block, out, log));
        });
        return Cpu.cast(&out, x.dtype());
    }
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(lanes.len, compute)?;
    with_real!(compute, T => {
        for_groups(&lanes, out.as_mut_slice::<T>(), |rows, out| normalize(&lanes, rows, out, log));
    });
    lanes.restore(out, x.dtype())
}

pub(crate) fn backward(g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array> {
    let compute = dtype::widened(y.dtype());
    if let Some(columns) = Columns::of(y, dim) {
        let (gs, ys) = (Cpu.contiguous(g, compute)?, Cpu.contiguous(y, compute)?);
        let mut out = Array::empty(y.shape(), compute)?;
        with_real!(compute, T => {
            let (g, y) = (gs.as_slice::<T>(), ys.as_slice::<T>());
            columns.for_blocks(out.as_mut_slice(), &|block, out| column_gradients(g, y, block, out, log));
        });
        return Cpu.cast(&out, y.dtype());
    }
    let (gs, ys) = (Lanes::new(g, dim, compute)?, Lanes::new(y, dim, compute)?);
    let mut out = ys.output(ys.len, compute)?;
    with_real!(compute, T => for_groups(&ys, out.as_mut_slice::<T>(), |rows, out| gradient(&gs, &ys, rows, out, log)));
    ys.restore(out, y.dtype())
}

/// The most lanes in a group.
const GROUP: usize = 64;
/// From this length on, a lane has a loop of its own for its exponentials.
const LONG: usize = 512;

/// How many lanes fit in the L1 cache together. The lanes must not be empty.
pub(super) fn group_size(lanes: &Lanes) -> usize {
    (2048 / lanes.len).clamp(1, GROUP)
}

/// Calls `body` on groups of lanes.
pub(super) fn for_groups<T: Real>(lanes: &Lanes, out: &mut [T], body: impl Fn(Range<usize>, &mut [T]) + Sync) {
    if out.is_empty() {
        return;
    }
    let group = group_size(lanes);
    pool::for_rows(lanes.count, 6 * lanes.len, out, |rows, out| {
        for (first, out) in rows.step_by(group).zip(out.chunks_mut(group * lanes.len)) {
            body(first..first + out.len() / lanes.len, out);
        }
    });
}

#[inline(always)]
fn exp_in_place<T: Real>(values: &mut [T]) {
    for value in values {
        *value = math::exp_nonpositive(*value);
    }
}

/// Fills `out` with `exp(x - max)` for each lane of a group, and returns the maxima.
#[inline(always)]
pub(super) fn shifted_exps<T: Real>(x: &Lanes, rows: Range<usize>, out: &mut [T]) -> [T; GROUP] {
    let mut maxima = [T::zero(); GROUP];
    for ((row, out), max) in rows.zip(out.chunks_exact_mut(x.len)).zip(&mut maxima) {
        // This maximum may miss a NaN, which still propagates to the whole lane through the sum.
        *max = simd::fold([x.get::<T>(row)], |[x]| x, |a, b| if a > b { a } else { b });
        let pairs = out.iter_mut().zip(x.get::<T>(row));
        if x.len < LONG {
            pairs.for_each(|(out, &x)| *out = x - *max);
        } else {
            for (out, &x) in pairs {
                *out = math::exp_nonpositive(x - *max);
            }
        }
    }
    if x.len < LONG {
        exp_in_place(out);
    }
    maxima
}

fn normalize<T: Real>(x: &Lanes, rows: Range<usize>, out: &mut [T], log: bool) {
    vectorized! {
        let maxima = shifted_exps(x, rows.clone(), out);
        for ((row, out), max) in rows.zip(out.chunks_exact_mut(x.len)).zip(maxima) {
            let total = simd::sum([out], |[e]| e);
            if log {
                // Subtract the maximum first, so that a huge common offset does not swallow the logarithm.
                let log_total = math::log(total);
                for (out, &x) in out.iter_mut().zip(x.get::<T>(row)) {
                    *out = (x - max) - log_total;
                }
            } else {
                let scale = total.recip();
                for out in out {
                    *out *= scale;
                }
            }
        }
    }
}

fn gradient<T: Real>(g: &Lanes, y: &Lanes, rows: Range<usize>, out: &mut [T], log: bool) {
    vectorized! {
        if log {
            for (row, out) in rows.clone().zip(out.chunks_exact_mut(y.len)) {
                out.copy_from_slice(y.get(row));
            }
            exp_in_place(out);
        }
        for (row, out) in rows.zip(out.chunks_exact_mut(y.len)) {
            let (g, y) = (g.get::<T>(row), y.get::<T>(row));
            if log {
                let total = simd::sum([g], |[g]| g);
                for (out, &g) in out.iter_mut().zip(g) {
                    *out = out.mul_add(-total, g);
                }
            } else {
                let total = simd::sum([g, y], |[g, y]| g * y);
                for ((out, &g), &y) in out.iter_mut().zip(g).zip(y) {
                    *out = y * (g - total);
                }
            }
        }
    }
}

fn normalize_columns<T: Real>(x: &[T], block: Block, out: &mut [&mut [T]], log: bool) {
    vectorized! {
        let [maxima, mut totals] = block.shifted_exps(x, out);
        for total in &mut totals[..block.width] {
            *total = if log { math::log(*total) } else { total.recip() };
        }
        for (row, out) in block.rows().zip(out) {
            for (((out, &total), &max), &x) in out.iter_mut().zip(&totals).zip(&maxima).zip(&x[row]) {
                *out = if log { (x - max) - total } else { *out * total };
            }
        }
    }
}

fn column_gradients<T: Real>(g: &[T], y: &[T], block: Block, out: &mut [&mut [T]], log: bool) {
    vectorized! {
        let mut totals = [T::zero(); BLOCK];
        for row in block.rows() {
            for ((total, &g), &y) in totals.iter_mut().zip(&g[row.clone()]).zip(&y[row]) {
                *total += if log { g } else { g * y };
            }
        }
        for (row, out) in block.rows().zip(out) {
            let elements = out.iter_mut().zip(&totals).zip(&g[row.clone()]).zip(&y[row]);
            if log {
                for (((out, &total), &g), &y) in elements {
                    *out = math::exp_nonpositive(y).mul_add(-total, g);
                }
            } else {
                for (((out, &total), &g), &y) in elements {
                    *out = y * (g - total);
                }
            }
        }
    }
}
