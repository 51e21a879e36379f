//! Fused cross-entropy against class indices.
//!
//! Backward recomputes the exponentials, so forward saves nothing as large as the logits.

use super::columns::{Block, Columns};
use super::softmax::{for_groups, group_size, shifted_exps};
use crate::lanes::Lanes;
use crate::math::{self, Real};
use crate::simd::{self, vectorized};
use crate::{Cpu, pool, with_real};
use std::ops::Range;
use wengert_core::backend::neural::CrossEntropy;
use wengert_core::kernel::BadData;
use wengert_core::{Array, Backend, DType, Result, dtype, workspace};

/// The class of each sample.
struct Samples {
    classes: Array,
    ignored: i64,
    /// What the sum of the losses is divided by.
    divisor: f64,
}

impl Samples {
    fn new(loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Self> {
        let (classes, len) = (Cpu.contiguous(classes, DType::I64)?, logits.shape().get(loss.dim).copied().unwrap_or(1));
        let mut counted = 0usize;
        for &class in classes.as_slice::<i64>().iter().filter(|&&class| class != loss.ignored) {
            if !(0..len as i64).contains(&class) {
                return Err(BadData::Class.error(class, len as i64));
            }
            counted += 1;
        }
        Ok(Self { classes, ignored: loss.ignored, divisor: if loss.mean { counted as f64 } else { 1.0 } })
    }

    /// The class of each of these samples, unless it is ignored.
    #[inline(always)]
    fn classes(&self, rows: Range<usize>) -> impl Iterator<Item = Option<usize>> {
        self.classes.as_slice::<i64>()[rows].iter().map(|&class| (class != self.ignored).then_some(class as usize))
    }
}

pub(crate) fn forward(loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array> {
    let (samples, compute) = (Samples::new(loss, logits, classes)?, dtype::widened(logits.dtype()));
    let mut total = 0.0;
    if logits.numel() > 0 {
        let mut each = Array::empty(&[classes.numel()], DType::F64)?;
        let out = each.as_mut_slice::<f64>();
        if let Some(columns) = Columns::of(logits, loss.dim) {
            let x = Cpu.contiguous(logits, compute)?;
            with_real!(compute, T => {
                columns.for_blocks(out, &|block, out| column_losses(&samples, x.as_slice::<T>(), block, out[0]));
            });
        } else {
            let x = Lanes::new(logits, loss.dim, compute)?;
            with_real!(compute, T => {
                pool::try_for_rows(x.count, 6 * x.len, out, |rows, out| losses::<T>(&samples, &x, rows, out))?;
            });
        }
        total = simd::sum([each.as_slice::<f64>()], |[loss]| loss);
    }
    Ok(Array::scalar((total / samples.divisor).into(), logits.dtype()))
}

pub(crate) fn backward(loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array> {
    let (samples, compute) = (Samples::new(loss, logits, classes)?, dtype::widened(logits.dtype()));
    let scale = g.first().to::<f64>() / samples.divisor;
    if let Some(columns) = Columns::of(logits, loss.dim) {
        let (x, mut out) = (Cpu.contiguous(logits, compute)?, Array::empty(logits.shape(), compute)?);
        with_real!(compute, T => {
            let (x, scale) = (x.as_slice::<T>(), T::of(scale));
            columns.for_blocks(out.as_mut_slice(), &|block, out| column_gradients(&samples, x, scale, block, out));
        });
        return Cpu.cast(&out, logits.dtype());
    }
    let x = Lanes::new(logits, loss.dim, compute)?;
    let mut out = x.output(x.len, compute)?;
    with_real!(compute, T => {
        for_groups(&x, out.as_mut_slice::<T>(), |rows, out| gradient(&samples, &x, T::of(scale), rows, out));
    });
    x.restore(out, logits.dtype())
}

fn losses<T: Real>(samples: &Samples, x: &Lanes, rows: Range<usize>, out: &mut [f64]) -> Result<()> {
    let group = group_size(x);
    let mut scratch = workspace::filled(group.min(rows.len()) * x.len, T::zero())?;
    vectorized! {
        for (first, out) in rows.step_by(group).zip(out.chunks_mut(group)) {
            let (rows, exps) = (first..first + out.len(), &mut scratch[..out.len() * x.len]);
            let maxima = shifted_exps(x, rows.clone(), exps);
            for (at, (class, exps)) in samples.classes(rows).zip(exps.chunks_exact(x.len)).enumerate() {
                let loss = match class {
                    Some(class) => math::log(simd::sum([exps], |[e]| e)) - (x.get::<T>(first + at)[class] - maxima[at]),
                    None => T::zero(),
                };
                out[at] = loss.to_scalar().to();
            }
        }
    }
    Ok(())
}

fn gradient<T: Real>(samples: &Samples, x: &Lanes, scale: T, rows: Range<usize>, out: &mut [T]) {
    vectorized! {
        shifted_exps(x, rows.clone(), out);
        for (class, out) in samples.classes(rows).zip(out.chunks_exact_mut(x.len)) {
            let Some(class) = class else {
                out.fill(T::zero());
                continue;
            };
            let total = simd::sum([out], |[e]| e);
            let (own, factor) = (out[class] - total, scale / total);
            for out in out.iter_mut() {
                *out *= factor;
            }
            out[class] = own * factor;
        }
    }
}

fn column_losses<T: Real>(samples: &Samples, x: &[T], block: Block, out: &mut [f64]) {
    vectorized! {
        let [maxima, mut totals] = block.shifted_exps(x, &mut []);
        for total in &mut totals[..block.width] {
            *total = math::log(*total);
        }
        for (at, class) in samples.classes(block.columns()).enumerate() {
            let loss = class.map_or(T::zero(), |class| totals[at] - (x[block.row(class).start + at] - maxima[at]));
            out[at] = loss.to_scalar().to();
        }
    }
}

fn column_gradients<T: Real>(samples: &Samples, x: &[T], scale: T, block: Block, out: &mut [&mut [T]]) {
    vectorized! {
        let [_, totals] = block.shifted_exps(x, out);
        for (at, class) in samples.classes(block.columns()).enumerate() {
            class.into_iter().for_each(|class| out[class][at] -= totals[at]);
        }
        let factors = totals.map(|total| scale / total);
        for out in &mut *out {
            let columns = out.iter_mut().zip(&factors).zip(&samples.classes.as_slice::<i64>()[block.columns()]);
            for ((out, &factor), &class) in columns {
                *out = if class == samples.ignored { T::zero() } else { *out * factor };
            }
        }
    }
}
