//! Fused cross-entropy against class indices.
//!
//! Backward recomputes the exponentials, so forward saves nothing as large as the logits.

use super::softmax::{for_groups, group_size, shifted_exps};
use crate::lanes::Lanes;
use crate::math::{self, Real};
use crate::simd::{self, vectorized};
use crate::{Cpu, pool, with_real};
use std::ops::Range;
use wengert_core::backend::neural::CrossEntropy;
use wengert_core::kernel::BadData;
use wengert_core::{Array, Backend, DType, Result, dtype, workspace};

/// The logits and the class of each sample.
struct Samples {
    logits: Lanes,
    classes: Array,
    ignored: i64,
    /// What the sum of the losses is divided by.
    divisor: f64,
}

impl Samples {
    fn new(loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Self> {
        let logits = Lanes::new(logits, loss.dim, dtype::widened(logits.dtype()))?;
        let (classes, len) = (Cpu.contiguous(classes, DType::I64)?, logits.len);
        let mut counted = 0usize;
        for &class in classes.as_slice::<i64>().iter().filter(|&&class| class != loss.ignored) {
            if !(0..len as i64).contains(&class) {
                return Err(BadData::Class.error(class, len as i64));
            }
            counted += 1;
        }
        Ok(Self { logits, classes, ignored: loss.ignored, divisor: if loss.mean { counted as f64 } else { 1.0 } })
    }

    /// The class of each of these samples, unless it is ignored.
    #[inline(always)]
    fn classes(&self, rows: Range<usize>) -> impl Iterator<Item = Option<usize>> {
        self.classes.as_slice::<i64>()[rows].iter().map(|&class| (class != self.ignored).then_some(class as usize))
    }
}

pub(crate) fn forward(loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array> {
    let samples = Samples::new(loss, logits, classes)?;
    let Lanes { count, len, .. } = samples.logits;
    let mut total = 0.0;
    if count > 0 && len > 0 {
        let mut each = Array::empty(&[count], DType::F64)?;
        with_real!(dtype::widened(logits.dtype()), T => {
            pool::try_for_rows(count, 6 * len, each.as_mut_slice(), |rows, out| losses::<T>(&samples, rows, out))?;
        });
        total = simd::sum([each.as_slice::<f64>()], |[loss]| loss);
    }
    Ok(Array::scalar((total / samples.divisor).into(), logits.dtype()))
}

pub(crate) fn backward(loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array> {
    let (samples, compute) = (Samples::new(loss, logits, classes)?, dtype::widened(logits.dtype()));
    let (lanes, scale) = (&samples.logits, g.first().to::<f64>() / samples.divisor);
    let mut out = lanes.output(lanes.len, compute)?;
    with_real!(compute, T => {
        for_groups(lanes, out.as_mut_slice::<T>(), |rows, out| gradient(&samples, T::of(scale), rows, out));
    });
    lanes.restore(out, logits.dtype())
}

fn losses<T: Real>(samples: &Samples, rows: Range<usize>, out: &mut [f64]) -> Result<()> {
    let (x, group) = (&samples.logits, group_size(&samples.logits));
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

fn gradient<T: Real>(samples: &Samples, scale: T, rows: Range<usize>, out: &mut [T]) {
    vectorized! {
        shifted_exps(&samples.logits, rows.clone(), out);
        for (class, out) in samples.classes(rows).zip(out.chunks_exact_mut(samples.logits.len)) {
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
