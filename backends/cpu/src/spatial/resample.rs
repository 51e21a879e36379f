//! Resampling: weighted sums of neighbours along one dim, in the array's own memory format.

use super::MemoryFormat;
use crate::math::Real;
use crate::simd::{self, vectorized};
use crate::{pool, with_real};
use std::ops::Range;
use wengert_core::backend::spatial::{Band, BandRow};
use wengert_core::{Array, Result, Shape, workspace};

/// The terms in one partial sum. Summing in blocks keeps the rounding error of a long sum small.
const BLOCK: usize = 256;

pub(super) fn resample(x: &Array, dim: usize, band: &Band) -> Result<Array> {
    let format = MemoryFormat(x.layout().to_dense().inner_to_outer().into_iter().rev().collect());
    let mut shape = Shape::from(x.shape());
    shape[dim] = band.rows.len();
    let (x, mut out) = (format.arrange(x, x.dtype())?, format.empty(&shape, x.dtype())?);
    if out.numel() > 0 {
        let lanes = out.layout().strides()[dim] as usize;
        let (rows, taps) = (out.numel() / lanes, band.rows[band.rows.len() / 2].columns.len());
        with_real!(x.dtype(), T => {
            let weights = workspace::collect(band.weights.iter().map(|&weight| T::of(weight)))?;
            if band.rows.iter().any(|row| row.columns.len() > BLOCK) {
                pool::check_room_for_tasks(lanes, size_of::<T>())?;
            }
            let job = Job { x: x.as_slice(), len: x.shape()[dim], lanes, rows: &band.rows, weights: &weights };
            pool::for_rows(rows, (lanes + 4).saturating_mul(taps + 1), out.as_mut_slice(), |rows, out| match lanes {
                1 => job.numbers(rows, out),
                _ => job.vectors(rows, out),
            });
        });
    }
    Ok(out)
}

/// `x` has the shape `[signals, len, lanes]`, and is resampled along its middle dim.
struct Job<'a, T> {
    x: &'a [T],
    len: usize,
    lanes: usize,
    rows: &'a [BandRow],
    weights: &'a [T],
}

impl<T: Real> Job<'_, T> {
    /// The samples, their weights and the divisor for each of `outputs`, which are indices across all the signals.
    #[inline(always)]
    fn terms(&self, outputs: Range<usize>) -> impl Iterator<Item = (&[T], &[T], T)> {
        let (mut signal, mut next) = (outputs.start / self.rows.len(), outputs.start % self.rows.len());
        outputs.map(move |_| {
            let BandRow { ref columns, weights, divisor } = self.rows[next];
            let samples = &self.x[(signal * self.len + columns.start) * self.lanes..][..columns.len() * self.lanes];
            (signal, next) = if next + 1 == self.rows.len() { (signal + 1, 0) } else { (signal, next + 1) };
            (samples, &self.weights[weights..][..columns.len()], T::of(divisor))
        })
    }

    fn numbers(&self, outputs: Range<usize>, out: &mut [T]) {
        for (out, (samples, weights, divisor)) in out.iter_mut().zip(self.terms(outputs)) {
            let sum = if samples.len() < simd::LANES {
                samples.iter().zip(weights).fold(T::zero(), |sum, (&sample, &weight)| sum + sample * weight)
            } else {
                vectorized!(simd::sum([samples, weights], |[sample, weight]| sample * weight))
            };
            *out = sum / divisor;
        }
    }

    fn vectors(&self, outputs: Range<usize>, out: &mut [T]) {
        let mut block = Vec::new();
        vectorized! {
            for (out, (samples, weights, divisor)) in out.chunks_exact_mut(self.lanes).zip(self.terms(outputs)) {
                weigh(out, samples, &weights[..weights.len().min(BLOCK)]);
                for (number, weights) in weights.chunks(BLOCK).enumerate().skip(1) {
                    block.resize(self.lanes, T::zero());
                    weigh(&mut block, &samples[number * BLOCK * self.lanes..], weights);
                    out.iter_mut().zip(&block).for_each(|(out, &sum)| *out += sum);
                }
                if divisor != T::one() {
                    for out in out {
                        *out /= divisor;
                    }
                }
            }
        }
    }
}

/// Sets `sums` to the sum of the first vectors of `samples`, each times its weight.
#[inline(always)]
fn weigh<T: Real>(sums: &mut [T], samples: &[T], weights: &[T]) {
    sums.fill(T::zero());
    for (number, &weight) in weights.iter().enumerate() {
        let sample = &samples[number * sums.len()..];
        for (sum, &value) in sums.iter_mut().zip(sample) {
            *sum += value * weight;
        }
    }
}
